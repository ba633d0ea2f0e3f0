"""The base class of the detectors for signals. Each channel has its own model, and the highest score counts."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from amiss.core import parallel
from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.formatting import counted, figure, listing
from amiss.core.storage.records import Record
from amiss.detector import Explanation, Parts, Scores, State, StreamDetector, StreamParams
from amiss.errors import AmissError, check_count
from amiss.items.rows import Column, Rows
from amiss.series.evidence import EVIDENCE, ranges_of
from amiss.signals import pacing
from amiss.signals.period import window_for

MAX_Z_SCORE = 1000.0  # standard deviations: running sums would not recover from more
BROKEN_SCORE = 1000.0  # the score of an infinite sample, or of a channel that has gone silent
SAMPLE_COST = 10  # a sample takes as long as so many values of a table
SLACK = 0.01  # scores this close are tied: on a noiseless wave they are roots of rounding errors

# The columns of a channel's findings, and the codes in their FAULT column. `ChannelModel.advance` gives the first four.
# A run adds the bound that the value has stayed beyond, and for how many samples.
SCORE, FAULT, VALUE, EXPECTED, BOUND, LENGTH = range(FINDINGS := 6)
SHAPE, LEVEL, SPREAD, CHANGING, SILENT, INFINITE, ROUGHNESS, UNLINKED, FLAT = range(9)


class ChannelModel(Record, rename={"scale": "top"}):
    """One method's model of one channel, which is standardised and evenly sampled.

    `rename` gives the names that a model file has for its subclasses' fields.
    """

    window: int

    @abstractmethod
    def start(self) -> Floats:
        """The memory before the first sample."""

    @abstractmethod
    def advance(self, values: Floats, memory: Floats) -> Floats:
        """(samples, 4): each sample's score, fault, value and expected value. Updates `memory` in place.

        A score is NaN until there are samples enough, and about 1 at the top of its normal range.
        """

    @abstractmethod
    def update(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        """The model with more normal segments, and the scores of their samples."""

    @property
    def receptive_field(self) -> int:
        """How many samples one score rests on."""
        return self.window

    def scores_of(self, pieces: list[Floats]) -> Floats:
        return np.concatenate([np.empty(0), *(self.advance(piece, self.start())[:, SCORE] for piece in pieces)])


Learn = Callable[..., tuple[ChannelModel, Floats]]
"""From a channel's normal segments and its window, to a model and the scores of their samples."""


