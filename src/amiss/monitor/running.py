"""Start a monitor, to watch or to accept a range of time."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from amiss.errors import AmissError, log
from amiss.monitor import accepting, checkpoint
from amiss.monitor.config import Config
from amiss.monitor.loop import Monitor
from amiss.monitor.outputs import outputs_of
from amiss.monitor.sources.feeds import source_of

LAST_DELIVERIES = 5.0


@contextmanager
def started(config: Config, say: Callable[[str], None]) -> Iterator[Monitor]:
    """A monitor that holds its state folder. When it is done, its outputs get a moment to finish."""
    source, outputs = source_of(config), outputs_of(config, tuple(config.by), say)
    with checkpoint.held(config.folder):
        monitor = Monitor(config, source, outputs)
        try:
            yield monitor
        finally:
            deadline = time.monotonic() + LAST_DELIVERIES
            for courier in monitor.queues:
                courier.finish(deadline)


def watch(config: Config, once: bool, say: Callable[[str], None], show_status: Callable[[str, str], None]) -> None:
    with ExitStack() as stack:
        monitor = stack.enter_context(started(config, say))
        collector = None
        if config.exporter and not once:
            from amiss.monitor import exporter  # loads prometheus_client

            collector = stack.enter_context(exporter.serving(config.exporter))
        shown: object = None

        def show(monitor: Monitor) -> None:
            nonlocal shown
            if shown == (
                moment := (
                    monitor.cursor,
                    monitor.registry.serial,
                    monitor.failing_since,
                    monitor.is_saved,
                    time.time() // 10,
                )
            ):
                return
            shown = moment
            show_status(monitor.status(), monitor.status(with_times=False))
            if collector is not None:
                collector.publish(monitor.registry, monitor.queues, monitor.health())

        log.info(f"{'Watching this machine. ' * config.is_host}The state is in {config.folder}.")
        monitor.run(once, show)
    if not monitor.is_saved:
        raise AmissError(f"the state in {config.folder} could not be saved; free its disk")


def accept(config: Config, group: list[str], start: float, end: float, say: Callable[[str], None]) -> str:
    """Ask the running monitor; or, if none runs, do it for the next."""
    if len(group) != len(config.by):
        raise AmissError(
            f"name the group by its {', '.join(config.by)}" if config.by else "this monitor has no groups; drop --group"
        )
    answer = accepting.ask(config.folder, group, start, end)
    if not checkpoint.is_held(config.folder):
        with ExitStack() as stack:
            stack.callback(answer.with_suffix(".request").unlink, missing_ok=True)
            monitor = stack.enter_context(started(config, say))
            accepting.serve(monitor.registry, monitor.hand_on)
    return accepting.wait(answer, 120)
