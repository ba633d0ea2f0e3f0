"""Explain a graph by its new labels, its size or its unseen subtrees, and by the most similar normal graph."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.formatting import counted, listing
from amiss.detector import Explanation, Parts
from amiss.graphs.colours import ROUNDS, colours_of
from amiss.graphs.extras import Extra, extra_of
from amiss.graphs.index import GraphIndex, query_of
from amiss.graphs.orientation import degrees_of
from amiss.graphs.size import OddSize
from amiss.graphs.view import Viewed
from amiss.graphs.vocabulary import Family, Labels
from amiss.items import molecules
from amiss.items.graphs import GraphBatch

NO_NODES = "(no nodes)"
SIZE = "(size)"
EMPTY_REASON = "a graph without nodes"
NEW_LABEL_BLAME = 4.0 ** (ROUNDS + 3)  # four times what colours can give a node
REVERSED_GAIN = 1.5  # how many times as similar to a normal graph one must be when turned round, to be called reversed
MAX_NAMED = 3  # labels in a reason
MAX_PLACES, MAX_ARCS = 4, 2  # nodes or edges that it names


class Phrase(NamedTuple):
    text: str
    nodes: list[int]  # that it names or counts


class Part(NamedTuple):
    """What a share of the blame goes to: a node, an edge, or the graph's size."""

    name: str
    value: object
    expected: object
    share: float


class Account(NamedTuple):
    """Why one graph is odd. The first part is the cause, and the parts' shares add up to 1."""

    phrases: list[Phrase]
    parts: list[Part]

    def joined(self, other: "Account") -> "Account":
        """This account and then the other. They get half the blame each, or the other less, so that the cause stays."""
        share = min(0.5, self.parts[0].share / (self.parts[0].share + other.parts[0].share))
        own = [part._replace(share=part.share * (1 - share)) for part in self.parts]
        others = [part._replace(share=part.share * share) for part in other.parts]
        parts = sorted(own[1:] + others, key=lambda part: -part.share)
        return Account(self.phrases + other.phrases, [own[0], *parts])


def explanation_of(accounts: Sequence[Account]) -> Explanation:
    causes = [account.parts[0].name for account in accounts]
    reasons = ["; ".join(phrase.text for phrase in account.phrases) for account in accounts]
    named = [list(dict.fromkeys(node for each in account.phrases for node in each.nodes)) for account in accounts]
    parts = [part for account in accounts for part in account.parts]
    blamed = Parts(
        item=np.repeat(np.arange(len(accounts)), [len(account.parts) for account in accounts]),
        part=[part.name for part in parts],
        value=[part.value for part in parts],
        expected=[part.expected for part in parts],
        share=np.array([part.share for part in parts]),
    )
    return Explanation(causes, reasons, blamed, named=named)


def accounts_of(
    viewed: Viewed,
    index: GraphIndex,
    new: Labels | None = None,
    is_directed: bool = False,
    sizes: Sequence[OddSize | None] | None = None,
) -> Iterator[Account]:
    """An account of each graph's structure: its `new` labels, its unusual size, and its unseen subtrees."""
    batch, (unseen, blame) = viewed.batch, _colour_blame(viewed, index)
    starts, ions = batch.shapes.node_starts, {node: name for name, nodes in viewed.counter_ions for node in nodes}
    if new is not None:
        new = new.take(np.argsort(new.tails, kind="stable"))
        bounds = np.searchsorted(new.tails, starts)

    for row, (like, similarity) in enumerate(zip(*_likenesses(viewed, index, is_directed), strict=True)):
        own, (names, labels) = slice(*starts[row : row + 2]), batch.nodes(row)
        if not names:
            yield Account([Phrase(EMPTY_REASON, [])], [Part(NO_NODES, "", None, 1.0)])
            continue
        is_molecule = batch.molecules is not None and batch.molecules[row] is not None
        named = None if new is None else _first_family(new.take(np.arange(*bounds[row : row + 2])))
        if named is not None:
            blame[np.union1d(named.tails, named.heads)] += NEW_LABEL_BLAME
        elif unseen[own].any() and not is_molecule:
            graph = viewed.shapes.take(np.array([row]))
            if extra := extra_of(graph, unseen[own], blame[own], similarity, index):
                # Its nodes are as unfamiliar as the worst that it has made so, and come before them.
                unseen[own][extra.nodes] = unseen[own].max()
                blame[own][extra.nodes] += blame[own].max()
                like += f", but {_describe_extra(extra, batch, row, index, is_directed)}"
        order, phrases = np.argsort(-blame[own], kind="stable"), []
        if named is not None:
            phrases.append(_describe_labels(batch, row, named, ions))
        if named is None or _needs_context(named):
            phrases.append(_describe_nodes(batch, row, order, unseen[own]))
        shares = (blame[own] / blame[own].sum()).tolist()
        account = Account(phrases, [Part(names[node], labels[node], None, shares[node]) for node in order.tolist()])
        if sizes is not None and (size := sizes[row]) is not None:
            of_size = _account_of_size(size, is_molecule)
            if size.is_extreme and named is None:
                account = of_size.joined(account)
            else:
                account = account._replace(phrases=phrases + of_size.phrases)
        yield account._replace(phrases=[*account.phrases, Phrase(like, [])])


