"""Build a monitor from its configuration, and run it for `amiss watch` or to answer it."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from amiss.core.storage import atomic
from amiss.errors import AmissError, log
from amiss.monitor import checkpoint, inbox, status
from amiss.monitor.config import Access, Config, default_folder
from amiss.monitor.config_file import is_postgres, secret, service
from amiss.monitor.groups.answering import Request
from amiss.monitor.http import Unavailable
from amiss.monitor.loop import Monitor, Signals
from amiss.monitor.outputs.destinations import outputs_of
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

DRAIN_SECONDS = 5.0  # for the outputs to deliver what waits, at shutdown
STATUS_SECONDS = 10  # between updates of the status while nothing changes
NEW_FILE = atomic.FileType("empty file", lambda _: False)  # one that is there may have been edited

Say = Callable[[str], None]
ShowStatus = Callable[[str, str], None]


def source_of(config: Config) -> History:
    if (server := config.prometheus) is not None:
        return Prometheus(Api(service("prometheus", server.url, server)), server, tuple(config.by), config.step)
    if (store := config.sql) is not None:
        if is_postgres(url := store.url or secret("sql.url_env", store.url_env) or ""):
            return Postgres(config, store, url, secret("sql.password_env", store.password_env))
        if "://" in url:
            raise AmissError("sql.url_env must hold a postgresql:// address, or the path of an SQLite file")
        return Sqlite(config, store, Path(url))
    if config.log is not None:
        return LogFile(config, config.log, has_state=(config.folder / checkpoint.STATE).exists())
    return Host(config) if config.is_host else StandardInput(config)


def file_for(url: str) -> Path:
    """Where the monitor that was started with this Prometheus alone keeps its file, in its state folder."""
    return default_folder("prometheus", url.rstrip("/").encode()) / "watch.toml"


def discover(url: str, access: Access, path: Path | None, say: Say) -> None:
    """Write a file for what a Prometheus holds: at `path`, or else in the state folder that is then its own."""
    if path is not None:
        atomic.check_destination(path, NEW_FILE)
    try:
        found = discovery.discover(url, access)
    except Unavailable as error:
        if error.status not in (401, 403):
            raise
        raise AmissError(f"{error}; give --bearer-token-env, or --user with --password-env") from None
    if path is None:
        checkpoint.make_folder(file_for(url).parent)
    with atomic.replacing(path or file_for(url), NEW_FILE) as handle:
        handle.write((found.file if path else found.file.replace("\nby =", '\nstate = "."\nby =', 1)).encode())
    for line in found.summary:
        say(line)


def watch(load: Callable[[], Config], once: bool, say: Say, show_status: ShowStatus) -> None:
    """Run the monitor until it is stopped, or with `once` until it has caught up. SIGHUP has it `load` its file again.

    `say` prints a notice. `show_status` gets the status line, with its times and without them.
    """
    signals = Signals()
    with signals.catching_reloads():  # from before the file is read, so that no edit is missed
        _watch(load, signals, once, say, show_status)


def _watch(load: Callable[[], Config], signals: Signals, once: bool, say: Say, show_status: ShowStatus) -> None:
    config = load()
    source = source_of(config)
    _check_page(config, once)
    outputs_of(config, say, once)  # every mistake is named before the folder is made
    with checkpoint.held(config.folder), signals.catching_stops(), closing(source), ExitStack() as running:
        log.info(f"{'Watching this machine. ' if config.is_host else ''}The state is in {config.folder}.")
        monitor, show = running.enter_context(_started(config, source, signals, say, once, show_status))
        while True:
            monitor.run(once, show)
            if not signals.wants_reload or signals.is_stopping or monitor.is_done(once):
                break
            signals.wants_reload = False
            try:
                new = _reloaded(load, monitor, say)
                running.close()
                try:
                    monitor, show = running.enter_context(_started(*new, signals, say, once, show_status))
                    log.info("Reloaded the file.")
                except AmissError:
                    old = monitor.config, monitor.source
                    monitor, show = running.enter_context(_started(*old, signals, say, once, show_status))
                    raise
            except AmissError as error:
                log.warning(f"The file is not reloaded, and watching goes on as it was: {error}")
            monitor.was_reloaded = True
        if once:  # how far it has come is news too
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
            monitor, _ = stack.enter_context(_started(config, source_of(config), Signals(), say, True, lambda *_: None))
            monitor.source.survey(time.time() - config.history, time.time())
            monitor.serve_requests()
    return inbox.wait(reply, 120)


def _check_page(config: Config, once: bool) -> None:
    """Refuse a page that would be open to others."""
    if config.web and not once:
        from amiss.monitor.web.guard import Guard

        Guard(config.web)


def _reloaded(load: Callable[[], Config], monitor: Monitor, say: Say) -> tuple[Config, History]:
    """The new file and its source, if the monitor can go over to them."""
    old, new = monitor.config, load()
    if any(getattr(new, key) != getattr(old, key) for key in ("folder", "by", "is_host", "has_history", "log")):
        raise AmissError("`state`, `by` or the kind of source has changed, which takes a restart")
    if not monitor.is_saved:
        raise AmissError("the state could not be saved; free its disk")
    outputs_of(new, say, False)
    _check_page(new, False)
    if isinstance(monitor.source, Feed):  # it may hold rows that it has not yet given
        monitor.source.config = new
        return new, monitor.source
    source = source_of(new)
    source.remembered = dict(monitor.source.remembered)
    source.survey(time.time() - new.history, time.time())  # a wrong query shows here
    return new, source


@contextmanager
def _started(
    config: Config, source: History, signals: Signals, say: Say, once: bool, show_status: ShowStatus
) -> Iterator[tuple[Monitor, Callable[[Monitor], None]]]:
    """Yield a monitor, and what shows its status everywhere. Afterwards, drain its delivery queues."""
    with ExitStack() as stack:
        collector = publisher = shown = None
        if config.exporter and not once:
            from amiss.monitor.outputs import exporter  # loads prometheus_client

            collector = stack.enter_context(exporter.serving(config.exporter))

        def show(monitor: Monitor) -> None:
            nonlocal shown
            books, failures = monitor.registry.books, [queue.failure for queue in monitor.queues]
            news = books.serial, list(books.answers), monitor.failing_since, monitor.is_saved, failures
            current = monitor.cursor, (news, time.time() // STATUS_SECONDS)
            if shown is None or shown[1] != current[1]:
                status.write(monitor)
            if shown != current:
                show_status(status.line(monitor), status.line(monitor, with_times=False))
                if collector is not None:
                    collector.publish(monitor.registry, monitor.queues, status.health(monitor))
            shown = current
            if publisher is not None:
                publisher.publish(monitor)

        monitor = Monitor(config, source, outputs_of(config, say, once), signals)
        try:
            if config.web and not once:
                from amiss.monitor.web import server  # loads the web server, and what draws charts

                publisher = stack.enter_context(server.serving(config.web, monitor.registry))
            yield monitor, show
        finally:
            deadline = time.monotonic() + DRAIN_SECONDS
            for queue in monitor.queues:
                queue.finish(deadline)
            if monitor.registry.groups:
                status.write(monitor)
