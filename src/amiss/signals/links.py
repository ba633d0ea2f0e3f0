"""Channels that move together: each is regressed on a few others, now or a little earlier, and its error is watched."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Floats, Ints, record_type
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.signals.memory import floats_in
from amiss.signals.pacing import SKIP, Resampled
from amiss.signals.runs import Runs

MAX_TERMS = 4  # that predict one channel
MAX_LAGS = 33  # that are tried, spread over a window, besides half as many of the shortest
MAX_CANDIDATES = 2200  # lags times channels, which bounds the time for very many channels
MAX_SAMPLES = 4096  # on which terms are chosen
MIN_SAMPLES = 200  # to fit a link to
MIN_GAIN = 0.2  # the share of the remaining variance that a term must explain
MAX_ERROR = 0.7  # the share of a channel's variance that a link may leave, in any part of the recording
PARTS = 4  # of the recording, each of which is held out in turn
NOISE = 2.0  # what the errors' noise counts for: the offset between two channels drifts more freely than either
MIN_UNIT = 0.02  # standard deviations of the channel: an exact copy may still differ by rounding

# The head of the memory of `Lagged`: the last row's time and age. The last `depth` rows follow it.
HEAD = record_type(time=float, age=float)
HEAD_SIZE = floats_in(HEAD)

Term = tuple[int, int]  # a channel and a lag


class Lagged(NamedTuple):
    """Rows of standardised channels, after the rows that came before them."""

    values: Floats  # (depth + rows, channels), with NaN for a gap
    ages: Ints  # (rows,): how many rows precede each with no time skipped
    depth: int

    @classmethod
    def of(cls, values: Floats, times: Floats, memory: Floats) -> Self:
        """Join standardised rows to those in `memory`, and advance it. `times` are in steps."""
        last = memory[:HEAD_SIZE].view(HEAD)
        earlier = memory[HEAD_SIZE:].reshape(-1, values.shape[1])
        rows = np.arange(len(values))
        follows_skip = times - np.concatenate([last["time"], times[:-1]]) > SKIP
        unbroken_since = np.maximum.accumulate(np.where(follows_skip, rows, -1 - last["age"]))
        ages = rows - unbroken_since.astype(np.int64)
        joined = np.concatenate([earlier, values])
        if len(values):
            last["time"] = times[-1]
            last["age"] = ages[-1]
            earlier[:] = joined[len(values) :]
        return cls(joined, ages, len(earlier))

    @staticmethod
    def start(depth: int, channels: int) -> Floats:
        """The memory before the first row."""
        memory = np.full(HEAD_SIZE + depth * channels, np.nan)
        memory[:HEAD_SIZE].view(HEAD)["age"] = 0
        return memory

    def terms(self, channels: Ints, lags: Ints) -> Floats:
        """(rows, terms): each channel's value so many rows before; NaN across skipped times."""
        terms: Floats = self.values[self.depth + np.arange(len(self.ages))[:, None] - lags, channels]
        terms[self.ages[:, None] < lags] = np.nan
        return terms


class Link(Record):
    """One channel as a weighted sum of others. The first term is the channel itself, so the sum is the error."""

    channels: Annotated[Ints, Shape("terms")]
    lags: Annotated[Ints, Shape("terms")]
    weights: Annotated[Floats, Shape("terms")]
    offset: float
    runs: Runs

    @classmethod
    def fit(cls, lagged: Lagged, chosen: list[Term], window: int) -> Self | None:
        """Regress the first of the `chosen` terms on the others. Returns None if that does not hold throughout."""
        channels, lags = np.array(chosen, np.int64).T.copy()
        terms = lagged.terms(channels, lags)
        complete = terms[~np.isnan(terms).any(axis=1)]
        if len(complete) < MIN_SAMPLES:
            return None
        target = complete[:, 0]
        design = np.c_[complete[:, 1:], np.ones(len(complete))]
        if not _holds_throughout(design, target):
            return None
        coefficients = np.linalg.lstsq(design, target)[0]
        unit = max(float(np.std(target - design @ coefficients)), MIN_UNIT)
        weights = np.r_[1, -coefficients[:-1]] / unit
        offset = float(-coefficients[-1] / unit)
        runs = Runs.fit(_without_gaps(terms @ weights + offset), window, NOISE, lagged.values.shape[1])
        return cls(channels, lags, weights, offset, runs.above_only())

    def is_consistent(self) -> bool:
        return len(self.channels) > 1 and are_indices(self.lags, self.runs.window + 1)

    def update(self, lagged: Lagged) -> Self:
        return self.replace(runs=self.runs.update(self.errors(lagged)))

    def errors(self, lagged: Lagged) -> Resampled:
        """The error of each row, in standard deviations of training's errors."""
        return _without_gaps(lagged.terms(self.channels, self.lags) @ self.weights + self.offset)


