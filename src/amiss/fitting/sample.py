"""A mergeable bottom-k sample of row blocks, for each group."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from amiss.alerting import silence
from amiss.core.arrays import Floats, Ints
from amiss.fitting import census
from amiss.io import reading
from amiss.io.table import Table
from amiss.schema.batch import Batch, Key

SAMPLE_ROWS, GROUP_SAMPLE_ROWS = 100_000, 20_000  # without groups, and of each
SAMPLE_CELLS, MIN_GROUP_SAMPLE_ROWS = 20_000_000, 500  # many groups share the first, down to the second
BLOCK_ROWS = 2000  # of a stream, which are sampled together


@dataclass(frozen=True)
class Sample:
    table: Table
    groups: Ints  # a hash of each row's group
    priorities: Ints  # a hash of the position of each row's block. The lowest are kept.
    counts: dict[Key, int]  # of all the rows that were seen
    spans: dict[Key, Floats]  # of their times, as `silence.spans_of` gives them
    levels: census.Census

    @classmethod
    def of(cls, batch: Batch, is_stream: bool) -> "Sample | None":
        """Of one chunk; None if it has no rows in any group."""
        if not batch.groups:
            return None
        groups, blocks = np.zeros((2, len(batch.table)), np.int64)
        names = np.array(["\0".join(key) for key in batch.groups], dtype=object)
        for key, number in zip(batch.groups, pd.util.hash_array(names).view(np.int64), strict=True):
            rows, size = batch.groups[key].rows, BLOCK_ROWS if is_stream else 1
            groups[rows], blocks[rows] = number, batch.table.positions()[rows[np.arange(len(rows)) // size * size]]
        counts, spans = {key: len(rows) for key, (_, rows) in batch.groups.items()}, {}
        if is_stream and batch.times is not None:
            spans = {key: silence.spans_of(batch.times.seconds[rows]) for key, (_, rows) in batch.groups.items()}
        priorities = pd.util.hash_array(blocks + 1).view(np.int64)
        sample = cls(batch.table, groups, priorities, counts, spans, census.census_of(batch))
        return sample._thinned(np.sort(np.concatenate([rows for _, rows in batch.groups.values()])))

    def merged(self, other: "Sample") -> "Sample":
        counts = self.counts | {key: count + self.counts.get(key, 0) for key, count in other.counts.items()}
        spans = self.spans | {key: np.r_[self.spans.get(key, own[:0]), own] for key, own in other.spans.items()}
        rows = np.r_[self.groups, other.groups], np.r_[self.priorities, other.priorities]
        both = Sample(
            reading.rejoined([self.table, other.table]), *rows, counts, spans, census.merged(self.levels, other.levels)
        )
        return both._thinned(np.arange(len(both.table)))

    def _thinned(self, rows: Ints) -> "Sample":
        share = SAMPLE_CELLS // len(self.counts) // max(1, self.table.frame.shape[1])
        most = min(SAMPLE_ROWS if () in self.counts else GROUP_SAMPLE_ROWS, max(MIN_GROUP_SAMPLE_ROWS, share))
        order = rows[np.lexsort((self.priorities[rows], self.groups[rows]))]
        kept = np.sort(order[pd.Series(order).groupby(self.groups[order]).cumcount().to_numpy() < most])
        return replace(self, table=self.table.take(kept), groups=self.groups[kept], priorities=self.priorities[kept])
