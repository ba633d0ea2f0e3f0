"""The distance from the latest window to the nearest normal one."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss._utils.arrays import Floats, Ints
from amiss._utils.compiled import vector_kernel
from amiss.signals.detector import LEVEL, SHAPE, SPREAD, ChannelModel
from amiss.storage.records import Shape, are_offsets

MAX_SAMPLES = 20_000  # of one recording, or 40 windows if that is more: each new window is compared with all
FLAT = 0.01  # a floor on a window's standard deviation, so that z-normalising does not amplify noise
MIN_SCALE = 0.001
NO_WINDOW = 1e30  # a penalty on the squared distance that rules a window out

# The rows of `_window_stats`.
MEAN, STD, SQUARE, PENALTY = range(4)


class Windows(ChannelModel):
    """Scores `max(z, raw / 2)`. The z-normalised distance alone would be blind to level and gain."""

    samples: Annotated[Floats, Shape("samples")]  # the normal segments, end to end
    ends: Annotated[Ints, Shape("stretches")]  # of the segments
    scales: Annotated[Floats, Shape(2)]  # the 99th percentile of each distance in training

    @classmethod
    def fit(cls, pieces: list[Floats], window: int) -> tuple[Self, Floats]:
        model, matches = cls(window, np.empty(0), np.empty(0, np.int64), np.ones(2))._joined(pieces)
        if len(found := matches[~np.isnan(matches[:, 0]), :2]):
            model = model.replace(scales=np.quantile(found, 0.99, axis=0).clip(min=MIN_SCALE))
        return model, model._score(matches)

    def is_consistent(self) -> bool:
        return are_offsets(np.r_[0, self.ends], len(self.samples))

    def update(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        model, matches = self._joined(pieces)
        return model, model._score(matches)

    @property
    def noise(self) -> float:
        """About the standard deviation of what the nearest normal window does not explain."""
        return float(self.scales[1])

    def start(self) -> Floats:
        return np.full(self.window - 1, np.nan)

    def advance(self, values: Floats, memory: Floats) -> Floats:
        series = np.r_[memory, values]
        memory[:] = series[len(values) :]
        series, findings = series[np.isnan(series).sum() :], np.full((len(values), 4), np.nan)
        if len(series) < self.window or len(self.samples) < self.window:
            return findings
        matches, own = self._match(series, -1), _window_stats(series, self.window)
        usual = self._normal_stats[:, matches[:, 2].astype(np.int64)]
        off = np.abs(own[:SQUARE] - usual[:SQUARE])
        is_raw = matches[:, 1] / self.scales[1] / 2 > matches[:, 0] / self.scales[0]
        is_offset = is_raw & (off.max(axis=0) > matches[:, 1] / 2)  # the mean or the spread explains the distance
        faults = np.where(is_offset, np.where(off[MEAN] > off[STD], LEVEL, SPREAD), SHAPE)
        chosen = [faults == LEVEL, faults == SPREAD]
        shown = np.select(chosen, own[:SQUARE], series[self.window - 1 :])
        expected = np.select(chosen, usual[:SQUARE], self.samples[matches[:, 2].astype(np.int64) + self.window - 1])
        findings[-len(matches) :] = np.column_stack([self._score(matches), faults, shown, expected])
        return findings

    def _joined(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        """The model with more segments; and each new window's best match among those that do not overlap it."""
        starts = np.cumsum([0, *map(len, pieces)])
        kept = _subsampled([(a, b) for a, b in pairwise(starts) if b - a >= self.window], self.window)
        series, matches = np.concatenate([np.empty(0), *pieces]), np.full((starts[-1], 3), np.nan)
        offsets = len(self.samples) + np.cumsum([0, *(b - a for a, b in kept)])
        samples = np.concatenate([self.samples, *(series[a:b] for a, b in kept)])
        model = self.replace(samples=samples, ends=np.r_[self.ends, offsets[1:]].astype(np.int64))
        for (a, b), offset in zip(kept, offsets, strict=False):
            matches[a + self.window - 1 : b] = model._match(series[a:b], int(offset))
        matches[matches[:, 0] > 1e9] = np.nan  # every other window overlaps it
        return model, matches

    def _match(self, series: Floats, own: int) -> Floats:
        """`own` is where the series stands in the normal samples, or −1 if it is not among them."""
        first = np.correlate(self.samples, series[: self.window])
        return _nearest(series, _window_stats(series, self.window), self.samples, self._normal_stats, first, own)

    def _score(self, matches: Floats) -> Floats:
        return np.asarray((matches[:, :2] / self.scales / [1, 2]).max(axis=1))

    @cached_property
    def _normal_stats(self) -> Floats:
        stats = _window_stats(self.samples, self.window)
        for end in self.ends:
            stats[PENALTY, end - self.window + 1 : end] = NO_WINDOW  # it would straddle two segments
        return stats


