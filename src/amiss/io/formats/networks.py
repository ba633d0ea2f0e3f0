"""Make a batch of networks from networkx or GraphML, and recognise a table of edges by its columns."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss.errors import log
from amiss.io.formats import weights
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items.graphs import GraphBatch

LABEL_NAMES = ("label", "type", "kind", "element", "symbol")
GRAPH_NAMES = ("graph", "graph_id", "trace", "trace_id", "request", "request_id")
# The columns of an edge's ends. Lists of undirected edges use the plain names too, so those leave direction open.
PLAIN_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"))
DIRECTED_ENDS = (
    ("caller", "callee"), ("parent", "child"), ("client", "server"), ("sender", "receiver"), ("upstream", "downstream"),
)  # fmt: skip

Attributes = Mapping[Any, Any]


class Edge(NamedTuple):
    source: Any
    target: Any
    attributes: Attributes
    directed: bool


class Network(NamedTuple):
    """One graph as a file or networkx gives it. `label` is its class, and `problem` says why it is unreadable."""

    name: Any
    nodes: Mapping[Any, Attributes]
    edges: Iterable[Edge]
    label: Any = None
    problem: str | None = None


def from_networkx(graphs: list[Any]) -> GraphBatch:
    return batch_of([_network_of(graph, row) for row, graph in enumerate(graphs)])


def _network_of(graph: Any, row: int) -> Network:
    if not hasattr(graph, "is_directed"):
        return Network(row, {}, (), problem=f"it is a {type(graph).__name__}, not a graph")
    directed = graph.is_directed()
    edges = (Edge(source, target, attributes, directed) for source, target, attributes in graph.edges(data=True))
    return Network(graph.graph.get("id", graph.name or row), graph.nodes, edges, graph.graph.get("label"))


def batch_of(networks: list[Network]) -> GraphBatch:
    """Flatten networks into one batch. One that cannot be read keeps its place, with the reason in `problems`."""
    sizes = []
    problems: list[str | None] = []
    node_names: list[str] = []
    node_labels = []
    ends = []
    edge_labels = []
    edge_attributes = []
    directed = []
    unused_of_nodes: set[Any] = set()
    unused_of_edges: set[Any] = set()
    for network in networks:
        numbers = {node: len(node_names) + at for at, node in enumerate(network.nodes)}
        edges = list(network.edges)
        unknown = [end for edge in edges for end in edge[:2] if end not in numbers]
        if unknown:
            problems.append(f"an edge names the unknown node {unknown[0]!r}")
            sizes.append(0)
            continue
        problems.append(network.problem)
        sizes.append(len(numbers))
        for node, attributes in network.nodes.items():
            node_names.append(str(node))
            node_labels.append(_label(attributes, unused_of_nodes))
        for source, target, attributes, is_directed in edges:
            ends.append((numbers[source], numbers[target]))
            edge_labels.append(_label(attributes, unused_of_edges))
            edge_attributes.append(attributes)
            directed.append(is_directed)
    sources, targets = np.array(ends, dtype=np.int64).reshape(-1, 2).T

    edge_weights = weights.of_attributes(edge_attributes, unused_of_edges)
    if edge_weights is not None:
        unused_of_edges.discard(edge_weights.name)
        node_stops = np.cumsum(sizes)
        for edge, problem in edge_weights.problems.items():
            row = int(np.searchsorted(node_stops, sources[edge], "right"))
            problems[row] = at_edge(problem, node_names[sources[edge]], node_names[targets[edge]])
    _tell_unused(unused_of_nodes | unused_of_edges)
    classes = [network.label for network in networks]
    has_classes = any(label is not None for label in classes)
    return GraphBatch.from_edges(
        sizes,
        sources,
        targets,
        node_labels,
        edge_labels,
        directed=np.array(directed, bool),
        weights=None if edge_weights is None else edge_weights.values,
        ids=pd.Series([network.name for network in networks]).to_numpy(),
        labels=pd.Series(classes).to_numpy() if has_classes else None,
        problems=np.array(problems, dtype=object),
        node_names=np.array(node_names, dtype=object),
    )


def _tell_unused(attributes: set[Any]) -> None:
    if attributes:
        ignored = ", ".join(sorted(map(str, attributes)))
        log.info(f"Attributes not used: {ignored}. Labels come from {', '.join(LABEL_NAMES)}; weights from weight.")


def at_edge(problem: str, source: str, target: str) -> str:
    return f"from {source} to {target}, {problem}"


def label_name(attributes: Attributes) -> str | None:
    """The name of the attribute that serves as the label of a node or an edge, if any does."""
    return next((name for name in LABEL_NAMES if attributes.get(name) is not None), None)


def _label(attributes: Attributes, unused: set[Any]) -> str | None:
    """Give the label among some attributes, and add the names of the others to `unused`."""
    name = label_name(attributes)
    unused.update(key for key in attributes if key != name and key is not None)
    return None if name is None else str(attributes[name])


def edge_columns(table: Table, expected: bool) -> tuple[str, str, str] | None:
    """The names of an edge's graph and ends, if this is a table of edges.

    Unless graphs are `expected`, the first must be `graph`: a table of traced calls may hold metrics.
    """
    graph = next(filter(table.spelling, GRAPH_NAMES if expected else GRAPH_NAMES[:1]), None)
    ends = next(_ends_in(table), None) if graph else None
    return (graph, *ends) if graph and ends else None


def _ends_in(table: Table) -> Iterator[tuple[str, str]]:
    """The pairs of columns that may hold an edge's ends, the surest first.

    The usual names may stand beside a word for the nodes: `src_host` and `dst_host`, or `parent_service` and `service`.
    """
    yield from (pair for pair in (*PLAIN_ENDS, *DIRECTED_ENDS) if all(map(table.spelling, pair)))
    columns = {words_of(name): name for name in table.frame}
    for words in sorted(columns, key=lambda words: "id" in words):  # names say more than ids
        for first, second in (*PLAIN_ENDS, *DIRECTED_ENDS):
            if first not in words or "label" in words:
                continue
            targets = [tuple(second if word == first else word for word in words)]
            if first == "parent":
                targets.append(tuple(word for word in words if word != first))
            if words == ("parent", "id"):
                targets.append(("span", "id"))
            for target in filter(None, map(columns.get, targets)):
                if "id" in words or not cells.is_numeric(table.frame[target]):  # not `client_ms` and `server_ms`
                    yield columns[words], target


def words_of(name: str) -> tuple[str, ...]:
    """Both `parentService` and `Parent service` give `parent` and `service`."""
    return tuple(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()))


def may_hold_edges(table: Table) -> bool:
    """Whether the table has a column that names graphs, or a pair that names the ends of edges."""
    return table.first_of(GRAPH_NAMES) is not None or any(_ends_in(table))


def how_to_name_edges(table: Table) -> str:
    """What a table lacks to be one of edges, as advice."""
    wanted = [] if table.first_of(GRAPH_NAMES) else ["the column that tells the graphs apart to graph"]
    if not any(_ends_in(table)):
        wanted.append("the columns of their ends to source and target, or to caller and callee if direction counts")
    return f"rename {', and '.join(wanted)}"
