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

JUDGED = {"row", "amiss", "alarm", "cause", "reason", "p_value", "incident"}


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
    if (schema := schema or Schema.of_result(result)) is None:
        table, schema = read_and_infer(source, ColumnChoices("signal" if is_of_changes(result) else None))
    else:
        [table] = schema.expecting(source.whole("drawing a result needs all its rows; use --report")).chunks()
    check_rows(result, len(table), table.name)
    batch = schema.apply(table)
    _check_order(result, batch, schema)
    return schema, in_time_order(batch) if schema.ordered else batch


def _check_order(result: pd.DataFrame, batch: Batch, schema: Schema) -> None:
    """A sample of the result's rows must have the groups, ids and times that the input has at their positions."""
    sample, table = result.iloc[:: 1 + len(result) // 1000], batch.table
    own = {carried_name(name): table.frame[name] for name in (*schema.by, *schema.ids_in(table))}
    if batch.times is not None:
        own["time" if is_of_changes(result) else carried_name(schema.time or "")] = batch.times.shown
    for name, column in own.items():
        found = column.iloc[sample["row"].to_numpy()].reset_index(drop=True)
        if (
            name in sample
            and sample[name].dtype == found.dtype
            and not found.equals(sample[name].reset_index(drop=True))
        ):
            raise AmissError(
                f"{table.name} and the result differ in {name!r}; give the data as it was checked, in that order"
            )


def check_is_whole(result: pd.DataFrame) -> None:
    if result.attrs.get("amiss", {}).get("length", len(result)) != len(result):
        raise AmissError(
            "a report shows all of a result; give that, and filter on the page, or draw some rows with plot"
        )


def by_position(result: pd.DataFrame) -> pd.DataFrame:
    """With `row` for its index."""
    if result["row"].duplicated().any():
        raise AmissError("the result joins those of several inputs; draw each with its own data")
    return result.set_axis(result["row"].to_numpy(np.int64)).sort_index()


def check_rows(result: pd.DataFrame, count: int, name: str) -> None:
    """Refuse an input that is not as long as the result's own was."""
    if result.attrs.get("amiss", {}).get("rows", count) != count or result["row"].to_numpy().max(initial=0) >= count:
        raise AmissError(f"the result is not of the {count:,} rows of {name}; give the data that it came from")
