"""Where notices go: the terminal, a file, a webhook and Alertmanager."""

import hashlib
import html
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from amiss._utils.formatting import UNSAFE
from amiss.alerting.tracker import Incident
from amiss.monitor.config import Config
from amiss.monitor.config_file import secret, service
from amiss.monitor.http import Service
from amiss.monitor.notices import Notice, iso
from amiss.storage.atomic import check_writable

MIN_ALERT_SECONDS = 60.0  # for an incident that opens and ends in one batch: an ended alert notifies nobody
CRON_SECONDS = 2 * 86400.0  # that an alert lasts if the monitor does not stay to send it again. A later run ends it.
JSON = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item())  # the hook takes NumPy's scalars


class Output(ABC):
    """A destination for notices. Only its `DeliveryQueue`'s thread calls it."""

    name: str
    batch_size = 1  # the most notices in one call of `send`
    resend: float | None = None  # seconds after which it needs the open incidents again

    def wants(self, notice: Notice) -> bool:
        """A program gets each incident, and can group them itself."""
        return not notice.is_outage

    @abstractmethod
    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """Deliver notices, or raise `AmissError` or `OSError`. `firing` holds the open incidents."""


@dataclass
class Terminal(Output):
    say: Callable[[str], None]
    name = "terminal"

    def wants(self, notice: Notice) -> bool:
        return True

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        self.say(notices[0].text())


@dataclass
class JsonLines(Output):
    path: str
    by: tuple[str, ...]
    name = "jsonl"

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """Append one line, whole or not at all. The file is opened each time, so that it can be rotated.

        Characters that a terminal would obey, or a reader take for a line break, are escaped.
        """
        text = JSON.encode(notices[0].record(self.by)).decode()
        line = UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode() + b"\n"
        if self.path == "-":
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
            return
        with Path(self.path).open("ab", buffering=0) as file:
            if (written := file.write(line)) < len(line):
                file.truncate(file.tell() - written)
                raise OSError("the disk is full")


@dataclass
class Webhook(Output):
    service: Service
    name = "webhook"

    def wants(self, notice: Notice) -> bool:
        return not notice.is_covered

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """Slack reads `<!channel>` and `<url|text>` even without Markdown, so those are escaped."""
        message = {"text": html.escape(notices[0].text(), quote=False), "mrkdwn": False, "unfurl_links": False}
        self.service.post("", JSON.encode(message), "application/json")


@dataclass
class Alertmanager(Output):
    service: Service
    by: tuple[str, ...]
    labels: dict[str, str]
    resend: float = 60.0
    lifetime: float = 240.0  # of an alert, from when it was last sent
    batch_size = 200

    def __post_init__(self) -> None:
        self.name = "alertmanager-" + hashlib.sha256(self.service.url.encode()).hexdigest()[:8]

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """Post every open alert again, since Alertmanager loses them in a restart."""
        now, started = time.time(), {each.incident.name for each in notices if each.event != "resolved"}
        ends = {each.name: (each, now + self.lifetime) for each in (*(n.incident for n in notices), *firing)}
        for ended in (each.incident for each in notices if each.event == "resolved"):
            ends[ended.name] = ended, now + (min(MIN_ALERT_SECONDS, 4 * self.resend) if ended.name in started else 0)
        if alerts := [self._alert(incident, end, now) for incident, end in ends.values()]:
            self.service.post("/api/v2/alerts", JSON.encode(alerts), "application/json")

    def _alert(self, incident: Incident, end: float, now: float) -> dict[str, Any]:
        """The labels are an alert's identity, so whatever can change is an annotation."""
        own = {"alertname": "Amiss", **self.labels, "incident": incident.name, "metric": incident.told_as}
        own |= {"outage": incident.outage} if incident.outage else {}
        return {
            "labels": own | dict(zip(label_names(self.by, own), incident.group, strict=False)),
            "annotations": {
                "summary": incident.reason,
                "p_value": f"{incident.p_value:.2g}",
                "shifted": str(incident.shifted).lower(),
                **({"suspect": incident.suspect} if incident.suspect else {}),
            },
            "startsAt": iso(min(incident.start, now - 1)),
            "endsAt": iso(end),
        }


def label_names(by: tuple[str, ...], taken: Collection[str] = ()) -> list[str]:
    """Column names as valid Prometheus label names, distinct from each other and from those `taken`."""
    names = [re.sub(r"^(?=\d)|^_+|\W", "_", name, flags=re.ASCII) for name in by]
    return [f"{name}_{at + 1}" if name in {*taken, *names[:at]} else name for at, name in enumerate(names)]


def outputs_of(config: Config, say: Callable[[str], None], once: bool) -> list[Output]:
    """The configured outputs, and the terminal unless JSON Lines go to standard output."""
    by = tuple(config.by)
    outputs: list[Output] = [] if config.jsonl and config.jsonl.path == "-" else [Terminal(say)]
    if config.jsonl is not None:
        if config.jsonl.path != "-" and not Path(config.jsonl.path).exists():
            check_writable(config.jsonl.path)
        outputs.append(JsonLines(config.jsonl.path, by))
    if (hook := config.webhook) is not None:
        url = secret("webhook.url_env", hook.url_env) or ""
        outputs.append(Webhook(replace(service("webhook", url, hook), title="the webhook")))
    if (manager := config.alertmanager) is not None:
        for url in manager.urls:
            server, lifetime = service("alertmanager", url, manager), CRON_SECONDS if once else 4 * manager.resend
            outputs.append(Alertmanager(server, by, manager.labels, manager.resend, lifetime))
    return outputs
