"""Assemble a stream's marked rows into incidents. Results, summaries, reports and the monitor all show these."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from msgspec import field

from amiss.alerting import examples, policy
from amiss.alerting.examples import Example
from amiss.alerting.paging import Paging
from amiss.core.storage.records import MutableRecord, Record
from amiss.detector import FAR_OFF, Deviation, reason_of

EARLIER_INPUT = -1  # in place of a row's position
VERY_FAR_OFF = 2 * FAR_OFF
MUCH_WORSE = 3.0  # times its size when it was last told, for an incident to be told again
LONGEST_STEP = 60.0  # seconds between two amiss rows that count as amiss too, unless rows are further apart anyway
MAX_GISTS = 8  # of one cause

EventName = Literal["opened", "worsened", "resolved"]
Level = Literal["warning", "critical"]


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
    rise: float = 0.0  # its furthest changes from the expected value: upwards,
    drop: float = 0.0  # and downwards
    left: float = 1.0  # the least share of its expected value that it kept
    gists: tuple[str, ...] = ()  # of those that were no numbers
    start: float = math.nan  # the time of the first row that names it

    def added(self, deviation: Deviation, alarm: Alarm, is_blamed: bool) -> Self:
        """With one more row. Numbers are compared by their change, since a constant's are all of one size."""
        _, size, change, phrase, _ = deviation
        grown = self.replace(rows=self.rows + is_blamed, size=max(size, self.size))
        is_worse = size > self.size
        if math.isfinite(change) and not self.gists:
            is_worse = abs(change) > max(self.rise, -self.drop)
        if is_worse or not self.phrase:
            grown = grown.replace(position=alarm.position, phrase=phrase, is_fall=change < 0)
        if not self.phrase:
            grown = grown.replace(start=alarm.seconds)
        if not math.isfinite(change):
            gists = dict.fromkeys((*self.gists, examples.gist_of(deviation)))
            return grown.replace(gists=tuple(gists)[:MAX_GISTS])
        if change > self.rise:
            return grown.replace(rise=change)
        if change < 0:
            return grown.replace(drop=min(change, self.drop), left=min(examples.share_left(deviation), self.left))
        return grown


NO_CAUSE = Cause(0, 0.0, EARLIER_INPUT, "")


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
    lasted: float = -1.0  # seconds for which something that matters has been off; −1 until anything has
    was_passed_over: bool = False  # by a dismissal, or by the settings
    levels: tuple[Level, ...] = ("warning",)  # one for each time that it has been told
    has_turned_critical: bool = False  # it was told a second time for that alone
    told_size: float = 0.0  # its largest size when it was last told, or while it was still building up after that
    told_rows: int = 0  # its rows then
    current: str = ""  # under a monitor, its cause's latest value,
    culprit: str = ""  # and the instance that is to blame

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.number}" if self.topic else str(self.number)

    @property
    def level(self) -> Level:
        return self.levels[-1]

    @property
    def cause(self) -> str:
        """The part that most of its rows blame."""
        return max(self.causes, key=lambda cause: self.causes[cause].rows, default="")

    @property
    def peak(self) -> Cause:
        """Its cause, at its worst."""
        return self.causes.get(self.cause, NO_CAUSE)

    @property
    def named(self) -> list[str]:
        """Its cause, and each other part that was far off. A mild cause comes after those that were very far off."""
        ranked = sorted(self.causes, key=lambda cause: -self.causes[cause].rows)
        named = [cause for at, cause in enumerate(ranked) if not at or self.causes[cause].size > FAR_OFF]
        return sorted(named, key=lambda cause: self.causes[cause].size < VERY_FAR_OFF)

    @property
    def worst_position(self) -> int:
        """In the input: that of its `peak`; or if it blames nothing, of its first row."""
        return self.peak.position if self.causes else self.first

    @property
    def lead_name(self) -> str:
        """The first of the `named` parts."""
        return next(iter(self.named), "")

    @property
    def lead(self) -> Cause:
        """That part, at its worst."""
        return self.causes.get(self.lead_name, NO_CAUSE)

    @property
    def lead_start(self) -> float:
        """When that part went wrong, which may be after another did."""
        return self.start if math.isnan(self.lead.start) else self.lead.start

    @property
    def rank(self) -> tuple[float, float, int]:
        """Sorts the worst first."""
        return -self.severity, -self.peak.size, self.first

    def seconds(self, interval: float) -> float:
        """How long it lasted. Each row stands for one `interval`, so ten rows of a minute are ten minutes."""
        return self.end - self.start + interval

    @property
    def reason(self) -> str:
        """The `named` parts, each at its worst."""
        return reason_of([self.causes[cause].phrase for cause in self.named])

    @property
    def told_reason(self) -> str:
        """The reason, led by the cause under which it was told."""
        named = dict.fromkeys([self.told_as, *self.named])
        return reason_of([self.causes[cause].phrase for cause in named if cause in self.causes])

    def as_examples(self, is_fault: bool) -> list[Example]:
        """What is learnt from a verdict on it. A fault is its cause at its worst; a dismissal covers all it held."""
        found = []
        for part, cause in self.causes.items():
            if is_fault and part != (self.told_as or self.cause):
                continue
            changes = [cause.drop if cause.is_fall else cause.rise] if is_fault else [cause.rise, cause.drop]
            for change in filter(None, changes):
                found.append(Example(part, is_fault, change, self.rows, left=cause.left if change < 0 else 0.0))
            found += [Example(part, is_fault, math.nan, self.rows, gist) for gist in cause.gists if gist]
        return found

    def add(self, alarm: Alarm) -> Self:
        self.start = alarm.seconds if math.isnan(self.start) else self.start
        self.first = alarm.position if self.first == EARLIER_INPUT else self.first
        self.end, self.last, self.rows = alarm.seconds, alarm.position, self.rows + 1
        self.p_value, self.shifted = min(self.p_value, alarm.p_value), self.shifted or alarm.shifted
        self.severity += alarm.severity
        for at, deviation in enumerate(alarm.deviations):
            known = self.causes.get(deviation.part, NO_CAUSE)
            self.causes[deviation.part] = known.added(deviation, alarm, is_blamed=at == 0)
        return self

    def snapshot(self) -> Self:
        """A copy that later rows do not change."""
        return self.replace(causes=dict(self.causes))


