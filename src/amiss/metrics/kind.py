"""The kind `metrics`: an item is a row of numbers and categories."""

from typing import ClassVar

from amiss._utils.arrays import Ints
from amiss.base import Items
from amiss.calibration.conformal import originals_of
from amiss.items.rows import Rows
from amiss.schema.columns import Candidates, feature
from amiss.schema.rows import RowsKind
from amiss.schema.schema import Schema


class MetricsKind(RowsKind):
    name = "metrics"
    noun = "row"
    methods: ClassVar = {"birch": "amiss.metrics.birch:Birch", "radius": "amiss.metrics.radius:Radius"}
    is_stream = None
    needs_time = True
    detail = "amiss.reporting.html.tables:metrics_detail"
    overview = "amiss.reporting.html.tables:metrics_sections"

    def recognises(self, columns: Candidates) -> bool:
        """Any table that no other kind has claimed."""
        return True

    def choose_columns(self, columns: Candidates) -> Schema:
        return self.using(columns, [name for name in columns.usable if name not in columns.carried])

    def fit_columns(self, columns: Candidates, schema: Schema) -> Schema:
        columns.warn_of_unused_text(schema)
        features = (feature(columns.table, each.name, each.name in columns.categories) for each in schema.columns)
        return schema.replace(columns=tuple(features))

    def originals(self, items: Items) -> Ints:
        assert isinstance(items, Rows)
        return originals_of(items.values, items.ordered)


KIND = MetricsKind()
