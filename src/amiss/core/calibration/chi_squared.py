"""P-values from a scaled χ², fitted to the scores by their moments."""

import numpy as np
from scipy.special import chdtrc, chdtri

from amiss.core.arrays import Floats
from amiss.core.calibration.conformal import SMALLEST_P
from amiss.core.storage.records import Record

LEAST_MEAN = 1e-12  # Scores that are all 0 still need a scale.
LEAST_SPREAD = 1e-5  # Scores that are all tied get this share of their mean as a deviation, so rounding cannot alarm.


class ChiSquared(Record):
    """`score / scale` has a χ² distribution, with the scores' own mean and variance."""

    mean: float
    variance: float

    @classmethod
    def of(cls, mean: float, variance: float) -> "ChiSquared":
        """Calibrate on the moments of held-out scores."""
        mean = max(float(mean), LEAST_MEAN)
        return cls(mean, max(float(variance), (LEAST_SPREAD * mean) ** 2))

    @property
    def degrees(self) -> float:
        return 2 * self.mean**2 / self.variance

    @property
    def scale(self) -> float:
        return self.variance / (2 * self.mean)

    def p_values(self, scores: Floats) -> Floats:
        return np.asarray(np.maximum(chdtrc(self.degrees, scores / self.scale), SMALLEST_P))

    def threshold(self, rate: float) -> float:
        """The score above which the p-value is at most `rate`."""
        return float(self.scale * chdtri(self.degrees, rate))
