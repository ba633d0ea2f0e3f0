"""The default for vectors: the mean cosine distance to the three nearest normal ones."""

from typing import ClassVar, Self

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import counted
from amiss.calibration.conformal import Conformal
from amiss.directions.search import Index
from amiss.directions.units import UnitVectors
from amiss.directions.vectors import SLACK, VectorDetector, Vectors, origins_of
from amiss.items.duplicates import NEIGHBORS, DuplicateCounts

LARGE = 10_000  # distinct vectors, above which the default is `mixture`
MAX_HELD_OUT = 20_000


class Neighbors(VectorDetector):
    """Scores `1 − mean of the 3 best cosines`, and calibrates by leaving one out."""

    method: ClassVar[str] = "neighbors"
    duplicates: DuplicateCounts
    calibration: Conformal

    @classmethod
    def is_large(cls, vectors: Vectors) -> bool:
        return len(vectors) > LARGE and len(np.unique(vectors.units.hashes())) > LARGE

    @classmethod
    def fit(cls, vectors: Vectors) -> Self:
        vectors = vectors.with_direction()
        duplicates, new = DuplicateCounts.empty().added(hashes := vectors.units.hashes(), hashes)
        return cls._calibrated(vectors.units[new], origins_of(vectors.rows[new]), duplicates)

    def is_consistent(self) -> bool:
        return super().is_consistent() and len(self.duplicates) == len(self.stored)

    def update(self, vectors: Vectors) -> Self:
        vectors = vectors.with_direction()
        units = vectors.units.like(self.stored)
        duplicates, new = self.duplicates.added(hashes := units.hashes(), hashes)
        return self._calibrated(self.stored.joined(units[new]), self.origins_with(vectors.rows[new]), duplicates)

    def measure(self, units: UnitVectors) -> tuple[Floats, Ints, Floats]:
        nearest, distances = self.index.nearest(units, NEIGHBORS)
        return self.duplicates.mean_distance(nearest, distances), nearest[:, 0], distances[:, 0]

    def facts(self) -> list[str]:
        return [counted(len(self.duplicates), "distinct vector")]

    @classmethod
    def _calibrated(cls, stored: UnitVectors, origins: Ints, duplicates: DuplicateCounts) -> Self:
        held = duplicates.held_out(MAX_HELD_OUT)
        scores = duplicates.mean_distance(*Index(stored).nearest(stored[held], NEIGHBORS + 1), own=held)
        return cls(stored, origins, duplicates, Conformal.of(scores, duplicates.counts[held], SLACK))
