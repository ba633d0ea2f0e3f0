"""Each group's metrics over the last day, in their expected ranges, in bounded memory. None of it is stored."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Singles
from amiss.core.compiled import kernel
from amiss.detector import State
from amiss.engine.baselines import Baselines
from amiss.engine.result import Result
from amiss.items.rows import Column
from amiss.metrics.stream import MetricStream
from amiss.monitor.groups.registry import GroupRegistry
from amiss.schema.batch import Key
from amiss.series.evidence import EXPECTED, HIGH, LOW, VALUE
from amiss.series.time import DAY

ALL_POINTS = 3_000_000  # of all groups and metrics together
MIN_BINS, MAX_BINS = 144, 1440
OFFSET = 4  # beside a point's ranges: the seconds from the start of its bin
BACKFILL_CELLS = 200_000  # read at a time
BACKFILL_GROUPS = 50  # between two pauses


class Day(NamedTuple):
    """A ring of bins of time. Each keeps, for each metric, the row that lay furthest from its range's middle."""

    columns: tuple[Column, ...]
    starts: Floats  # of each bin
    points: Singles  # (bins, columns, 5)
    latest: Floats  # (columns, 5): the last row's ranges, and its time

    def curve(self, j: int, now: float) -> tuple[Floats, Floats]:
        """The times of one metric's points, oldest first, and their ranges."""
        times = np.r_[self.starts + self.points[:, j, OFFSET], self.latest[j, OFFSET]]
        ranges = np.r_[self.points[:, j, :OFFSET], self.latest[None, j, :OFFSET]]
        kept = np.flatnonzero(times >= now - DAY)
        kept = kept[np.unique(times[kept].round(1), return_index=True)[1]]
        return times[kept], ranges[kept]


class LastDay:
    """Only the monitor's thread writes it. A page that is drawn meanwhile may have a point of either row."""

    def __init__(self) -> None:
        self.days: dict[Key, Day] = {}

    def add(self, result: Result) -> None:
        seconds = result.batch.rows.seconds if result.ranges else np.empty(0)
        is_dated_wrongly = result.verdicts.late | result.verdicts.future
        has_wrong_dates = is_dated_wrongly.any()
        for key, rows, ranges in result.ranges:
            if has_wrong_dates:
                ranges = ranges[~is_dated_wrongly[rows]]
                rows = rows[~is_dated_wrongly[rows]]
            self._file(result.baselines, key, seconds[rows], ranges)

    def keep_only(self, keys: Iterable[Key]) -> None:
        for key in self.days.keys() - keys:
            del self.days[key]

    def backfill(self, registry: GroupRegistry, end: float) -> Iterator[None]:
        """Fill in the day before `end` from the source, by the forecasts as they are now. Yields between steps."""
        cells = max(1, len(registry.groups) * len(registry.schema.columns))
        span = min(registry.source.page, max(BACKFILL_CELLS // cells, 10) * registry.config.step)
        states: dict[Key, State] = {}
        columns = registry.schema.columns
        for start in np.arange(end - DAY, end, span).tolist():
            frame = registry.source.read(start, min(start + span, end)).frame
            batch = registry.batch(frame) if len(frame) else None
            yield
            for number, (key, (_, rows)) in enumerate(batch.groups.items() if batch else ()):
                model = registry.baselines.by_key.get(key)
                if registry.schema.columns != columns:
                    return
                if batch is None or model is None or not isinstance(model.detector, MetricStream):
                    continue
                if key not in states:
                    states[key] = _frozen_state(registry, key, model.detector)
                scored = model.detector.step(batch.rows[rows], states[key], learn=False)
                assert scored.ranges is not None
                self._file(registry.baselines, key, batch.rows.seconds[rows], scored.ranges())
                if number % BACKFILL_GROUPS == 0:
                    yield

    def _file(self, baselines: Baselines, key: Key, seconds: Floats, ranges: Floats) -> None:
        day = self.days.get(key)
        if day is None or (day.columns is not baselines.schema.columns and day.columns != baselines.schema.columns):
            day = self.days[key] = _blank(baselines, day)
        _file_rows(seconds, ranges, day.starts, day.points, day.latest)


def _blank(baselines: Baselines, old: Day | None) -> Day:
    """With what an `old` one had of the same metrics."""
    columns = baselines.schema.columns
    bins = int(np.clip(ALL_POINTS // (len(baselines.groups) * len(columns)), MIN_BINS, MAX_BINS))
    starts = old.starts.copy() if old else np.full(bins, -np.inf)
    points = np.full((len(starts), len(columns), OFFSET + 1), np.nan, np.float32)
    for j, column in enumerate(columns):
        if old is not None and column in old.columns:
            points[:, j] = old.points[:, old.columns.index(column)]
    return Day(columns, starts, points, np.full((len(columns), OFFSET + 1), np.nan))


def _frozen_state(registry: GroupRegistry, key: Key, detector: MetricStream) -> State:
    """A copy of a group's forecasts. It shares the seasons, which are large, and which a frozen stream only reads."""
    live = registry.checker.states[key].track.detector.forecast if key in registry.checker.states else None
    forecast = live or detector.forecaster.learnt
    return detector.start().replace(forecast=forecast.copy().replace(daily=forecast.daily, weekly=forecast.weekly))


@kernel
def _file_rows(seconds: Floats, ranges: Floats, starts: Floats, points: Singles, latest: Floats) -> None:
    width = DAY / len(starts)
    for row in range(len(seconds)):
        number = math.floor(seconds[row] / width)
        place = number % len(starts)
        if number * width < starts[place]:
            continue
        is_new = number * width > starts[place]
        starts[place] = number * width
        for j in range(len(latest)):
            given = ranges[row, j]
            point = points[place, j]
            given_distance = abs(2 * given[VALUE] - given[LOW] - given[HIGH])
            kept_distance = abs(2 * point[VALUE] - point[LOW] - point[HIGH])
            is_furthest = is_new or math.isnan(kept_distance) or given_distance > kept_distance
            is_latest = not seconds[row] < latest[j, OFFSET]
            for field in (VALUE, EXPECTED, LOW, HIGH):
                if is_furthest:
                    point[field] = given[field]
                if is_latest:
                    latest[j, field] = given[field]
            if is_furthest:
                point[OFFSET] = seconds[row] - starts[place]
            if is_latest:
                latest[j, OFFSET] = seconds[row]
