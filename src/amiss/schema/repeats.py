"""Rows that stand in an input twice, as when exports overlap."""

import numpy as np
import pandas as pd

from amiss.core.arrays import Ints
from amiss.io.table import Table
from amiss.io.values import cells, times
from amiss.items.rows import Rows

ONE_ROW_A_MOMENT = 0.95  # of a series' distinct rows have a time of their own. Events share theirs more often.
UNEVEN = 0.2  # exports overlap for whole stretches, so the number of copies changes at fewer of the rows than this


def without_repeats(table: Table) -> Table:
    """The first of each set of equal rows, where they can be no coincidence.

    Rows with a measurement are never equal by chance. Events are, but seldom all those of one moment.
    """
    frame = table.frame
    if table.graphs is not None or table.matrix is not None:
        return table
    flat = [name for name in frame if not cells.is_nested(frame[name])]
    suspects, hashes = np.arange(len(frame)), np.zeros(len(frame), np.uint64)
    for name in sorted(flat, key=lambda name: frame[name].dtype.kind != "f"):  # measurements rule out most rows
        column = cells.hashable(frame[name].iloc[suspects])
        hashes = pd.util.hash_array(hashes) ^ pd.factorize(column)[0].view(np.uint64)
        shared = pd.Series(hashes).duplicated(keep=False).to_numpy()
        if not len(suspects := suspects[shared]):
            return table
        hashes = hashes[shared]
    if not any(_is_measured(frame[name]) for name in flat):
        if (time := next((name for name in flat if times.is_time(name, frame[name])), None)) is None:
            return table
        moments = pd.factorize(cells.hashable(frame[time]))[0]
        is_whole_moment = ~np.isin(moments[suspects], np.delete(moments, suspects))
        suspects, hashes = suspects[is_whole_moment], hashes[is_whole_moment]
    return table.take(np.delete(np.arange(len(frame)), suspects[pd.Series(hashes).duplicated().to_numpy()]))


def distinct_rows(items: Rows, rows: Ints) -> Ints:
    """A series' rows, in time order, without the readings that came twice. Equal events are all kept."""
    seconds = items.seconds[rows]
    if not (np.diff(seconds) == 0).any():
        return rows
    readings = pd.DataFrame(np.c_[seconds, items.values[rows]])
    codes = pd.factorize(pd.util.hash_pandas_object(readings, index=False))[0]
    _, firsts, copies = np.unique(codes, return_index=True, return_counts=True)
    is_series = len(np.unique(seconds)) >= ONE_ROW_A_MOMENT * len(firsts)
    return rows[firsts] if is_series and np.count_nonzero(np.diff(copies)) < UNEVEN * len(firsts) else rows


def _is_measured(column: pd.Series) -> bool:
    """Whether a column holds many different fractions."""
    values = cells.parse_numbers(column).values if cells.is_numeric(column) else np.empty(0)
    return len(np.unique(values[np.modf(values)[0] > 0])) > 100
