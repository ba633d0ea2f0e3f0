"""The kind `metrics`: an item is a row of numbers and categories."""

import numpy as np

from amiss.core.arrays import Ints
from amiss.core.calibration.conformal import originals_of
from amiss.detector import Items
from amiss.drift.traits import Points, Traits
from amiss.errors import log
from amiss.io.formats import networks
from amiss.io.values import cells
from amiss.items.rows import Column, Rows
from amiss.schema.columns import Candidates, feature
from amiss.schema.rows import RowsKind
from amiss.schema.schema import EMPTY, Schema
from amiss.schema.serials import is_serial

LARGEST_SINGLE = 1e38  # about the most that a single-precision float holds


class MetricsKind(RowsKind):
    name = "metrics"
    independent_name = "table"
    noun = "row"
    is_stream = None
    needs_time = True
    takes_circumstances = True

    def recognises(self, columns: Candidates) -> bool:
        """Any table that no other kind has claimed."""
        return True

    def choose_columns(self, columns: Candidates) -> Schema:
        return self.using(columns, [name for name in columns.usable if name not in columns.carried])

    def fit_columns(self, columns: Candidates, schema: Schema) -> Schema:
        """Independent rows have their texts judged too, which are still carried to the result."""
        if schema.ordered:
            _mention_texts(columns, schema)
        _mention_graphs(columns)
        names = [column.name for column in schema.columns]
        texts = [] if schema.ordered else columns.texts
        serials = [] if schema.ordered else _serials(columns, names)
        names = [name for name in names if name not in serials]

        features = []
        for name in dict.fromkeys([*names, *texts]):
            if name in texts:
                features.append(Column(name, is_text=True))
            else:
                features.append(feature(columns.table, name, _holds_codes(columns, name, schema.ordered)))
        for name, why in schema.left_out.items():
            if why == EMPTY and (name in columns.chosen or not columns.chosen):
                features.append(Column(name))
        return schema.replace(columns=tuple(features), ids=tuple(dict.fromkeys([*schema.ids, *serials, *texts])))

    def default_method(self, schema: Schema) -> str:
        return "birch" if schema.ordered else "neighbors"

    def traits(self, items: Items) -> Traits:
        """Each column; and the numbers together, whose clusters show a change in how they go with each other."""
        assert isinstance(items, Rows)
        numeric = items.numeric_columns
        amounts, codes = items.numbers_and_codes()
        spaces = []
        if len(numeric) > 1:
            singles = amounts.clip(-LARGEST_SINGLE, LARGEST_SINGLE).astype(np.float32)
            spaces.append(Points(singles, needs_scaling=True))
        for at, column in enumerate(items.text_columns):
            assert items.texts is not None
            spaces.append(Points.of_texts(items.texts[:, at], column.name))
        return Traits(spaces, amounts, codes.astype(np.int64), numeric, items.category_columns)

    def originals(self, items: Items) -> Ints:
        assert isinstance(items, Rows)
        return originals_of(items.values, items.ordered)


def _holds_codes(columns: Candidates, name: str, ordered: bool) -> bool:
    """Whether a column is a category, even if its cells can be read as numbers."""
    column = columns.table.frame[name]
    return name in columns.categories or cells.are_padded_codes(column) or (not ordered and cells.are_brackets(column))


def _serials(columns: Candidates, names: list[str]) -> list[str]:
    """The named columns that are serial numbers of independent rows; or none, if no other column would be left."""
    numeric = set(columns.numeric)
    unclaimed = [name for name in names if name in numeric and name not in columns.chosen]
    serials = [name for name in unclaimed if is_serial(name, cells.parse_numbers(columns.table.frame[name]).values)]
    return serials if len(serials) < len(names) else []


def _mention_texts(columns: Candidates, schema: Schema) -> None:
    """A stream only carries its texts to the result. A user who has not chosen the columns may expect more."""
    if columns.chosen:
        return
    for name in columns.texts:
        if name in schema.ids:
            way_out = f"To judge it in place of the metrics, give --columns {name}; or beside them, --no-ordered."
            log.warning(f"The text in {name!r} is not judged in a stream. {way_out}")


def _mention_graphs(columns: Candidates) -> None:
    """A table of traced calls may be meant as rows or as graphs, and only the user knows which."""
    if columns.choices.kind is not None:
        return
    names = networks.edge_columns(columns.table, expected=True)
    if names:
        graph, source, target = map(columns.table.find, names)
        way_out = f"To judge each {graph} as a graph of edges from {source} to {target}, give --kind graphs."
        log.warning(f"The rows of {columns.table.name} are read as metrics. {way_out}")
