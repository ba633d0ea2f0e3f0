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
        table, used = columns.table, []
        if table.graphs is None:
            used = list(filter(_is_smiles, columns.usable))[:1] or columns.usable
            if len(used) != 1 or cells.holds_numbers(table.frame[used[0]]):
                raise _no_graphs(table, "name the SMILES with --columns")
        named = {name for name in columns.free if plain_name(name) in ("graph", "name")}
        ids = [name for name in columns.free if name in named or (name != "class" and is_id(name, table.frame, ()))]
        return columns.using(used, ids, "not a graph")

    def find_columns(self, table: Table, schema: Schema) -> tuple[Table, list[str]]:
        """Graphs may come whole at one time, and as SMILES at another."""
        name = schema.columns[0].name if schema.columns else SMILES
        if table.graphs is not None or (table.named and table.spelling(name)):
            return table, [name] if table.graphs is None else []
        spare = [each for each in schema.unknown_columns(table) if not cells.holds_numbers(table.frame[each])]
        found = [each for each in spare if SMILES in plain_name(each)]
        found = found or [each for each in spare if len(spare) == 1 or not schema.is_new_id(each)]
        if len(found) != 1 and not schema.columns and networks.may_hold_edges(table):
            raise _no_graphs(table, f"name their column {SMILES}")
        return table.renamed({found[0]: name}) if len(found) == 1 else table, [name]

    def items(self, table: Table, schema: Schema, times: Times | None) -> GraphBatch:
        if table.graphs is not None:
            return table.graphs
        ids = next(
            (table.frame[name].to_numpy() for name in (*schema.ids_in(table), "name") if name in table.frame), None
        )
        rows = np.array([f"row {row}" for row in table.positions()], dtype=object)
        graphs = from_smiles(table, schema.columns[0].name if schema.columns else SMILES)
        return replace(graphs, ids=rows if ids is None else ids)

    def bare_item(self, item: object, schema: Schema) -> tuple[GraphBatch, dict[str, object]] | None:
        if not hasattr(item, "is_directed") or self.unreadable(graph := networks.from_networkx([item])):
            return None
        return graph, {"graph": graph.ids[0]} if "graph" in schema.ids or schema.is_new_id("graph") else {}

    def traits(self, items: Items) -> Traits:
        """Without direction, which depends on the form of the input: the same graphs would seem to have drifted."""
        assert isinstance(items, GraphBatch)
        counts, colours = wl_features(View("ignored", parents=True).of(items).shapes, rounds=1, edge_labels=True)
        points = Points.of_sparse(np.sqrt(counts.data), colours[counts.indices], counts.indptr)
        ids = items.ids
        return Traits.of(points._replace(example=lambda row: str(ids[row])), nodes=counts.sum(axis=1) / 2)

    def unreadable(self, items: Items) -> dict[int, str]:
        assert isinstance(items, GraphBatch)
        problems = () if items.problems is None else items.problems
        return {row: str(problem) for row, problem in enumerate(problems) if problem is not None}


def _no_graphs(table: Table, for_molecules: str) -> AmissError:
    return AmissError(
        f"{table.name} has no column named smiles, nor graph, source and target; if its rows are edges, "
        f"{networks.how_to_name_edges(table)}; if they are molecules, {for_molecules}"
    )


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
    two_valued = [name for name in schema.left_out if cells.hashable(table.frame[name]).nunique() == 2]
    label, graphs = schema.label or (two_valued[0] if len(two_valued) == 1 else None), batch.items
    assert isinstance(graphs, GraphBatch)
    return (
        graphs if label is None or graphs.labels is not None else replace(graphs, labels=table.frame[label].to_numpy())
    )