def _account_of_size(size: OddSize, is_molecule: bool) -> Account:
    """Such as `unusual size: 90 nodes (usually 8 to 15) and 89 edges (usually 7 to 14)`."""
    nouns = ("atom", "bond") if is_molecule else ("node", "edge")
    counts, ranges = [], []
    for at in np.flatnonzero(size.is_outside):
        counts.append(counted(int(size.counts[at]), nouns[at]))
        ranges.append(" to ".join(dict.fromkeys(f"{end[at]:,.0f}" for end in (size.low, size.high))))
    text = " and ".join(f"{count} (usually {usual})" for count, usual in zip(counts, ranges, strict=True))
    return Account([Phrase(f"unusual size: {text}", [])], [Part(SIZE, counts[0], ranges[0], 1.0)])


def _first_family(labels: Labels) -> Labels | None:
    """A new element brings new atom types and bonds too, which would add nothing to a reason."""
    return labels.take(labels.families == labels.families.min()) if len(labels.keys) else None


def _needs_context(labels: Labels) -> bool:
    """An atom type, a bond or a missing label says little without what lies around it."""
    family = labels.families[0]
    return family in (Family.ATOM, Family.BOND) or (family == Family.NODE and not labels.codes.any())


def _colour_blame(viewed: Viewed, index: GraphIndex) -> tuple[Ints, Floats]:
    """For each node, the rounds in which its colour is unseen; and its blame, in which rarity breaks the ties."""
    frequencies = index.frequencies(colours_of(viewed.shapes, ROUNDS, edge_labels=True))
    count, compared = len(viewed.batch.shapes.node_codes), ... if viewed.is_compared is None else viewed.is_compared
    unseen, blame = np.zeros(count, np.int64), np.zeros(count)
    rarity = -np.log((frequencies + 0.5) / (len(index) + 1)).mean(axis=1)
    unseen[compared] = (frequencies == 0).sum(axis=1)
    blame[compared] = 4.0 ** (unseen[compared] + rarity / np.log(2 * len(index) + 3))
    return unseen, blame


def _likenesses(viewed: Viewed, index: GraphIndex, is_directed: bool) -> tuple[list[str], Floats]:
    """For each graph, a phrase on the most similar normal one; and the highest similarity that the phrase gives.

    It says so if direction is what differs.
    """
    shapes = viewed.shapes
    which, found = index.nearest(*query_of(shapes), 1)
    nearest, similarities = which[:, 0], found[:, 0]
    phrases = [
        f"most like {index.ids[at]} ({alike:.0%} alike)" for at, alike in zip(nearest, similarities, strict=True)
    ]
    if not is_directed:
        return phrases, similarities
    if shapes.directions is None:
        has_edges = np.diff(shapes.edge_starts[shapes.node_starts]) > 0
        note = "its edges have no direction, unlike those of training; "
        return [note + phrase if has else phrase for phrase, has in zip(phrases, has_edges, strict=True)], similarities
    which, found = index.nearest(*query_of(shapes.reversed()), 1)
    nearest, turned = which[:, 0], found[:, 0]
    for row in np.flatnonzero(turned > REVERSED_GAIN * similarities):
        phrases[row] += f", but with every edge reversed it is {turned[row]:.0%} like {index.ids[nearest[row]]}"
        similarities[row] = turned[row]
    return phrases, similarities


