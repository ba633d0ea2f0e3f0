"""The base classes of the detectors for graphs."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import counted
from amiss.base import Detector, Explanation, Scores
from amiss.calibration.bounded import Bounded
from amiss.graphs import blame
from amiss.graphs.adjustment import Adjustment, new_label_rates
from amiss.graphs.index import GraphIndex
from amiss.graphs.orientation import Orientation
from amiss.graphs.size import SizeModel, sizes_of
from amiss.graphs.view import View, Viewed
from amiss.graphs.vocabulary import SHARED, Family, Labels, Vocabulary
from amiss.items.graphs import GraphBatch, Shapes
from amiss.storage.records import Shape, are_indices

BLOCK = 1024  # graphs at a time


class GraphDetector(Detector[GraphBatch]):
    """Judges whole graphs without their direction, and explains by unseen subtrees."""

    index: GraphIndex

    @abstractmethod
    def measure(self, shapes: Shapes) -> Floats:
        """The scores of some graphs' structure."""

    def score(self, batch: GraphBatch) -> Scores:
        viewed, starts = self.viewed(batch), range(0, len(batch), BLOCK)
        scores = [self._scores(viewed.part(start, min(start + BLOCK, len(batch)))) for start in starts]
        return Scores(np.concatenate([np.empty(0), *scores]), partial(self._explain, batch))

    def viewed(self, batch: GraphBatch) -> Viewed:
        return View().of(batch)

    @property
    def heeds_direction(self) -> bool:
        return False

    @property
    def outlier_cutoff(self) -> float:
        median, high = self.calibration.threshold(0.5), self.calibration.threshold(0.2)
        return max(0.5, median + 6 * (high - median))

    def facts(self) -> list[str]:
        return [counted(len(self.index), "distinct graph")]

    def _scores(self, viewed: Viewed) -> Floats:
        return self.measure(viewed.shapes)

    def _explain(self, batch: GraphBatch, which: Ints, _: Floats | None) -> Explanation:
        return blame.explanation_of(list(blame.accounts_of(self.viewed(batch[which]), self.index)))


@dataclass(frozen=True)
class Normal:
    """The normal graphs, as a `MinMaxDetector` keeps them."""

    index: GraphIndex
    view: View
    edge_counts: Floats  # of each indexed graph; NaN where a model of an earlier format did not count them
    vocabulary: Vocabulary | None  # None in a model of format 1
    orientation: Orientation | None  # if direction is used

    @classmethod
    def empty(cls, view: View) -> Self:
        orientation = Orientation.empty() if view.direction == "used" else None
        return cls(GraphIndex.empty(), view, np.empty(0), Vocabulary.empty(), orientation)

    def added(self, batch: GraphBatch) -> "Normal":
        viewed = self.view.of(batch)
        index, places = self.index.added(viewed.shapes, batch.ids)
        edge_counts = np.pad(self.edge_counts, (0, len(index) - len(self.index)))
        edge_counts[places] = viewed.shapes.edge_counts
        vocabulary = self.vocabulary and self.vocabulary.added(viewed, self.view, places)
        orientation = self.orientation and self.orientation.added(viewed.shapes, places)
        return Normal(index, self.view, edge_counts, vocabulary, orientation)

    def adjustment(self, held: Ints, scores: Floats) -> tuple[Adjustment, Floats]:
        """The adjustment, and the scores of the graphs at `held` as a model of the others would adjust them."""
        if self.vocabulary is None:
            return Adjustment(np.zeros(len(Family))), scores
        duplicates = self.index.duplicates
        has_new = self.vocabulary.unseen_if_held_out(self.view, duplicates.counts == 1)
        if self.orientation is not None:
            has_new[:, Family.DEGREES] = self.orientation.reversed_if_held_out(duplicates.counts == 1)
        with_new, total = has_new[duplicates.calibrating].sum(axis=0), duplicates.counts[duplicates.calibrating].sum()
        fit = partial(Adjustment.fit, Bounded.of(scores, duplicates.counts[held]))
        without_itself = fit(new_label_rates(with_new - 1, total))
        return fit(new_label_rates(with_new, total)), without_itself(scores, has_new[held])


