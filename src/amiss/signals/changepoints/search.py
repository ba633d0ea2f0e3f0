"""Say when a series' behaviour changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from amiss.core import parallel
from amiss.core.formatting import counted, listing
from amiss.engine.ordering import in_time_order
from amiss.engine.result import TEXT
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.io.table import Table
from amiss.schema.batch import Batch, title_of
from amiss.schema.columns import ColumnChoices
from amiss.schema.infer import read_and_infer
from amiss.schema.schema import Schema
from amiss.signals.changepoints import segmenting

IGNORE_IT = "correct it, or name the column in --ignore"
COLUMNS = {"row": np.int64, "change": TEXT, "channel": TEXT, "before": float, "after": float, "strength": float}


@dataclass(frozen=True)
class Changes:
    """The changes, with what a summary or a report needs beside them."""

    result: pd.DataFrame
    data: Batch
    schema: Schema
    method: str

    def verdict(self) -> str:
        table = self.data.table
        channels = listing(column.name for column in self.schema.columns)
        count = counted(len(self.result), "change") if len(self.result) else "No change"
        return f"{count} in {counted(len(table), 'sample')} of {channels} in {table.name}."


def found(source: Source, method: str, lenient: bool, window: int | None, choices: ColumnChoices) -> Changes:
    """Read a source, and find the changes of each of its groups."""
    segmenting.check_method(method, window)
    table, schema = read_and_infer(source, choices)
    data = in_time_order(schema.apply(table).without_bad_cells(IGNORE_IT))
    for j, column in enumerate(schema.columns):
        is_infinite = np.isinf(data.rows.values[:, j])
        if is_infinite.any():
            raise table.refuse(column.name, is_infinite, "is infinite; correct it, or empty the cell to mark a gap")

    result = _changes_of_groups(data, schema, method, window, lenient)
    for name in reversed(schema.by):
        heading = f"input_{name}" if name in {*COLUMNS, "time"} else name
        result.insert(1, heading, table.frame[name].iloc[result["row"]].array)
    result.insert(1, "time", _times_of(data, table).iloc[result["row"]].array)
    result.attrs["amiss"] = {"schema": schema.outline, "rows": len(table), "length": len(result), "method": method}
    return Changes(result, data, schema, method)


def _changes_of_groups(data: Batch, schema: Schema, method: str, window: int | None, lenient: bool) -> pd.DataFrame:
    """Search each group on its own. The frame has the `COLUMNS`, and a row for each change."""
    records = []
    for group, rows in data.groups.values():
        try:
            with parallel.one_blas_thread():
                changes = segmenting.find(data.rows[rows], method, window, lenient)
        except AmissError as error:
            if not group:
                raise
            raise AmissError(f"in the group {title_of(group)}, {error}") from error
        for change, before, after in changes:
            name = schema.columns[change.channel].name
            records.append((rows[change.row], change.sort, name, before, after, change.strength))
    return pd.DataFrame(records, columns=list(COLUMNS)).astype(COLUMNS)


def _times_of(data: Batch, table: Table) -> "pd.Series[Any]":
    """What to show as each row's time: its time, or else its label in the user's index, or else NaN."""
    if data.times is not None:
        return data.times.shown
    if table.index is not None and not table.index.equals(table.frame.index):
        return pd.Series(list(table.index))
    return pd.Series(np.nan, index=table.frame.index)
