"""Channels that move together: each is regressed on a few others, now or a little earlier, and its error is watched."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.signals.pacing import Resampled
from amiss.signals.runs import Runs

MAX_TERMS = 4
MAX_LAGS = 33  # that are tried, spread over a window, besides half as many of the shortest
MAX_CANDIDATES = 2200  # lags times channels, which bounds the time for very many channels
MAX_SAMPLES = 4096  # on which terms are chosen
MIN_SAMPLES = 200
MIN_GAIN = 0.2  # the share of the remaining variance that a term must explain
MAX_ERROR = 0.7  # the share of a channel's variance that a link may leave, in any part of the recording
PARTS = 4
NOISE = 2.0  # what the errors' noise counts for: the offset between two channels drifts more freely than either
MIN_UNIT = 0.02  # standard deviations of the channel: an exact copy may still differ by rounding


class Lagged(NamedTuple):
    """Rows of standardised channels, after the rows that came before them."""

    values: Floats  # (depth + rows, channels), with NaN for a gap
    ages: Ints  # (rows,): how many rows precede each with no time skipped
    depth: int

    @classmethod
    def of(cls, values: Floats, times: Floats, memory: Floats) -> Self:
        """`times` are in steps. `memory`, from `start`, is advanced."""
        earlier, order = memory[2:].reshape(-1, values.shape[1]), np.arange(len(values))
        skips = times - np.concatenate([memory[:1], times[:-1]]) > 1.5
        ages = order - np.maximum.accumulate(np.where(skips, order, -1 - memory[1])).astype(np.int64)
        joined = np.concatenate([earlier, values])
        if len(values):
            memory[0], memory[1], earlier[:] = times[-1], ages[-1], joined[len(values) :]
        return cls(joined, ages, len(earlier))

    @staticmethod
    def start(depth: int, channels: int) -> Floats:
        """The last time and the last age; then the last `depth` rows."""
        return np.concatenate([[np.nan, 0.0], np.full(depth * channels, np.nan)])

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
    def fit(cls, lagged: Lagged, chosen: list[tuple[int, int]], window: int) -> Self | None:
        """None unless the link holds in each part of the recording, when fitted to the other parts."""
        channels, lags = np.array(chosen, np.int64).T.copy()
        terms = lagged.terms(channels, lags)
        if len(known := terms[~np.isnan(terms).any(axis=1)]) < MIN_SAMPLES:
            return None
        target, design = known[:, 0], np.c_[known[:, 1:], np.ones(len(known))]
        parts = np.arange(len(known)) * PARTS // len(known)
        for held in (parts == part for part in range(PARTS)):
            errors = target[held] - design[held] @ np.linalg.lstsq(design[~held], target[~held])[0]
            if not np.mean(errors**2) < MAX_ERROR * target[held].var():
                return None
        slopes = np.linalg.lstsq(design, target)[0]
        unit = max(float(np.std(target - design @ slopes)), MIN_UNIT)
        weights, offset = np.r_[1, -slopes[:-1]] / unit, float(-slopes[-1] / unit)
        runs = Runs.fit(_without_gaps(terms @ weights + offset), window, NOISE, lagged.values.shape[1])
        return cls(channels, lags, weights, offset, runs.above_only())

    def is_consistent(self) -> bool:
        return len(self.channels) > 1 and are_indices(self.lags, self.runs.window + 1)

    def update(self, lagged: Lagged) -> Self:
        return self.replace(runs=self.runs.update(self.errors(lagged)))

    def errors(self, lagged: Lagged) -> Resampled:
        """In standard deviations of training's errors."""
        return _without_gaps(lagged.terms(self.channels, self.lags) @ self.weights + self.offset)


def links_in(values: Floats, times: Floats, windows: list[int]) -> tuple[Link, ...]:
    """A link for each of the standardised (rows, channels) that others explain."""
    if len(windows) < 2 or len(values) < MIN_SAMPLES:
        return ()
    lagged = Lagged.of(values, times, Lagged.start(max(windows), len(windows)))
    chosen = _chosen_terms(np.nan_to_num(values[-MAX_SAMPLES:]), np.array(windows))
    fitted = (Link.fit(lagged, terms, windows[j]) for j, terms in enumerate(chosen) if terms[1:])
    return tuple(link for link in fitted if link is not None)


def _chosen_terms(values: Floats, windows: Ints) -> list[list[tuple[int, int]]]:
    """Each channel's terms as (channel, lag), itself first, by orthogonal matching pursuit."""
    depth, count = min(int(windows.max()), len(values) // 4), values.shape[1]
    tried = max(1, min(MAX_LAGS, MAX_CANDIDATES // count))
    lags = np.unique(np.r_[np.arange(min(depth, tried // 2)), np.linspace(0, depth, tried).astype(np.int64)])
    centred = values - values.mean(axis=0)
    scaled = centred / centred.std(axis=0).clip(min=1e-9)
    shifted = {int(lag): scaled[depth - lag : len(values) - lag] for lag in lags}
    chosen, errors, active = [[(j, 0)] for j in range(count)], shifted[0].copy(), list(range(count))
    for _ in range(MAX_TERMS):
        open_errors = errors[:, active].T
        products = np.abs(np.stack([open_errors @ each for each in shifted.values()], axis=1))
        for j, product in zip(active.copy(), products, strict=True):
            product[:, j], product[lags > windows[j]] = 0, 0
            at, other = np.unravel_index(product.argmax(), product.shape)
            terms = [*chosen[j], (int(other), int(lags[at]))]
            design = np.column_stack([shifted[lag][:, channel] for channel, lag in terms[1:]])
            left = shifted[0][:, j] - design @ np.linalg.lstsq(design, shifted[0][:, j])[0]
            if other != j and left.var() < (1 - MIN_GAIN) * errors[:, j].var() and errors[:, j].std() > MIN_UNIT:
                chosen[j], errors[:, j] = terms, left
            else:
                active.remove(j)
    return chosen


def _without_gaps(errors: Floats) -> Resampled:
    """Errors have no phase to keep, so the missing ones are passed over."""
    is_known = ~np.isnan(errors)
    known, places = errors[is_known], np.where(is_known, is_known.cumsum() - 1, -1)
    return Resampled(known, np.zeros(len(known), bool), places, np.zeros(len(errors)))
