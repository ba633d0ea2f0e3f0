"""The whitened distance to the nearest BIRCH micro-cluster."""

from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Records
from amiss.core.calibration.conformal import Conformal
from amiss.core.calibration.crossfit import cross_fit
from amiss.core.statistics import quantiles
from amiss.detector import Explanation, Scores
from amiss.engine.follower import smoothed
from amiss.errors import check_count
from amiss.items.rows import Rows
from amiss.metrics import blame
from amiss.metrics.clusters import MAX_CLUSTERS, ClusterDetector, Clusters, split
from amiss.metrics.encoding import Encoder
from amiss.metrics.encoding_kernels import LARGEST
from amiss.search.exact import nearest
from amiss.search.tiles import squared_distances, tiles_of
from amiss.search.whitening import Spectrum, Whitener

LIGHT_SHARE = 0.02  # the lightest clusters, up to this share of the rows, are more likely old faults than normal
SHRINKAGE = 0.1
MIN_VARIANCE = 1e-4  # columns of few values can sit exactly on their centres
COVARIANCE_VALUES = 1_000_000  # more residuals than this add time, and no accuracy
STREAM_ROWS_PER_CLUSTER = 100  # a long stream's clusters learn from a sample, as its neighbouring rows are much alike
MAX_AXES = 512  # directions that the whitener tells apart. The narrower directions are stretched alike.
WILD = 10.0  # a held-out score is wild if it is this many times the third highest
NEW_LEVEL_ROWS = 5  # an update must end on this many anomalous rows to count as a level shift


Parts = tuple[tuple[str, ...], Encoder, Clusters, Clusters, Conformal, Whitener, float]


