"""Robust estimates of a series' noise, which a few changes hardly raise."""

from amiss._utils.arrays import Floats

MAD_TO_SIGMA = 1.4826  # a normal variable's standard deviation over its median absolute deviation
MEDIAN_SQUARE = 0.455  # of a standard normal variable


def block_contrasts(totals: Floats, size: int) -> Floats:
    """The sum of each block of `size` samples less that of the block before it, from the prefix sums `totals`."""
    return totals[2 * size :] - 2 * totals[size:-size] + totals[: -2 * size]
