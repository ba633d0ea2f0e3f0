"""P-values from a scaled χ², fitted to the scores by their moments."""

import numpy as np
from scipy.special import chdtrc, chdtri

from amiss.core.arrays import Floats
from amiss.core.calibration.conformal import SMALLEST_P
from amiss.core.storage.records import Record


class ChiSquared(Record):
    """`score / scale` has a χ² distribution, with the scores' own mean and variance."""

    mean: float
    variance: float

    @classmethod
    def of(cls, mean: float, variance: float) -> "ChiSquared":
        """Scores that are all tied still get a little spread, so that rounding cannot alarm."""
        mean = max(float(mean), 1e-12)
        return cls(mean, max(float(variance), (1e-5 * mean) ** 2))

    @property
    def degrees(self) -> float:
        return 2 * self.mean**2 / self.variance

    @property
    def scale(self) -> float:
        return self.variance / (2 * self.mean)

    def p_values(self, scores: Floats) -> Floats:
        return np.asarray(np.maximum(chdtrc(self.degrees, scores / self.scale), SMALLEST_P))

    def threshold(self, rate: float) -> float:
        return float(self.scale * chdtri(self.degrees, rate))
