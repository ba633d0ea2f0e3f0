"""Read named PromQL queries as a table, with a row for each time and group."""

import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple, cast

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
MAX_STEPS, PAGE_POINTS = 1000, 100_000  # of one request. Prometheus allows 11,000 steps, but that is a large answer.
SURVEY_STEPS = 60
COLUMN_LABEL = re.compile(r'([^=,]+)=("(?:[^"\\]|\\.)*"),?')  # one of those in a column's name


class QueryShape(msgspec.Struct):
    """How a query's series make metrics. Its first answer decides."""

    split: list[str]  # the labels that tell a group's metrics apart
    has_groups: bool  # its series had a label of `by`


class Points(NamedTuple):
    """Of one series."""

    labels: dict[str, str]
    steps: Ints
    values: Floats


class Prometheus(History):
    """The labels in `by` name the groups. A group's series of one query are split by their labels, or else combined."""

    def __init__(self, api: Api, section: PrometheusSection, by: tuple[str, ...], step: float) -> None:
        super().__init__()
        self.api, self.by, self.step = api, by, step
        self.queries, self._calls = section.queries, section.calls
        self.delay = section.delay  # late samples change answers already given, so stay behind the clock
        self.page, self._types = MAX_STEPS * step, dict[str, str]()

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
        """Any series of the ten steps before counts, since an outage may stop the calls. A failure costs only them."""
        if self._calls is None:
            return ()
        try:
            found = self.api.query_range(self._calls, seconds - 10 * self.step, seconds, self.step)
        except AmissError as error:
            log.warning(f"prometheus.calls fails, so suspects are ranked without it: {error}")
            return ()
        named = [(each.metric, ends) for each in found if (ends := ends_among(each.metric))]
        if not named:
            log.warning("prometheus.calls gives no series with the labels caller and callee, or client and server.")
        return tuple(dict.fromkeys((labels[caller], labels[callee]) for labels, (caller, callee) in named))

    def culprit(self, group: Key, column: str, start: float, end: float, is_fall: bool) -> str:
        """Such as `on instance 10.0.0.3:9100`, if one or two stand out in that time. A failure gives "" too."""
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
        """Run each query at some times spread over the range, and at its very end."""
        step = math.ceil((end - start) / SURVEY_STEPS / self.step) * self.step
        origin, problems, labels, most = (end // self.step) * self.step, {}, set[str](), 1
        for name, query in self.queries.items():
            found, problem = self._points(name, origin, step, -SURVEY_STEPS, 1)
            if not found and not problem:  # all its samples may be newer than one such step
                found, problem = self._points(name, origin, self.step, -SURVEY_STEPS, 1)
            if not found and isinstance(problem, Refused) and self._shape(name) is None:  # it has never worked
                raise Refused(f"prometheus.queries.{name}: {problem}")
            own = {label for each in found for label in each.labels}
            labels, most = labels | own, max(most, _most_at_once(found))
            if found:
                problem = self._by_column(name, found)[1]
            if found and (absent := [label for label in self.by if label not in own]):
                problem = f"has no label {absent[0]!r}, which `by` names; keep it in the query's own `by (…)`"
            if problem:
                problems[name] = _described(problem)
            elif not found and not self._is_too_new(query, origin):
                problems[name] = f"gives no series; check its names and labels: {_one_line(query)}"
        if labels and self.by and not labels & set(self.by) and not any(map(self._has_groups, self.queries)):
            hint = suggestion(self.by[0], sorted(labels - {"__name__"}) or ["none"])
            self.remembered.clear()
            raise Mismatch(f"by: no series of any query has the label {listing(self.by)}; {hint}")
        self.calls(end)  # so that a mistake in it is named now
        self.page, self._types = self.step * max(10, min(MAX_STEPS, PAGE_POINTS // most)), self.api.types()
        return problems

    def read(self, start: float, end: float, only: Collection[str] | None = None) -> Reading:
        """Query at whole multiples of the step: Prometheus does not align them, and windows must share one grid."""
        first, stop = (math.ceil(each / self.step - 1e-6) for each in (start, end))
        columns, problems = dict[str, dict[Key, list[Points]]](), {}
        for name in self.queries if first < stop else ():
            if only is None or name in map(self.query_of, only):
                found, failure = self._points(name, 0, self.step, first, stop)
                own, problem = self._by_column(name, found)
                columns |= own
                if problem or failure:
                    problems[name] = problem or _described(failure)
        is_missed = np.zeros(max(0, stop - first), bool)
        if first < stop:
            window = promql.longest_range(self.queries.values()) or scraping.GAUGE_STEPS * self.step
            is_missed = scraping.missed_steps(self.api, window, self.step, first, stop)
        if is_missed.any():
            self.blind_until = max(self.blind_until, float(first + np.flatnonzero(is_missed)[-1]) * self.step)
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
        found, problem = list[Points](), cast(Refused | str, failure or "")
        for series in (each for piece in pieces for each in piece):
            if series.histograms:
                problem = "gives a native histogram, which is no number; put it in histogram_quantile(0.95, …)"
            if series.values:
                times, values = np.array(series.values, dtype=float).T
                steps = np.rint((times - origin) / step).astype(np.int64)
                is_asked = (steps >= first) & (steps < stop)
                found.append(Points(series.metric, steps[is_asked], values[is_asked]))
        return found, problem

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
        return (shape := self._shape(name)) is not None and shape.has_groups

    def _shape(self, name: str) -> QueryShape | None:
        known = self.remembered.get(_one_line(self.queries[name]))
        return None if known is None else msgspec.json.decode(known, type=QueryShape)

    def _by_column(self, name: str, found: list[Points]) -> tuple[dict[str, dict[Key, list[Points]]], str]:
        """A query's series by column and group, and what was wrong, if anything."""
        if not found:
            return {}, ""
        if len(found) > MAX_SERIES and (count := _most_at_once(found)) > MAX_SERIES:
            return {}, f"gives {count:,} series, and the cap is {MAX_SERIES:,}; aggregate it"
        keys = [tuple(each.labels.get(label, "") for label in self.by) for each in found]
        shape = self._shape(name) or QueryShape(_splitting(found, keys, self.by), any(map(any, keys)))
        if shape.has_groups and not any(map(any, keys)):
            return {}, f"has lost the label {listing(self.by)}, which `by` names"
        columns: dict[str, dict[Key, list[Points]]] = defaultdict(lambda: defaultdict(list))
        for key, each in zip(keys, found, strict=True):
            pairs = [f"{label}={json.dumps(each.labels.get(label, ''), ensure_ascii=False)}" for label in shape.split]
            columns[f"{name}{{{','.join(pairs)}}}" if pairs else name][key].append(each)
        if len(columns) > MAX_METRICS:
            return {}, f"splits by {listing(shape.split)} into over {MAX_METRICS} metrics; aggregate it"
        self.remembered[_one_line(self.queries[name])] = msgspec.json.encode(shape).decode()
        return {column: columns[column] for column in sorted(columns)}, ""

    def _frame(self, columns: dict[str, dict[Key, list[Points]]], first: int, is_missed: Bools) -> pd.DataFrame:
        groups = {key: place for place, key in enumerate(sorted({key for each in columns.values() for key in each}))}
        values = np.full((len(is_missed), len(groups), len(columns)), np.nan)
        is_present = np.zeros(values.shape[:2], dtype=bool)
        for j, (column, own) in enumerate(columns.items()):
            adds_up = promql.adds_up(self.queries[self.query_of(column)])
            for key, series in own.items():
                steps, combined = _combined(series, adds_up)
                values[steps - first, groups[key], j], is_present[steps - first, groups[key]] = combined, True
        times, places = np.nonzero(is_present & ~is_missed[:, None])
        labels = np.array(list(groups), dtype=object).reshape(len(groups), len(self.by))[places].T
        return pd.DataFrame({
            TIME: stamps_of((first + times) * self.step),
            **dict(zip(self.by, labels, strict=True)),
            **dict(zip(columns, values[times, places].T, strict=True)),
        })  # fmt: skip


def _described(problem: Refused | str) -> str:
    return problem if isinstance(problem, str) else f"fails: {problem}"


def _labels_in(braces: str) -> dict[str, str]:
    """The labels that end a column's name, such as `{route="/pay"}`."""
    labels = {}
    place = 1
    while found := COLUMN_LABEL.match(braces, place):
        labels[found[1]] = json.loads(found[2])
        place = found.end()
    return labels


def _one_line(query: str) -> str:
    return " ".join(query.split())


def _most_at_once(found: list[Points]) -> int:
    steps = np.concatenate([each.steps for each in found] or [np.empty(0, np.int64)])
    return int(np.unique(steps, return_counts=True)[1].max(initial=0))


def _splitting(found: list[Points], keys: list[Key], by: tuple[str, ...]) -> list[str]:
    """The labels of which some group has several values side by side most of the time, and that name no replica."""
    split = []
    for label in sorted({label for each in found for label in each.labels} - set(by)):
        seen: dict[Key, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for key, each in zip(keys, found, strict=True) if not is_replica_label(label) else ():
            seen[key][each.labels.get(label, "")].update(each.steps.tolist())
        at_once = (
            np.unique([step for own in group.values() for step in own], return_counts=True) for group in seen.values()
        )
        split += [label] if any(np.mean(counts > 1) > 0.5 for _, counts in at_once if len(counts)) else []
    return split


def _combined(series: list[Points], adds_up: bool) -> tuple[Ints, Floats]:
    """The sum or the mean of the replicas at each step, of those that have a number there."""
    if len(series) == 1:
        return series[0].steps, series[0].values
    steps, places = np.unique(np.concatenate([each.steps for each in series]), return_inverse=True)
    values = np.concatenate([each.values for each in series])
    is_number = ~np.isnan(values)
    sums, counts = (np.bincount(places, np.where(is_number, each, 0)) for each in (values, 1.0))
    return steps, np.where(counts > 0, sums / (1 if adds_up else counts.clip(min=1)), np.nan)
