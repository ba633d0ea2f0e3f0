"""Each group's metrics over time, in bounded memory: all of them coarsely, and those of each incident finely."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from amiss.alerting.outages import all_groups, is_of_all
from amiss.alerting.tracker import Incident
from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.measures import Measure
from amiss.detector import MAX_PHRASES
from amiss.engine.result import Result
from amiss.items.rows import Column
from amiss.schema.batch import Batch, Key

# The fields of a point: its row's number in the group, its time, and how many gaps came before it; and then
# `Scores.ranges`, or the value alone.
ORDER, TIME, GAPS, VALUE, EXPECTED, LOW, HIGH = range(7)
GAP_INTERVALS = 4  # a longer pause breaks the line
MIN_MARGIN, MARGIN_WINDOWS = 30, 4  # on each side of an incident: rows, or a signal's windows
MAX_POINTS, MIN_POINTS = 1500, 30  # of one curve
ALL_POINTS = 1_500_000  # of all the groups' curves together


class Curve(NamedTuple):
    title: str
    points: Floats  # (points, fields), oldest first
    levels: tuple[str, ...] | None = None  # of a category, whose values are positions in this
    is_rise: bool = False  # of a counter, between rows
    measure: Measure = "number"

    @classmethod
    def of(cls, title: str, times: Floats, values: Floats) -> "Curve":
        return cls(title, np.c_[_places(times, _usual_interval(times)), values])

    @property
    def is_thinned(self) -> bool:
        return bool((np.diff(self.points[:, ORDER]) > 1).any())

    def values_at(self, times: Floats) -> Floats:
        return np.asarray(np.interp(times, self.points[:, TIME], self.points[:, VALUE]))

    def between(self, first: float, last: float) -> "Curve":
        return self._replace(points=self.points[(first <= self.points[:, TIME]) & (self.points[:, TIME] <= last)])

    def joined(self, others: Iterable["Curve"]) -> "Curve":
        """With the points of other curves of the same column."""
        points = np.concatenate([self.points, *(each.points for each in others)])
        return self._replace(points=points[np.unique(points[:, ORDER], return_index=True)[1]])

    def thinned(self, most: int) -> "Curve":
        rows = extremes(self.points[:, [VALUE]], _stretch_for(len(self.points), most))
        return self._replace(points=self.points[np.unique(rows)])


@dataclass
class _Group:
    interval: float  # the usual time between its rows
    margin: int  # rows
    points: Floats  # (points, columns, fields)
    latest: tuple[Floats, Floats]  # the places and the values of its last rows, which may lead into an incident
    stretch: int = 1  # rows, of which `points` has the lowest and the highest


class Curves:
    def __init__(self, columns: tuple[Column, ...], groups: int) -> None:
        self._columns = {column.name: (j, column) for j, column in enumerate(columns)}
        self._most = int(np.clip(ALL_POINTS // max(1, groups * len(columns)), MIN_POINTS, MAX_POINTS))
        self._groups: dict[Key, _Group] = {}
        self._levels = {j: dict[str, int]() for j, column in enumerate(columns) if column.levels is not None}
        self._counters: set[tuple[Key, int]] = set()
        self._details: dict[str, dict[int, list[Floats]]] = {}  # by an incident's name, and by column

    @property
    def groups(self) -> list[Key]:
        return list(self._groups)

    def add(self, result: Result, incidents: Iterable[Incident]) -> None:
        """The next chunk, with the incidents to keep in detail."""
        batch, verdicts, ranges, own = result.batch, result.verdicts, defaultdict(list), defaultdict(list)
        is_new = ~(verdicts.repeated | verdicts.late | verdicts.future)
        for key, rows, found in result.ranges:
            ranges[key].append((rows, found))
        details, self._details = self._details, {}
        for incident in incidents:
            own[result.baselines.schema.key_of(incident.group)].append(incident)
            self._details[incident.name] = details.get(incident.name, defaultdict(list))
        for key, (_, rows) in batch.groups.items():
            if (model := result.baselines.by_key.get(key)) is None or not (params := model.detector.stream_params):
                continue
            rows, values = map(np.concatenate, zip(*ranges[key], strict=True)) if key in ranges else (rows, None)
            if (kept := is_new[rows]).any():
                values = values if values is None or kept.all() else values[kept]
                self.add_rows(key, batch, rows[kept], values, own[key], params.window)
        if result.baselines.pool is not None and result.ranges:
            key = all_groups(result.baselines.schema.by)
            times, means = _means_of_groups(result, is_new)
            if len(times):
                self._add_points(key, times, means, own[key], window=1)

    def add_rows(
        self, key: Key, batch: Batch, rows: Ints, ranges: Floats | None = None,
        incidents: Iterable[Incident] = (), window: int = 1,
    ) -> None:  # fmt: skip
        """A group's next rows, oldest first, with their `Scores.ranges` if those are known."""
        self._add_points(key, times_of(batch, rows), self._values(key, batch, rows, ranges), incidents, window)

    def _add_points(self, key: Key, times: Floats, values: Floats, incidents: Iterable[Incident], window: int) -> None:
        if (group := self._groups.get(key)) is None:
            none = np.empty((0, values.shape[1], VALUE + values.shape[2])), (np.empty((0, VALUE)), values[:0])
            group = self._groups[key] = _Group(_usual_interval(times), max(MIN_MARGIN, MARGIN_WINDOWS * window), *none)
        group.interval = group.interval or _usual_interval(np.r_[group.latest[0][:, TIME], times])
        places = _places(times, group.interval, group.latest[0][-1:])

        stretch = max(group.stretch, _stretch_for(int(places[-1, ORDER]) + 1, self._most))
        earlier = extremes(
            group.points[:, :, VALUE], 1 if stretch == group.stretch else 2 * stretch // max(2, group.stretch)
        )
        group.points = np.r_[np.take_along_axis(group.points, earlier[:, :, None], 0), _points(places, values, stretch)]
        group.stretch = stretch

        if len(group.latest[0]):
            places, values = np.r_[group.latest[0], places], np.r_[group.latest[1], values]
        group.latest = places[-group.margin :].copy(), values[-group.margin :].copy()
        for incident in incidents:
            first, last = self.around(key, *edges_of(incident))
            near = slice(np.searchsorted(places[:, TIME], first), np.searchsorted(places[:, TIME], last, "right"))
            if not (count := len(places[near])):
                continue
            for j in self._columns_for(incident, places[:, TIME], values):
                found = _points(places[near], values[near, j : j + 1], _stretch_for(count, MAX_POINTS))
                self._details[incident.name][j].append(found[:, 0])

    def _columns_for(self, incident: Incident, times: Floats, values: Floats) -> list[int]:
        """Those that it names. A fault that was missed names none, and gets those that strayed furthest."""
        if incident.causes:
            return [self._columns[name][0] for name in incident.named[:MAX_PHRASES] if name in self._columns]
        if kept := list(self._details[incident.name]):
            return kept
        start, end = edges_of(incident)
        during = values[(start <= times) & (times <= end)]
        strays = np.zeros(values.shape[1])
        if during.shape[2] > HIGH - VALUE:
            value, _, low, high = during.transpose(2, 0, 1)
            with np.errstate(all="ignore"):
                strays = np.nan_to_num(np.abs(value - (low + high) / 2) / (high - low)).max(axis=0, initial=0)
        return list(np.argsort(-strays, kind="stable")[:MAX_PHRASES].tolist())

    def kept_for(self, incident: Incident) -> list[str]:
        """The columns whose rows around an incident were kept."""
        names = list(self._columns)
        return [names[j] for j in self._details.get(incident.name, {})]

    def around(self, key: Key, start: float, end: float) -> tuple[float, float]:
        """The range of time that shows a stretch with what came before and after it."""
        margin = max(self._groups[key].margin * self._groups[key].interval, (end - start) / 2)
        return start - margin, end + margin

    def of(self, key: Key, names: Iterable[str], incidents: Iterable[Incident] = ()) -> list[Curve]:
        """The curves of the named columns that can be drawn, with all that was kept around these incidents."""
        curves, details = [], [self._details.get(each.name, {}) for each in incidents]
        for j, column in (self._columns[name] for name in names if name in self._columns and key in self._groups):
            if column.is_text or (is_of_all(key) and j in self._levels):
                continue
            points = np.concatenate([self._groups[key].points[:, j], *(p for each in details for p in each.get(j, []))])
            points = points[np.unique(points[:, ORDER], return_index=True)[1]]
            unit, is_rise = f" ({column.unit})" if column.unit else "", (key, j) in self._counters
            title = column.name + unit + (", its rise between rows" if is_rise else "")
            title += ", the groups' mean" if is_of_all(key) else ""
            levels = tuple(self._levels[j]) if j in self._levels else None
            curves.append(Curve(title, points, levels, is_rise, column.measure))
        return curves

    def _values(self, key: Key, batch: Batch, rows: Ints, ranges: Floats | None) -> Floats:
        """(rows, columns, fields). Each chunk numbers the levels that training lacked in its own way."""
        measured = batch.rows.values[rows, : len(self._columns)]  # a monitor may have added more since
        values = measured[:, :, None] if ranges is None else ranges[:, : len(self._columns)]
        is_rise = ((values[:, :, 0] != measured) & ~np.isnan(measured)).any(axis=0)
        self._counters |= {(key, j) for j in np.flatnonzero(is_rise).tolist()}
        for j, known in self._levels.items():
            codes = [known.setdefault(level, len(known)) for level in batch.rows.columns[j].levels or ()]
            values[:, j, 0] = np.array(codes)[measured[:, j].astype(np.int64)]
        return values


