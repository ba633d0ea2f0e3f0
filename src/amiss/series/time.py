"""Units of time. A *clock* counts seconds since 1970 as the local wall clock shows them."""

from amiss._utils.arrays import Floats

HOUR = 3600.0
DAY = 24 * HOUR
WEEK = 7 * DAY
MONDAY = -3 * DAY  # the clock at the start of a week: 1 January 1970 was a Thursday
UNTIMED_INTERVAL = 60.0  # seconds that a row counts for, if rows have no dates


def row_seconds(interval: float) -> float:
    """The time that one row counts for: the usual `interval` between rows, unless that is NaN or 0."""
    return interval if interval > 0 else UNTIMED_INTERVAL


def weekday_of(days: Floats) -> Floats:
    """From 0 for Monday, of whole days since 1970."""
    return (days - MONDAY / DAY) % 7