class MinMaxDetector(GraphDetector):
    """Scores from 0 to 1 by the min-max kernel, by size, and by new labels."""

    calibration: Bounded
    edge_counts: Annotated[Floats, Shape("graphs")]
    size: SizeModel
    adjustment: Adjustment
    view: View = View()
    vocabulary: Vocabulary | None = None
    orientation: Orientation | None = None

    @classmethod
    def fit(cls, batch: GraphBatch, directed: bool | None = None, parent: bool = True) -> Self:
        return cls.of(Normal.empty(View.fit(batch, directed, parent)).added(batch))

    @classmethod
    @abstractmethod
    def of(cls, normal: Normal) -> Self:
        """Score normal graphs by leaving one out, and pass those to `calibrated`."""

    @classmethod
    def calibrated(cls, normal: Normal, held: Ints, scores: Floats) -> Self:
        """From the kernel's held-out `scores` of the indexed graphs at `held`, which may be a sample."""
        counts = normal.index.duplicates.counts[held]
        sizes = np.column_stack([normal.index.node_counts[held], normal.edge_counts[held]])
        size = SizeModel.fit(scores, sizes, counts, normal.view.are_molecules)
        adjustment, scores = normal.adjustment(held, size(scores, sizes))
        return cls(
            index=normal.index,
            calibration=Bounded.of(scores, counts),
            edge_counts=normal.edge_counts,
            size=size,
            adjustment=adjustment,
            view=normal.view,
            vocabulary=normal.vocabulary,
            orientation=normal.orientation,
        )

    @property
    def normal(self) -> Normal:
        return Normal(self.index, self.view, self.edge_counts, self.vocabulary, self.orientation)

    def is_consistent(self) -> bool:
        count = len(self.index)
        return (
            len(self.edge_counts) == count
            and (self.orientation is None or len(self.orientation.counts) == count)
            and (self.vocabulary is None or are_indices(self.vocabulary.owners, count, least=SHARED))
        )

    def update(self, batch: GraphBatch) -> "MinMaxDetector":
        return self.of(self.normal.added(batch))

    def viewed(self, batch: GraphBatch) -> Viewed:
        return self.view.of(batch)

    @property
    def heeds_direction(self) -> bool:
        return self.view.direction != "ignored"

    def facts(self) -> list[str]:
        return [*super().facts(), *self.view.facts()]

    def _scores(self, viewed: Viewed) -> Floats:
        scores = self.size(self.measure(viewed.shapes), sizes_of(viewed.shapes))
        has_new = np.zeros((len(scores), len(Family)), bool)
        if (new := self._new_labels(viewed)) is not None:
            has_new[viewed.batch.shapes.graphs_of(new.tails), new.families] = True
        return self.adjustment(scores, has_new)

    def _explain(self, batch: GraphBatch, which: Ints, _: Floats | None) -> Explanation:
        viewed = self.viewed(batch[which])
        sizes = self.size.oddities(sizes_of(viewed.shapes))
        accounts = blame.accounts_of(viewed, self.index, self._new_labels(viewed), self.view.direction == "used", sizes)
        return blame.explanation_of(list(accounts))

    def _new_labels(self, viewed: Viewed) -> Labels | None:
        """The labels that no normal graph has, except in families where new ones are usual."""
        if self.vocabulary is None:
            return None
        new = self.vocabulary.unseen(viewed, self.view)
        if self.orientation is not None and len(nodes := self.orientation.reversed_nodes(viewed.shapes)):
            nodes = nodes if viewed.is_compared is None else np.flatnonzero(viewed.is_compared)[nodes]
            new = Labels.joined([new, Labels.of_nodes(Family.DEGREES, nodes, viewed.batch.shapes.node_codes[nodes])])
        return new.take(self.adjustment.floors[new.families] > 0)
