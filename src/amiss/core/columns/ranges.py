"""A column's range and unit, in terms that an outage or a wild value cannot stretch."""

import math
from functools import lru_cache

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.statistics import variance

STRETCHES = 16  # equal parts into which a history is cut
UNITS_IN_RANGE = 6
WILD_RANGES = 1000  # a value this many recurring ranges outside that range is a glitch, not part of the spread


def recurring_range(values: Floats) -> tuple[float, float]:
    """From the third lowest minimum of the stretches to the third highest maximum; or all of it, if that is flat."""
    starts = stretch_starts(len(values))
    third = min(2, len(starts) - 1)
    low = float(np.sort(np.minimum.reduceat(values, starts))[third])
    high = float(np.sort(np.maximum.reduceat(values, starts))[-1 - third])
    if is_flat(low, high):
        return float(values.min()), float(values.max())
    return low, high


def bulk_of(ordered: Floats) -> tuple[int, int]:
    """The positions of the first and the last of the sorted values that belong to their bulk.

    A value is cut off from the bulk by an empty interval that is wider than the middle 90% of the values.
    """
    gaps, margin = np.diff(ordered), (len(ordered) - 1) // 20
    middle = ordered[-1 - margin] - ordered[margin]
    wide = (
        np.flatnonzero(gaps > (middle or np.inf)) if np.count_nonzero(gaps) >= STRETCHES - 1 else np.empty(0, np.int64)
    )
    return int(wide[wide < margin].max(initial=-1)) + 1, int(wide[wide >= margin].min(initial=len(gaps)))


def unit_of(values: Floats, low: float, high: float, ordered: bool) -> float:
    """A column's scale: a sixth of its recurring range.

    A stream that drifts has not yet shown its range. Its unit is at least 1% of its mean, times the share of its
    variance that lies between stretches.
    """
    unit = (high - low) / UNITS_IN_RANGE
    if not ordered:
        return unit
    clipped = (values.clip(low, high) - low) / unit
    sums = np.add.reduceat(clipped, starts := stretch_starts(len(clipped)))
    wander = variance(sums / (np.append(starts[1:], len(clipped)) - starts)) / variance(clipped)
    return max(unit, float(0.01 * abs(low + unit * sums.sum() / len(clipped)) * wander))


def standard_deviation(values: Floats, low: float, high: float) -> float:
    """Without the values wildly outside the recurring range `low` to `high`: one of them would hide every fault."""
    margin = WILD_RANGES * (high - low)
    values = values[(low - margin <= values) & (values <= high + margin)]
    _, exponent = math.frexp(np.abs(values).max())  # scaling by a power of two is exact, and keeps the squares in range
    return math.ldexp(np.ldexp(values, -exponent).std(), exponent)


def is_flat(low: float, high: float, tolerance: float = 1e-12) -> bool:
    """Whether the ends of a range differ by rounding alone."""
    return float(high) - float(low) <= tolerance * max(abs(low), abs(high))


@lru_cache(maxsize=64)
def stretch_starts(length: int) -> Ints:
    """Where each stretch begins, of up to `STRETCHES` that are about equally long."""
    count = min(STRETCHES, length)
    size, longer = divmod(length, count)
    return np.asarray(np.arange(count) * size + np.minimum(np.arange(count), longer))


def stretch_medians(values: Floats, count: int) -> Floats:
    """The medians of about `count` stretches of equal length, each from at most 128 of its values."""
    size = max(1, len(values) // count)
    stretches = values[len(values) % size :].reshape(-1, size)
    ordered = np.sort(stretches[:, :: 1 + size // 64])
    width = ordered.shape[1]
    return np.asarray(ordered[:, (width - 1) // 2] + ordered[:, width // 2]) / 2
