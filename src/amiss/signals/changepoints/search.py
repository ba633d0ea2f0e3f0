"""Say when a series' behaviour changed."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from amiss._utils.formatting import counted, listing
from amiss.engine.result import TEXT
from amiss.fitting import fit
from amiss.io.options import FormOptions, Source
from amiss.schema.batch import Batch, data_of
from amiss.schema.infer import ColumnChoices, Names
from amiss.schema.schema import Schema
from amiss.signals.changepoints import segmenting

COLUMNS = {"row": np.int64, "change": TEXT, "channel": TEXT, "before": float, "after": float, "strength": float}


@dataclass(frozen=True)
class Changes:
    """The changes, with what a summary or a report needs beside them."""

    result: pd.DataFrame
    data: Batch
    schema: Schema
    method: str

    def verdict(self) -> str:
        table, channels = self.data.table, listing(column.name for column in self.schema.columns)
        count = counted(len(self.result), "change") if len(self.result) else "No change"
        return f"{count} in {counted(len(table), 'sample')} of {channels} in {table.name}."


def changes(
    values: Any,
    method: str = "auto",
    lenient: bool = False,
    *,
    window: int | None = None,
    by: Names = None,
    time: str | None = None,
    timezone: str = "UTC",
    columns: Names = None,
    ignore: Names = None,
    **form: Unpack[FormOptions],
) -> pd.DataFrame:
    """Find the changes in one channel or many: `row`, `time`, `change`, `channel`, `before`, `after`, `strength`.

    `row` is the first sample of the new behaviour. For a change of `level`, `before` and `after` are means;
    for `spread`, standard deviations; for `shape`, periods in samples. `strength` is 1 at the bar.

    Args:
        values: An array, a pandas object, or the path of a table, a `.npy` or a WAV file.
        method: "auto", or the published "sst" or "cusum".
        lenient: Also give doubtful changes.
        window: For "sst" and "cusum", in place of the one chosen from the data.
        by, time, timezone, columns, ignore: As for `fit`.
    """
    return found(
        Source.of(values, form),
        method,
        lenient,
        window,
        ColumnChoices("signal", by, time, timezone, None, columns, ignore),
    ).result


def found(source: Any, method: str, lenient: bool, window: int | None, choices: ColumnChoices) -> Changes:
    table, untrained = fit.prepare(source, choices, None, {})
    schema = untrained.schema
    data, records = data_of(table, schema), []
    for j, column in enumerate(schema.columns):
        if (infinite := np.isinf(data.items.values[:, j])).any():
            raise table.refuse(column.name, infinite, "is infinite; correct it, or empty the cell to mark a gap")
    for _, rows in data.groups.values():
        part = data.items[rows]
        for change, before, after in segmenting.find(part.values, part.seconds, method, window, lenient):
            name = schema.columns[change.channel].name
            records.append((rows[change.row], change.sort, name, before, after, change.strength))
    result = pd.DataFrame(records, columns=list(COLUMNS)).astype(COLUMNS)
    times = pd.Series(np.nan, index=table.frame.index) if data.times is None else data.times.shown
    if data.times is None and table.index is not None and not table.index.equals(table.frame.index):
        times = pd.Series(list(table.index))
    for name in reversed(schema.by):
        result.insert(
            1, f"input_{name}" if name in {*COLUMNS, "time"} else name, table.frame[name].iloc[result["row"]].array
        )
    result.insert(1, "time", times.iloc[result["row"]].array)
    return Changes(result, data, schema, method)