def links_in(values: Floats, times: Floats, windows: list[int]) -> tuple[Link, ...]:
    """A link for each of the standardised (rows, channels) that others explain."""
    if len(windows) < 2 or len(values) < MIN_SAMPLES:
        return ()
    lagged = Lagged.of(values, times, Lagged.start(max(windows), len(windows)))
    chosen = _chosen_terms(np.nan_to_num(values[-MAX_SAMPLES:]), np.array(windows))
    fitted = (Link.fit(lagged, terms, windows[j]) for j, terms in enumerate(chosen) if len(terms) > 1)
    return tuple(link for link in fitted if link is not None)


def _holds_throughout(design: Floats, target: Floats) -> bool:
    """Whether a regression predicts each part of the recording, when it is fitted to the other parts."""
    parts = np.arange(len(target)) * PARTS // len(target)
    for part in range(PARTS):
        is_held = parts == part
        coefficients = np.linalg.lstsq(design[~is_held], target[~is_held])[0]
        errors = target[is_held] - design[is_held] @ coefficients
        if not np.mean(errors**2) < MAX_ERROR * target[is_held].var():
            return False
    return True


def _chosen_terms(values: Floats, windows: Ints) -> list[list[Term]]:
    """Choose each channel's terms, itself first, by orthogonal matching pursuit.

    In each round, a channel takes the term that correlates most with its errors so far, or stops if that gains little.
    """
    count = values.shape[1]
    depth = min(int(windows.max()), len(values) // 4)
    lags = _candidate_lags(depth, count)
    centred = values - values.mean(axis=0)
    scaled = centred / centred.std(axis=0).clip(min=1e-9)
    shifted = {int(lag): scaled[depth - lag : len(values) - lag] for lag in lags}
    chosen = [[(j, 0)] for j in range(count)]
    errors = shifted[0].copy()
    active = list(range(count))
    for _ in range(MAX_TERMS):
        active_errors = errors[:, active].T
        products = np.abs(np.stack([active_errors @ past for past in shifted.values()], axis=1))
        for j, product in zip(active.copy(), products, strict=True):  # a product is (lags, channels)
            product[:, j] = 0
            product[lags > windows[j]] = 0
            at, other = np.unravel_index(product.argmax(), product.shape)
            terms = [*chosen[j], (int(other), int(lags[at]))]
            target = shifted[0][:, j]
            design = np.column_stack([shifted[lag][:, channel] for channel, lag in terms[1:]])
            residuals = target - design @ np.linalg.lstsq(design, target)[0]
            gains_enough = residuals.var() < (1 - MIN_GAIN) * errors[:, j].var()
            if other != j and gains_enough and errors[:, j].std() > MIN_UNIT:
                chosen[j] = terms
                errors[:, j] = residuals
            else:
                active.remove(j)
    return chosen


def _candidate_lags(depth: int, channels: int) -> Ints:
    """Each of the shortest lags, and others spread evenly up to `depth`."""
    count = max(1, min(MAX_LAGS, MAX_CANDIDATES // channels))
    shortest = np.arange(min(depth, count // 2))
    spread = np.linspace(0, depth, count).astype(np.int64)
    return np.asarray(np.union1d(shortest, spread))


def _without_gaps(errors: Floats) -> Resampled:
    """Errors have no phase to keep, so the missing ones are passed over."""
    is_present = ~np.isnan(errors)
    present = errors[is_present]
    places = np.where(is_present, is_present.cumsum() - 1, -1)
    return Resampled(present, np.zeros(len(present), bool), places, np.zeros(len(errors)))
