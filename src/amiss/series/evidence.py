"""What is found of one channel at one row. A channel is a metric, or a detector's own score."""

import numpy as np

from amiss._utils.arrays import Fields, record_type
from amiss._utils.compiled import inlined

# A channel's status.
UNJUDGED = 0  # it has no forecast: a category, or a constant
USUAL = 1
RETURNED = 2  # usual, at the first row after an excursion
PLANNED = 3  # far from its forecast, in a job at its usual time or in the like of what `update` has accepted
HABIT = 4  # far from its forecast, as it has been several times of late
OFF = 5
SHIFTED = 6  # it has left its normal levels, and has stayed away

NO_SCORE = -1.0  # of a channel that is nowhere near its usual peaks

EVIDENCE = record_type(
    expected=np.float64,  # in the user's units, as the next three are
    explained=np.float64,  # the part of the value that growth, creep or a small step accounts for
    room=np.float32,  # how far a usual value may lie from the expected one
    score=np.float32,  # about ln(what is seen / its usual peak): 0 is reached daily, and 1 is plainly a fault
    status=np.int64,
)


@inlined
def weight_of(score: float, rules: Fields) -> float:
    """What a score counts for beside others. It levels off, so that one wild metric weighs less than many plain."""
    return float(min(score, rules.knee + rules.beyond_knee * (score - rules.knee)))


@inlined
def strength_of(highest: float, total: float, rules: Fields) -> float:
    """How strong some channels are together, from their `highest` score and the `total` weight of the positive ones."""
    lead = weight_of(highest, rules)
    return float(lead + rules.others * (total - max(lead, 0.0)))
