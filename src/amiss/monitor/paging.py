"""What the monitor tells, and which rows deserve a page."""

import math
from datetime import UTC, datetime

from amiss.monitor.config import Config, Matters
from amiss.schema.batch import title_of
from amiss.storage.records import Record
from amiss.streaming.tracker import Alarm, EventName, Incident


class Notice(Record):
    """An incident opens, later deserves a page, or ends. One that deserves a page at once opens with `paged_as` set."""

    event: EventName
    incident: Incident
    serial: int
    note: str = ""

    def blame(self) -> tuple[str, str]:
        """The cause and the reason: of the metric that paged, and at the end of the whole incident."""
        incident = self.incident
        if self.event == "resolved" or incident.paged_as not in incident.causes:
            return incident.cause, incident.reason
        return incident.paged_as, incident.causes[incident.paged_as].reason

    def text(self) -> str:
        incident = self.incident
        where = f" in {title_of(incident.group)}" if incident.group else ""
        state = "resolved" if self.event == "resolved" else "AMISS" if incident.paged_as is not None else "weak"
        note = (f" ({self.note})" if self.note else "") + (" (shifted)" if incident.shifted else "")
        return f"{state}: incident {incident.name}{where}, from {iso(incident.start)}: {self.blame()[1]}{note}"

    def record(self, by: tuple[str, ...]) -> dict[str, object]:
        (cause, reason), incident = self.blame(), self.incident
        return {
            "event": self.event,
            "incident": incident.name,
            "group": dict(zip(by, incident.group, strict=False)),
            "start": iso(incident.start),
            "end": iso(incident.end),
            "cause": cause,
            "reason": reason,
            "p_value": incident.p_value,
            "shifted": incident.shifted,
            "paged": incident.paged_as is not None,
            "note": self.note,
        }


def iso(seconds: float) -> str:
    return (
        datetime.fromtimestamp(seconds, UTC)
        .isoformat(timespec="milliseconds" if seconds % 1 else "seconds")
        .replace("+00:00", "Z")
    )


def deserves_a_page(config: Config, alarm: Alarm) -> bool:
    is_strong = alarm.p_value < config.rate / 10 or alarm.shifted or config.page_weak
    return is_strong and not alarm.settling and _matters(config.metrics.get(alarm.cause), alarm.change)


def _matters(rule: Matters | None, change: float) -> bool:
    """A gap or a new level has no size, and always matters."""
    if rule is None or math.isnan(change):
        return True
    return {"up": change, "down": -change, "both": abs(change)}[rule.direction] >= max(rule.least_change, 1e-300)
