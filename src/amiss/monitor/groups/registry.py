"""All that the monitor knows of its groups and incidents. The modules beside this one change it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import field

from amiss._utils.arrays import Bools, Floats, Ints
from amiss.alerting.tracker import Cause, EventName, Incident
from amiss.base import Deviation
from amiss.causes import calls as call_graph
from amiss.engine.baselines import Baselines, GroupModel
from amiss.engine.checker import Checker, CheckerState
from amiss.engine.params import CheckParams
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items.rows import Column
from amiss.monitor.config import Config
from amiss.monitor.groups.families import family_of
from amiss.monitor.notices import OUTAGE, Notice
from amiss.monitor.sources.history import FOLD, TIME, History
from amiss.schema.batch import Batch, Key
from amiss.schema.schema import Schema
from amiss.storage.records import MutableRecord, Record

REMEMBERED_ROWS = 16  # of each group, to recognise repeats. An older row that comes again is passed over as late.
RECENT = 100  # resolved incidents are kept, for `status` and `accept`
SOURCE = "the source"
WHOLE_BASELINE = ""  # in place of a column's name: the whole baseline

Span = tuple[float, float]


def untrained(config: Config) -> Baselines:
    """Until there are rows enough to say what the columns mean, only groups and times are read."""
    schema = Schema("metrics", (), tuple(config.by), TIME, config.timezone, True, (), None, None, {}, (), dated=True)
    return Baselines(schema.replace(exact_groups=config.has_history), None, {})


class Lesson(Record):
    """Something is to be learnt again from the source, once there is more of it."""

    since: float  # the time of the first row to learn
    due: float


class WatchedGroup(MutableRecord):
    """What the monitor knows of one group, beside what the engine does."""

    name: Key
    first: float  # the time of its first row
    last: float = -math.inf
    heard: float = -math.inf  # when a row last came, by the source's clock
    rows: int = 0  # that came while it was learning
    score: float = math.nan  # of the last row
    p_value: float = math.nan
    silence: Incident | None = None
    was_absent: bool = False  # it had already stopped when the monitor began
    has_replaced: bool = False  # it is the successor of a group that stopped
    lessons: dict[str, Lesson] = field(default_factory=dict)  # by column, or `WHOLE_BASELINE`
    faults: list[Span] = field(default_factory=list)  # its incidents within `history`, which are never learnt
    accepted: list[Span] = field(default_factory=list)  # within `history` too

    @property
    def latest(self) -> float:
        """The time of its last row. Of a group that was only learnt from history, the time when judging began."""
        return self.last if math.isfinite(self.last) else self.heard


class DeployWindow(Record):
    """A range of time in which nothing new is told."""

    family: Key | None  # None for all groups
    start: float
    end: float

    def overlaps(self, start: float, end: float) -> bool:
        return self.start < end and start < self.end


class Lapse(MutableRecord):
    """A query has given nothing for any group."""

    since: float
    incident: Incident | None = None


class Wave(MutableRecord):
    """Incidents that began together. If they are of several groups, it is an outage."""

    name: str  # that of the first
    incidents: list[Incident]  # as they last were
    suspect: str = ""
    told: int = 0  # how many incidents the outage's notice covered. Any later one is told on its own.
    is_resolved: bool = False

    @property
    def first(self) -> float:
        return min(each.start for each in self.incidents)

    @property
    def latest(self) -> float:
        return max(each.start for each in self.incidents)

    @property
    def is_outage(self) -> bool:
        return len({each.group for each in self.incidents}) > 1

    def covers(self, incident: Incident) -> bool:
        """Whether the outage's own notices tell of an incident."""
        return self.is_outage and any(each.number == incident.number for each in self.incidents[: self.told or None])


class Books(MutableRecord):
    """The state that belongs to the monitor as a whole, and to no one group."""

    serial: int = 0  # of the last notice
    failing_since: float | None = None  # when reads of the source began to fail
    blindness: Incident | None = None  # open once they have failed for `silent_after`
    lapses: dict[str, Lapse] = field(default_factory=dict)  # by query
    windows: list[DeployWindow] = field(default_factory=list)
    waves: list[Wave] = field(default_factory=list)
    recent: list[Incident] = field(default_factory=list)


class NewRows(NamedTuple):
    """Rows that have come since the last checkpoint."""

    frame: pd.DataFrame
    judged: Ints  # the positions of the rows that were judged
    excused: Bools | None  # the gaps that a lost query explains


