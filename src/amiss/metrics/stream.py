"""The default for streams of metrics: a forecast for each metric, and BIRCH micro-clusters of them all together."""

import math
from functools import partial
from typing import Self

import numpy as np

from amiss._utils.arrays import Floats, Records
from amiss._utils.nearest import nearest
from amiss.base import Scores, State, StreamDetector, StreamParams
from amiss.items.rows import Rows
from amiss.metrics.birch import Birch
from amiss.metrics.clusters import MAX_CLUSTERS
from amiss.metrics.encoding import Encoder
from amiss.metrics.encoding_kernels import JUMP, LAST_VALUE, LEVEL
from amiss.series.forecaster import Forecaster


class MetricStream(Birch, StreamDetector[Rows]):
    """The forecaster sees a metric that disagrees with its past; the clusters, metrics that disagree with each other.

    What the forecaster explains, such as growth, is taken off a row before the clusters see it.
    """

    forecaster: Forecaster

    @classmethod
    def fit(cls, rows: Rows, max_clusters: int = MAX_CLUSTERS) -> Self:
        encoder = Encoder.fit(rows)
        forecaster = forecaster_of(encoder, rows)
        points = encoder.encode_training(rows, forecaster.growth_at(rows.seconds), forecaster.job_rows(rows.clock))
        return cls(*cls.clustered(rows, encoder, points, max_clusters), forecaster)

    def is_consistent(self) -> bool:
        return super().is_consistent() and len(self.forecaster.traits) == len(self.names) and self.encoder.has_levels

    @property
    def stream_params(self) -> StreamParams:
        return StreamParams(
            smooth=True,
            dimensions=len(self.whitener),
            merge_radius=self.merge_radius,
            interval=self.encoder.step,
            least_peak=JUMP * self._unit,
            columns=len(self.names),
            metrics=int(self.forecaster.covers.sum()),
            block_rows=self.forecaster.rows_per_block,
        )

    def start(self) -> State:
        return State(self.encoder.start().ravel())

    def suits(self, state: State) -> bool:
        return super().suits(state) and self.forecaster.suits(state.forecast)

    def score(self, rows: Rows) -> Scores:
        return self.step(rows, self.start(), learn=False)

    def step(self, rows: Rows, state: State, learn: bool) -> Scores:
        encoder, memory = self.encoder, self.encoder.memory_in(state)
        shown = encoder.readings(rows, memory)
        state.forecast = self.forecaster.resumed(state.forecast)
        amounts = shown if shown is rows.values else encoder.amounts(shown)
        evidence, unrest = self.forecaster.follow(amounts, rows.seconds, rows.clock, state.forecast, learn)
        if math.isnan(memory[LEVEL, 0]):
            self._initialise_levels(rows[np.arange(1)], shown, evidence, memory)
        points, is_novel = encoder.encode(rows, shown, memory, evidence, learn)
        white = self.whitener(points)
        explain = partial(self._explain, rows, points, shown, evidence)
        return Scores(nearest(white, self._white_tiles)[1], explain, white, evidence, unrest, is_novel)

    def training_points(self, rows: Rows) -> Floats:
        forecaster = self.forecaster
        return self.encoder.encode_training(rows, forecaster.growth_at(rows.seconds), forecaster.job_rows(rows.clock))

    def facts(self) -> list[str]:
        return super().facts() + self.forecaster.facts(self.names)

    def ranges(self, rows: Rows, state: State, learn: bool) -> Floats:
        """The forecast's expected value and range, for each metric that has a forecast; and else the fitted range."""
        ranges = self.fitted_ranges(rows, state)
        amounts = self.encoder.amounts(ranges[:, :, 0])
        forecast = self.forecaster.resumed(state.forecast)
        evidence, _ = self.forecaster.follow(amounts, rows.seconds, rows.clock, forecast, learn)
        expected = np.where(np.isfinite(amounts), evidence["expected"], np.nan)
        covered = self.forecaster.covers
        ranges[:, covered, 1:] = self._around(expected, evidence["room"])[:, covered]
        return ranges

    def latest_ranges(self, state: State) -> Floats:
        """(columns, 4): the last value, and its expected one, low and high. They are NaN without a forecast."""
        metrics = self.forecaster.resumed(state.forecast).metrics
        ranges = np.c_[metrics["value"], self._around(metrics["expected"], metrics["room"])]
        ranges[~self.forecaster.covers] = np.nan
        return np.asarray(ranges)

    def _around(self, expected: Floats, room: Floats) -> Floats:
        """The expected values, and the low and the high of their ranges, along a new last axis."""
        lowest = np.where(self.forecaster.traits["is_amount"], 0.0, -np.inf)
        return np.stack([expected, np.maximum(expected - room, lowest), expected + room], axis=-1)

    def _widened(self, rows: Rows) -> Self:
        forecaster = self.forecaster.accepting(amounts_of(self.encoder, rows), rows.seconds, rows.clock)
        return super()._widened(rows).replace(forecaster=forecaster)

    def _initialise_levels(self, first: Rows, shown: Floats, evidence: Records, memory: Floats) -> None:
        """Begin a stream with the levels, and the unknown values, that best fit its first row.

        With covariance Σ, the free coordinates f that minimise the distance to a centre have the residual
        Σ_fk Σ_kk⁻¹ e_k, and leave the squared distance e_kᵀ Σ_kk⁻¹ e_k, where k are the known coordinates.
        """
        width = self.encoder.width
        trial = memory.copy()
        trial[LAST_VALUE] = np.nan  # so that unknown values show
        point = self.encoder.encode(first, shown, trial, evidence)[0][0]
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


def amounts_of(encoder: Encoder, rows: Rows) -> Floats:
    """The values of a whole recording that can be forecast."""
    return encoder.amounts(encoder.readings(rows, encoder.start()))


def forecaster_of(encoder: Encoder, rows: Rows) -> Forecaster:
    return Forecaster.fit(amounts_of(encoder, rows), rows.seconds, rows.clock, encoder.step)
