"""What of a graph a detector judges: with or without direction and weights, and a salt whole or as its parent."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Ints
from amiss.core.options import check_flag
from amiss.core.storage.records import Record
from amiss.errors import AmissError
from amiss.graphs import salts
from amiss.items.graphs import AS_WRITTEN, BOTH_WAYS, OUT, GraphBatch, Shapes, code_of

MIN_ONE_WAY = 0.99  # of the edges between unlike labels, for their written order to be more than chance
MIN_COPIES = 10  # of the edges from one label to another, for that pair to show a habit

# Training had no weights; the user declined them; an edge has one weight; or each of its ways has its own.
WeightUse = Literal["absent", "ignored", "undirected", "directed"]


class CounterIon(NamedTuple):
    name: str
    nodes: Ints  # among the batch's


class Viewed(NamedTuple):
    """A batch as a detector sees it."""

    batch: GraphBatch  # a salt still has all its atoms, but neutral
    shapes: Shapes  # what is compared with the normal graphs
    is_compared: Bools | None = None  # for each of the batch's nodes, whether `shapes` has it; None if it has all
    counter_ions: tuple[CounterIon, ...] = ()  # except the common ones

    def part(self, start: int, stop: int) -> "Viewed":
        """The graphs at these positions."""
        if stop - start == len(self.batch):
            return self
        rows, (first, last) = np.arange(start, stop), self.batch.shapes.node_starts[[start, stop]]
        batch = self.batch[rows]
        ions = (CounterIon(name, nodes - first) for name, nodes in self.counter_ions if first <= nodes[0] < last)
        is_compared = None if self.is_compared is None else self.is_compared[first:last]
        shapes = batch.shapes if self.shapes is self.batch.shapes else self.shapes.take(rows)
        return Viewed(batch, shapes, is_compared, tuple(ions))


class View(Record):
    """`fit` decides it, and it holds for all later input.

    A direction that is `used` is part of each colour. `written` means that edges are undirected, but that training
    wrote their ends in a steady order: then only a graph that is written backwards as a whole is amiss.
    """

    direction: Literal["ignored", "written", "used"] = "ignored"
    parents: bool = False  # whether a salt is judged as its neutral parent
    are_molecules: bool = False
    weights: WeightUse = "absent"

    @classmethod
    def fit(cls, batch: GraphBatch, directed: bool | None, parent: bool, weighted: bool | None) -> Self:
        directed, parent = None if directed is None else check_flag("directed", directed), check_flag("parent", parent)
        if directed and batch.shapes.directions is None:
            raise AmissError("these graphs have no directed edges; drop the option directed")
        view = cls("ignored", parent, batch.molecules is not None, _use_of_weights(batch, directed, weighted))
        if directed or (directed is None and batch.shapes.is_directed):
            return view.replace(direction="used")
        return view.replace(direction="written") if directed is None and _is_flow(batch) else view

    @property
    def uses_weights(self) -> bool:
        return self.weights in ("undirected", "directed")

    def of(self, batch: GraphBatch) -> Viewed:
        shapes = batch.shapes
        if shapes.directions is not None:
            shapes = shapes.replace(directions=shapes.directions & BOTH_WAYS if self.direction == "used" else None)
        rows = salts.may_be_salts(batch) if self.parents else ()
        return _parents(batch, shapes, np.asarray(rows)) if len(rows) else Viewed(batch, shapes)

    def facts(self) -> list[str]:
        written = "undirected, but a graph with every edge written backwards is amiss"
        facts = {"ignored": [], "written": [written], "used": ["directed"]}[self.direction]
        return [*facts, "weighted"] if self.uses_weights else facts


def _use_of_weights(batch: GraphBatch, directed: bool | None, weighted: bool | None) -> WeightUse:
    """A directed graph whose edges all go both ways has an undirected structure, but not undirected weights."""
    if weighted is not None and not check_flag("weighted", weighted):
        return "ignored"
    if weighted and not batch.weights:
        raise AmissError(
            "these graphs have no weights; name their column or attribute weight, or drop the option weighted"
        )
    if not batch.weights:
        return "absent"
    directions = batch.shapes.directions
    is_declared = batch.shapes.is_directed or (directions is not None and not (directions & AS_WRITTEN).any())
    return "directed" if directed or (directed is None and is_declared) else "undirected"


def _parents(batch: GraphBatch, shapes: Shapes, rows: Ints) -> Viewed:
    assert batch.molecules is not None
    codes, texts = shapes.node_codes.copy(), dict(batch.node_texts)
    kept, ions = np.ones(len(codes), bool), []
    for row in rows:
        first, salt = shapes.node_starts[row], salts.split(batch.molecules[row])
        kept[first : shapes.node_starts[row + 1]] = False
        for fragment in salt.parent:
            nodes, own = first + np.array(fragment.atoms), list(map(code_of, fragment.labels))
            kept[nodes], codes[nodes] = True, own
            texts.update(zip(own, fragment.labels, strict=True))
        ions += [CounterIon(each.name, first + np.array(each.atoms)) for each in salt.uncommon]
    shapes = shapes.replace(node_codes=codes)
    neutral = replace(batch, shapes=batch.shapes.replace(node_codes=codes), node_texts=texts)
    if kept.all():
        return Viewed(neutral, shapes, None, tuple(ions))
    return Viewed(neutral, shapes.induced(kept), kept, tuple(ions))


def _is_flow(batch: GraphBatch) -> bool:
    """Whether edges are written as a flow through the labels, such as gateway → api → db.

    Lists of undirected edges have orders too: sorted, or with one of two sorts of node first. Neither is a flow.
    """
    if (directions := batch.shapes.directions) is None:
        return False
    written = directions == OUT | AS_WRITTEN
    sources, targets = (batch.shapes.node_codes[ends[written]].astype(np.uint64) for ends in batch.shapes.ends())
    keys, counts = np.unique((sources << 32 | targets)[sources != targets], return_counts=True)
    arcs = {divmod(key, 2**32): count for key, count in zip(keys.tolist(), counts.tolist(), strict=True)}
    habits = [arc for arc, count in arcs.items() if count >= MIN_COPIES]
    against = sum(min(arcs[arc], arcs.get(arc[::-1], 0)) for arc in habits)
    texts = [(batch.node_texts.get(source, ""), batch.node_texts.get(target, "")) for source, target in habits]
    is_sorted = len({source < target for source, target in texts}) < 2
    has_chain = bool({source for source, _ in habits} & {target for _, target in habits})
    return has_chain and not is_sorted and against <= (1 - MIN_ONE_WAY) * sum(map(arcs.__getitem__, habits))
