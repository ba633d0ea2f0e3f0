"""All that the monitor knows of its groups and incidents. The modules beside this one change it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import field

from amiss.alerting import calls as call_graph
from amiss.alerting.examples import Example
from amiss.alerting.outages import all_groups, is_of_all
from amiss.alerting.tracker import Cause, EventName, Incident, Level
from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.storage.records import MutableRecord, Record
from amiss.engine.baselines import Baselines, GroupModel
from amiss.engine.checker import Checker, CheckerState
from amiss.engine.params import CheckParams
from amiss.engine.result import Result
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items.rows import Column
from amiss.monitor.answers import Answer
from amiss.monitor.config import Config
from amiss.monitor.groups.families import family_of
from amiss.monitor.notices import OUTAGE, Notice
from amiss.monitor.paging import FilePaging
from amiss.monitor.sources.history import FOLD, TIME, History
from amiss.schema.batch import Batch, Key
from amiss.schema.schema import Schema

REMEMBERED_ROWS = 16  # of each group, to recognise repeats. An older row that comes again is passed over as late.
RECENT = 100  # resolved incidents are kept, to be shown and answered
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


class Accepted(Record):
    """A range of a group's rows that is normal."""

    start: float
    end: float
    metrics: tuple[str, ...] = ()  # to which that is limited
    answer: int = 0  # its number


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
    sampled_hour: float = -math.inf  # since 1970, of the last of its `samples`
    samples: dict[str, list[float | None]] = field(default_factory=dict)  # hourly, of each column that has a limit
    limits: dict[str, Incident] = field(default_factory=dict)  # by column, for those that will soon reach theirs
    was_absent: bool = False  # it had already stopped when the monitor began
    has_replaced: bool = False  # it is the successor of a group that stopped
    lessons: dict[str, Lesson] = field(default_factory=dict)  # by column, or `WHOLE_BASELINE`
    faults: list[Span] = field(default_factory=list)  # its incidents within `history`, which are never learnt
    accepted: list[Accepted] = field(default_factory=list)  # oldest first

    @property
    def incidents(self) -> list[Incident]:
        """Its silence and its limits, as far as they are told."""
        return [each for each in (self.silence, *self.limits.values()) if each and each.told_as is not None]

    @property
    def latest(self) -> float:
        """The time of its last row. Of a group that was only learnt from history, the time when judging began."""
        return self.last if math.isfinite(self.last) else self.heard


class Lapse(MutableRecord):
    """A query has given nothing for any group."""

    since: float
    incident: Incident | None = None


class Wave(MutableRecord):
    """Incidents that began together. If chance would not have brought them together, it is an outage."""

    name: str  # that of the first
    incidents: list[Incident]  # as they last were
    suspect: str = ""
    told: int = 0  # how many incidents the outage's notice covered. Any later one is told on its own.
    is_outage: bool = False  # so many, so severe, are no coincidence
    is_resolved: bool = False

    @property
    def first(self) -> float:
        return min(each.start for each in self.incidents)

    @property
    def latest(self) -> float:
        return max(each.start for each in self.incidents)

    def covers(self, incident: Incident) -> bool:
        """Whether the outage's own notices tell of an incident."""
        return self.is_outage and any(each.number == incident.number for each in self.incidents[: self.told or None])


