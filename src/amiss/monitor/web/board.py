"""What the live page shows. The monitor publishes it whole, so that no request reads the monitor's own state."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from amiss.alerting.tracker import Incident
from amiss.engine.result import Result
from amiss.errors import AmissError, log
from amiss.monitor import status
from amiss.monitor.answers import Answer
from amiss.monitor.config import Config
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.loop import Monitor
from amiss.monitor.web.last_day import Day, LastDay
from amiss.schema.batch import Key
from amiss.schema.schema import Schema

BACKFILL_SECONDS = 0.2  # of each pause between reads

GroupState = Literal["amiss", "silent", "learning", "absent", "fine"]  # in the order in which they are listed


class GroupView(NamedTuple):
    name: Key
    state: GroupState
    latest: float  # the time of its last row
    day: Day | None


@dataclass(frozen=True)
class Board:
    config: Config
    schema: Schema
    edition: str  # changes with all else
    line: str  # as `status` begins
    problems: list[str]
    groups: dict[Key, GroupView]
    open: list[Incident]
    past: list[Incident]  # the latest first
    answers: list[Answer]

    def incident(self, name: str) -> Incident | None:
        return next((each for each in (*self.open, *self.past) if each.name == name), None)

    def group(self, name: Key) -> GroupView | None:
        return self.groups.get(self.schema.key_of(name))

    def answers_to(self, incident: Incident) -> list[Answer]:
        return [each for each in self.answers if each.incident == incident.name]


class Publisher:
    """Its methods run in the monitor's thread, but for `wait`. `board` is None until the monitor has begun."""

    def __init__(self, registry: GroupRegistry) -> None:
        self.board: Board | None = None
        self._last_day = LastDay()
        self._backfill: Iterator[None] | None = None
        self._published = threading.Condition()
        self._news: object = None
        self._results: list[Result] = []  # filed only after their notices have gone out
        registry.observe(self._results.append)

    def publish(self, monitor: Monitor) -> None:
        registry = monitor.registry
        while self._results:
            self._last_day.add(self._results.pop(0))
        is_backfilled = self._advance_backfill(monitor)
        problems = list(status.problems(monitor))
        news = monitor.cursor, registry.books.serial, list(registry.books.answers), problems, is_backfilled
        if news != self._news or self.board is None:
            self._news = news
            self._last_day.keep_only(registry.groups)
            self.board = self._board_of(monitor, problems)
        with self._published:
            self._published.notify_all()

    def wait(self, seconds: float) -> None:
        """Until the monitor has next published."""
        with self._published:
            self._published.wait(seconds)

    def _advance_backfill(self, monitor: Monitor) -> bool:
        """Once the monitor has caught up, draw the day before it began. Returns whether that is done."""
        if self._backfill is None:
            if monitor.cursor is None or not monitor.is_surveyed:
                return False
            self._backfill = self._last_day.backfill(monitor.registry, monitor.cursor)
        deadline = time.monotonic() + BACKFILL_SECONDS
        try:
            while time.monotonic() < deadline and (monitor.due > time.monotonic() or not monitor.config.has_history):
                next(self._backfill)
        except StopIteration:
            return True
        except AmissError as error:
            log.warning(f"The page's charts lack the time before the monitor began: {error}")
        return False

    def _board_of(self, monitor: Monitor, problems: list[str]) -> Board:
        registry = monitor.registry
        incidents = [each.snapshot() for each in registry.open_incidents()]
        amiss = {each.group for each in incidents}
        groups = {}
        for key, group in registry.groups.items():
            state: GroupState = "fine"
            if group.silence is not None:
                state = "silent"
            elif key not in registry.baselines.by_key:
                state = "learning"
            elif group.name in amiss or registry.baselines.by_key[key].name in amiss:
                state = "amiss"
            elif group.was_absent:
                state = "absent"
            groups[key] = GroupView(group.name, state, group.latest, self._last_day.days.get(key))
        return Board(
            config=monitor.config,
            schema=registry.schema,
            edition=str(time.time_ns()),
            line=status.line(monitor),
            problems=problems,
            groups=groups,
            open=incidents,
            past=registry.books.recent[::-1],
            answers=list(registry.books.answers),
        )
