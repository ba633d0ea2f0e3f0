"""What the monitor says of itself: a line on its terminal, and a page in its folder for `amiss status`."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from amiss.core.formatting import counted, duration, harmless, listing
from amiss.core.storage import atomic
from amiss.errors import AmissError
from amiss.monitor import checkpoint
from amiss.monitor.groups.registry import WHOLE_BASELINE
from amiss.monitor.loop import Monitor
from amiss.monitor.notices import described, iso
from amiss.schema.batch import title_of

PAGE, PAGE_TYPE = "status.txt", atomic.FileType("status", lambda _: True, private=True)
MAX_RECENT = 5


def line(monitor: Monitor, with_times: bool = True) -> str:
    """Without its times, it changes only when something has happened."""
    registry, config, learners, parts = monitor.registry, monitor.config, monitor.registry.learners(), []
    if judged := len(registry.groups) - len(learners):
        parts.append(f"watching {counted(judged, 'group')}" if config.by else "watching")
    if learners:
        left = max(each.first + config.learning_time - each.latest for each in learners)
        who = f" {counted(len(learners), 'group')}" if config.by else ""
        parts.append(f"learning{who}" + (f" for another {duration(max(left, config.step))}" if with_times else ""))
    parts.append(counted(len(registry.open_incidents()), "open incident") if parts else "waiting for rows")
    if monitor.failing_since is not None:
        parts.append("the source is failing")
    if not monitor.is_saved:
        parts.append("the state is not saved")
    latest = max((each.latest for each in registry.groups.values()), default=-math.inf)
    return "; ".join(parts) + (f"; last row {iso(latest // 1)}" if with_times and math.isfinite(latest) else "")


def health(monitor: Monitor) -> dict[str, tuple[str, float]]:
    """For the exporter: each metric's help text and value."""
    return {
        "source_up": ("Whether the last read worked", monitor.failing_since is None),
        "state_saved": ("Whether the last checkpoint worked", monitor.is_saved),
        "read_until_seconds": ("The time up to which the source has been read", monitor.cursor or math.nan),
        "pass_seconds": ("How long the last rows took to judge", monitor.pass_seconds),
        "queries_failing": ("Queries that give nothing to judge", len(_failing_queries(monitor))),
    }


def write(monitor: Monitor) -> None:
    with suppress(AmissError), atomic.replacing(monitor.config.folder / PAGE, PAGE_TYPE) as handle:
        handle.write("".join(harmless(each) + "\n" for each in _page(monitor)).encode(errors="replace"))


def read(folder: Path) -> tuple[bool, list[str]]:
    """Whether a monitor runs on the folder, and what it last wrote there."""
    is_running = folder.is_dir() and checkpoint.is_held(folder)
    try:
        age, lines = time.time() - (folder / PAGE).stat().st_mtime, (folder / PAGE).read_text("utf-8").splitlines()
    except FileNotFoundError:
        if is_running:
            return True, ["The monitor is running, and still learning from the source's past."]
        raise AmissError(f"no monitor has run on {folder}; start one with amiss watch, or name its file") from None
    except OSError as error:
        raise AmissError(
            f"cannot read the state in {folder}: {error.strerror}; run this as the monitor's user"
        ) from None
    verb = "is running" if is_running else "is NOT running"
    return is_running, [f"The monitor {verb}. As of {duration(max(age, 0))} ago:", *lines]


def problems(monitor: Monitor) -> Iterator[str]:
    """What keeps the monitor from judging, saving or telling."""
    if monitor.failing_since is not None:
        yield f"The source has been failing since {iso(monitor.failing_since // 1)}."
    if not monitor.is_saved:
        yield "The state is not being saved."
    for name, problem in _failing_queries(monitor).items():
        yield f"{name} {problem}"
    for queue in monitor.queues:
        if queue.failure:
            yield f"The output {queue.output.name} is failing: {queue.failure}"


def _failing_queries(monitor: Monitor) -> dict[str, str]:
    lapses = monitor.registry.books.lapses
    told = {query: f"gives no value since {iso(each.since)}" for query, each in lapses.items() if each.incident}
    return told | monitor.warnings | monitor.registry.problems


def _page(monitor: Monitor) -> Iterator[str]:
    registry, config, books = monitor.registry, monitor.config, monitor.registry.books
    yield line(monitor)
    yield f"state: {config.folder}"
    yield f"budget: {config.budget} for each group"
    yield f"metrics: {listing((each.name for each in registry.schema.columns), 30) or 'none yet'}"
    groups = registry.groups.values()
    named = {
        "judged": [each for key, each in registry.groups.items() if key in registry.baselines.by_key],
        "learning": registry.learners(),
        "judged from a short history, and learnt again as that grows": [
            each for each in groups if WHOLE_BASELINE in each.lessons
        ],
        "without rows since before the start": [each for each in groups if each.was_absent],
    }
    for title, own in named.items() if config.by else ():
        if own:
            yield f"{title}: {listing((title_of(each.name) for each in own), 20)}"
    for name, problem in _failing_queries(monitor).items():
        yield f"problem: {name} {problem}"
    for answer in books.answers:
        yield f"answer {answer.number}: {answer.text()}"
    for queue in monitor.queues:
        counts = f"{len(queue.waiting):,} waiting, {queue.dropped:,} lost"
        yield f"output {queue.output.name}: {f'FAILING: {queue.failure}' if queue.failure else 'ok'}; {counts}"
    for incident in registry.open_incidents():
        yield f"open: {described(incident.replace(start=incident.start // 1), is_open=True)} ({incident.level})"
    for incident in books.recent[-MAX_RECENT:]:
        yield f"resolved: {described(incident.replace(start=incident.start // 1), is_open=False)}"
