"""For large sets of graphs: the distance to the three most similar normal ones."""

from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec
import numpy as np

from amiss.core.arrays import Floats, Ints, ranges
from amiss.graphs.colours import Hashes
from amiss.graphs.detector import MinMaxDetector
from amiss.graphs.index import GraphIndex, query_of
from amiss.graphs.normal import Normal
from amiss.items.duplicates import NEIGHBORS
from amiss.items.graphs import Shapes
from amiss.search.plan import MAX_HELD_OUT, Found, Plan


@dataclass(frozen=True)
class MeanDistance:
    """A `Measure`: each graph's mean distance to its three nearest normal ones, counting their copies."""

    index: GraphIndex
    tokens: Hashes  # of the graphs, end to end
    sizes: Ints  # how many each has
    places: Ints | None = None  # each graph's place in the index, if it is held out

    def __call__(self, rows: Ints | None, effort: int | None) -> Found:
        """Search for the graphs at `rows`, or for all; exactly, or with so much `effort`."""
        tokens = self.tokens
        sizes = self.sizes
        places = self.places
        if rows is not None:
            stops = np.cumsum(sizes)[rows]
            sizes = sizes[rows]
            tokens = tokens[ranges(stops - sizes, stops)]
            places = None if places is None else places[rows]

        count = NEIGHBORS + (places is not None)  # a held-out graph also finds itself
        if effort is None:
            nearest, similarities = self.index.nearest(tokens, sizes, count)
        else:
            nearest, similarities = self.index.likely_nearest(tokens, sizes, count, effort)
        distances = np.sqrt((1 - similarities).clip(0, 1))
        return Found(self.index.duplicates.mean_distance(nearest, distances, places), nearest[:, 0], distances[:, 0])


class GraphNeighbors(MinMaxDetector):
    """Scores the mean of `√(1 − k)` over the 3 nearest by the min-max kernel k."""

    method: ClassVar[str] = "neighbors"
    plan: Plan = msgspec.field(default_factory=Plan.exact)

    @classmethod
    def of(cls, normal: Normal) -> Self:
        index = normal.index
        held = index.duplicates.held_out(MAX_HELD_OUT)
        plan, scores = Plan.fit(MeanDistance(index, *index.tokens(held), places=held), exact_effort=len(index))
        return cls.calibrated(normal, held, scores).replace(plan=plan)

    def measure(self, shapes: Shapes) -> Floats:
        return self.plan.run(MeanDistance(self.index, *query_of(shapes))).scores
