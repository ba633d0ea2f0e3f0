"""Faults at any time scale: a moving statistic stays beyond a level for far longer, or further, than it ever did.

A *run* is a stretch in which a statistic is beyond a level, and its *area* is the sum of the excess. Training gives
each of a ladder of levels its largest area. Inner levels have long runs, and so see slow faults; outer ones see brief
faults. A run ends when the statistic returns, so an alarm outlasts its fault by one window at most.
"""

import math
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import Record, Shape
from amiss.signals.pacing import Resampled


class RunParams(NamedTuple):
    quantiles: tuple[float, ...] = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1.0)  # of a statistic: its levels
    # A level's limit: a longer recording would soon pass training's largest area.
    margin: float = 1.25  # times that area,
    tail_margin: float = 5.0  # or that plus so many scales of the areas' exponential tail, if it is more
    # A level's tolerance: a statistic that stays so little beyond it has drifted, which is no fault.
    noise_tolerance: float = 0.6  # for the mean, in standard deviations of the channel's noise,
    min_tolerance: float = 0.15  # or of the channel, however clean it is
    spread_tolerance: float = 0.4  # in logarithms: a factor of 1.5
    roughness_tolerance: float = 0.6  # a factor of 1.8: it rests on fewer samples
    wander_tolerance: float = 1.75  # times the level's `_wander`, added in quadrature
    error_tolerance: float = 2.0  # and times its sampling error, if each longest run about the median is one sample
    parts: int = 4  # of training, between which the wander is measured
    young_windows: float = 10.0  # a recording of so few windows has its tolerances doubled
    breadth: float = 0.3  # the share that they grow for e times the channels, since one of many is always a little off
    min_spread_floor: float = 0.1  # standard deviations of the channel: a smaller spread is as good as none
    floor: float = 0.05  # of the channel's spread or roughness, added before the logarithm so that 0 has one
    endless: float = 0.25  # of a recording: a run so long is a normal state, which may last


PARAMS = RunParams()
ROUGHNESS_SPAN = 8  # steps between samples
FLAT_STEPS = 6  # so many of those are exactly 0 where a signal is flat
MAX_SAMPLES = 20_000  # from which levels are taken
LEVELS, MEDIAN = len(PARAMS.quantiles), PARAMS.quantiles.index(0.5)
TAIL = 8  # the largest areas, whose mean excess over the next is the scale of their tail

# The statistics. Each has two sides, above and below, so a side's statistic is `side % STATISTICS`.
MEAN, SPREAD, ROUGHNESS = range(STATISTICS := 3)
SIDES = 2 * STATISTICS
# The positions in a stream's memory. The window's samples follow, as a ring.
SEEN, SUM, SQUARES, STEPS_SEEN, LAST, STEPS = range(6)
AREAS = STEPS + ROUGHNESS_SPAN
LENGTHS = AREAS + SIDES * LEVELS
RING = LENGTHS + SIDES * LEVELS


class Excursions(NamedTuple):
    """The samples that lie in a run beyond its limit, each with its worst such run."""

    rows: Ints
    ratios: Floats  # of the area to its limit
    statistics: Ints
    values: Floats  # of the statistic
    usual: Floats
    bounds: Floats  # that it has stayed beyond
    lengths: Floats  # in samples
    plateaus: Floats  # the value that the latest samples repeat, or NaN


