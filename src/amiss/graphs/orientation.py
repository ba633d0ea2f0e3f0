"""Whether a directed graph runs backwards, by its nodes' degrees alone: calls fan out, and dependencies fan in.

The kernel sees that too, but faintly where labels vary so much that most colours are new either way round.
"""

import math
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, owners_of
from amiss.core.storage.records import Record, Shape
from amiss.items.graphs import BOTH_WAYS, IN, OUT, Shapes

LEVELS = 4  # of a degree: 0, 1, 2, and more
MIN_EVIDENCE = math.log(100)  # the log likelihood ratio from which a graph counts as reversed


class Orientation(Record):
    """How common each pair of an in-degree and an out-degree is among the normal graphs' nodes."""

    counts: Annotated[Ints, Shape("graphs", LEVELS, LEVELS)]  # each indexed graph's nodes, by in-degree and out-degree

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, LEVELS, LEVELS), np.int64))

    def is_consistent(self) -> bool:
        return bool((self.counts >= 0).all())

    def added(self, shapes: Shapes, places: Ints) -> Self:
        """With more graphs, which have these `places` in the index."""
        cells = owners_of(shapes.node_starts) * LEVELS**2 + _cells(shapes)
        counts = np.zeros((max(len(self.counts), places.max(initial=-1) + 1), LEVELS, LEVELS), np.int64)
        counts[places] = np.bincount(cells, minlength=len(shapes) * LEVELS**2).reshape(-1, LEVELS, LEVELS)
        counts[: len(self.counts)] = self.counts
        return type(self)(counts)

    def reversed_nodes(self, shapes: Shapes) -> Ints:
        """In each graph that runs backwards, the nodes that show it most."""
        evidence = self._evidence.ravel()[_cells(shapes)]
        rows = owners_of(shapes.node_starts)
        most = np.zeros(len(shapes))
        np.maximum.at(most, rows, evidence)
        is_reversed = np.bincount(rows, evidence) > MIN_EVIDENCE
        return np.flatnonzero(is_reversed[rows] & (evidence == most[rows]))

    def reversed_if_held_out(self, is_single: Bools) -> Bools:
        """Whether each indexed graph runs backwards, judged by the others. Only one that `is_single` (no copy) can."""
        evidence = _log_ratios(self.counts.sum(axis=0) - self.counts)
        return np.asarray(((evidence * self.counts).sum(axis=(1, 2)) > MIN_EVIDENCE) & is_single)

    @cached_property
    def _evidence(self) -> Floats:
        return _log_ratios(self.counts.sum(axis=0))


def degrees_of(shapes: Shapes) -> tuple[Ints, Ints]:
    """How many one-way edges lead into each node, and how many out of it."""
    tails = shapes.ends()[0]
    ways = np.full(len(tails), BOTH_WAYS) if shapes.directions is None else shapes.directions & BOTH_WAYS
    into, out = (np.bincount(tails[ways == way], minlength=len(shapes.node_codes)) for way in (IN, OUT))
    return into, out


def _cells(shapes: Shapes) -> Ints:
    """Each node's place in the flattened table of in-degree by out-degree."""
    into, out = degrees_of(shapes)
    return np.asarray(np.minimum(into, LEVELS - 1) * LEVELS + np.minimum(out, LEVELS - 1))


def _log_ratios(counts: Ints) -> Floats:
    """For each pair of degrees, how much commoner it is with the two exchanged."""
    return np.asarray(np.log((np.swapaxes(counts, -1, -2) + 1) / (counts + 1)))
