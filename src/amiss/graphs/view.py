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
    """An uncommon fragment of a salt, which is looked up as a label."""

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
        rows = np.arange(start, stop)
        first, last = self.batch.shapes.node_starts[[start, stop]]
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
        """Decide from the options, and where one is None, from what the training graphs declare."""
        if directed is not None:
            directed = check_flag("directed", directed)
        parent = check_flag("parent", parent)
        if directed and batch.shapes.directions is None:
            raise AmissError("these graphs have no directed edges; drop the option directed")
        view = cls("ignored", parent, batch.molecules is not None, _use_of_weights(batch, directed, weighted))
        if directed or (directed is None and batch.shapes.is_directed):
            return view.replace(direction="used")
        if directed is None and _is_flow(batch):
            return view.replace(direction="written")
        return view

    @property
    def uses_weights(self) -> bool:
        return self.weights in ("undirected", "directed")

    @property
    def has_directed_weights(self) -> bool:
        return self.weights == "directed"

    def of(self, batch: GraphBatch) -> Viewed:
        """Strip a batch of what is not judged: its direction, or the counter-ions of its salts."""
        shapes = batch.shapes
        if shapes.directions is not None:
            directions = shapes.directions & BOTH_WAYS if self.direction == "used" else None
            shapes = shapes.replace(directions=directions)
        if self.parents:
            rows = salts.may_be_salts(batch)
            if len(rows):
                return _parents(batch, shapes, rows)
        return Viewed(batch, shapes)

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
    """View the molecules at `rows` as their neutral parents."""
    assert batch.molecules is not None
    codes = shapes.node_codes.copy()
    texts = dict(batch.node_texts)
    is_kept = np.ones(len(codes), bool)
    ions = []
    for row in rows:
        first = shapes.node_starts[row]
        salt = salts.split(batch.molecules[row])
        is_kept[first : shapes.node_starts[row + 1]] = False
        for fragment in salt.parent:
            nodes = first + np.array(fragment.atoms)
            neutral_codes = list(map(code_of, fragment.labels))
            is_kept[nodes] = True
            codes[nodes] = neutral_codes
            texts.update(zip(neutral_codes, fragment.labels, strict=True))
        ions += [CounterIon(fragment.name, first + np.array(fragment.atoms)) for fragment in salt.uncommon]
    shapes = shapes.replace(node_codes=codes)
    neutral = replace(batch, shapes=batch.shapes.replace(node_codes=codes), node_texts=texts)
    if is_kept.all():
        return Viewed(neutral, shapes, None, tuple(ions))
    return Viewed(neutral, shapes.induced(is_kept), is_kept, tuple(ions))


def _is_flow(batch: GraphBatch) -> bool:
    """Whether edges are written as a flow through the labels, such as gateway → api → db.

    Lists of undirected edges have orders too: sorted, or with one of two sorts of node first. Neither is a flow.
    """
    arcs = _written_arcs(batch.shapes)
    habits = [arc for arc, count in arcs.items() if count >= MIN_COPIES]
    total = sum(arcs[habit] for habit in habits)
    against = sum(min(arcs[source, target], arcs.get((target, source), 0)) for source, target in habits)
    is_one_way = against <= (1 - MIN_ONE_WAY) * total

    texts = batch.node_texts
    is_sorted = len({texts.get(source, "") < texts.get(target, "") for source, target in habits}) < 2
    has_chain = bool({source for source, _ in habits} & {target for _, target in habits})
    return is_one_way and has_chain and not is_sorted


def _written_arcs(shapes: Shapes) -> dict[tuple[int, int], int]:
    """How many undirected edges were written from each label to each other one, by the labels' codes."""
    if shapes.directions is None:
        return {}
    is_written = shapes.directions == OUT | AS_WRITTEN
    sources, targets = (shapes.node_codes[ends[is_written]].astype(np.uint64) for ends in shapes.ends())
    pairs = sources << 32 | targets
    keys, counts = np.unique(pairs[sources != targets], return_counts=True)
    return {divmod(key, 2**32): count for key, count in zip(keys.tolist(), counts.tolist(), strict=True)}
