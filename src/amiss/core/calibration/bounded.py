"""Conformal p-values for scores that end at 1."""

from typing import Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.storage.records import Record


class Bounded(Record):
    """Calibrates the odds `s / (1 − s)`. The ranks are the same, but a score near 1 can get a tiny p-value."""

    odds: Conformal

    @classmethod
    def of(cls, scores: Floats, counts: Ints) -> Self:
        return cls(Conformal.of(_odds(scores), counts, slack=1e-7))

    def p_values(self, scores: Floats) -> Floats:
        return self.odds.p_values(_odds(scores))

    def threshold(self, rate: float) -> float:
        return 1 - 1 / (1 + self.odds.threshold(rate))


def _odds(scores: Floats) -> Floats:
    return np.asarray(scores / np.maximum(1 - scores, 1e-6))
