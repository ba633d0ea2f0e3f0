"""The monitor's loop: read, judge, save, and only then tell."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pandas as pd

from amiss._utils.formatting import counted, duration
from amiss.engine.baselines import Baselines
from amiss.errors import AmissError, log
from amiss.monitor import accepting, checkpoint
from amiss.monitor.config import Config, Mismatch, check_metrics, moment_in
from amiss.monitor.delivery import DeliveryQueue
from amiss.monitor.http import Refused, Unavailable
from amiss.monitor.outputs import Output
from amiss.monitor.paging import iso
from amiss.monitor.sources.feeds import Feed
from amiss.monitor.sources.history import History
from amiss.monitor.sources.stdin import StandardInput

SAVE_EVERY = 60.0  # seconds, when there is nothing to tell
LONGEST_PAUSE = 60.0
NAP = 0.5  # between looks at the inbox


class Stop(BaseException):
    """A signal to stop, raised only while the monitor waits."""


class Monitor:
    def __init__(self, config: Config, source: History, outputs: list[Output]) -> None:
        self.config, self.source = config, source
        self.registry, self.cursor, waiting = checkpoint.restore(config, source)
        self.queues = [DeliveryQueue(output, config.folder / f"{output.name}.receipt") for output in outputs]
        self.registry.serial = max([self.registry.serial, *(queue.delivered for queue in self.queues)])
        self.registry.notices = waiting
        self.failing_since: float | None = None
        self.is_saved, self.is_waiting, self.is_stopping, self.has_read = True, False, False, False
        self.pause = self.due = self.pass_seconds = 0.0
        self._saved_at = -math.inf
        self._saved_model: Baselines | None = None

    def run(self, once: bool, show: Callable[["Monitor"], None]) -> None:
        """Until it is told to stop, its input ends, or with `once` it has caught up."""
        with self._stopping_on_signals(), suppress(Stop):
            while True:
                self.step(once)
                accepting.serve(self.registry, self.hand_on)
                show(self)
                if self.is_done(once):
                    break
                with self._waiting():
                    time.sleep(0 if isinstance(self.source, Feed) else min(NAP, max(0, self.due - time.monotonic())))
        if self.registry.baselines.groups or self.registry.groups:
            self.hand_on()

    def is_done(self, once: bool) -> bool:
        if isinstance(self.source, StandardInput):
            return self.source.is_finished
        return once and self.has_read and (isinstance(self.source, Feed) or self.due > time.monotonic())

    def step(self, once: bool = False) -> None:
        """Read what is due, if anything is."""
        if time.monotonic() < self.due:
            return
        try:
            self._read_feed(self.source) if isinstance(self.source, Feed) else self._read_store()
        except Mismatch:
            raise
        except AmissError as error:
            # At the start a wrong query stops the monitor. Later, nothing does.
            if once or (not self.has_read and (isinstance(error, Refused) or not isinstance(error, Unavailable))):
                raise
            self._fail(error)
        if (
            self.registry.notices
            or self.registry.baselines is not self._saved_model
            or time.monotonic() > self._saved_at + SAVE_EVERY
        ):
            self.hand_on()

    def hand_on(self) -> bool:
        """Save, then post the notices, so that a restart repeats none. A full disk does not hold them back."""
        registry = self.registry
        waiting = {
            each.serial: each for each in (*(n for queue in self.queues for n in queue.pending()), *registry.notices)
        }
        try:
            checkpoint.save(
                registry,
                self.cursor,
                [waiting[k] for k in sorted(waiting)],
                registry.baselines is not self._saved_model,
            )
            self._saved_model, self.is_saved = registry.baselines, True
        except AmissError as error:
            if self.is_saved:
                log.warning(f"The state is not being saved, but watching goes on: {error}")
            self.is_saved = False
        self._saved_at = time.monotonic() - (0 if self.is_saved else SAVE_EVERY - 1)
        firing = [each.snapshot() for each in registry.open_incidents()]
        for queue in self.queues:
            queue.post(registry.notices, firing)
        registry.notices = []
        return self.is_saved

    def status(self, with_times: bool = True) -> str:
        """One line. Without its times, it changes only when something has happened."""
        registry, learners = self.registry, self.registry.learners()
        parts = [
            f"watching {counted(len(registry.groups) - len(learners), 'group')}" if self.config.by else "watching"
        ] * (len(registry.groups) > len(learners))
        if learners:
            left = max(each.first + self.config.learning_time - each.latest for each in learners)
            who = f" {counted(len(learners), 'group')}" * bool(self.config.by)
            how_long = f" for another {duration(max(left, self.config.step))}" if with_times else ""
            parts.append(f"learning{who}{how_long}")
        parts += [counted(len(registry.open_incidents()), "open incident") if parts else "waiting for rows"]
        parts += ["the source is failing"] * (self.failing_since is not None) + ["the state is not saved"] * (
            not self.is_saved
        )
        latest = max((each.latest for each in registry.groups.values()), default=-math.inf)
        return "; ".join(parts) + (f"; last row {iso(latest // 1)}" if with_times and math.isfinite(latest) else "")

    def health(self) -> dict[str, tuple[str, float]]:
        return {
            "source_up": ("Whether the last read worked", self.failing_since is None),
            "state_saved": ("Whether the last checkpoint worked", self.is_saved),
            "read_until_seconds": ("The time up to which the source has been read", self.cursor or math.nan),
            "pass_seconds": ("How long the last rows took to judge", self.pass_seconds),
        }

    def _read_feed(self, feed: Feed) -> None:
        with self._waiting():
            frame = feed.take(NAP)
        if len(frame):
            feed.keep(frame)
            self._take(frame, feed.settled(time.time()))
        if isinstance(feed, StandardInput):
            self.cursor = self.registry.clock
            if self.cursor is not None and (feed.is_finished or not len(frame)):
                self.registry.sweep(self.cursor + feed.idle_seconds())

    def _read_store(self) -> None:
        """A page at a time, so that catching up on a long gap takes no more memory than keeping up."""
        settled = self.source.settled(time.time())
        if self.cursor is None:
            self.cursor = self._begin(settled)
        if self.cursor < (end := min(settled, self.cursor + self.source.page)):
            with self._waiting():
                frame = self.source.window(self.cursor, end)
            self._take(frame, end)
        self.has_read = True
        if end == settled:
            self.registry.sweep(settled)
            self.due = time.monotonic() + self.config.step

    def _begin(self, settled: float) -> float:
        """Learn from the source's past, and return where judging starts."""
        config, now = self.config, time.time()
        since = settled if config.since is None else moment_in(config.since, config.timezone, now)
        if not self.registry.baselines.groups:
            start, end = [moment_in(each, config.timezone, now) for each in config.normal or ()] or (
                since - config.history,
                since,
            )
            log.info(f"Learning from {iso(start // 1)} to {iso(end // 1)}.")
            with self._waiting():
                frame = self.source.fetch(start, min(end, settled))
            self.registry.learn_history(frame, since)
        return since

    def _take(self, frame: pd.DataFrame, until: float) -> None:
        started, had_columns = time.monotonic(), bool(self.registry.baselines.schema.columns)
        self.registry.take(frame, until)
        self.cursor, self.has_read, self.pass_seconds = until, True, time.monotonic() - started
        if self.failing_since is not None:
            log.info("The source answers again.")
        if self.registry.outage is not None:
            self.registry.tell("resolved", self.registry.outage.replace(end=time.time()), "the source answers again")
        self.registry.outage, self.failing_since, self.pause = None, None, 0.0
        if not had_columns and (columns := self.registry.baselines.schema.columns):
            check_metrics(self.config, [column.name for column in columns])

    def _fail(self, error: AmissError) -> None:
        """Back off. A monitor that has long been blind is itself an incident."""
        now = time.time()
        if self.failing_since is None:
            self.failing_since = now
            log.warning(f"Will try again, and then catch up: {error}")
        if now - self.failing_since > self.config.silence and self.registry.outage is None:
            self.registry.outage = self.registry.raised("source", (), self.failing_since, now, str(error))
        self.pause = min(max(LONGEST_PAUSE * min(1, self.config.step / 10), 2), 2 * self.pause + 0.5)
        self.due = 0 if isinstance(self.source, Feed) else time.monotonic() + self.pause

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """Only here may a signal cut in: anywhere else it would leave the state half changed."""
        self.is_waiting = True
        try:
            if self.is_stopping:
                raise Stop
            yield
        finally:
            self.is_waiting = False

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(*_: object) -> None:
            self.is_stopping = True
            if self.is_waiting and not isinstance(self.source, Feed):  # a feed's wait is short, and may hold rows
                raise Stop

        before = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
