"""The usual peak of a view: the height that its maximum passes in about one block of rows in twenty.

It is a quantile of a fading histogram, so its memory is bounded. Faults in a few percent of the blocks hardly move it,
and nothing needs to know which those were.
"""

import math

import numpy as np

from amiss.core.arrays import Fields
from amiss.core.compiled import inlined
from amiss.series.rules import HALF_LIFE
from amiss.series.state import BINS

BIN_WIDTH = 0.2  # The histogram is of ln(peak), in bins of this width.
LOWEST = -1.0  # The lower edge of its first bin.
BODY_SHARE = 0.25  # The tail's length is measured from the peak that this share of the blocks pass.


@inlined
def note(peaks: Fields, height: float) -> None:
    """Count one row's height towards its block's maximum."""
    peaks.current = max(peaks.current, height)


@inlined
def end_block(peaks: Fields) -> None:
    """Count the block's peak, and begin the next block."""
    place = (math.log(peaks.current) - LOWEST) / BIN_WIDTH if peaks.current > 0 else 0.0
    peaks.counts[int(min(max(place, 0.0), BINS - 1.0))] += 1
    peaks.current = 0.0


@inlined
def fade_in(blocks: int) -> np.float32:
    """The share of a count that is left after so many blocks."""
    return np.float32(0.5 ** (blocks / HALF_LIFE))


@inlined
def refresh(peaks: Fields, fade: np.float32, share: float, least: float, heavy_tail: float, rules: Fields) -> None:
    """Multiply the counts by `fade`, and find the usual peak: the one that a `share` of all blocks pass.

    At `least` so many blocks must pass it, so that a few faults cannot set it. If the tail is shorter than
    `heavy_tail`, in logarithms, the sharpness rises above 1: on a light tail, a little more is already rare.
    """
    total = 0.0
    for place in range(BINS):
        peaks.counts[place] *= fade
        total += peaks.counts[place]
    usual = _passed_by(peaks, max(share * total, min(least, total / 2)))
    tail = usual - _passed_by(peaks, BODY_SHARE * total)
    peaks.usual = math.exp(usual)
    peaks.sharpness = min(max(heavy_tail / max(tail, 1e-9), 1.0), rules.sharpest)


@inlined
def _passed_by(peaks: Fields, blocks: float) -> float:
    """The ln(peak) that so many blocks have passed, interpolated within its bin."""
    place = BINS - 1
    while place > 0 and peaks.counts[place] <= blocks:
        blocks -= peaks.counts[place]
        place -= 1
    within = min(blocks / max(peaks.counts[place], 1e-9), 1.0)
    return float(LOWEST + (place + 1 - within) * BIN_WIDTH)
