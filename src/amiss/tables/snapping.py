"""Turn a computed value into one that could have stood in the table."""

import math

import numpy as np

from amiss.core.arrays import Floats, Singles
from amiss.core.compiled import kernel
from amiss.core.statistics import last_not_above

RELATIVE_ERROR = 1e-14  # that any value may have from the arithmetic of doubles
MAX_EXACT_SCALE = 1e15  # a power of ten up to about this is exact, so rounding by it adds no error


@kernel
def nearest_values(sorted_columns: Singles, points: Floats) -> Floats:
    """For each cell of the (rows, columns) points, the nearest value in its row of `sorted_columns`."""
    nearest = np.empty(points.shape)
    for j in range(points.shape[1]):
        column = sorted_columns[j]
        for row in range(len(points)):
            value = points[row, j]
            below = last_not_above(column, value)
            above = min(below + 1, len(column) - 1)
            is_below_nearer = value - column[below] <= column[above] - value
            nearest[row, j] = column[below] if is_below_nearer else column[above]
    return nearest


@kernel
def shortest_within(values: Floats, errors: Floats) -> Floats:
    """For each value, the decimal of fewest digits that is no further from it than its error."""
    shortest = values.copy()
    for place, value in np.ndenumerate(values):
        error = max(float(errors[place]), RELATIVE_ERROR * abs(float(value)))
        if errors[place] > 0 and 1 / MAX_EXACT_SCALE < error < MAX_EXACT_SCALE:
            coarse = -math.ceil(math.log10(2 * error))
            for decimals in (coarse + 1, coarse):
                scale = 10.0 ** abs(decimals)
                rounded = np.rint(value * scale) / scale if decimals > 0 else np.rint(value / scale) * scale
                if abs(rounded - value) <= error:
                    shortest[place] = rounded
    return shortest