def _subsampled(segments: list[tuple[int, int]], window: int) -> list[tuple[int, int]]:
    """All the segments, or cuts of eight windows from all over a long recording."""
    most, size = max(MAX_SAMPLES, 40 * window), 8 * window
    if sum(b - a for a, b in segments) <= most:
        return segments
    cuts = [(start, min(start + size, b)) for a, b in segments for start in range(a, b - window + 1, size)]
    return [cuts[k] for k in np.unique(np.linspace(0, len(cuts) - 1, most // size).astype(int))]


def _window_stats(series: Floats, window: int) -> Floats:
    """(4, windows): each one's mean, standard deviation and mean square, and a penalty of 0."""
    means, squares = (sliding_window_view(power, window).mean(axis=1) for power in (series, series**2))
    return np.array([means, np.sqrt((squares - means**2).clip(min=0)), squares, np.zeros(len(means))])


@vector_kernel
def _nearest(series: Floats, query_stats: Floats, samples: Floats, stats: Floats, first: Floats, own: int) -> Floats:
    """(windows, 3): the least z-normalised and raw RMS distance to a normal window, and the nearest window by z.

    `first` holds the dot products of the series' first window with the normal ones.
    Moving both windows on by a sample changes their dot product by two terms (STOMP; Zhu et al. 2016).
    If the series stands at position `own` of the samples, windows that overlap are passed over.
    """
    count, window = len(first), len(samples) - len(first) + 1
    matches, dots, older = np.empty((query_stats.shape[1], 3)), first / window, np.empty(count)
    inverses, norms = np.empty(count), np.empty(count)
    for j in range(count):
        inverses[j] = 1 / max(stats[STD, j], FLAT)
        norms[j] = (stats[STD, j] * inverses[j]) ** 2 + stats[PENALTY, j]
    means, squares, entering = stats[MEAN], stats[SQUARE] + stats[PENALTY], samples[window:]
    for row in range(len(matches)):
        if row:
            dots, older = older, dots
            gone, new, later = series[row - 1] / window, series[row + window - 1] / window, dots[1:]
            for j in range(count - 1):
                later[j] = older[j] - gone * samples[j] + new * entering[j]
            dots[0] = 0.0
            for k in range(window):
                dots[0] += series[row + k] * samples[k] / window
        mean, square, twice = query_stats[MEAN, row], query_stats[SQUARE, row], 2 / max(query_stats[STD, row], FLAT)
        norm = (query_stats[STD, row] * twice / 2) ** 2
        shape = raw = np.int64(np.float32(NO_WINDOW).view(np.int32)) << 32
        skipped = (count, count) if own < 0 else (max(0, own + row - window + 1), min(count, own + row + window))
        for low, high in ((0, skipped[0]), (skipped[1], count)):
            # Positive floats sort as their bits do, and minima of integers run in SIMD lanes.
            for j in range(np.uint64(low), np.uint64(high)):
                z = abs(norm + norms[j] - twice * inverses[j] * (dots[j] - mean * means[j]))
                shape = min(shape, np.int64(np.float32(z).view(np.int32)) << 32 | np.int64(j))
                raw = min(raw, np.int64(np.float32(abs(square + squares[j] - 2 * dots[j])).view(np.int32)) << 32)
        matches[row, 0] = math.sqrt(np.int32(shape >> 32).view(np.float32))
        matches[row, 1] = math.sqrt(np.int32(raw >> 32).view(np.float32))
        matches[row, 2] = shape & 0xFFFFFFFF
    return matches
