"""The labels that the normal graphs have, and those of another graph that are new.

One new label among fifty nodes hardly moves a kernel, so it is looked up apart.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amiss.core.arrays import Bools, Ints
from amiss.core.storage.records import Record, Shape
from amiss.graphs.colours import GOLDEN, Hashes, places_in
from amiss.graphs.view import View, Viewed
from amiss.items import molecules
from amiss.items.graphs import IN, OUT, Codes, Directions, code_of

FAMILY_SHIFT = 61  # a key's top bits are its family
ARC_END_BITS = 30  # of each end's code, in the key of an arc
SHARED = -1  # in place of a label's owner: several graphs have it
# The elements that SMILES writes without brackets.
ORGANIC_SUBSET = np.array([code_of(element) for element in ("B", "C", "N", "O", "P", "S", "F", "Cl", "Br", "I")])
MIN_BACKWARDS = 5  # edges, where direction is only written: a random order reverses them all once in 32 times
BLOCK = 20_000  # graphs at a time


class Family(IntEnum):
    """A sort of label. Each has its own rate of new ones. A reason names the first that a graph has."""

    NODE = 0  # of an atom, its element
    ORGANIC = 1  # an element of `ORGANIC_SUBSET`: that iodine is new in a small set must not excuse tin
    COUNTER_ION = 2
    EDGE = 3
    ARC = 4  # the labels of an edge's source and target. It counts as new only if its reverse is known.
    DEGREES = 5  # of a graph that runs backwards. `Orientation` finds those, and no vocabulary holds them.
    ATOM = 6  # the element with its hydrogens and charge
    BOND = 7  # two elements and the order of their bond


class Labels(NamedTuple):
    """Where each label of a batch stands. A label of a node has it as both ends."""

    keys: Hashes
    tails: Ints  # among the batch's nodes
    heads: Ints
    codes: Codes  # of the label's own text; for an arc or a bond, of the edge's

    @classmethod
    def of_nodes(cls, family: Family, nodes: Ints, codes: Codes) -> "Labels":
        return cls(_keys(family, codes), nodes, nodes, codes)

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def families(self) -> Ints:
        return (self.keys >> FAMILY_SHIFT).astype(np.int64)

    def take(self, which: Bools | Ints) -> "Labels":
        return Labels(self.keys[which], self.tails[which], self.heads[which], self.codes[which])


class Vocabulary(Record):
    """Every label of the normal graphs. Their owners tell which labels would be new if a graph were held out."""

    keys: Annotated[Hashes, Shape("labels")]  # ascending
    owners: Annotated[Ints, Shape("labels")]  # the one indexed graph that has it, or `SHARED`

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.uint64), np.empty(0, np.int64))

    def added(self, viewed: Viewed, view: View, places: Ints) -> Self:
        """With the labels of more graphs, which have these `places` in the index."""
        blocks = [(self.keys, self.owners)]
        for start in range(0, len(places), BLOCK):
            part = viewed.part(start, min(start + BLOCK, len(places)))
            labels = labels_of(part, view)
            node_owners = np.repeat(places[start : start + BLOCK], part.batch.shapes.sizes)
            blocks.append(_sole_owners(labels.keys, node_owners[labels.tails]))
        keys, owners = _sole_owners(*map(np.concatenate, zip(*blocks, strict=True)))
        order = np.argsort(keys)
        return type(self)(keys[order], owners[order])

    def unseen(self, viewed: Viewed, view: View) -> Labels:
        """The labels of a batch that no normal graph has."""
        labels = labels_of(viewed, view)
        is_new = places_in(self.keys, labels.keys) < 0
        if view.direction == "ignored" or not is_new.any():
            return labels.take(is_new)
        arcs = np.flatnonzero(labels.families == Family.ARC)
        is_new[arcs] = self._are_reversed(labels.take(arcs), is_new[arcs], viewed, view)
        return labels.take(is_new)

    def _are_reversed(self, arcs: Labels, is_new: Bools, viewed: Viewed, view: View) -> Bools:
        """Which arcs are new, while their reverses are known.

        Where direction is only written, that counts only in a graph that has several such, and none the usual way.
        """
        reverses = places_in(self.keys, _reversed(arcs.keys))
        is_reversed = is_new & (reverses >= 0)
        if view.direction != "written":
            return is_reversed
        is_reversed &= self.owners[reverses] == SHARED
        is_forwards = ~is_new & (reverses < 0)
        rows = viewed.batch.shapes.graphs_of(arcs.tails)
        runs_backwards = (np.bincount(rows, is_reversed) >= MIN_BACKWARDS) & (np.bincount(rows, is_forwards) == 0)
        return np.asarray(is_reversed & runs_backwards[rows])

    def unseen_if_held_out(self, view: View, is_single: Bools) -> Bools:
        """(indexed graphs, families): whether a graph has a label that no other has, and `is_single` (no copy)."""
        families = (self.keys >> FAMILY_SHIFT).astype(np.int64)
        is_unique = self.owners != SHARED
        arcs = np.flatnonzero(families == Family.ARC)
        reverses = places_in(self.keys, _reversed(self.keys[arcs]))
        others_have_reverse = (reverses >= 0) & (self.owners[reverses] != self.owners[arcs])
        is_unique[arcs] &= others_have_reverse & (view.direction == "used")
        has_new = np.zeros((len(is_single), len(Family)), bool)
        has_new[self.owners[is_unique], families[is_unique]] = True
        return np.asarray(has_new & is_single[:, None])


def labels_of(viewed: Viewed, view: View) -> Labels:
    """The labels of the nodes and edges that are compared, and of each uncommon counter-ion with its elements."""
    shapes = viewed.batch.shapes
    is_compared = viewed.is_compared
    tails, heads = shapes.ends()
    nodes = np.arange(len(shapes.node_codes))
    chosen = np.flatnonzero(tails <= heads)  # each edge once
    if is_compared is not None:
        nodes = nodes[is_compared]
        chosen = chosen[is_compared[tails[chosen]] & is_compared[heads[chosen]]]
    codes = shapes.edge_codes[chosen]
    edges = Labels(_keys(Family.EDGE, codes), tails[chosen], heads[chosen], codes)
    parts = [edges]
    if view.direction != "ignored" and shapes.directions is not None:
        parts += _arcs(edges, shapes.directions[chosen], shapes.node_codes)
    if viewed.batch.molecules is None:
        return Labels.joined([*parts, Labels.of_nodes(Family.NODE, nodes, shapes.node_codes[nodes])])
    return Labels.joined([*parts, *_chemical_labels(viewed, nodes, edges)])


def _arcs(edges: Labels, directions: Directions, node_codes: Codes) -> Iterator[Labels]:
    """The `ARC` label of each edge, from its source to its target. An edge that goes both ways gives two."""
    for way, turned in ((OUT, edges), (IN, edges._replace(tails=edges.heads, heads=edges.tails))):
        arcs = turned.take((directions & way) > 0)
        yield arcs._replace(keys=_arc_keys(node_codes[arcs.tails], node_codes[arcs.heads]))


def _chemical_labels(viewed: Viewed, nodes: Ints, edges: Labels) -> Iterator[Labels]:
    """The labels of the nodes, in a batch of which some or all are molecules."""
    batch = viewed.batch
    codes = viewed.batch.shapes.node_codes
    assert batch.molecules is not None
    is_atom = np.repeat(pd.notna(batch.molecules), batch.shapes.sizes)
    elements = np.where(is_atom, _element_codes(codes, batch.node_texts), codes)
    bonds = edges.take(is_atom[edges.tails])
    pairs = (elements[bonds.tails].astype(np.uint64) + elements[bonds.heads]) * GOLDEN + bonds.codes
    yield bonds._replace(keys=_keys(Family.BOND, pairs))

    has_bond = np.zeros(len(codes), bool)  # water and methane are merely tiny, though no larger molecule has an OH2
    has_bond[bonds.tails] = has_bond[bonds.heads] = True
    yield Labels.of_nodes(Family.ATOM, np.flatnonzero(has_bond), codes[has_bond])

    ions = viewed.counter_ions
    if ions:
        atoms = np.concatenate([ion.nodes for ion in ions])
        names = [code_of(ion.name) for ion in ions for _ in ion.nodes]
        yield Labels.of_nodes(Family.COUNTER_ION, atoms, np.array(names, np.uint32))
        nodes = np.union1d(nodes, atoms)
    is_organic = is_atom[nodes] & (elements[nodes, None] == ORGANIC_SUBSET).any(axis=1)
    for family, chosen in ((Family.ORGANIC, nodes[is_organic]), (Family.NODE, nodes[~is_organic])):
        yield Labels.of_nodes(family, chosen, elements[chosen])


def _keys(family: Family, values: NDArray[np.unsignedinteger]) -> Hashes:
    """Put the family in the top bits of each value."""
    return values.astype(np.uint64) & np.uint64(2**FAMILY_SHIFT - 1) | np.uint64(family << FAMILY_SHIFT)


def _arc_keys(sources: NDArray[np.unsignedinteger], targets: NDArray[np.unsignedinteger]) -> Hashes:
    """The low bits of both ends' codes side by side, so that a key gives its reverse."""
    mask = 2**ARC_END_BITS - 1
    return _keys(Family.ARC, (sources.astype(np.uint64) & mask) << ARC_END_BITS | targets & mask)


def _reversed(arcs: Hashes) -> Hashes:
    return _arc_keys(arcs, arcs >> np.uint64(ARC_END_BITS))


def _element_codes(codes: Codes, texts: dict[int, str]) -> Codes:
    """The code of each atom's element, without its hydrogens and charge."""
    places, distinct = pd.factorize(codes)
    elements = [code_of(molecules.element_of(texts.get(code, ""))) for code in distinct.tolist()]
    return np.asarray(np.array(elements, np.uint32)[places])


def _sole_owners(keys: Hashes, owners: Ints) -> tuple[Hashes, Ints]:
    """The distinct keys; and for each its owner, or `SHARED` if it has several."""
    places, distinct = pd.factorize(keys)
    sole = np.empty(len(distinct), np.int64)
    sole[places] = owners
    sole[places[sole[places] != owners]] = SHARED
    return distinct, sole
