"""The moving statistics whose runs are watched: a window's mean and spread, and the size of the last steps."""

import math

import numpy as np

from amiss.core.arrays import Bools, Fields, Floats, Records, record_type
from amiss.core.compiled import inlined, kernel

MEAN, SPREAD, ROUGHNESS = range(3)
STATISTICS = 3
ROUGHNESS_SPAN = 8  # steps between samples
FLAT_STEPS = 6  # so many of those are exactly 0 where a signal is flat

SUMS = record_type(
    seen=float,  # samples since the last restart
    total=float,  # of the window's samples
    squares=float,
    steps_seen=float,
    last=float,  # the latest sample, or NaN if it was interpolated
    steps=(float, ROUGHNESS_SPAN),  # a ring of the last steps, squared
)


@kernel
def statistics_of(
    values: Floats, given: Bools, restarts: Bools, memory: Records, ring: Floats
) -> tuple[Floats, Floats]:
    """Return the statistics (samples, STATISTICS), and each sample's `_plateau`.

    They are the window's mean and standard deviation, and the root mean square of the last steps. Each is NaN until it
    has samples enough. A step to or from a sample that was not `given` is left out: interpolation is too smooth.
    `memory` holds one record of `SUMS`, and `ring` the window's samples. Both are advanced.
    """
    sums = memory[0]
    window = len(ring)
    statistics = np.full((len(values), STATISTICS), np.nan)
    plateaus = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        if restarts[row]:
            _clear(sums, ring)
        if sums.seen and given[row] and not math.isnan(sums.last):
            sums.steps[int(sums.steps_seen) % ROUGHNESS_SPAN] = (value - sums.last) ** 2
            sums.steps_seen += 1
        sums.last = value if given[row] else np.nan

        slot = int(sums.seen) % window
        sums.total += value - ring[slot]
        sums.squares += value**2 - ring[slot] ** 2
        ring[slot] = value
        sums.seen += 1
        if sums.seen < window:
            continue

        mean = sums.total / window
        statistics[row, MEAN] = mean
        statistics[row, SPREAD] = math.sqrt(max(sums.squares / window - mean**2, 0.0))
        if sums.steps_seen >= ROUGHNESS_SPAN and given[row]:
            squared_steps = 0.0
            for at in range(ROUGHNESS_SPAN):
                squared_steps += sums.steps[at]
            statistics[row, ROUGHNESS] = math.sqrt(squared_steps / ROUGHNESS_SPAN)
            plateaus[row] = _plateau(sums, ring)
    return statistics, plateaus


@inlined
def _clear(sums: Fields, ring: Floats) -> None:
    sums.seen = sums.total = sums.squares = sums.steps_seen = sums.last = 0.0
    for at in range(ROUGHNESS_SPAN):
        sums.steps[at] = 0.0
    for at in range(len(ring)):
        ring[at] = 0.0


@inlined
def _plateau(sums: Fields, ring: Floats) -> float:
    """The latest sample that repeats the one before it, if nearly all of the last ones do; and else NaN."""
    repeats = 0
    latest = 0  # how far back
    for back in range(ROUGHNESS_SPAN, 0, -1):
        if sums.steps[(int(sums.steps_seen) - back) % ROUGHNESS_SPAN] == 0:
            repeats += 1
            latest = back
    if repeats < FLAT_STEPS:
        return math.nan
    return float(ring[(int(sums.seen) - latest) % len(ring)])
