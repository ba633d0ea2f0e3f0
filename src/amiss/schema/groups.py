"""Find the columns that tell apart several series in one table."""

from contextlib import suppress
from itertools import chain, combinations

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.io.values import cells, times

MAX_TRIED = 6  # columns, since their combinations are tried too
MAX_COMBINED = 3  # columns that name a series together
MIN_ROWS = 10  # of a series: fewer could keep in step by chance
SHARED = 0.05  # of the rows share their moment with an earlier one. The hour that daylight saving repeats gives less.
SEVERAL = 1.6  # series at a time, on average, run side by side. With fewer, one follows another.
NEARLY_ALL = 0.9  # of the rows or the steps must follow a rule. The rest may be gaps and short-lived series.
STEADY_COPIES = 0.75  # of a series' moments have as many rows as the one before
SHARED_ROWS_PER_REPEAT = 10  # of the rows that share a moment, one in so many may share it with its own series
JITTER = 0.25  # of a step, by which a steady one may vary


def series_names(table: Table, time: str, candidates: list[str]) -> tuple[str, ...]:
    """The fewest columns that split a table, without its repeated rows, into series that run side by side."""
    frame = table.frame
    share_times = cells.hashable(frame[time]).nunique() <= (1 - SHARED) * len(frame)
    words = [name for name in candidates if not cells.is_numeric(frame[name])]
    integers = [name for name in candidates if share_times and name not in words and frame[name].dtype.kind != "f"]
    codes = {name: cells.levels(frame[name])[0] for name in words + integers}
    tried = [name for name in codes if 1 < len(pd.unique(codes[name])) <= len(frame) / MIN_ROWS][:MAX_TRIED]
    seconds = seconds_of(table, time) if tried else None
    if seconds is None:
        return ()

    time_order = np.argsort(seconds, kind="stable")
    seconds = seconds[time_order]
    with_repeats: dict[tuple[str, ...], int] = {}  # splits that leave several rows at a moment: their number of series
    for chosen in chain.from_iterable(combinations(tried, size) for size in range(1, MAX_COMBINED + 1)):
        keys = pd.DataFrame({name: codes[name][time_order] for name in chosen})
        series = keys.groupby(list(chosen)).ngroup().to_numpy()
        sizes = np.bincount(series)
        if sizes[sizes >= MIN_ROWS].sum() <= NEARLY_ALL * len(frame):
            continue
        if (share_times and _share_moments(series, seconds)) or _take_turns(series, seconds):
            return chosen
        if share_times and set(chosen) <= set(words) and _repeat_evenly(series, seconds):
            with_repeats[chosen] = len(sizes)
    return max(with_repeats, key=with_repeats.__getitem__, default=())


def seconds_of(table: Table, time: str) -> Floats | None:
    """The column's times in seconds, or None if they cannot be read."""
    with suppress(AmissError):  # a broken time is named when the rows are read
        return times.read(table, time, times.Style("UTC"), np.zeros(len(table), np.int64)).seconds
    return None


def _steps_within(series: Ints, values: Floats) -> Floats:
    """The step from each row to the next of its series. The rows are in time order."""
    order = np.argsort(series, kind="stable")
    return np.asarray(np.diff(values[order])[np.diff(series[order]) == 0])


def _share_moments(series: Ints, seconds: Floats) -> bool:
    """Whether each has one row at moment after moment, as events would not. A few rows may come twice."""
    is_new_moment = np.diff(seconds, prepend=seconds[0]) > 0
    steps = _steps_within(series, np.cumsum(is_new_moment, dtype=float))
    tolerated = min(SHARED * len(series), np.count_nonzero(~is_new_moment) / SHARED_ROWS_PER_REPEAT)
    return bool(np.count_nonzero(steps == 0) < tolerated and np.mean(steps == 1) > 0.5)


def _repeat_evenly(series: Ints, seconds: Floats) -> bool:
    """Whether each has rows at every moment, and a steady number of them, as when overlapping exports round apart."""
    moments = np.cumsum(np.diff(seconds, prepend=seconds[0]) > 0)
    stride = moments[-1] + 2  # so that one series' last moment is not next to another's first
    filled, copies = np.unique(series * stride + moments, return_counts=True)
    return bool(np.mean(np.diff(filled) == 1) > NEARLY_ALL and np.mean(np.diff(copies) == 0) > STEADY_COPIES)


def _take_turns(series: Ints, seconds: Floats) -> bool:
    """Whether each has a steady step, with rows of the others in between, as when they are polled.

    Rows that are evenly spaced as a whole are one stream, with a category that cycles.
    """
    within = _steps_within(series, seconds)
    overall = np.diff(seconds)
    step = float(np.median(within))
    overlap = len(series) * step >= SEVERAL * overall.clip(max=step).sum()
    return bool(overlap and steady_share(within) > NEARLY_ALL and not steady_share(overall) > NEARLY_ALL)


def steady_share(gaps: Floats) -> float:
    """The share of the gaps between times that are about as long as the median one."""
    step = np.median(gaps)
    return float(np.mean(np.abs(gaps - step) < JITTER * step))
