"""Raise the score of a graph with a new label, which hardly moves a kernel."""

from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.calibration.bounded import Bounded
from amiss.core.storage.records import Record, Shape
from amiss.graphs.vocabulary import Family

# A pseudocount of graphs with a new label. It is small, so that one is rare even after 40 graphs with none.
PRIOR = 0.02
EXPECTED_PRIOR = 0.5  # the same, for the families in which a small set of molecules is sure to lack some
EXPECTED = (Family.ORGANIC, Family.COUNTER_ION, Family.ATOM, Family.BOND)
MAX_NEW_RATE = 0.1  # of the normal graphs: where more have a new label of some family, one is not worth an alarm
TIE_BREAK = 0.01  # of the room above a floor, in which graphs keep the order of their scores


class Adjustment(Record):
    """Puts a floor under the score of a graph with a new label. A floor of 0 means that the family is ignored."""

    floors: Annotated[Floats, Shape(len(Family))]  # the least score of a graph with a new label of each family

    @classmethod
    def fit(cls, calibration: Bounded, new_rates: Floats) -> Self:
        """Set the floors from the calibration of the held-out scores, and the `new_label_rates`.

        A floor is the score that is about as rare as such a label. So where new labels keep coming, it is low.
        """
        floors = [calibration.threshold(rate) if rate < MAX_NEW_RATE else 0 for rate in new_rates]
        return cls(np.array(floors, float))

    def __call__(self, scores: Floats, has_new: Bools) -> Floats:
        """Raise each score to the highest floor of its new labels. `has_new` is (graphs, families)."""
        floors = (has_new * self.floors).max(axis=1)
        raised = np.maximum(scores, floors + (1 - floors) * TIE_BREAK * scores)
        return np.where(floors > 0, raised, scores)


def new_label_rates(graphs_with_new: Ints, graphs: int) -> Floats:
    """(families,): Good and Turing's estimate of the share of normal graphs that bring a new label."""
    priors = np.array([EXPECTED_PRIOR if family in EXPECTED else PRIOR for family in Family])
    return np.asarray((np.maximum(graphs_with_new, 0) + priors) / max(graphs, 1))
