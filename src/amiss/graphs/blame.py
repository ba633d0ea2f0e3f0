"""Explain a graph by its new labels, its size or its unseen subtrees, and by the most similar normal graph."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.formatting import counted
from amiss.graphs.accounts import Account, Part, Phrase
from amiss.graphs.colours import ROUNDS, colours_of
from amiss.graphs.extras import extra_of
from amiss.graphs.index import GraphIndex
from amiss.graphs.phrases import Graph, describe_extra, describe_labels, describe_nodes
from amiss.graphs.size import OddSize
from amiss.graphs.view import Viewed
from amiss.graphs.vocabulary import Family, Labels

NO_NODES = "(no nodes)"
SIZE = "(size)"
EMPTY_REASON = "a graph without nodes"
BLAME_BASE = 4.0  # each round in which a node's colour is unseen multiplies its blame by this
NEW_LABEL_BLAME = BLAME_BASE ** (ROUNDS + 3)  # four times what colours can give a node
REVERSED_GAIN = 1.5  # how many times as similar to a normal graph one must be when turned round, to be called reversed


class Likeness(NamedTuple):
    """What a reason says of the most similar normal graph."""

    text: str
    similarity: float  # the highest that the text gives


def accounts_of(
    viewed: Viewed,
    index: GraphIndex,
    new: Labels | None = None,
    is_directed: bool = False,
    sizes: Sequence[OddSize | None] | None = None,
) -> Iterator[Account]:
    """An account of each graph's structure: its `new` labels, its unusual size, and its unseen subtrees."""
    all_unseen, all_blame = _colour_blame(viewed, index)
    starts = viewed.batch.shapes.node_starts
    ions = {node: name for name, nodes in viewed.counter_ions for node in nodes}
    labels_by_graph = _labels_to_name(new, starts)

    for row, likeness in enumerate(_likenesses(viewed, index, is_directed)):
        graph = Graph.of(viewed.batch, row)
        if not graph.names:
            yield Account([Phrase(EMPTY_REASON, [])], [Part(NO_NODES, "", None, 1.0)])
            continue
        unseen = all_unseen[starts[row] : starts[row + 1]]
        blame = all_blame[starts[row] : starts[row + 1]]
        labels = labels_by_graph[row]
        closing = likeness.text
        if labels is not None:
            blame[np.union1d(labels.tails, labels.heads) - graph.first_node] += NEW_LABEL_BLAME
        elif unseen.any() and not graph.is_molecule:
            extra = extra_of(viewed.shapes.take(np.array([row])), unseen, blame, likeness.similarity, index)
            if extra is not None:
                # Its nodes are as unfamiliar as the worst that it has made so, and come before them.
                unseen[extra.nodes] = unseen.max()
                blame[extra.nodes] += blame.max()
                closing += f", but {describe_extra(graph, extra, index.ids[extra.nearest], is_directed)}"

        account = _account_of_nodes(graph, unseen, blame, labels, ions)
        size = None if sizes is None else sizes[row]
        if size is not None:
            of_size = _account_of_size(size, graph.is_molecule)
            is_cause = size.is_extreme and labels is None
            account = of_size.joined(account) if is_cause else account.adding(of_size.phrases)
        yield account.adding([Phrase(closing, [])])


def _account_of_nodes(
    graph: Graph, unseen: Ints, blame: Floats, labels: Labels | None, ions: dict[int, str]
) -> Account:
    """Share the blame among a graph's nodes, and name its new labels, its worst nodes, or both."""
    order = np.argsort(-blame, kind="stable")
    phrases = []
    if labels is not None:
        phrases.append(describe_labels(graph, labels, ions))
    if labels is None or _needs_context(labels):
        phrases.append(describe_nodes(graph, order, unseen))
    shares = (blame / blame.sum()).tolist()
    parts = [Part(graph.names[node], graph.labels[node], None, shares[node]) for node in order.tolist()]
    return Account(phrases, parts)


def _account_of_size(size: OddSize, is_molecule: bool) -> Account:
    """Such as `unusual size: 90 nodes (usually 8 to 15) and 89 edges (usually 7 to 14)`."""
    nouns = ("atom", "bond") if is_molecule else ("node", "edge")
    counts = []
    ranges = []
    for at in np.flatnonzero(size.is_outside):
        counts.append(counted(int(size.counts[at]), nouns[at]))
        low = f"{size.low[at]:,.0f}"
        high = f"{size.high[at]:,.0f}"
        ranges.append(low if low == high else f"{low} to {high}")
    text = " and ".join(f"{count} (usually {usual})" for count, usual in zip(counts, ranges, strict=True))
    return Account([Phrase(f"unusual size: {text}", [])], [Part(SIZE, counts[0], ranges[0], 1.0)])


def _labels_to_name(new: Labels | None, node_starts: Ints) -> list[Labels | None]:
    """For each graph, its new labels of the first family that has any.

    A new element brings new atom types and bonds too, which would add nothing to a reason.
    """
    by_graph: list[Labels | None] = [None] * (len(node_starts) - 1)
    if new is None:
        return by_graph
    new = new.take(np.argsort(new.tails, kind="stable"))
    bounds = np.searchsorted(new.tails, node_starts)
    for row in np.flatnonzero(np.diff(bounds)):
        labels = new.take(np.arange(bounds[row], bounds[row + 1]))
        by_graph[row] = labels.take(labels.families == labels.families.min())
    return by_graph


def _needs_context(labels: Labels) -> bool:
    """An atom type, a bond or a missing label says little without what lies around it."""
    family = labels.families[0]
    return family in (Family.ATOM, Family.BOND) or (family == Family.NODE and not labels.codes.any())


def _colour_blame(viewed: Viewed, index: GraphIndex) -> tuple[Ints, Floats]:
    """For each node, the rounds in which its colour is unseen; and its blame, in which rarity breaks the ties.

    A node that is not compared, as in a common counter-ion, gets 0 for both.
    """
    frequencies = index.frequencies(colours_of(viewed.shapes, ROUNDS, edge_labels=True))
    surprise = -np.log((frequencies + 0.5) / (len(index) + 1)).mean(axis=1)
    rarity = surprise / np.log(2 * len(index) + 3)  # under 1, so it never outweighs a round
    count = len(viewed.batch.shapes.node_codes)
    compared = slice(None) if viewed.is_compared is None else viewed.is_compared
    unseen = np.zeros(count, np.int64)
    unseen[compared] = (frequencies == 0).sum(axis=1)
    blame = np.zeros(count)
    blame[compared] = BLAME_BASE ** (unseen[compared] + rarity)
    return unseen, blame


def _likenesses(viewed: Viewed, index: GraphIndex, is_directed: bool) -> list[Likeness]:
    """Name each graph's most similar normal one, and say so if direction is what differs."""
    shapes = viewed.shapes
    nearest, similarities = index.most_similar(shapes)
    texts = [f"most like {index.ids[at]} ({alike:.0%} alike)" for at, alike in zip(nearest, similarities, strict=True)]
    if is_directed and shapes.directions is None:
        has_edges = np.diff(shapes.edge_starts[shapes.node_starts]) > 0
        for row in np.flatnonzero(has_edges):
            texts[row] = f"its edges have no direction, unlike those of training; {texts[row]}"
    elif is_directed:
        nearest, if_reversed = index.most_similar(shapes.reversed())
        for row in np.flatnonzero(if_reversed > REVERSED_GAIN * similarities):
            texts[row] += f", but with every edge reversed it is {if_reversed[row]:.0%} like {index.ids[nearest[row]]}"
            similarities[row] = if_reversed[row]
    return list(map(Likeness, texts, similarities.tolist()))
