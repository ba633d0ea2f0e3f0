"""The groups under watch: they appear, learn, are judged, fall silent, and are forgotten. No I/O but the source's."""

import json
import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from amiss._utils import limits
from amiss._utils.arrays import Floats
from amiss._utils.formatting import counted, duration, listing
from amiss.base import MIN_SAMPLES
from amiss.engine import checker
from amiss.engine.baselines import Baselines
from amiss.engine.dedup import is_from_the_future
from amiss.engine.state import State
from amiss.errors import AmissError, log
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.monitor import paging
from amiss.monitor.config import Config, Mismatch
from amiss.monitor.paging import Event, Incident, Notice, WatchedGroup
from amiss.monitor.sources.history import PARTIAL, TIME, History, learnable
from amiss.schema.batch import Batch, Group, data_of
from amiss.schema.infer import ColumnChoices, decide
from amiss.schema.schema import Key, Schema, key_of, title_of

SOURCE = "the source"


def untrained(config: Config) -> Baselines:
    """Until there are rows enough to say what the columns mean, only groups and times are read."""
    schema = Schema("metrics", (), tuple(config.by), TIME, config.timezone, True, (), None, None, {}, (), dated=True)
    return Baselines(schema, None, {})


@dataclass
class GroupRegistry:
    config: Config
    source: History
    baselines: Baselines
    state: State = field(default_factory=State)
    groups: dict[Key, WatchedGroup] = field(default_factory=dict)
    outage: Incident | None = None  # of the source
    serial: int = 0  # of the last notice
    notices: list[Notice] = field(default_factory=list)  # not yet handed on
    clock: float | None = None  # of standard input: see `_hear_lines`

    def take(self, frame: pd.DataFrame, now: float) -> None:
        """Learn or judge new rows. Rows that are not later than their group's last are passed over."""
        if not len(frame):
            return
        frame = frame.sort_values(TIME, kind="stable")  # incidents are numbered in the rows' order
        data = self._read(frame)
        self._greet(data, now)
        if self.config.stdin is not None:
            self._hear_lines(data, frame.index.tolist())
        if self._learn_those_due(data):
            data = self._read(frame)
        known, fresh = self.baselines.detectors, {}
        for key, (name, rows) in data.groups.items():
            if (group := self.groups.get(key)) is None:
                continue
            if is_from_the_future(group.last, data.items.seconds[rows[0]]):
                group.last = -math.inf
            if len(rows := rows[data.items.seconds[rows] > group.last]):
                group.last = float(data.items.seconds[rows[-1]])
                if key in known:
                    fresh[key] = Group(name, rows)
                else:
                    group.rows += len(rows)
        checked = checker.check(self.baselines, data._replace(groups=fresh), self.config.rate, False, self.state)
        events = paging.followed(checked, self.groups, self.state, self.config)
        for event, incident in sorted(events, key=lambda each: each[1].end):
            self.tell(event, incident)

    def learn_history(self, frame: pd.DataFrame, now: float) -> None:
        if len(frame):
            self._greet(data := self._read(frame), now, quietly=True)
            self._learn(frame, {key: rows for key, (_, rows) in data.groups.items()})
        if not self.baselines.groups:
            log.warning(
                f"The source has under {MIN_SAMPLES} rows a group for that time, so the monitor learns as they come."
            )

    def accept(self, name: Key, start: float, end: float) -> str:
        """Take a group's rows in a range of time for normal. If that reaches its open incident, end that."""
        if (group := self.groups.get(key := key_of(name))) is None:
            known = listing(title_of(each.name) for each in self.groups.values())
            raise AmissError(f"there is no group {title_of(name)!r}; choose from {known}")
        frame = self.source.fetch(start, end)
        rows = (
            self._read(frame).groups.get(key, Group(name, np.empty(0, np.int64))).rows
            if len(frame)
            else np.empty(0, np.int64)
        )
        if not self._learn(frame, {key: rows}):
            needed = 1 if key in self.baselines.detectors else MIN_SAMPLES
            raise AmissError(
                f"the source has {counted(len(rows), 'row')} for that range, and this needs {needed}; widen it"
            )
        if group.incident is not None and end > group.incident.start and start <= group.incident.end:
            self.tell("resolved", group.incident, "accepted as normal")
            group.incident = None
            self.state.forget(key)
        return f"Accepted {counted(len(rows), 'row')}{f' of {title_of(group.name)}' * bool(name)} as normal."

    def sweep(self, now: float) -> None:
        """Open an incident for each group that has gone silent, and forget those long gone."""
        known, gone = self.baselines.detectors, set()
        for key, group in self.groups.items():
            if now - group.heard > self.config.forget_after:
                gone.add(key)
            elif now - group.heard > self.config.silence and group.silence is None and key in known:
                reason, end = f"no rows since {paging.iso(group.latest)}", group.latest + now - group.heard
                group.silence = self.raised("silent", group.name, group.latest, end, reason)
        for key in gone:
            group = self.groups.pop(key)
            for incident in filter(None, (group.incident, group.silence)):
                self.tell("resolved", incident, "the group is forgotten")
            self.state.forget(key)
            log.info(f"Forgot {title_of(group.name)}, which has had no rows for {duration(self.config.forget_after)}.")
        if gone & known.keys():
            kept = tuple(each for each in self.baselines.groups if key_of(each.name) not in gone)
            self.baselines = self.baselines.replace(groups=kept)

    def raised(self, cause: str, name: Key, start: float, now: float, reason: str) -> Incident:
        """An incident that is not about the rows' values. It always pages."""
        incident = Incident(f"{cause}-{self.serial + 1}", name, start, now, cause, reason, 0.0, paged_as=cause)
        self.tell("opened", incident.replace())
        return incident

    def tell(self, event: Event, incident: Incident, note: str = "") -> None:
        self.serial += 1
        self.notices.append(Notice(event, incident, self.serial, note))

    def open_incidents(self) -> list[Incident]:
        return [*filter(None, [self.outage, *(each for g in self.groups.values() for each in (g.incident, g.silence))])]

    def learners(self) -> list[WatchedGroup]:
        known = self.baselines.detectors
        return [group for key, group in self.groups.items() if key not in known]

    def _read(self, frame: pd.DataFrame) -> Batch:
        """A monitor must go on: a missing column, or a word among numbers, is a gap, and so alarms."""
        schema, columns = self.baselines.schema, dict[str, Any]()
        table = Table(frame.reset_index(drop=True), SOURCE)
        for column in schema.columns:
            if (name := table.spelling(column.name)) is None:
                columns[column.name] = np.nan
            elif column.levels is None and not cells.holds_numbers(table.frame[name]):
                columns[name] = cells.numbers_or_gaps(table, name, column.unit)
        return data_of(Table(table.frame.assign(**columns), SOURCE), schema)

    def _greet(self, data: Batch, now: float, quietly: bool = False) -> None:
        known, new = self.baselines.detectors, []
        for key, (name, rows) in data.groups.items():
            if key not in self.groups and len(self.groups) < limits.GROUPS:
                self.groups[key] = WatchedGroup(name, float(data.items.seconds[rows[0]]))
                new += [title_of(name) or "the metrics"] * (key not in known)
            if (group := self.groups.get(key)) is not None:
                latest = float(data.items.seconds[rows[-1]])
                if self.config.stdin is None:
                    group.heard = now if quietly else max(group.heard, latest)
                second = data.items.seconds[rows[1 - group.rows :][:1]] if group.rows < 2 else np.empty(0)
                if (abs(second - group.first) > self.config.forget_after).any():  # its first row was dated wrongly
                    group.first = float(second[0])
                if group.silence is not None:
                    self.tell("resolved", group.silence.replace(end=latest), "rows are coming again")
                    group.silence = None
        if new and not quietly:
            log.info(f"Learning {listing(new)} for {duration(self.config.learning_time)}, before judging.")

    def _hear_lines(self, data: Batch, arrival: list[int]) -> None:
        """Standard input has no clock but its lines' times, and any line may be dated wrongly.

        So time passes by the steps that each group takes from its own last row, and no step counts for more than
        half of `silent_after`. A wrong date, a host with a wrong clock, or a pause of the whole input then makes
        no other group seem long gone. While every line is on time, this clock equals the latest time.
        """
        seconds, longest_step = data.items.seconds, max(self.config.step, self.config.silence / 2)
        last = {key: self.groups[key].last for key in data.groups if key in self.groups}
        clock = min(float(seconds.min()), time.time()) if self.clock is None else self.clock
        lines = ((arrival[row], row, each) for each in last for row in data.groups[each].rows.tolist())
        for _, row, key in sorted(lines):
            group, stamp = self.groups[key], float(seconds[row])
            clock = max(clock, min(group.heard + min(stamp - last[key], longest_step), stamp))
            group.heard, last[key] = clock, stamp
        self.clock = clock

    def _learn_those_due(self, data: Batch) -> bool:
        """A new group learns from its first `learn` of time, or its first 40 rows if that is more."""
        known, span, seconds = self.baselines.detectors, self.config.learning_time, data.items.seconds
        due = {
            key: group
            for key, (_, rows) in data.groups.items()
            if key not in known and (group := self.groups.get(key))
            if _trusted_end(group, seconds[rows]) >= group.first + span and group.rows + len(rows) >= MIN_SAMPLES
        }
        if not due or not len(
            frame := self.source.fetch(min(each.first for each in due.values()), seconds.max() + 1e-3)
        ):
            return False
        past, chosen = self._read(frame), {}
        for key in due.keys() & past.groups.keys():
            rows = past.groups[key].rows
            chosen[key] = rows[: max(MIN_SAMPLES, np.count_nonzero(past.items.seconds[rows] < due[key].first + span))]
        learnt = self._learn(frame, chosen)
        for key in due:
            if key in learnt:
                due[key].last = float(past.items.seconds[chosen[key][-1]])
            else:  # too few whole rows: start again
                due[key].first, due[key].rows = float(seconds[data.groups[key].rows[-1]]), 0
        return bool(learnt)

    def _learn(self, frame: pd.DataFrame, chosen: dict[Key, np.ndarray]) -> Collection[Key]:
        """Learn these rows of each group that has enough. Rows from a partial answer are not normal."""
        known, whole = self.baselines.detectors, {key: learnable(frame, rows) for key, rows in chosen.items()}
        if not (
            whole := {key: rows for key, rows in whole.items() if len(rows) >= (1 if key in known else MIN_SAMPLES)}
        ):
            return ()
        frame = frame.iloc[np.sort(np.concatenate(list(whole.values())))].drop(columns=PARTIAL, errors="ignore")
        baselines = self.baselines
        if not baselines.schema.columns:
            config, table = self.config, Table(frame.reset_index(drop=True), SOURCE)
            queries = config.prometheus.queries if config.prometheus else ()
            named = [name for name in queries if name not in config.ignore]  # whatever their names suggest
            choices = ColumnChoices("metrics", config.by or None, TIME, config.timezone, True, named, config.ignore)
            if (schema := decide(table, choices)).by and not config.by:
                raise Mismatch(
                    f"the rows hold a series for each {listing(schema.by)}; "
                    f"add by = {json.dumps(schema.by, ensure_ascii=False)} to the configuration"
                )
            baselines = self.baselines = baselines.replace(schema=schema)
        learnt = baselines.learning(*baselines.normal_part(self._read(frame).table))
        self.baselines = learnt.replace(history=learnt.history[:1] + learnt.history[1:][-3:])
        if new := [title_of(self.groups[key].name) or "the metrics" for key in whole.keys() - known.keys()]:
            log.info(f"Learnt {listing(sorted(new))}, and now judging.")
        return whole.keys()


def _trusted_end(group: WatchedGroup, seconds: Floats) -> float:
    """The last of a group's new times, unless that one is a clock's mistake."""
    before = max(group.last, seconds[-2]) if len(seconds) > 1 else group.last
    return float(before if is_from_the_future(seconds[-1], before) else seconds[-1])
