"""Interludes: brief stretches that are far quieter or louder than what lies around them, such as a dropout.

The scan of blocks goes by ranks, so it needs many blocks however plain a change is. This test goes by size.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss._utils.arrays import Floats, runs
from amiss.signals.changepoints.change import Change, strongest_apart
from amiss.signals.changepoints.shape_changes import MIN_LENGTH, ROUGHNESS_LAG

CELL = 16  # samples, whose roughness is averaged
MIN_CELLS = 3  # a spike touches two
MAX_SHARE = 0.3  # of the series
CANDIDATE = 2.5  # the factor between a cell and the median cell, for it to be part of an interlude
CONTRAST = 4.0  # the factor between a long interlude and each of its sides. For the briefest, it is squared.
FLOOR = 0.01  # of the median cell: less roughness is as good as none
MAX_ALIKE = 3  # more stretches that are alike are a habit, as the rests between beats are
LIKE_LENGTH, LIKE_HEIGHT = 1 / 3, 1 / 2  # the shares of a stretch's own that another needs, to be like it


class Stretch(NamedTuple):
    first: int  # cell
    length: int  # in cells
    height: float  # the logarithm of the factor between its median cell and that of the series


def interlude_changes(roughness: Floats) -> list[Change]:
    """The edges of the interludes in (samples, channels), in order."""
    if len(roughness) < MIN_LENGTH:
        return []
    found = [change for channel in range(roughness.shape[1]) for change in _in_channel(roughness[:, channel], channel)]
    return strongest_apart(found, CELL)


def _in_channel(roughness: Floats, channel: int) -> list[Change]:
    cells = roughness[: len(roughness) // CELL * CELL].reshape(-1, CELL).mean(axis=1)
    if not len(steps := roughness[roughness > 1e-9]):
        return []
    # Values that are counted or rounded stand still by chance, so a part of their least step is no difference.
    cells = cells.clip(min=max(FLOOR * np.median(cells), steps.min() / CONTRAST))
    logs, changes = np.log(cells / np.median(cells)), []
    for sign in (-1, 1):  # quiet, then loud
        heights = sign * logs
        smooth = np.median(sliding_window_view(np.pad(heights, 1, mode="edge"), 3), axis=1)
        stretches = [Stretch(a, b - a, float(np.median(heights[a:b]))) for a, b in runs(smooth > np.log(CANDIDATE))]
        for stretch in stretches:
            if not MIN_CELLS <= stretch.length <= MAX_SHARE * len(cells) or _is_habit(stretch, stretches):
                continue
            first, stop = stretch.first, stretch.first + stretch.length
            if sign > 0 and np.median(roughness[first * CELL : stop * CELL]) < CANDIDATE * np.median(cells):
                continue  # a few spikes make its cells loud
            if (strength := _contrast(heights, first, stop) / CONTRAST ** (1 + MIN_CELLS / stretch.length)) > 1:
                edges = [edge for edge in (first, stop) if MIN_CELLS <= edge <= len(cells) - MIN_CELLS]
                changes += [Change(_place(roughness, cells, edge), "spread", channel, strength) for edge in edges]
    return changes


def _is_habit(own: Stretch, stretches: list[Stretch]) -> bool:
    """Whether stretches like this one come often, or at even intervals."""
    least_length, least_height = LIKE_LENGTH * own.length, LIKE_HEIGHT * own.height
    starts = [first for first, length, height in stretches if length >= least_length and height >= least_height]
    gaps = np.diff(starts)
    return len(starts) > MAX_ALIKE or bool(len(gaps) > 1 and np.ptp(gaps) <= 1 + 0.1 * gaps.mean())


def _contrast(heights: Floats, first: int, stop: int) -> float:
    """The least factor between a stretch and a side of it, both over its own length and right at its edge.

    The second tells an interlude from the ebb of a signal that swells and fades.
    """
    inside, factors = heights[first:stop], []
    for within, beyond in ((inside, heights[:first][::-1]), (inside[::-1], heights[stop:])):
        if len(beyond) >= MIN_CELLS:
            spans = MIN_CELLS, max(len(inside), 4 * MIN_CELLS)
            factors += [np.median(within[:span]) - np.median(beyond[:span]) for span in spans]
    return float(np.exp(min(factors)))


def _place(roughness: Floats, cells: Floats, edge: int) -> int:
    """The likeliest sample for a change near the start of a cell, if roughness is exponential on both sides."""
    left, right = np.median(cells[edge - MIN_CELLS : edge]), np.median(cells[edge : edge + MIN_CELLS])
    low, high = (edge - 2) * CELL, (edge + 2) * CELL
    evidence = np.log(right / left) + roughness[low:high] * (1 / right - 1 / left)
    overhang = ROUGHNESS_LAG // 2  # a step that spans the change is as large as those of the louder side
    return low + 1 + int(evidence.cumsum().argmax()) + (overhang if right > left else -overhang)
