"""Build a monitor from its configuration, and run it for `amiss watch` or `amiss accept`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from amiss._utils.extras import require
from amiss.errors import AmissError, log
from amiss.monitor import accepting, checkpoint
from amiss.monitor.config import Config, is_postgres, secret, service
from amiss.monitor.loop import Monitor
from amiss.monitor.outputs import outputs_of
from amiss.monitor.sources.history import History
from amiss.monitor.sources.host import Host
from amiss.monitor.sources.prometheus import Prometheus
from amiss.monitor.sources.sql import Postgres, Sqlite
from amiss.monitor.sources.stdin import StandardInput

DRAIN_SECONDS = 5.0  # for the outputs to deliver what waits, at shutdown
STATUS_SECONDS = 10  # between updates of the status while nothing changes


def source_of(config: Config) -> History:
    by = tuple(config.by)
    if (server := config.prometheus) is not None:
        return Prometheus(service("prometheus", server.url, server), server.queries, by, config.step, server.delay)
    if (store := config.sql) is not None:
        common = store.query, config.time, by, config.timezone, config.step, store.delay, store.timeout
        if not is_postgres(url := store.url or secret("sql.url_env", store.url_env) or ""):
            if "://" in url:
                raise AmissError("sql.url_env must hold a postgresql:// address, or the path of an SQLite file")
            return Sqlite(*common, Path(url))
        require("psycopg", "sql")
        return Postgres(*common, url, secret("sql.password_env", store.password_env))
    return Host(config) if config.is_host else StandardInput(config)


@contextmanager
def _started(config: Config, say: Callable[[str], None]) -> Iterator[Monitor]:
    """Yield a monitor while its state folder is locked. Afterwards, drain its delivery queues."""
    source, outputs = source_of(config), outputs_of(config, tuple(config.by), say)
    with checkpoint.held(config.folder):
        monitor = Monitor(config, source, outputs)
        try:
            yield monitor
        finally:
            deadline = time.monotonic() + DRAIN_SECONDS
            for queue in monitor.queues:
                queue.finish(deadline)


def watch(config: Config, once: bool, say: Callable[[str], None], show_status: Callable[[str, str], None]) -> None:
    """Run the monitor until it is stopped, or with `once` until it has caught up.

    `say` prints a notice. `show_status` gets the status line, with its times and without them.
    """
    with ExitStack() as stack:
        monitor = stack.enter_context(_started(config, say))
        collector = None
        if config.exporter and not once:
            from amiss.monitor import exporter  # loads prometheus_client

            collector = stack.enter_context(exporter.serving(config.exporter))
        shown: object = None

        def show(monitor: Monitor) -> None:
            nonlocal shown
            progress = monitor.cursor, monitor.registry.serial, monitor.failing_since, monitor.is_saved
            if shown == (current := (progress, time.time() // STATUS_SECONDS)):
                return
            shown = current
            show_status(monitor.status(), monitor.status(with_times=False))
            if collector is not None:
                collector.publish(monitor.registry, monitor.queues, monitor.health())

        log.info(f"{'Watching this machine. ' if config.is_host else ''}The state is in {config.folder}.")
        monitor.run(once, show)
    if not monitor.is_saved:
        raise AmissError(f"the state in {config.folder} could not be saved; free its disk")


def accept(config: Config, group: list[str], start: float, end: float, say: Callable[[str], None]) -> str:
    """Have a group's rows in a range of time learnt as normal, and return the monitor's reply.

    If no monitor runs, one is started for this request alone.
    """
    if len(group) != len(config.by):
        raise AmissError(
            f"name the group by its {', '.join(config.by)}" if config.by else "this monitor has no groups; drop --group"
        )
    answer = accepting.ask(config.folder, group, start, end)
    if not checkpoint.is_held(config.folder):
        with ExitStack() as stack:
            stack.callback(answer.with_suffix(".request").unlink, missing_ok=True)
            monitor = stack.enter_context(_started(config, say))
            accepting.serve(monitor.registry, monitor.hand_on)
    return accepting.wait(answer, 120)