class Runs(Record):
    """The runs of one standardised series. On a lower side, the statistic and its levels are negated."""

    window: int
    floors: Annotated[Floats, Shape(STATISTICS)]
    usual: Annotated[Floats, Shape(STATISTICS)]  # for reasons
    tolerances: Annotated[Floats, Shape(SIDES, LEVELS)]
    levels: Annotated[Floats, Shape(SIDES, LEVELS)]  # ascending
    limits: Annotated[Floats, Shape(SIDES, LEVELS)]  # of the area; infinite if a run may last

    @classmethod
    def fit(cls, series: Resampled, window: int, noise: float, channels: int = 1) -> Self:
        """`noise` is the standard deviation of what its pattern does not explain. `channels` counts the signal's."""
        moving, _ = _moving(series.values, series.given(), series.restarts, np.zeros(RING + window))
        known = moving[~np.isnan(moving).any(axis=1)]
        if len(known) < PARAMS.parts:
            ones = np.ones((SIDES, LEVELS))
            return cls(window, np.ones(STATISTICS), np.zeros(STATISTICS), ones, ones, np.inf * ones)
        floors = (PARAMS.floor * known.mean(axis=0)).clip(min=[0, PARAMS.min_spread_floor, 1e-3])
        shift = max(PARAMS.noise_tolerance * noise, PARAMS.min_tolerance)
        least = np.tile([shift, PARAMS.spread_tolerance, PARAMS.roughness_tolerance], 2)[:, None]
        sides = _sides(known, floors)
        levels = _levels(sides)
        areas, longest, _ = _largest(_sides(moving, floors), series.restarts, levels)
        error = sides.std(axis=0) * np.sqrt(longest[:, MEDIAN] / len(known))
        unsure = np.hypot(PARAMS.wander_tolerance * _wander(sides), PARAMS.error_tolerance * error[:, None])
        youth = 1 + PARAMS.young_windows * window / len(known)
        breadth = 1 + PARAMS.breadth * math.log(max(1, channels / 2))
        limits = np.where(longest > PARAMS.endless * len(known), np.inf, _limits(areas))
        return cls(window, floors, known.mean(axis=0), youth * breadth * np.hypot(least, unsure), levels, limits)

    def is_consistent(self) -> bool:
        return self.window >= 1

    def update(self, series: Resampled) -> Self:
        """Accept the runs of more normal data. A new run that has not ended when they do is accepted for good."""
        sides = _sides(_moving(series.values, series.given(), series.restarts, self.start())[0], self.floors)
        if not len(known := sides[~np.isnan(sides).any(axis=1)]):
            return self
        theirs = _levels(known)
        levels = np.where(theirs > self.levels + self.tolerances / 2, theirs, self.levels)
        levels = np.maximum.accumulate(levels, axis=1)
        below = (levels[:, :, None] >= self.levels[:, None, :]).sum(axis=2) - 1  # a lower level's area is no smaller
        earlier = np.take_along_axis(self.limits, below, axis=1)
        areas, longest, last = _largest(sides, series.restarts, levels)
        is_lasting = (longest > PARAMS.endless * len(known)) | (last == areas[:, :, -1])
        is_new = areas[:, :, -1] > earlier + self._slack
        limits = np.where(is_new, _limits(areas), np.maximum(earlier, PARAMS.margin * areas[:, :, -1]))
        return self.replace(levels=levels, limits=np.where(is_lasting & is_new, np.inf, limits))

    def above_only(self) -> Self:
        """With no limit on a lower spread or roughness: for errors, which may well shrink. The mean keeps both."""
        limits = self.limits.copy()
        limits[[STATISTICS + SPREAD, STATISTICS + ROUGHNESS]] = np.inf
        return self.replace(limits=limits)

    def start(self) -> Floats:
        return np.zeros(RING + self.window)

    def advance(self, series: Resampled, memory: Floats) -> Excursions | None:
        """The excursions among the rows that were resampled, if there are any. Updates `memory` in place."""
        moving, plateaus = _moving(series.values, series.given(), series.restarts, memory)
        worst, count = _worst(_sides(moving, self.floors), series.restarts, *self._bounds, memory)
        if not count:
            return None
        rows = np.flatnonzero((series.places >= 0) & (worst[series.places, 0] > 1))
        ratios, sides, levels, lengths = worst[series.places[rows]].T
        statistics, levels = sides.astype(np.int64) % STATISTICS, np.where(sides < STATISTICS, levels, -levels)
        bounds = np.where(statistics == MEAN, levels, np.exp(levels.clip(max=50)) - self.floors[statistics])
        values, plateaus = moving[series.places[rows], statistics], plateaus[series.places[rows]]
        return Excursions(rows, ratios, statistics, values, self.usual[statistics], bounds, lengths, plateaus)

    @cached_property
    def _slack(self) -> Floats:
        """The area that any level allows: its tolerance again, for as long as one sample stays in its statistic."""
        return np.asarray(self.tolerances * np.tile([self.window, self.window, ROUGHNESS_SPAN], 2)[:, None])

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        """The levels from which a new run is measured, and the limits of its area."""
        return self.levels + self.tolerances, self.limits + self._slack


