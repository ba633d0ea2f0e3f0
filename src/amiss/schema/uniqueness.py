"""What never came twice in a table's normal rows: its ids, and its rows as a whole."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.conformal import row_hashes
from amiss.core.storage.records import Record
from amiss.io.values import cells
from amiss.items.rows import Rows
from amiss.schema.batch import Batch
from amiss.schema.schema import Schema

LOOKED_AT = 1000, 20  # rows and columns, for how often two rows agree
DEPENDENCE = 100  # the three most various columns may agree this many times as often as independent ones
SCANNED_REPEATS = 0.25  # of a scanned input's rows may be faulty repeats. More are the way that it is.


class Uniqueness(Record):
    ids: tuple[str, ...]
    twin_chance: float | None  # that two normal rows are equal; None if some were
    is_trained: bool = True  # False in a scan, where it is only a guess


class Hashes(NamedTuple):
    """Equal things have equal hashes, in any chunk."""

    rows: Ints  # without their ids
    ids: dict[str, Ints]  # of the cells that are not empty


def hashes_of(batch: Batch, by: tuple[str, ...], ids: list[str]) -> Hashes:
    """An id may count within its group."""
    frame, items = batch.table.frame, batch.rows
    groups = np.zeros(len(frame), np.int64)
    for name in by:
        groups = 31 * groups + _cell_hashes(frame[name])
    rows = 31 * row_hashes(items.values) + row_hashes(items.seconds[:, None]) + groups
    for texts in () if items.texts is None else items.texts.T:
        rows = 31 * rows + pd.util.hash_array(texts).view(np.int64)
    if items.context is not None:
        rows = 31 * rows + row_hashes(items.context.values)
    is_given = {name: (frame[name].notna() & (frame[name] != "")).to_numpy(bool) for name in ids}
    return Hashes(rows, {name: (_cell_hashes(frame[name]) + 31 * groups)[is_given[name]] for name in ids})


def _cell_hashes(column: pd.Series) -> Ints:
    if column.dtype.kind in "iu" and not column.hasnans:
        return np.asarray(column.to_numpy().astype(np.int64))
    return np.asarray(pd.util.hash_pandas_object(cells.hashable(column), index=False, categorize=False)).view(np.int64)


def repeats_in(hashes: Ints) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def learnt(schema: Schema, batch: Batch, before: Uniqueness | None, is_first: bool) -> Uniqueness | None:
    """What stays unique with these normal rows. Only a table of independent rows has any."""
    if is_first:
        return _of(schema, batch, 0)
    found = before and _of(schema, batch, 0)
    if before is None or found is None:
        return before
    ids = tuple(name for name in before.ids if name in found.ids or name not in batch.table.frame)
    return Uniqueness(ids, None if found.twin_chance is None else before.twin_chance)


def guessed(schema: Schema, batch: Batch) -> Uniqueness | None:
    """For a scan: what is unique but for a few repeats."""
    found = _of(schema, batch, int(SCANNED_REPEATS * len(batch.table)))
    return found and found.replace(is_trained=False)


def _of(schema: Schema, batch: Batch, allowed: int) -> Uniqueness | None:
    if schema.ordered or not isinstance(batch.items, Rows):
        return None
    texts = {column.name for column in batch.rows.text_columns}
    hashes = hashes_of(batch, schema.by, [name for name in schema.ids if name in set(batch.table.frame) - texts])
    ids = tuple(name for name, own in hashes.ids.items() if repeats_in(own) <= allowed)
    if repeats_in(hashes.rows) > allowed:
        return Uniqueness(ids, None)
    values = batch.rows.values[:: 1 + len(hashes.rows) // LOOKED_AT[0], : LOOKED_AT[1]]
    chance = DEPENDENCE * np.prod(sorted(map(_agreement, values.T))[:3])
    at_most = 1.0 if allowed else 6 / len(hashes.rows) ** 2  # or 19 of 20 such trainings would have had a pair
    return Uniqueness(ids, float(min(chance, at_most)))


def _agreement(values: Floats) -> float:
    """How often two rows have the same value."""
    counts = np.unique(values, return_counts=True)[1]
    return float((counts @ (counts - 1) + 1) / len(values) ** 2)
