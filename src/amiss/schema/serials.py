"""Tell a serial number with gaps, such as an invoice's, from an amount. In a stream it would be a counter."""

import re

import numpy as np

from amiss.core.arrays import Floats

MIN_SERIALS = 30  # fewer numbers may look like serials by chance
GLANCE_ROWS = 100  # enough to rule most columns out at once
NEARLY_ALL = 0.98  # of serials are distinct, or in order. The rest may be dirt.
CHANCE_REPEATS = 15  # amounts that lay so close would have repeated at least this often,
FEWER_REPEATS = 10  # and serials repeat this many times less
MAX_BEND = 0.1  # of their range, by which rising numbers may leave a straight line
USUAL_GAPS = 0.99  # the quantile at which gaps are clipped for that
MIN_SHARED = 100  # distinct numbers, where several rows share each, as an invoice's lines do
MAX_LINES = 10  # rows to each of those, on average
AMOUNT_NAME = re.compile(r"(?i)amount|price|salary|wage|income|cost|balance|total")  # even amounts, sorted, rise so too


def is_serial(name: str, values: Floats) -> bool:
    """Whether whole numbers were handed out in turn: none comes twice though they lie close, or they rise evenly."""
    first = values[:GLANCE_ROWS]
    if (first[np.isfinite(first)] % 1).any():
        return False
    finite = values[np.isfinite(values)]
    if len(finite) < max(MIN_SERIALS, len(values) / 2) or (finite % 1).any():
        return False

    gaps = np.diff(np.unique(finite))
    repeats = len(finite) - 1 - len(gaps)
    if repeats <= (1 - NEARLY_ALL) * len(finite):
        by_chance = np.count_nonzero(gaps == 1) / 2  # a repeat is half as likely as a neighbour
        if by_chance >= CHANCE_REPEATS and repeats <= by_chance / FEWER_REPEATS:
            return True
    elif len(gaps) < max(MIN_SHARED, len(finite) / MAX_LINES):
        return False

    steps = np.diff(finite)
    is_sorted = max(np.mean(steps >= 0), np.mean(steps <= 0)) >= NEARLY_ALL
    return bool(is_sorted and _is_straight(gaps) and not AMOUNT_NAME.search(name))


def _is_straight(gaps: Floats) -> bool:
    """Sorted amounts thin out towards their ends. The few widest gaps, as where a new year begins, do not count."""
    risen = np.cumsum(gaps.clip(max=np.quantile(gaps, USUAL_GAPS)))
    straight = np.arange(1, len(gaps) + 1) / len(gaps)
    return bool(np.abs(risen / risen[-1] - straight).max() <= MAX_BEND)
