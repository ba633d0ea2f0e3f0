"""The kind `graphs`: an item is a whole graph, which a reader made or a column of SMILES spells."""

import re
from dataclasses import replace
from typing import Unpack

import numpy as np

from amiss.detector import Items
from amiss.drift.traits import Points, Traits
from amiss.errors import AmissError, log
from amiss.graphs.kernels import wl_features
from amiss.graphs.view import View
from amiss.io.formats import networks
from amiss.io.formats.graphs import from_smiles
from amiss.io.options import ReadKeywords
from amiss.io.source import Source
from amiss.io.table import Table, plain_name
from amiss.io.values import cells
from amiss.io.values.times import Times
from amiss.items.graphs import GraphBatch
from amiss.schema.columns import Candidates, ColumnChoices, is_id
from amiss.schema.infer import read_and_infer
from amiss.schema.kinds import Kind
from amiss.schema.schema import Schema

SMILES = "smiles"


class GraphsKind(Kind):
    name = "graphs"
    noun = "graph"
    method_for_large_data = "neighbors"
    content = "graphs"

    def recognises(self, columns: Candidates) -> bool:
        return any(map(_is_smiles, columns.usable))

    def choose_columns(self, columns: Candidates) -> Schema:
        table = columns.table
        used = []
        if table.graphs is None:
            used = list(filter(_is_smiles, columns.usable))[:1] or columns.usable
            if len(used) != 1 or cells.holds_numbers(table.frame[used[0]]):
                raise _no_graphs(table, "name the SMILES with --columns")
        ids = [name for name in columns.free if _names_graphs(name, table)]
        return columns.using(used, ids, "not a graph")

    def find_columns(self, table: Table, schema: Schema) -> tuple[Table, list[str]]:
        """Graphs may come whole at one time, and as SMILES at another."""
        name = _smiles_column(schema)
        if table.graphs is not None:
            return table, []
        if table.named and table.spelling(name):
            return table, [name]
        candidates = _may_hold_smiles(table, schema)
        if len(candidates) == 1:
            return table.renamed({candidates[0]: name}), [name]
        if not schema.columns and networks.may_hold_edges(table):
            raise _no_graphs(table, f"name their column {SMILES}")
        return table, [name]

    def items(self, table: Table, schema: Schema, times: Times | None) -> GraphBatch:
        if table.graphs is not None:
            return table.graphs
        graphs = from_smiles(table, _smiles_column(schema))
        for name in (*schema.ids_in(table), "name"):
            if name in table.frame:
                return replace(graphs, ids=table.frame[name].to_numpy())
        return replace(graphs, ids=np.array([f"row {row}" for row in table.positions()], dtype=object))

    def bare_item(self, item: object, schema: Schema) -> tuple[GraphBatch, dict[str, object]] | None:
        if not hasattr(item, "is_directed"):  # as a networkx graph has
            return None
        graph = networks.from_networkx([item])
        if self.unreadable(graph):
            return None
        if "graph" in schema.ids or schema.is_new_id("graph"):
            return graph, {"graph": graph.ids[0]}
        return graph, {}

    def traits(self, items: Items) -> Traits:
        """Without direction, which depends on the form of the input: the same graphs would seem to have drifted."""
        assert isinstance(items, GraphBatch)
        counts, colours = wl_features(View("ignored", parents=True).of(items).shapes, rounds=1, edge_labels=True)
        points = Points.of_sparse(np.sqrt(counts.data), colours[counts.indices], counts.indptr)
        ids = items.ids
        nodes = counts.sum(axis=1) / 2  # each has two colours
        return Traits.of(points._replace(example=lambda row: str(ids[row])), nodes=nodes)

    def unreadable(self, items: Items) -> dict[int, str]:
        assert isinstance(items, GraphBatch)
        problems = () if items.problems is None else items.problems
        return {row: str(problem) for row, problem in enumerate(problems) if problem is not None}


def _no_graphs(table: Table, for_molecules: str) -> AmissError:
    return AmissError(
        f"{table.name} has no column named smiles, nor graph, source and target; if its rows are edges, "
        f"{networks.how_to_name_edges(table)}; if they are molecules, {for_molecules}"
    )


def _smiles_column(schema: Schema) -> str:
    return schema.columns[0].name if schema.columns else SMILES


def _may_hold_smiles(table: Table, schema: Schema) -> list[str]:
    """The unknown columns of text that could be the SMILES under another name: by that name, or else as no ids."""
    texts = [name for name in schema.unknown_columns(table) if not cells.holds_numbers(table.frame[name])]
    by_name = [name for name in texts if SMILES in plain_name(name)]
    return by_name or [name for name in texts if len(texts) == 1 or not schema.is_new_id(name)]


def _names_graphs(name: str, table: Table) -> bool:
    """Whether a column holds ids, which a result carries along."""
    if plain_name(name) in ("graph", "name"):
        return True
    return name != "class" and is_id(name, table.frame, ())


def _is_smiles(name: str) -> bool:
    return bool({SMILES, "cxsmiles"} & {*re.split(r"[\W_]", plain_name(name))})


def read_graphs(source: object, **form: Unpack[ReadKeywords]) -> GraphBatch:
    """Read whole graphs, for the kernels in `amiss.graphs` or for `fit`.

    Args:
        source: A TU folder or zip, SMILES, SDF, GraphML, a table of edges, networkx graphs, adjacency matrices or
            RDKit molecules.
        form: What a file leaves ambiguous, such as its `encoding`.

    Returns:
        The graphs. A record that cannot be read keeps its place, as an empty graph with its reason in `problems`.
        `labels` holds the graphs' classes: the source's own, a label column, or a table's one two-valued column.

    Examples:
        >>> import amiss
        >>> graphs = amiss.read_graphs({"graph": ["a", "a", "b"], "source": [1, 2, 1], "target": [2, 3, 2]})
        >>> list(graphs.ids)
        ['a', 'b']
    """
    table, schema = read_and_infer(Source.of(source, form), ColumnChoices("graphs"))
    batch = schema.apply(table)
    if batch.unreadable:
        log.warning(f"Could not read {batch.unreadable_places()}.")
    graphs = batch.items
    assert isinstance(graphs, GraphBatch)
    label = schema.label or _only_two_valued(table, schema)
    if label is None or graphs.labels is not None:
        return graphs
    return replace(graphs, labels=table.frame[label].to_numpy())


def _only_two_valued(table: Table, schema: Schema) -> str | None:
    """The one unused column that has two values, which is then taken for the graphs' classes."""
    names = [name for name in schema.left_out if cells.hashable(table.frame[name]).nunique() == 2]
    return names[0] if len(names) == 1 else None
