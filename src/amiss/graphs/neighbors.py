"""For large sets of graphs: the distance to the three most similar normal ones."""

from typing import ClassVar, Self

import numpy as np

from amiss._utils.arrays import Floats
from amiss.graphs.detector import MinMaxDetector, Normal
from amiss.graphs.index import query_of
from amiss.items.duplicates import NEIGHBORS
from amiss.items.graphs import Shapes

COMPARISONS = 3 * 10**9  # for calibrating: 3,000 graphs of a million, and all of 50,000


class GraphNeighbors(MinMaxDetector):
    """Scores the mean of `√(1 − k)` over the exact 3 nearest by the min-max kernel k."""

    method: ClassVar[str] = "neighbors"

    @classmethod
    def of(cls, normal: Normal) -> Self:
        index = normal.index
        held = index.duplicates.held_out(max(2000, COMPARISONS // len(index)))
        nearest, similarities = index.nearest(*index.tokens(held), NEIGHBORS + 1)
        scores = index.duplicates.mean_distance(nearest, _distances(similarities), own=held)
        return cls.calibrated(normal, held, scores)

    def measure(self, shapes: Shapes) -> Floats:
        nearest, similarities = self.index.nearest(*query_of(shapes), NEIGHBORS)
        return self.index.duplicates.mean_distance(nearest, _distances(similarities))


def _distances(similarities: Floats) -> Floats:
    return np.asarray(np.sqrt((1 - similarities).clip(0, 1)))
