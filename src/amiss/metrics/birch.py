"""The default for streams of metrics: the whitened distance to the nearest BIRCH micro-cluster."""

import math
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints
from amiss._utils.nearest import nearest, tiles_of
from amiss._utils.statistics import quantiles
from amiss.base import Explanation, Scores, StreamParams
from amiss.calibration.conformal import Conformal
from amiss.calibration.crossfit import cross_fit
from amiss.calibration.whitening import Spectrum, Whitener
from amiss.forecast.kernels import latest_ranges
from amiss.forecast.layout import MEMORY as FORECAST_MEMORY
from amiss.forecast.model import Forecast, is_sound
from amiss.items.rows import Rows
from amiss.metrics import blame
from amiss.metrics.clusters import MAX_CLUSTERS, ClusterDetector, Clusters, split
from amiss.metrics.encoding import NO_FORECAST, Encoder
from amiss.metrics.encoding_kernels import JUMP, LARGEST, LAST_VALUE, LEVEL, MEMORY_ROWS
from amiss.streaming.threshold import smoothed

LIGHT_SHARE = 0.02  # the lightest clusters, up to this share of the rows, are more likely old faults than normal
SHRINKAGE = 0.1
MIN_VARIANCE = 1e-4  # columns of few values can sit exactly on their centres
COVARIANCE_VALUES = 1_000_000  # more residuals than this add time, and no accuracy
MAX_AXES = 512  # directions that the whitener tells apart. The narrower directions are stretched alike.
WILD = 10.0  # a held-out score is wild if it is this many times the third highest
NEW_LEVEL_ROWS = 5  # an update must end on this many anomalous rows to count as a level shift


