"""The groups under watch: they appear, learn, are judged, fall silent, and are forgotten. No I/O but the source's."""

import json
import math
import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from amiss._utils import limits
from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import counted, duration, listing
from amiss.base import MIN_SAMPLES
from amiss.engine.baselines import Baselines
from amiss.engine.checker import Checker, CheckerState
from amiss.engine.dedup import is_future_dated
from amiss.engine.params import CheckParams
from amiss.errors import AmissError, log
from amiss.fitting import learning
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.monitor import paging
from amiss.monitor.config import Config, Mismatch
from amiss.monitor.paging import Notice
from amiss.monitor.sources.history import FOLD, PARTIAL, TIME, History, learnable
from amiss.schema.batch import Batch, Key, key_of, title_of
from amiss.schema.columns import ColumnChoices
from amiss.schema.infer import infer
from amiss.schema.schema import Schema
from amiss.storage.records import MutableRecord
from amiss.streaming.tracker import EventName, Evidence, Incident

HISTORY = 16  # rows of each group that are known again. Older ones that come again are late, which tells nobody.
SOURCE = "the source"


def untrained(config: Config) -> Baselines:
    """Until there are rows enough to say what the columns mean, only groups and times are read."""
    schema = Schema("metrics", (), tuple(config.by), TIME, config.timezone, True, (), None, None, {}, (), dated=True)
    return Baselines(schema, None, {})


class WatchedGroup(MutableRecord):
    """What the monitor knows of one group, beside what the engine does."""

    name: Key
    first: float  # its rows' times
    last: float = -math.inf
    heard: float = -math.inf  # when a row last came, by the source's clock
    rows: int = 0  # that came while it was learning
    score: float = math.nan  # of the last row
    p_value: float = math.nan
    silence: Incident | None = None

    @property
    def latest(self) -> float:
        """The time of its last row. Of a group that was only learnt from history, the time when judging began."""
        return self.last if math.isfinite(self.last) else self.heard


