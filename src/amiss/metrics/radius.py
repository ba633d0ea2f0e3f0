"""The published rule: a row is normal when some micro-cluster holds it within its radius.

Gulenko et al., "Detecting Anomalous Behavior of Black-Box Services Modeled with Distance-Based Online
Clustering", IEEE CLOUD 2018.
"""

import math
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.calibration.crossfit import cross_fit
from amiss.core.compiled import kernel
from amiss.detector import Explanation, Scores, State, StreamDetector, StreamParams
from amiss.items.rows import Rows
from amiss.metrics import blame
from amiss.metrics.clusters import MAX_CLUSTERS, ClusterDetector, Clusters, split
from amiss.metrics.encoding import NO_EVIDENCE, Encoder
from amiss.metrics.encoding_kernels import LARGEST
from amiss.search import lanes
from amiss.search.tiles import squares_to, tiles_of
from amiss.series.evidence import ranges_of


class Radius(ClusterDetector, StreamDetector[Rows]):
    """Scores `min(‖x − c‖ − r)` over all micro-clusters, on standardised columns."""

    method: ClassVar[str] = "radius"

    @classmethod
    def fit(cls, rows: Rows, max_clusters: int = MAX_CLUSTERS) -> Self:
        encoder = Encoder.fit(rows, plain=True)
        points = encoder.encode_training(rows)
        finite = (np.abs(points) < LARGEST).all(axis=1)
        points = points[finite] if finite.mean() > 0.5 else points

        def score(clusters: Clusters, held_out: Bools) -> Floats:
            return _margins(points[held_out], tiles_of(clusters.centres), clusters.radii)[1]

        fold, original = split(points, rows.ordered)
        _, scores = cross_fit(
            fold, lambda training: Clusters.fit(points, np.flatnonzero(training & original), max_clusters), score
        )
        names = tuple(column.name for column in rows.columns)
        fitted, accepted = Clusters.fit(points, np.flatnonzero(original), max_clusters), Clusters.none(points.shape[1])
        return cls(names, encoder, fitted, accepted, Conformal.of(scores, np.full(len(scores), original.mean())))

    @property
    def stream_params(self) -> StreamParams | None:
        return StreamParams(interval=self.encoder.step) if self.encoder.ordered else None

    @property
    def outlier_cutoff(self) -> float:
        return max(1.0, 2 * float(np.average(self.fitted.radii, weights=self.fitted.weights)))

    def start(self) -> State:
        return State(self.encoder.start().ravel())

    def step(self, rows: Rows, state: State, learn: bool) -> Scores:
        memory = self.encoder.memory_in(state)
        shown = self.encoder.readings(rows, memory)
        points, _ = self.encoder.encode(rows, shown, memory)
        explain = partial(self._explain, rows, points, shown)
        scores = self.scores_of(points)
        return Scores(scores, explain, ranges=lambda: ranges_of(shown, NO_EVIDENCE, self.fitted_ranges()))

    def scores_of(self, points: Floats) -> Floats:
        return _margins(points, *self._balls)[1]

    def extra_columns(self, scores: Floats) -> dict[str, Bools]:
        return {"outside": scores > 0}

    def _explain(self, rows: Rows, points: Floats, shown: Floats, which: Ints, _: Floats | None) -> Explanation:
        points, centres = points[which], self.centres
        compared = _margins(points, *self._balls)[0]
        terms = (points - centres[compared]) ** 2
        allowed = self._own_regime(blame.same_time(points, centres, 0), compared)
        expected = blame.expected_points(self.encoder, points, centres, allowed, terms)
        return blame.explain(self.encoder, rows[which], shown[which], points, expected, terms)

    @cached_property
    def _balls(self) -> tuple[Floats, Floats]:
        return tiles_of(self.centres), np.r_[self.fitted.radii, self.accepted.radii]


@kernel
def _margins(points: Floats, tiles: Floats, radii: Floats) -> tuple[Ints, Floats]:
    """For each point, the cluster that comes closest to holding it, and how far outside that one it lies."""
    which, margins = np.zeros(len(points), np.int64), np.empty(len(points))
    squares = np.empty(len(tiles) * lanes.DOUBLES)
    for row in range(len(points)):
        for tile in range(len(tiles)):
            lanes.store(squares, (tile * lanes.DOUBLES,), squares_to(points, row, row, tiles[tile], 0)[0])
        margins[row] = np.inf
        for cluster, radius in enumerate(radii):
            margin = math.sqrt(squares[cluster]) - radius
            if margin < margins[row]:
                which[row], margins[row] = cluster, margin
    return which, margins