def _means_of_groups(result: Result, is_new: Bools) -> tuple[Floats, Floats]:
    """The moments at which most groups have a row, and the mean of their ranges. A mean's range is the narrower."""
    rows = np.concatenate([rows for _, rows, _ in result.ranges])
    ranges = np.concatenate([ranges for _, _, ranges in result.ranges])[is_new[rows]]
    seconds = result.batch.rows.seconds[rows[is_new[rows]]]
    moments = np.rint((seconds - seconds.min(initial=np.inf)) / result.baselines.interval)
    together = pd.DataFrame(ranges.reshape(len(ranges), math.prod(ranges.shape[1:]))).groupby(moments)
    counts = together.size().to_numpy()
    means = together.mean().to_numpy().reshape(len(counts), *ranges.shape[1:]).copy()
    expected = means[:, :, [EXPECTED - VALUE]]
    means[:, :, LOW - VALUE :] = expected + (means[:, :, LOW - VALUE :] - expected) / np.sqrt(counts)[:, None, None]
    is_most = counts > len(result.baselines.groups) / 2
    return pd.Series(seconds).groupby(moments).min().to_numpy()[is_most], means[is_most]


def times_of(batch: Batch, rows: Ints) -> Floats:
    """The rows' places on a time axis: their seconds, or else their positions in the input."""
    return batch.table.positions()[rows].astype(float) if batch.times is None else batch.times.seconds[rows]


