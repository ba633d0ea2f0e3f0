"""Rows that stand in an input twice, as when exports overlap."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amiss.core.arrays import Ints
from amiss.io.table import Table
from amiss.io.values import cells, times
from amiss.items.rows import Rows

ONE_ROW_A_MOMENT = 0.95  # of a series' distinct rows have a time of their own. Events share theirs more often.
UNEVEN = 0.2  # exports overlap for whole stretches, so the number of copies changes at fewer of the rows than this
MEASURED_FRACTIONS = 100  # a column with more distinct fractions is a measurement, not a price list


def without_repeats(table: Table) -> Table:
    """The first of each set of equal rows, where they can be no coincidence.

    Rows with a measurement are never equal by chance. Events are, but seldom all those of one moment.
    """
    frame = table.frame
    if table.graphs is not None or table.matrix is not None:
        return table
    flat = [name for name in frame if not cells.is_nested(frame[name])]
    twins, hashes = _rows_with_twins(frame, flat)
    if not len(twins):
        return table
    if not any(_is_measured(frame[name]) for name in flat):
        time = next((name for name in flat if times.is_time(name, frame[name])), None)
        if time is None:
            return table
        moments = pd.factorize(cells.hashable(frame[time]))[0]
        is_whole_moment = ~np.isin(moments[twins], np.delete(moments, twins))
        twins = twins[is_whole_moment]
        hashes = hashes[is_whole_moment]
    repeats = twins[pd.Series(hashes).duplicated().to_numpy()]
    return table.take(np.delete(np.arange(len(frame)), repeats))


def _rows_with_twins(frame: pd.DataFrame, names: list[str]) -> tuple[Ints, NDArray[np.uint64]]:
    """The rows that equal another in the named columns, and their hashes. Each column narrows them down."""
    rows: Ints = np.arange(len(frame))
    hashes: NDArray[np.uint64] = np.zeros(len(frame), np.uint64)
    for name in sorted(names, key=lambda name: frame[name].dtype.kind != "f"):  # measurements rule out most rows
        column = cells.hashable(frame[name].iloc[rows])
        hashes = pd.util.hash_array(hashes) ^ pd.factorize(column)[0].view(np.uint64)
        has_twin = pd.Series(hashes).duplicated(keep=False).to_numpy()
        rows = rows[has_twin]
        hashes = hashes[has_twin]
        if not len(rows):
            break
    return rows, hashes


def distinct_rows(items: Rows, rows: Ints) -> Ints:
    """A series' rows, in time order, without the readings that came twice. Equal events are all kept."""
    seconds = items.seconds[rows]
    if not (np.diff(seconds) == 0).any():
        return rows
    readings = pd.DataFrame(np.c_[seconds, items.values[rows]])
    codes = pd.factorize(pd.util.hash_pandas_object(readings, index=False))[0]
    _, firsts, copies = np.unique(codes, return_index=True, return_counts=True)
    is_series = len(np.unique(seconds)) >= ONE_ROW_A_MOMENT * len(firsts)
    repeats_evenly = np.count_nonzero(np.diff(copies)) < UNEVEN * len(firsts)
    return rows[firsts] if is_series and repeats_evenly else rows


def _is_measured(column: pd.Series) -> bool:
    """Whether a column holds many different fractions."""
    if not cells.is_numeric(column):
        return False
    values = cells.parse_numbers(column).values
    has_fraction = np.modf(values)[0] > 0
    return len(np.unique(values[has_fraction])) > MEASURED_FRACTIONS
