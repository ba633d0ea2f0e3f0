"""The kind `signal`: an item is one sample of one or more channels."""

from dataclasses import replace

from amiss.io.table import Table
from amiss.io.values import cells
from amiss.io.values.times import Times
from amiss.items.rows import Rows
from amiss.schema.columns import Candidates
from amiss.schema.rows import RowsKind
from amiss.schema.schema import Schema


class SignalKind(RowsKind):
    name = "signal"
    noun = "sample"
    is_stream = True

    def choose_columns(self, columns: Candidates) -> Schema:
        return self.using(columns, columns.numeric)

    def fit_columns(self, columns: Candidates, schema: Schema) -> Schema:
        channels = (column.replace(unit=cells.unit_of(columns.table, column.name)) for column in schema.columns)
        return schema.replace(columns=tuple(channels))

    def items(self, table: Table, schema: Schema, times: Times | None) -> Rows:
        """Without times, a sample's position is its time, so that rows left out show as gaps."""
        rows = super().items(table, schema, times)
        if schema.time is None:
            return replace(rows, seconds=table.positions().astype(float))
        return rows
