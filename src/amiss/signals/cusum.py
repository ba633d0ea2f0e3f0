"""Cumulative sums, for changes of level: as a detector, and as a way to find change points.

Page (1954), as in Idé and Sugiyama, *Anomaly Detection and Change Detection* (2015), chapter 9. With a
shift of 2a standard deviations, the log-likelihood ratio of a sample is proportional to `x − a`.
"""

import math
from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.compiled import kernel
from amiss.errors import AmissError, check_count
from amiss.items.rows import Rows
from amiss.signals.changepoints.change import LENIENT, Change, strongest_apart
from amiss.signals.changepoints.noise import MEDIAN_SQUARE, block_contrasts
from amiss.signals.detector import EXPECTED, FAULT, LEVEL, SCORE, VALUE, ChannelModel, SignalDetector
from amiss.signals.period import window_for

ALLOWANCE = 1.0  # the detector's a: a smaller one does not hold the rate on correlated noise
SEARCH_ALLOWANCE = 0.5  # the a for change points
MAX_DEVIATION = 4.0  # standard deviations: one spike must not make a change


class Sums(ChannelModel):
    """Scores the larger of the sums above and below the normal levels."""

    low: float  # the accepted levels
    high: float
    scale: float  # of the sums in training

    @classmethod
    def fit(cls, pieces: list[Floats], window: int) -> tuple[Self, Floats]:
        sums = np.concatenate([_sums(piece, np.zeros(3), 0.0, 0.0, math.inf)[:, SCORE] for piece in pieces])
        return cls(window, 0.0, 0.0, scale := float(sums.max(initial=1.0))), sums / scale

    def update(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        values = np.concatenate(pieces or [np.zeros(1)])
        level, wider = float(values.mean()), max(0.0, float(values.std()) - 1)
        model = self.replace(low=min(self.low, level - wider), high=max(self.high, level + wider))
        return model, model.scores_of(pieces)

    def start(self) -> Floats:
        return np.zeros(3)

    def advance(self, values: Floats, memory: Floats) -> Floats:
        # Without a cap, alarms would outlast a long shift by more than its length.
        findings = _sums(values, memory, self.low, self.high, 2 * self.scale)
        findings[:, SCORE] /= self.scale
        return findings


class Cusum(SignalDetector):
    method: ClassVar[str] = "cusum"
    submodels: tuple[Sums, ...]

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        return cls.fit_channels(rows, None, Sums.fit)

    def facts(self) -> list[str]:
        return []


def find(values: Floats, window: int | None = None, lenient: bool = False) -> list[Change]:
    """The changes of level in standardised (samples, channels). After each, `window` samples set the new level."""
    window = window_for(values) if window is None else check_count("window", window, least=2)
    if window >= len(values):
        raise AmissError(
            f"cusum with a window of {window} needs more samples than that, and has {len(values)}: "
            "give a longer series or a shorter window"
        )
    threshold = (math.log(values.size) + 5) * (LENIENT if lenient else 1)
    found = []
    for j, channel in enumerate(values.T):
        scaled = channel / _noise(channel, window)
        alarms = _search(scaled, np.r_[0, scaled.cumsum()], window, threshold)
        found += [Change(int(row), "level", j, strength) for row, strength in alarms]
    return strongest_apart(found, window)


def _noise(values: Floats, window: int) -> float:
    """The long-run standard deviation, which autocorrelation raises, from the differences of adjacent blocks."""
    totals, variances = np.r_[0, values.cumsum()], [np.mean(np.diff(values) ** 2) / 2]
    for size in {window // 4, window // 2, window, 2 * window} - {0}:
        if 20 * size <= len(values):
            variances.append(np.median(block_contrasts(totals, size) ** 2) / (MEDIAN_SQUARE * 2 * size))
    return math.sqrt(max(variances))


@kernel
def _sums(values: Floats, memory: Floats, low: float, high: float, cap: float) -> Floats:
    """Two-sided CUSUM. The memory is the upper sum, the lower sum, and an EWMA that only the reasons quote."""
    findings = np.empty((len(values), 4))
    for row, value in enumerate(values):
        memory[0] = min(max(0.0, memory[0] + value - high - ALLOWANCE), cap)
        memory[1] = min(max(0.0, memory[1] + low - value - ALLOWANCE), cap)
        memory[2] += (value - memory[2]) / 8
        found = findings[row]
        found[SCORE], found[FAULT] = max(memory[0], memory[1]), LEVEL
        found[VALUE], found[EXPECTED] = memory[2], min(max(memory[2], low), high)
    return findings


@kernel
def _search(values: Floats, totals: Floats, window: int, threshold: float) -> list[tuple[int, float]]:
    """The row and the strength of each change, given the values' prefix sums `totals`.

    When a sum passes the threshold, the change is where it last was 0. The reference level is the mean up to there.
    """
    found = [(0, 0.0)][:0]  # empty, but typed
    first, sums, zeros = 0, np.zeros(2), np.full(2, window)
    row = window
    while row < len(values):
        for side in range(2):
            level = (totals[zeros[side]] - totals[first]) / (zeros[side] - first)
            deviation = min((1 - 2 * side) * (values[row] - level), MAX_DEVIATION)
            sums[side] = max(0.0, sums[side] + deviation - SEARCH_ALLOWANCE - 1 / math.sqrt(zeros[side] - first))
            if sums[side] == 0:
                zeros[side] = row + 1
            elif sums[side] > threshold:
                first, stop = zeros[side], min(len(values), max(row + 1, zeros[side] + window))
                count = stop - first
                evidence = abs(totals[stop] - totals[first] - level * count) - SEARCH_ALLOWANCE * count
                found.append((first, max(sums[side], evidence) / threshold))
                sums[0] = sums[1] = 0.0
                zeros[0] = zeros[1] = stop
                row = stop - 1
                break
        row += 1
    return found
