"""Turn rows of metrics into points, in units that make the columns comparable.

A point is `[values | levels | clock]`. Each numeric column has one value, and a category one for each of
its levels and one for any other. In a stream each value also has a level, its recent mean. The clock
is the time of day and the weekend, once training has covered them.

Throughout the package, `shown` holds the `readings`: the values as a user sees them, with each counter as its rise.
`evidence` holds what the forecaster made of them.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from amiss.core import limits
from amiss.core.arrays import Bools, Floats, Ints, Records, owners_of, runs, transposed
from amiss.core.calibration.conformal import folds, originals_of
from amiss.core.columns import counters, levels, ranges
from amiss.core.columns.ranges import is_flat, recurring_range
from amiss.core.formatting import listing
from amiss.core.statistics import median
from amiss.core.storage.records import Record, Shape, are_indices, are_offsets
from amiss.detector import State
from amiss.errors import log
from amiss.items.rows import Column, Rows
from amiss.metrics.encoding_kernels import (
    ACCEPTED,
    CATEGORY,
    CONSTANT,
    COUNTER,
    GAPLESS,
    GAUGE,
    HIGH,
    IGNORED,
    JUMP,
    LARGEST,
    LAST_VALUE,
    LEVEL,
    LEVEL_ROWS,
    LONG_TAIL,
    LOW,
    MEMORY_ROWS,
    SINCE_RESTART,
    UNKNOWN,
    encode_rows,
    readings,
)
from amiss.series.evidence import EVIDENCE
from amiss.series.time import DAY, is_coarse

NO_EVIDENCE = np.zeros((0, 0), EVIDENCE)
FIRST_ROWS = 20  # from which a recording's first levels are taken
MAX_PLACES = 50  # coordinates, for a category's commonest levels. The others are known, but not told apart.


class Encoder(Record):
    """How each column of one group is coded."""

    roles: Annotated[Ints, Shape("columns")]
    starts: Annotated[Ints, Shape("starts")]  # column j has the values starts[j] to starts[j + 1]
    scales: Annotated[Floats, Shape(5, "columns")]
    places: Annotated[Ints, Shape("columns", "levels")]  # the place of each level among its category's values
    jumps: Annotated[Floats, Shape("values")]  # for each value, how far from its level it must lie to restart that
    step: float  # the usual seconds between rows, or NaN
    ordered: bool
    has_levels: bool
    clock_size: int  # 0, 2 with the time of day, 3 with the weekend

    @classmethod
    def fit(cls, rows: Rows, plain: bool = False) -> Self:
        """Learn the units. `plain` only standardises: no levels, no clock and no recurring range."""
        gaps = np.diff(rows.seconds)
        step = median(gaps[gaps > 0]) if rows.ordered else math.nan
        count = len(rows.columns)
        if texts := [column.name for column in rows.text_columns]:
            log.warning(f"The text in {listing(texts)} is not judged. Only the default method judges it.")
        roles, widths, scales = np.zeros(count, np.int64), np.ones(count, np.int64), np.zeros((5, count))
        places = np.full((count, _most_levels(rows)), UNKNOWN)
        fold = folds(len(rows), rows.ordered, originals=originals_of(rows.values, rows.ordered))
        for j, (column, values) in enumerate(zip(rows.columns, transposed(rows.values), strict=True)):
            if column.levels is None:
                roles[j], scales[:GAPLESS, j] = _scale(values, column, rows, step, plain)
                scales[GAPLESS, j] = not np.isnan(values).any()
            else:
                seen, scales[LONG_TAIL, j] = levels.own_levels(values.astype(np.int64), fold, rows.ordered)
                placed = np.sort(seen[np.argsort(-np.bincount(values.astype(np.int64))[seen])[:MAX_PLACES]])
                roles[j], widths[j], places[j, seen] = CATEGORY, len(placed) + 1, ACCEPTED
                places[j, placed] = np.arange(len(placed))
        if _gaps_roam(rows, fold):
            scales[GAPLESS] = 0
        limits.check(
            int(widths.sum()),
            2 * limits.METRICS,
            "the columns and the levels of categories make {} values",
            "ignore some",
        )
        starts, has_levels = np.cumsum([0, *widths]), rows.ordered and not plain
        clock_size = 0 if plain or is_coarse(step) else clock_size_of(rows.clock)  # the forecaster has the weekdays
        jumps = np.full(starts[-1], 0.0 if is_coarse(step) and has_levels and not np.isnan(rows.clock[0]) else JUMP)
        return cls(roles, starts, scales, places, jumps, step, rows.ordered, has_levels, clock_size)

    def is_consistent(self) -> bool:
        widths = np.diff(self.starts)
        return (
            len(widths) == len(self.roles)
            and are_offsets(self.starts, len(self.jumps))
            and bool((widths > 0).all())
            and are_indices(self.places, widths[:, None], least=ACCEPTED)
            and self.clock_size in (0, 2, 3)
        )

    def rescaled(self, ordinary: Floats) -> Self:
        """With units that suit these amounts, from which the forecaster's terms have been taken."""
        scales = self.scales.copy()
        for j, values in enumerate(ordinary.T):
            values = values[np.isfinite(values)]
            if len(values) > 1 and not is_flat(values.min(), values.max()):
                low, high = recurring_range(values)
                scales[:GAPLESS, j] = values.clip(low, high).mean(), ranges.unit_of(values, low, high, True), low, high
        return self.replace(scales=scales)

    def widened(self, rows: Rows) -> Self:
        """Accept the gaps, the levels and the values of constants that these rows show, and no others."""
        scales = self.scales.copy()
        scales[GAPLESS, np.isnan(rows.values).any(axis=0)] = 0
        counts = []
        for j, values in enumerate(rows.values.T):
            values = values[np.isfinite(values)]
            if self.roles[j] == CATEGORY:
                counts.append(np.bincount(values.astype(np.int64)))
            elif self.roles[j] == CONSTANT and len(values):
                scales[LOW, j] = min(scales[LOW, j], values.min())
                scales[HIGH, j] = max(scales[HIGH, j], values.max())
        return self.replace(scales=scales).knowing_levels(counts)

    def knowing_levels(self, counts: Sequence[Ints]) -> Self:
        """Accept the levels that these counts of each category show."""
        places = np.full((len(self.roles), max([self.places.shape[1], *map(len, counts)])), UNKNOWN)
        places[:, : self.places.shape[1]] = self.places
        for j, own in zip(np.flatnonzero(self.roles == CATEGORY), counts, strict=True):
            if not self.scales[LONG_TAIL, j]:
                seen = np.flatnonzero(own)
                places[j, seen[places[j, seen] == UNKNOWN]] = ACCEPTED
        return self.replace(places=places)

    @cached_property
    def takes_sizes(self) -> bool:
        """Whether its rows are each a day or more. Each is then coded alone, by its distance from its forecast."""
        return not self.jumps.any()

    @property
    def smooths(self) -> bool:
        """Whether each row's score is averaged with the one before."""
        return self.ordered and not self.takes_sizes

    @cached_property
    def gapless(self) -> Bools:
        """Whether a gap in each column is news."""
        return np.asarray((self.scales[GAPLESS] == 1) & (self.roles != IGNORED))

    @cached_property
    def has_values(self) -> Bools:
        """Whether each column had any value in training."""
        return np.asarray(np.isfinite(self.scales[LOW]))

    @cached_property
    def width(self) -> int:
        """How many values a point has, before its levels and its clock."""
        return int(self.starts[-1])

    @property
    def dimensions(self) -> int:
        """How many coordinates a whole point has."""
        return self.width * (1 + self.has_levels) + self.clock_size

    @cached_property
    def owners(self) -> Ints:
        """The column behind each value and each level."""
        return np.tile(owners_of(self.starts), 1 + self.has_levels)

    def start(self) -> Floats:
        """The memory of a stream before its first row. Its levels are yet to be chosen."""
        memory = np.full((MEMORY_ROWS, self.width), np.nan)
        memory[LAST_VALUE], memory[SINCE_RESTART] = 0, LEVEL_ROWS
        return memory

    def memory_in(self, state: State) -> Floats:
        """A view of a stream's memory, in the shape that `start` gives."""
        return state.memory.reshape(MEMORY_ROWS, -1)

    def readings(self, rows: Rows, memory: Floats) -> Floats:
        """The rows' values, with each counter as a rise per step. Advances `memory`."""
        if not self._has_counters:
            return rows.values
        return readings(rows.values, rows.seconds, memory, self.roles, self.starts, self.step)

    def amounts(self, shown: Floats) -> Floats:
        """The `readings` that can be forecast, and NaN for the rest: categories, constants, and a counter's fall."""
        return np.where((self.roles == GAUGE) | ((self.roles == COUNTER) & (shown >= 0)), shown, np.nan)

    def encode(
        self, rows: Rows, shown: Floats, memory: Floats, evidence: Records = NO_EVIDENCE, learn: bool = False
    ) -> tuple[Floats, Bools]:
        """The points of rows with these `readings`; and whether each holds what training never showed.

        What the `evidence` explains is taken off; and with `learn`, a value that is off is kept out of its level.
        Advances `memory`.
        """
        values = rows.values if rows.excused is None else np.where(rows.excused, 0.0, rows.values)  # tells the gaps
        return encode_rows(
            values, shown, evidence, learn, rows.clock, memory, self.roles, self.starts, self.scales, self.places,
            self.jumps, self.ordered, self.has_levels, self.clock_size,
        )  # fmt: skip

    def encode_training(
        self, rows: Rows, explained: Floats | None = None, jobs: Mapping[int, Bools] | None = None
    ) -> Floats:
        """The points of a whole recording, with levels that begin at the median of its first rows.

        What is `explained` is taken off, and each stretch of a column's `jobs` is replaced by the one before it.
        """
        memory = self.start()
        shown = self.readings(rows, memory)
        if explained is not None:
            shown = np.where((self.roles == COUNTER) & (shown < 0), shown, shown - explained)
        shown = shown.copy() if jobs else shown
        for j, is_job in (jobs or {}).items():
            for start, stop in runs(is_job):
                shown[start:stop, j] = shown[np.arange(2 * start - stop, start).clip(min=0), j]
        if self.has_levels:
            first, _ = self.encode(rows[:FIRST_ROWS], shown, self.start())
            memory[LEVEL] = np.median(first[:, : self.width], axis=0)
        return self.encode(rows, shown, memory)[0]

    @cached_property
    def _has_counters(self) -> bool:
        return bool((self.roles == COUNTER).any())

    def is_out_of_range(self, points: Floats) -> Bools:
        """Whether each point lies far outside some column's recurring range."""
        varying = np.flatnonzero((self.roles == GAUGE) | (self.roles == COUNTER))
        centre, unit, low, high, _ = self.scales[:, varying]
        least, most = np.full((2, points.shape[1]), np.nextafter(LARGEST, 0)) * [[-1], [1]]
        least[self.starts[varying]], most[self.starts[varying]] = (
            (low - centre) / unit - JUMP,
            (high - centre) / unit + JUMP,
        )
        return np.asarray(((points < least) | (points > most)).any(axis=1))


