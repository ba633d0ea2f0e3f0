"""Assemble a stream's marked rows into incidents. Results, summaries, reports and the monitor all show these."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

from msgspec import field

from amiss.alerting import policy
from amiss.base import FAR_OFF, Deviation, reason_of
from amiss.storage.records import MutableRecord, Record

EARLIER_INPUT = -1  # in place of a row's position
VERY_FAR_OFF = 2 * FAR_OFF

EventName = Literal["opened", "resolved"]


class Alarm(NamedTuple):
    """A row that is amiss."""

    position: int  # in the input
    seconds: float  # its time, or NaN
    p_value: float
    shifted: bool
    severity: float
    deviations: Sequence[Deviation]  # its cause first


class Cause(Record):
    """How many of an incident's rows have one part for their cause, and the row at which that was furthest off."""

    rows: int
    size: float
    position: int
    phrase: str
    is_fall: bool = False


class Incident(MutableRecord):
    """Rows of one group that are amiss together; or, with the number 0, an independent item that alarms."""

    number: int
    group: tuple[str, ...]
    start: float = math.nan  # the times of its first and last rows, in seconds
    end: float = math.nan
    first: int = EARLIER_INPUT  # their positions in the input
    last: int = EARLIER_INPUT
    rows: int = 0
    p_value: float = 1.0  # the smallest
    severity: float = 0.0  # the sum of its rows' own, so that long and strong incidents come first
    shifted: bool = False
    causes: dict[str, Cause] = field(default_factory=dict)
    told_as: str | None = None  # its cause when it was first told: an alert's labels must not change
    topic: str = ""  # if it is not about the rows' values: "silent", "source" or "query"
    outage: str = ""  # under a monitor, the name of the first incident of those that began with it,
    suspect: str = ""  # and if those are of several groups, the likeliest
    minor_rows: int = 0  # its last rows in which nothing that matters was off

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.number}" if self.topic else str(self.number)

    @property
    def cause(self) -> str:
        """The part that most of its rows blame."""
        return max(self.causes, key=lambda cause: self.causes[cause].rows, default="")

    @property
    def peak(self) -> Cause:
        """Its cause, at its worst."""
        return self.causes.get(self.cause) or Cause(0, 0.0, EARLIER_INPUT, "")

    @property
    def named(self) -> list[str]:
        """Its cause, and each other part that was far off. A mild cause comes after those that were very far off."""
        ranked = sorted(self.causes, key=lambda cause: -self.causes[cause].rows)
        named = [cause for at, cause in enumerate(ranked) if not at or self.causes[cause].size > FAR_OFF]
        return sorted(named, key=lambda cause: self.causes[cause].size < VERY_FAR_OFF)

    @property
    def reason(self) -> str:
        """The `named` parts, each at its worst."""
        return reason_of([self.causes[cause].phrase for cause in self.named])

    def add(self, alarm: Alarm) -> Self:
        self.start = alarm.seconds if math.isnan(self.start) else self.start
        self.first = alarm.position if self.first == EARLIER_INPUT else self.first
        self.end, self.last, self.rows = alarm.seconds, alarm.position, self.rows + 1
        self.p_value, self.shifted = min(self.p_value, alarm.p_value), self.shifted or alarm.shifted
        self.severity += alarm.severity
        for at, (part, size, change, phrase, _) in enumerate(alarm.deviations):
            known = self.causes.get(part)
            rows = (known.rows if known else 0) + (at == 0)
            worst = known if known and known.size >= size else Cause(rows, size, alarm.position, phrase, change < 0)
            self.causes[part] = worst.replace(rows=rows)
        return self

    def snapshot(self) -> Self:
        """A copy that later rows do not change."""
        return self.replace(causes=dict(self.causes))


Matters = Callable[[Incident, Deviation], bool]
"""Whether a deviation in an incident's latest row is worth telling."""


class Event(NamedTuple):
    name: EventName
    incident: Incident  # as it was then


class IncidentTracker(MutableRecord):
    """One group's open incidents, by the slots that `policy` gives them."""

    group: tuple[str, ...]
    open: dict[int, Incident] = field(default_factory=dict)

    def begin(self, slot: int, number: int) -> list[Event]:
        events = self.close([slot])
        self.open[slot] = Incident(number, self.group)
        return events

    def add(self, slot: int, alarm: Alarm, matters: Matters | None) -> list[Event]:
        """Take a row into an incident. That is told as open while it has deviations that `matters` admits."""
        incident, others = self.open[slot], {each.cause for at, each in self.open.items() if at != slot}
        own = [each for each in alarm.deviations if each.part not in others] or alarm.deviations
        incident.add(alarm._replace(deviations=own) if others else alarm)
        told = next((each for each in own if matters is None or matters(incident, each)), None)
        incident.minor_rows = incident.minor_rows + 1 if own and told is None else 0
        if incident.told_as is None and told is not None:
            incident.told_as = told.part
            return [Event("opened", incident.snapshot())]
        if incident.told_as is not None and incident.minor_rows >= policy.QUIET_ROWS:
            ended, incident.told_as = incident.snapshot(), None
            return [Event("resolved", ended)]
        return []

    def close(self, slots: Sequence[int]) -> list[Event]:
        ended = [self.open.pop(slot) for slot in slots if slot in self.open]
        return [Event("resolved", each) for each in ended if each.told_as is not None]

    def begin_input(self, group: tuple[str, ...]) -> None:
        """Positions in an earlier input mean nothing in the next. `group` is the name as the model spells it."""
        self.group = group
        for incident in self.open.values():
            incident.group, incident.first, incident.last = group, EARLIER_INPUT, EARLIER_INPUT

    def is_consistent(self) -> bool:
        return all(0 <= slot <= policy.OWN_SLOT for slot in self.open)