def _describe_extra(extra: Extra, batch: GraphBatch, row: int, index: GraphIndex, is_directed: bool) -> str:
    names, arcs = batch.nodes(row)[0], batch.arcs(row).tolist() if is_directed else []
    edges = [(" → " if edge in arcs else "–").join(names[end] for end in edge) for edge in extra.edges.tolist()]
    which = f"any one of {listing(edges, MAX_PLACES)}" if edges[1:] else edges[0]
    return f"without {which} it is {extra.similarity:.0%} like {index.ids[extra.nearest]}"


def _describe_labels(batch: GraphBatch, row: int, new: Labels, ions: dict[int, str]) -> Phrase:
    """A graph's new labels of one family, and where they stand."""
    (names, texts), first, family = batch.nodes(row), batch.shapes.node_starts[row], Family(new.families[0])
    tails, heads = (new.tails - first).tolist(), (new.heads - first).tolist()
    is_molecule = batch.molecules is not None and batch.molecules[row] is not None
    bases = list(map(molecules.element_of, texts)) if is_molecule else texts
    edges = [batch.edge_texts.get(code, "") for code in new.codes.tolist()]
    pairs, places = list(zip(tails, heads, strict=True)), [names[tail] for tail in tails]

    if family == Family.ARC:
        arcs = dict.fromkeys(f"{texts[tail]} → {texts[head]}" for tail, head in pairs)
        where = listing([f"{names[tail]} → {names[head]}" for tail, head in pairs], MAX_ARCS)
        text = f"{counted(len(pairs), 'reversed edge')}: {listing(arcs, MAX_NAMED)}, at {where}"
        return Phrase(text, [*tails, *heads])
    if family == Family.DEGREES:
        into, out = (each[tails[0]] for each in degrees_of(batch.shapes.take(np.array([row]))))
        text = f"node {places[0]} has {into} in and {out} out, where normal nodes have the opposite"
        return Phrase(f"edges seem reversed: {text}", tails[:1])
    nodes = tails
    if family in (Family.EDGE, Family.BOND):
        places = [f"{names[tail]}–{names[head]}" for tail, head in pairs]
        noun, labels, nodes = "edge label", list(map(_quoted, edges)), nodes + heads
        if is_molecule:
            ends = ["–".join(sorted((bases[tail], bases[head]))) for tail, head in pairs]
            orders = [molecules.BONDS.get(edge, f"order {edge}") for edge in edges]
            noun, labels = "bond", [f"{end} ({order})" for end, order in zip(ends, orders, strict=True)]
    elif family == Family.COUNTER_ION:
        noun, labels = "counter-ion", [ions[first + tail] for tail in tails]
    elif family == Family.ATOM:
        noun, labels = "atom type", [texts[tail] for tail in tails]
    elif is_molecule:
        noun, labels = "element", [bases[tail] for tail in tails]
    else:
        noun, labels = "node label", [_quoted(texts[tail]) for tail in tails]
    distinct = dict.fromkeys(labels)
    what = f"{noun if len(distinct) == 1 else f'{noun}s'} {listing(distinct, MAX_NAMED)}"
    return Phrase(f"unseen {what} at {listing(places, MAX_PLACES)}", nodes)


def _quoted(label: str) -> str:
    return repr(label) if label else "(none)"


def _describe_nodes(batch: GraphBatch, row: int, order: Ints, unseen: Ints) -> Phrase:
    """The worst nodes; for a molecule, the fragment around the very worst."""
    most, names = int(unseen[order[0]]), batch.nodes(row)[0]
    worst = [int(node) for node in order if unseen[node] == most] if most else order[:1].tolist()
    word, nodes = "unfamiliar" if most else "rare", listing([names[node] for node in worst], MAX_PLACES)
    if batch.molecules is None or batch.molecules[row] is None:
        return Phrase(f"{word} around {'nodes' if len(worst) > 1 else 'node'} {nodes}", worst)
    radius = ROUNDS + 1 - most if most else 1
    fragment = molecules.fragment(batch.molecules[row], worst, max(1, radius))
    return Phrase(f"{word} fragment {fragment} at {nodes}", worst)
