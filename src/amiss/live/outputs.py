"""Where notices go. Each output has a thread and a bounded queue, so a dead or slow one blocks nothing."""

import hashlib
import html
import json
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from amiss.errors import AmissError, log
from amiss.io.files import check_writable
from amiss.io.web import Refused, Service
from amiss.live.config import Access, Config, secret, service
from amiss.live.incidents import Incident, Notice, iso

MOST_WAITING = 1000
LONGEST_PAUSE = 60.0
LINGER = 60.0  # an alert that has already ended would notify nobody


class Output(ABC):
    name: str
    takes_weak = False
    at_once = 1  # notices
    resend: float | None = None  # how often it wants the open incidents again

    @abstractmethod
    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """Deliver, or raise `AmissError` or `OSError`."""


@dataclass
class Terminal(Output):
    say: Callable[[str], None]
    name = "terminal"
    takes_weak = True

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        self.say(notices[0].text())


@dataclass
class JsonLines(Output):
    path: str
    by: tuple[str, ...]
    name = "jsonl"
    takes_weak = True

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """Opened each time, so that the file can be rotated. A line that does not fit is taken back."""
        line = json.dumps(notices[0].record(self.by)) + "\n"
        if self.path == "-":
            print(line, end="", flush=True)
            return
        with Path(self.path).open("ab", buffering=0) as file:
            if (written := file.write(line.encode())) < len(line):
                file.truncate(file.tell() - written)
                raise OSError("the disk is full")


@dataclass
class Webhook(Output):
    service: Service
    name = "webhook"

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """Slack reads `<!channel>` and `<url|text>` even without Markdown, so those are escaped."""
        message = {
            "text": html.escape(notices[0].text(), quote=False),
            "mrkdwn": False,
            "unfurl_links": False,
        }
        self.service.post("", json.dumps(message).encode(), "application/json")


@dataclass
class Alertmanager(Output):
    service: Service
    by: tuple[str, ...]
    labels: dict[str, str]
    resend: float = 60.0
    at_once = 200

    def __post_init__(self) -> None:
        self.name = "alertmanager-" + hashlib.sha256(self.service.url.encode()).hexdigest()[:8]

    def send(self, notices: list[Notice], firing: list[Incident]) -> None:
        """A restart makes it forget, so every call repeats the open alerts. They end by themselves if calls stop."""
        now, started = time.time(), {each.incident.name for each in notices if each.event != "resolved"}
        ends = {
            each.name: (each, now + 4 * self.resend) for each in (*(n.incident for n in notices), *firing)
        }
        for ended in (each.incident for each in notices if each.event == "resolved"):
            ends[ended.name] = ended, now + min(LINGER, 4 * self.resend) * (ended.name in started)
        if ends:
            self.service.post(
                "/api/v2/alerts",
                json.dumps([self._alert(*each, now) for each in ends.values()]).encode(),
                "application/json",
            )

    def _alert(self, incident: Incident, end: float, now: float) -> dict[str, Any]:
        """The labels are an alert's identity, so whatever can change is an annotation."""
        own = {"alertname": "Amiss", **self.labels, "incident": incident.name, "metric": incident.paged_as}
        return {
            "labels": own | dict(zip(label_names(self.by, own), incident.group, strict=False)),
            "annotations": {
                "summary": incident.reason,
                "p_value": f"{incident.p_value:.2g}",
                "shifted": str(incident.shifted).lower(),
            },
            "startsAt": iso(min(incident.start, now - 1)),
            "endsAt": iso(end),
        }


def label_names(by: tuple[str, ...], taken: Any = ()) -> list[str]:
    """Columns' names as Prometheus takes them."""
    names = [re.sub(r"^(?=\d)|^_+|\W", "_", name, flags=re.ASCII) for name in by]
    return [f"{name}_{at + 1}" if name in {*taken, *names[:at]} else name for at, name in enumerate(names)]


