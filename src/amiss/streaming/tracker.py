"""Assemble a stream's marked rows into incidents. The summary, the report and the monitor all show these records."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, Self

from msgspec import field

from amiss.storage.records import MutableRecord, Record
from amiss.streaming import incidents

EARLIER_INPUT = -1  # in place of a row's position

EventName = Literal["opened", "paged", "resolved"]


class Alarm(Record):
    """A row that is amiss."""

    index: int  # among its group's rows
    position: int  # in the input
    seconds: float  # its time, or NaN
    score: float
    p_value: float
    shifted: bool
    cause: str
    reason: str
    change: float = math.nan  # from the expected value of the cause, or NaN
    settling: bool = False  # it is amiss only because of the rows before it


class Evidence(Record):
    """How often an incident's rows blame one cause, and the strangest of those rows."""

    rows: int
    p_value: float
    score: float
    position: int
    reason: str


class Incident(MutableRecord):
    """Rows of one group that are amiss together; or, with the number 0, an alarm outside any incident."""

    number: int
    group: tuple[str, ...]
    start: float = math.nan  # the times of its first and last rows, in seconds
    end: float = math.nan
    first: int = EARLIER_INPUT  # their positions in the input
    last: int = EARLIER_INPUT
    rows: int = 0
    p_value: float = 1.0  # the smallest
    weight: float = 0.0  # the sum of −ln p over its rows: long and strong incidents come first
    shifted: bool = False
    causes: dict[str, Evidence] = field(default_factory=dict)
    paged_as: str | None = None  # its cause when it paged: an alert's labels must not change
    topic: str = ""  # if it is not about the rows' values: "silent" or "source"

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.number}" if self.topic else str(self.number)

    @property
    def cause(self) -> str:
        """The one that most of its rows blame."""
        return max(self.causes, key=lambda cause: self.causes[cause].rows, default="")

    @property
    def peak(self) -> Evidence:
        return self.causes.get(self.cause) or Evidence(0, 1.0, 0.0, EARLIER_INPUT, "")

    @property
    def reason(self) -> str:
        return self.peak.reason

    def add(self, alarm: Alarm, rate: float) -> Self:
        self.start = alarm.seconds if math.isnan(self.start) else self.start
        self.first = alarm.position if self.first == EARLIER_INPUT else self.first
        self.end, self.last, self.rows = alarm.seconds, alarm.position, self.rows + 1
        self.p_value, self.shifted = min(self.p_value, alarm.p_value), self.shifted or alarm.shifted
        self.weight -= math.log(max(min(alarm.p_value, rate), 1e-300))  # a shifted row counts as one that just alarms
        own = Evidence(0, 2.0 if alarm.settling else alarm.p_value, alarm.score, alarm.position, alarm.reason)
        known = self.causes.get(alarm.cause, own)
        strangest = own if (own.p_value, -own.score) < (known.p_value, -known.score) else known
        self.causes[alarm.cause] = strangest.replace(rows=known.rows + (not alarm.settling))
        return self

    def snapshot(self) -> Self:
        """A copy that later rows do not change."""
        return self.replace(causes=dict(self.causes))


class Event(NamedTuple):
    name: EventName
    incident: Incident  # as it was then
    positions: tuple[int, ...] = ()  # of the rows that brought the event about


class IncidentTracker(MutableRecord):
    """One group's open incident, and the alarms that may lead up to its next."""

    group: tuple[str, ...]
    rows: int = 0  # of the stream so far
    lead: list[Alarm] = field(default_factory=list)
    incident: Incident | None = None

    def add(
        self, alarm: Alarm, mark: int, number: int, rate: float, pages: Callable[[Alarm], bool] | None
    ) -> list[Event]:
        """Take the next row that is amiss. If its mark opens an incident, that gets `number`."""
        events = [] if mark == incidents.INSIDE else self.close()
        members = [*(each for each in self.lead if alarm.index - each.index < incidents.WINDOW), alarm]
        self.lead = members if mark == incidents.LONE else []
        if mark == incidents.OPENS:
            self.incident = Incident(number, self.group)
        if (incident := self.incident) is None:
            return events
        had_paged = incident.paged_as is not None
        for each in members:
            incident.add(each, rate)
            if incident.paged_as is None and pages is not None and pages(each):
                incident.paged_as = each.cause
        if mark == incidents.OPENS or (incident.paged_as is not None and not had_paged):
            positions = tuple(each.position for each in members)
            events.append(Event("opened" if mark == incidents.OPENS else "paged", incident.snapshot(), positions))
        return events

    def close(self) -> list[Event]:
        ended, self.incident = self.incident, None
        return [] if ended is None else [Event("resolved", ended)]

    def begin_input(self, group: tuple[str, ...]) -> None:
        """Positions in an earlier input mean nothing in the next. `group` is the name as the model spells it."""
        self.group = group
        self.lead = [alarm.replace(position=EARLIER_INPUT) for alarm in self.lead]
        if self.incident is not None:
            self.incident = self.incident.replace(group=group, first=EARLIER_INPUT, last=EARLIER_INPUT)
