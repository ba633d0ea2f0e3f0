"""The detector `cusum`: cumulative sums, which alarm at a shift of level.

Page (1954), as in Idé and Sugiyama, *Anomaly Detection and Change Detection* (2015), chapter 9. With a
shift of 2a standard deviations, the log-likelihood ratio of a sample is proportional to `x − a`.
"""

import math
from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Floats, Records, record_type
from amiss.core.compiled import kernel
from amiss.items.rows import Rows
from amiss.signals.channel import ChannelModel
from amiss.signals.detector import SignalDetector
from amiss.signals.findings import Fault, unjudged
from amiss.signals.memory import floats_in

ALLOWANCE = 1.0  # a, in standard deviations: a smaller one does not hold the rate on correlated noise
MAX_SCORE = 2.0  # without a cap, alarms would outlast a long shift by more than its length
MEAN_SPAN = 8  # samples, of the moving mean that a reason quotes

MEMORY = record_type(upper=float, lower=float, recent_mean=float)


class Sums(ChannelModel):
    """Scores the larger of the sums above and below the normal levels."""

    low: float  # the ends of the band of accepted levels
    high: float
    scale: float  # the largest sum in training, or 1

    @classmethod
    def fit(cls, pieces: list[Floats], window: int) -> tuple[Self, Floats]:
        draft = cls(window, low=0.0, high=0.0, scale=1.0)
        sums = np.concatenate([draft._accumulate(piece, draft.start(), math.inf)["score"] for piece in pieces])
        scale = float(sums.max(initial=1.0))
        return draft.replace(scale=scale), sums / scale

    def update(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        """Widen the band to hold the new level, and further if the new samples vary more than training's."""
        values = np.concatenate(pieces or [np.zeros(1)])
        level = float(values.mean())
        extra_spread = max(0.0, float(values.std()) - 1)
        model = self.replace(low=min(self.low, level - extra_spread), high=max(self.high, level + extra_spread))
        return model, model.scores_of(pieces)

    def start(self) -> Floats:
        return np.zeros(floats_in(MEMORY))

    def advance(self, values: Floats, memory: Floats) -> Records:
        findings = self._accumulate(values, memory, MAX_SCORE * self.scale)
        findings["score"] /= self.scale
        return findings

    def _accumulate(self, values: Floats, memory: Floats, cap: float) -> Records:
        findings = unjudged(len(values))
        _accumulate(values, memory.view(MEMORY), self.low, self.high, cap, findings)
        return findings


class Cusum(SignalDetector):
    """Alarms while a channel's level is above or below that of training."""

    method: ClassVar[str] = "cusum"
    submodels: tuple[Sums, ...]

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        return cls.fit_channels(rows, None, Sums.fit)

    def facts(self) -> list[str]:
        return []


@kernel
def _accumulate(values: Floats, memory: Records, low: float, high: float, cap: float, findings: Records) -> None:
    """Advance the two sums, each held between 0 and `cap`, and fill in the `findings` with the larger as the score."""
    state = memory[0]
    for row, value in enumerate(values):
        state.upper = min(max(0.0, state.upper + value - high - ALLOWANCE), cap)
        state.lower = min(max(0.0, state.lower + low - value - ALLOWANCE), cap)
        state.recent_mean += (value - state.recent_mean) / MEAN_SPAN
        finding = findings[row]
        finding.score = max(state.upper, state.lower)
        finding.fault = Fault.LEVEL.value
        finding.value = state.recent_mean
        finding.expected = min(max(state.recent_mean, low), high)
