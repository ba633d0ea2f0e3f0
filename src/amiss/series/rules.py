"""The tuning numbers as kernels take them: in one record, with those that follow from a group's interval."""

import math

import numpy as np

from amiss.core.arrays import Records, record_type
from amiss.series import tuning
from amiss.series.time import DAY, is_coarse

BLOCK_ROWS = 20  # A view's peak is its maximum over a block of so many rows.
HALF_LIFE = 500  # The usual peaks, the noise and the record values fade by half in so many blocks.

# Degrees of *trust*: how much a run of rows may teach.
FROZEN = 0  # It teaches nothing that lasts.
LIVE = 1  # It teaches what is usual, and brief excursions.
ACCEPTED = 2  # The user has declared it normal, so it teaches long excursions too.
HISTORY = 3  # It is the training data, and teaches everything: no level is yet known to be normal.

RULES = record_type(
    **dict.fromkeys(tuning.Tuning._fields, np.float64),
    interval=np.float64,  # seconds between rows
    rows_per_slot=np.float64,
    rows_per_block=np.int64,
    slow_gain=np.float64,  # of what fades with the `HALF_LIFE`
    metrics=np.float64,  # that have a forecast
    is_coarse=np.int64,  # a row stands for a day or more
    trust=np.int64,
)


def rules_for(interval: float, slots: int, rows_per_block: int, metrics: int) -> Records:
    """Return one record of `RULES`, for a frozen stream with rows `interval` seconds apart and `slots` in a day."""
    rules = np.zeros(1, RULES)
    for name, number in tuning.TUNING._asdict().items():
        rules[name] = number
    rules["interval"] = interval
    rules["rows_per_slot"] = max(1.0, DAY / max(slots, 1) / interval)
    rules["rows_per_block"] = rows_per_block
    rules["slow_gain"] = math.log(2) / (HALF_LIFE * BLOCK_ROWS)
    rules["metrics"] = max(metrics, 1)
    rules["is_coarse"] = is_coarse(interval)
    rules["trust"] = FROZEN
    return rules