class Books(MutableRecord):
    """The state that belongs to the monitor as a whole, and to no one group."""

    serial: int = 0  # of the last notice
    failing_since: float | None = None  # when reads of the source began to fail
    blindness: Incident | None = None  # open once they have failed for `silent_after`
    lapses: dict[str, Lapse] = field(default_factory=dict)  # by query
    answers: list[Answer] = field(default_factory=list)  # oldest first
    answered: int = 0  # the number of the last answer, even if that was taken back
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
        paging = AnsweredPaging(self)
        params = CheckParams(config.rate, False, config.budget, REMEMBERED_ROWS, paging=paging)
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
        self.observers: list[Callable[[Result], None]] = []

    def observe(self, observer: Callable[[Result], None]) -> None:
        """Have something see each result from now on, with the metrics' expected ranges."""
        self.checker.params = replace(self.checker.params, with_ranges=True)
        for key in self.checker.states:
            self.checker.reconsider(key)
        self.observers.append(observer)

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
            for incident in (*self.incidents_of(key), *self.groups.pop(key).incidents):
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
        return [each for each in self.tracked(key) if each.told_as is not None]

    def tracked(self, key: Key) -> list[Incident]:
        """Those about the rows of a group, or of all groups together, that are open, told or not."""
        state = self.checker.pool_state if is_of_all(key) else self.checker.states.get(key)
        return list(state.tracker.open.values()) if state else []

    def is_calm(self, key: Key) -> bool:
        """Whether a group has no incident open, told or not."""
        return (state := self.checker.states.get(key)) is None or not state.tracker.open

    def open_incidents(self) -> list[Incident]:
        own = (each for key, group in self.groups.items() for each in (*self.incidents_of(key), *group.incidents))
        of_all = self.incidents_of(all_groups(self.schema.by)) if self.baselines.pool else []
        lapses = (each.incident for each in self.books.lapses.values())
        return list(filter(None, [self.books.blindness, *lapses, *of_all, *own]))

    def is_open(self, name: str) -> bool:
        return any(each.name == name for each in self.open_incidents())

    def incident_named(self, name: str) -> Incident | None:
        """An open incident, or a recent one."""
        return next((each for each in (*self.open_incidents(), *self.books.recent) if each.name == name), None)

    def raise_incident(
        self, topic: str, name: Key, start: float, now: float, reason: str, cause: str = "", level: Level = "critical"
    ) -> Incident:
        """Open and tell an incident that is not about the rows' values, such as a silence."""
        causes = {(cause := cause or topic): Cause(0, 0.0, 0, reason)}
        number = self.books.serial + 1
        incident = Incident(number, name, start, now, p_value=0.0, causes=causes, told_as=cause, topic=topic)
        incident.levels = (level,)
        self.tell("opened", incident.snapshot())
        return incident

    def tell(self, event: EventName, incident: Incident, note: str = "", is_covered: bool = False) -> None:
        """Queue a notice, which the loop posts after its next checkpoint."""
        self.books.serial += 1
        self.notices.append(Notice(event, incident, self.books.serial, note, is_covered))
        if not incident.topic and not is_of_all(incident.group):
            self.touched.add(self.schema.key_of(incident.group))
        if incident.topic != OUTAGE:  # its incidents are kept one by one
            others = [each for each in self.books.recent if each.name != incident.name]
            self.books.recent = [*others[1 - RECENT :], incident] if event == "resolved" else others

    def keep_fault(self, name: Key, start: float, end: float) -> None:
        """Note the span of an incident, so that its rows are never learnt."""
        group = self.groups[self.schema.key_of(name)]
        group.faults = [*(each for each in group.faults if each[1] > end - self.config.history), (start, end)]

    def answers_for(self, name: Key) -> list[Answer]:
        """Those that were given for a group, for one of its siblings, or for all."""
        family = self.family_of(self.schema.key_of(name))
        return [each for each in self.books.answers if each.family in (None, family)]

    def is_deploying(self, name: Key, seconds: float, part: str | None = None) -> bool:
        """Whether a window holds back all of a group at that time, or the `part` that is named."""
        return any(each.holds_back(part, seconds, self.config.timezone) for each in self.answers_for(name))

    def examples_of(self, name: Key) -> list[Example]:
        return [example for answer in self.answers_for(name) for example in answer.examples]

    def without_confirmed(self, key: Key, rows: Ints, seconds: Floats) -> Ints:
        """Those of a group's rows that lie in no confirmed fault. `seconds` are of all the batch's rows."""
        for answer in self.books.answers:
            if answer.verb == "confirm" and self.schema.key_of(answer.group or ()) == key:
                rows = rows[(seconds[rows] < answer.start) | (seconds[rows] > answer.end)]
        return rows

    def is_named_query(self, column: Column) -> bool:
        """Whether a Prometheus query gives the column, so that any other spelling is another metric."""
        return bool(column.origin) and self.config.prometheus is not None

    def table(self, frame: pd.DataFrame) -> Table:
        """A monitor must go on: a missing column, or a word among numbers, is a gap, and so alarms."""
        table, columns = Table(frame.reset_index(drop=True), SOURCE), dict[str, float | Floats]()
        for column in (*self.schema.columns, *self.schema.context):
            if (name := table.spelling(column.name)) is None or (name != column.name and self.is_named_query(column)):
                columns[column.name] = np.nan
            elif self.config.log is None and column.levels is None and not cells.holds_numbers(table.frame[name]):
                columns[name] = cells.numbers_and_flaws(table, name, column.unit)[0]
        return Table(table.frame.assign(**columns).drop(columns=FOLD, errors="ignore"), SOURCE)

    def batch(self, frame: pd.DataFrame) -> Batch:
        """With each group's rows in time order."""
        batch = self.schema.apply(self.table(frame))
        if FOLD in frame and (times := batch.times) is not None:
            passes = np.array([times.seconds, times.seconds + frame[FOLD].fillna(0).to_numpy()])
            batch = replace(batch, times=times._replace(passes=passes))
        return self.checker.in_time_order(batch)


class AnsweredPaging(FilePaging):
    """The file's policy, with the windows and the examples of the answers."""

    def __init__(self, registry: GroupRegistry) -> None:
        super().__init__(registry.config, registry.source)
        self._registry = registry

    def is_held(self, group: Key, part: str, seconds: float) -> bool:
        return self._registry.is_deploying(group, seconds, part)

    def examples_of(self, group: Key) -> list[Example]:
        return self._registry.examples_of(group)