class GroupRegistry:
    def __init__(
        self, config: Config, source: History, baselines: Baselines, saved: CheckerState | None = None
    ) -> None:
        self.config, self.source = config, source
        params = CheckParams(config.rate, False, config.budget, HISTORY, matters=partial(paging.matters, config))
        self.checker = Checker(baselines, params, saved)
        self.groups: dict[Key, WatchedGroup] = {}
        self.outage: Incident | None = None  # of the source
        self.serial = 0  # of the last notice
        self.notices: list[Notice] = []  # not yet handed on
        self.clock: float | None = None  # of standard input: see `_hear_lines`

    @property
    def baselines(self) -> Baselines:
        return self.checker.baselines

    def take(self, frame: pd.DataFrame, now: float) -> None:
        """Learn or judge new rows."""
        if not len(frame):
            return
        if FOLD not in frame:
            frame = frame.sort_values(TIME, kind="stable")  # incidents are numbered in the rows' order
        batch = self._read(frame)
        self._greet(batch, now)
        if self.config.stdin is not None:
            self._hear_lines(batch, frame.index.tolist())
        if learnt := self._learn_those_due(batch):
            batch = self._read(frame)
        seconds, judged = batch.rows.seconds, {}
        for key, (_, rows) in batch.groups.items():
            if (group := self.groups.get(key)) is None:
                continue
            if key not in self.baselines.by_key:
                group.rows += int(np.count_nonzero(seconds[rows] != group.last))
                group.last = float(seconds[rows[-1]])
            elif len(rows := rows[seconds[rows] > group.last] if key in learnt else rows):
                judged[key] = rows
        verdicts = (result := self.checker.process(batch.with_rows(judged))).verdicts
        for key, rows in judged.items():
            group = self.groups[key]
            group.last = self.checker.states[key].cache.latest
            if len(rows := rows[seconds[rows] == group.last]):
                group.score, group.p_value = float(verdicts.scores[rows[-1]]), float(verdicts.p_values[rows[-1]])
        for event in sorted(result.events, key=lambda each: each.incident.end):
            self.tell(event.name, event.incident)

    def incidents_of(self, key: Key) -> list[Incident]:
        """Those about a group's rows that are open, and have been told."""
        state = self.checker.states.get(key)
        return [each for each in state.tracker.open.values() if each.told_as is not None] if state else []

    def learn_history(self, frame: pd.DataFrame, now: float) -> None:
        if len(frame):
            self._greet(batch := self._read(frame), now, quietly=True)
            self._learn(frame, {key: rows for key, (_, rows) in batch.groups.items()})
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
        found = self._read(frame).groups.get(key) if len(frame) else None
        rows = found.rows if found else np.empty(0, np.int64)
        if not self._learn(frame, {key: rows}):
            needed = 1 if key in self.baselines.by_key else MIN_SAMPLES
            raise AmissError(
                f"the source has {counted(len(rows), 'row')} for that range, and this needs {needed}; widen it"
            )
        if any(end > each.start and start <= each.end for each in self.incidents_of(key)):
            for incident in self.incidents_of(key):
                self.tell("resolved", incident, "accepted as normal")
            self.checker.forget(key)
        return f"Accepted {counted(len(rows), 'row')}{f' of {title_of(group.name)}' if name else ''} as normal."

    def sweep(self, now: float) -> None:
        """Open an incident for each group that has gone silent, and forget those long gone."""
        known, gone = self.baselines.by_key, set()
        for key, group in self.groups.items():
            if now - group.heard > self.config.forget_after:
                gone.add(key)
            elif now - group.heard > self.config.silence and group.silence is None and key in known:
                reason, end = f"no rows since {paging.iso(group.latest)}", group.latest + now - group.heard
                group.silence = self.raised("silent", group.name, group.latest, end, reason)
        for key in gone:
            group = self.groups.pop(key)
            for incident in filter(None, (*self.incidents_of(key), group.silence)):
                self.tell("resolved", incident, "the group is forgotten")
            self.checker.forget(key)
            log.info(f"Forgot {title_of(group.name)}, which has had no rows for {duration(self.config.forget_after)}.")
        if gone & known.keys():
            kept = tuple(each for each in self.baselines.groups if key_of(each.name) not in gone)
            self.checker.baselines = self.baselines.replace(groups=kept)

    def raised(self, cause: str, name: Key, start: float, now: float, reason: str) -> Incident:
        """An incident that is not about the rows' values. It always pages."""
        causes = {cause: Evidence(0, 0.0, 0, reason)}
        incident = Incident(self.serial + 1, name, start, now, p_value=0.0, causes=causes, told_as=cause, topic=cause)
        self.tell("opened", incident.snapshot())
        return incident

    def tell(self, event: EventName, incident: Incident, note: str = "") -> None:
        self.serial += 1
        self.notices.append(Notice(event, incident, self.serial, note))

    def open_incidents(self) -> list[Incident]:
        own = (each for key, group in self.groups.items() for each in (*self.incidents_of(key), group.silence))
        return list(filter(None, [self.outage, *own]))

    def learners(self) -> list[WatchedGroup]:
        known = self.baselines.by_key
        return [group for key, group in self.groups.items() if key not in known]

    def _read(self, frame: pd.DataFrame) -> Batch:
        """A monitor must go on: a missing column, or a word among numbers, is a gap, and so alarms."""
        schema, columns = self.baselines.schema, dict[str, float | Floats]()
        table = Table(frame.reset_index(drop=True), SOURCE)
        for column in schema.columns:
            if (name := table.spelling(column.name)) is None:
                columns[column.name] = np.nan
            elif column.levels is None and not cells.holds_numbers(table.frame[name]):
                columns[name] = cells.numbers_or_gaps(table, name, column.unit)
        batch = schema.apply(Table(table.frame.assign(**columns).drop(columns=FOLD, errors="ignore"), SOURCE))
        if FOLD in frame and (times := batch.times) is not None:
            passes = np.array([times.seconds, times.seconds + frame[FOLD].fillna(0).to_numpy()])
            batch = replace(batch, times=times._replace(passes=passes))
        return self.checker.in_time_order(batch)

    def _greet(self, batch: Batch, now: float, quietly: bool = False) -> None:
        known, new = self.baselines.by_key, []
        for key, (name, rows) in batch.groups.items():
            if key not in self.groups and len(self.groups) < limits.GROUPS:
                self.groups[key] = WatchedGroup(name, float(batch.rows.seconds[rows[0]]))
                new += [] if key in known else [title_of(name) or "the metrics"]
            if (group := self.groups.get(key)) is not None:
                latest = float(batch.rows.seconds[rows[-1]])
                if self.config.stdin is None:
                    group.heard = now if quietly else max(group.heard, latest)
                second = (
                    batch.rows.seconds[rows[1 - group.rows :][:1]]
                    if group.rows < 2 and key not in known
                    else np.empty(0)
                )
                if (abs(second - group.first) > self.config.forget_after).any():  # its first row was dated wrongly
                    group.first = float(second[0])
                if group.silence is not None:
                    self.tell("resolved", group.silence.replace(end=latest), "rows are coming again")
                    group.silence = None
        if new and not quietly:
            log.info(f"Learning {listing(new)} for {duration(self.config.learning_time)}, before judging.")

    def _hear_lines(self, batch: Batch, arrival: list[int]) -> None:
        """Standard input has no clock but its lines' times, and any line may be dated wrongly.

        So time passes by the steps that each group takes from its own last row, and no step counts for more than
        half of `silent_after`. A wrong date, a host with a wrong clock, or a pause of the whole input then makes
        no other group seem long gone. While every line is on time, this clock equals the latest time.
        """
        seconds, longest_step = batch.rows.seconds, max(self.config.step, self.config.silence / 2)
        last = {key: self.groups[key].last for key in batch.groups if key in self.groups}
        clock = min(float(seconds.min()), time.time()) if self.clock is None else self.clock
        lines = ((arrival[row], row, each) for each in last for row in batch.groups[each].rows.tolist())
        for _, row, key in sorted(lines):
            group, stamp = self.groups[key], float(seconds[row])
            clock = max(clock, min(group.heard + min(stamp - last[key], longest_step), stamp))
            group.heard, last[key] = clock, stamp
        self.clock = clock

    def _learn_those_due(self, batch: Batch) -> Collection[Key]:
        """A new group learns from its first `learn` of time, or its first 40 rows if that is more."""
        known, span, seconds = self.baselines.by_key, self.config.learning_time, batch.rows.seconds
        due = {
            key: group
            for key, (_, rows) in batch.groups.items()
            if key not in known and (group := self.groups.get(key))
            if _trusted_end(group, seconds[rows]) >= group.first + span and group.rows + len(rows) >= MIN_SAMPLES
        }
        if not due or not len(
            frame := self.source.fetch(min(each.first for each in due.values()), seconds.max() + 1e-3)
        ):
            return ()
        past, chosen = self._read(frame), {}
        for key in due.keys() & past.groups.keys():
            rows = past.groups[key].rows
            chosen[key] = rows[: max(MIN_SAMPLES, np.count_nonzero(past.rows.seconds[rows] < due[key].first + span))]
        learnt = self._learn(frame, chosen)
        for key in due:
            if key in learnt:
                due[key].last = float(past.rows.seconds[chosen[key][-1]])
            else:  # too few whole rows: start again
                due[key].first, due[key].rows = float(seconds[batch.groups[key].rows[-1]]), 0
        return learnt

    def _learn(self, frame: pd.DataFrame, chosen: dict[Key, Ints]) -> Collection[Key]:
        """Learn these rows of each group that has enough. Rows from a partial answer are not normal."""
        known, whole = self.baselines.by_key, {key: learnable(frame, rows) for key, rows in chosen.items()}
        if not (
            whole := {key: rows for key, rows in whole.items() if len(rows) >= (1 if key in known else MIN_SAMPLES)}
        ):
            return ()
        frame = frame.iloc[np.sort(np.concatenate(list(whole.values())))].drop(columns=PARTIAL, errors="ignore")
        if not self.baselines.schema.columns:
            config, table = self.config, Table(frame.drop(columns=FOLD, errors="ignore").reset_index(drop=True), SOURCE)
            queries = config.prometheus.queries if config.prometheus else ()
            named = [name for name in queries if name not in config.ignore]  # whatever their names suggest
            choices = ColumnChoices("metrics", config.by or None, TIME, config.timezone, True, named, config.ignore)
            if (schema := infer(table, choices)).by and not config.by:
                raise Mismatch(
                    f"the rows hold a series for each {listing(schema.by)}; "
                    f"add by = {json.dumps(schema.by, ensure_ascii=False)} to the configuration"
                )
            self.checker.baselines = self.baselines.replace(schema=schema)
        learnt = learning.learning(
            self.baselines, *learning.normal_part(self.baselines.schema, self._read(frame).table)
        )
        self.checker.baselines = learnt.replace(history=learnt.history[:1] + learnt.history[1:][-3:])
        if new := [title_of(self.groups[key].name) or "the metrics" for key in whole.keys() - known.keys()]:
            log.info(f"Learnt {listing(sorted(new))}, and now judging.")
        return whole.keys()


def _trusted_end(group: WatchedGroup, seconds: Floats) -> float:
    """The last of a group's new times, unless that one is a clock's mistake."""
    before = max(group.last, seconds[-2]) if len(seconds) > 1 else group.last
    return float(before if is_future_dated(seconds[-1], before, time.time()) else seconds[-1])
