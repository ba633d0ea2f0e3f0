"""For a small model: a mixture of von Mises-Fisher distributions of one concentration, which is spherical k-means."""

from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.formatting import counted
from amiss.detector import MIN_SAMPLES
from amiss.directions.vectors import SLACK, VectorDetector, Vectors, origins_of
from amiss.errors import check_count
from amiss.items.duplicates import DuplicateCounts
from amiss.search import kmeans
from amiss.search.index import Index
from amiss.search.units import UnitVectors

COMPONENTS = 512
ROUNDS = 8
MAX_ROWS = 100_000


class Mixture(VectorDetector):
    """Scores `1 − the best cosine` among the centres. A fifth of the rows are kept out of them, to calibrate."""

    method: ClassVar[str] = "mixture"
    components: int
    calibration: Conformal

    @classmethod
    def fit(cls, vectors: Vectors, components: int = COMPONENTS) -> Self:
        return cls.learn(_deduplicated(vectors.with_direction()), components)

    @classmethod
    def learn(cls, vectors: Vectors, components: int = COMPONENTS) -> Self:
        """Like `fit`, but keeps zero vectors and duplicates: the caller has dealt with them."""
        learnt, held = _split(vectors)
        centres, rows = _cluster(learnt, check_count("components", components))
        scores = Index(centres).nearest(held.units, 1)[1][:, 0]
        return cls(centres, origins_of(rows), components, Conformal.of(scores, slack=SLACK))

    def update(self, vectors: Vectors) -> Self:
        return self.with_more(_deduplicated(vectors.with_direction()))

    def with_more(self, vectors: Vectors) -> Self:
        """Like `update`, with no filtering. New rows are clustered apart; if they are few, each is a centre."""
        if len(vectors) < MIN_SAMPLES:
            return self.replace(stored=self.stored.joined(vectors.units), origins=self.origins_with(vectors.rows))
        learnt, held = _split(vectors)
        centres, rows = _cluster(learnt, self.components)
        stored = self.stored.joined(centres)
        scores = Index(stored).nearest(held.units, 1)[1][:, 0]
        return type(self)(stored, self.origins_with(rows), self.components, self.calibration.extended(scores))

    def phrase(self, row: str, cosine: str) -> str:
        return f"nearest the cluster of normal {row}, at a cosine of {cosine}"

    def facts(self) -> list[str]:
        return [counted(len(self.stored), "component")]


def _deduplicated(vectors: Vectors) -> Vectors:
    duplicates, new = DuplicateCounts.empty().added(hashes := vectors.units.hashes(), hashes, MAX_ROWS)
    return vectors[np.repeat(new, duplicates.counts)]


def _split(vectors: Vectors) -> tuple[Vectors, Vectors]:
    """Shuffled rows to cluster, and a fifth to calibrate on."""
    order = np.random.default_rng(0).permutation(len(vectors))
    cut = max(1, len(order) // 5)
    return vectors[order[min(cut, len(order) - 1) :]], vectors[order[:cut]]


def _cluster(vectors: Vectors, components: int) -> tuple[UnitVectors, Ints]:
    """Spherical k-means from the first distinct rows. Returns the centres, and the row nearest each."""
    units = vectors.units
    distinct = np.sort(np.unique(units[: 20 * components].hashes(), return_index=True)[1])
    starts = units[distinct[: max(1, min(components, len(units) // 4))]]
    centres = kmeans.refined(starts, units, ROUNDS)
    members, distances = Index(centres).nearest(units, 1)
    order = np.argsort(distances.ravel(), kind="stable")
    used, closest = np.unique(members.ravel()[order], return_index=True)
    return centres[used], vectors.rows[order[closest]]