def _most_levels(rows: Rows) -> int:
    return max(len(column.levels or ()) for column in rows.columns)


def _gaps_roam(rows: Rows, fold: Ints) -> bool:
    """Whether one column after another has its first gap, so that the next one's will be no news."""
    if not (is_gap := np.isnan(rows.values)).any():
        return False
    at, columns = np.nonzero(is_gap)
    novel = np.zeros(len(rows), dtype=bool)
    novel[at[levels.in_one_fold(columns, fold[at])]] = True
    return levels.keeps_coming(novel, fold, rows.ordered)


def clock_size_of(clock: Floats) -> int:
    """The `clock_size` that these times can support.

    Days count only if they hold rows, so that one stray date cannot switch the clock on.
    """
    if clock.max() - clock.min() < 2.95 * DAY or len(days := np.unique(clock[np.isfinite(clock)] // DAY)) < 3:
        return 0
    return 3 if len(days) >= 10 and np.ptp(clock) >= 12.95 * DAY else 2


def _scale(values: Floats, column: Column, rows: Rows, step: float, plain: bool) -> tuple[int, list[float]]:
    """A numeric column's role, and its centre, unit and range."""
    role, known = GAUGE, np.isfinite(values)
    if rows.ordered:
        known[1:] &= (rows.seconds[1:] != rows.seconds[:-1]) | (values[1:] != values[:-1])  # not the same reading again
    values = values[places := known.nonzero()[0]]
    if rows.ordered:
        steps, elapsed = (each[1:] - each[:-1] for each in (values, rows.seconds[places]))
        rises = steps / np.where(elapsed > 0, elapsed / step, places[1:] - places[:-1])
        if column.is_counter is None and (counters.rises_evenly(steps) or counters.rises_evenly(rises)):
            return IGNORED, [0, 1, 0, 0]
        if counters.is_counter(steps, column.name) if column.is_counter is None else column.is_counter:
            role, values = COUNTER, rises[rises >= 0]
    if not len(values):
        return CONSTANT, [0, 1, math.inf, -math.inf]
    if is_flat(values.min(), values.max()):
        unit = abs(values[0]) / 100 or 1
        return (COUNTER if role == COUNTER else CONSTANT), [values[0], unit, values.min(), values.max()]
    low, high = recurring_range(values)
    centre = float(values.clip(low, high).mean())
    unit = ranges.standard_deviation(values, low, high) if plain else ranges.unit_of(values, low, high, rows.ordered)
    return role, [centre, unit, low, high]