def edges_of(incident: Incident) -> tuple[float, float]:
    """An incident's start and end, on the axis of `times_of`."""
    return (incident.first, incident.last) if math.isnan(incident.start) else (incident.start, incident.end)


def extremes(values: Floats, stretch: int) -> Ints:
    """For each column, its first and last rows and the lowest and highest of each stretch, so that no spike is lost."""
    count, columns = values.shape
    if stretch <= 2 or not count:
        return np.broadcast_to(np.arange(count)[:, None], values.shape)
    grid = np.pad(values, ((0, -count % stretch), (0, 0)), mode="edge").reshape(-1, stretch, columns)
    is_missing, starts = np.isnan(grid), stretch * np.arange(len(grid))[:, None]
    lowest, highest = np.where(is_missing, np.inf, grid).argmin(1), np.where(is_missing, -np.inf, grid).argmax(1)
    ends = np.broadcast_to([[0], [count - 1]], (2, columns))
    return np.asarray(np.sort(np.r_[ends, starts + lowest, starts + highest], axis=0).clip(max=count - 1))


def _stretch_for(count: int, most: int) -> int:
    """The rows per stretch that thin `count` points to about `most`. A power of two can be thinned again evenly."""
    return 1 if count <= most else int(2 ** math.ceil(math.log2(2 * count / most)))


def _points(places: Floats, values: Floats, stretch: int) -> Floats:
    rows = extremes(values[:, :, 0], stretch)
    return np.concatenate([places[rows], np.take_along_axis(values, rows[:, :, None], 0)], axis=2)


def _places(times: Floats, interval: float, before: Floats | None = None) -> Floats:
    """(rows, 3): the first fields of the points that follow on the one `before`."""
    order, time, gaps = (-1, times[0], 0) if before is None or not len(before) else before[0]
    is_after_gap = np.diff(times, prepend=time) > GAP_INTERVALS * interval
    return np.column_stack([order + 1 + np.arange(len(times)), times, gaps + np.cumsum(is_after_gap)])


def _usual_interval(times: Floats) -> float:
    """The upper quartile, since irregular rows often pass a few times their median."""
    steps = np.diff(times[:10_000])
    return float(np.quantile(steps[steps > 0], 0.75, method="lower")) if (steps > 0).any() else 0.0
