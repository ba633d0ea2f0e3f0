"""All that a detector keeps of its normal graphs, from which `fit` and `update` alike derive the rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.bounded import Bounded
from amiss.graphs.adjustment import Adjustment, new_label_rates
from amiss.graphs.index import GraphIndex
from amiss.graphs.orientation import Orientation
from amiss.graphs.view import View
from amiss.graphs.vocabulary import Family, Vocabulary
from amiss.graphs.weighted_edges import weighted_edges
from amiss.graphs.weights import NormalWeights
from amiss.items.graphs import GraphBatch


@dataclass(frozen=True)
class Normal:
    """The normal graphs, as a `MinMaxDetector` keeps them."""

    index: GraphIndex
    view: View
    edge_counts: Floats  # of each indexed graph; NaN where a model of an earlier format did not count them
    vocabulary: Vocabulary | None  # None in a model of format 1
    orientation: Orientation | None  # if direction is used
    weights: NormalWeights | None  # if they are used

    @classmethod
    def empty(cls, view: View) -> Self:
        orientation = Orientation.empty() if view.direction == "used" else None
        weights = NormalWeights.empty() if view.uses_weights else None
        return cls(GraphIndex.empty(), view, np.empty(0), Vocabulary.empty(), orientation, weights)

    def added(self, batch: GraphBatch) -> "Normal":
        """With more graphs. A part that the model does not have stays None."""
        viewed = self.view.of(batch)
        index, places = self.index.added(viewed.shapes, batch.ids)
        edge_counts = np.pad(self.edge_counts, (0, len(index) - len(self.index)))
        edge_counts[places] = viewed.shapes.edge_counts
        vocabulary = self.vocabulary and self.vocabulary.added(viewed, self.view, places)
        orientation = self.orientation and self.orientation.added(viewed.shapes, places)
        weights = None
        if self.weights is not None:
            edges = weighted_edges(batch, self.view.has_directed_weights).edges
            weights = self.weights.added(edges, places)
        return Normal(index, self.view, edge_counts, vocabulary, orientation, weights)

    def adjustment(self, held: Ints, scores: Floats) -> tuple[Adjustment, Floats]:
        """The adjustment, and the scores of the graphs at `held` as a model of the others would adjust them."""
        if self.vocabulary is None:
            return Adjustment(np.zeros(len(Family))), scores
        duplicates = self.index.duplicates
        is_single = duplicates.counts == 1
        has_new = self.vocabulary.unseen_if_held_out(self.view, is_single)
        if self.orientation is not None:
            has_new[:, Family.DEGREES] = self.orientation.reversed_if_held_out(is_single)
        with_new = has_new[duplicates.calibrating].sum(axis=0)
        total = duplicates.counts[duplicates.calibrating].sum()
        calibration = Bounded.of(scores, duplicates.counts[held])
        of_all = Adjustment.fit(calibration, new_label_rates(with_new, total))
        of_others = Adjustment.fit(calibration, new_label_rates(with_new - 1, total))
        return of_all, of_others(scores, has_new[held])
