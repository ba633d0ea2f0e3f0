"""Find the edge without which an unfamiliar graph would be familiar.

A new leaf has the colours of any other leaf. It is its neighbours whose colours are unseen, so those never name it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from amiss.core.arrays import Bools, Floats, Ints
from amiss.graphs.index import GraphIndex
from amiss.items.graphs import IN, Shapes

MAX_TRIED = 24  # edges: each costs a search of the index
MAX_NODES = 500  # of a graph in which any are tried
MAX_DROPPED = 1 / 3  # of a graph's nodes
MIN_GAIN = 0.5  # of what a graph lacks of a similarity of 1


class Extra(NamedTuple):
    """An edge too many, and how familiar the graph is without it."""

    edges: Ints  # (edges, 2): the source and the target of each. To cut any one of them would do.
    nodes: Ints  # the ends that would go with them; or, if none would, all their ends
    nearest: int  # the normal graph that is most like the rest
    similarity: float


def extra_of(graph: Shapes, unseen: Ints, blame: Floats, similarity: float, index: GraphIndex) -> Extra | None:
    """Cut, one at a time, the edges at the nodes with the most `blame`. `similarity` is the whole graph's."""
    if not len(graph.neighbors) or len(blame) > MAX_NODES:
        return None
    edges = _edges_of(graph)
    most_blamed = np.argsort(-blame[edges].max(axis=1), kind="stable")
    edges = edges[most_blamed[:MAX_TRIED]]
    copies = _copies_without(graph, edges)
    is_dropped = _cut_off(copies, edges)
    nearest, similarities = index.most_similar(copies.induced(~is_dropped.ravel()))

    # To drop much of a graph, or all that is most unfamiliar in it, explains nothing.
    dropped = is_dropped.sum(axis=1)
    drops_much = dropped > max(1, MAX_DROPPED * len(blame))
    drops_the_worst = is_dropped[:, unseen == unseen.max()].all(axis=1)
    similarities[drops_much | drops_the_worst] = 0

    best = np.lexsort((dropped, -similarities))[0]
    if similarities[best] - similarity <= MIN_GAIN * (1 - similarity):
        return None
    is_as_good = (similarities == similarities[best]) & (dropped == dropped[best])
    is_named = np.take_along_axis(is_dropped, edges, axis=1) | (dropped[best] == 0)
    nodes = np.unique(edges[is_as_good[:, None] & is_named])
    return Extra(edges[is_as_good], nodes, int(nearest[best]), float(similarities[best]))


def _edges_of(graph: Shapes) -> Ints:
    """(edges, 2): each pair of joined nodes once, with the source first if there is one."""
    ends = np.column_stack(graph.ends())
    if graph.directions is not None:
        ends = ends[graph.directions != IN]
    _, firsts = np.unique(np.sort(ends), axis=0, return_index=True)
    return np.asarray(ends[firsts])


def _copies_without(graph: Shapes, edges: Ints) -> Shapes:
    """A copy of the graph for each of the edges, which lacks that one."""
    copies = graph.take(np.zeros(len(edges), np.int64))
    pairs = np.sort(np.column_stack(graph.ends()))
    stays = (pairs != np.sort(edges)[:, None]).any(axis=2).ravel()
    return copies.replace(
        edge_starts=np.r_[0, np.cumsum(stays)][copies.edge_starts],
        neighbors=copies.neighbors[stays],
        edge_codes=copies.edge_codes[stays],
        directions=None if copies.directions is None else copies.directions[stays],
    )


def _cut_off(copies: Shapes, edges: Ints) -> Bools:
    """(copies, nodes): the smaller piece, where the lack of its edge has parted a copy."""
    count = len(copies.node_codes)
    adjacency = sparse.coo_array((np.ones(len(copies.neighbors)), copies.ends()), shape=(count, count))
    pieces = connected_components(adjacency, directed=False)[1].reshape(len(edges), -1)
    sizes = np.bincount(pieces.ravel())
    of_source = np.take_along_axis(pieces, edges[:, :1], axis=1)
    of_target = np.take_along_axis(pieces, edges[:, 1:], axis=1)
    smaller = np.where(sizes[of_source] < sizes[of_target], of_source, of_target)
    return np.asarray((pieces == smaller) & (of_source != of_target))