class Channel(Record):
    """How one column is standardised, as `(value − centre) / unit`, and resampled."""

    name: str
    centre: float
    unit: float
    window: int
    silence: float  # it alarms when missing for more steps than this
    low: float = math.nan  # the ends of its normal values, if the model knows them
    high: float = math.nan

    def resample(self, rows: Rows, j: int, step: float, memory: Floats) -> pacing.Resampled:
        values = standardised(rows.values[:, j], self.centre, self.unit)
        return pacing.resample(values, rows.seconds, step, max(2, self.window // 4), memory)


def centre_and_unit(values: Floats) -> tuple[float, float]:
    """The mean and the standard deviation; or for a constant, a thousandth of its size."""
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0, 1.0
    size = float(np.abs(known).max()) or 1.0
    centre, spread = float(np.mean(known / size)) * size, float(np.std(known / size)) * size
    return centre, spread if spread > 1e-12 * size else size / 1000


def standardised(values: Floats, centre: Floats | float, unit: Floats | float) -> Floats:
    """Bounded, and with NaN for an infinite value."""
    with np.errstate(over="ignore"):
        standard = ((values - centre) / unit).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    standard[np.isinf(values)] = np.nan
    return standard


class SignalDetector(StreamDetector[Rows], rename={"submodels": "watchers", "interval": "step"}):
    channels: tuple[Channel, ...]
    submodels: Sequence[ChannelModel]
    interval: float  # the usual seconds between samples
    calibration: Conformal

    @classmethod
    def fit_channels(cls, rows: Rows, window: int | None, learn: Learn) -> Self:
        step = pacing.step_of(rows.seconds)
        channels = tuple(_channel(rows, j, step, window) for j in range(len(rows.columns)))
        learners = [partial(learn, window=channel.window) for channel in channels]
        channels, submodels, scores = _learn_channels(rows, step, channels, learners)
        if len(scores) < 10:
            raise AmissError(
                f"{counted(len(rows), 'sample')} hold too few unbroken windows of {max(c.window for c in channels)} "
                f"for the method {cls.method}; give a longer recording, or a smaller window"
            )
        return cls(channels, submodels, step, Conformal.of(scores, slack=SLACK))

    def is_consistent(self) -> bool:
        windows = [channel.window for channel in self.channels]
        return windows == [model.window for model in self.submodels] and min(windows, default=0) >= 4

    def takes(self, columns: Sequence[Column], width: int) -> bool:
        return len(columns) == len(self.channels)

    def update(self, rows: Rows) -> Self:
        pacing.check_step(rows.seconds, self.interval)
        learners = [model.update for model in self.submodels]
        channels, submodels, scores = _learn_channels(rows, self.interval, self.channels, learners)
        # A one-off event scores high only while held out. In the calibration it would raise every threshold.
        usual = scores[scores <= max(self.calibration.scores[-1], 3 * np.median(scores))] if len(scores) else scores
        return self.replace(channels=channels, submodels=submodels, calibration=self.calibration.extended(usual))

    @property
    def stream_params(self) -> StreamParams:
        return StreamParams(window=max(model.receptive_field for model in self.submodels), interval=self.interval)

    @property
    def outlier_cutoff(self) -> float:
        return max(super().outlier_cutoff, 2 * self.calibration.threshold(0.2), 2.0)

    def start(self) -> State:
        return State(np.concatenate(self._starts()))

    def step(self, rows: Rows, state: State, learn: bool) -> Scores:
        pacing.check_step(rows.seconds, self.interval)
        memories = (state.memory[part] for part in self._memory_parts)
        series = [channel.resample(rows, j, self.interval, next(memories)) for j, channel in enumerate(self.channels)]
        findings = self._findings(rows, series, memories)
        for j, (channel, resampled) in enumerate(zip(self.channels, series, strict=True)):
            findings[resampled.missing > channel.silence, j] = BROKEN_SCORE, SILENT, np.nan, 0, np.nan, np.nan
        findings[np.isinf(rows.values)] = BROKEN_SCORE, INFINITE, np.inf, 0, np.nan, np.nan
        scores = np.fmax.reduce(findings[:, :, SCORE], axis=1)
        return Scores(scores, partial(self._explain, findings), ranges=partial(self._ranges, rows.values))

    def facts(self) -> list[str]:
        return [f"window of {listing(dict.fromkeys(channel.window for channel in self.channels))} samples"]

    def _ranges(self, values: Floats) -> Floats:
        """A signal has no forecast, so its usual range is that of all its normal samples."""
        fitted = np.array([[each.low for each in self.channels], [each.high for each in self.channels]])
        return ranges_of(values, np.zeros((0, 0), EVIDENCE), fitted)

    def _starts(self) -> list[Floats]:
        """The parts of the memory."""
        return [part for model in self.submodels for part in (pacing.start(), model.start())]

    @cached_property
    def _memory_parts(self) -> list[slice]:
        """In the order of their use: each channel's pacing, each one's model, and any others."""
        parts = [slice(*ends) for ends in pairwise(accumulate(map(len, self._starts()), initial=0))]
        paired = 2 * len(self.channels)
        return parts[:paired:2] + parts[1:paired:2] + parts[paired:]

    def _findings(self, rows: Rows, series: list[pacing.Resampled], memories: Iterator[Floats]) -> Floats:
        """(rows, channels, FINDINGS), in standardised units. It takes the memories that it needs."""
        findings = np.full((len(rows), len(series), FINDINGS), np.nan)
        own = [next(memories) for _ in series]

        def follow(j: int) -> None:
            model, resampled, found = self.submodels[j], series[j], []
            for number, piece in enumerate(resampled.pieces()):
                if number or resampled.restarts[0]:
                    own[j][:] = model.start()
                found.append(model.advance(piece, own[j]))
            findings[:, j, :BOUND] = np.vstack([*found, np.full(BOUND, np.nan)])[resampled.places]

        parallel.each(follow, range(len(series)), SAMPLE_COST * rows.values.size)
        return findings

    def _reason(self, j: int, found: list[float]) -> str:
        """From one channel's findings, in its own units."""
        return _reason(self.channels[j], *found[FAULT:BOUND])

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats]:
        """Each channel's centre and unit."""
        return np.array([each.centre for each in self.channels]), np.array([each.unit for each in self.channels])

    def _explain(self, findings: Floats, which: Ints, _: Floats | None) -> Explanation:
        findings, names = findings[which], np.array([channel.name for channel in self.channels], dtype=object)
        (centres, units), is_size = self._scaling, np.isin(findings[:, :, FAULT], (SPREAD, ROUGHNESS))
        for column in VALUE, EXPECTED, BOUND:
            findings[:, :, column] = units * findings[:, :, column] + np.where(is_size, 0.0, centres)
        blame = np.nan_to_num(findings[:, :, SCORE]) ** 2 + 1e-100
        blamed = blame.argmax(axis=1)
        reasons = [
            self._reason(j, found)
            for j, found in zip(blamed, findings[np.arange(len(which)), blamed].tolist(), strict=True)
        ]
        item, shares = np.repeat(np.arange(len(which)), len(names)), blame / blame.sum(axis=1, keepdims=True)
        values, expected = findings[:, :, VALUE].ravel(), findings[:, :, EXPECTED].ravel()
        parts = Parts(item, np.tile(names, len(which)), values, expected, shares.ravel())
        return Explanation(list(names[blamed]), reasons, parts)


def _channel(rows: Rows, j: int, step: float, window: int | None) -> Channel:
    name, values = rows.columns[j].name, rows.values[:, j]
    if not np.isfinite(values).any():
        raise AmissError(f"the channel {name!r} has no samples; leave it out with --ignore")
    channel = Channel(name, *centre_and_unit(values), 32, 0, math.inf, -math.inf)
    if window is None:
        window = window_for(channel.resample(rows, j, step, pacing.start()).values[:, None])
    return channel.replace(window=check_count("window", window, least=4), silence=window)


def _learn_channels(
    rows: Rows, step: float, channels: Sequence[Channel], learners: Sequence[Learn]
) -> tuple[tuple[Channel, ...], tuple[ChannelModel, ...], Floats]:
    """Run each channel's learner on its unbroken segments. Returns the channels, the models and the rows' scores."""
    updated, submodels, worst = [], [], np.full(len(rows), np.nan)
    series = [channel.resample(rows, j, step, pacing.start()) for j, channel in enumerate(channels)]
    learnt = parallel.each(
        lambda j: learners[j](series[j].pieces()), range(len(series)), SAMPLE_COST * rows.values.size
    )
    for channel, values, resampled, (model, scores) in zip(channels, rows.values.T, series, learnt, strict=True):
        known = values[np.isfinite(values)]
        silence = max(channel.silence, 2 * float(resampled.missing.max()))
        low = float(known.min(initial=channel.low))
        high = float(known.max(initial=channel.high))
        updated.append(channel.replace(silence=silence, low=low, high=high))
        submodels.append(model)
        worst = np.fmax(worst, np.r_[scores, np.nan][resampled.places])
    return tuple(updated), tuple(submodels), worst[~np.isnan(worst)]


def _reason(channel: Channel, fault: float, value: float, expected: float) -> str:
    name = channel.name
    numbers = f"{figure(value, expected)}, expected about {figure(expected, value)}"
    phrases = {
        SHAPE: f"{name} has an unfamiliar shape",
        LEVEL: f"{name} averages {numbers}",
        SPREAD: f"{name} varies by {numbers}",
        CHANGING: f"{name} is changing its pattern",
        SILENT: f"{name} has gone missing",
        INFINITE: f"{name} is infinite",
    }
    return f"{name} has too few samples to judge" if math.isnan(fault) else phrases[int(fault)]
