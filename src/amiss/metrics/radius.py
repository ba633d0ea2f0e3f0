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
from amiss.metrics.encoding import NO_EVIDENCE, Encoder, are_finite
from amiss.metrics.encoding_kernels import NO_CLOCK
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
        is_finite = are_finite(points)
        if is_finite.mean() > 0.5:
            points = points[is_finite]
        fold, is_original = split(points, rows.ordered)

        def learn(training: Bools) -> Clusters:
            return Clusters.fit(points, np.flatnonzero(training & is_original), max_clusters)

        def score(clusters: Clusters, held_out: Bools) -> Floats:
            return _margins(points[held_out], tiles_of(clusters.centres), clusters.radii)[1]

        _, scores = cross_fit(fold, learn, score)
        return cls(
            names=tuple(column.name for column in rows.columns),
            encoder=encoder,
            fitted=learn(is_original),
            accepted=Clusters.none(points.shape[1]),
            calibration=Conformal.of(scores, np.full(len(scores), is_original.mean())),
        )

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
        points = points[which]
        centres = self.centres
        compared = _margins(points, *self._balls)[0]
        terms = (points - centres[compared]) ** 2
        allowed = self._same_regime(blame.same_time(points, centres, NO_CLOCK), compared)
        expected = blame.expected_points(self.encoder, points, centres, allowed, terms)
        return blame.explain(self.encoder, rows[which], shown[which], points, expected, terms)

    @cached_property
    def _balls(self) -> tuple[Floats, Floats]:
        """The centres as tiles for the search, and their radii."""
        return tiles_of(self.centres), np.r_[self.fitted.radii, self.accepted.radii]


@kernel
def _margins(points: Floats, tiles: Floats, radii: Floats) -> tuple[Ints, Floats]:
    """For each point, the cluster that comes closest to holding it, and how far outside that one it lies."""
    closest = np.zeros(len(points), np.int64)
    margins = np.empty(len(points))
    squares = np.empty(len(tiles) * lanes.DOUBLES)
    for row in range(len(points)):
        for tile in range(len(tiles)):
            lanes.store(squares, (tile * lanes.DOUBLES,), squares_to(points, row, row, tiles[tile], 0)[0])
        margins[row] = np.inf
        for cluster, radius in enumerate(radii):
            margin = math.sqrt(squares[cluster]) - radius
            if margin < margins[row]:
                closest[row] = cluster
                margins[row] = margin
    return closest, margins
