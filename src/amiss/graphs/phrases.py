"""The words of a graph's reason: its new labels, its unfamiliar nodes, and an edge too many."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Ints
from amiss.core.formatting import counted, listing
from amiss.graphs.accounts import Phrase
from amiss.graphs.colours import ROUNDS
from amiss.graphs.extras import Extra
from amiss.graphs.orientation import degrees_of
from amiss.graphs.vocabulary import Family, Labels
from amiss.items import molecules
from amiss.items.graphs import GraphBatch

MAX_NAMED = 3  # labels in a reason
MAX_PLACES = 4  # nodes or edges in a reason
MAX_ARCS = 2  # reversed edges in a reason, which take more room


class Graph(NamedTuple):
    """One graph of a batch. Its nodes are numbered from 0."""

    batch: GraphBatch
    row: int
    first_node: int  # among the batch's
    names: list[str]  # of its nodes
    labels: list[str]
    molecule: bytes | None

    @classmethod
    def of(cls, batch: GraphBatch, row: int) -> "Graph":
        names, labels = batch.nodes(row)
        molecule = None if batch.molecules is None else batch.molecules[row]
        return cls(batch, row, int(batch.shapes.node_starts[row]), names, labels, molecule)

    @property
    def is_molecule(self) -> bool:
        return self.molecule is not None


def describe_labels(graph: Graph, new: Labels, ions: dict[int, str]) -> Phrase:
    """A graph's new labels of one family, and where they stand. `ions` names the counter-ion of a node of the batch."""
    family = Family(new.families[0])
    tails = (new.tails - graph.first_node).tolist()
    heads = (new.heads - graph.first_node).tolist()
    if family == Family.ARC:
        return _reversed_edges(graph, tails, heads)
    if family == Family.DEGREES:
        return _reversed_degrees(graph, tails[0])
    if family in (Family.EDGE, Family.BOND):
        return _new_edge_labels(graph, tails, heads, new.codes.tolist())

    labels = [graph.labels[node] for node in tails]
    if family == Family.COUNTER_ION:
        noun = "counter-ion"
        labels = [ions[node] for node in new.tails.tolist()]
    elif family == Family.ATOM:
        noun = "atom type"
    elif graph.is_molecule:
        noun = "element"
        labels = [molecules.element_of(label) for label in labels]
    else:
        noun = "node label"
        labels = [_quoted(label) for label in labels]
    return Phrase(_unseen(noun, labels, [graph.names[node] for node in tails]), tails)


def describe_nodes(graph: Graph, order: Ints, unseen: Ints) -> Phrase:
    """The worst nodes; for a molecule, the fragment around the very worst.

    `order` ranks the nodes by blame, and `unseen` counts the rounds in which each one's colour is unseen.
    """
    most = int(unseen[order[0]])
    if most:
        word = "unfamiliar"
        worst = [int(node) for node in order if unseen[node] == most]
        radius = max(1, ROUNDS + 1 - most)  # the first round in which the colour is unseen
    else:
        word = "rare"
        worst = [int(order[0])]
        radius = 1
    places = listing([graph.names[node] for node in worst], MAX_PLACES)
    if graph.molecule is not None:
        return Phrase(f"{word} fragment {molecules.fragment(graph.molecule, worst, radius)} at {places}", worst)
    return Phrase(f"{word} around {'nodes' if len(worst) > 1 else 'node'} {places}", worst)


def describe_extra(graph: Graph, extra: Extra, nearest_id: str, is_directed: bool) -> str:
    """Such as `without auth → evil it is 100% like request7`."""
    arcs = graph.batch.arcs(graph.row).tolist() if is_directed else []
    edges = []
    for edge in extra.edges.tolist():
        joint = " → " if edge in arcs else "–"
        edges.append(joint.join(graph.names[end] for end in edge))
    which = f"any one of {listing(edges, MAX_PLACES)}" if len(edges) > 1 else edges[0]
    return f"without {which} it is {extra.similarity:.0%} like {nearest_id}"


def _reversed_edges(graph: Graph, tails: list[int], heads: list[int]) -> Phrase:
    pairs = list(zip(tails, heads, strict=True))
    by_label = dict.fromkeys(f"{graph.labels[tail]} → {graph.labels[head]}" for tail, head in pairs)
    by_name = [f"{graph.names[tail]} → {graph.names[head]}" for tail, head in pairs]
    text = f"{counted(len(pairs), 'reversed edge')}: {listing(by_label, MAX_NAMED)}, at {listing(by_name, MAX_ARCS)}"
    return Phrase(text, tails + heads)


def _reversed_degrees(graph: Graph, node: int) -> Phrase:
    into, out = degrees_of(graph.batch.shapes.take(np.array([graph.row])))
    text = f"node {graph.names[node]} has {into[node]} in and {out[node]} out, where normal nodes have the opposite"
    return Phrase(f"edges seem reversed: {text}", [node])


def _new_edge_labels(graph: Graph, tails: list[int], heads: list[int], codes: list[int]) -> Phrase:
    places = []
    labels = []
    for tail, head, code in zip(tails, heads, codes, strict=True):
        places.append(f"{graph.names[tail]}–{graph.names[head]}")
        label = graph.batch.edge_texts.get(code, "")
        if graph.is_molecule:
            elements = sorted(molecules.element_of(graph.labels[end]) for end in (tail, head))
            order = molecules.BONDS.get(label, f"order {label}")
            labels.append(f"{'–'.join(elements)} ({order})")
        else:
            labels.append(_quoted(label))
    noun = "bond" if graph.is_molecule else "edge label"
    return Phrase(_unseen(noun, labels, places), tails + heads)


def _unseen(noun: str, labels: list[str], places: list[str]) -> str:
    """Such as `unseen node label 'miner' at n3`."""
    distinct = dict.fromkeys(labels)
    if len(distinct) > 1:
        noun += "s"
    return f"unseen {noun} {listing(distinct, MAX_NAMED)} at {listing(places, MAX_PLACES)}"


def _quoted(label: str) -> str:
    return repr(label) if label else "(none)"
