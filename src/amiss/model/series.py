"""Find the columns that tell apart several series in one table."""

from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd

from amiss.arrays import Floats, Ints
from amiss.detector import ENOUGH
from amiss.errors import AmissError
from amiss.io import cells, times
from amiss.io.table import Table

MOST_TRIED = 6  # columns
SEVERAL = 1.6  # rows for each moment


def series_names(table: Table, time: str, candidates: list[str]) -> tuple[str, ...]:
    """The fewest columns that split a table into long series that run side by side."""
    frame, (moments, distinct) = table.frame, pd.factorize(table.frame[time])
    are_shared = len(frame) >= SEVERAL * len(distinct)
    words = [name for name in candidates if not cells.is_numeric(frame[name])]
    numbers = [name for name in candidates if are_shared and name not in words and frame[name].dtype.kind != "f"]
    codes = {name: cells.levels(frame[name])[0] for name in words + numbers}
    few = [name for name in codes if 1 < len(pd.unique(codes[name])) <= len(frame) / 20][:MOST_TRIED]
    seconds = _seconds(table, time) if set(few) & set(words) else None
    for chosen in (each for size in (1, 2, 3) for each in combinations(few, size)):
        series = pd.DataFrame({name: codes[name] for name in chosen}).groupby(list(chosen)).ngroup().to_numpy()
        sizes = np.bincount(series)
        if sizes[sizes >= ENOUGH].sum() > 0.9 * len(frame) and (
            (are_shared and _share_moments(series, moments)) or (seconds is not None and _take_turns(series, seconds))
        ):
            return chosen
    return ()


def _seconds(table: Table, time: str) -> Floats | None:
    with suppress(AmissError):  # a broken time is named when the rows are read
        return times.read(table, time, times.Style("UTC"), np.zeros(len(table), np.int64)).seconds
    return None


def _share_moments(series: Ints, moments: Ints) -> bool:
    """Whether each has one row at most of the moments, as events would not. An export may repeat a few."""
    cells_filled = len(pd.unique(series * (moments.max() + 2) + moments))
    return bool(cells_filled > max(0.95 * len(series), (series.max() + 1) * (moments.max() + 1) / 2))


def _take_turns(series: Ints, seconds: Floats) -> bool:
    """Whether each has a steady step, with rows of the others in between, as when they are polled.

    Rows that are evenly spaced as a whole are one stream, with a category that cycles.
    """
    order, every = np.lexsort((seconds, series)), np.diff(np.sort(seconds))
    own = np.diff(seconds[order])[np.diff(series[order]) == 0]
    step = float(np.median(own))
    overlap = len(series) * step >= SEVERAL * every.clip(max=step).sum()
    return bool(overlap and _is_steady(own, step) and not _is_steady(every, every.mean()))


def _is_steady(gaps: Floats, step: float) -> bool:
    return bool(np.mean(np.abs(gaps - step) < step / 4) > 0.9)
