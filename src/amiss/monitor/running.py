"""Build a monitor from its configuration, and run it for `amiss watch` or to answer it."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from amiss.core.storage import atomic
from amiss.errors import AmissError, log
from amiss.monitor import checkpoint, inbox, status
from amiss.monitor.config import Access, Config, SqlSection, default_folder
from amiss.monitor.config_file import is_postgres, secret, service
from amiss.monitor.groups.answering import Request
from amiss.monitor.http import Unavailable
from amiss.monitor.loop import Monitor
from amiss.monitor.outputs.destinations import outputs_of
from amiss.monitor.signals import Signals
from amiss.monitor.sources import discovery
from amiss.monitor.sources.feeds import Feed
from amiss.monitor.sources.history import History
from amiss.monitor.sources.host import Host
from amiss.monitor.sources.log_file import LogFile
from amiss.monitor.sources.postgres import Postgres
from amiss.monitor.sources.prometheus import Prometheus
from amiss.monitor.sources.prometheus_api import Api
from amiss.monitor.sources.sqlite import Sqlite
from amiss.monitor.sources.stdin import StandardInput

if TYPE_CHECKING:
    from amiss.monitor.outputs.exporter import SnapshotCollector
    from amiss.monitor.web.board import Publisher

DRAIN_SECONDS = 5.0  # for the outputs to deliver what waits, at shutdown
STATUS_SECONDS = 10  # between updates of the status while nothing changes
NEW_FILE = atomic.FileType("empty file", lambda _: False)  # none is replaced, since one that is there may be edited
FIXED_SETTINGS = "folder", "by", "is_host", "has_history", "log"  # which a reload cannot change

Say = Callable[[str], None]  # prints a notice
ShowStatus = Callable[[str, str], None]  # gets the status line, with its times and without them


class Invocation(NamedTuple):
    """How the command was called. It stays the same when the file is reloaded."""

    signals: Signals
    once: bool
    say: Say
    show_status: ShowStatus


class StatusDisplay:
    """Keeps all that shows a monitor's status up to date: its status file, the terminal, `/metrics` and the page."""

    def __init__(self, show_status: ShowStatus) -> None:
        self.collector: SnapshotCollector | None = None
        self.publisher: Publisher | None = None
        self._show_status = show_status
        self._shown_state: object = None
        self._shown_cursor: float | None = None

    def update(self, monitor: Monitor) -> None:
        """Show what has changed. New rows alone do not rewrite the status file, which would be a write for each."""
        registry = monitor.registry
        state = (
            registry.notifier.serial,
            list(registry.answer_log.answers),
            monitor.failing_since,
            monitor.is_saved,
            [queue.failure for queue in monitor.queues],
            time.time() // STATUS_SECONDS,
        )
        has_changed = state != self._shown_state
        if has_changed:
            status.write(monitor)
        if has_changed or monitor.cursor != self._shown_cursor:
            self._show_status(status.line(monitor), status.line(monitor, with_times=False))
            if self.collector is not None:
                self.collector.publish(registry.fleet, monitor.queues, status.health(monitor))
        self._shown_state = state
        self._shown_cursor = monitor.cursor
        if self.publisher is not None:
            self.publisher.publish(monitor)


def source_of(config: Config) -> History:
    """The source that a file names; or this machine, if it names none."""
    if config.prometheus is not None:
        api = Api(service("prometheus", config.prometheus.url, config.prometheus))
        return Prometheus(api, config.prometheus, tuple(config.by), config.step)
    if config.sql is not None:
        return _database_of(config, config.sql)
    if config.log is not None:
        return LogFile(config, config.log, has_state=(config.folder / checkpoint.STATE).exists())
    return Host(config) if config.is_host else StandardInput(config)


def _database_of(config: Config, section: SqlSection) -> History:
    url = section.url or secret("sql.url_env", section.url_env) or ""
    if is_postgres(url):
        return Postgres(config, section, url, secret("sql.password_env", section.password_env))
    if "://" in url:
        raise AmissError("sql.url_env must hold a postgresql:// address, or the path of an SQLite file")
    return Sqlite(config, section, Path(url))


def file_for(url: str) -> Path:
    """Where the monitor that was started with this Prometheus alone keeps its file, in its state folder."""
    return default_folder("prometheus", url.rstrip("/").encode()) / "watch.toml"


def discover(url: str, access: Access, path: Path | None, say: Say) -> None:
    """Write a file for what a Prometheus holds: at `path`, or else in the state folder that is then its own."""
    if path is not None:
        atomic.check_destination(path, NEW_FILE)
    try:
        discovered = discovery.discover(url, access)
    except Unavailable as error:
        if error.status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise
        raise AmissError(f"{error}; give --bearer-token-env, or --user with --password-env") from None
    text = discovered.file
    if path is None:
        path = file_for(url)
        checkpoint.make_folder(path.parent)
        text = text.replace("\nby =", '\nstate = "."\nby =', 1)
    with atomic.replacing(path, NEW_FILE) as handle:
        handle.write(text.encode())
    for line in discovered.summary:
        say(line)


