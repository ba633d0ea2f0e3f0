"""Turn a table with a row for each edge into one with a row for each graph."""

from typing import Any

import numpy as np
import pandas as pd

from amiss.core.arrays import Bools, Ints, Objects
from amiss.errors import AmissError
from amiss.io.formats import weights
from amiss.io.formats.networks import DIRECTED_ENDS, at_edge, words_of
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items.graphs import GraphBatch

IS_DIRECTED = {
    **dict.fromkeys(("directed", "true", "yes", "1"), True),
    **dict.fromkeys(("undirected", "false", "no", "0"), False),
}
GEPHI_TYPES = {"directed", "undirected"}


def read(table: Table, names: tuple[str, str, str]) -> Table:
    """Make a row for each graph, in order of appearance, with the columns that are constant within every graph.

    `names` are the columns of the graph, the source and the target. A row without a target is an isolated node.
    A `label` column gives the graphs' classes if it has two values and is constant within each graph; otherwise it
    labels the edges.
    """
    graph_name, source_name, target_name = names
    graph_column = table.find(graph_name)
    graph_ids = _texts(table, graph_name)
    if (graph_ids == "").any():
        raise table.refuse(graph_column, graph_ids == "", "names no graph; fill it in")
    graph_of_row, _ = pd.factorize(graph_ids)
    _, first_rows = np.unique(graph_of_row, return_index=True)
    firsts = table.take(first_rows)

    edge_weights = weights.of_table(table)
    graph_columns = _graph_columns(table, graph_of_row, (source_name, target_name), edge_weights)
    label = table.spelling("label")
    has_classes = label in graph_columns and cells.hashable(table.frame[label]).nunique() <= 2
    edge_label_names = ("edge_label", "type") if has_classes else ("edge_label", "label", "type")

    sources = _texts(table, source_name)
    targets = _texts(table, target_name)
    is_edge = (sources != "") & (targets != "")
    end_labels = np.c_[_texts(table, f"{source_name}_label"), _texts(table, f"{target_name}_label")]
    node_labels, ends = _nodes(table, graph_ids, graph_of_row, np.c_[sources, targets], end_labels)

    problems = np.full(len(firsts), None)
    if edge_weights is not None:
        for row, problem in edge_weights.problems.items():
            if is_edge[row]:
                problems[graph_of_row[row]] = at_edge(problem, sources[row], targets[row])
    directed = _are_directed(table, source_name)
    batch = GraphBatch.from_edges(
        sizes=np.bincount(node_labels.index.get_level_values("graph"), minlength=len(firsts)),
        sources=ends[is_edge, 0],
        targets=ends[is_edge, 1],
        node_labels=node_labels.tolist(),
        edge_labels=_texts(table, *edge_label_names)[is_edge],
        directed=None if directed is None else directed[is_edge],
        weights=None if edge_weights is None else edge_weights.values[is_edge],
        problems=problems if problems.any() else None,
        ids=firsts.frame[graph_column].to_numpy(),
        node_names=node_labels.index.get_level_values("node").to_numpy(object),
        labels=firsts.frame[label].to_numpy() if has_classes else None,
    )
    frame = firsts.frame[graph_columns].rename(columns={graph_column: "graph"})
    return Table(frame, table.name, lines=firsts.lines, kind="graphs", graphs=batch)


def _texts(table: Table, *names: str) -> Any:
    """Give the cells of the first of these columns that the table has, as strings. Without any, all are empty."""
    name = table.first_of(names)
    if name is None:
        return np.full(len(table), "", dtype=object)
    codes, spellings = cells.words(table.frame[name])
    return np.array(spellings, dtype=object)[codes]


def _graph_columns(
    table: Table, graph_of_row: Ints, end_names: tuple[str, str], edge_weights: weights.Weights | None
) -> list[str]:
    """Name the columns that describe whole graphs, and tell the user of numbers on edges that go unused."""
    edge_names = (*end_names, *(f"{end}_label" for end in end_names), "edge_label", "directed")
    edge_columns = set(map(table.spelling, edge_names))
    names = [name for name in table.frame if edge_weights is None or name != edge_weights.name]
    constant = [name for name in names if _is_constant_within(table.frame[name], graph_of_row)]
    used = {*constant, *edge_columns, table.spelling("label"), table.spelling("type")}
    weights.tell_unused(table, [name for name in names if name not in used])
    return [name for name in constant if name not in edge_columns]


def _is_constant_within(column: pd.Series, groups: Ints) -> bool:
    return bool((cells.hashable(column).groupby(groups).nunique(dropna=False) == 1).all())


def _nodes(
    table: Table, graph_ids: Objects, graph_of_row: Ints, end_names: Objects, end_labels: Objects
) -> tuple[pd.Series, Ints]:
    """Number the nodes over all graphs, from the names and the labels of each row's ends, both (rows, 2).

    Returns each node's label, indexed by graph and name; and the numbers of each row's ends, (rows, 2).
    """
    ends = pd.DataFrame({"graph": np.repeat(graph_of_row, 2), "node": end_names.ravel()})
    ends["label"] = pd.Series(end_labels.ravel()).replace("", None)
    named_ends = ends[ends["node"] != ""].sort_values("graph", kind="stable")
    labels_by_node = named_ends.groupby(["graph", "node"], sort=False)["label"]
    has_two_labels = labels_by_node.nunique() > 1
    if has_two_labels.any():
        graph, node = has_two_labels.idxmax()
        graph_id = graph_ids[graph_of_row == graph][0]
        raise AmissError(f"{table.name}: node {node!r} of graph {graph_id!r} has two labels; give it one")
    labels = labels_by_node.first()
    numbers = labels.index.get_indexer(pd.MultiIndex.from_frame(ends[["graph", "node"]]))
    return labels, numbers.reshape(-1, 2)


def _are_directed(table: Table, source_name: str) -> Bools | None:
    """Tell for each row, by a column `directed`, by Gephi's `Type` or by the ends' names. None if nothing tells."""
    by_name = any(source in words_of(source_name) for source, _ in DIRECTED_ENDS)
    for name in filter(None, map(table.spelling, ("directed", "type"))):
        codes, spellings = cells.words(table.frame[name])
        words = [word.casefold() for word in spellings]
        if not any(words):
            continue
        if name == table.spelling("directed"):
            unknown = np.array([word not in {*IS_DIRECTED, ""} for word in words])[codes]
            if unknown.any():
                raise table.refuse(name, unknown, "is neither true nor false; correct it")
        elif not set(words) <= {*GEPHI_TYPES, ""}:
            continue
        return np.asarray(np.array([IS_DIRECTED.get(word, by_name) for word in words])[codes])
    return np.ones(len(table), bool) if by_name else None