class GroupRegistry:
    def __init__(
        self, config: Config, source: History, baselines: Baselines, saved: CheckerState | None = None
    ) -> None:
        self.config, self.source = config, source
        params = CheckParams(config.rate, False, config.budget, REMEMBERED_ROWS, matters=self._matters)
        self.checker = Checker(baselines, params, saved)
        self.groups: dict[Key, WatchedGroup] = {}
        self.books = Books()
        self.calls = call_graph.read(config.calls)
        if baselines.groups:
            call_graph.warn_of_strangers(self.calls, (group.name for group in baselines.groups))
        self.notices: list[Notice] = []  # not yet posted to the outputs
        self.problems: dict[str, str] = {}  # of the queries, at the last read
        self.clock: float | None = None  # of a piped source: see `judging._advance_clock`
        # Since the last checkpoint: the rows, and the groups whose streams those alone would not bring up to date.
        self.unsaved: list[NewRows] = []
        self.touched: set[Key] = set()

    @property
    def baselines(self) -> Baselines:
        return self.checker.baselines

    @property
    def schema(self) -> Schema:
        return self.checker.baselines.schema

    @property
    def subject(self) -> str:
        """What is watched, where there are no groups."""
        return "the log" if self.config.log else "the metrics"

    def family_of(self, name: Key) -> Key:
        return family_of(self.schema.by, name)

    def set_baselines(self, models: Iterable[GroupModel]) -> None:
        """Add or replace some groups' baselines."""
        changed = {self.schema.key_of(model.name): model for model in models}
        self.checker.baselines = self.baselines.replace(groups=tuple((self.baselines.by_key | changed).values()))
        self.touched |= changed.keys()

    def forget(self, notes: dict[Key, str]) -> None:
        """Drop groups and their baselines. Each note says why, in what it resolves."""
        for key, note in notes.items():
            for incident in filter(None, (*self.incidents_of(key), self.groups.pop(key).silence)):
                self.tell("resolved", incident, note)
            self.checker.restart(key)
        if notes.keys() & self.baselines.by_key.keys():
            kept = tuple(model for key, model in self.baselines.by_key.items() if key not in notes)
            self.checker.baselines = self.baselines.replace(groups=kept)
        self.touched |= notes.keys()

    def learners(self) -> list[WatchedGroup]:
        known = self.baselines.by_key
        return [group for key, group in self.groups.items() if key not in known]

    def incidents_of(self, key: Key) -> list[Incident]:
        """Those about a group's rows that are open, and have been told."""
        state = self.checker.states.get(key)
        return [each for each in state.tracker.open.values() if each.told_as is not None] if state else []

    def is_calm(self, key: Key) -> bool:
        """Whether a group has no incident open, told or not."""
        return (state := self.checker.states.get(key)) is None or not state.tracker.open

    def open_incidents(self) -> list[Incident]:
        own = (each for key, group in self.groups.items() for each in (*self.incidents_of(key), group.silence))
        return list(filter(None, [self.books.blindness, *(each.incident for each in self.books.lapses.values()), *own]))

    def raise_incident(self, topic: str, name: Key, start: float, now: float, reason: str, cause: str = "") -> Incident:
        """Open and tell an incident that is not about the rows' values, such as a silence."""
        causes = {(cause := cause or topic): Cause(0, 0.0, 0, reason)}
        number = self.books.serial + 1
        incident = Incident(number, name, start, now, p_value=0.0, causes=causes, told_as=cause, topic=topic)
        self.tell("opened", incident.snapshot())
        return incident

    def tell(self, event: EventName, incident: Incident, note: str = "", is_covered: bool = False) -> None:
        """Queue a notice, which the loop posts after its next checkpoint."""
        self.books.serial += 1
        self.notices.append(Notice(event, incident, self.books.serial, note, is_covered))
        if not incident.topic:
            self.touched.add(self.schema.key_of(incident.group))
        if event == "resolved" and incident.topic != OUTAGE:  # its incidents are kept one by one
            self.books.recent = [*self.books.recent[1 - RECENT :], incident]

    def keep_fault(self, name: Key, start: float, end: float) -> None:
        """Note the span of an incident, so that its rows are never learnt."""
        group = self.groups[self.schema.key_of(name)]
        group.faults = [*(each for each in group.faults if each[1] > end - self.config.history), (start, end)]

    def is_deploying(self, name: Key, seconds: float) -> bool:
        return any(
            each.start <= seconds < each.end and each.family in (None, self.family_of(name))
            for each in self.books.windows
        )

    def is_named_query(self, column: Column) -> bool:
        """Whether a Prometheus query gives the column, so that any other spelling is another metric."""
        return bool(column.origin) and self.config.prometheus is not None

    def table(self, frame: pd.DataFrame) -> Table:
        """A monitor must go on: a missing column, or a word among numbers, is a gap, and so alarms."""
        table, columns = Table(frame.reset_index(drop=True), SOURCE), dict[str, float | Floats]()
        for column in self.schema.columns:
            if (name := table.spelling(column.name)) is None or (name != column.name and self.is_named_query(column)):
                columns[column.name] = np.nan
            elif self.config.log is None and column.levels is None and not cells.holds_numbers(table.frame[name]):
                columns[name] = cells.numbers_or_gaps(table, name, column.unit)
        return Table(table.frame.assign(**columns).drop(columns=FOLD, errors="ignore"), SOURCE)

    def batch(self, frame: pd.DataFrame) -> Batch:
        """With each group's rows in time order."""
        batch = self.schema.apply(self.table(frame))
        if FOLD in frame and (times := batch.times) is not None:
            passes = np.array([times.seconds, times.seconds + frame[FOLD].fillna(0).to_numpy()])
            batch = replace(batch, times=times._replace(passes=passes))
        return self.checker.in_time_order(batch)

    def _matters(self, incident: Incident, deviation: Deviation) -> bool:
        if incident.told_as is None and self.is_deploying(incident.group, incident.end):
            return False
        return self.config.admits(deviation, self.source.query_of(deviation.part))
