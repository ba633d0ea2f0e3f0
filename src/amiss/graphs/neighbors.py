"""For large sets of graphs: the distance to the three most similar normal ones."""

from typing import ClassVar, Self

import numpy as np

from amiss._utils.arrays import Floats
from amiss.calibration.bounded import Bounded
from amiss.graphs.blame import GraphDetector
from amiss.graphs.index import GraphIndex, query_of
from amiss.items.duplicates import NEIGHBORS
from amiss.items.graphs import GraphBatch, Shapes

COMPARISONS = 3 * 10**9  # for calibrating: 3,000 graphs of a million, and all of 50,000


class GraphNeighbors(GraphDetector):
    """Scores the mean of `√(1 − k)` over the exact 3 nearest by the min-max kernel k."""

    method: ClassVar[str] = "neighbors"
    calibration: Bounded

    @classmethod
    def fit(cls, batch: GraphBatch) -> Self:
        return cls.of(GraphIndex.empty().added(batch)[0])

    @classmethod
    def of(cls, index: GraphIndex) -> Self:
        held = index.duplicates.held_out(max(2000, COMPARISONS // len(index)))
        nearest, similarities = index.nearest(*index.tokens(held), NEIGHBORS + 1)
        scores = index.duplicates.mean_distance(nearest, _distances(similarities), own=held)
        return cls(index, Bounded.of(scores, index.duplicates.counts[held]))

    def update(self, batch: GraphBatch) -> Self:
        return self.of(self.index.added(batch)[0])

    def measure(self, shapes: Shapes) -> Floats:
        nearest, similarities = self.index.nearest(*query_of(shapes), NEIGHBORS)
        return self.index.duplicates.mean_distance(nearest, _distances(similarities))


def _distances(similarities: Floats) -> Floats:
    return np.asarray(np.sqrt((1 - similarities).clip(0, 1)))
