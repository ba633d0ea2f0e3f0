"""A group's forecast: for each metric, what to expect at any time, and how far it strays from that as a habit."""

import math
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss._utils import parallel
from amiss._utils.arrays import Bools, Floats, Ints, Singles, picked, transposed
from amiss._utils.formatting import counted, figure, listing
from amiss.forecast import kernels, metric
from amiss.forecast import layout as at
from amiss.forecast.jobs import are_edges
from amiss.forecast.seasons import Calendar
from amiss.storage.records import Record, Shape, are_indices
from amiss.streaming import envelope, incidents
from amiss.streaming.budget import UNTIMED_INTERVAL, row_seconds

NO_VIEWS = np.empty((0, 0, 0))
NEW_LEVEL_ROWS = 5  # in an update, the median of so many rows together shows a new level
SLICE_CELLS = 2**15  # whose findings are in memory at once
PER_COLUMN = "coefficients", "profiles", "memory"  # the fields that have an entry for each column


class Forecast(Record):
    """`layout` names the positions in each array. Its size does not grow with the history."""

    coefficients: Annotated[Floats, Shape("columns", at.COEFFICIENTS)]
    profiles: Annotated[Singles, Shape("columns", 2, "slots")]
    jobs: Annotated[Floats, Shape("jobs", at.WEEKDAYS + 1)]
    timing: Annotated[Floats, Shape(at.PHASE + 1)]
    memory: Annotated[Floats, Shape("columns", at.MEMORY)]  # with which a stream begins
    peaks: Annotated[Floats, Shape("blocks")]  # of the severity, in training's blocks of rows

    @classmethod
    def fit(cls, values: Floats, seconds: Floats, clock: Floats, interval: float) -> Self:
        """Learn from (rows, columns), oldest first. A column with fewer than two distinct numbers gets no forecast."""
        if math.isnan(clock[0]):
            interval, seconds = UNTIMED_INTERVAL, np.arange(len(values), dtype=float) * UNTIMED_INTERVAL
        interval = row_seconds(interval)
        calendar, count = Calendar.of(clock, interval), values.shape[1]
        timeline = metric.Timeline(seconds - seconds[-1], clock, interval, calendar)
        coefficients, jobs = np.zeros((count, at.COEFFICIENTS)), np.empty((0, at.WEEKDAYS + 1))
        profiles, leverages = np.zeros((count, 2, 7 * calendar.slots if calendar else 0), np.float32), np.zeros(count)
        fits = parallel.each(partial(_fit_column, timeline), list(transposed(values)), values.size)
        for j, each in enumerate(fits):
            if each is not None:
                coefficients[j], (*profiles[j], leverages[j]), own = each
                coefficients[j, at.FIRST_JOB :] = len(jobs), len(jobs) + len(own)
                jobs = np.vstack([jobs, own]) if len(own) else jobs
        timing = np.array([seconds[-1], interval, calendar.phase if calendar else 0])
        profiles = profiles if profiles.any() else np.zeros((count, 2, 0), np.float32)
        draft = cls(coefficients, profiles, jobs, timing, np.zeros((count, at.MEMORY)), np.empty(0))
        # New rows lie further from a profile than the rows that it was fitted to.
        maxima = draft._maxima(values, seconds, clock) * np.sqrt((1 + leverages) / (1 - leverages))[:, None, None]

        # Training's own outages must not count as its usual severity, nor as its range.
        latest = slice(-incidents.BLOCKS * incidents.BLOCK_ROWS, None)
        replay = draft._with_envelopes(maxima, len(values), seconds[latest][0])
        starts, step = range(len(values))[latest], max(1, SLICE_CELLS // count)
        slices = (slice(start, start + step) for start in starts[::step])
        found = (replay.follow(values[rows], seconds[rows], clock[rows], replay.memory, adapt=True) for rows in slices)
        severities = np.concatenate([each[:, :, incidents.SEVERITY].sum(axis=1) for each in found])
        peaks = np.maximum.reduceat(severities, np.arange(0, len(severities), incidents.BLOCK_ROWS))
        fitted = draft._with_envelopes(envelope.without_outages(maxima), len(values), seconds[-1])
        return fitted.replace(peaks=peaks)

    def _schedule(self, rows: int) -> Floats:
        return envelope.schedule_after(rows, max(envelope.FULL_BLOCK_ROWS, at.DAY / self.timing[at.INTERVAL]))

    def _maxima(self, values: Floats, seconds: Floats, clock: Floats) -> Floats:
        """(columns, sides, blocks): how far each view, and the lasting ratio, goes each way in training."""
        (count, columns), blocks = values.shape, int(self._schedule(len(values))[envelope.BLOCK])
        maxima, edges = np.zeros((columns, 2 * (at.VIEWS + 1), blocks)), np.arange(blocks + 1) * count // blocks
        memory, step = self._first_memory(count, seconds[0]), max(1, SLICE_CELLS // columns)
        for start in range(0, count, step):
            rows, views = slice(start, start + step), np.zeros((columns, at.TRACED, min(step, count - start)))
            kernels.follow(values[rows], seconds[rows], clock[rows], memory, True, *self.arguments, views, False)
            first, stop = np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges[:-1], start + step)
            starts, own = (edges[first:stop] - start).clip(min=0), maxima[:, :, first:stop]
            own[:, ::2] = np.maximum(own[:, ::2], np.maximum.reduceat(views[:, : at.RANGE_LOW], starts, 2))
            own[:, 1::2] = np.maximum(own[:, 1::2], -np.minimum.reduceat(views[:, : at.RANGE_LOW], starts, 2))
        return maxima

    def _first_memory(self, rows: int, last_time: float) -> Floats:
        memory = np.zeros_like(self.memory)
        memory[:, at.LAST_TIME], memory[:, at.CALM_RUN] = last_time, envelope.CALM_ROWS
        memory[:, at.SCHEDULE : at.ENVELOPES] = self._schedule(rows)
        return memory

    def _with_envelopes(self, maxima: Floats, rows: int, last_time: float) -> Self:
        coefficients, memory = self.coefficients.copy(), self._first_memory(rows, last_time)
        envelopes = envelope.of_maxima(maxima.reshape(-1, maxima.shape[2]), rows).reshape(
            len(memory), -1, envelope.SIZE
        )
        memory[:, at.ENVELOPES :] = envelopes[:, : 2 * at.VIEWS].reshape(len(memory), -1)
        bounds = envelopes[:, :, envelope.BOUND].reshape(len(memory), -1, 2)
        room = kernels.OFFSET_ROOM * coefficients[:, [at.TOLERANCE]]
        # A short history holds few slow means. For white noise, their range is about half that of the faster mean.
        lasting = np.maximum(bounds[:, at.LASTING_RATIO], bounds[:, at.MEAN_RATIO] / 2)
        coefficients[:, [at.FITTED_HIGH, at.FITTED_LOW]] = np.maximum(bounds[:, at.VALUE], room) * [1, -1]
        lasting = np.maximum(lasting, room * coefficients[:, [at.RATIO_UNIT]])
        coefficients[:, [at.LASTING_HIGH, at.LASTING_LOW]] = lasting * [1, -1]
        return self.replace(coefficients=coefficients, memory=memory)

    def is_consistent(self) -> bool:
        limits = self.coefficients[:, [at.FIRST_JOB, at.LAST_JOB]]
        return are_indices(limits, len(self.jobs) + 1) and is_sound(self.memory) and self.timing[at.INTERVAL] > 0

    @cached_property
    def arguments(self) -> tuple[Floats, Singles, Floats, Floats]:
        """The arguments of `kernels.follow` that describe the forecast."""
        return self.coefficients, self.profiles, self.jobs, self.timing

    @property
    def covers(self) -> Bools:
        """Whether each column has a forecast."""
        return np.asarray(self.coefficients[:, at.IS_FORECAST] == 1)

    @property
    def has_schedule(self) -> bool:
        """Whether it explains anything without adapting: growth, or a job."""
        return bool(len(self.jobs) or self.coefficients[:, at.SLOPE].any())

    @property
    def metrics(self) -> int:
        return int(self.coefficients[:, at.IS_FORECAST].sum())

    def follow(
        self, values: Floats, seconds: Floats, clock: Floats, memory: Floats, adapt: bool, judge: bool = True
    ) -> Floats:
        """(rows, columns, FOUND). Advances `memory`."""
        return kernels.follow(values, seconds, clock, memory, adapt, *self.arguments, NO_VIEWS, judge)

    def ranges(self, values: Floats, seconds: Floats, clock: Floats, memory: Floats, adapt: bool) -> Floats:
        """(rows, columns, 3): the expected value, and the low and high of its range; NaN where there is no value."""
        traced = np.full((len(memory), at.TRACED, len(values)), np.nan)
        found = kernels.follow(values, seconds, clock, memory, adapt, *self.arguments, traced, True)
        low, high = traced[:, at.RANGE_LOW].T, traced[:, at.RANGE_HIGH].T
        return np.stack([np.where(np.isnan(low), np.nan, found[:, :, at.EXPECTED]), low, high], axis=2)

    def accepting(self, values: Floats, seconds: Floats, clock: Floats) -> Self:
        """The forecast for which these rows' offsets are normal too. The old level stays so."""
        expected = self.follow(values, seconds, clock, self.memory.copy(), adapt=False, judge=False)[:, :, at.EXPECTED]
        coefficients = self.coefficients.copy()
        for j in np.flatnonzero(coefficients[:, at.IS_FORECAST]):
            known, pairs = coefficients[j], np.c_[values[:, j], expected[:, j]][np.isfinite(values[:, j])]
            edges = known[[at.FITTED_LOW, at.FITTED_HIGH]]
            if known[at.IS_LOG]:
                pairs, edges = np.log(pairs.clip(min=0) + known[at.PSEUDOCOUNT]), np.log1p(edges.clip(min=1e-9 - 1))
            if len(residuals := pairs[:, 0] - pairs[:, 1]):
                levels = np.median(sliding_window_view(residuals, min(NEW_LEVEL_ROWS, len(residuals))), axis=1)
                low, high = levels.min(), levels.max()  # a level that has left the usual range is accepted whole
                known[at.ACCEPTED_LOW] += min(residuals.min() - edges[0], low if low < known[at.USUAL_LOW] else 0)
                known[at.ACCEPTED_HIGH] += max(residuals.max() - edges[1], high if high > known[at.USUAL_HIGH] else 0)
        return self.replace(coefficients=coefficients)

    def joined(self, other: Self) -> Self:
        """With another forecast's columns after its own. That may be of another time, and have other slots."""
        coefficients, timing = other.coefficients.copy(), self.timing.copy()
        coefficients[:, at.BASE] += coefficients[:, at.SLOPE] * (timing[at.REFERENCE] - other.timing[at.REFERENCE])
        coefficients[:, [at.FIRST_JOB, at.LAST_JOB]] += len(self.jobs)
        if not (slots := self.profiles.shape[2]):
            slots, timing[at.PHASE] = other.profiles.shape[2], other.timing[at.PHASE]
        profiles = [
            each[:, :, np.arange(slots) * each.shape[2] // max(slots, 1)]
            if each.size
            else np.zeros((len(each), 2, slots), np.float32)
            for each in (self.profiles, other.profiles)
        ]
        return self.replace(
            coefficients=np.r_[self.coefficients, coefficients],
            profiles=np.concatenate(profiles),
            jobs=np.r_[self.jobs, other.jobs],
            timing=timing,
            memory=np.r_[self.memory, other.memory],
        )

    def taken(self, columns: Ints) -> Self:
        """The forecast of these columns alone. −1 gives a column without a forecast."""
        return self.replace(**{name: picked(getattr(self, name), columns) for name in PER_COLUMN})

    def facts(self, names: tuple[str, ...]) -> list[str]:
        """Short phrases on the patterns that were found."""
        growth, jobs = [], []
        for name, known, profile in zip(names, self.coefficients, self.profiles, strict=True):
            if daily := known[at.SLOPE] * at.DAY:
                size = f"{figure(100 * daily, digits=2)}%" if known[at.IS_LOG] else figure(daily, digits=2)
                growth.append(f"{name} by {size} a day")
            own = self.jobs[int(known[at.FIRST_JOB]) : int(known[at.LAST_JOB])]
            if len(own := own[~are_edges(own, profile[at.SEASON].astype(float))]):
                hour, minute = divmod(int(own[0, at.OPENS] % at.DAY // 60), 60)
                jobs.append(
                    f"{name} after {hour:02}:{minute:02}" if len(own) == 1 else f"{counted(len(own), 'time')} in {name}"
                )
        seasonal = [name for name, profile in zip(names, self.profiles, strict=True) if profile[at.SEASON].any()]
        found = {"daily or weekly pattern in": seasonal, "steady growth of": growth, "scheduled jobs:": jobs}
        return [f"{phrase} {listing(each, 4)}" for phrase, each in found.items() if each]


def _fit_column(timeline: metric.Timeline, values: Floats) -> metric.MetricFit | None:
    values[np.abs(values) >= 1e30] = np.nan
    return metric.fit(values, timeline) if np.fmin.reduce(values) < np.fmax.reduce(values) else None


def is_sound(memory: Floats) -> bool:
    """Whether the kernels may index a memory of (columns, MEMORY) by what it holds."""
    return are_indices(memory[:, at.SCHEDULE + envelope.BLOCK], envelope.BLOCKS)
