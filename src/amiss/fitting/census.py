"""Count every level of a large input, since its sample misses the rare ones."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from amiss.core.arrays import Ints
from amiss.io.values import cells
from amiss.items.rows import Rows
from amiss.schema.batch import Batch, Key
from amiss.schema.schema import Schema

MAX_LEVELS = 200_000  # of a category in one group. New ones are then no news, and the count stops.

Census = dict[tuple[Key, str], Counter[str]]
"""For each group and category, the rows of each level."""


def census_of(batch: Batch) -> Census:
    if not isinstance(batch.items, Rows):
        return {}
    census = {}
    for column, codes in zip(batch.rows.columns, batch.rows.values.T, strict=True):
        for key, (_, rows) in batch.groups.items() if column.levels else ():
            present, counts = np.unique(codes[rows].astype(np.int64), return_counts=True)
            names = [(column.levels or ())[code] for code in present.tolist()]
            census[key, column.name] = Counter(dict(zip(names, counts.tolist(), strict=True)))
    return census


def merged(first: Census, second: Census) -> Census:
    """It changes the counters of the first."""
    for place, counts in second.items():
        if len(first.setdefault(place, Counter())) < MAX_LEVELS:
            first[place].update(counts)
    return first


def with_levels(schema: Schema, census: Census) -> Schema:
    """Its categories know every level that was counted."""
    columns = []
    for column in schema.columns:
        counted = {level for (_, name), counts in census.items() if name == column.name for level in counts}
        if counted:
            column = column.replace(levels=cells.levels_among(sorted(counted), column.levels or ())[1])
        columns.append(column)
    return schema.replace(columns=tuple(columns))


def level_counts(schema: Schema, census: Census, key: Key) -> Iterator[Ints]:
    """For each category of a schema `with_levels`, the group's rows of each level."""
    for column in schema.columns:
        if column.levels is not None:
            counts = census.get((key, column.name), Counter())
            codes = cells.levels_among(list(counts), column.levels)[0]
            yield np.bincount(codes, list(counts.values()), len(column.levels)).astype(np.int64)
