"""For a small model: a mixture of von Mises-Fisher distributions of one concentration, which is spherical k-means."""

from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.formatting import counted
from amiss.detector import MIN_SAMPLES
from amiss.directions.vectors import SLACK, VectorDetector, Vectors, origins_of
from amiss.errors import check_count
from amiss.items.duplicates import DuplicateCounts
from amiss.search import kmeans
from amiss.search.index import Index
from amiss.search.units import UnitVectors

COMPONENTS = 512  # by default
ROUNDS = 8  # of k-means, at most
MAX_ROWS = 100_000  # are sampled from a larger input
HELD_OUT_ONE_IN = 5  # rows are kept out of the centres, to calibrate on
MIN_ROWS_PER_CENTRE = 4  # on average, so that few rows give fewer centres than `components`
SEED_ROWS_PER_CENTRE = 20  # are searched for distinct rows from which to start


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
        training, held_out = _split(vectors)
        centres, rows = _cluster(training, check_count("components", components))
        scores = _scores(centres, held_out)
        return cls(centres, origins_of(rows), components, Conformal.of(scores, slack=SLACK))

    def update(self, vectors: Vectors) -> Self:
        return self.with_more(_deduplicated(vectors.with_direction()))

    def with_more(self, vectors: Vectors) -> Self:
        """Like `update`, with no filtering. New rows are clustered apart; if they are few, each is a centre."""
        if len(vectors) < MIN_SAMPLES:
            return self.replace(stored=self.stored.joined(vectors.units), origins=self.origins_with(vectors.rows))
        training, held_out = _split(vectors)
        centres, rows = _cluster(training, self.components)
        stored = self.stored.joined(centres)
        scores = _scores(stored, held_out)
        return type(self)(stored, self.origins_with(rows), self.components, self.calibration.extended(scores))

    def phrase(self, row: str, cosine: str) -> str:
        return f"nearest the cluster of normal {row}, at a cosine of {cosine}"

    def facts(self) -> list[str]:
        return [counted(len(self.stored), "component")]


def _scores(centres: UnitVectors, vectors: Vectors) -> Floats:
    _, distances = Index(centres).closest(vectors.units)
    return distances


def _deduplicated(vectors: Vectors) -> Vectors:
    """At most `MAX_ROWS` of the rows, with each as often as `DuplicateCounts` counts it."""
    hashes = vectors.units.hashes()
    duplicates, firsts = DuplicateCounts.empty().added(hashes, hashes, MAX_ROWS)
    return vectors[np.repeat(firsts, duplicates.counts)]


def _split(vectors: Vectors) -> tuple[Vectors, Vectors]:
    """Shuffled rows to cluster, and others to calibrate on. A single row is both."""
    order = np.random.default_rng(0).permutation(len(vectors))
    held_out_count = max(1, len(order) // HELD_OUT_ONE_IN)
    first_training = min(held_out_count, len(order) - 1)
    return vectors[order[first_training:]], vectors[order[:held_out_count]]


def _cluster(vectors: Vectors, components: int) -> tuple[UnitVectors, Ints]:
    """Spherical k-means from the first distinct rows. Returns the centres, and the input row nearest each."""
    units = vectors.units
    count = max(1, min(components, len(units) // MIN_ROWS_PER_CENTRE))
    _, distinct = np.unique(units[: SEED_ROWS_PER_CENTRE * components].hashes(), return_index=True)
    centres = kmeans.refined(units[np.sort(distinct)[:count]], units, ROUNDS)

    clusters, distances = Index(centres).closest(units)
    by_distance = np.argsort(distances, kind="stable")
    used, firsts = np.unique(clusters[by_distance], return_index=True)
    return centres[used], vectors.rows[by_distance[firsts]]
