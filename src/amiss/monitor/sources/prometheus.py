"""Read named PromQL queries as a table, with a row for each time and group."""

import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from amiss.alerting.calls import Calls, ends_among
from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import listing, suggestion
from amiss.errors import AmissError, log
from amiss.items.rows import Column
from amiss.monitor.config import Mismatch, PrometheusSection
from amiss.monitor.groups.families import is_replica_label
from amiss.monitor.http import Refused
from amiss.monitor.sources import instances, promql, promql_syntax, scraping
from amiss.monitor.sources.history import TIME, History, Reading, around_bad_data, stamps_of
from amiss.monitor.sources.prometheus_api import Api, Series
from amiss.schema.batch import Key

MAX_SERIES = 10_000  # of one query at one time
MAX_METRICS = 50  # into which one query may split
MAX_STEPS = 1000  # of one request. Prometheus allows 11,000, but that is a large answer.
MIN_STEPS = 10  # of a page, however many series there are
PAGE_POINTS = 100_000  # samples in the answer to one request, which sets a page's length between those two
SURVEY_STEPS = 60  # times at which a survey runs each query
CALL_STEPS = 10  # over which calls are gathered, since an outage may stop them
STEP_ROUNDING = 1e-6  # of a step. A time that is so little past one counts as on it.
COLUMN_LABEL = re.compile(r'([^=,]+)=("(?:[^"\\]|\\.)*"),?')  # one of those in a column's name


class QueryShape(msgspec.Struct):
    """How a query's series make metrics. Its first answer decides."""

    split: list[str]  # the labels that tell a group's metrics apart
    has_groups: bool  # its series had a label of `by`


class Points(NamedTuple):
    """The samples of one series: `steps` and `values` have one length."""

    labels: dict[str, str]
    steps: Ints
    values: Floats


SeriesByColumn = dict[str, dict[Key, list[Points]]]
"""For each column and group, the series that are combined into it."""


