"""What the monitor tells."""

from datetime import UTC, datetime
from urllib.parse import quote

from amiss.alerting.tracker import EventName, Incident
from amiss.core.storage.records import Record
from amiss.schema.batch import title_of

OUTAGE, SILENT, QUERY, LIMIT = "outage", "silent", "query", "limit"  # topics of incidents
STATES = {"opened": "AMISS", "worsened": "WORSE", "resolved": "resolved"}


class Notice(Record):
    """An incident opens, gets worse, or ends."""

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
        state = STATES[self.event]
        note = (f" ({self.note})" if self.note else "") + (" (shifted)" if incident.shifted else "")
        if self.event == "worsened":
            note += " (now critical)" if incident.levels[-2] == "warning" else " (again)"
        if self.is_outage:
            return f"{state}: outage {incident.number}: {incident.reason}"
        return f"{state}: {described(incident, is_open=False)}{note}"

    def record(self, by: tuple[str, ...], page: str | None = None) -> dict[str, object]:
        incident = self.incident
        return {
            "event": self.event,
            "incident": incident.name,
            "group": dict(zip(by, incident.group, strict=False)),
            "start": iso(incident.start),
            "end": iso(incident.end),
            "cause": incident.cause if self.event == "resolved" else incident.told_as,
            "reason": incident.reason if self.event == "resolved" else incident.told_reason,
            "culprit": incident.culprit,
            "severity": incident.severity,
            "level": incident.level,
            "p_value": incident.p_value,
            "shifted": incident.shifted,
            "paged": incident.told_as is not None,
            "note": self.note,
            "outage": incident.outage or incident.name,
            "suspect": incident.suspect,
            "url": link_to(incident, page),
        }


def described(incident: Incident, is_open: bool) -> str:
    where = f" in {title_of(incident.group)}" if incident.group else ""
    return f"incident {incident.name}{where}, from {iso(incident.start)}: {summary_of(incident, is_open)}"


def summary_of(incident: Incident, is_open: bool) -> str:
    """Its causes at their worst, and who is to blame. An open one also says where its cause stands now."""
    culprit = f" ({incident.culprit})" if incident.culprit else ""
    current = f"; {incident.told_as} is now {incident.current}" if is_open and incident.current else ""
    return f"{incident.told_reason}{culprit}{current}"


def link_to(incident: Incident, page: str | None) -> str:
    """Its address on the live `page`, if there is one. An outage has that of its first incident."""
    name = str(incident.number) if incident.topic == OUTAGE else incident.name
    return f"{page}?incident={quote(name)}" if page else ""


def iso(seconds: float) -> str:
    return (
        datetime.fromtimestamp(seconds, UTC)
        .isoformat(timespec="milliseconds" if seconds % 1 else "seconds")
        .replace("+00:00", "Z")
    )
