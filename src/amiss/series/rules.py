"""The tuning numbers as kernels take them: in one record, with what follows from a group's pace."""

import math

import numpy as np

from amiss.core.arrays import Records, record_type
from amiss.series import tuning
from amiss.series.time import DAY, is_coarse

BLOCK_ROWS = 20  # over which a view's peak is taken
HALF_LIFE = 500  # blocks, of the peaks, the noise and the records

# How much a run of rows may teach.
FROZEN = 0  # nothing that lasts
LIVE = 1  # what is usual, and brief excursions
ACCEPTED = 2  # long excursions too
HISTORY = 3  # everything: no level is yet known to be normal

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
    rows_per_slot = max(1.0, DAY / max(slots, 1) / interval)
    slow_gain = math.log(2) / (HALF_LIFE * BLOCK_ROWS)
    return np.array(
        [
            (
                *tuning.TUNING,
                interval,
                rows_per_slot,
                rows_per_block,
                slow_gain,
                max(metrics, 1),
                is_coarse(interval),
                FROZEN,
            )
        ],
        RULES,
    )
