"""Count every level of a large input, since its sample misses the rare ones."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from amiss.core.arrays import Ints
from amiss.io.values import cells
from amiss.items.rows import Rows
from amiss.schema.batch import Batch, Key
from amiss.schema.schema import Schema

MAX_LEVELS = 200_000  # of a category in one group. With so many, a new level is usual, and counting stops.

Census = dict[tuple[Key, str], Counter[str]]
"""For each group and category, the rows of each level."""


def census_of(batch: Batch) -> Census:
    """Count the levels of one chunk. Only a table's rows have any."""
    if not isinstance(batch.items, Rows):
        return {}
    census = {}
    for column, codes in zip(batch.rows.columns, batch.rows.values.T, strict=True):
        if not column.levels:
            continue
        for key, (_, rows) in batch.groups.items():
            present, counts = np.unique(codes[rows].astype(np.int64), return_counts=True)
            names = [column.levels[code] for code in present.tolist()]
            census[key, column.name] = Counter(dict(zip(names, counts.tolist(), strict=True)))
    return census


def merged(first: Census, second: Census) -> Census:
    """Add the second census to the first, in place, and return that."""
    for category, counts in second.items():
        total = first.setdefault(category, Counter())
        if len(total) < MAX_LEVELS:
            total.update(counts)
    return first


def with_levels(schema: Schema, census: Census) -> Schema:
    """Return the schema with every level that was counted added to its categories."""
    columns = []
    for column in schema.columns:
        counted = {level for (_, name), counts in census.items() if name == column.name for level in counts}
        if counted:
            _, levels = cells.levels_among(sorted(counted), column.levels or ())
            column = column.replace(levels=levels)
        columns.append(column)
    return schema.replace(columns=tuple(columns))


def level_counts(schema: Schema, census: Census, key: Key) -> Iterator[Ints]:
    """Yield, for each category of a schema `with_levels`, how many of the group's rows have each level."""
    for column in schema.columns:
        if column.levels is not None:
            counts = census.get((key, column.name), Counter())
            codes, _ = cells.levels_among(list(counts), column.levels)
            yield np.bincount(codes, list(counts.values()), len(column.levels)).astype(np.int64)
