"""Fit metrics that are too large for memory, in two passes. Each pass takes its pieces in any order, anywhere."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import counted
from amiss._utils.progress import ticking
from amiss.engine import cadence
from amiss.engine.baselines import Baselines, TooLittle
from amiss.engine.cadence import Cadence, pauses_between
from amiss.io import reading
from amiss.io.chunking import ahead
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.metrics import pooling
from amiss.metrics.clusters import MAX_CLUSTERS, ClusterDetector, Clusters
from amiss.schema import labels
from amiss.schema.batch import learnable, table_of
from amiss.schema.schema import Key, key_of

SAMPLE_ROWS, GROUP_SAMPLE_ROWS = 100_000, 20_000  # without groups, and of each
STRETCH = 2000  # rows of a stream that are sampled together


class Pool(NamedTuple):
    """What some pieces hold of one group."""

    clusters: Clusters
    rows: int
    spans: Floats  # of time, as `cadence.spans_of` gives them


Pools = dict[Key, Pool]


def normal_rows(pieces: Iterable[Table], baselines: Baselines) -> Iterator[Table]:
    schema = baselines.schema
    for table in (table_of(piece, schema) for piece in pieces):
        if schema.label is not None and schema.label in table.frame:
            table = table.take(np.flatnonzero(~labels.marked(table.frame[schema.label], schema.normal_label)))
        if len(table):
            yield table


def group_numbers(table: Table, by: tuple[str, ...]) -> Ints:
    """A number for each row's group, which is the same in every piece."""
    numbers = np.zeros(len(table), np.int64)
    for codes, levels in (cells.levels(table.frame[name]) for name in by):
        numbers = _chained(numbers, levels, codes)
    return numbers


def group_number(name: Key) -> int:
    return int(
        reduce(lambda number, word: _chained(number, (word,), np.zeros(1, np.int64)), name, np.zeros(1, np.int64))[0]
    )


def _chained(numbers: Ints, words: Key, codes: Ints) -> Ints:
    mixed = pd.util.hash_array(numbers) ^ pd.util.hash_array(np.array(key_of(words), dtype=object))[codes]
    return np.asarray(mixed >> np.uint64(1), dtype=np.int64)


def whole(tables: Sequence[Table]) -> Table:
    """Pieces of one input as one table, whose rows still know their places."""
    files, rows = (np.concatenate([getattr(table, name) for table in tables]) for name in ("files", "rows"))
    return replace(reading.joined(tables, tables[0].name), files=files, rows=rows)


@dataclass(frozen=True)
class Sample:
    """The stretches of each group that drew the lowest lots. Lots go by position, so order does not matter."""

    table: Table
    groups: Ints
    lots: Ints
    seen: int  # rows

    @classmethod
    def of(cls, tables: Iterable[Table], baselines: Baselines) -> "Sample | None":
        return reduce(cls.joined, (cls._whole(table, baselines) for table in tables), None)

    @staticmethod
    def joined(first: "Sample | None", second: "Sample | None") -> "Sample | None":
        if first is None or second is None:
            return first or second
        groups, lots = np.r_[first.groups, second.groups], np.r_[first.lots, second.lots]
        return Sample(whole([first.table, second.table]), groups, lots, first.seen + second.seen)._thinned()

    @classmethod
    def _whole(cls, table: Table, baselines: Baselines) -> "Sample":
        groups, positions = pd.Series(group_numbers(table, baselines.schema.by)), table.positions()
        stretch = groups.groupby(groups).cumcount() // (STRETCH if baselines.schema.ordered else 1)
        firsts = (
            pd.Series(positions).groupby([groups, stretch]).transform("first")
            if baselines.schema.ordered
            else positions
        )
        lots = pd.util.hash_array(np.asarray(firsts) + 1).view(np.int64)
        return cls(replace(table, matrix=None), groups.to_numpy(), lots, len(table))._thinned()

    def _thinned(self) -> "Sample":
        order = np.lexsort((self.table.positions(), self.lots, self.groups))
        starts = np.flatnonzero(np.diff(self.groups[order], prepend=-1))
        ranks = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
        kept = order[ranks < (GROUP_SAMPLE_ROWS if self.groups.any() else SAMPLE_ROWS)]
        kept = kept[np.argsort(self.table.positions()[kept])]
        return replace(self, table=self.table.take(kept), groups=self.groups[kept], lots=self.lots[kept])


def fitted(pieces: Callable[[], Iterable[Table]], untrained: Baselines) -> Baselines:
    """Both passes, in this process."""
    sample = Sample.of(normal_rows(ticking(ahead(pieces()), "Sampling piece"), untrained), untrained)
    draft = drafted(sample, untrained)
    return finished(draft, sample, pools_of(normal_rows(ticking(ahead(pieces()), "Learning piece"), draft), draft))


def drafted(sample: Sample | None, untrained: Baselines) -> Baselines:
    """Baselines of the sample, which settle each group's units."""
    if sample is None:
        raise TooLittle("there is no normal row to learn from; check the export, and its label")
    data = learnable(sample.table, untrained.schema)
    return untrained.learning(data, f"{counted(sample.seen, 'normal row')} of {sample.table.name}")


def pools_of(tables: Iterable[Table], draft: Baselines) -> Pools:
    pools: Pools = {}
    for data in (learnable(table, draft.schema) for table in tables):
        found = {
            key: Pool(
                pooling.clusters_of(detector, data.items[rows], _most(draft)),
                len(rows),
                cadence.spans_of(data.items.seconds[rows]),
            )
            for key, (_, rows) in data.groups.items()
            if isinstance(detector := draft.detectors.get(key), ClusterDetector)
        }
        pools = joined_pools(pools, found, draft)
    return pools


def joined_pools(first: Pools, second: Pools, draft: Baselines) -> Pools:
    both = {
        key: Pool(
            pooling.merged(first[key].clusters, second[key].clusters, _most(draft)),
            first[key].rows + second[key].rows,
            np.r_[first[key].spans, second[key].spans],
        )
        for key in first.keys() & second.keys()
    }
    return first | second | both


def finished(draft: Baselines, sample: Any, pools: Pools) -> Baselines:
    """A group keeps its draft if the sample was all of it, or if the method has no clusters to pool."""
    data, groups = learnable(sample.table, draft.schema), []
    for group in draft.groups:
        pool, rows = pools.get(key := key_of(group.name)), data.groups[key].rows
        if pool is not None and pool.rows > len(rows):
            detector = pooling.with_clusters(group.detector, pool.clusters, data.items[rows], _most(draft))
            # The sample's own pauses are the stretches that it left out.
            usual = group.cadence and Cadence(group.cadence.interval, 0, 0, 0).with_pauses(*pauses_between(pool.spans))
            group = group.replace(detector=detector, count=pool.rows, cadence=usual)
        groups.append(group)
    return draft.replace(groups=tuple(groups))


def _most(draft: Baselines) -> int:
    return int(draft.options.get("max_clusters", MAX_CLUSTERS))
