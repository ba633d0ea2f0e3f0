"""Units of time. A *clock* counts seconds since 1970 as the local wall clock shows them."""

import numpy as np

from amiss.core.arrays import Floats, Ints

HOUR = 3600.0
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365.2425 * DAY
MONTH = YEAR / 12
MONDAY = -3 * DAY  # the clock at the start of a week: 1 January 1970 was a Thursday
UNTIMED_INTERVAL = 60.0  # seconds that a row counts for, if rows have no dates


def row_seconds(interval: float) -> float:
    """The time that one row counts for: the usual `interval` between rows, unless that is NaN or 0."""
    return interval if interval > 0 else UNTIMED_INTERVAL


def is_coarse(interval: float) -> bool:
    """Whether rows so many seconds apart each stand for a day or more."""
    return interval > 0.9 * DAY


def weekday_of(days: Floats | Ints) -> Floats:
    """From 0 for Monday, of whole days since 1970."""
    return np.asarray((days - MONDAY / DAY) % 7, float)
