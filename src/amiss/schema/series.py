"""Tell a series, whose rows follow one another, from records that merely carry a time."""

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.columns.ranges import doubled_ranks
from amiss.io.table import Table
from amiss.io.values import cells, times
from amiss.schema.batch import groups_of
from amiss.schema.groups import seconds_of, steady_share
from amiss.series.time import DAY, HOUR

# These three bound the cost: the first rows of the largest groups, and the first numbers, are looked at.
MAX_ROWS = 20_000
MAX_GROUPS = 5
MAX_COLUMNS = 50
STEADY = 0.45  # of a series' gaps lie within a quarter of the usual one. Of those between random events, 17% do.
STEADY_COUNTS = 0.7  # of its moments hold about the usual number of rows
MEMORY = 0.2  # a rank correlation between successive rows that smoothing would gain from,
SIGMAS = 4.0  # if chance cannot give it
ROWS_PER_DATE = 1.5  # on average, from which dated rows are records. A daily series has one.
RESTATES = 0.98  # the rank correlation with the time from which a number only restates it


def is_series(table: Table, time: str, by: tuple[str, ...], numeric: list[str], has_ids: bool) -> bool:
    """Whether its rows come at a steady pace, or each resembles the one before: in every number, if they have ids."""
    table = table.take(np.flatnonzero(times.is_given(table.frame[time])))
    seconds = seconds_of(table, time) if len(table) else None
    if seconds is None:  # a stream refuses such times, and says why
        return True
    largest_first = sorted((rows for _, rows in groups_of(table, by, table.is_exact).values()), key=len, reverse=True)
    groups = [rows[np.argsort(seconds[rows], kind="stable")][:MAX_ROWS] for rows in largest_first[:MAX_GROUPS]]
    if any(_is_steady(seconds[rows]) for rows in groups):
        return True
    if all(_are_dated_records(seconds[rows]) for rows in groups):
        return False

    # Only the first row of each moment counts, since the lines of one order share its values.
    groups = [rows[np.diff(seconds[rows], prepend=-np.inf) > 0] for rows in groups]
    columns = (cells.parse_numbers(table.frame[name]).values for name in numeric[:MAX_COLUMNS])
    remembers = [any(_has_memory(values[rows]) for rows in groups) for values in columns]
    return any(remembers) and (not has_ids or all(remembers))


def _are_dated_records(seconds: Floats) -> bool:
    """Whether the times are bare dates, most of which several rows share. A season may still make such rows alike."""
    days = np.unique(seconds)
    are_dates = len(days) > 1 and np.diff(days).min() >= DAY - HOUR  # daylight saving shortens a day
    return bool(are_dates and len(seconds) >= ROWS_PER_DATE * len(days))


def _is_steady(seconds: Floats) -> bool:
    """Times may be coarser than the pace. Then each holds the same number of rows, as events' would not."""
    moments, counts = np.unique(seconds, return_counts=True)
    if len(moments) < 3:
        return len(moments) == len(seconds)
    usual_count = np.median(counts)
    tolerance = usual_count**0.5 // 4  # a quarter of the spread that random events would have
    has_steady_counts = np.mean(np.abs(counts - usual_count) <= tolerance) > STEADY_COUNTS
    return bool(steady_share(np.diff(moments)) > STEADY and has_steady_counts)


def _has_memory(values: Floats) -> bool:
    """Whether each value resembles the one before. One that only restates the time, as an age does, has no memory."""
    values = values[np.isfinite(values)]
    if len(values) < 3 or values.min() == values.max():
        return False
    ranks = doubled_ranks(np.sort(values), values) / len(values) - 1  # from −1 to 1
    if abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > RESTATES:
        return False
    autocorrelation = ranks[1:] @ ranks[:-1] / (ranks @ ranks)
    return bool(autocorrelation > max(MEMORY, SIGMAS / len(values) ** 0.5))