class Birch(ClusterDetector):
    """Scores `min ‖W(x − c)‖` over the centres c, where W whitens the training rows' residuals.

    In a stream, each metric also has a forecast. What that explains, such as growth, is taken off x.
    """

    method: ClassVar[str] = "birch"
    light_share: ClassVar[float] = LIGHT_SHARE
    whitener: Whitener
    merge_radius: float
    forecast: Forecast | None = None

    @classmethod
    def fit(cls, rows: Rows, max_clusters: int = MAX_CLUSTERS) -> Self:
        encoder, forecast = Encoder.fit(rows), None
        if rows.ordered:
            forecast = Forecast.fit(amounts_of(encoder, rows), rows.seconds, rows.clock, encoder.step)
        points = encoder.encode_training(rows, forecast)
        out_of_range = encoder.is_out_of_range(points)
        unusable = out_of_range.copy()
        unusable[out_of_range] = (np.abs(points[out_of_range]) >= LARGEST).any(axis=1)
        if out_of_range.mean() > 0.5:
            out_of_range[:] = False

        def score(model: tuple[Clusters, Whitener], held_out: Bools) -> Floats:
            distances = _distances(points[held_out], *model)
            return smoothed(distances) if rows.ordered else distances

        fold, original = split(points, rows.ordered)
        learnt = original & ~out_of_range
        _, scores = cross_fit(fold, lambda training: _learn(points, training & learnt, max_clusters), score)
        scores = scores if unusable.all() else scores[~unusable]
        scores = _without_one_wild_row(scores) if rows.ordered else scores
        calibration = Conformal.of(scores, np.full(len(scores), original.mean()))

        clusters, whitener = _learn(points, learnt, max_clusters)
        sample = points[np.flatnonzero(learnt)[:: 1 + len(points) // 5000]]
        merge_radius = quantiles(_distances(sample, clusters, whitener), [0.1])[0]
        names = tuple(column.name for column in rows.columns)
        accepted = Clusters.none(points.shape[1])
        return cls(names, encoder, clusters, accepted, calibration, whitener, merge_radius, forecast)

    def is_consistent(self) -> bool:
        has_every_column = self.forecast is None or len(self.forecast.memory) == len(self.names)
        return super().is_consistent() and len(self.whitener) == self.encoder.dimensions and has_every_column

    @property
    def stream_params(self) -> StreamParams | None:
        if not self.encoder.ordered:
            return None
        params = StreamParams(True, len(self.whitener), 1, self.merge_radius, self.encoder.step, JUMP * self._unit)
        if (forecast := self.forecast) is None:
            return params
        return params._replace(columns=len(self.names), metrics=forecast.metrics, peaks=forecast.peaks)

    @property
    def outlier_cutoff(self) -> float:
        return max(super().outlier_cutoff, self._unit)

    def start(self) -> Floats:
        """The encoder's memory, and then the forecast's."""
        return np.append(super().start(), self.forecast.memory if self.forecast else [])

    def suits(self, memory: Floats) -> bool:
        return super().suits(memory) and is_sound(self.parts_of(memory)[1])

    def score(self, rows: Rows, memory: Floats, adapt: bool = False) -> Scores:
        encoder, (coding, following) = self.encoder, self.parts_of(memory)
        shown, found = encoder.readings(rows, coding), NO_FORECAST
        if self.forecast is not None:
            amounts = shown if shown is rows.values else encoder.amounts(shown)
            found = self.forecast.follow(amounts, rows.seconds, rows.clock, following, adapt)
        if encoder.has_levels and math.isnan(coding[LEVEL, 0]):
            self._initialise_levels(rows[np.arange(1)], shown, found, coding)
        points = encoder.encode(rows, shown, coding, found)
        distances = nearest(white := self.whitener(points), self._white_tiles)[1]
        return Scores(
            distances, partial(self._explain, rows, points, shown, found), white, found if len(found) else None
        )

    def follow(self, rows: Rows, memory: Floats) -> Scores:
        return self.score(rows, memory, adapt=True)

    def training_points(self, rows: Rows) -> Floats:
        return self.encoder.encode_training(rows, self.forecast)

    def facts(self) -> list[str]:
        return super().facts() + (self.forecast.facts(self.names) if self.forecast else [])

    def ranges(self, rows: Rows, memory: Floats, adapt: bool) -> Floats:
        """The forecast's expected value and range replace the fitted range, for each metric that has a forecast."""
        ranges = super().ranges(rows, memory, adapt)
        if (forecast := self.forecast) is not None:
            amounts = self.encoder.amounts(ranges[:, :, 0])
            own = forecast.ranges(amounts, rows.seconds, rows.clock, self.parts_of(memory)[1], adapt)
            ranges[:, forecast.covers, 1:] = own[:, forecast.covers]
        return ranges

    def latest_ranges(self, memory: Floats) -> Floats:
        """(columns, 4), or no rows without a forecast: the last value, and its expected one, low and high."""
        if self.forecast is None:
            return np.empty((0, 4))
        return latest_ranges(self.forecast.coefficients, self.parts_of(memory)[1])

    def parts_of(self, memory: Floats) -> tuple[Floats, Floats]:
        """Views of a stream's memory: the encoder's part, and the forecast's."""
        size = MEMORY_ROWS * self.encoder.width
        return memory[:size].reshape(MEMORY_ROWS, -1), memory[size:].reshape(-1, FORECAST_MEMORY)

    def _widened(self, rows: Rows) -> Self:
        forecast = self.forecast and self.forecast.accepting(amounts_of(self.encoder, rows), rows.seconds, rows.clock)
        return super()._widened(rows).replace(forecast=forecast)

    def scores_of(self, points: Floats) -> Floats:
        distances = self._baseline_distances(points)
        return smoothed(distances) if self.encoder.ordered else distances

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
        weights = np.ones_like(points)
        weights[:, width : copies * width] = 0  # the levels of a few rows are only a guess
        while True:
            weights[:, :width] = ~moved
            close = blame.close_centres(points, centres, allowed, weights)
            residuals = (points - close @ centres / close.sum(axis=1, keepdims=True))[:, :width]
            shift = np.median(residuals, axis=0)
            sizes = np.abs(shift) / noise * ~moved
            if sizes.max() <= 1:
                break
            moved |= sizes > max(1, sizes.max() / 2)
        agree = (np.median(np.abs(residuals - shift), axis=0) <= noise).all()
        return np.pad(np.tile(shift * moved * agree, copies), (0, self.encoder.clock_size))

    def _initialise_levels(self, first: Rows, shown: Floats, found: Floats, memory: Floats) -> None:
        """Begin a stream with the levels, and the unknown values, that best fit its first row.

        With covariance Σ, the free coordinates f that minimise the distance to a centre have the residual
        Σ_fk Σ_kk⁻¹ e_k, and leave the squared distance e_kᵀ Σ_kk⁻¹ e_k, where k are the known coordinates.
        """
        width = self.encoder.width
        trial = memory.copy()
        trial[LAST_VALUE] = np.nan  # so that unknown values show
        point = self.encoder.encode(first, shown, trial, found)[0]
        point[width : 2 * width] = np.nan
        known = ~np.isnan(point)
        # Σ is a multiple of I + F Fᵀ, so by Woodbury's identity only a system as large as F has columns is solved.
        factors, centres = self.whitener.axes * np.sqrt(self.whitener.power(-2).gains.clip(min=0)), self.centres
        residuals = (point - centres)[:, known].clip(-6, 6)  # a fault in the first row must not drag the levels
        along, own = residuals @ factors[known], factors[known]
        loads = np.linalg.solve(np.eye(own.shape[1]) + own.T @ own, along.T).T
        best = np.argmin((residuals**2).sum(axis=1) - (along * loads).sum(axis=1))
        likely = centres[best] + factors @ loads[best]
        likely[known] = centres[best, known] + residuals[best]
        memory[LAST_VALUE], memory[LEVEL] = likely[:width], likely[width : 2 * width]

    def _explain(
        self, rows: Rows, points: Floats, shown: Floats, found: Floats, which: Ints, recent: Floats | None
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
        return blame.explain(
            self.encoder, rows[which], shown[which], points, expected, terms, found[which] if len(found) else None
        )

    def _nearest_allowed(self, points: Floats, allowed: Bools) -> Ints:
        white = self.whitener(points)
        return np.asarray(
            blame.squared_distances(white, self._white_tiles, allowed, np.ones_like(white)).argmin(axis=1)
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


def amounts_of(encoder: Encoder, rows: Rows) -> Floats:
    return encoder.amounts(encoder.readings(rows, encoder.start()))


def _without_one_wild_row(scores: Floats) -> Floats:
    """One wild row, which smoothing spreads over two scores, would set the whole tail and hide every later fault."""
    third = np.partition(scores, -3)[-3] if len(scores) > 3 else 0.0
    return np.where(scores > WILD * third, third, scores) if third else scores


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
