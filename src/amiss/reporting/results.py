"""Join a result's frame to the input that it came from, for drawing."""

import numpy as np
import pandas as pd

from amiss.engine.ordering import in_time_order
from amiss.engine.result import carried_name
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.schema.batch import Batch
from amiss.schema.columns import ColumnChoices
from amiss.schema.infer import read_and_infer
from amiss.schema.schema import Schema
from amiss.signals.changepoints.search import COLUMNS, Changes

JUDGED = {"row", "amiss", "alarm", "cause", "reason", "p_value", "incident"}  # columns of a check's result
COMPARED_ROWS = 1000  # about so many, by which a result is matched with its input


def is_of_changes(result: object) -> bool:
    return isinstance(result, pd.DataFrame) and COLUMNS.keys() <= set(result)


def changes_of(result: pd.DataFrame, source: Source) -> Changes:
    schema, batch = input_of(result, source)
    return Changes(result, batch, schema, result.attrs.get("amiss", {}).get("method", "unknown"))


def input_of(result: pd.DataFrame, source: Source, schema: Schema | None = None) -> tuple[Schema, Batch]:
    """The input, read as it was for the result. For one that has been through a file, that is inferred again."""
    if not is_of_changes(result) and not (isinstance(result, pd.DataFrame) and set(result) >= JUDGED):
        raise AmissError(
            "the first argument is not a result; give the frame of check, scan or changes, with all its columns"
        )
    schema = schema or Schema.of_result(result)
    if schema is None:
        table, schema = read_and_infer(source, ColumnChoices("signal" if is_of_changes(result) else None))
    else:
        [table] = schema.expecting(source.whole("drawing a result needs all its rows; use --report")).chunks()
    check_rows(result, len(table), table.name)
    batch = schema.apply(table)
    _check_order(result, batch, schema)
    if schema.ordered:
        batch = in_time_order(batch)
    return schema, batch


def _check_order(result: pd.DataFrame, batch: Batch, schema: Schema) -> None:
    """A sample of the result's rows must have the groups, ids and times that the input has at their positions."""
    table = batch.table
    sample = result.iloc[:: 1 + len(result) // COMPARED_ROWS].reset_index(drop=True)
    columns = {carried_name(name): table.frame[name] for name in (*schema.by, *schema.ids_in(table))}
    if batch.times is not None:
        time = "time" if is_of_changes(result) else carried_name(schema.time or "")
        columns[time] = batch.times.shown
    for name, column in columns.items():
        in_input = column.iloc[sample["row"].to_numpy()].reset_index(drop=True)
        is_comparable = name in sample and sample[name].dtype == in_input.dtype  # a file may have changed its type
        if is_comparable and not in_input.equals(sample[name]):
            raise AmissError(
                f"{table.name} and the result differ in {name!r}; give the data as it was checked, in that order"
            )


def check_is_whole(result: pd.DataFrame) -> None:
    """Refuse a result from which rows have been filtered."""
    if result.attrs.get("amiss", {}).get("length", len(result)) != len(result):
        raise AmissError(
            "a report shows all of a result; give that, and filter on the page, or draw some rows with plot"
        )


def by_position(result: pd.DataFrame) -> pd.DataFrame:
    """Return the result with `row` for its index, and sorted by that."""
    if result["row"].duplicated().any():
        raise AmissError("the result joins those of several inputs; draw each with its own data")
    return result.set_axis(result["row"].to_numpy(np.int64)).sort_index()


def check_rows(result: pd.DataFrame, count: int, name: str) -> None:
    """Refuse an input that is not as long as the result's own was."""
    if result.attrs.get("amiss", {}).get("rows", count) != count or result["row"].to_numpy().max(initial=0) >= count:
        raise AmissError(f"the result is not of the {count:,} rows of {name}; give the data that it came from")
