"""Deliver notices. Each output has a thread and a bounded queue, so a dead or slow one blocks nothing."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from amiss.errors import AmissError, log
from amiss.monitor.http import Refused
from amiss.monitor.outputs import Output
from amiss.monitor.paging import Incident, Notice

MAX_WAITING = 1000
LONGEST_PAUSE = 60.0


@dataclass
class DeliveryQueue:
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
        return notice.serial > self.delivered and (self.output.takes_weak or notice.incident.paged_as is not None)

    def post(self, notices: list[Notice], firing: list[Incident]) -> None:
        with self._changed:
            self.waiting.extend(filter(self.wants, notices))
            while len(self.waiting) > MAX_WAITING:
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
                        lambda: self.waiting or self._is_stopping, self.output.resend and due - time.monotonic()
                    )
                if self._is_stopping:
                    return
                notices, firing = (
                    [each for _, each in zip(range(self.output.at_once), self.waiting, strict=False)],
                    self.firing,
                )
            pause = 0.0 if self._deliver(notices, firing) else min(self.output.resend or LONGEST_PAUSE, 2 * pause + 0.5)
            due = time.monotonic() + (self.output.resend or 0)

    def _deliver(self, notices: list[Notice], firing: list[Incident]) -> bool:
        try:
            self.output.send(notices, firing)
        except (Refused, UnicodeError) as error:  # a retry would fail too, and hold up the rest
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
