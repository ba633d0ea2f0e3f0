"""Turn a table into the items of a kind. A kind's package is imported only when it is used."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io.formats.graphs import from_smiles
from amiss.io.table import Table
from amiss.io.values import cells, times
from amiss.items.graphs import GraphBatch
from amiss.items.rows import Rows
from amiss.schema import labels
from amiss.schema.columns import is_named_id
from amiss.schema.schema import Schema
from amiss.text import embedding

SMILES = "smiles"


def rows(table: Table, schema: Schema, when: times.Times | None) -> Rows:
    values, columns = np.empty((len(schema.columns), len(table))), list(schema.columns)
    for j, column in enumerate(columns):
        if column.levels is None:
            values[j] = cells.numbers(table, column.name, column.unit)
        else:
            values[j], levels = cells.levels(table.frame[column.name], column.levels)
            columns[j] = column.replace(levels=levels)
    seconds, clock = when[:2] if when else np.full((2, len(table)), np.nan)
    return Rows(np.ascontiguousarray(values.T), tuple(columns), schema.ordered, seconds, clock)


def samples(table: Table, schema: Schema, when: times.Times | None) -> Rows:
    """Without times, a sample's position is its time, so that rows left out show as gaps."""
    found = rows(table, schema, when)
    return found if schema.time is not None else replace(found, seconds=table.positions().astype(float))


def texts(table: Table, schema: Schema, _: times.Times | None) -> Any:
    from amiss.text.corpus import Texts

    column = table.frame[schema.columns[0].name].to_numpy(dtype=object)
    # Half a surrogate pair, as from a message cut short, could not be written to any result.
    found = ["" if pd.isna(cell) is True else str(cell).encode(errors="replace").decode() for cell in column]
    return Texts(np.array(found, dtype=object), None if schema.embed is None else embedding.load(schema.embed))


def vectors(table: Table, schema: Schema, _: times.Times | None) -> Any:
    from amiss.directions.units import UnitVectors
    from amiss.directions.vectors import Vectors

    names = tuple(column.name for column in schema.columns)
    matrix = table.matrix
    lists = [name for name in names or table.frame if name in table.frame and cells.is_nested(table.frame[name])]
    if matrix is None and len(lists) == 1:
        matrix = cells.vectors(table, lists[0], schema.width)
    if matrix is None:
        chosen = names or _dimensions(table, schema)
        matrix = np.column_stack([np.empty((len(table), 0)), *(cells.numbers(table, name) for name in chosen)])
    if matrix.shape == (schema.width, 1):
        raise AmissError("each row must be a vector, and this is one column of numbers; for one vector, give [vector]")
    if matrix.shape[1] != schema.width:
        raise AmissError(
            f"{table.place(0)} has {matrix.shape[1]:,} dimensions, and the model's vectors have {schema.width:,}; "
            "make them the same way as the normal ones"
        )
    units, lengths = UnitVectors.scaled(matrix)
    if (broken := np.isnan(lengths)).any():
        raise AmissError(f"{table.place(int(broken.argmax()))} holds a gap, a NaN or an infinity; correct or remove it")
    return Vectors(units, table.positions(), names if len(names) == schema.width else ())


def _dimensions(table: Table, schema: Schema) -> list[str]:
    """For a model of bare vectors, the numeric columns of a table that `fit` would not have set aside."""
    frame = table.frame
    others = {*schema.header, schema.label, *labels.found_in(frame)}
    return [
        name
        for name in frame
        if name not in others and cells.is_numeric(frame[name])
        if not (
            table.named and (is_named_id(name) or (times.SURELY_TIME.match(name) and times.is_time(name, frame[name])))
        )
    ]


def graphs(table: Table, schema: Schema, _: times.Times | None) -> GraphBatch:
    if table.graphs is not None:
        return cast(GraphBatch, table.graphs)
    ids = next((table.frame[name].to_numpy() for name in (*schema.ids, "name") if name in table.frame), None)
    batch = from_smiles(table, schema.columns[0].name if schema.columns else SMILES)
    return replace(
        batch, ids=np.array([f"row {row}" for row in table.positions()], dtype=object) if ids is None else ids
    )


BUILDERS: dict[str, Callable[[Table, Schema, times.Times | None], Any]] = {
    "metrics": rows,
    "graphs": graphs,
    "signal": samples,
    "text": texts,
    "vectors": vectors,
}
