"""What is found of one channel at one row. A channel is a metric, or a detector's own score."""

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
    explained=np.float64,  # the part of the value that growth, creep or a small step accounts for
    room=np.float32,  # how far a usual value may lie from the expected one
    score=np.float32,  # about ln(what is seen / its usual peak): 0 is reached daily, and 1 is plainly a fault
    status=np.int64,
)

VALUE, EXPECTED, LOW, HIGH = range(4)  # the last axis of `ranges_of`
SIZE, CHANGE, USUALLY = range(3)  # and that of `changes_of`


@kernel
def ranges_of(values: Floats, evidence: Records, fitted: Floats) -> Floats:
    """(rows, columns, 4): each value as it is judged, the expected one, and the low and the high of its usual range.

    `fitted` is (2, columns). It is the range of a column without a forecast, and bounds that of any other.
    """
    ranges = np.full((*values.shape, 4), np.nan)
    for row in range(len(values)):
        for j in range(values.shape[1]):
            own = ranges[row, j]
            own[VALUE] = values[row, j]
            if len(evidence) == 0 or evidence[row, j].status == UNJUDGED:
                own[LOW] = fitted[0, j]
                own[HIGH] = fitted[1, j]
                if own[LOW] == own[HIGH]:
                    own[EXPECTED] = own[LOW]
            elif math.isfinite(values[row, j]):
                found = evidence[row, j]
                own[EXPECTED] = found.expected
                own[LOW] = max(found.expected - found.room, fitted[0, j])
                own[HIGH] = min(found.expected + found.room, fitted[1, j])
    return ranges


@kernel
def changes_of(ranges: Floats) -> Singles:
    """(rows, columns, 3), from `ranges_of`: how far each value lies from the expected one, and what that is.

    The `SIZE` is 1 at the edge of the usual range, and goes no further, so that no one group carries a pool.
    """
    changes = np.full((*ranges.shape[:2], 3), np.nan, np.float32)
    for row in range(len(ranges)):
        for j in range(ranges.shape[1]):
            own = ranges[row, j]
            if own[HIGH] > own[EXPECTED]:
                change = own[VALUE] - own[EXPECTED]
                changes[row, j, SIZE] = min(max(change / (own[HIGH] - own[EXPECTED]), -1.0), 1.0)
                changes[row, j, CHANGE] = change
                changes[row, j, USUALLY] = own[EXPECTED]
    return changes


@inlined
def weight_of(score: float, rules: Fields) -> float:
    """What a score counts for beside others. It levels off, so that one wild metric weighs less than many plain."""
    return float(min(score, rules.knee + rules.beyond_knee * (score - rules.knee)))


@inlined
def strength_of(highest: float, total: float, rules: Fields) -> float:
    """How strong some channels are together, from their `highest` score and the `total` weight of the positive ones."""
    lead = weight_of(highest, rules)
    return float(lead + rules.others * (total - max(lead, 0.0)))