def outputs_of(config: Config, by: tuple[str, ...], say: Callable[[str], None]) -> list[Output]:
    outputs: list[Output] = [] if config.jsonl and config.jsonl.path == "-" else [Terminal(say)]
    if config.jsonl is not None:
        if config.jsonl.path != "-" and not Path(config.jsonl.path).exists():
            check_writable(config.jsonl.path)
        outputs.append(JsonLines(config.jsonl.path, by))
    if (hook := config.webhook) is not None:
        url = secret("webhook.url_env", hook.url_env) or ""
        outputs.append(
            Webhook(Service("the webhook", service("webhook.url_env", url, Access()).url, hook.timeout))
        )
    if (manager := config.alertmanager) is not None:
        outputs += [
            Alertmanager(service("alertmanager", url, manager), by, manager.labels, manager.resend)
            for url in manager.urls
        ]
    return outputs


@dataclass
class Courier:
    """Takes notices to one output, in order. Its receipt, a file, holds the serial of the last one delivered."""

    output: Output
    receipt: Path
    waiting: deque[Notice] = field(default_factory=deque)
    firing: list[Incident] = field(default_factory=list)
    dropped: int = 0
    is_failing: bool = False
    is_idle: bool = False

    def __post_init__(self) -> None:
        self._changed, self._is_stopping = threading.Condition(), False
        self._file = os.open(self.receipt, os.O_RDWR | os.O_CREAT, 0o600)
        self.delivered = int(text) if (text := os.read(self._file, 20).strip()).isdigit() else 0
        self._sign()  # now, while there is room: later receipts overwrite it in place
        self._thread = threading.Thread(target=self._work, daemon=True)

    def wants(self, notice: Notice) -> bool:
        return notice.serial > self.delivered and (
            self.output.takes_weak or notice.incident.paged_as is not None
        )

    def post(self, notices: list[Notice], firing: list[Incident]) -> None:
        with self._changed:
            self.waiting.extend(filter(self.wants, notices))
            while len(self.waiting) > MOST_WAITING:
                self.waiting.popleft()
                self.dropped += 1
            self.firing, self.is_idle = firing, self.is_idle and not self.waiting
            self._changed.notify_all()
        if self._thread.ident is None:
            self._thread.start()

    def pending(self) -> list[Notice]:
        with self._changed:
            return list(self.waiting)

    def finish(self, deadline: float) -> None:
        """Give it until the deadline to deliver what waits."""
        with self._changed:
            if self._thread.ident is not None:
                self._changed.wait_for(lambda: self.is_idle or self.is_failing, deadline - time.monotonic())
            self._is_stopping = True
            self._changed.notify_all()
            os.close(self._file)

    def _work(self) -> None:
        pause, due = 0.0, 0.0
        while True:
            with self._changed:
                if pause:
                    self._changed.wait_for(lambda: self._is_stopping, pause)
                elif not self.waiting and (self.output.resend is None or time.monotonic() < due):
                    self.is_idle = True
                    self._changed.notify_all()
                    self._changed.wait_for(
                        lambda: self.waiting or self._is_stopping,
                        self.output.resend and due - time.monotonic(),
                    )
                if self._is_stopping:
                    return
                notices, firing = (
                    [each for _, each in zip(range(self.output.at_once), self.waiting, strict=False)],
                    self.firing,
                )
            pause = (
                0.0
                if self._deliver(notices, firing)
                else min(self.output.resend or LONGEST_PAUSE, 2 * pause + 0.5)
            )
            due = time.monotonic() + (self.output.resend or 0)

    def _deliver(self, notices: list[Notice], firing: list[Incident]) -> bool:
        try:
            self.output.send(notices, firing)
        except Refused as error:  # it would be refused again, and hold up the rest
            log.warning(f"A notice was lost: {error}")
            self.dropped += len(notices)
        except (AmissError, OSError) as error:
            if not self.is_failing:
                log.warning(f"Notices for {self.output.name} will wait: {error}")
            with self._changed:
                self.is_failing = True
                self._changed.notify_all()
            return False
        with self._changed:
            self.is_failing, self.delivered = False, max([self.delivered, *(each.serial for each in notices)])
            while self.waiting and self.waiting[0].serial <= self.delivered:
                self.waiting.popleft()
            if notices and not self._is_stopping:
                self._sign()
        return True

    def _sign(self) -> None:
        with suppress(OSError):  # at worst a notice is repeated after a restart
            os.lseek(self._file, 0, os.SEEK_SET)
            os.write(self._file, b"%20d" % self.delivered)
