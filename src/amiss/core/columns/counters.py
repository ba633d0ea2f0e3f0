"""Tell a count that only rises from a gauge, by the steps between its successive values."""

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.columns.ranges import STRETCHES, is_flat, stretch_starts

EVEN_TOLERANCE = 1e-6  # relative: steps that differ by less are the same step
ROWS_PER_RESTART = 100  # a counter falls only when its process restarts, which is at most this often
RISES_PER_FALL = 10
RISING_STRETCHES = 0.75  # the share of the stretches in which a slow counter must rise


def rises_evenly(steps: Floats) -> bool:
    """Whether a column with these steps is only a row number or an uptime."""
    return len(steps) > 1 and steps[0] > 0 and is_flat(steps.min(), steps.max(), EVEN_TOLERANCE)


def is_counter(steps: Floats, name: str) -> bool:
    """Whether a column hardly ever falls and keeps on rising, if only now and then."""
    if len(steps) < STRETCHES:
        return False
    rises = np.count_nonzero(steps > 0)
    falls = np.count_nonzero(steps < 0)
    if falls > len(steps) / ROWS_PER_RESTART or rises <= RISES_PER_FALL * falls:
        return False
    if rises >= len(steps) / 2 or name.endswith("_total"):  # Prometheus names its counters so
        return True
    largest_steps = np.maximum.reduceat(steps, stretch_starts(len(steps)))
    return bool(np.count_nonzero(largest_steps > 0) >= RISING_STRETCHES * STRETCHES)
