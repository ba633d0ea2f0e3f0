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
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.reading import batch_of
from amiss.monitor.sources.history import History
from amiss.schema.batch import Key
from amiss.series.evidence import EXPECTED, HIGH, LOW, VALUE
from amiss.series.time import DAY

ALL_POINTS = 3_000_000  # of all groups and metrics together, which is 60 MB
MIN_BINS = 144  # in a day: one for every ten minutes, however large the fleet
MAX_BINS = 1440  # one a minute, which is more than a chart has pixels
WHEN = 4  # the position of a point's time, after its ranges: `VALUE`, `EXPECTED`, `LOW` and `HIGH`
POINT_SIZE = WHEN + 1
BACKFILL_CELLS = 200_000  # are read at a time,
MIN_BACKFILL_ROWS = 10  # but no fewer rows of each group than this
BACKFILL_GROUPS = 50  # are scored between two chances for the monitor to do other work


class Day(NamedTuple):
    """A ring of bins of time. Each keeps, for each metric, the row that lay furthest from its range's middle."""

    columns: tuple[Column, ...]
    starts: Floats  # (bins): the time at which each begins
    points: Singles  # (bins, columns, `POINT_SIZE`): their times are seconds into the bin, which a float32 can hold
    latest: Floats  # (columns, `POINT_SIZE`): the last row, whose time is seconds since 1970

    def curve(self, j: int, now: float) -> tuple[Floats, Floats]:
        """The times of column `j`'s points in the day up to `now`, oldest first, and their (points, 4) ranges."""
        times = np.append(self.starts + self.points[:, j, WHEN], self.latest[j, WHEN])
        ranges = np.vstack([self.points[:, j, :WHEN], self.latest[j, :WHEN]])
        recent = np.flatnonzero(times >= now - DAY)
        # This sorts them, and drops the last row if it is also its bin's point.
        _, order = np.unique(times[recent].round(1), return_index=True)
        kept = recent[order]
        return times[kept], ranges[kept]


class LastDay:
    """Each group's `Day`. Only the monitor's thread writes; a page drawn meanwhile may have a point of either row."""

    def __init__(self) -> None:
        self.days: dict[Key, Day] = {}

    def add(self, result: Result) -> None:
        """Take in a result's rows, but for those that came late or from the future."""
        if not result.ranges:
            return
        seconds = result.batch.rows.seconds
        is_dated_wrongly = result.verdicts.late | result.verdicts.future
        has_wrong_dates = is_dated_wrongly.any()
        for key, rows, ranges in result.ranges:
            if has_wrong_dates:
                is_kept = ~is_dated_wrongly[rows]
                ranges = ranges[is_kept]
                rows = rows[is_kept]
            self._add_rows(result.baselines, key, seconds[rows], ranges)

    def keep_only(self, keys: Iterable[Key]) -> None:
        for key in self.days.keys() - keys:
            del self.days[key]

    def backfill(self, fleet: Fleet, source: History, end: float) -> Iterator[None]:
        """Fill in the day before `end` from the source, by the forecasts as they are now.

        It yields between steps, and gives up if the metrics change meanwhile.
        """
        columns = fleet.schema.columns
        cells_per_step = max(1, len(fleet.groups) * len(columns))
        steps_per_read = max(BACKFILL_CELLS // cells_per_step, MIN_BACKFILL_ROWS)
        span = min(source.page, steps_per_read * fleet.config.step)
        states: dict[Key, State] = {}
        for start in np.arange(end - DAY, end, span).tolist():
            frame = source.read(start, min(start + span, end)).frame
            batch = batch_of(fleet, frame) if len(frame) else None
            yield
            if batch is None:
                continue
            for number, (key, (_, rows)) in enumerate(batch.groups.items()):
                if fleet.schema.columns != columns:
                    return
                model = fleet.baselines.by_key.get(key)
                if model is None or not isinstance(model.detector, MetricStream):
                    continue
                if key not in states:
                    states[key] = _frozen_state(fleet, key, model.detector)
                scored = model.detector.step(batch.rows[rows], states[key], learn=False)
                assert scored.ranges is not None
                self._add_rows(fleet.baselines, key, batch.rows.seconds[rows], scored.ranges())
                if number % BACKFILL_GROUPS == 0:
                    yield

    def _add_rows(self, baselines: Baselines, key: Key, seconds: Floats, ranges: Floats) -> None:
        day = self.days.get(key)
        columns = baselines.schema.columns
        if day is None or (day.columns is not columns and day.columns != columns):  # identity is far quicker to test
            day = _new_day(baselines, day)
            self.days[key] = day
        _put_in_bins(seconds, ranges, day.starts, day.points, day.latest)


def _new_day(baselines: Baselines, old: Day | None) -> Day:
    """A day for the current columns, with the points that an `old` one had of any of them."""
    columns = baselines.schema.columns
    bins = int(np.clip(ALL_POINTS // (len(baselines.groups) * len(columns)), MIN_BINS, MAX_BINS))
    starts = old.starts.copy() if old else np.full(bins, -np.inf)
    points = np.full((len(starts), len(columns), POINT_SIZE), np.nan, np.float32)
    for j, column in enumerate(columns):
        if old is not None and column in old.columns:
            points[:, j] = old.points[:, old.columns.index(column)]
    return Day(columns, starts, points, np.full((len(columns), POINT_SIZE), np.nan))


def _frozen_state(fleet: Fleet, key: Key, detector: MetricStream) -> State:
    """A copy of a group's forecasts. It shares the seasons, which are large, and which a frozen stream only reads."""
    state = fleet.checker.states.get(key)
    live = state.track.detector.forecast if state else None
    forecast = live or detector.forecaster.learnt
    frozen = forecast.copy().replace(daily=forecast.daily, weekly=forecast.weekly)
    return detector.start().replace(forecast=frozen)


@kernel
def _put_in_bins(seconds: Floats, ranges: Floats, starts: Floats, points: Singles, latest: Floats) -> None:
    """Update a `Day`'s arrays with the (rows, columns, 4) `ranges` of rows at these times, in any order."""
    width = DAY / len(starts)
    for row in range(len(seconds)):
        number = math.floor(seconds[row] / width)
        place = number % len(starts)
        if number * width < starts[place]:  # a later day has taken its bin
            continue
        is_new = number * width > starts[place]
        starts[place] = number * width
        for j in range(len(latest)):
            given = ranges[row, j]
            point = points[place, j]
            # Twice the distance from the middle of the range.
            given_distance = abs(2 * given[VALUE] - given[LOW] - given[HIGH])
            kept_distance = abs(2 * point[VALUE] - point[LOW] - point[HIGH])
            is_furthest = is_new or math.isnan(kept_distance) or given_distance > kept_distance
            is_latest = not seconds[row] < latest[j, WHEN]  # also if there is none yet, which is NaN
            for field in (VALUE, EXPECTED, LOW, HIGH):
                if is_furthest:
                    point[field] = given[field]
                if is_latest:
                    latest[j, field] = given[field]
            if is_furthest:
                point[WHEN] = seconds[row] - starts[place]
            if is_latest:
                latest[j, WHEN] = seconds[row]
