"""Read networks: networkx graphs, and tables of edges."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss.core.arrays import Bools
from amiss.errors import AmissError, log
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
IS_DIRECTED = {
    **dict.fromkeys(("directed", "true", "yes", "1"), True),
    **dict.fromkeys(("undirected", "false", "no", "0"), False),
}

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
    return batch_of([
        Network(graph.graph.get("id", graph.name or row), graph.nodes, _edges_of(graph), graph.graph.get("label"))
        if hasattr(graph, "is_directed")
        else Network(row, {}, (), problem=f"it is a {type(graph).__name__}, not a graph")
        for row, graph in enumerate(graphs)
    ])  # fmt: skip


def _edges_of(graph: Any) -> Iterator[Edge]:
    directed = graph.is_directed()
    return (Edge(source, target, attributes, directed) for source, target, attributes in graph.edges(data=True))


def batch_of(networks: list[Network]) -> GraphBatch:
    names: list[str] = []
    directed: list[bool] = []
    edge_attributes: list[Attributes] = []
    unused_of_edges: set[Any] = set()
    sizes, node_labels, edge_labels, ends, problems, unused = [], [], [], [], [], set[Any]()
    for network in networks:
        places, edges = {node: len(names) + at for at, node in enumerate(network.nodes)}, list(network.edges)
        absent = [end for edge in edges for end in edge[:2] if end not in places]
        problems.append(f"an edge names the unknown node {absent[0]!r}" if absent else network.problem)
        sizes.append(0 if absent else len(places))
        for node, attributes in () if absent else network.nodes.items():
            names.append(str(node))
            node_labels.append(_label(attributes, unused))
        for source, target, attributes, is_directed in () if absent else edges:
            directed.append(is_directed)
            ends.append((places[source], places[target]))
            edge_labels.append(_label(attributes, unused_of_edges))
            edge_attributes.append(attributes)
    sources, targets = np.array(ends, dtype=np.int64).reshape(-1, 2).T
    found = weights.of_attributes(edge_attributes, unused_of_edges)
    if found is not None:
        unused_of_edges.discard(found.name)
        node_stops = np.cumsum(sizes)
        for edge, problem in found.problems.items():
            row = int(np.searchsorted(node_stops, sources[edge], "right"))
            problems[row] = _at_edge(problem, names[sources[edge]], names[targets[edge]])
    unused |= unused_of_edges
    if unused:
        ignored = ", ".join(sorted(map(str, unused)))
        log.info(f"Attributes not used: {ignored}. Labels come from {', '.join(LABEL_NAMES)}; weights from weight.")
    classes = [network.label for network in networks]
    return GraphBatch.from_edges(
        sizes, sources, targets, node_labels, edge_labels, np.array(directed, bool),
        weights=None if found is None else found.values,
        ids=pd.Series([network.name for network in networks]).to_numpy(),
        labels=pd.Series(classes).to_numpy() if any(each is not None for each in classes) else None,
        problems=np.array(problems, dtype=object), node_names=np.array(names, dtype=object),
    )  # fmt: skip


def _at_edge(problem: str, source: str, target: str) -> str:
    return f"from {source} to {target}, {problem}"


def label_name(attributes: Attributes) -> str | None:
    """The name of the attribute that serves as the label of a node or an edge, if any does."""
    return next((name for name in LABEL_NAMES if attributes.get(name) is not None), None)


def _label(attributes: Attributes, unused: set[Any]) -> str | None:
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
    columns = {_words_of(name): name for name in table.frame}
    for words, source in sorted(columns.items(), key=lambda each: "id" in each[0]):  # names say more than ids
        for first, second in (*PLAIN_ENDS, *DIRECTED_ENDS):
            if first not in words or "label" in words:
                continue
            targets = [tuple(second if word == first else word for word in words)]
            targets += [tuple(word for word in words if word != first)] if first == "parent" else []
            targets += [("span", "id")] if words == ("parent", "id") else []
            for target in (columns[each] for each in targets if each in columns):
                if "id" in words or not cells.is_numeric(table.frame[target]):  # not `client_ms` and `server_ms`
                    yield source, target


def _words_of(name: str) -> tuple[str, ...]:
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


def from_edge_table(table: Table, names: tuple[str, str, str]) -> Table:
    """One row for each graph, in order of appearance, with the columns that are constant within every graph.

    A row without a target is an isolated node. A `label` column gives the graphs' classes if it has two values and
    is constant within each graph; otherwise it labels the edges.
    """
    frame, graph_column = table.frame, table.find(names[0])
    label_columns = f"{names[1]}_label", f"{names[2]}_label"

    def column(*names: str) -> Any:
        if (name := table.first_of(names)) is None:
            return np.full(len(frame), "", dtype=object)
        codes, spellings = cells.words(frame[name])
        return np.array(spellings, dtype=object)[codes]

    graph_ids, sources, targets = map(column, names)
    if (graph_ids == "").any():
        raise table.refuse(graph_column, graph_ids == "", "names no graph; fill it in")
    places = pd.factorize(graph_ids)[0]
    of_edges = set(map(table.spelling, (*names[1:], *label_columns, "edge_label", "directed")))
    found = weights.of_table(table)
    plain = {name: cells.hashable(frame[name]) for name in frame if found is None or name != found.name}
    constant = [name for name in plain if (plain[name].groupby(places).nunique(dropna=False) == 1).all()]
    own = [name for name in constant if name not in of_edges]
    spoken_for = {*constant, *of_edges, table.spelling("label"), table.spelling("type")}
    weights.tell_unused(table, [name for name in plain if name not in spoken_for])
    is_class = table.spelling("label") in own and plain[table.find("label")].nunique() <= 2
    edge_labels = column("edge_label", "type") if is_class else column("edge_label", "label", "type")

    ends = pd.DataFrame({"graph": np.repeat(places, 2), "node": np.c_[sources, targets].ravel()})
    ends["label"] = pd.Series(np.c_[column(label_columns[0]), column(label_columns[1])].ravel()).replace("", None)
    nodes = ends[ends["node"] != ""].sort_values("graph", kind="stable").groupby(["graph", "node"], sort=False)["label"]
    if (twice := nodes.nunique() > 1).any():
        graph, node = twice.idxmax()
        graph_id = graph_ids[places == graph][0]
        raise AmissError(f"{table.name}: node {node!r} of graph {graph_id!r} has two labels; give it one")
    labels, whole = nodes.first(), (sources != "") & (targets != "")
    numbers = labels.index.get_indexer(pd.MultiIndex.from_frame(ends[["graph", "node"]])).reshape(-1, 2)[whole]
    firsts = table.take(np.unique(places, return_index=True)[1])
    problems = np.full(len(firsts), None)
    for row, problem in ({} if found is None else found.problems).items():
        if whole[row]:
            problems[places[row]] = _at_edge(problem, sources[row], targets[row])
    batch = GraphBatch.from_edges(
        np.bincount(labels.index.get_level_values("graph"), minlength=len(firsts)),
        numbers[:, 0],
        numbers[:, 1],
        labels.tolist(),
        edge_labels[whole],
        None if (directed := _are_directed(table, names[1:])) is None else directed[whole],
        weights=None if found is None else found.values[whole],
        problems=problems if problems.any() else None,
        ids=firsts.frame[graph_column].to_numpy(),
        node_names=labels.index.get_level_values("node").to_numpy(object),
        labels=firsts.frame[table.find("label")].to_numpy() if is_class else None,
    )
    graphs = firsts.frame[own].rename(columns={graph_column: "graph"})
    return Table(graphs, table.name, lines=firsts.lines, kind="graphs", graphs=batch)


def _are_directed(table: Table, ends: tuple[str, str]) -> Bools | None:
    """For each row, by a column `directed`, by Gephi's `Type`, or by the names of the ends. None if nothing tells."""
    by_name = any(first in _words_of(ends[0]) for first, _ in DIRECTED_ENDS)
    for name in filter(None, map(table.spelling, ("directed", "type"))):
        codes, spellings = cells.words(table.frame[name])
        words = [word.casefold() for word in spellings]
        if name == table.spelling("directed") and any(words):
            if (unknown := np.array([word not in {*IS_DIRECTED, ""} for word in words])[codes]).any():
                raise table.refuse(name, unknown, "is neither true nor false; correct it")
        elif set(words) - {""} not in ({"directed"}, {"undirected"}, {"directed", "undirected"}):
            continue
        return np.asarray(np.array([IS_DIRECTED.get(word, by_name) for word in words])[codes])
    return np.ones(len(table), bool) if by_name else None
