"""Tell a serial number with gaps, such as an invoice's, from an amount. In a stream it would be a counter."""

import re

import numpy as np

from amiss.core.arrays import Floats

MIN_SERIALS = 30
NEARLY_ALL = 0.98
CHANCE_REPEATS = 15  # amounts that lay so close would have repeated this often
AMOUNT_NAME = re.compile(r"(?i)amount|price|salary|wage|income|cost|balance|total")  # even amounts, sorted, rise so too
MAX_BEND = 0.1  # of their range, by which rising numbers may leave a straight line
MIN_SHARED, MAX_LINES = 100, 10  # numbers that several rows share, as an invoice's lines do; and the rows to each


def is_serial(name: str, values: Floats) -> bool:
    """Whether whole numbers were handed out in turn: none comes twice though they lie close, or they rise evenly."""
    first = values[:100]
    if (first[np.isfinite(first)] % 1).any():  # most columns are ruled out at once
        return False
    known = values[np.isfinite(values)]
    if len(known) < max(MIN_SERIALS, len(values) / 2) or (known % 1).any():
        return False
    gaps = np.diff(np.unique(known))
    repeats = len(known) - 1 - len(gaps)
    if repeats <= (1 - NEARLY_ALL) * len(known):
        by_chance = np.count_nonzero(gaps == 1) / 2  # a repeat is half as likely as a neighbour
        if by_chance >= CHANCE_REPEATS and repeats <= by_chance / 10:
            return True
    elif len(gaps) < max(MIN_SHARED, len(known) / MAX_LINES):
        return False
    steps = np.diff(known)
    is_sorted = max(np.mean(steps >= 0), np.mean(steps <= 0)) >= NEARLY_ALL
    return bool(is_sorted and _is_straight(gaps) and not AMOUNT_NAME.search(name))


def _is_straight(gaps: Floats) -> bool:
    """Sorted amounts thin out towards their ends. The few widest gaps, as where a new year begins, do not count."""
    risen = np.cumsum(gaps.clip(max=np.quantile(gaps, 0.99)))
    return bool(np.abs(risen / risen[-1] - np.arange(1, len(gaps) + 1) / len(gaps)).max() <= MAX_BEND)
