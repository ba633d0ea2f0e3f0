"""Micro-clusters as a detector keeps them, and what `birch` and `radius` do alike."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.calibration.conformal import Conformal, folds, originals_of
from amiss.core.calibration.crossfit import cross_fit
from amiss.core.formatting import counted, listing
from amiss.core.storage.records import Record, Shape
from amiss.detector import MIN_SAMPLES, Mergeable, Suspects
from amiss.errors import check_count
from amiss.items.rows import Column, Rows
from amiss.metrics import dirt
from amiss.metrics.encoding import Encoder
from amiss.metrics.encoding_kernels import CATEGORY, COUNTER, HIGH, IGNORED, LARGEST, LOW
from amiss.metrics.tree import CFTree

MAX_CLUSTERS = 256
ROWS_PER_CLUSTER = 8
CACHED_VALUES = 2**16
SKETCH_DETAIL = 4  # a sketch keeps this many times as many clusters, since each merge loses some detail


class Clusters(Record):
    """The leaves of a CF-tree: enough to score by, and to grow the tree again."""

    centres: Annotated[Floats, Shape("clusters", "dimensions")]
    radii: Annotated[Floats, Shape("clusters")]
    weights: Annotated[Floats, Shape("clusters")]
    threshold: float

    @classmethod
    def none(cls, dimensions: int) -> Self:
        return cls(np.empty((0, dimensions)), np.empty(0), np.empty(0), 0.0)

    @classmethod
    def fit(cls, points: Floats, rows: Ints, most: int) -> Self:
        """Cluster the points at `rows`. They are copied a few at a time, which stay in the processor's cache."""
        tree = CFTree(max(1, min(check_count("max_clusters", most), len(rows) // ROWS_PER_CLUSTER)))
        for start in range(0, len(rows), step := 1 + CACHED_VALUES // points.shape[1]):
            tree.partial_fit(points[rows[start : start + step]])
        return cls(tree.centers, tree.radii, tree.weights, tree.threshold)

    def grown(self, points: Floats, most: int) -> Self:
        """These clusters with more points inserted."""
        tree = CFTree(most)
        if len(self.weights):
            tree.add_clusters(self.centres, self.radii, self.weights).threshold = self.threshold
        tree.partial_fit(points)
        return type(self)(tree.centers, tree.radii, tree.weights, tree.threshold)

    def merged(self, most: int, *others: "Clusters") -> "Clusters":
        """These and the others as at most `most` clusters. The heaviest half stay, and a CF-tree merges the rest.

        Noise averages out of a heavy cluster's centre, so those lie close together: a threshold wide enough for
        the light clusters would merge them all into one.
        """
        parts = self, *others
        centres, radii, weights = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("centres", "radii", "weights")
        )
        if len(weights) <= most:
            return Clusters(centres, radii, weights, max(part.threshold for part in parts))
        heavy, light = np.split(np.argsort(-weights, kind="stable"), [most // 2])
        tree = CFTree(most - len(heavy)).add_clusters(centres[light], radii[light], weights[light])
        merged = (
            np.r_[centres[heavy], tree.centers],
            np.r_[radii[heavy], tree.radii],
            np.r_[weights[heavy], tree.weights],
        )
        return Clusters(*merged, tree.threshold)

    def without_lightest(self, share: float) -> Self:
        """Drop the lightest clusters, up to a share of the rows."""
        order = self.weights.argsort(kind="stable")
        totals = self.weights[order].cumsum()
        kept = np.sort(order[totals > share * totals[-1]])
        return type(self)(self.centres[kept], self.radii[kept], self.weights[kept], self.threshold)


def split(points: Floats, ordered: bool) -> tuple[Ints, Bools]:
    """Each point's fold, and whether to learn from it: a copy is held out with its original, and adds nothing."""
    originals = originals_of(points, ordered)
    return folds(len(points), ordered, originals=originals), originals == np.arange(len(points))


def recalibrated(calibration: Conformal, scores: Floats) -> Conformal:
    """With the held-out scores of an update's rows, which are NaN for a row that was not scored.

    A one-off event is left out. It scores high only while it is held out, and would blunt the alarms for good.
    """
    return calibration.extended(scores[scores <= max(calibration.scores[-1], 3 * float(np.nanmedian(np.abs(scores))))])


class ClusterDetector(Mergeable[Rows, Clusters]):
    """Rows accepted later get clusters of their own, so that even a few count and nothing fitted moves."""

    light_share: ClassVar[float] = 0.0  # of the rows, in the lightest clusters, which are dropped
    names: tuple[str, ...]
    encoder: Encoder
    fitted: Clusters
    accepted: Clusters
    calibration: Conformal

    def is_consistent(self) -> bool:
        dimensions = {self.fitted.centres.shape[1], self.accepted.centres.shape[1], self.encoder.dimensions}
        return len(dimensions) == 1 and len(self.fitted.weights) > 0 and len(self.names) == len(self.encoder.roles)

    def takes(self, columns: Sequence[Column], width: int) -> bool:
        return [column.levels is not None for column in columns] == list(self.encoder.roles == CATEGORY)

    @abstractmethod
    def scores_of(self, points: Floats) -> Floats:
        """The baseline scores of encoded rows, as the calibration holds them."""

    @cached_property
    def centres(self) -> Floats:
        return (
            np.vstack([self.fitted.centres, self.accepted.centres])
            if len(self.accepted.weights)
            else self.fitted.centres
        )

    @classmethod
    def suspects(cls, rows: Rows) -> Suspects:
        return dirt.suspects(rows)

    def knowing_levels(self, counts: Sequence[Ints]) -> Self:
        return self.replace(encoder=self.encoder.knowing_levels(counts))

    def fitted_ranges(self) -> Floats:
        """(2, columns): the low and the high of each number in training."""
        encoder = self.encoder
        has_range = ~np.isin(encoder.roles, (CATEGORY, IGNORED)) & encoder.has_values
        return np.where(has_range, encoder.scales[[LOW, HIGH]], np.nan)

    def update(self, rows: Rows) -> Self:
        widened = self._widened(rows)
        points = widened.training_points(rows)
        points = points[(np.abs(points) < LARGEST).all(axis=1)]  # an infinite value is never normal
        if not len(points):
            return self

        accepting = widened._generalising(points)._accepting
        fold, original = split(points, rows.ordered)
        if original.sum() < MIN_SAMPLES:  # too few to say how new rows like them will score
            return accepting(points)
        points, fold = points[original], fold[original]
        _, scores = cross_fit(fold, lambda rest: accepting(points[rest]), lambda new, held: new.scores_of(points[held]))
        return accepting(points).replace(calibration=recalibrated(self.calibration, scores))

    def sketch(self, rows: Rows, options: Mapping[str, object]) -> Clusters:
        points = self.training_points(rows)
        points = points[~self.encoder.is_out_of_range(points)]
        return Clusters.none(points.shape[1]).grown(points, SKETCH_DETAIL * _max_clusters(options))

    def merge(self, first: Clusters, second: Clusters, options: Mapping[str, object]) -> Clusters:
        return first.merged(SKETCH_DETAIL * _max_clusters(options), second)

    def fit_sketch(self, sketch: Clusters, sample: Rows, options: Mapping[str, object]) -> Self:
        """A cluster now holds so many rows that none can flatter itself, so the sample's own scores calibrate."""
        new = self.replace(fitted=sketch.merged(_max_clusters(options)).without_lightest(self.light_share))
        points = self.training_points(sample)
        unfit = self.encoder.is_out_of_range(points) if sample.ordered else np.abs(points).max(axis=1) >= LARGEST
        return new.replace(calibration=Conformal.of(new.scores_of(points if unfit.all() else points[~unfit])))

    def update_sketch(self, sketch: Clusters) -> Self:
        """The accepted clusters so far stay as they are: a sketch leaves out rows beyond the fitted range."""
        added = sketch.merged(MAX_CLUSTERS)
        return self.replace(accepted=self.accepted.merged(3 * MAX_CLUSTERS, added))

    def training_points(self, rows: Rows) -> Floats:
        """The encoded rows of a whole recording, from a fresh memory."""
        return self.encoder.encode_training(rows)

    def _widened(self, rows: Rows) -> Self:
        return self.replace(encoder=self.encoder.widened(rows))

    def _generalising(self, points: Floats) -> Self:
        """This detector, having accepted whatever the points imply beyond themselves."""
        return self

    def _own_regime(self, allowed: Bools, compared: Ints) -> Bools:
        """Of the allowed centres, the fitted or the accepted ones, whichever each row was compared with."""
        accepted = np.arange(len(self.centres)) >= len(self.fitted.weights)
        return np.asarray(allowed & (accepted == accepted[compared, None]))

    def _accepting(self, points: Floats) -> Self:
        return self.replace(accepted=self.accepted.grown(points, 2 * MAX_CLUSTERS))

    def facts(self) -> list[str]:
        facts = [counted(len(self.centres), "micro-cluster")]
        if self.encoder.clock_size:
            facts.append("knows the time of day" + (" and weekends" if self.encoder.clock_size == 3 else ""))
        for role, phrase in (
            (COUNTER, "counters, judged by their rise"),
            (IGNORED, "left out, as they only count rows"),
        ):
            if names := [name for name, own in zip(self.names, self.encoder.roles, strict=True) if own == role]:
                facts.append(f"{phrase}: {listing(names)}")
        return facts


def _max_clusters(options: Mapping[str, object]) -> int:
    return check_count("max_clusters", options.get("max_clusters", MAX_CLUSTERS))
