"""Find the rows of training data that a label marks as faults."""

from amiss.core.arrays import Bools
from amiss.io.table import Table
from amiss.schema import labels
from amiss.schema.schema import Schema


def marks_of(schema: Schema, table: Table) -> Bools | None:
    """Return which rows of a `Schema.matched` table are marked, or None if it has no label."""
    label = labels.column_of(table.frame, schema)
    if label is None:
        return None
    return labels.marked(table.frame[label], schema.normal_label)
