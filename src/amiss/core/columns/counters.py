"""Tell a count that only rises from a gauge."""

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.columns.ranges import STRETCHES, is_flat, stretch_starts


def rises_evenly(steps: Floats) -> bool:
    """Whether a column with these steps is only a row number or an uptime."""
    return len(steps) > 1 and steps[0] > 0 and is_flat(steps.min(), steps.max(), 1e-6)


def is_counter(steps: Floats, name: str) -> bool:
    """Whether a column hardly ever falls and keeps on rising, if only now and then."""
    if len(steps) < STRETCHES:
        return False
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if falls > len(steps) / 100 or rises <= 10 * falls:
        return False
    rising_stretches = np.count_nonzero(np.maximum.reduceat(steps, stretch_starts(len(steps))) > 0)
    return bool(rises >= len(steps) / 2 or rising_stretches >= STRETCHES * 3 / 4 or name.endswith("_total"))
