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
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.reading import table_of
from amiss.monitor.groups.siblings import WARM_UP_ROWS
from amiss.monitor.sources.feeds import packed, unpacked
from amiss.monitor.sources.history import History, joined
from amiss.schema.batch import Batch, Key, groups_of

MARGIN = 1e-3  # seconds to widen a range by, so that it holds the rows at its very ends
MEMORY_CELLS = 500_000  # are held at a time. A longer past waits on disk,
SHARDS = 128  # divided by family into so many parts, each of which is read back alone.
RARE_GAP_SHARE = 0.02  # A metric's gaps were an outage if they are in under this share of the rows,
RARE_GAP_RUNS = 3  # and in fewer stretches than this.
LEAST_KEPT = 0.5  # of a group's rows. If leaving out its outages keeps no more, gaps are normal for it.


class Past:
    """Reads ranges of the source's history, however long."""

    def __init__(self, fleet: Fleet, source: History) -> None:
        self._fleet = fleet
        self._source = source

    def shards(
        self, start: float, end: float, families: Collection[Key] | None = None, only: Collection[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """The rows of a range, as frames that each hold whole families and every column.

        `families` limits the groups, and `only` the columns that are needed. An empty frame comes after each page
        that is read, so that the caller can do other work in between.
        """
        folder = self._fleet.config.folder
        held: list[pd.DataFrame] = []
        columns: dict[str, None] = {}  # a set that keeps its order
        with tempfile.TemporaryFile(dir=folder if folder.is_dir() else None) as file:
            spill = Spill(file, self._fleet)
            for frame in self._source.pages(start, end, only):
                if len(frame):
                    columns |= dict.fromkeys(frame)
                    held.append(frame if families is None else self._of_families(frame, families))
                if sum(page.size for page in held) > MEMORY_CELLS:
                    spill.move(held)
                yield pd.DataFrame()
            if spill.is_empty:
                yield joined(held)
                return
            spill.move(held)
            for shard in spill.shards():
                yield shard.reindex(columns=list(columns))

    def shards_with_rows(self, start: float, end: float, families: Collection[Key]) -> Iterator[pd.DataFrame]:
        """As `shards`, for a caller that has no other work to do."""
        return filter(len, self.shards(start, end, families))

    def _of_families(self, frame: pd.DataFrame, families: Collection[Key]) -> pd.DataFrame:
        chosen = [rows for family, rows in _families_in(self._fleet, frame) if family in families]
        return frame.iloc[np.sort(np.concatenate([np.empty(0, np.int64), *chosen]))]


class Spill:
    """A temporary file of rows, which are written in the order of time and read back a shard at a time."""

    def __init__(self, file: IO[bytes], fleet: Fleet) -> None:
        self._file = file
        self._fleet = fleet
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in range(SHARDS)]  # each one's offset and size

    @property
    def is_empty(self) -> bool:
        return not any(self._pieces)

    def move(self, held: list[pd.DataFrame]) -> None:
        """Write these frames, as one piece for each shard, and empty the list."""
        frame = joined(held)
        held.clear()
        if not len(frame):
            return
        shard_of_row = np.zeros(len(frame), np.int64)
        for family, rows in _families_in(self._fleet, frame):
            shard_of_row[rows] = zlib.crc32(ascii(family).encode()) % SHARDS
        for shard in np.unique(shard_of_row):
            offset = self._file.tell()
            size = self._file.write(packed(frame[shard_of_row == shard]).data)
            self._pieces[shard].append((offset, size))

    def shards(self) -> Iterator[pd.DataFrame]:
        for pieces in filter(None, self._pieces):
            yield joined([self._read(offset, size) for offset, size in pieces])

    def _read(self, offset: int, size: int) -> pd.DataFrame:
        self._file.seek(offset)
        return unpacked(np.frombuffer(self._file.read(size), np.uint8))


def learnable(fleet: Fleet, frame: pd.DataFrame, with_outages: bool = False) -> Batch:
    """The rows of a frame that may be normal. A metric's rare gaps are left out, so that the next ones alarm."""
    batch = learning.normal_part(fleet.schema, table_of(fleet, frame))[0]
    if with_outages:
        return batch
    return batch.with_rows({key: without_outages(batch.rows.values, rows) for key, (_, rows) in batch.groups.items()})


def lineages(fleet: Fleet, batch: Batch, end: float) -> dict[Key, Ints]:
    """The rows of each group that has not been replaced by the `end`, after those of the groups that it replaced."""
    seconds = batch.rows.seconds
    rows_of = {key: rows for key, (_, rows) in batch.groups.items() if len(rows)}
    spans = {key: (seconds[rows[0]], seconds[rows[-1]]) for key, rows in rows_of.items()}
    successor_of = successors(spans, fleet.schema.by, end, fleet.config.silence)
    for old in sorted(successor_of, key=lambda key: spans[key]):  # oldest first, so that rows pass down a chain
        new = successor_of[old]
        old_rows = rows_of.pop(old)
        new_rows = rows_of[new]
        warm_rows = new_rows[min(WARM_UP_ROWS, len(new_rows) - 1) :]
        earlier_rows = old_rows[seconds[old_rows] < seconds[warm_rows[0]]]
        rows_of[new] = np.concatenate([earlier_rows, warm_rows])
    return rows_of


def without_outages(values: Floats, rows: Ints) -> Ints:
    """One group's `rows` of (rows, columns) `values`, less those that lack a metric which is nearly always there."""
    is_gap = np.isnan(values[rows])
    has_rare_gaps = (is_gap.mean(axis=0) < RARE_GAP_SHARE) & is_gap.any(axis=0)
    is_kept = np.ones(len(rows), bool)
    for column_gaps in is_gap.T[has_rare_gaps]:
        if len(runs(column_gaps)) < RARE_GAP_RUNS:
            is_kept &= ~column_gaps
    return rows[is_kept] if is_kept.mean() > LEAST_KEPT else rows


def _families_in(fleet: Fleet, frame: pd.DataFrame) -> Iterator[tuple[Key, Ints]]:
    """Each group's family, and the positions of its rows."""
    table = table_of(fleet, frame)
    by = tuple(table.find(name) for name in fleet.schema.by)
    groups = groups_of(table, by, fleet.schema.exact_groups)
    return ((fleet.family_of(key), rows) for key, (_, rows) in groups.items())
