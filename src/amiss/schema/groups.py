"""Find the columns that tell apart several series in one table."""

from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.io.values import cells, times

MAX_TRIED = 6  # columns
MIN_ROWS = 10  # of a series: fewer could keep in step by chance
SHARED = 0.05  # of the rows share their moment with an earlier one. The hour that daylight saving repeats gives less.
SEVERAL = 1.6  # series at a time


def series_names(table: Table, time: str, candidates: list[str]) -> tuple[str, ...]:
    """The fewest columns that split a table, without its repeated rows, into series that run side by side."""
    frame = table.frame
    are_shared = cells.hashable(frame[time]).nunique() <= (1 - SHARED) * len(frame)
    words = [name for name in candidates if not cells.is_numeric(frame[name])]
    numbers = [name for name in candidates if are_shared and name not in words and frame[name].dtype.kind != "f"]
    codes = {name: cells.levels(frame[name])[0] for name in words + numbers}
    few = [name for name in codes if 1 < len(pd.unique(codes[name])) <= len(frame) / MIN_ROWS][:MAX_TRIED]
    if not few or (seconds := seconds_of(table, time)) is None:
        return ()
    in_time = np.argsort(seconds, kind="stable")
    seconds = seconds[in_time]
    evenly: dict[tuple[str, ...], int] = {}  # splits that leave several rows at a moment, and their number of series
    for chosen in (each for size in (1, 2, 3) for each in combinations(few, size)):
        series = pd.DataFrame({name: codes[name][in_time] for name in chosen}).groupby(list(chosen)).ngroup().to_numpy()
        sizes = np.bincount(series)
        if sizes[sizes >= MIN_ROWS].sum() > 0.9 * len(frame):
            if (are_shared and _share_moments(series, seconds)) or _take_turns(series, seconds):
                return chosen
            if are_shared and set(chosen) <= set(words) and _repeat_evenly(series, seconds):
                evenly[chosen] = len(sizes)
    return max(evenly, key=evenly.__getitem__, default=())


def seconds_of(table: Table, time: str) -> Floats | None:
    with suppress(AmissError):  # a broken time is named when the rows are read
        return times.read(table, time, times.Style("UTC"), np.zeros(len(table), np.int64)).seconds
    return None


def _own_steps(series: Ints, values: Floats) -> Floats:
    """The step from each row to the next of its series. The rows are in time order."""
    order = np.argsort(series, kind="stable")
    return np.asarray(np.diff(values[order])[np.diff(series[order]) == 0])


def _share_moments(series: Ints, seconds: Floats) -> bool:
    """Whether each has one row at moment after moment, as events would not. A few rows may come twice."""
    is_new_moment = np.diff(seconds, prepend=seconds[0]) > 0
    steps = _own_steps(series, np.cumsum(is_new_moment, dtype=float))
    tolerated = min(SHARED * len(series), np.count_nonzero(~is_new_moment) / 10)
    return bool(np.count_nonzero(steps == 0) < tolerated and np.mean(steps == 1) > 0.5)


def _repeat_evenly(series: Ints, seconds: Floats) -> bool:
    """Whether each has rows at every moment, and a steady number of them, as when overlapping exports round apart."""
    moments = np.cumsum(np.diff(seconds, prepend=seconds[0]) > 0)
    cells_filled, copies = np.unique(series * (moments[-1] + 2) + moments, return_counts=True)
    return bool(np.mean(np.diff(cells_filled) == 1) > 0.9 and np.mean(np.diff(copies) == 0) > 0.75)


def _take_turns(series: Ints, seconds: Floats) -> bool:
    """Whether each has a steady step, with rows of the others in between, as when they are polled.

    Rows that are evenly spaced as a whole are one stream, with a category that cycles.
    """
    own, every = _own_steps(series, seconds), np.diff(seconds)
    step = float(np.median(own))
    overlap = len(series) * step >= SEVERAL * every.clip(max=step).sum()
    return bool(overlap and _is_steady(own, step) and not _is_steady(every, float(np.median(every))))


def _is_steady(gaps: Floats, step: float) -> bool:
    return bool(np.mean(np.abs(gaps - step) < step / 4) > 0.9)
