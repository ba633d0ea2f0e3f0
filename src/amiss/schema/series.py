"""Tell a series, whose rows follow one another, from records that merely carry a time."""

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.io.table import Table
from amiss.io.values import cells, times
from amiss.schema.batch import groups_of
from amiss.schema.groups import seconds_of
from amiss.series.time import DAY, HOUR

MAX_ROWS, MAX_COLUMNS = 20_000, 50  # that are looked at
STEADY = 0.45  # of the gaps lie within a quarter of the usual one. Of those between random events, 17% do.
MEMORY = 0.2  # a rank correlation between successive rows that smoothing would gain from,
SIGMAS = 4.0  # if chance cannot give it
ROWS_A_DATE = 1.5
RESTATES = 0.98  # a rank correlation with the time


def is_series(table: Table, time: str, by: tuple[str, ...], numeric: list[str], has_ids: bool) -> bool:
    """Whether its rows come at a steady pace, or each resembles the one before: in every number, if they have ids."""
    table = table.take(np.flatnonzero(times.is_given(table.frame[time])))
    if not len(table) or (seconds := seconds_of(table, time)) is None:
        return True
    groups = sorted((rows for _, rows in groups_of(table, by, table.is_exact).values()), key=len, reverse=True)
    order = [rows[np.argsort(seconds[rows], kind="stable")][:MAX_ROWS] for rows in groups[:5]]
    if any(_is_steady(seconds[rows]) for rows in order):
        return True
    if all(_are_dated_records(seconds[rows]) for rows in order):
        return False
    order = [rows[np.diff(seconds[rows], prepend=-np.inf) > 0] for rows in order]  # an order's lines share its values
    columns = (cells.parse_numbers(table.frame[name]).values for name in numeric[:MAX_COLUMNS])
    remembers = [any(_has_memory(values, rows) for rows in order) for values in columns]
    return any(remembers) and (not has_ids or all(remembers))


def _are_dated_records(seconds: Floats) -> bool:
    """Whether the times are bare dates, most of which several rows share. A season may still make such rows alike."""
    days = np.unique(seconds)
    are_dates = len(days) > 1 and np.diff(days).min() >= DAY - HOUR  # daylight saving shortens a day
    return bool(are_dates and len(seconds) >= ROWS_A_DATE * len(days))


def _is_steady(seconds: Floats) -> bool:
    """Times may be coarser than the pace. Then each holds the same number of rows, as events' would not."""
    moments, counts = np.unique(seconds, return_counts=True)
    if len(moments) < 3:
        return len(moments) == len(seconds)
    gaps = np.diff(moments)
    is_even = np.mean(np.abs(gaps - np.median(gaps)) < np.median(gaps) / 4) > STEADY
    return bool(is_even and np.mean(np.abs(counts - np.median(counts)) <= np.median(counts) ** 0.5 // 4) > 0.7)


def _has_memory(values: Floats, rows: Ints) -> bool:
    """A number that only restates the time, as an age or a serial number does, has none."""
    known = values[rows][np.isfinite(values[rows])]
    if len(known) < 3 or known.min() == known.max():
        return False
    ordered = np.sort(known)
    ranks = (np.searchsorted(ordered, known) + np.searchsorted(ordered, known, "right")) / len(known) - 1
    if abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > RESTATES:
        return False
    return bool(ranks[1:] @ ranks[:-1] / (ranks @ ranks) > max(MEMORY, SIGMAS / len(known) ** 0.5))
