"""Statistics of one array. NumPy's own spend 10 to 100 µs on their options, for each call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Floats
from amiss.core.compiled import inlined


def median(values: Floats) -> float:
    """The median of the values that are not NaN; or NaN if there are none."""
    ordered = _ordered(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2 if len(ordered) else np.nan


def quantiles(values: Floats, shares: Sequence[float]) -> list[float]:
    """As `np.nanquantile` gives them."""
    ordered, found = _ordered(values), []
    for share in shares:
        place, rest = divmod(share * (len(ordered) - 1), 1)
        low, high = float(ordered[int(place)]), float(ordered[min(int(place) + 1, len(ordered) - 1)])
        found.append(low + rest * (high - low) if rest else low)
    return found


def variance(values: Floats) -> float:
    centred = values - values.sum() / len(values)
    return float(centred @ centred) / len(values)


def _ordered(values: Floats) -> Floats:
    """Ascending, and without NaN."""
    ordered = np.sort(values, axis=None)
    return ordered[: ordered.searchsorted(np.nan)] if len(ordered) and ordered[-1] != ordered[-1] else ordered


@inlined
def highest(values: Floats, rank: int) -> float:
    """The `rank`-th highest of a few values."""
    found = -np.inf
    for at in range(len(values)):
        if values[at] > found:
            at_least = 0
            for other in range(len(values)):
                at_least += values[other] >= values[at]
            found = values[at] if at_least >= rank else found
    return found


@inlined
def last_not_above(ascending: NDArray[Any], value: float) -> int:
    """The position of the last entry that is not above `value`, or else 0. It has no branch to mispredict."""
    low, size = 0, len(ascending)
    while size > 1:
        low += size // 2 * (ascending[np.uint64(low + size // 2)] <= value)
        size -= size // 2
    return low


def row_medians(values: Floats) -> Floats:
    """The median of each row, without its gaps. It is many times faster than `np.nanmedian`."""
    if not values.shape[1]:
        return np.full(len(values), np.nan)
    ordered = np.sort(values, axis=1)
    known = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    middle = np.c_[(known - 1) // 2, known // 2].clip(min=0)
    return np.asarray(np.take_along_axis(ordered, middle, 1).mean(axis=1))


def robust_deviation(residuals: Floats) -> float:
    """The standard deviation of residuals about 0, which a few wild ones do not move. Gaps are passed over."""
    sizes = np.abs(residuals[np.isfinite(residuals)])
    if not len(sizes):
        return 0.0
    return float(1.48 * median(sizes) or 1.25 * sizes.mean())
