"""The kind `vectors`: an item is a row of a matrix, a list in a cell, or the numbers of a table's row."""

import math

import numpy as np
import pandas as pd
from scipy import sparse

from amiss.core.arrays import Floats
from amiss.core.formatting import listing
from amiss.detector import Items
from amiss.directions.vectors import Vectors
from amiss.drift.traits import Points, Traits
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.io.values import cells, times
from amiss.io.values.lists import LONG
from amiss.schema import labels
from amiss.schema.columns import Candidates, is_named_id
from amiss.schema.kinds import Kind
from amiss.schema.schema import Schema
from amiss.search.units import UnitVectors

MAX_DENSE_WIDTH = 4096  # for comparing batches. Wider vectors are folded.


class VectorsKind(Kind):
    name = "vectors"
    noun = "vector"

    def recognises(self, columns: Candidates) -> bool:
        """A sparse matrix, a column of lists, or rows of unit length."""
        table = columns.table
        if not table.frame.shape[1] or _column_of_lists(columns):
            return True
        if columns.choices.ordered:
            return False
        if columns.is_bare_matrix:
            return _has_unit_rows(table.matrix[:200]) and _has_unit_rows(table.matrix)
        numeric = columns.numeric
        if len(numeric) < 2 or numeric != [name for name in columns.usable if name not in columns.ids]:
            return False
        parts = (
            [cells.parse_numbers(part[name]).values for name in numeric] for part in (table.frame[:200], table.frame)
        )
        return all(_has_unit_rows(np.column_stack(part)) for part in parts)

    def choose_columns(self, columns: Candidates) -> Schema:
        if columns.is_bare_matrix:
            return Schema(self.name, timezone=columns.choices.timezone, width=columns.table.matrix.shape[1])
        if lists := _column_of_lists(columns):
            schema = columns.using([lists], columns.ids, "not the vector")
            return schema.replace(width=cells.vector_width(columns.table.frame[lists]))
        return columns.using_features(columns.numeric, columns.carried, "not numbers").replace(
            width=len(columns.numeric)
        )

    def find_columns(self, table: Table, schema: Schema) -> tuple[Table, list[str]]:
        return super().find_columns(table, schema) if table.matrix is None else (table, [])

    def items(self, table: Table, schema: Schema, times: times.Times | None) -> Vectors:
        names, matrix = tuple(column.name for column in schema.columns), table.matrix
        if matrix is None:
            lists = [name for name in names or table.frame if cells.is_nested(table.frame[name])]
            matrix = cells.vectors(table, lists[0], schema.width) if len(lists) == 1 else _numbers(table, schema)
        if matrix.shape == (schema.width, 1):
            raise AmissError(
                "each row must be a vector, and this is one column of numbers; for one vector, give [vector]"
            )
        if matrix.shape[1] != schema.width:
            raise AmissError(
                f"{table.place(0)} has {matrix.shape[1]:,} dimensions, and the model's vectors have {schema.width:,}; "
                "make them the same way as the normal ones"
            )
        units, lengths = UnitVectors.scaled(matrix)
        if (broken := np.isnan(lengths)).any():
            where = table.place(int(broken.argmax()))
            raise AmissError(f"{where} holds a gap, a NaN or an infinity; correct or remove it")
        return Vectors(units, table.positions(), names if len(names) == schema.width else ())

    def bare_item(self, item: object, schema: Schema) -> tuple[Vectors, dict[str, object]] | None:
        names, vector = tuple(column.name for column in schema.columns), item
        if isinstance(item, dict | pd.Series):
            keys = tuple(item.keys())
            if keys != names and (names or keys != tuple(range(schema.width))):
                return None
            vector = list(item.values()) if isinstance(item, dict) else item.to_numpy()
        if isinstance(vector, list | tuple) and set(map(type, vector)) <= {float, int, np.float32, np.float64}:
            vector = np.array(vector)
        if type(vector) is not np.ndarray or vector.shape != (schema.width,) or vector.dtype.kind not in "fiu":
            return None
        units, lengths = UnitVectors.scaled(vector[None])
        found = Vectors(units, np.zeros(1, np.int64), names if len(names) == schema.width else ())
        return None if math.isnan(lengths[0]) else (found, {})

    def traits(self, items: Items) -> Traits:
        assert isinstance(items, Vectors)
        if (units := items.units).width > MAX_DENSE_WIDTH:
            rows = sparse.csr_array(units.matrix)
            return Traits.of(Points.of_sparse(rows.data, rows.indices, rows.indptr))
        names = items.names or [f"x{axis}" for axis in range(units.width)]
        matrix = np.asarray(units.matrix.toarray() if units.is_sparse else units.values, np.float32)
        return Traits.of(Points(matrix, axes={axis: f"with a high {name}" for axis, name in enumerate(names)}))


def _column_of_lists(columns: Candidates) -> str | None:
    """The column of numeric lists that holds the items, if there is one."""
    frame = columns.table.frame
    if not (nested := [name for name in columns.nested if name in columns.chosen or not columns.chosen]):
        return None
    for name in nested:
        cells.refuse_abridged(columns.table, name)
    is_told = columns.chosen or columns.choices.kind
    has_rivals = not is_told and (columns.numeric or any(cells.is_free_text(frame[name]) for name in columns.free))
    found = [name for name in nested if cells.vector_width(frame[name]) >= (LONG if has_rivals else 2)]
    if len(found) > 1:
        problem = f"has several columns of vectors ({listing(found)})"
        raise AmissError(f"{columns.table.name} {problem}; name one with --columns")
    return next(iter(found), None)


def _numbers(table: Table, schema: Schema) -> Floats:
    """The fitted columns; or, for a model of bare vectors, those that `fit` would not have set aside."""
    frame, others = table.frame, {*schema.header, schema.label, *labels.found_in(table.frame)}

    def is_carried(name: str) -> bool:
        return bool(is_named_id(name) or (times.SURELY_TIME.match(name) and times.is_time(name, frame[name])))

    names = [column.name for column in schema.columns] or [
        name for name in frame if name not in others and cells.is_numeric(frame[name]) and not is_carried(name)
    ]
    return np.column_stack([np.empty((len(table), 0)), *(cells.numbers(table, name) for name in names)])


def _has_unit_rows(matrix: Floats) -> bool:
    """Broken and zero rows do not count against it: as vectors they get an error, or a reason."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.einsum("ij,ij->i", matrix, matrix, dtype=float, casting="unsafe")
    is_unit = np.abs(squares - 1) < 0.004
    is_other = ~is_unit & np.isfinite(squares) & (squares > 0)
    return bool(matrix.shape[1] > 1 and is_unit.mean() > 0.9 and not is_other.any())
