"""Statistics of one array. NumPy's own spend 10 to 100 µs on their options, for each call."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Floats
from amiss.core.compiled import inlined

DEVIATIONS_PER_MEDIAN = 1.48  # The standard deviation of Gaussian noise, as a multiple of its median absolute value.
DEVIATIONS_PER_MEAN = 1.25  # The same, as a multiple of its mean absolute value.


def median(values: Floats) -> float:
    """The median of the values that are not NaN; or NaN if there are none."""
    ordered = _ordered(values)
    count = len(ordered)
    if not count:
        return np.nan
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2


def quantiles(values: Floats, shares: Sequence[float]) -> list[float]:
    """The quantiles of the values that are not NaN, interpolated as `np.nanquantile` does."""
    ordered = _ordered(values)
    last = len(ordered) - 1
    results = []
    for share in shares:
        place, fraction = divmod(share * last, 1)
        quantile = float(ordered[int(place)])
        if fraction:
            above = float(ordered[min(int(place) + 1, last)])
            quantile += fraction * (above - quantile)
        results.append(quantile)
    return results


def variance(values: Floats) -> float:
    """The mean squared distance from the mean."""
    centred = values - values.sum() / len(values)
    return float(centred @ centred) / len(values)


def _ordered(values: Floats) -> Floats:
    """The values in ascending order, without NaN."""
    ordered = np.sort(values, axis=None)
    if len(ordered) and math.isnan(ordered[-1]):  # NaN sorts last.
        return ordered[: ordered.searchsorted(np.nan)]
    return ordered


@inlined
def highest(values: Floats, rank: int) -> float:
    """The `rank`-th highest of a few values, from 1. It counts in place of sorting, since it may make no array."""
    best = -np.inf
    for at in range(len(values)):
        if values[at] > best:
            at_least = 0
            for other in range(len(values)):
                at_least += values[other] >= values[at]
            if at_least >= rank:
                best = values[at]
    return best


@inlined
def last_not_above(ascending: NDArray[Any], value: float) -> int:
    """The position of the last entry that is not above `value`, or else 0. It has no branch to mispredict."""
    low = 0
    size = len(ascending)
    while size > 1:
        half = size // 2
        # An unsigned index spares numba its test for a negative one.
        low += half * (ascending[np.uint64(low + half)] <= value)
        size -= half
    return low


def row_medians(values: Floats) -> Floats:
    """The median of each row, without its gaps. It is many times faster than `np.nanmedian`."""
    if not values.shape[1]:
        return np.full(len(values), np.nan)
    ordered = np.sort(values, axis=1)
    present = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    middle = np.c_[(present - 1) // 2, present // 2].clip(min=0)
    return np.asarray(np.take_along_axis(ordered, middle, 1).mean(axis=1))


def robust_deviation(residuals: Floats) -> float:
    """The standard deviation of residuals about 0, which a few wild ones do not move. Gaps are passed over."""
    sizes = np.abs(residuals[np.isfinite(residuals)])
    if not len(sizes):
        return 0.0
    # If most residuals are 0, as those of rare counts are, their median says nothing.
    return float(DEVIATIONS_PER_MEDIAN * median(sizes) or DEVIATIONS_PER_MEAN * sizes.mean())


def cohens_h(before: Floats, after: Floats) -> Floats:
    """How far shares have risen, on a scale on which sampling noise is the same for every share."""
    return np.asarray(2 * (np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before))))