def watch(load: Callable[[], Config], once: bool, say: Say, show_status: ShowStatus) -> None:
    """Run the monitor until it is stopped, or with `once` until it has caught up. On SIGHUP it calls `load` again."""
    signals = Signals()
    with signals.catching_reloads():  # from before the file is read, so that no edit is missed
        _watch(load, Invocation(signals, once, say, show_status))


def _watch(load: Callable[[], Config], invocation: Invocation) -> None:
    signals, once, say, show_status = invocation
    config = load()
    source = source_of(config)
    # Name every mistake before the folder is made.
    _check_page(config, once)
    outputs_of(config, say, once)
    with checkpoint.held(config.folder), signals.catching_stops(), closing(source), ExitStack() as running:
        subject = "Watching this machine. " if config.is_host else ""
        log.info(f"{subject}The state is in {config.folder}.")
        monitor, display = running.enter_context(_started(config, source, invocation))
        while True:
            monitor.run(once, display.update)
            if not signals.wants_reload or signals.is_stopping or monitor.is_done(once):
                break
            signals.wants_reload = False
            try:
                new_config, new_source = _reloaded(load, monitor, say)
                running.close()
                try:
                    monitor, display = running.enter_context(_started(new_config, new_source, invocation))
                    log.info("Reloaded the file.")
                except AmissError:  # the old one has been stopped, and is started again
                    monitor, display = running.enter_context(_started(monitor.config, monitor.source, invocation))
                    raise
            except AmissError as error:
                log.warning(f"The file is not reloaded, and watching goes on as it was: {error}")
            monitor.was_reloaded = True
        if once:  # show the line with its times, since how far it has come is worth knowing too
            show_status(status.line(monitor), status.line(monitor))
    if not monitor.is_saved:
        raise AmissError(f"the state in {config.folder} could not be saved; free its disk")


def answer(config: Config, request: Request, say: Say) -> str:
    """Have the monitor carry out a request, and return its reply. If none runs, one is started for this alone."""
    reply = inbox.ask(config.folder, request)
    if not checkpoint.is_held(config.folder):
        with ExitStack() as stack:
            stack.callback(reply.with_suffix(".request").unlink, missing_ok=True)
            stack.enter_context(checkpoint.held(config.folder))
            invocation = Invocation(Signals(), once=True, say=say, show_status=lambda *_: None)
            monitor, _ = stack.enter_context(_started(config, source_of(config), invocation))
            monitor.source.survey(time.time() - config.history, time.time())
            monitor.serve_requests()
    return inbox.wait(reply)


def _check_page(config: Config, once: bool) -> None:
    """Refuse a page that would be open to others."""
    if config.web and not once:
        from amiss.monitor.web.guard import Guard

        Guard(config.web)


def _reloaded(load: Callable[[], Config], monitor: Monitor, say: Say) -> tuple[Config, History]:
    """The new file and its source. It raises if the monitor cannot go over to them."""
    config = load()
    if any(getattr(config, name) != getattr(monitor.config, name) for name in FIXED_SETTINGS):
        raise AmissError("`state`, `by` or the kind of source has changed, which takes a restart")
    if not monitor.is_saved:
        raise AmissError("the state could not be saved; free its disk")
    outputs_of(config, say, False)
    _check_page(config, once=False)
    if isinstance(monitor.source, Feed):  # it may hold rows that it has not yet given
        monitor.source.config = config
        return config, monitor.source
    source = source_of(config)
    source.remembered = dict(monitor.source.remembered)
    source.survey(time.time() - config.history, time.time())  # a wrong query shows here
    return config, source


@contextmanager
def _started(config: Config, source: History, invocation: Invocation) -> Iterator[tuple[Monitor, StatusDisplay]]:
    """Start a monitor and its servers, and yield it with its display. Afterwards, drain its delivery queues."""
    signals, once, say, show_status = invocation
    display = StatusDisplay(show_status)
    with ExitStack() as servers:
        if config.exporter and not once:
            from amiss.monitor.outputs import exporter  # loads prometheus_client

            display.collector = servers.enter_context(exporter.serving(config.exporter))
        monitor = Monitor(config, source, outputs_of(config, say, once), signals)
        try:
            if config.web and not once:
                from amiss.monitor.web import server  # loads the web server, and what draws charts

                display.publisher = servers.enter_context(server.serving(config.web, monitor.registry.fleet))
            yield monitor, display
        finally:
            deadline = time.monotonic() + DRAIN_SECONDS
            for queue in monitor.queues:
                queue.finish(deadline)
            if monitor.registry.fleet.groups:
                status.write(monitor)
