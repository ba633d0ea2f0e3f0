"""Keep track of the open incidents, and decide which deserve a page."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
from msgspec import field

from amiss.engine.result import Checked
from amiss.engine.state import State
from amiss.monitor.config import Config, Matters
from amiss.schema.schema import Key, title_of
from amiss.storage.records import MutableRecord, Record
from amiss.streaming import incidents

Event = Literal["opened", "paged", "resolved"]


class Incident(MutableRecord):
    name: str  # its number, as `check` gives it; or silent-N, or source-N
    group: Key
    start: float
    end: float  # of its last row that was amiss
    cause: str = ""
    reason: str = ""
    p_value: float = 1.0
    shifted: bool = False
    paged_as: str | None = None  # its cause when it paged: an alert's labels must not change


class Notice(Record):
    """An incident opens, later deserves a page, or ends. One that deserves a page at once opens with `paged_as` set."""

    event: Event
    incident: Incident
    serial: int
    note: str = ""

    def text(self) -> str:
        incident = self.incident
        where = f" in {title_of(incident.group)}" * bool(incident.group)
        state = "resolved" if self.event == "resolved" else "AMISS" if incident.paged_as is not None else "weak"
        note = f" ({self.note})" * bool(self.note) + " (shifted)" * incident.shifted
        return f"{state}: incident {incident.name}{where}, from {iso(incident.start)}: {incident.reason}{note}"

    def record(self, by: tuple[str, ...]) -> dict[str, Any]:
        incident = self.incident
        told = {name: getattr(incident, name) for name in ("cause", "reason", "p_value", "shifted")}
        return {
            "event": self.event,
            "incident": incident.name,
            "group": dict(zip(by, incident.group, strict=False)),
            "start": iso(incident.start),
            "end": iso(incident.end),
            **told,
            "paged": incident.paged_as is not None,
            "note": self.note,
        }


def iso(seconds: float) -> str:
    return (
        datetime.fromtimestamp(seconds, UTC)
        .isoformat(timespec="milliseconds" if seconds % 1 else "seconds")
        .replace("+00:00", "Z")
    )


class Alarm(Record):
    """A row that is amiss."""

    row: int  # counted in its group
    time: float
    p_value: float
    shifted: bool
    cause: str
    reason: str
    change: float  # from the expected value of the cause, or NaN
    settling: bool  # it is amiss only because of the rows before it


class WatchedGroup(MutableRecord):
    """What the monitor knows of one group, beside its baseline."""

    name: Key
    first: float  # its rows' times
    last: float = -math.inf
    heard: float = -math.inf  # when a row last came, by the source's clock
    rows: int = 0
    score: float = math.nan  # of the last row
    p_value: float = math.nan
    lead: list[Alarm] = field(default_factory=list)  # the last alarms outside any incident
    incident: Incident | None = None
    silence: Incident | None = None

    @property
    def latest(self) -> float:
        """The time of its last row. Of a group that was only learnt from history, the time when judging began."""
        return self.last if math.isfinite(self.last) else self.heard


def followed(
    checked: Checked, groups: dict[Key, WatchedGroup], state: State, config: Config
) -> Iterator[tuple[Event, Incident]]:
    """Carry each group's incident on through newly checked rows. Yields a copy for each event."""
    sheet, seconds = checked.sheet, checked.data.items.seconds
    for key, (_, rows) in checked.data.groups.items():
        group = groups[key]
        for at in np.flatnonzero(sheet.marks[rows]).tolist():
            row = rows[at]
            blame = sheet.causes[row], sheet.reasons[row], float(sheet.changes[row]), bool(sheet.settling[row])
            alarm = Alarm(
                group.rows + at, float(seconds[row]), float(sheet.p_values[row]), bool(sheet.shifted[row]), *blame
            )
            yield from _with_alarm(group, alarm, sheet.marks[row], str(sheet.incidents[row]), config)
        group.rows, group.score, group.p_value = (
            group.rows + len(rows),
            float(sheet.scores[rows[-1]]),
            float(sheet.p_values[rows[-1]]),
        )
        if group.incident is not None and not state.tracks[key].follower.incidents[incidents.OPEN]:
            yield "resolved", group.incident
            group.incident = None


def _with_alarm(
    group: WatchedGroup, alarm: Alarm, mark: int, number: str, config: Config
) -> Iterator[tuple[Event, Incident]]:
    if group.incident is not None and mark != incidents.INSIDE:
        yield "resolved", group.incident
        group.incident = None
    lead = [each for each in group.lead if alarm.row - each.row < incidents.WINDOW]
    group.lead = [*lead, alarm] if mark == incidents.LONE else []
    if mark == incidents.OPENS:
        group.incident = Incident(number, group.name, [*lead, alarm][0].time, alarm.time)
        for each in (*lead, alarm):
            _add(group.incident, each, config)
        yield "opened", group.incident.replace()
    elif group.incident is not None and _add(group.incident, alarm, config):
        yield "paged", group.incident.replace()


def _add(incident: Incident, alarm: Alarm, config: Config) -> bool:
    """Take a row into an incident, and say whether that makes it page."""
    is_own = not alarm.settling
    is_strong = alarm.p_value < config.rate / 10 or alarm.shifted or config.page_weak
    pages = (
        incident.paged_as is None and is_strong and is_own and _matters(config.metrics.get(alarm.cause), alarm.change)
    )
    if pages or not incident.cause or (is_own and alarm.p_value < incident.p_value):
        incident.cause, incident.reason = alarm.cause, alarm.reason
    if pages:
        incident.paged_as = alarm.cause
    incident.end, incident.p_value = alarm.time, min(incident.p_value, alarm.p_value)
    incident.shifted |= alarm.shifted
    return pages


def _matters(rule: Matters | None, change: float) -> bool:
    """A gap or a new level has no size, and always matters."""
    if rule is None or math.isnan(change):
        return True
    return {"up": change, "down": -change, "both": abs(change)}[rule.direction] >= max(rule.least_change, 1e-300)
