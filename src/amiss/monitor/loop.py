"""The monitor's loop: read, judge, save, and only then tell."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import pandas as pd

from amiss.errors import AmissError, log
from amiss.monitor import checkpoint, inbox
from amiss.monitor.config import Config, Mismatch, moment_in
from amiss.monitor.groups import judging, learning, lessons, metrics, silence
from amiss.monitor.http import Refused, Unavailable
from amiss.monitor.notices import iso
from amiss.monitor.outputs.delivery import DeliveryQueue
from amiss.monitor.outputs.output import Output
from amiss.monitor.sources.feeds import Feed, Piped
from amiss.monitor.sources.history import BadData, History, Reading
from amiss.monitor.sources.log_file import LogFile

SAVE_EVERY = 60.0  # seconds, when there is nothing to tell
LONGEST_PAUSE = 60.0
POLL_SECONDS = 0.5  # between looks at the inbox
LESSON_PAUSE = 0.05  # of `learn`: the least time between lessons, each of which may read all the history


class Stop(BaseException):
    """A signal to stop, raised only while the monitor waits."""


class Signals:
    """What the process has been asked to do. It outlives a monitor that is reloaded."""

    is_waiting = is_stopping = wants_reload = False

    def catching_stops(self) -> AbstractContextManager[None]:
        def stop(*_: object) -> None:
            self.is_stopping = True
            if self.is_waiting:
                raise Stop

        return _catching(["SIGTERM", "SIGINT"], stop)

    def catching_reloads(self) -> AbstractContextManager[None]:
        def reload(*_: object) -> None:
            self.wants_reload = True

        return _catching(["SIGHUP"], reload)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Only here may a signal cut in: anywhere else it would leave the state half changed."""
        self.is_waiting = True
        try:
            self.check()
            yield
        finally:
            self.is_waiting = False

    def check(self) -> None:
        if self.is_stopping:
            raise Stop


@contextmanager
def _catching(names: list[str], handler: Callable[..., None]) -> Iterator[None]:
    """Handle those of the named signals that this system has."""
    before = {each: signal.signal(each, handler) for each in signal.Signals if each.name in names}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


