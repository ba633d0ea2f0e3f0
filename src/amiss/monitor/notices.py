"""What the monitor tells."""

from datetime import UTC, datetime

from amiss.alerting.tracker import EventName, Incident
from amiss.schema.batch import title_of
from amiss.storage.records import Record

OUTAGE = "outage"


class Notice(Record):
    """An incident opens, or ends."""

    event: EventName
    incident: Incident
    serial: int
    note: str = ""
    is_covered: bool = False  # by its outage's own notice, for outputs that people read

    @property
    def is_outage(self) -> bool:
        return self.incident.topic == OUTAGE

    def text(self) -> str:
        incident = self.incident
        state = "resolved" if self.event == "resolved" else "AMISS"
        note = (f" ({self.note})" if self.note else "") + (" (shifted)" if incident.shifted else "")
        if self.is_outage:
            return f"{state}: outage {incident.number}: {incident.reason}"
        return f"{state}: {described(incident)}{note}"

    def record(self, by: tuple[str, ...]) -> dict[str, object]:
        incident = self.incident
        return {
            "event": self.event,
            "incident": incident.name,
            "group": dict(zip(by, incident.group, strict=False)),
            "start": iso(incident.start),
            "end": iso(incident.end),
            "cause": incident.cause if self.event == "resolved" else incident.told_as,
            "reason": incident.reason,
            "severity": incident.severity,
            "p_value": incident.p_value,
            "shifted": incident.shifted,
            "paged": incident.told_as is not None,
            "note": self.note,
            "outage": incident.outage or incident.name,
            "suspect": incident.suspect,
        }


def described(incident: Incident) -> str:
    where = f" in {title_of(incident.group)}" if incident.group else ""
    return f"incident {incident.name}{where}, from {iso(incident.start)}: {incident.reason}"


def iso(seconds: float) -> str:
    return (
        datetime.fromtimestamp(seconds, UTC)
        .isoformat(timespec="milliseconds" if seconds % 1 else "seconds")
        .replace("+00:00", "Z")
    )
