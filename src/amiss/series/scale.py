"""The range of a series, in terms that an outage in it cannot stretch."""

from functools import lru_cache

import numpy as np

from amiss._utils.arrays import Floats, Ints

STRETCHES = 16  # equal parts into which a history is cut


def recurring_range(values: Floats) -> tuple[float, float]:
    """From the third lowest minimum of the stretches to the third highest maximum; or all of it, if that is flat."""
    starts = stretch_starts(len(values))
    third = min(2, len(starts) - 1)
    low = float(np.sort(np.minimum.reduceat(values, starts))[third])
    high = float(np.sort(np.maximum.reduceat(values, starts))[-1 - third])
    if is_flat(low, high):
        return float(values.min()), float(values.max())
    return low, high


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
