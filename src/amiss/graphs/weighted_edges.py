"""The weighted edges of graphs as a model sees them: each once, and with the types that say what to compare it with."""

from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints, owners_of, ranges
from amiss.core.compiled import kernel
from amiss.core.storage.records import Record, Shape, are_offsets
from amiss.graphs.colours import GOLDEN, Hashes, mix
from amiss.items.edge_weights import EdgeWeights
from amiss.items.graphs import GraphBatch, code_of


class WeightedEdges(Record):
    """Graph g has the edges `starts[g]:starts[g + 1]`. An edge has two types, each a hash."""

    starts: Annotated[Ints, Shape("starts")]
    by_label: Annotated[Hashes, Shape("edges")]  # of its own label, and its ends' labels
    by_name: Annotated[Hashes, Shape("edges")]  # of those, and its ends' names
    weights: Annotated[Floats, Shape("edges")]

    @classmethod
    def empty(cls, graphs: int = 0) -> Self:
        return cls(np.zeros(graphs + 1, np.int64), np.empty(0, np.uint64), np.empty(0, np.uint64), np.empty(0))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def is_consistent(self) -> bool:
        return are_offsets(self.starts, len(self.weights)) and bool(np.isfinite(self.weights).all())

    def take(self, rows: Ints) -> Self:
        """The edges of the graphs at `rows`."""
        first = self.starts[rows]
        last = self.starts[rows + 1]
        edges = ranges(first, last)
        starts = np.r_[0, np.cumsum(last - first)]
        return type(self)(starts, self.by_label[edges], self.by_name[edges], self.weights[edges])

    def joined(self, other: Self) -> Self:
        return type(self)(
            starts=np.r_[self.starts, self.starts[-1] + other.starts[1:]],
            by_label=np.r_[self.by_label, other.by_label],
            by_name=np.r_[self.by_name, other.by_name],
            weights=np.r_[self.weights, other.weights],
        )

    def hashes(self) -> Hashes:
        """(graphs,): a number that graphs with the same weights on the same types of edge share."""
        totals = np.cumsum(_hashed(self.by_label, self.weights.view(np.uint64)))
        return np.asarray(np.diff(np.r_[np.uint64(0), totals][self.starts]))


class Located(NamedTuple):
    """Weighted edges with their ends, which a reason needs and a model does not keep."""

    edges: WeightedEdges
    ends: Ints  # (edges, 2): the source and the target of each, counted from its graph's first node


def weighted_edges(batch: GraphBatch, is_directed: bool) -> Located:
    """The batch's edges that have a weight.

    The weights of parallel edges add up. An undirected edge that is listed both ways, as in a matrix, has the larger.
    """
    if not batch.weights:
        return Located(WeightedEdges.empty(len(batch)), np.empty((0, 2), np.int64))
    merged = _merged(batch.weights, np.add)
    if not is_directed:
        merged = _merged(replace(merged, ends=np.sort(merged.ends)), np.maximum)
    nodes = merged.ends + batch.shapes.node_starts[owners_of(merged.starts), None]
    labels = batch.shapes.node_codes.astype(np.uint64)
    types = []
    for node_keys in (labels, _hashed(labels, _name_codes(batch))):
        ends = node_keys[nodes] if is_directed else np.sort(node_keys[nodes])
        sources, targets = np.ascontiguousarray(ends.T)
        types.append(_hashed(_hashed(merged.codes.astype(np.uint64), sources), targets))
    return Located(WeightedEdges(merged.starts, types[0], types[1], merged.values), merged.ends)


def _merged(given: EdgeWeights, combine: np.ufunc) -> EdgeWeights:
    """With one entry for each source, target and label in a graph, whose weights are combined."""
    graphs = owners_of(given.starts).astype(np.uint64)
    pairs = (given.ends[:, 0] << 32 | given.ends[:, 1]).astype(np.uint64)
    places = pd.factorize(_hashed(graphs << np.uint64(32) | given.codes, pairs))[0]
    # `factorize` numbers the entries in order of first appearance, so each first one sets a new maximum.
    is_first = np.diff(np.maximum.accumulate(places), prepend=-1) > 0
    firsts = np.flatnonzero(is_first)
    values = given.values[firsts]
    with np.errstate(over="ignore"):
        combine.at(values, places[~is_first], given.values[~is_first])
    starts = np.searchsorted(firsts, given.starts)
    return EdgeWeights(starts, given.ends[firsts], given.codes[firsts], np.nan_to_num(values))


def _name_codes(batch: GraphBatch) -> Hashes:
    """(nodes,): a checksum of each node's name, which is its position if it has no other."""
    starts = batch.shapes.node_starts
    names = np.arange(starts[-1]) - np.repeat(starts[:-1], batch.shapes.sizes)
    if batch.node_names is not None:
        names = np.where(pd.isna(batch.node_names), names, batch.node_names)
    places, distinct = pd.factorize(names)
    return np.asarray(np.array([code_of(str(name)) for name in distinct], np.uint64)[places])


@kernel
def _hashed(first: Hashes, second: Hashes) -> Hashes:
    """A hash of each ordered pair."""
    hashes = np.empty(len(first), np.uint64)
    for at in range(len(first)):
        hashes[at] = mix(mix(first[at] + GOLDEN) ^ second[at])
    return hashes
