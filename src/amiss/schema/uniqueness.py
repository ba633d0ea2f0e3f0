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

SAMPLE_ROWS = 1000  # enough to tell how often two rows agree
SAMPLE_COLUMNS = 20  # likewise
VARIOUS_COLUMNS = 3  # only the most various columns count for that, as more would seldom be independent
DEPENDENCE = 100  # they may agree this many times as often as independent ones
MAX_EXPECTED_TWINS = 3  # if training had expected more equal pairs, 19 of 20 such trainings would have had one
MIX = 31  # the multiplier with which hashes are combined
SCANNED_REPEATS = 0.25  # of a scanned input's rows may be faulty repeats. More are the way that it is.


class Uniqueness(Record):
    """What a summary may report as repeated."""

    ids: tuple[str, ...]  # the columns in which no value came twice
    twin_chance: float | None  # that two normal rows are equal; None if some were
    is_trained: bool = True  # False in a scan, where it is only a guess


class Hashes(NamedTuple):
    """Equal things have equal hashes, in any chunk."""

    rows: Ints  # without their ids
    ids: dict[str, Ints]  # of the cells that are not empty


def hashes_of(batch: Batch, by: tuple[str, ...], ids: list[str]) -> Hashes:
    """Hash the rows and the named ids, each with its group, since an id may count within that."""
    frame = batch.table.frame
    items = batch.rows
    groups = np.zeros(len(frame), np.int64)
    for name in by:
        groups = MIX * groups + _cell_hashes(frame[name])
    rows = MIX * row_hashes(items.values) + row_hashes(items.seconds[:, None]) + groups
    if items.texts is not None:
        for texts in items.texts.T:
            rows = MIX * rows + pd.util.hash_array(texts).view(np.int64)
    if items.context is not None:
        rows = MIX * rows + row_hashes(items.context.values)
    id_hashes = {}
    for name in ids:
        is_filled = (frame[name].notna() & (frame[name] != "")).to_numpy(bool)
        id_hashes[name] = (_cell_hashes(frame[name]) + MIX * groups)[is_filled]
    return Hashes(rows, id_hashes)


def _cell_hashes(column: pd.Series) -> Ints:
    if column.dtype.kind in "iu" and not column.hasnans:
        return np.asarray(column.to_numpy().astype(np.int64))
    return np.asarray(pd.util.hash_pandas_object(cells.hashable(column), index=False, categorize=False)).view(np.int64)


def repeats_in(hashes: Ints) -> int:
    """How many hashes equal an earlier one."""
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def fit_uniqueness(schema: Schema, batch: Batch, before: Uniqueness | None, is_first: bool) -> Uniqueness | None:
    """What stays unique with these normal rows. Only a table of independent rows has any."""
    if is_first:
        return _unique_in(schema, batch, allowed_repeats=0)
    if before is None:
        return None
    now = _unique_in(schema, batch, allowed_repeats=0)
    if now is None:
        return before
    ids = tuple(name for name in before.ids if name in now.ids or name not in batch.table.frame)
    return Uniqueness(ids, None if now.twin_chance is None else before.twin_chance)


def guess_uniqueness(schema: Schema, batch: Batch) -> Uniqueness | None:
    """For a scan: what is unique but for a few repeats."""
    uniqueness = _unique_in(schema, batch, allowed_repeats=int(SCANNED_REPEATS * len(batch.table)))
    return None if uniqueness is None else uniqueness.replace(is_trained=False)


def _unique_in(schema: Schema, batch: Batch, allowed_repeats: int) -> Uniqueness | None:
    if schema.ordered or not isinstance(batch.items, Rows):
        return None
    texts = {column.name for column in batch.rows.text_columns}
    candidates = [name for name in schema.ids if name in batch.table.frame and name not in texts]
    hashes = hashes_of(batch, schema.by, candidates)
    ids = tuple(name for name in candidates if repeats_in(hashes.ids[name]) <= allowed_repeats)
    if repeats_in(hashes.rows) > allowed_repeats:
        return Uniqueness(ids, None)

    count = len(hashes.rows)
    sample = batch.rows.values[:: 1 + count // SAMPLE_ROWS, :SAMPLE_COLUMNS]
    chance = DEPENDENCE * np.prod(sorted(map(_agreement, sample.T))[:VARIOUS_COLUMNS])
    pairs = count**2 / 2
    at_most = 1.0 if allowed_repeats else MAX_EXPECTED_TWINS / pairs
    return Uniqueness(ids, float(min(chance, at_most)))


def _agreement(values: Floats) -> float:
    """How often two rows have the same value."""
    counts = np.unique(values, return_counts=True)[1]
    return float((counts @ (counts - 1) + 1) / len(values) ** 2)
