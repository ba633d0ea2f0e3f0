"""Read the source's past as rows to learn: in bounded memory, without outages, and on through renamed replicas."""

import tempfile
import zlib
from collections.abc import Collection, Iterator
from typing import IO

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints, runs
from amiss.fitting import learning
from amiss.monitor.groups.families import successors
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.groups.siblings import WARM_UP_ROWS
from amiss.monitor.sources.feeds import packed, unpacked
from amiss.monitor.sources.history import joined
from amiss.schema.batch import Batch, Key, groups_of

MEMORY_CELLS = 500_000  # a longer past waits on disk
SHARDS = 128
RARE_GAPS, RARE_RUNS = 0.02, 3  # gaps in under this share of the rows, and in fewer stretches, were an outage


def shards(
    registry: GroupRegistry,
    start: float,
    end: float,
    families: Collection[Key] | None = None,
    only: Collection[str] | None = None,
) -> Iterator[pd.DataFrame]:
    """The rows of a range, as frames that each hold whole families and every column.

    An empty frame comes after each page that is read, so that the caller can do other work in between.
    """
    held: list[pd.DataFrame] = []
    places: list[list[tuple[int, int]]] = [[] for _ in range(SHARDS)]  # where in the file each shard's pieces are
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile(dir=registry.config.folder if registry.config.folder.is_dir() else None) as file:
        for frame in registry.source.pages(start, end, only):
            if len(frame):
                columns |= dict.fromkeys(frame)
                held.append(frame if families is None else frame.iloc[_rows_of(registry, frame, families)])
            if sum(each.size for each in held) > MEMORY_CELLS:
                _spill(registry, held, file, places)
            yield pd.DataFrame()
        if not any(places):
            yield joined(held)
            return
        _spill(registry, held, file, places)
        for pieces in filter(None, places):
            yield joined([_piece(file, *each) for each in pieces]).reindex(columns=list(columns))


def learnable(registry: GroupRegistry, frame: pd.DataFrame, with_outages: bool = False) -> Batch:
    """The rows that may be normal. A metric's rare gaps are left out, so that the next ones alarm."""
    batch = learning.normal_part(registry.schema, registry.table(frame))[0]
    if with_outages:
        return batch
    return batch.with_rows({key: without_outages(batch.rows.values, rows) for key, (_, rows) in batch.groups.items()})


def lineages(registry: GroupRegistry, batch: Batch, end: float) -> dict[Key, Ints]:
    """The rows of each group that has not been replaced by the `end`, after those of the groups that it replaced."""
    seconds, rows = batch.rows.seconds, {key: rows for key, (_, rows) in batch.groups.items() if len(rows)}
    spans = {key: (seconds[own[0]], seconds[own[-1]]) for key, own in rows.items()}
    replaced = successors(spans, registry.schema.by, end, registry.config.silence)
    for old in sorted(replaced, key=spans.__getitem__):
        before, own = rows.pop(old), rows[replaced[old]]
        own = own[WARM_UP_ROWS:] if len(own) > WARM_UP_ROWS else own[-1:]
        rows[replaced[old]] = np.r_[before[seconds[before] < seconds[own[0]]], own]
    return rows


def without_outages(values: Floats, rows: Ints) -> Ints:
    is_gap, is_kept = np.isnan(values[rows]), np.ones(len(rows), bool)
    for gaps in is_gap.T[(is_gap.mean(axis=0) < RARE_GAPS) & is_gap.any(axis=0)]:
        is_kept &= ~gaps if len(runs(gaps)) < RARE_RUNS else True
    return rows[is_kept] if is_kept.mean() > 0.5 else rows


def _families(registry: GroupRegistry, frame: pd.DataFrame) -> Iterator[tuple[Key, Ints]]:
    table, schema = registry.table(frame), registry.schema
    groups = groups_of(table, tuple(map(table.find, schema.by)), schema.exact_groups)
    return ((registry.family_of(key), rows) for key, (_, rows) in groups.items())


def _rows_of(registry: GroupRegistry, frame: pd.DataFrame, families: Collection[Key]) -> Ints:
    chosen = (rows for family, rows in _families(registry, frame) if family in families)
    return np.sort(np.concatenate([np.empty(0, np.int64), *chosen]))


def _spill(
    registry: GroupRegistry, held: list[pd.DataFrame], file: IO[bytes], places: list[list[tuple[int, int]]]
) -> None:
    """Move the frames that are held to the file, a piece for each shard."""
    frame = joined(held)
    held.clear()
    shard = np.zeros(len(frame), np.int64)
    for family, rows in _families(registry, frame) if len(frame) else ():
        shard[rows] = zlib.crc32(ascii(family).encode()) % SHARDS
    for number in np.unique(shard):
        places[number].append((file.tell(), file.write(packed(frame[shard == number]).data)))


def _piece(file: IO[bytes], place: int, size: int) -> pd.DataFrame:
    file.seek(place)
    return unpacked(np.frombuffer(file.read(size), np.uint8))
