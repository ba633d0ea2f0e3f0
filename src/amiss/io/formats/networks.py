"""Read networks: networkx graphs, and tables of edges."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss.errors import AmissError, log
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items.graphs import GraphBatch

LABEL_NAMES = ("label", "type", "kind", "element", "symbol")
EDGE_COLUMNS = ("graph", "source", "target")
UNDIRECTED = "The direction of edges is not used: graphs are compared as undirected."

Attributes = Mapping[Any, Any]


class Network(NamedTuple):
    """One graph as a file or networkx gives it. `label` is its class, and `problem` says why it is unreadable."""

    name: Any
    nodes: Mapping[Any, Attributes]
    edges: Iterable[tuple[Any, Any, Attributes]]
    label: Any = None
    problem: str | None = None


def from_networkx(graphs: list[Any]) -> GraphBatch:
    if any(graph.is_directed() for graph in graphs if hasattr(graph, "is_directed")):
        log.info(UNDIRECTED)
    return batch_of([
        Network(graph.graph.get("id", graph.name or row), graph.nodes, graph.edges(data=True), graph.graph.get("label"))
        if hasattr(graph, "is_directed")
        else Network(row, {}, (), problem=f"it is a {type(graph).__name__}, not a graph")
        for row, graph in enumerate(graphs)
    ])  # fmt: skip


def batch_of(networks: list[Network]) -> GraphBatch:
    names: list[str] = []
    sizes, node_labels, edge_labels, ends, problems, unused = [], [], [], [], [], set[Any]()
    for network in networks:
        places, edges = {node: len(names) + at for at, node in enumerate(network.nodes)}, list(network.edges)
        absent = [end for edge in edges for end in edge[:2] if end not in places]
        problems.append(f"an edge names the unknown node {absent[0]!r}" if absent else network.problem)
        sizes.append(0 if absent else len(places))
        for node, attributes in () if absent else network.nodes.items():
            names.append(str(node))
            node_labels.append(_label(attributes, unused))
        for source, target, attributes in () if absent else edges:
            ends.append((places[source], places[target]))
            edge_labels.append(_label(attributes, unused))
    if unused:
        ignored = ", ".join(sorted(map(str, unused)))
        log.info(f"Attributes not used: {ignored}. Labels come from {', '.join(LABEL_NAMES)}.")
    classes = [network.label for network in networks]
    sources, targets = np.array(ends, dtype=np.int64).reshape(-1, 2).T
    return GraphBatch.from_edges(
        sizes, sources, targets, node_labels, edge_labels,
        ids=pd.Series([network.name for network in networks]).to_numpy(),
        labels=pd.Series(classes).to_numpy() if any(each is not None for each in classes) else None,
        problems=np.array(problems, dtype=object), node_names=np.array(names, dtype=object),
    )  # fmt: skip


def label_name(attributes: Attributes) -> str | None:
    """The name of the attribute that serves as the label of a node or an edge, if any does."""
    return next((name for name in LABEL_NAMES if attributes.get(name) is not None), None)


def _label(attributes: Attributes, unused: set[Any]) -> str | None:
    name = label_name(attributes)
    unused.update(key for key in attributes if key != name and key is not None)
    return None if name is None else str(attributes[name])


def from_edge_table(table: Table) -> Table:
    """One row for each graph, in order of appearance, with the columns that are constant within every graph.

    A row without a target is an isolated node. A `label` column gives the graphs' classes if it has two values and
    is constant within each graph; otherwise it labels the edges.
    """
    frame = table.frame

    def column(*names: str) -> Any:
        if (name := next(filter(None, map(table.spelling, names)), None)) is None:
            return np.full(len(frame), "", dtype=object)
        codes, spellings = cells.words(frame[name])
        return np.array(spellings, dtype=object)[codes]

    graph_ids, sources, targets = map(column, EDGE_COLUMNS)
    if (graph_ids == "").any():
        raise table.refuse(table.find("graph"), graph_ids == "", "names no graph; fill it in")
    places = pd.factorize(graph_ids)[0]
    of_edges = set(map(table.spelling, ("source", "target", "source_label", "target_label", "edge_label")))
    constant = [name for name in frame if (frame[name].groupby(places).nunique(dropna=False) == 1).all()]
    own = [name for name in constant if name not in of_edges]
    is_class = table.spelling("label") in own and frame[table.find("label")].nunique() <= 2
    edge_labels = column("edge_label", "type") if is_class else column("edge_label", "label", "type")

    ends = pd.DataFrame({"graph": np.repeat(places, 2), "node": np.c_[sources, targets].ravel()})
    ends["label"] = pd.Series(np.c_[column("source_label"), column("target_label")].ravel()).replace("", None)
    nodes = ends[ends["node"] != ""].sort_values("graph", kind="stable").groupby(["graph", "node"], sort=False)["label"]
    if (twice := nodes.nunique() > 1).any():
        graph, node = twice.idxmax()
        graph_id = graph_ids[places == graph][0]
        raise AmissError(f"{table.name}: node {node!r} of graph {graph_id!r} has two labels; give it one")
    labels, whole = nodes.first(), (sources != "") & (targets != "")
    numbers = labels.index.get_indexer(pd.MultiIndex.from_frame(ends[["graph", "node"]])).reshape(-1, 2)[whole]
    firsts = table.take(np.unique(places, return_index=True)[1])
    batch = GraphBatch.from_edges(
        np.bincount(labels.index.get_level_values("graph"), minlength=len(firsts)),
        numbers[:, 0],
        numbers[:, 1],
        labels.tolist(),
        edge_labels[whole],
        ids=firsts.frame[table.find("graph")].to_numpy(),
        node_names=labels.index.get_level_values("node").to_numpy(object),
        labels=firsts.frame[table.find("label")].to_numpy() if is_class else None,
    )
    graphs = firsts.frame[own].rename(columns={table.find("graph"): "graph"})
    return Table(graphs, table.name, lines=firsts.lines, kind="graphs", graphs=batch)
