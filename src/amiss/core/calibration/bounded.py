"""Conformal p-values for scores that end at 1."""

from typing import Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.storage.records import Record

TIED_ODDS = 1e-7  # Odds this close count as equal, so that rounding cannot alarm.
LEAST_REST = 1e-6  # A score counts as at least this far from 1, so that its odds are finite.


class Bounded(Record):
    """Calibrates the odds `s / (1 − s)`. The ranks are the same, but a score near 1 can get a tiny p-value."""

    odds: Conformal

    @classmethod
    def of(cls, scores: Floats, counts: Ints) -> Self:
        """Calibrate on held-out scores, each seen `counts` times."""
        return cls(Conformal.of(_odds(scores), counts, slack=TIED_ODDS))

    def p_values(self, scores: Floats) -> Floats:
        return self.odds.p_values(_odds(scores))

    def threshold(self, rate: float) -> float:
        """The score above which the p-value is at most `rate`."""
        return 1 - 1 / (1 + self.odds.threshold(rate))


def _odds(scores: Floats) -> Floats:
    return np.asarray(scores / np.maximum(1 - scores, LEAST_REST))
