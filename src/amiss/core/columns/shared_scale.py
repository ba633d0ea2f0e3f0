"""Tell which columns are read on one scale, as the pixels of an image or the items of a survey are.

Scaled by its own range, a pixel that is nearly always dark would count its faint noise as much as a stroke.
Unrelated amounts do not end at exactly the same two values, nor take the same steps between them.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints

MIN_COLUMNS = 8  # that span the whole scale. Fewer may have the same ends by chance.
MIN_SHARE = 1 / 3  # of the columns that vary must span it, too
MIN_ON_STEPS = 0.9  # of a column's distinct values, that must be steps of the scale
MAX_ROWS = 5000  # enough to show the steps


class SharedScale(NamedTuple):
    columns: Ints
    low: float
    high: float


def shared_scale_of(numbers: Floats, bulk: Floats) -> SharedScale | None:
    """The scale that enough columns span from end to end, with the narrower columns that take its steps.

    `numbers` is (rows, columns), and `bulk`, (2, columns), has the ends of each column without its wild values.
    """
    lows, highs = bulk
    varies = lows < highs
    if varies.sum() < MIN_COLUMNS:
        return None
    ends = Counter(zip(lows[varies], highs[varies], strict=True))
    (low, high), count = ends.most_common(1)[0]
    least = max(MIN_COLUMNS, MIN_SHARE * varies.sum())
    if count < least:
        return None

    sample = numbers[:: 1 + len(numbers) // MAX_ROWS]
    within = np.flatnonzero(varies & (low <= lows) & (highs <= high))
    distinct = {column: _distinct(sample[:, column]) for column in within.tolist()}
    distinct = {column: values for column, values in distinct.items() if len(values) > 2}  # a flag fits any scale
    spans_all = (lows == low) & (highs == high)
    spanning = [values for column, values in distinct.items() if spans_all[column]]
    if len(spanning) < least:
        return None

    seen, columns_with = np.unique(np.concatenate(spanning), return_counts=True)
    steps = seen[columns_with > 1]
    on_steps = [
        column for column, values in distinct.items() if np.isin(values, steps).sum() >= MIN_ON_STEPS * len(values)
    ]
    if spans_all[on_steps].sum() < least:
        return None
    return SharedScale(np.array(on_steps), float(low), float(high))


def _distinct(values: Floats) -> Floats:
    return np.unique(values[np.isfinite(values)])