class Birch(ClusterDetector):
    """Scores `min ‖W(x − c)‖` over the centres c, where W whitens the training rows' residuals."""

    method: ClassVar[str] = "birch"
    light_share: ClassVar[float] = LIGHT_SHARE
    whitener: Whitener
    merge_radius: float

    @classmethod
    def fit(cls, rows: Rows, max_clusters: int = MAX_CLUSTERS) -> Self:
        encoder = Encoder.fit(rows)
        return cls(*cls.clustered(rows, encoder, encoder.encode_training(rows), max_clusters))

    @staticmethod
    def clustered(rows: Rows, encoder: Encoder, points: Floats, max_clusters: int) -> Parts:
        """The fields of a `Birch` that has learnt these rows, whose encoded `points` are given."""
        out_of_range = encoder.is_out_of_range(points)
        unusable = out_of_range.copy()
        unusable[out_of_range] = (np.abs(points[out_of_range]) >= LARGEST).any(axis=1)
        if out_of_range.mean() > 0.5:
            out_of_range[:] = False

        def score(model: tuple[Clusters, Whitener], held_out: Bools) -> Floats:
            distances = _distances(points[held_out], *model)
            return smoothed(distances) if encoder.smooths else distances

        fold, original = split(points, rows.ordered)
        learnt = original & ~out_of_range
        if rows.ordered:
            learnt = _thinned(
                learnt, STREAM_ROWS_PER_CLUSTER * max(check_count("max_clusters", max_clusters), MAX_CLUSTERS)
            )
        _, scores = cross_fit(fold, lambda training: _learn(points, training & learnt, max_clusters), score)
        scores = scores if unusable.all() else scores[~unusable]
        scores = _without_one_wild_row(scores) if rows.ordered else scores
        calibration = Conformal.of(scores, np.full(len(scores), original.mean()))

        clusters, whitener = _learn(points, learnt, max_clusters)
        sample = points[np.flatnonzero(learnt)[:: 1 + len(points) // 5000]]
        merge_radius = quantiles(_distances(sample, clusters, whitener), [0.1])[0]
        names = tuple(column.name for column in rows.columns)
        accepted = Clusters.none(points.shape[1])
        return names, encoder, clusters, accepted, calibration, whitener, merge_radius

    def is_consistent(self) -> bool:
        return super().is_consistent() and len(self.whitener) == self.encoder.dimensions

    @property
    def outlier_cutoff(self) -> float:
        return max(super().outlier_cutoff, self._unit)

    def score(self, rows: Rows) -> Scores:
        points, _ = self.encoder.encode(rows, rows.values, self.encoder.start())
        return Scores(self._baseline_distances(points), partial(self._explain, rows, points, rows.values, None))

    def scores_of(self, points: Floats) -> Floats:
        distances = self._baseline_distances(points)
        return smoothed(distances) if self.encoder.smooths else distances

    def _baseline_distances(self, points: Floats) -> Floats:
        return nearest(self.whitener(points), self._white_tiles)[1]

    def _generalising(self, points: Floats) -> Self:
        """If an update ends on a level shift, also accept every fitted centre moved by that shift."""
        distances = self._baseline_distances(points)
        known = np.flatnonzero(distances <= self.calibration.threshold(0.01))
        points = points[known.max(initial=-1) + 1 :][-1000:]
        if len(points) < NEW_LEVEL_ROWS:
            return self
        offset = self._offset_of(points)
        return self._accepting(self.fitted.centres + offset) if offset.any() else self

    def _offset_of(self, points: Floats) -> Floats:
        """The points' median offset from the baseline in the values that shifted; zero unless they agree on it.

        Shifted values are found greedily. Each pass matches centres on the other values only, since matching on a
        shifted one would bias its offset towards zero.
        """
        width, centres, copies = self.encoder.width, self.fitted.centres, 1 + self.encoder.has_levels
        allowed = blame.same_time(points, centres, self.encoder.clock_size)
        noise, moved = self._noise[:width].clip(min=1.5), np.zeros(width, dtype=bool)
        is_used = np.ones(points.shape, bool)
        is_used[:, width : copies * width] = False  # the levels of a few rows are only a guess
        while True:
            is_used[:, :width] = ~moved
            close = blame.close_centres(points, centres, allowed, is_used)
            residuals = (points - close @ centres / close.sum(axis=1, keepdims=True))[:, :width]
            shift = np.median(residuals, axis=0)
            sizes = np.abs(shift) / noise * ~moved
            if sizes.max() <= 1:
                break
            moved |= sizes > max(1, sizes.max() / 2)
        agree = (np.median(np.abs(residuals - shift), axis=0) <= noise).all()
        return np.pad(np.tile(shift * moved * agree, copies), (0, self.encoder.clock_size))

    def _explain(
        self, rows: Rows, points: Floats, shown: Floats, evidence: Records | None, which: Ints, recent: Floats | None
    ) -> Explanation:
        points, centres, clock_size = points[which], self.centres, self.encoder.clock_size
        allowed = blame.same_time(points, centres, clock_size)
        compared, moved = self._nearest_allowed(points, allowed), np.zeros_like(points)
        if recent is not None and (has_recent := ~np.isnan(recent[:, 0])).any():
            # A recent cluster may be from another time of day. Keep only how far it has left the baseline.
            latest = self.whitener.power(-1)(recent[has_recent])
            baseline = centres[self._nearest_allowed(latest, blame.same_time(latest, centres, clock_size))]
            moved[has_recent] = latest - baseline
            moved[np.abs(moved) < self._noise] = 0  # it may also be a single noisy row
            compared = self._nearest_allowed(points - moved, allowed)
        residuals = points - moved - centres[compared]
        terms = residuals * self.whitener(self.whitener(residuals))
        allowed = self._own_regime(allowed, compared)
        expected = blame.expected_points(self.encoder, points - moved, centres, allowed, terms)
        evidence = None if evidence is None else evidence[which]
        return blame.explain(self.encoder, rows[which], shown[which], points, expected, terms, evidence)

    def _nearest_allowed(self, points: Floats, allowed: Bools) -> Ints:
        white = self.whitener(points)
        return np.asarray(
            squared_distances(white, self._white_tiles, allowed, np.ones(white.shape, bool)).argmin(axis=1)
        )

    @cached_property
    def _white_tiles(self) -> Floats:
        return tiles_of(self.whitener(self.centres))

    @cached_property
    def _unit(self) -> float:
        """One encoded unit, whitened. In few dimensions the centres are so dense that normal scores are far less."""
        return float(self.whitener.power(-2).diagonal.mean() ** -0.5)

    @cached_property
    def _noise(self) -> Floats:
        """Three standard deviations of each coordinate's residual."""
        return np.asarray(3 * np.sqrt(self.whitener.power(-2).diagonal))


def _without_one_wild_row(scores: Floats) -> Floats:
    """One wild row, which smoothing spreads over two scores, would set the whole tail and hide every later fault."""
    third = np.partition(scores, -3)[-3] if len(scores) > 3 else 0.0
    return np.where(scores > WILD * third, third, scores) if third else scores


def _thinned(chosen: Bools, most: int) -> Bools:
    """At most so many of the chosen rows. They are drawn at random, since every nth could miss a phase of a cycle."""
    rows = np.flatnonzero(chosen)
    if len(rows) <= most:
        return chosen
    kept = np.zeros_like(chosen)
    kept[np.random.default_rng(0).choice(rows, most, replace=False)] = True
    return kept


def _learn(points: Floats, chosen: Bools, max_clusters: int) -> tuple[Clusters, Whitener]:
    """Cluster the chosen points, and whiten their residuals from the nearest centre."""
    rows = np.flatnonzero(chosen)
    clusters = Clusters.fit(points, rows, max_clusters).without_lightest(LIGHT_SHARE)
    most = max(COVARIANCE_VALUES // points.shape[1], 20 * points.shape[1])
    points = points[np.random.default_rng(0).choice(rows, most, replace=False) if len(rows) > most else rows]
    residuals = points - clusters.centres[nearest(points, tiles_of(clusters.centres))[0]]
    varying = int(np.count_nonzero(points.max(axis=0) - points.min(axis=0) > 1e-9))
    return clusters, Spectrum.of(residuals, MAX_AXES).whitener(varying, SHRINKAGE, MIN_VARIANCE)


def _distances(points: Floats, clusters: Clusters, whitener: Whitener) -> Floats:
    return nearest(whitener(points), tiles_of(whitener(clusters.centres)))[1]
