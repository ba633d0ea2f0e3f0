"""For large sets of graphs: the distance to the three most similar normal ones."""

from typing import ClassVar, Self

import numpy as np

from amiss._utils.arrays import Floats
from amiss.calibration.bounded import Bounded
from amiss.graphs.blame import GraphDetector
from amiss.graphs.library import Library, query_of
from amiss.items.duplicates import NEIGHBORS
from amiss.items.graphs import GraphBatch, Shapes

COMPARISONS = 3 * 10**9  # for calibrating: 3,000 graphs of a million, and all of 50,000


class GraphNeighbors(GraphDetector):
    """Scores the mean of `√(1 − k)` over the exact 3 nearest by the min-max kernel k."""

    method: ClassVar[str] = "neighbors"
    calibration: Bounded

    @classmethod
    def fit(cls, batch: GraphBatch) -> Self:
        return cls.of(Library.empty().added(batch)[0])

    @classmethod
    def of(cls, library: Library) -> Self:
        held = library.tally.held_out(max(2000, COMPARISONS // len(library)))
        nearest, similarities = library.nearest(*library.tokens(held), NEIGHBORS + 1)
        scores = library.tally.mean_gap(nearest, _distances(similarities), own=held)
        return cls(library, Bounded.of(scores, library.tally.counts[held]))

    def updated(self, batch: GraphBatch) -> Self:
        return self.of(self.library.added(batch)[0])

    def measure(self, shapes: Shapes) -> Floats:
        nearest, similarities = self.library.nearest(*query_of(shapes), NEIGHBORS)
        return self.library.tally.mean_gap(nearest, _distances(similarities))


def _distances(similarities: Floats) -> Floats:
    return np.asarray(np.sqrt((1 - similarities).clip(0, 1)))
