"""The evidence about one channel at one row. A channel is a metric, or a detector's own score."""

import math

import numpy as np

from amiss.core.arrays import Fields, Floats, Records, Singles, record_type
from amiss.core.compiled import inlined, kernel

# A channel's status.
UNJUDGED = 0  # it has no forecast: a category, or a constant
USUAL = 1
RETURNED = 2  # usual, at the first row after an excursion
PLANNED = 3  # far from its forecast, in a job at its usual time or in the like of what `update` has accepted
HABIT = 4  # far from its forecast, as it has been several times of late
OFF = 5
SHIFTED = 6  # it has left its normal levels, and has stayed away
KNOWN_FAULT = 7  # it is like a change that was confirmed as a fault

NO_SCORE = -1.0  # of a channel that is nowhere near its usual peaks

EVIDENCE = record_type(
    expected=np.float64,  # in the user's units, as the next three are
    explained=np.float64,  # the part of the value that terms, growth, creep or a small step accounts for
    room=np.float32,  # how far a usual value may lie from the expected one
    score=np.float32,  # about ln(what is seen / its usual peak): 0 is reached daily, and 1 is plainly a fault
    status=np.int64,
)

# Positions on the last axis of what `ranges_of` returns.
VALUE, EXPECTED, LOW, HIGH = range(4)
# Positions on the last axis of what `changes_of` returns. `USUALLY` holds the expected value.
SIZE, CHANGE, USUALLY = range(3)


@kernel
def ranges_of(values: Floats, evidence: Records, fitted: Floats) -> Floats:
    """Return (rows, columns, 4): each value, the expected one, and the low and the high end of its usual range.

    `fitted` is (2, columns), a low and a high end. It is the range of a column without a forecast, and bounds that of
    any other. `evidence` is (rows, columns), or empty if nothing has a forecast.
    """
    ranges = np.full((*values.shape, 4), np.nan)
    for row in range(len(values)):
        for j in range(values.shape[1]):
            cell = ranges[row, j]
            cell[VALUE] = values[row, j]
            if len(evidence) == 0 or evidence[row, j].status == UNJUDGED:
                cell[LOW] = fitted[0, j]
                cell[HIGH] = fitted[1, j]
                if cell[LOW] == cell[HIGH]:
                    cell[EXPECTED] = cell[LOW]
            elif math.isfinite(values[row, j]):
                forecast = evidence[row, j]
                cell[EXPECTED] = forecast.expected
                cell[LOW] = max(forecast.expected - forecast.room, fitted[0, j])
                cell[HIGH] = min(forecast.expected + forecast.room, fitted[1, j])
    return ranges


@kernel
def changes_of(ranges: Floats) -> Singles:
    """Return (rows, columns, 3): how far each value of `ranges_of` lies from the expected one, and what that is.

    `CHANGE` is in the metric's units. `SIZE` is ±1 at the edge of the usual range, and goes no further, so that no one
    group dominates a mean over groups.
    """
    changes = np.full((*ranges.shape[:2], 3), np.nan, np.float32)
    for row in range(len(ranges)):
        for j in range(ranges.shape[1]):
            cell = ranges[row, j]
            if cell[HIGH] > cell[EXPECTED]:
                change = cell[VALUE] - cell[EXPECTED]
                changes[row, j, SIZE] = min(max(change / (cell[HIGH] - cell[EXPECTED]), -1.0), 1.0)
                changes[row, j, CHANGE] = change
                changes[row, j, USUALLY] = cell[EXPECTED]
    return changes


@inlined
def weight_of(score: float, rules: Fields) -> float:
    """The weight of a score in a group. It levels off, so that one wild metric weighs less than many clear ones."""
    return float(min(score, rules.knee + rules.beyond_knee * (score - rules.knee)))


@inlined
def strength_of(highest: float, total: float, rules: Fields) -> float:
    """The combined score of some channels, from their `highest` score and the `total` weight of the positive ones."""
    lead = weight_of(highest, rules)
    return float(lead + rules.others * (total - max(lead, 0.0)))
