"""The default for signals: each channel's nearest normal window, its runs, and its links to other channels."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.formatting import counted, figure, listing
from amiss.core.storage.records import are_indices
from amiss.detector import StreamParams, Suspects
from amiss.items.rows import Rows
from amiss.signals import discords, pacing
from amiss.signals.detector import (
    BOUND,
    EXPECTED,
    FAULT,
    FLAT,
    LENGTH,
    LEVEL,
    ROUGHNESS,
    SCORE,
    SPREAD,
    UNLINKED,
    VALUE,
    SignalDetector,
    centre_and_unit,
    standardised,
)
from amiss.signals.links import Lagged, Link, links_in
from amiss.signals.runs import Excursions, Runs
from amiss.signals.windows import Windows

# A run scores nothing within its limit, and this much beyond it. The stream's threshold would follow a gradual rise.
RUN_SCORE = 3.0
PEAK_SHARE = 0.95  # of training's highest score
OWN_FAULT = 1.5  # a channel that scores this much has a fault of its own, which says more than a run or a link
FAULTS = np.array([LEVEL, SPREAD, ROUGHNESS])  # of the statistics of `runs`
VERBS = {LEVEL: "averaged", SPREAD: "varied by"}


class SignalNeighbors(SignalDetector):
    method: ClassVar[str] = "neighbors"
    submodels: tuple[Windows, ...]
    runs: tuple[Runs, ...] = ()  # one for each channel; none in a model of format 1
    links: tuple[Link, ...] = ()
    least_peak: float = 0.0  # a lower score opens no incident

    @classmethod
    def fit(cls, rows: Rows, window: int | None = None) -> Self:
        fitted = cls.fit_channels(rows, window, partial(Windows.fit, is_chosen=window is not None))
        each = zip(fitted._resampled(rows), fitted.submodels, strict=True)
        runs = tuple(Runs.fit(series, model.window, model.noise, len(fitted.channels)) for series, model in each)
        windows = [channel.window for channel in fitted.channels]
        links = links_in(standardised(rows.values, *fitted._scaling), rows.seconds / fitted.interval, windows)
        return fitted.replace(runs=runs, links=links, least_peak=PEAK_SHARE * float(fitted.calibration.scores[-1]))

    def is_consistent(self) -> bool:
        are_linked = all(are_indices(link.channels, len(self.channels)) for link in self.links)
        return super().is_consistent() and len(self.runs) in (0, len(self.channels)) and are_linked

    def update(self, rows: Rows) -> Self:
        updated, lagged = super().update(rows), self._lagged(rows, Lagged.start(self._depth, len(self.channels)))
        runs = tuple(runs.update(series) for runs, series in zip(self.runs, self._resampled(rows), strict=False))
        return updated.replace(runs=runs, links=tuple(link.update(lagged) for link in self.links))

    @property
    def stream_params(self) -> StreamParams:
        return super().stream_params._replace(least_peak=self.least_peak)

    @classmethod
    def suspects(cls, rows: Rows) -> Suspects:
        is_rare = np.zeros(len(rows), bool)
        for values in rows.values.T:
            is_rare |= discords.rare_shapes(standardised(values, *centre_and_unit(values)))
        return Suspects(is_rare, np.zeros(len(rows), bool))

    def facts(self) -> list[str]:
        lengths = sorted({view.length for model in self.submodels for view in model.views})
        linked = {int(j) for link in self.links for j in link.channels}
        together = [f"{counted(len(linked), 'channel')} that move together"] if linked else []
        return [f"windows of {listing(lengths)} samples", *together]

    def _starts(self) -> list[Floats]:
        lagged = [Lagged.start(self._depth, len(self.channels))] if self.links else []
        runs, links = [each.start() for each in self.runs], [link.runs.start() for link in self.links]
        return super()._starts() + runs + lagged + links

    def _findings(self, rows: Rows, series: list[pacing.Resampled], memories: Iterator[Floats]) -> Floats:
        findings = super()._findings(rows, series, memories)
        for j, runs in enumerate(self.runs):
            if found := runs.advance(series[j], next(memories)):
                _add_runs(findings[:, j], found)
        if self.links:
            lagged, own = self._lagged(rows, next(memories)), np.nan_to_num(findings[:, :, SCORE])
            for link in self.links:
                if found := link.runs.advance(link.errors(lagged), next(memories)):
                    _add_link(findings, own, link, lagged, found)
        return findings

    def _reason(self, j: int, found: list[float]) -> str:
        if math.isnan(found[LENGTH]):
            return super()._reason(j, found)
        name, length = self.channels[j].name, counted(int(found[LENGTH]), "sample")
        if found[FAULT] == UNLINKED:
            others = (other for link in self.links if link.channels[0] == j for other in link.channels[1:])
            partners = listing(self.channels[other].name for other in dict.fromkeys(others))
            return f"{name} has not moved with {partners} for {length}"
        value, expected, bound = found[VALUE], found[EXPECTED], found[BOUND]
        if found[FAULT] == FLAT:
            return f"{name} goes flat at {figure(value)}, as if clipped or stuck"
        beyond = f"{'more' if value > bound else 'less'} than {figure(bound, expected)}"
        is_usual_side = (value > bound) == (expected > bound)
        news = "far longer than usual" if is_usual_side else f"expected about {figure(expected, bound)}"
        if found[FAULT] == ROUGHNESS:
            manner = "jumpy" if value > bound else "smooth"
            return f"{name} has been too {manner}, with steps of {beyond} for {length}, {news}"
        return f"{name} has {VERBS[int(found[FAULT])]} {beyond} for {length}, {news}"

    def _resampled(self, rows: Rows) -> Iterator[pacing.Resampled]:
        return (channel.resample(rows, j, self.interval, pacing.start()) for j, channel in enumerate(self.channels))

    def _lagged(self, rows: Rows, memory: Floats) -> Lagged:
        return Lagged.of(standardised(rows.values, *self._scaling), rows.seconds / self.interval, memory)

    @cached_property
    def _depth(self) -> int:
        return max((int(link.lags.max()) for link in self.links), default=0)


def _scores(found: Excursions) -> Floats:
    return RUN_SCORE + np.log(found.ratios)


def _add_runs(findings: Floats, found: Excursions) -> None:
    """Raise one channel's scores to those of its runs. Where its window is plainly off, that stays the reason."""
    own, is_news = findings[found.rows, SCORE], ~(findings[found.rows, SCORE] > OWN_FAULT)
    described = np.column_stack([FAULTS[found.statistics], found.values, found.usual, found.bounds, found.lengths])
    is_flat = ~np.isnan(found.plateaus) & (described[:, 0] != LEVEL) & (found.values < found.bounds)
    described[is_flat, 0], described[is_flat, 1] = FLAT, found.plateaus[is_flat]
    described[is_flat, 2] = np.nan  # no one value was expected
    is_news |= is_flat & (findings[found.rows, FAULT] != LEVEL)  # it says more than a shape or a spread
    findings[found.rows, SCORE] = np.fmax(own, _scores(found))
    findings[found.rows[is_news], FAULT:] = described[is_news]


def _add_link(findings: Floats, own: Floats, link: Link, lagged: Lagged, found: Excursions) -> None:
    """Blame a link's channel for its errors, unless one of the link's channels is off by its `own` score."""
    j, scores = link.channels[0], _scores(found)
    is_news = (own[found.rows][:, link.channels].max(axis=1) <= OWN_FAULT) & ~(findings[found.rows, j, SCORE] > scores)
    terms = lagged.terms(link.channels, link.lags)[found.rows]
    expected = terms[:, 0] - (terms @ link.weights + link.offset) / link.weights[0]
    described = np.column_stack(np.broadcast_arrays(scores, UNLINKED, terms[:, 0], expected, np.nan, found.lengths))
    findings[found.rows[is_news], j] = described[is_news]
