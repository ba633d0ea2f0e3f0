"""The monitor's loop: read, judge, save, and only then tell.

A *store*, such as Prometheus, has a past, and is asked for each range of time. A *feed*, such as standard input, gives
its rows once, as they come.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress

import pandas as pd

from amiss.errors import AmissError, log
from amiss.monitor import checkpoint, inbox
from amiss.monitor.config import Config, Mismatch, moment_in
from amiss.monitor.groups import judging
from amiss.monitor.groups.reading import SOURCE
from amiss.monitor.http import Refused, Unavailable
from amiss.monitor.notices import iso, iso_second
from amiss.monitor.outputs.delivery import DeliveryQueue
from amiss.monitor.outputs.output import Output
from amiss.monitor.signals import Signals, Stop
from amiss.monitor.sources.feeds import Feed, Piped
from amiss.monitor.sources.history import BadData, History, Reading
from amiss.monitor.sources.log_file import LogFile

POLL_SECONDS = 0.5  # between looks at the inbox
SAVE_SECONDS = 60.0  # between checkpoints, when there is nothing to tell
RETRY_SAVE_SECONDS = 1.0  # after a checkpoint that failed
MAX_UNSAVED_FRAMES = 10 * checkpoint.MAX_BATCHES  # after which a checkpoint is written anyway, to free their memory

# The pause after a failed read doubles each time, from the first of these, up to so many intervals within these bounds.
FIRST_BACKOFF = 0.5
BACKOFF_INTERVALS = 6
MIN_BACKOFF_CAP = 2.0
MAX_BACKOFF_CAP = 60.0


class Monitor:
    """One run of the monitor, from its state folder's last checkpoint."""

    def __init__(self, config: Config, source: History, outputs: list[Output], signals: Signals) -> None:
        self.config = config
        self.source = source
        self.signals = signals
        restored = checkpoint.restore(config, source)
        self.registry = restored.registry
        self.cursor = restored.cursor  # the source has been read up to this time
        if self.registry.fleet.schema.columns and config.stdin is not None:
            self.registry.metrics.check_rules()

        self.queues = [DeliveryQueue(output, config.folder / f"{output.name}.receipt") for output in outputs]
        notifier = self.registry.notifier
        notifier.notices = restored.waiting
        notifier.serial = max([notifier.serial, *(queue.delivered for queue in self.queues)])

        self.is_surveyed = False  # the file's queries have been looked at, and any past has been learnt
        self.has_read = False
        self.is_saved = True  # the last checkpoint worked
        self.was_reloaded = False  # if so, not even a wrong query stops it
        self.warnings: dict[str, str] = {}  # by query, on those that have never worked
        self.due = 0.0  # when to read next, by the monotonic clock
        self.pass_seconds = 0.0  # how long the last rows took to judge
        self._backoff = 0.0
        self._checkpoints = checkpoint.Checkpoints(self.registry)
        self._save_due = -math.inf  # by the monotonic clock

    @property
    def failing_since(self) -> float | None:
        """When reads of the source began to fail, if they still do."""
        return self.registry.source_health.failing_since

    def run(self, once: bool, show: Callable[["Monitor"], None]) -> None:
        """Run until it is told to stop or to reload, until its input ends, or with `once` until it has caught up."""
        with suppress(Stop):
            while True:
                self.step(once)
                self.serve_requests()
                show(self)
                if self.is_done(once) or self.signals.wants_reload:
                    break
                with self.signals.waiting():
                    time.sleep(self._idle_seconds())
        fleet = self.registry.fleet
        if fleet.baselines.groups or fleet.groups:
            self.save_and_tell(whole=True)

    def step(self, once: bool = False) -> None:
        """Read and judge what is due, do a little of any refit, and save if there is reason to."""
        registry = self.registry
        baselines_before = registry.fleet.baselines
        if time.monotonic() >= self.due:
            self._read_or_back_off(once)

        if self.is_surveyed and self.failing_since is None:
            registry.refitter.begin_if_due(self.cursor or 0)
        has_refitted = registry.refitter.advance()

        has_learnt = registry.fleet.baselines is not baselines_before and not registry.refitter.is_busy
        if registry.notifier.notices or has_refitted or has_learnt or self._is_save_due():
            self.save_and_tell()

    def serve_requests(self) -> None:
        """Carry out the owner's answers. One changes how rows are judged, so no journal may reach back before it."""
        inbox.serve(self.registry, save=lambda: self.save_and_tell(whole=True))

    def is_done(self, once: bool) -> bool:
        """Whether the input has ended; or with `once`, whether all that it holds has been judged and learnt."""
        if isinstance(self.source, LogFile) and self.source.path is not None:
            return once and self.is_surveyed and self.source.is_at_end
        if isinstance(self.source, Piped):
            return self.source.is_finished
        has_caught_up = self.has_read and (isinstance(self.source, Feed) or self.due > time.monotonic())
        return once and has_caught_up and not self.registry.refitter.is_busy

    def save_and_tell(self, whole: bool = False) -> bool:
        """Write a checkpoint, or with `whole` a snapshot, and then post the notices. Returns whether it was written.

        In that order, a restart repeats no notice. But a full disk does not hold them back.
        """
        notifier = self.registry.notifier
        in_queues = [notice for queue in self.queues for notice in queue.pending()]
        undelivered = {notice.serial: notice for notice in (*in_queues, *notifier.notices)}
        try:
            self._checkpoints.save(self.cursor, [undelivered[serial] for serial in sorted(undelivered)], whole)
            self.is_saved = True
        except AmissError as error:
            if self.is_saved:
                log.warning(f"The state is not being saved, but watching goes on: {error}")
            self.is_saved = False
        self._save_due = time.monotonic() + (SAVE_SECONDS if self.is_saved else RETRY_SAVE_SECONDS)

        notices = notifier.take_notices()
        firing = [incident.snapshot() for incident in self.registry.open_incidents()]
        for queue in self.queues:
            queue.post([notice for notice in notices if queue.output.wants(notice)], firing)
        return self.is_saved

    def settled(self, now: float) -> float:
        """How far a store is to be read. A replay overrides this, and `read`."""
        return self.source.settled(now)

    def read(self, start: float, end: float) -> Reading:
        return self.source.read(start, end)

    def survey(self) -> None:
        """Look at a store's queries, follow any change to them, and learn from its past if nothing is known."""
        config = self.config
        fleet = self.registry.fleet
        now = time.time()
        since = self._judging_begins(now)
        start = since - config.history
        end = since
        if config.normal:
            start, end = (moment_in(moment, config.timezone, now) for moment in config.normal)

        if self.cursor:
            self._survey_queries(since - config.history, self.settled(now))
        else:
            self._survey_queries(start, min(end, now))
        had_columns = bool(fleet.schema.columns)
        self.registry.metrics.follow_file(now)

        settled = self.settled(now)  # asked only now, since the survey may have found how the source buckets its rows
        if not fleet.baselines.groups and (self.cursor is None or had_columns):
            log.info(f"Learning from {iso_second(start)} to {iso_second(end)}.")
            with fleet.all_or_nothing(), self.signals.waiting():  # so that the next try learns every group
                self.registry.learner.learn_history(start, min(end, settled), min(since, settled))
        self.cursor = self.cursor or min(since, settled)
        self.is_surveyed = True

    def _judging_begins(self, now: float) -> float:
        """Where the last run stopped; or else the file's `since`; or else the present."""
        if self.cursor:
            return self.cursor
        since = self.settled(now)
        if self.config.since is not None:
            since = moment_in(self.config.since, self.config.timezone, now)
        if self.cursor is None and since > now:
            raise Mismatch(f"since: {iso(since)} is in the future; give a time that has passed, or leave it out")
        return since

    def _survey_queries(self, start: float, end: float) -> None:
        with self.signals.waiting():
            problems = self.source.survey(start, end)
        for query, problem in problems.items():
            log.warning(f"{self._config_key(query)} {problem}")
        self.warnings = dict(problems)

    def _idle_seconds(self) -> float:
        """How long to sleep between two steps. A feed does its own waiting."""
        if isinstance(self.source, Feed) or self.registry.refitter.is_busy:
            return 0
        return min(POLL_SECONDS, max(0, self.due - time.monotonic()))

    def _is_save_due(self) -> bool:
        unsaved = self.registry.unsaved
        is_much_unsaved = len(unsaved.rows) > MAX_UNSAVED_FRAMES or unsaved.cells > checkpoint.MAX_CELLS
        return is_much_unsaved or time.monotonic() > self._save_due

    def _read_or_back_off(self, once: bool) -> None:
        """Read the source. At the start a wrong query stops the monitor; later, only rows that cannot suit it do."""
        try:
            if isinstance(self.source, Feed):
                self._read_feed(self.source)
            else:
                self._read_store()
        except AmissError as error:
            is_transient = isinstance(error, Unavailable) and not isinstance(error, Refused)
            if once:
                if is_transient and self.registry.fleet.groups:  # the next run must know how long this has lasted
                    self._fail(error)
                    self.save_and_tell()
                raise
            is_fatal = isinstance(error, Mismatch) or (not self.has_read and not is_transient)
            if is_fatal and not self.was_reloaded:
                raise
            self._fail(error)

    def _read_feed(self, feed: Feed) -> None:
        """Judge whatever rows have come, after a short wait for some."""
        registry = self.registry
        self.signals.raise_if_stopping()  # a signal must not cut into `take`, which would lose the rows that it holds
        if not self.is_surveyed:
            registry.metrics.follow_file(time.time())
            if isinstance(feed, LogFile) and not registry.fleet.baselines.groups:
                with self.signals.waiting():
                    registry.learner.learn_log(feed)
            self.is_surveyed = True
        if isinstance(feed, LogFile):
            feed.expect(registry.fleet.schema)

        frame = feed.take(POLL_SECONDS)
        if len(frame):
            feed.keep(frame)
            self._take(frame, until=feed.settled(time.time()))
            self._recover()
        if isinstance(feed, Piped):
            self.cursor = registry.clock.seconds
            has_caught_up = feed.is_finished or not len(frame)
            if self.cursor is not None and has_caught_up:
                registry.silences.sweep(self.cursor + feed.idle_seconds())

    def _read_store(self) -> None:
        """Judge one page, so that catching up on a long gap takes no more memory than keeping up."""
        if not self.is_surveyed:
            self.survey()
        assert self.cursor is not None
        settled = self.settled(time.time())
        end = min(settled, self.cursor + self.source.page)
        is_last_page = end == settled
        if self.cursor < end:
            frame, problems = self._take_page(self.cursor, end)
            if is_last_page and problems and not len(frame):  # nothing at all is being watched now
                query, problem = next(iter(problems.items()))
                self._fail(BadData(f"{self._config_key(query)} {problem}"))
                return
            self._recover()
        self.has_read = True
        if is_last_page:
            if self.failing_since is None:
                self.registry.silences.sweep(settled)
            self.due = time.monotonic() + self.config.step

    def _take_page(self, start: float, end: float) -> Reading:
        """Read and judge a page, and return what came of it. One whose rows cannot be converted is passed over."""
        with self.signals.waiting():
            reading = self.read(start, end)
        self._note_problems(reading.problems)
        try:
            self._take(reading.frame, until=end)
        except AmissError as error:
            if isinstance(error, Mismatch | Unavailable) or not self.registry.fleet.baselines.groups:
                raise
            self.cursor = end
            reading = Reading(reading.frame[:0], {SOURCE: f"gives rows that cannot be read: {error}"})
            self._note_problems(reading.problems)
        return reading

    def _take(self, frame: pd.DataFrame, until: float) -> None:
        """Judge a frame, which holds all the source's rows up to a time."""
        started = time.monotonic()
        judging.take(self.registry, frame)
        self.pass_seconds = time.monotonic() - started
        self.cursor = until
        self.has_read = True
        if self.warnings and len(frame):
            for column in frame:  # its query has now worked
                self.warnings.pop(self.source.query_of(column), None)

    def _note_problems(self, problems: dict[str, str]) -> None:
        """Keep the last read's problems, and log those of the queries that had none before."""
        query_gaps = self.registry.query_gaps
        for query in problems.keys() - query_gaps.problems.keys() - self.warnings.keys():
            log.warning(f"{self._config_key(query)} {problems[query]}")
        query_gaps.problems = problems

    def _config_key(self, query: str) -> str:
        """A query's key in the file, for a message."""
        if self.config.prometheus and query in self.config.prometheus.queries:
            return f"prometheus.queries.{query}"
        return query

    def _recover(self) -> None:
        self.registry.source_health.note_success()
        self._backoff = 0.0

    def _fail(self, error: AmissError) -> None:
        """Note a failed read, and put off the next. A feed is read again at once."""
        self.registry.source_health.note_failure(error)
        cap = max(MIN_BACKOFF_CAP, min(BACKOFF_INTERVALS * self.config.step, MAX_BACKOFF_CAP))
        self._backoff = min(2 * self._backoff + FIRST_BACKOFF, cap)
        self.due = 0 if isinstance(self.source, Feed) else time.monotonic() + self._backoff
