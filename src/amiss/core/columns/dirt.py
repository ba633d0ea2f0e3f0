"""What looks like systematic dirt in one column: values cut off from the rest, placeholders, and stray levels.

A scan must find these before it learns, since copies of one fault would vouch for each other.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints

MAX_DIRT_SHARE = 0.25  # of the rows may hold one sort of dirt: a fifth, and room for chance
MIN_DISTINCT = 15  # values make an amount. With fewer, any value lies apart from the others.
WIDTH_IN_QUARTILES = 2.5  # a column's width is this many interquartile ranges, which hold about the middle 90%
MIN_CLUSTER_SHARE = 0.05  # of the rows, for a cluster with a spread of its own. Fewer may be a long tail.

# A spike is one repeated value at the end of a column.
MAX_SPIKES = 3  # at each end
SPIKE_STEPS = 3  # the gap before any spike is at least this many of the usual steps between values
SPIKE_GAP = 0.25  # and, unless it is a placeholder, more than this share of the width
MIN_SPIKE_ROWS = 5  # fewer may be a long tail of round numbers
MIN_SPIKE_SHARE = 0.005  # likewise, in a large table
NINES = re.compile(r"-?9{2,}(\.9*)?")

STRAY_ROWS = 5  # a stray level has at most this many rows
STRAY_RATIO = 8  # any other level is this many times as common
MAX_STRAY_SHARE = 0.05  # of the rows, in all stray levels together. More are a long tail.
TYPO_RATIO = 3  # the right spelling is this many times as common as a wrong one
LONG_WORD = re.compile(r"\b[^\W\d_]{5,}\b")  # a slip in a shorter word too often makes another word
SPELT_CHARACTERS = 60  # of a level, in which slips are looked for


class Cluster(NamedTuple):
    """The values from `low` to `high`, which lie apart at one end of their column."""

    low: float
    high: float
    is_placeholder: bool = False  # such as −999

    @property
    def is_one_value(self) -> bool:
        return self.low == self.high

    def holds(self, values: Floats) -> Bools:
        return np.asarray((self.low <= values) & (values <= self.high))


def clusters_apart(ordered: Floats) -> list[Cluster]:
    """The spikes and clusters at both ends of a column's sorted, finite values.

    A positive column is searched in logarithms too, where a wrong unit is a plain shift.
    """
    clusters: list[Cluster] = []
    for sign in (1, -1):
        rising = sign * ordered[::sign]  # so that the end in question is the upper one
        clusters += _spikes(rising, sign)
        start = _start_of_cluster(rising)
        if ordered[0] > 0:
            start = min(start, _start_of_cluster(sign * np.log(ordered[::sign])))
        if start < len(rising):
            low, high = sorted([sign * rising[start], sign * rising[-1]])
            clusters.append(Cluster(low, high))
    return clusters


def _spikes(rising: Floats, sign: int) -> Iterator[Cluster]:
    """The repeated values at the upper end that an empty interval parts from the rest."""
    rest = rising
    for _ in range(MAX_SPIKES):
        top = float(rest[-1])
        start = int(np.searchsorted(rest, top))
        copies = len(rest) - start
        if copies < 2 or start < (1 - MAX_DIRT_SHARE) * len(rising):
            return
        rest = rest[:start]
        steps = np.diff(rest)
        steps = steps[steps > 0]
        gap = top - rest[-1]
        if not len(steps) or gap < SPIKE_STEPS * np.median(steps):
            return

        value = sign * top
        width = _width(rest)
        is_lone_negative = sign < 0 and rest[-1] <= 0 < top
        is_nines = bool(NINES.fullmatch(f"{value:.12g}")) and gap > (width or rest[-1] - rest[0])
        is_apart = len(steps) >= MIN_DISTINCT and gap > SPIKE_GAP * width > 0
        if is_lone_negative or is_nines:
            yield Cluster(value, value, is_placeholder=True)
        elif is_apart and copies >= max(MIN_SPIKE_ROWS, MIN_SPIKE_SHARE * len(rising)):
            yield Cluster(value, value)


def _start_of_cluster(rising: Floats) -> int:
    """The first position after an empty interval that is wider than the bulk below it; or else the length."""
    count = len(rising)
    earliest = max(1, int((1 - MAX_DIRT_SHARE) * count))
    starts = np.arange(earliest, int((1 - MIN_CLUSTER_SHARE) * count) + 1)
    widths_below = WIDTH_IN_QUARTILES * (rising[3 * starts // 4] - rising[starts // 4])
    gaps = rising[starts] - rising[starts - 1]
    starts = starts[(gaps > widths_below) & (widths_below > 0)]
    if len(starts) and np.count_nonzero(np.diff(rising[: starts[0]])) >= MIN_DISTINCT:
        return int(starts[0])
    return count


def _width(rising: Floats) -> float:
    """About the width of the middle 90% of sorted values, and no more than their range."""
    interquartile_range = rising[3 * len(rising) // 4] - rising[len(rising) // 4]
    return float(min(WIDTH_IN_QUARTILES * interquartile_range, rising[-1] - rising[0]))


def stray_levels(counts: Ints, levels: Sequence[str]) -> Bools:
    """Which levels are far rarer than all the others, or misspell a commoner one."""
    return _far_rarer(counts) | _misspelt(counts, levels)


def _far_rarer(counts: Ints) -> Bools:
    """Which levels lie below a large jump in the sorted counts."""
    rising = np.sort(counts[counts > 0])
    are_few = (rising <= STRAY_ROWS) & (np.cumsum(rising) <= MAX_STRAY_SHARE * counts.sum())
    is_before_jump = are_few[:-1] & (STRAY_RATIO * rising[:-1] <= rising[1:])
    return np.asarray(counts <= rising[:-1][is_before_jump].max(initial=-1))


def _misspelt(counts: Ints, levels: Sequence[str]) -> Bools:
    """Which levels are one slip of the keys away from a much commoner one."""
    is_misspelt = np.zeros(len(counts), bool)
    codes = {level.casefold(): code for code, level in enumerate(levels) if counts[code]}
    most_rows = MAX_DIRT_SHARE * counts.sum()
    for word, code in codes.items():
        for slip in _slips(word):
            if slip in codes:
                rare, common = sorted([code, codes[slip]], key=counts.__getitem__)
                is_misspelt[rare] |= TYPO_RATIO * counts[rare] <= counts[common] and counts[rare] <= most_rows
    return is_misspelt


def _slips(word: str) -> Iterator[str]:
    """The word with a letter dropped, or swapped with the next. Another letter makes another word too often."""
    for part in LONG_WORD.finditer(word[:SPELT_CHARACTERS]):
        for at in range(part.start() + 1, part.end() - 1):
            yield word[:at] + word[at + 1 :]
            yield word[:at] + word[at + 1] + word[at] + word[at + 2 :]
