"""The default for vectors: the mean gap to the three nearest normal ones."""

from typing import ClassVar, Self

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import counted
from amiss.calibration import Conformal
from amiss.directions.search import Index
from amiss.directions.units import Units
from amiss.directions.vectors import SLACK, VectorDetector, Vectors, origins_of
from amiss.items.duplicates import NEIGHBORS, Tally

LARGE = 10_000
MOST_HELD_OUT = 20_000


class Neighbors(VectorDetector):
    """Scores `1 − mean of the 3 best cosines`, and calibrates by leaving one out."""

    method: ClassVar[str] = "neighbors"
    tally: Tally
    calibration: Conformal

    @classmethod
    def is_large(cls, vectors: Vectors) -> bool:
        return len(vectors) > LARGE and len(np.unique(vectors.units.prints())) > LARGE

    @classmethod
    def fit(cls, vectors: Vectors) -> Self:
        vectors = vectors.with_direction()
        tally, new = Tally.empty().added(prints := vectors.units.prints(), prints)
        return cls._calibrated(vectors.units[new], origins_of(vectors.rows[new]), tally)

    def is_consistent(self) -> bool:
        return super().is_consistent() and len(self.tally) == len(self.stored)

    def updated(self, vectors: Vectors) -> Self:
        vectors = vectors.with_direction()
        units = vectors.units.like(self.stored)
        tally, new = self.tally.added(prints := units.prints(), prints)
        return self._calibrated(self.stored.joined(units[new]), self.origins_with(vectors.rows[new]), tally)

    def measure(self, units: Units) -> tuple[Floats, Ints, Floats]:
        nearest, gaps = self.index.nearest(units, NEIGHBORS)
        return self.tally.mean_gap(nearest, gaps), nearest[:, 0], gaps[:, 0]

    def facts(self) -> list[str]:
        return [counted(len(self.tally), "distinct vector")]

    @classmethod
    def _calibrated(cls, stored: Units, origins: Ints, tally: Tally) -> Self:
        held = tally.held_out(MOST_HELD_OUT)
        scores = tally.mean_gap(*Index(stored).nearest(stored[held], NEIGHBORS + 1), own=held)
        return cls(stored, origins, tally, Conformal.of(scores, tally.counts[held], SLACK))