class Monitor:
    def __init__(self, config: Config, source: History, outputs: list[Output], signals: Signals) -> None:
        self.config, self.source, self.signals = config, source, signals
        self.registry, self.cursor, waiting = checkpoint.restore(config, source)
        self.registry.notices = waiting
        if self.registry.schema.columns and config.stdin is not None:
            metrics.check_rules(self.registry)
        self.queues = [DeliveryQueue(output, config.folder / f"{output.name}.receipt") for output in outputs]
        books = self.registry.books
        books.serial = max([books.serial, *(queue.delivered for queue in self.queues)])
        self.is_saved, self.has_read, self.is_surveyed = True, False, False
        self.was_reloaded = False  # if so, not even a wrong query stops it
        self.pause = self.due = self.pass_seconds = 0.0
        self.warnings: dict[str, str] = {}  # on the queries that have never worked
        self._checkpoints, self._saved_at = checkpoint.Checkpoints(self.registry), -math.inf
        self._lesson: Iterator[None] | None = None
        self._next_lesson = -math.inf

    @property
    def failing_since(self) -> float | None:
        return self.registry.books.failing_since

    def run(self, once: bool, show: Callable[["Monitor"], None]) -> None:
        """Until it is told to stop or to reload, its input ends, or with `once` it has caught up."""
        with suppress(Stop):
            while True:
                self.step(once)
                self.serve_requests()
                show(self)
                if self.is_done(once) or self.signals.wants_reload:
                    break
                is_busy = isinstance(self.source, Feed) or self._lesson is not None
                with self.signals.waiting():
                    time.sleep(0 if is_busy else min(POLL_SECONDS, max(0, self.due - time.monotonic())))
        if self.registry.baselines.groups or self.registry.groups:
            self.save_and_tell(whole=True)

    def serve_requests(self) -> None:
        """An answer changes how rows are judged, so no journal may reach back before it."""
        inbox.serve(self.registry, lambda: self.save_and_tell(whole=True))

    def is_done(self, once: bool) -> bool:
        if isinstance(self.source, LogFile) and self.source.path is not None:
            return once and self.is_surveyed and self.source.is_at_end
        if isinstance(self.source, Piped):
            return self.source.is_finished
        has_caught_up = self.has_read and (isinstance(self.source, Feed) or self.due > time.monotonic())
        return once and has_caught_up and self._lesson is None

    def step(self, once: bool = False) -> None:
        """Read what is due, if anything is, and do a little of any lesson."""
        baselines = self.registry.baselines
        if time.monotonic() >= self.due:
            try:
                self._read_feed(self.source) if isinstance(self.source, Feed) else self._read_store()
            except AmissError as error:
                # At the start a wrong query stops the monitor. Later, nothing does.
                is_starting = not self.has_read and not self.was_reloaded
                is_wrong = isinstance(error, Refused) or not isinstance(error, Unavailable)
                if once and not is_wrong and self.registry.groups:  # the next run must know
                    self._fail(error)
                    self.save_and_tell()
                if once or (is_starting and is_wrong) or (isinstance(error, Mismatch) and not self.was_reloaded):
                    raise
                self._fail(error)
        self._advance_lesson()
        has_learnt = self.registry.baselines is not baselines and self._lesson is None
        if (
            self.registry.notices
            or has_learnt
            or self._has_much_unsaved()
            or time.monotonic() > self._saved_at + SAVE_EVERY
        ):
            self.save_and_tell()

    def save_and_tell(self, whole: bool = False) -> bool:
        """Save, then post the notices, so that a restart repeats none. A full disk does not hold them back."""
        registry = self.registry
        pending = (notice for queue in self.queues for notice in queue.pending())
        waiting = {each.serial: each for each in (*pending, *registry.notices)}
        try:
            self._checkpoints.save(self.cursor, [waiting[serial] for serial in sorted(waiting)], whole)
            self.is_saved = True
        except AmissError as error:
            if self.is_saved:
                log.warning(f"The state is not being saved, but watching goes on: {error}")
            self.is_saved = False
        self._saved_at = time.monotonic() - (0 if self.is_saved else SAVE_EVERY - 1)
        firing = [each.snapshot() for each in registry.open_incidents()]
        for queue in self.queues:
            queue.post(list(filter(queue.output.wants, registry.notices)), firing)
        registry.notices = []
        return self.is_saved

    def settled(self, now: float) -> float:
        """How far a store is to be read."""
        return self.source.settled(now)

    def read(self, start: float, end: float) -> Reading:
        return self.source.read(start, end)

    def _has_much_unsaved(self) -> bool:
        sizes = [each.frame.size for each in self.registry.unsaved]
        return len(sizes) > 10 * checkpoint.MAX_BATCHES or sum(sizes) > checkpoint.MAX_CELLS

    def _read_feed(self, feed: Feed) -> None:
        self.signals.check()  # a signal must not cut into `take`, which would lose the rows that it holds
        if not self.is_surveyed:
            metrics.drop_stale(self.registry, time.time())
            metrics.follow_circumstances(self.registry)
            if isinstance(feed, LogFile) and not self.registry.baselines.groups:
                with self.signals.waiting():
                    learning.learn_log(self.registry, feed)
            self.is_surveyed = True
        if isinstance(feed, LogFile):
            feed.expect(self.registry.schema)
        if len(frame := feed.take(POLL_SECONDS)):
            feed.keep(frame)
            self._take(frame, feed.settled(time.time()))
            self._recover()
        if isinstance(feed, Piped):
            self.cursor = self.registry.clock
            if self.cursor is not None and (feed.is_finished or not len(frame)):
                silence.sweep(self.registry, self.cursor + feed.idle_seconds())

    def _read_store(self) -> None:
        """A page at a time, so that catching up on a long gap takes no more memory than keeping up."""
        if not self.is_surveyed:
            self.survey()
        assert self.cursor is not None
        settled = self.settled(time.time())
        if self.cursor < (end := min(settled, self.cursor + self.source.page)):
            with self.signals.waiting():
                frame, problems = self.read(self.cursor, end)
            self._log_problems(problems)
            try:
                self._take(frame, end)
            except AmissError as error:
                if isinstance(error, Mismatch | Unavailable) or not self.registry.baselines.groups:
                    raise
                self.cursor, frame = end, frame[:0]
                problems = {"the source": f"gives rows that cannot be read: {error}"}
                self._log_problems(problems)
            if problems and not len(frame) and end == settled:
                name, problem = next(iter(problems.items()))
                self._fail(BadData(f"{self._config_key(name)} {problem}"))
                return
            self._recover()
        self.has_read = True
        if end == settled:
            if self.failing_since is None:
                silence.sweep(self.registry, settled)
            self.due = time.monotonic() + self.config.step

    def survey(self) -> None:
        """Look at the queries, follow any change to them, and learn from the source's past if nothing is known."""
        config, registry, now = self.config, self.registry, time.time()
        settled = self.settled(now)
        since = self.cursor or (settled if config.since is None else moment_in(config.since, config.timezone, now))
        if self.cursor is None and since > now:
            raise Mismatch(f"since: {iso(since)} is in the future; give a time that has passed, or leave it out")
        normal = [moment_in(each, config.timezone, now) for each in config.normal or ()]
        start, end = normal or (since - config.history, since)
        with self.signals.waiting():
            problems = self.source.survey(
                *((since - config.history, settled) if self.cursor else (start, min(end, now)))
            )
        for name, problem in problems.items():
            log.warning(f"{self._config_key(name)} {problem}")
        self.warnings = dict(problems)
        had_columns = bool(registry.schema.columns)
        metrics.drop_stale(registry, now)
        metrics.follow_circumstances(registry)
        settled = self.settled(now)  # the survey may have found its buckets
        if not registry.baselines.groups and (self.cursor is None or had_columns):
            log.info(f"Learning from {iso(start // 1)} to {iso(end // 1)}.")
            unlearnt, groups = registry.baselines, dict(registry.groups)
            try:
                with self.signals.waiting():
                    learning.learn_history(registry, start, min(end, settled), min(since, settled))
            except BaseException:  # all or nothing, so that the next try learns every group
                registry.checker.baselines, registry.groups = unlearnt, groups
                raise
        self.cursor, self.is_surveyed = self.cursor or min(since, settled), True

    def _config_key(self, query: str) -> str:
        return (
            f"prometheus.queries.{query}"
            if self.config.prometheus and query in self.config.prometheus.queries
            else query
        )

    def _log_problems(self, problems: dict[str, str]) -> None:
        for name in problems.keys() - self.registry.problems.keys() - self.warnings.keys():
            log.warning(f"{self._config_key(name)} {problems[name]}")
        self.registry.problems = problems

    def _take(self, frame: pd.DataFrame, until: float) -> None:
        started = time.monotonic()
        judging.take(self.registry, frame)
        self.cursor, self.has_read, self.pass_seconds = until, True, time.monotonic() - started
        for name in {self.source.query_of(column) for column in frame} if self.warnings and len(frame) else ():
            self.warnings.pop(name, None)

    def _advance_lesson(self) -> None:
        """Take a step of the lesson that is under way. One that fails is begun again later."""
        if self._lesson is None and self.is_surveyed and self.failing_since is None:
            due = lessons.due(self.registry)
            is_urgent = any(
                self.registry.groups[key].lessons[own] == metrics.AT_ONCE for key in due for own in due[key]
            )
            if due and (is_urgent or (self.cursor or 0) >= self._next_lesson):
                self._lesson = lessons.give(self.registry, due, time.time())
                self._next_lesson = (self.cursor or 0) + LESSON_PAUSE * self.config.learning_time
        try:
            if self._lesson is not None:
                next(self._lesson)
        except StopIteration:
            self._lesson, self._saved_at = None, -math.inf
        except (AmissError, OSError) as error:
            self._lesson = None
            lessons.postpone(self.registry, LESSON_PAUSE * self.config.learning_time)
            log.warning(f"Will learn from the source's past later: {error}")

    def _recover(self) -> None:
        books = self.registry.books
        if self.failing_since is not None:
            log.info("The source answers again.")
            self.source.blind_until = time.time()
        if books.blindness is not None:
            self.registry.tell("resolved", books.blindness.replace(end=time.time()), "the source answers again")
        books.blindness, books.failing_since, self.pause = None, None, 0.0

    def _fail(self, error: AmissError) -> None:
        """Back off. A monitor that has long been blind is itself an incident."""
        now, books = time.time(), self.registry.books
        if books.failing_since is None:
            books.failing_since = now
            log.warning(f"Will try again: {error}")
        if now - books.failing_since > self.config.silence and books.blindness is None:
            books.blindness = self.registry.raise_incident("source", (), books.failing_since, now, str(error))
        self.pause = min(max(LONGEST_PAUSE * min(1, self.config.step / 10), 2), 2 * self.pause + 0.5)
        self.due = 0 if isinstance(self.source, Feed) else time.monotonic() + self.pause