def _levels(sides: Floats) -> Floats:
    return np.ascontiguousarray(np.quantile(sides[:: 1 + len(sides) // MAX_SAMPLES], PARAMS.quantiles, axis=0).T)


def _limits(areas: Floats) -> Floats:
    """Regular runs, such as the rests between beats, get a narrow margin; and runs that come by chance a wide one."""
    largest, scale = areas[:, :, -1], areas[:, :, 1:].mean(axis=2) - areas[:, :, 0]
    return np.asarray(np.maximum(PARAMS.margin * largest, largest + PARAMS.tail_margin * scale))


def _wander(sides: Floats) -> Floats:
    """Each level's range over the parts of a recording, times that of the statistic's mean in standard deviations.

    The second factor tells a signal that drifts, and will go further, from one whose parts differ only by chance.
    """
    parts = np.array_split(sides, PARAMS.parts)
    drift = np.ptp([part.mean(axis=0) for part in parts], axis=0) / sides.std(axis=0).clip(min=1e-9)
    return np.asarray(np.ptp([_levels(part) for part in parts], axis=0) * drift[:, None])


@kernel
def _moving(values: Floats, given: Bools, restarts: Bools, memory: Floats) -> tuple[Floats, Floats]:
    """(samples, STATISTICS): the window's mean and standard deviation, and the root mean square of the last steps.

    Each is NaN until it has samples enough. A step to or from an interpolated sample is left out: it is too smooth.
    Also returns each sample's `_plateau`.
    """
    window, moving = len(memory) - RING, np.full((len(values), STATISTICS), np.nan)
    plateaus = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        if restarts[row]:
            memory[:AREAS], memory[RING:] = 0, 0
        if memory[SEEN] and given[row] and not math.isnan(memory[LAST]):
            memory[STEPS + int(memory[STEPS_SEEN]) % ROUGHNESS_SPAN] = (value - memory[LAST]) ** 2
            memory[STEPS_SEEN] += 1
        memory[LAST], slot = value if given[row] else np.nan, RING + int(memory[SEEN]) % window
        memory[SUM] += value - memory[slot]
        memory[SQUARES] += value**2 - memory[slot] ** 2
        memory[slot] = value
        memory[SEEN] += 1
        if memory[SEEN] >= window:
            moving[row, MEAN] = mean = memory[SUM] / window
            moving[row, SPREAD] = math.sqrt(max(memory[SQUARES] / window - mean**2, 0.0))
            if memory[STEPS_SEEN] >= ROUGHNESS_SPAN and given[row]:
                moving[row, ROUGHNESS] = math.sqrt(memory[STEPS:AREAS].sum() / ROUGHNESS_SPAN)
                plateaus[row] = _plateau(memory)
    return moving, plateaus


@inlined
def _plateau(memory: Floats) -> float:
    """The latest sample that repeats the one before it, if nearly all of the last ones do; and else NaN."""
    repeats, latest = 0, 0
    for back in range(ROUGHNESS_SPAN, 0, -1):
        if memory[STEPS + (int(memory[STEPS_SEEN]) - back) % ROUGHNESS_SPAN] == 0:
            repeats, latest = repeats + 1, back
    slot = RING + (int(memory[SEEN]) - latest) % (len(memory) - RING)
    return float(memory[slot]) if repeats >= FLAT_STEPS else math.nan


@kernel
def _sides(moving: Floats, floors: Floats) -> Floats:
    """(samples, SIDES): the mean and the logarithms of the other statistics, and then their negatives."""
    sides = np.empty((len(moving), SIDES))
    for row in range(len(moving)):
        for at in range(STATISTICS):
            sides[row, at] = moving[row, at] if at == MEAN else math.log(moving[row, at] + floors[at])
            sides[row, STATISTICS + at] = -sides[row, at]
    return sides


@kernel
def _largest(sides: Floats, restarts: Bools, levels: Floats) -> tuple[Floats, Floats, Floats]:
    """For each level, the `TAIL + 1` largest areas, ascending; the longest run; and the area of the run left open."""
    largest, longest, last = np.zeros((SIDES, LEVELS, TAIL + 1)), np.zeros(levels.shape), np.zeros(levels.shape)
    for side in range(SIDES):
        for level in range(LEVELS):
            area = length = 0.0
            for row in range(len(sides)):
                excess = sides[row, side] - levels[side, level]
                if length and (restarts[row] or excess <= 0):
                    _insert(area, largest[side, level])
                    area = length = 0.0
                elif excess > 0:
                    area, length = area + excess, length + 1
                    longest[side, level] = max(longest[side, level], length)
            _insert(area, largest[side, level])
            last[side, level] = area
    return largest, longest, last


@inlined
def _insert(value: float, ascending: Floats) -> None:
    """Put a value in its place, and drop the smallest."""
    for at in range(len(ascending)):
        if value <= ascending[at]:
            break
        ascending[max(at - 1, 0)] = ascending[at]
        ascending[at] = value


@kernel
def _worst(sides: Floats, restarts: Bools, levels: Floats, limits: Floats, memory: Floats) -> tuple[Floats, int]:
    """(samples, 4): the highest ratio of area to limit, with its run's side, level and length; and how many pass 1."""
    worst, count = np.zeros((len(sides), 4)), 0
    for row in range(len(sides)):
        for side in range(SIDES):
            for level in range(LEVELS):
                excess, at = sides[row, side] - levels[side, level], side * LEVELS + level
                if restarts[row] or excess <= 0:
                    memory[AREAS + at] = memory[LENGTHS + at] = 0
                elif excess > 0:
                    memory[AREAS + at] += excess
                    memory[LENGTHS + at] += 1
                    ratio = memory[AREAS + at] / limits[side, level]
                    if ratio > worst[row, 0]:
                        worst[row, 0], worst[row, 1] = ratio, side
                        worst[row, 2], worst[row, 3] = levels[side, level], memory[LENGTHS + at]
        count += worst[row, 0] > 1
    return worst, count