class Prometheus(History):
    """A source that runs PromQL queries.

    The labels in `by` name the groups. If a query gives a group several series, they are split into columns by their
    labels, or else combined.
    """

    def __init__(self, api: Api, section: PrometheusSection, by: tuple[str, ...], step: float) -> None:
        super().__init__()
        self.api = api
        self.by = by
        self.step = step  # seconds between rows
        self.queries = section.queries
        self.delay = section.delay  # late samples change answers already given, so stay behind the clock
        self.page = MAX_STEPS * step
        self._calls_query = section.calls
        self._types: dict[str, str] = {}  # of the server's metrics, by name

    def settled(self, now: float) -> float:
        return now - self.delay

    def query_of(self, column: str) -> str:
        return column if column in self.queries else column.partition("{")[0]

    def column(self, name: str) -> Column | None:
        query = self.queries.get(self.query_of(name), "")
        return Column(name, is_counter=promql.is_counter(query, self._types), declared_measure=promql.measure_of(query))

    def origin_of(self, column: str) -> str:
        return _one_line(self.queries.get(self.query_of(column), ""))

    def still_gives(self, column: Column) -> bool:
        query = self.queries.get(self.query_of(column.name))
        return query is not None and column.origin in ("", _one_line(query))

    def calls(self, seconds: float) -> Calls:
        """The pairs of caller and callee in the steps before a time. If the query fails, there are none."""
        if self._calls_query is None:
            return ()
        try:
            answer = self.api.query_range(self._calls_query, seconds - CALL_STEPS * self.step, seconds, self.step)
        except AmissError as error:
            log.warning(f"prometheus.calls fails, so suspects are ranked without it: {error}")
            return ()
        pairs = []
        for series in answer:
            if ends := ends_among(series.metric):
                caller, callee = ends
                pairs.append((series.metric[caller], series.metric[callee]))
        if not pairs:
            log.warning("prometheus.calls gives no series with the labels caller and callee, or client and server.")
        return tuple(dict.fromkeys(pairs))

    def culprit(self, group: Key, column: str, start: float, end: float, is_fall: bool) -> str:
        """Name the one or two instances that stand out, as in `on instance 10.0.0.3:9100`; or give ""."""
        name = self.query_of(column)
        labels = dict(zip(self.by, group, strict=False)) | _labels_in(column.removeprefix(name))
        if name not in self.queries or instances.LABEL in labels:
            return ""
        try:
            return instances.culprit(self.api, self.queries[name], labels, start, end, self.step, is_fall)
        except (AmissError, ValueError) as error:
            log.debug(f"{name} cannot be split by instance: {error}")
            return ""

    def survey(self, start: float, end: float) -> dict[str, str]:
        """Run each query at some times spread over the range, to find its problems and a good size for a page."""
        stride = math.ceil((end - start) / SURVEY_STEPS / self.step) * self.step
        last_time = (end // self.step) * self.step
        problems = {}
        all_labels: set[str] = set()
        most_series = 1
        for name in self.queries:
            series, failure = self._sample(name, last_time, stride)
            all_labels |= _labels_of(series)
            most_series = max(most_series, _most_at_once(series))
            if problem := self._diagnose(name, series, failure, last_time):
                problems[name] = problem
        self._refuse_unknown_groups(all_labels)
        self.calls(end)  # so that a mistake in it is named now
        self._types = self.api.types()
        self.page = self.step * max(MIN_STEPS, min(MAX_STEPS, PAGE_POINTS // most_series))
        return problems

    def _sample(self, name: str, last_time: float, stride: float) -> tuple[list[Points], Refused | str]:
        """Run a query every `stride` seconds up to `last_time`. Raises `Refused` if it has never worked."""
        series, failure = self._points(name, last_time, stride, -SURVEY_STEPS, 1)
        if not series and not failure:  # all its samples may be newer than one stride
            series, failure = self._points(name, last_time, self.step, -SURVEY_STEPS, 1)
        if not series and isinstance(failure, Refused) and self._shape(name) is None:
            raise Refused(f"prometheus.queries.{name}: {failure}")
        return series, failure

    def _diagnose(self, name: str, series: list[Points], failure: Refused | str, last_time: float) -> str:
        """What is wrong with a query, to judge by a sample of it; or ""."""
        if series:
            _, problem = self._by_column(name, series)
            labels = _labels_of(series)
            for label in self.by:
                if label not in labels:
                    return f"has no label {label!r}, which `by` names; keep it in the query's own `by (…)`"
            return problem
        if failure:
            return _described(failure)
        query = self.queries[name]
        if self._is_too_new(query, last_time):
            return ""
        return f"gives no series; check its names and labels: {_one_line(query)}"

    def _refuse_unknown_groups(self, labels: set[str]) -> None:
        """Stop if the series have `labels`, but none of those in `by`, and never had."""
        if not labels or not self.by or labels & set(self.by) or any(map(self._has_groups, self.queries)):
            return
        hint = suggestion(self.by[0], sorted(labels - {"__name__"}) or ["none"])
        self.remembered.clear()
        raise Mismatch(f"by: no series of any query has the label {listing(self.by)}; {hint}")

    def read(self, start: float, end: float, only: Collection[str] | None = None) -> Reading:
        """Query at whole multiples of the step: Prometheus does not align them, and windows must share one grid."""
        first = math.ceil(start / self.step - STEP_ROUNDING)
        stop = math.ceil(end / self.step - STEP_ROUNDING)
        if first >= stop:
            return Reading(self._frame({}, first, np.zeros(0, bool)), {})

        columns: SeriesByColumn = {}
        problems = {}
        for name in self.queries:
            if only is None or name in map(self.query_of, only):
                series, failure = self._points(name, 0, self.step, first, stop)
                query_columns, problem = self._by_column(name, series)
                columns |= query_columns
                if problem or failure:
                    problems[name] = problem or _described(failure)

        window = promql.longest_range(self.queries.values()) or scraping.GAUGE_STEPS * self.step
        is_missed = scraping.missed_steps(self.api, window, self.step, first, stop)
        if is_missed.any():
            last_missed = first + np.flatnonzero(is_missed)[-1]
            self.blind_until = max(self.blind_until, float(last_missed) * self.step)
        return Reading(self._frame(columns, first, is_missed), problems)

    def _points(
        self, name: str, origin: float, step: float, first: int, stop: int
    ) -> tuple[list[Points], Refused | str]:
        """A query's series at the times `origin + k·step`, and what was wrong, if anything."""

        def run(low: int, high: int) -> list[Series]:
            return self.api.query_range(self.queries[name], origin + low * step, origin + (high - 1) * step, step)

        try:
            pieces, failure = around_bad_data(run, first, stop)
        except Refused as error:
            return [], error
        points = []
        problem: Refused | str = failure or ""
        for series in chain.from_iterable(pieces):
            if series.histograms:
                problem = "gives a native histogram, which is no number; put it in histogram_quantile(0.95, …)"
            if series.values:
                times, values = np.array(series.values, dtype=float).T
                steps = np.rint((times - origin) / step).astype(np.int64)
                is_asked = (steps >= first) & (steps < stop)
                points.append(Points(series.metric, steps[is_asked], values[is_asked]))
        return points, problem

    def _is_too_new(self, query: str, surveyed: float) -> bool:
        """Whether it reads series that began too late to give a value by the last time that was `surveyed`."""
        before = surveyed - promql.longest_range([query]) - self.step
        now = min(time.time(), surveyed + self.step + self.delay)
        for selector in promql_syntax.selectors_in(query):
            with suppress(Refused):
                if self.api.query(f"count({selector})", now) and not self.api.query(f"count({selector})", before):
                    return True
        return False

    def _has_groups(self, name: str) -> bool:
        shape = self._shape(name)
        return shape is not None and shape.has_groups

    def _shape(self, name: str) -> QueryShape | None:
        """The shape that a query's first answer settled, or None if it has given none."""
        stored = self.remembered.get(_one_line(self.queries[name]))
        return None if stored is None else msgspec.json.decode(stored, type=QueryShape)

    def _by_column(self, name: str, series: list[Points]) -> tuple[SeriesByColumn, str]:
        """Sort a query's series by column and group, and remember its shape. Also returns what was wrong, or ""."""
        if not series:
            return {}, ""
        if len(series) > MAX_SERIES:
            count = _most_at_once(series)
            if count > MAX_SERIES:
                return {}, f"gives {count:,} series, and the cap is {MAX_SERIES:,}; aggregate it"

        keys = [tuple(points.labels.get(label, "") for label in self.by) for points in series]
        has_groups = any(any(key) for key in keys)
        shape = self._shape(name) or QueryShape(_splitting_labels(series, keys, self.by), has_groups)
        if shape.has_groups and not has_groups:
            return {}, f"has lost the label {listing(self.by)}, which `by` names"

        columns: SeriesByColumn = defaultdict(lambda: defaultdict(list))
        for key, points in zip(keys, series, strict=True):
            columns[_column_name(name, shape.split, points.labels)][key].append(points)
        if len(columns) > MAX_METRICS:
            return {}, f"splits by {listing(shape.split)} into over {MAX_METRICS} metrics; aggregate it"
        self.remembered[_one_line(self.queries[name])] = msgspec.json.encode(shape).decode()
        return {column: columns[column] for column in sorted(columns)}, ""

    def _frame(self, columns: SeriesByColumn, first: int, is_missed: Bools) -> pd.DataFrame:
        """A row for each step and group that has a sample. `is_missed` marks the steps, from `first`, to leave out."""
        keys = sorted({key for by_group in columns.values() for key in by_group})
        group_of = {key: group for group, key in enumerate(keys)}
        values = np.full((len(is_missed), len(keys), len(columns)), np.nan)
        is_present = np.zeros((len(is_missed), len(keys)), dtype=bool)
        for index, (column, by_group) in enumerate(columns.items()):
            adds_up = promql.adds_up(self.queries[self.query_of(column)])
            for key, series in by_group.items():
                steps, combined = _combined(series, adds_up)
                values[steps - first, group_of[key], index] = combined
                is_present[steps - first, group_of[key]] = True

        row_steps, row_groups = np.nonzero(is_present & ~is_missed[:, None])
        labels = np.array(keys, dtype=object).reshape(len(keys), len(self.by))
        table = {TIME: stamps_of((first + row_steps) * self.step)}
        table.update(zip(self.by, labels[row_groups].T, strict=True))
        table.update(zip(columns, values[row_steps, row_groups].T, strict=True))
        return pd.DataFrame(table)


def _column_name(query_name: str, split: list[str], labels: dict[str, str]) -> str:
    """Such as `latency{route="/pay"}`, or the query's own name if it is not split."""
    if not split:
        return query_name
    pairs = ",".join(f"{label}={promql_syntax.string(labels.get(label, ''))}" for label in split)
    return f"{query_name}{{{pairs}}}"


def _labels_of(series: list[Points]) -> set[str]:
    return {label for points in series for label in points.labels}


def _described(problem: Refused | str) -> str:
    return problem if isinstance(problem, str) else f"fails: {problem}"


def _labels_in(braces: str) -> dict[str, str]:
    """The labels that end a column's name, such as `{route="/pay"}`."""
    labels = {}
    position = 1
    while match := COLUMN_LABEL.match(braces, position):
        labels[match[1]] = json.loads(match[2])
        position = match.end()
    return labels


def _one_line(query: str) -> str:
    return " ".join(query.split())


def _most_at_once(series: list[Points]) -> int:
    """The largest number of series that have a sample at the same step."""
    steps = np.concatenate([points.steps for points in series] or [np.empty(0, np.int64)])
    _, counts = np.unique(steps, return_counts=True)
    return int(counts.max(initial=0))


def _splitting_labels(series: list[Points], keys: list[Key], by: tuple[str, ...]) -> list[str]:
    """The labels that tell a group's metrics apart. `keys` holds the group of each series."""
    labels = sorted(_labels_of(series) - set(by))
    return [label for label in labels if not is_replica_label(label) and _has_concurrent_values(label, series, keys)]


def _has_concurrent_values(label: str, series: list[Points], keys: list[Key]) -> bool:
    """Whether some group has several values of the label side by side, most of the time.

    A label whose values only follow one another, such as a version, names no separate metrics.
    """
    steps_seen: dict[Key, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for key, points in zip(keys, series, strict=True):
        steps_seen[key][points.labels.get(label, "")].update(points.steps.tolist())
    for by_value in steps_seen.values():
        _, values_at_once = np.unique(list(chain.from_iterable(by_value.values())), return_counts=True)
        if len(values_at_once) and np.mean(values_at_once > 1) > 0.5:
            return True
    return False


def _combined(series: list[Points], adds_up: bool) -> tuple[Ints, Floats]:
    """The sum or the mean of the replicas at each step, of those that have a number there."""
    if len(series) == 1:
        return series[0].steps, series[0].values
    steps, places = np.unique(np.concatenate([points.steps for points in series]), return_inverse=True)
    values = np.concatenate([points.values for points in series])
    is_number = ~np.isnan(values)
    combined = np.bincount(places, np.where(is_number, values, 0))
    counts = np.bincount(places, is_number)
    if not adds_up:
        combined = combined / counts.clip(min=1)
    return steps, np.where(counts > 0, combined, np.nan)
