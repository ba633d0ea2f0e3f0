"""What looks like systematic dirt in one column: values cut off from the rest, placeholders, and stray levels.

A scan must find these before it learns, since copies of one fault would vouch for each other.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints

MOST = 0.25  # of the rows may hold one sort of dirt: a fifth, and room for chance
FEW = 0.05  # of the rows. A cluster with a spread of its own is asked about only if it has more.
MIN_DISTINCT = 15  # values make an amount. With fewer, any value lies apart from the others.
WIDTH = 2.5  # interquartile ranges, which hold about the middle 90%
SPIKE_GAP = 0.25  # of that width part one repeated value from the rest
MIN_COPIES, SPIKE_SHARE = 5, 0.005  # that it needs. Fewer may be a long tail of round numbers.
MAX_SPIKES = 3  # at each end
NINES = re.compile(r"-?9{2,}(\.9*)?")
STRAY_ROWS = 5  # a stray level has at most so many,
STRAY_RATIO = 8  # and any other level is this many times as common
MIN_LETTERS, TYPO_RATIO = 5, 3  # of a misspelt word; and how many times as common the right spelling is


class Cluster(NamedTuple):
    """The values from `low` to `high`, which lie apart at one end of their column."""

    low: float
    high: float
    is_placeholder: bool = False  # such as −999

    def holds(self, values: Floats) -> Bools:
        return np.asarray((self.low <= values) & (values <= self.high))


def clusters_apart(ordered: Floats) -> list[Cluster]:
    """Of a column's sorted, finite values."""
    found: list[Cluster] = []
    for sign in (1, -1):
        rising = sign * ordered[::sign]  # so that the end in question is the upper one
        found += _spikes(rising, sign)
        starts = [_start_of_cluster(rising)]
        if ordered[0] > 0:
            starts.append(_start_of_cluster(sign * np.log(ordered[::sign])))
        if min(starts) < len(rising):
            found.append(Cluster(*sorted([sign * rising[min(starts)], sign * rising[-1]])))
    return found


def _spikes(rising: Floats, sign: int) -> Iterator[Cluster]:
    """The repeated values at the upper end that an empty interval parts from the rest."""
    rest = rising
    for _ in range(MAX_SPIKES):
        top = float(rest[-1])
        start = int(np.searchsorted(rest, top))
        copies = len(rest) - start
        if copies < 2 or start < (1 - MOST) * len(rising):
            return
        rest = rest[:start]
        steps = np.diff(rest)
        steps = steps[steps > 0]
        gap = top - rest[-1]
        if not len(steps) or gap < 3 * np.median(steps):
            return
        is_lone_negative = sign < 0 and rest[-1] <= 0 < top
        is_nines = bool(NINES.fullmatch(f"{sign * top:.12g}")) and gap > (_width(rest) or rest[-1] - rest[0])
        is_placeholder = bool(is_lone_negative or is_nines)
        is_apart = len(steps) >= MIN_DISTINCT and gap > SPIKE_GAP * _width(rest) > 0
        if is_placeholder or (is_apart and copies >= max(MIN_COPIES, SPIKE_SHARE * len(rising))):
            yield Cluster(sign * top, sign * top, is_placeholder)


def _start_of_cluster(rising: Floats) -> int:
    """The first position after an empty interval that is wider than the bulk below it; or else the length."""
    count = len(rising)
    starts = np.arange(max(1, int((1 - MOST) * count)), int((1 - FEW) * count) + 1)
    widths = WIDTH * (rising[3 * starts // 4] - rising[starts // 4])
    for start in starts[(rising[starts] - rising[starts - 1] > widths) & (widths > 0)][:1].tolist():
        if np.count_nonzero(np.diff(rising[:start])) >= MIN_DISTINCT:
            return int(start)
    return count


def _width(rising: Floats) -> float:
    quartiles = rising[3 * len(rising) // 4] - rising[len(rising) // 4]
    return float(min(WIDTH * quartiles, rising[-1] - rising[0]))


def stray_levels(counts: Ints, levels: Sequence[str]) -> Bools:
    """Which levels are far rarer than all the others, or misspell a commoner one."""
    is_stray = np.zeros(len(counts), bool)
    rising = np.sort(counts[counts > 0])
    are_few = (rising <= STRAY_ROWS) & (np.cumsum(rising) <= FEW * counts.sum())
    is_last_stray = are_few[:-1] & (STRAY_RATIO * rising[:-1] <= rising[1:])
    if is_last_stray.any():
        is_stray |= counts <= rising[:-1][is_last_stray].max()
    places = {level.casefold(): code for code, level in enumerate(levels) if counts[code]}
    for word, code in places.items():
        for other in [places[slip] for slip in _slips(word) if slip in places]:
            rare, common = sorted([code, other], key=counts.__getitem__)
            is_stray[rare] |= TYPO_RATIO * counts[rare] <= counts[common] and counts[rare] <= MOST * counts.sum()
    return is_stray


def _slips(word: str) -> Iterator[str]:
    """The word with a letter dropped, or swapped with the next. Another letter makes another word too often."""
    for part in re.finditer(rf"\b[^\W\d_]{{{MIN_LETTERS},}}\b", word[:60]):
        for at in range(part.start() + 1, part.end() - 1):
            yield word[:at] + word[at + 1 :]
            yield word[:at] + word[at + 1] + word[at] + word[at + 2 :]
