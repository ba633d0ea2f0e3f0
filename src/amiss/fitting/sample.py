"""Sample each group of an input that is too large for memory.

Each row gets a priority by hashing its position, and each group keeps its rows of lowest priority (a bottom-k sample).
So the samples of two chunks merge into a sample of both. A stream's rows share a priority in blocks, to stay together.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from amiss.alerting import silence
from amiss.core.arrays import Floats, Ints
from amiss.fitting import census
from amiss.io import reading
from amiss.io.table import Table
from amiss.schema.batch import Batch, Key

SAMPLE_ROWS = 100_000  # of an input without groups
GROUP_SAMPLE_ROWS = 20_000  # of each group
SAMPLE_CELLS = 20_000_000  # of all groups together, which bounds the memory that many or wide ones take
MIN_GROUP_SAMPLE_ROWS = 500  # that a group keeps however many there are
BLOCK_ROWS = 2000  # of a stream, which are sampled together


@dataclass(frozen=True)
class Sample:
    """Some rows of each group, with what has been counted of all the rows."""

    table: Table
    groups: Ints  # a hash of each row's group
    priorities: Ints  # a hash of the position of each row's block. The lowest are kept.
    counts: dict[Key, int]  # of all the rows that were seen
    spans: dict[Key, Floats]  # of their times, as `silence.spans_of` gives them
    levels: census.Census

    @classmethod
    def of(cls, batch: Batch, is_stream: bool) -> "Sample | None":
        """Sample one chunk. Returns None if it has no rows in any group."""
        if not batch.groups:
            return None
        block_rows = BLOCK_ROWS if is_stream else 1
        positions = batch.table.positions()
        names = np.array(["\0".join(key) for key in batch.groups], dtype=object)
        groups = np.zeros(len(batch.table), np.int64)
        block_starts = np.zeros(len(batch.table), np.int64)  # the position of the first row of each row's block
        counts = {}
        spans = {}
        for key, name_hash in zip(batch.groups, pd.util.hash_array(names).view(np.int64), strict=True):
            rows = batch.groups[key].rows
            first_of_block = np.arange(len(rows)) // block_rows * block_rows
            groups[rows] = name_hash
            block_starts[rows] = positions[rows[first_of_block]]
            counts[key] = len(rows)
            if is_stream and batch.times is not None:
                spans[key] = silence.spans_of(batch.times.seconds[rows])
        priorities = pd.util.hash_array(block_starts + 1).view(np.int64)  # 0 would hash to 0
        sample = cls(batch.table, groups, priorities, counts, spans, census.census_of(batch))
        grouped_rows = np.sort(np.concatenate([rows for _, rows in batch.groups.values()]))
        return sample._thinned(grouped_rows)

    def merged(self, other: "Sample") -> "Sample":
        """Return the sample of both inputs, of which `other` is the later."""
        counts = dict(self.counts)
        for key, count in other.counts.items():
            counts[key] = counts.get(key, 0) + count
        spans = dict(self.spans)
        for key, later in other.spans.items():
            spans[key] = np.r_[spans.get(key, later[:0]), later]
        both = Sample(
            table=reading.rejoined([self.table, other.table]),
            groups=np.r_[self.groups, other.groups],
            priorities=np.r_[self.priorities, other.priorities],
            counts=counts,
            spans=spans,
            levels=census.merged(self.levels, other.levels),
        )
        return both._thinned(np.arange(len(both.table)))

    def _thinned(self, rows: Ints) -> "Sample":
        """Keep, of these rows, each group's with the lowest priorities."""
        ordered = rows[np.lexsort((self.priorities[rows], self.groups[rows]))]
        rank_in_group = pd.Series(ordered).groupby(self.groups[ordered]).cumcount().to_numpy()
        kept = np.sort(ordered[rank_in_group < self._rows_per_group()])
        return replace(self, table=self.table.take(kept), groups=self.groups[kept], priorities=self.priorities[kept])

    def _rows_per_group(self) -> int:
        most = SAMPLE_ROWS if () in self.counts else GROUP_SAMPLE_ROWS
        fair_share = SAMPLE_CELLS // len(self.counts) // max(1, self.table.frame.shape[1])
        return min(most, max(MIN_GROUP_SAMPLE_ROWS, fair_share))