class Judge(NamedTuple):
    """What decides whether one group's incidents are told."""

    paging: Paging
    examples: Sequence[Example] = ()
    interval: float = 0.0  # the usual seconds between its rows

    def matters(self, deviation: Deviation, incident: Incident) -> bool:
        """The nearest example decides, and without one the settings do. No dismissal ends what has been told.

        Once a plain change has been passed over, it takes more than the mild rows of its recovery to tell it after all.
        """
        example = examples.nearest(self.examples, deviation, incident.rows)
        if example is not None and example.is_fault:
            return True
        is_admitted = self.paging.admits(deviation)
        if incident.told_as is not None:
            return is_admitted
        is_mild = math.isfinite(deviation.change) and deviation.size <= FAR_OFF
        if example is not None or not is_admitted:
            incident.was_passed_over |= example is not None or not is_mild
            return False
        return not (incident.was_passed_over and is_mild)

    def lengthen_examples(self, incident: Incident) -> None:
        """An answer that is given early is for all of its incident, however long that goes on."""
        for example in self.examples:
            if example.incident == incident.number:
                example.rows = incident.rows

    def is_due(self, incident: Incident, part: str) -> bool:
        has_lasted = incident.lasted >= self.paging.wait(part)
        return has_lasted and not self.paging.is_held(incident.group, part, incident.end)

    def level_of(self, incident: Incident) -> Level:
        """Critical takes a severity of 1 a row, which is plainly a fault, so a mild change never gets there by age."""
        return "critical" if incident.severity >= max(self.paging.critical_severity, incident.rows) else "warning"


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

    def add(self, slot: int, alarm: Alarm, judge: Judge) -> list[Event]:
        """Take a row into an incident. That is told as open while it has deviations that matter."""
        incident = self.open[slot]
        others = {each.cause for at, each in self.open.items() if at != slot}
        own = [each for each in alarm.deviations if each.part not in others] or alarm.deviations
        step = alarm.seconds - incident.end
        incident.add(alarm._replace(deviations=own) if others else alarm)
        judge.lengthen_examples(incident)
        mattering = [each for each in own if judge.matters(each, incident)]
        if mattering:
            step = min(step, max(judge.interval, LONGEST_STEP)) if step > 0 else 0.0
            incident.lasted = 0.0 if incident.lasted < 0 else incident.lasted + step
        incident.minor_rows = incident.minor_rows + 1 if own and not mattering else 0

        if incident.told_as is None:
            return _opened(incident, mattering, judge)
        if incident.minor_rows >= policy.QUIET_ROWS:
            ended = incident.snapshot()
            incident.told_as = None
            incident.lasted = -1.0
            return [Event("resolved", ended)]
        return _worsened(incident, mattering, judge)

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


def _opened(incident: Incident, mattering: list[Deviation], judge: Judge) -> list[Event]:
    due = [each for each in mattering if judge.is_due(incident, each.part)]
    if not due:
        return []
    incident.told_as = due[0].part
    incident.levels = (judge.level_of(incident),)
    incident.has_turned_critical = False
    incident.told_size = max(each.size for each in mattering)
    incident.told_rows = incident.rows
    return [Event("opened", incident.snapshot())]


def _worsened(incident: Incident, mattering: list[Deviation], judge: Judge) -> list[Event]:
    """An incident is told again when it turns critical, and whenever it gets much worse after it had settled."""
    if not mattering:
        return []
    size = max(each.size for each in mattering)
    if incident.rows <= incident.told_rows + policy.PATIENCE or not incident.told_size:
        incident.told_size = max(incident.told_size, size)
    is_much_worse = size > MUCH_WORSE * max(incident.told_size, FAR_OFF)
    turns_critical = incident.level == "warning" and judge.level_of(incident) == "critical"
    if not is_much_worse and not turns_critical:
        return []
    if judge.paging.is_held(incident.group, mattering[0].part, incident.end):
        return []
    incident.levels += ("critical",)
    incident.has_turned_critical |= not is_much_worse
    incident.told_size = max(incident.told_size, size)
    incident.told_rows = incident.rows
    return [Event("worsened", incident.snapshot())]
