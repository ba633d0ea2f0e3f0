"""Many graphs in a few flat arrays."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from amiss.core.arrays import Bools, Floats, Ints, Objects, owners_of, ranges
from amiss.core.storage.records import Record, Shape, are_indices, are_offsets
from amiss.errors import AmissError
from amiss.items.edge_weights import EdgeWeights

Codes = NDArray[np.uint32]
Neighbors = NDArray[np.int32]
Directions = NDArray[np.uint8]
Labels = Sequence[object] | NDArray[np.generic] | None

# The bits of an edge's direction, as seen from the node that lists it.
OUT = 1
IN = 2
BOTH_WAYS = OUT | IN  # also an undirected edge
AS_WRITTEN = 4  # only the order in which its ends were written, which may mean nothing


class Shapes(Record):
    """Graphs as CSR adjacency lists. Graph g has the nodes `node_starts[g]:node_starts[g + 1]`.

    Node v has the edges `edge_starts[v]:edge_starts[v + 1]`. Each edge is listed at both its ends, and `neighbors`
    counts from its graph's first node. A label's code is a checksum of its text, and so is the same in every batch.
    The code 0 means unlabelled. `directions` is None if every edge is undirected.
    """

    node_starts: Annotated[Ints, Shape("node_starts")]
    edge_starts: Annotated[Ints, Shape("edge_starts")]
    neighbors: Annotated[Neighbors, Shape("edges")]
    node_codes: Annotated[Codes, Shape("nodes")]
    edge_codes: Annotated[Codes, Shape("edges")]
    directions: Annotated[Directions, Shape("edges")] | None = None

    def __len__(self) -> int:
        return len(self.node_starts) - 1

    def is_consistent(self) -> bool:
        return (
            len(self.edge_starts) == len(self.node_codes) + 1
            and are_offsets(self.node_starts, len(self.node_codes))
            and are_offsets(self.edge_starts, len(self.neighbors))
            and are_indices(self.neighbors, np.repeat(self.sizes, np.diff(self.edge_starts[self.node_starts])))
        )

    @property
    def sizes(self) -> Ints:
        return np.diff(self.node_starts)

    @property
    def edge_counts(self) -> Ints:
        """Each graph's number of edges, (graphs,). A loop is listed once, and any other edge twice."""
        entry_starts = self.edge_starts[self.node_starts]
        positions = np.arange(len(self.node_codes)) - np.repeat(self.node_starts[:-1], self.sizes)  # within graphs
        tails = np.repeat(positions.astype(np.int32), np.diff(self.edge_starts))
        loops = np.flatnonzero(self.neighbors == tails)
        graph_of_loop = np.searchsorted(entry_starts, loops, "right") - 1
        loop_counts = np.bincount(graph_of_loop, minlength=len(self))
        return np.asarray((np.diff(entry_starts) + loop_counts) // 2)

    @property
    def is_directed(self) -> bool:
        """Whether some edge is known to go one way only."""
        return self.directions is not None and bool(((self.directions == OUT) | (self.directions == IN)).any())

    def ends(self) -> tuple[Ints, Ints]:
        """For each entry of `neighbors`, the node that lists it and the node that it names, counted over all graphs."""
        tails = owners_of(self.edge_starts)
        firsts = np.repeat(self.node_starts[:-1], np.diff(self.edge_starts[self.node_starts]))
        return np.asarray(tails, np.int64), np.asarray(firsts + self.neighbors, np.int64)

    def reversed(self) -> "Shapes":
        """The graphs with every edge turned round."""
        if self.directions is None:
            return self
        now_in = (self.directions & OUT) << 1
        now_out = (self.directions & IN) >> 1
        return self.replace(directions=(self.directions & AS_WRITTEN) | now_in | now_out)

    def induced(self, kept: Bools) -> "Shapes":
        """The graphs with only the nodes that are `kept`, (nodes,), and the edges between those."""
        tails, heads = self.ends()
        edges = kept[tails] & kept[heads]
        kept_before = _starts(kept.astype(np.int64))  # (nodes + 1,): so a kept node's new number
        node_starts = kept_before[self.node_starts]
        new_positions = kept_before[:-1] - np.repeat(node_starts[:-1], self.sizes)  # within graphs
        degrees = np.bincount(kept_before[tails[edges]], minlength=kept_before[-1])
        return Shapes(
            node_starts=node_starts,
            edge_starts=_starts(degrees),
            neighbors=new_positions[heads[edges]].astype(np.int32),
            node_codes=self.node_codes[kept],
            edge_codes=self.edge_codes[edges],
            directions=_taken(self.directions, edges),
        )

    def graphs_of(self, nodes: Ints) -> Ints:
        """The graph of each of these nodes, which are counted over all graphs."""
        return np.searchsorted(self.node_starts, nodes, "right") - 1

    def nodes_of(self, rows: Ints) -> Ints:
        """All the nodes of these graphs, in order."""
        return ranges(self.node_starts[rows], self.node_starts[rows + 1])

    def take(self, rows: Ints) -> "Shapes":
        """The graphs at these positions."""
        nodes = self.nodes_of(rows)
        starts = self.node_starts[rows]
        stops = self.node_starts[rows + 1]
        edges = ranges(self.edge_starts[starts], self.edge_starts[stops])
        degrees = self.edge_starts[nodes + 1] - self.edge_starts[nodes]
        return Shapes(
            node_starts=_starts(stops - starts),
            edge_starts=_starts(degrees),
            neighbors=self.neighbors[edges],
            node_codes=self.node_codes[nodes],
            edge_codes=self.edge_codes[edges],
            directions=_taken(self.directions, edges),
        )

    @staticmethod
    def joined(parts: Sequence["Shapes"]) -> "Shapes":
        """The graphs of all the parts, end to end."""
        shapes = Shapes(
            node_starts=_starts(np.concatenate([part.sizes for part in parts])),
            edge_starts=_starts(np.concatenate([np.diff(part.edge_starts) for part in parts])),
            neighbors=np.concatenate([part.neighbors for part in parts]),
            node_codes=np.concatenate([part.node_codes for part in parts]),
            edge_codes=np.concatenate([part.edge_codes for part in parts]),
        )
        if all(part.directions is None for part in parts):
            return shapes
        directions = [
            np.full(len(part.neighbors), BOTH_WAYS, np.uint8) if part.directions is None else part.directions
            for part in parts
        ]
        return shapes.replace(directions=np.concatenate(directions))


@dataclass(frozen=True, repr=False)
class GraphBatch:
    """Graphs with labelled nodes and edges, directed or not and weighted or not, in flat arrays.

    Make one with `amiss.read_graphs` or `from_edges`. A position, a slice, a mask or positions index it, and
    always give a batch.

    Args:
        shapes: The adjacency lists, and the codes of the labels.
        ids: Each graph's name, (graphs,).
        labels: Each graph's class, (graphs,), if the source gives any.
        problems: Why each record could not be read, or None, (graphs,). Such a record is never judged.
        molecules: Each graph in RDKit's binary form, (graphs,), if they are molecules.
        node_names: Each node's name, (nodes,). By default, its position in its graph.
        node_texts: The label behind each node code.
        edge_texts: The label behind each edge code.
        weights: The edges' weights, if the source gives any.

    Examples:
        >>> batch = GraphBatch.from_edges(sizes=[2, 3], sources=[0, 2, 3], targets=[1, 3, 4])
        >>> len(batch), batch[1:].ids.tolist()
        (2, [1])
    """

    shapes: Shapes
    ids: NDArray[Any]
    labels: NDArray[Any] | None = None
    problems: Objects | None = None
    molecules: Objects | None = None
    node_names: Objects | None = None
    node_texts: dict[int, str] = field(default_factory=dict)
    edge_texts: dict[int, str] = field(default_factory=dict)
    weights: EdgeWeights | None = None

    @classmethod
    def from_edges(
        cls,
        sizes: ArrayLike,
        sources: ArrayLike,
        targets: ArrayLike,
        node_labels: Labels = None,
        edge_labels: Labels = None,
        directed: bool | Bools | None = False,
        weights: ArrayLike | None = None,
        **fields: Any,
    ) -> Self:
        """Build a batch from one edge list, in which node numbers run on from one graph to the next.

        An edge that is repeated with the same label counts once, and its weights add up. One that goes both ways
        equals an undirected one.

        Args:
            sizes: Each graph's number of nodes, (graphs,).
            sources: One end of each edge, (edges,).
            targets: The other end, (edges,), in the same graph.
            node_labels: A label for each node, (nodes,). Labels are compared as text.
            edge_labels: A label for each edge, (edges,).
            directed: Whether the edges go from source to target: for all, or for each, (edges,). None if that is not
                known, so that a model decides.
            weights: A number for each edge, (edges,), such as its traffic. NaN stands for none.
            **fields: Other fields of the batch, such as `ids` or `labels`.

        Returns:
            The graphs, whose ids are their positions unless `ids` is given.

        Examples:
            >>> GraphBatch.from_edges([2, 3], [0, 2, 3], [1, 3, 4], node_labels=list("COCCN"))
            <GraphBatch of 2 graphs, with 5 nodes>
        """
        if np.shape(sources) != np.shape(targets):
            raise AmissError("sources and targets differ in length; give one of each for every edge")
        node_starts = _starts(np.asarray(sizes, dtype=np.int64))
        graph_of_node = owners_of(node_starts)
        ends = np.array([sources, targets], dtype=np.int64)
        node_count = len(graph_of_node)
        edge_count = ends.shape[1]
        are_nodes = not ends.size or (ends.min() >= 0 and ends.max() < node_count)
        if not are_nodes or (graph_of_node[ends[0]] != graph_of_node[ends[1]]).any():
            raise AmissError("an edge must join two nodes of one graph; check the numbering of the nodes")
        node_codes, node_texts = _label_codes(node_labels, node_count)
        edge_codes, edge_texts = _label_codes(edge_labels, edge_count)
        if len(node_codes) != node_count or len(edge_codes) != edge_count:
            raise AmissError("give one label for each node, or for each edge, or none")
        if weights is not None:
            fields["weights"] = EdgeWeights.of(node_starts, ends.T, edge_codes, _checked(weights, edge_count))
        directions = _directions(directed, edge_count)
        shapes = _adjacency(node_starts, graph_of_node, ends, node_codes, edge_codes, directions)
        defaults: dict[str, Any] = {"ids": np.arange(len(shapes)), "node_texts": node_texts, "edge_texts": edge_texts}
        return cls(shapes, **(defaults | fields))

    @classmethod
    def concatenate(cls, batches: Sequence["GraphBatch"]) -> Self:
        """Join batches end to end.

        Args:
            batches: One or more. Where only some have an optional field, the others get None in it.

        Returns:
            All their graphs in order, with the ids that they had.

        Examples:
            >>> GraphBatch.concatenate([GraphBatch.from_edges([2], [0], [1])] * 3)
            <GraphBatch of 3 graphs, with 6 nodes>
        """

        def joined(name: str, size: Callable[[GraphBatch], int] = len) -> Any:
            parts = [getattr(batch, name) for batch in batches]
            if all(part is None for part in parts):
                return None
            pairs = zip(batches, parts, strict=True)
            return np.concatenate([np.full(size(batch), None) if part is None else part for batch, part in pairs])

        names = joined("node_names", lambda batch: batch.shapes.node_starts[-1])
        node_texts = {code: text for batch in batches for code, text in batch.node_texts.items()}
        edge_texts = {code: text for batch in batches for code, text in batch.edge_texts.items()}
        shapes = Shapes.joined([batch.shapes for batch in batches])
        ids, labels, problems, molecules = map(joined, ("ids", "labels", "problems", "molecules"))
        weights = None
        if any(batch.weights for batch in batches):
            weights = EdgeWeights.joined([batch.weights or EdgeWeights.none(len(batch)) for batch in batches])
        return cls(shapes, ids, labels, problems, molecules, names, node_texts, edge_texts, weights)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, which: int | slice | Sequence[int] | Ints | Bools) -> "GraphBatch":
        rows = np.atleast_1d(np.arange(len(self))[which])
        if len(rows) == len(self) and (np.diff(rows) == 1).all():
            return self
        return GraphBatch(
            shapes=self.shapes.take(rows),
            ids=self.ids[rows],
            labels=_taken(self.labels, rows),
            problems=_taken(self.problems, rows),
            molecules=_taken(self.molecules, rows),
            node_names=None if self.node_names is None else self.node_names[self.shapes.nodes_of(rows)],
            node_texts=self.node_texts,
            edge_texts=self.edge_texts,
            weights=self.weights.take(rows) if self.weights else None,
        )

    def __iter__(self) -> Iterator["GraphBatch"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<GraphBatch of {len(self):,} graphs, with {self.shapes.node_starts[-1]:,} nodes>"

    def nodes(self, row: int) -> tuple[list[str], list[str]]:
        """One graph's nodes.

        Args:
            row: The graph's position in the batch.

        Returns:
            Their names and their labels, each (nodes,). A node without a label has "".

        Examples:
            >>> GraphBatch.from_edges([2], [0], [1], node_labels=["web", "db"]).nodes(0)
            (['0', '1'], ['web', 'db'])
        """
        nodes = self._nodes_of(row)
        texts = [self.node_texts.get(code, "") for code in self.shapes.node_codes[nodes].tolist()]
        given = [None] * len(texts) if self.node_names is None else self.node_names[nodes]
        return [str(node if name is None else name) for node, name in enumerate(given)], texts

    def edges(self, row: int) -> Ints:
        """One graph's edges, each once.

        Args:
            row: The graph's position in the batch.

        Returns:
            The positions of each edge's ends within that graph, lower first, (edges, 2).

        Examples:
            >>> GraphBatch.from_edges([2, 3], [0, 2, 4], [1, 3, 3]).edges(1).tolist()
            [[0, 1], [1, 2]]
        """
        nodes = self._nodes_of(row)
        starts = self.shapes.edge_starts[nodes.start : nodes.stop + 1]
        tails = owners_of(starts)
        both = np.c_[tails, self.shapes.neighbors[starts[0] : starts[-1]]]
        return np.asarray(both[both[:, 0] <= both[:, 1]])

    def arcs(self, row: int) -> Ints:
        """One graph's edges that go one way only, or were written one way only.

        Args:
            row: The graph's position in the batch.

        Returns:
            The positions of each one's source and target within that graph, (arcs, 2).

        Examples:
            >>> GraphBatch.from_edges([3], [0, 2], [1, 1], directed=True).arcs(0).tolist()
            [[0, 1], [2, 1]]
        """
        shapes = self.shapes.take(np.array([self._position(row)]))
        ends = np.column_stack(shapes.ends())
        if shapes.directions is None:
            return ends[:0]
        return np.asarray(ends[(shapes.directions & BOTH_WAYS) == OUT])

    def _position(self, row: int) -> int:
        """A negative one counts from the end, as it does in indexing."""
        if not -len(self) <= row < len(self):
            raise IndexError(f"there is no graph {row} in a batch of {len(self):,}")
        return row % len(self)

    def _nodes_of(self, row: int) -> slice:
        position = self._position(row)
        return slice(self.shapes.node_starts[position], self.shapes.node_starts[position + 1])


def _starts(sizes: Ints) -> Ints:
    """Where each of some runs begins, and where the last ends: (runs + 1,)."""
    return np.asarray(np.r_[0, np.cumsum(sizes)], dtype=np.int64)


def _taken(array: NDArray[Any] | None, which: Ints | Bools) -> NDArray[Any] | None:
    return None if array is None else array[which]


def _adjacency(
    node_starts: Ints,
    graph_of_node: Ints,
    ends: Ints,
    node_codes: Codes,
    edge_codes: Codes,
    directions: Directions | None,
) -> Shapes:
    """List each edge of `ends`, (2, edges), at both its ends. Entries with the same ends and label become one."""
    node_count = len(node_codes)
    pairs = (ends * node_count + ends[::-1]).ravel()  # tail and head as one number, which sorts by the tail
    codes = np.tile(edge_codes, 2)
    order = np.lexsort((codes, pairs))
    has_new_ends = np.diff(pairs[order], prepend=-1) != 0
    has_new_label = np.diff(codes[order], prepend=np.uint32(0)) != 0
    is_first = has_new_ends | has_new_label
    if directions is not None:
        directions = np.bitwise_or.reduceat(directions[order], np.flatnonzero(is_first))
    distinct = order[is_first]
    tails, heads = np.divmod(pairs[distinct], max(node_count, 1))
    neighbors = (heads - node_starts[graph_of_node[heads]]).astype(np.int32)
    edge_starts = _starts(np.bincount(tails, minlength=node_count))
    return Shapes(node_starts, edge_starts, neighbors, node_codes, codes[distinct], directions)


def _directions(directed: bool | Bools | None, count: int) -> Directions | None:
    """Give each edge's bits as its source lists it, and then as its target does: (2 × count,). None if undirected."""
    if not count or not (directed is None or np.any(directed)):
        return None
    one_way = np.repeat(np.array([OUT, IN], np.uint8), count)
    if directed is None:
        return one_way | np.uint8(AS_WRITTEN)
    if np.shape(directed) not in ((), (count,)):
        raise AmissError("say whether all the edges are directed, or say it for each edge")
    return np.where(np.tile(np.broadcast_to(directed, count), 2), one_way, np.uint8(BOTH_WAYS))


def _checked(weights: ArrayLike, count: int) -> Floats:
    problem = AmissError("give one finite number as the weight of each edge, or NaN where it has none")
    try:
        values = np.asarray(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise problem from error
    if values.shape != (count,) or np.isinf(values).any():
        raise problem
    return values


def code_of(label: str) -> int:
    return zlib.crc32(label.encode(errors="replace"))


def _label_codes(labels: Labels, count: int) -> tuple[Codes, dict[int, str]]:
    """Give each label's code, and the text of each code. A missing label has the code 0."""
    if labels is None:
        return np.zeros(count, np.uint32), {}
    places, distinct = pd.factorize(labels if isinstance(labels, np.ndarray) else np.fromiter(labels, object))
    texts = [str(label).strip().removesuffix(".0") for label in distinct]
    codes = list(map(code_of, texts))
    return np.array([*codes, 0], np.uint32)[places], dict(zip(codes, texts, strict=True))
