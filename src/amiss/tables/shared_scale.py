"""Tell which columns are read on one scale, as the pixels of an image or the items of a survey are.

Scaled by its own range, a pixel that is nearly always dark would count its faint noise as much as a stroke.
Unrelated amounts do not end at exactly the same two values, nor take the same steps between them.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints

MIN_COLUMNS = 8  # that span the whole scale,
MIN_SHARE = 1 / 3  # and their least share of the columns that vary
MIN_ON_STEPS = 0.9  # of a column's distinct values, that must be steps of the scale
MAX_ROWS = 5000  # enough to show the steps


class SharedScale(NamedTuple):
    columns: Ints
    low: float
    high: float


def shared_scale_of(numbers: Floats, bulk: Floats) -> SharedScale | None:
    """`numbers` is (rows, columns), and `bulk`, (2, columns), has the ends of each column without its wild values."""
    lows, highs = bulk
    varies = lows < highs
    if varies.sum() < MIN_COLUMNS:
        return None
    [((low, high), count)] = Counter(zip(lows[varies], highs[varies], strict=True)).most_common(1)
    least = max(MIN_COLUMNS, MIN_SHARE * varies.sum())
    if count < least:
        return None

    sample = numbers[:: 1 + len(numbers) // MAX_ROWS]
    within = np.flatnonzero(varies & (low <= lows) & (highs <= high))
    values = {column: _distinct(sample[:, column]) for column in within.tolist()}
    values = {column: own for column, own in values.items() if len(own) > 2}  # a flag fits any scale
    spans_all = (lows == low) & (highs == high)
    spanning = [own for column, own in values.items() if spans_all[column]]
    if len(spanning) < least:
        return None
    seen, columns_with = np.unique(np.concatenate(spanning), return_counts=True)
    steps = seen[columns_with > 1]
    on_steps = [column for column, own in values.items() if np.isin(own, steps).sum() >= MIN_ON_STEPS * len(own)]
    if spans_all[on_steps].sum() < least:
        return None
    return SharedScale(np.array(on_steps), float(low), float(high))


def _distinct(values: Floats) -> Floats:
    return np.unique(values[np.isfinite(values)])
