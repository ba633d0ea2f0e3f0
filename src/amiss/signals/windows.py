"""The distance from the latest windows, of several lengths, to the nearest normal ones."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.storage.records import Record, Shape, are_offsets
from amiss.signals import profile
from amiss.signals.detector import LEVEL, SHAPE, SPREAD, ChannelModel
from amiss.signals.period import period_of
from amiss.signals.profile import Distance, Matches, Terms

MAX_SAMPLES = 20_000  # of one recording, or 40 windows if that is more: each new window is compared with all
LENGTHS = {8: 1.0, 24: 1.0, 72: 1.0, 216: 0.8}  # with their weights. A long window tells less exactly where a fault is.
PERIODS_A_LENGTH = 2.5  # a longer window shows nothing new, and would only draw out each alarm
WINDOWS_A_LENGTH = 20  # that a recording must hold
RAW_WEIGHT = 0.5  # for level and gain, which drift in healthy signals too
RAW_SHARE = 0.25  # of the score, from which the raw distance may give the reason
USUAL = 0.99  # the quantile of a view's distances in training that scores 1, before its weight
MIN_SCALE = 0.001


class View(Record):
    length: int
    distance: Distance
    scale: float  # the distance that scores 1


class Windows(ChannelModel):
    """Scores the highest of its views. The last is the raw distance, at the channel's own `window`."""

    samples: Annotated[Floats, Shape("samples")]  # the normal segments, end to end
    ends: Annotated[Ints, Shape("stretches")]  # of the segments
    views: tuple[View, ...]

    @classmethod
    def fit(cls, pieces: list[Floats], window: int, is_chosen: bool = False) -> tuple[Self, Floats]:
        """A window that the user `is_chosen` is the only length."""
        lengths = {window: 1.0} if is_chosen else _lengths_for(pieces)
        views = *(View(length, "centred", 1.0) for length in lengths), View(window, "raw", 1.0)
        draft, distances = cls(window, np.empty(0), np.empty(0, np.int64), views)._joined(pieces)
        scaled = []
        for view, weight, own in zip(views, [*lengths.values(), RAW_WEIGHT], distances, strict=True):
            usual = np.nanquantile(own, USUAL) if np.isfinite(own).any() else 1.0
            scaled.append(view.replace(scale=max(float(usual), MIN_SCALE) / weight))
        model = draft.replace(views=tuple(scaled))
        return model, np.fmax.reduce(model._scores(distances))

    def is_consistent(self) -> bool:
        are_sound = all(view.length > 1 and view.scale > 0 for view in self.views)
        ends_raw = len(self.views) > 0 and self.views[-1].length == self.window
        return are_sound and ends_raw and are_offsets(np.r_[0, self.ends], len(self.samples))

    def update(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        model, distances = self._joined(pieces)
        return model, np.fmax.reduce(model._scores(distances))

    @property
    def noise(self) -> float:
        """About the standard deviation of what the nearest normal window does not explain."""
        return RAW_WEIGHT * self.views[-1].scale

    @property
    def receptive_field(self) -> int:
        return max(view.length for view in self.views)

    def start(self) -> Floats:
        return np.full(self.receptive_field - 1, np.nan)

    def advance(self, values: Floats, memory: Floats) -> Floats:
        series = np.concatenate([memory, values])
        memory[:] = series[len(values) :]
        series = series[np.isnan(series).sum() :]
        distances = np.full((len(self.views), len(values)), np.nan)
        lasts = np.zeros(distances.shape, np.int64)  # the last sample of each nearest window
        for at, view in enumerate(self.views):
            recent = series[-(len(values) + view.length - 1) :]
            if min(len(recent), len(self.samples)) >= view.length:
                found = self._match(at, recent)
                distances[at, -len(found.starts) :] = found.distances
                lasts[at, -len(found.starts) :] = found.starts + view.length - 1
        return self._findings(series, distances, lasts)

    def _findings(self, series: Floats, distances: Floats, lasts: Ints) -> Floats:
        """A fault is one of level or spread if that explains most of a high raw distance."""
        scores, count = self._scores(distances), distances.shape[1]
        findings = np.full((count, 4), np.nan)
        if not len(rows := np.flatnonzero(~np.isnan(scores).all(axis=0))):
            return findings
        leading = np.nan_to_num(scores[:, rows]).argmax(axis=0)
        findings[rows, 0] = scores[leading, rows]
        findings[rows, 1] = SHAPE
        findings[rows, 2] = series[rows - count]
        findings[rows, 3] = self.samples[lasts[leading, rows]]
        if len(rows := np.flatnonzero((scores[-1] > RAW_WEIGHT) & (scores[-1] > RAW_SHARE * findings[:, 0]))):
            own = np.array(profile.moments(series, self.window))[:, rows - count]
            usual = self._normal_moments[:, lasts[-1, rows] - self.window + 1]
            which = np.abs(own - usual).argmax(axis=0), np.arange(len(rows))
            is_offset = np.abs(own - usual)[which] > distances[-1, rows] / 2
            described = np.column_stack([np.array([LEVEL, SPREAD])[which[0]], own[which], usual[which]])
            findings[rows[is_offset], 1:] = described[is_offset]
        return findings

    def _joined(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        """The model with more segments; and (views, samples), each new window's distance from those apart from it."""
        starts, shortest = np.cumsum([0, *map(len, pieces)]), min(view.length for view in self.views)
        kept = _subsampled([(a, b) for a, b in pairwise(starts) if b - a >= shortest], self.receptive_field)
        series, distances = np.concatenate([np.empty(0), *pieces]), np.full((len(self.views), starts[-1]), np.nan)
        offsets = len(self.samples) + np.cumsum([0, *(b - a for a, b in kept)])
        samples = np.concatenate([self.samples, *(series[a:b] for a, b in kept)])
        model = self.replace(samples=samples, ends=np.r_[self.ends, offsets[1:]].astype(np.int64))
        for (a, b), offset in zip(kept, offsets, strict=False):
            for at, view in enumerate(self.views):
                if b - a >= view.length:
                    distances[at, a + view.length - 1 : b] = model._match(at, series[a:b], int(offset)).distances
        return model, distances

    def _match(self, at: int, series: Floats, own: int | None = None) -> Matches:
        view = self.views[at]
        return profile.nearest(series, Terms.of(series, view.length, view.distance), self.samples, self._terms[at], own)

    def _scores(self, distances: Floats) -> Floats:
        return np.asarray(distances / [[view.scale] for view in self.views])

    @cached_property
    def _terms(self) -> dict[int, Terms]:
        """Of the normal windows, for each view that has any."""
        views = {at: view for at, view in enumerate(self.views) if view.length <= len(self.samples)}
        return {
            at: Terms.of(self.samples, view.length, view.distance).within(self.ends, view.length)
            for at, view in views.items()
        }

    @cached_property
    def _normal_moments(self) -> Floats:
        return np.array(profile.moments(self.samples, self.window))


def _lengths_for(pieces: list[Floats]) -> dict[int, float]:
    """Those of the `LENGTHS` that suit a recording. A short period, which may be a ripple, rules out only the last."""
    series = np.concatenate([np.empty(0), *pieces])
    by_period = max(sorted(LENGTHS)[2], PERIODS_A_LENGTH * (period_of(series) or np.inf))
    longest = max(min(LENGTHS), min(by_period, len(series) / WINDOWS_A_LENGTH))
    return {length: weight for length, weight in LENGTHS.items() if length <= longest}


def _subsampled(segments: list[tuple[int, int]], window: int) -> list[tuple[int, int]]:
    """All the segments, or cuts of eight windows from all over a long recording."""
    most, size = max(MAX_SAMPLES, 40 * window), 8 * window
    if sum(b - a for a, b in segments) <= most:
        return segments
    cuts = [(start, min(start + size, b)) for a, b in segments for start in range(a, b - window + 1, size)]
    return [cuts[k] for k in np.unique(np.linspace(0, len(cuts) - 1, most // size).astype(int))]
