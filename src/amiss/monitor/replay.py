"""Take the monitor's own code through a source's past, to see what it would have told. Nothing is told, or saved."""

import copy
import functools
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import pandas as pd
from msgspec.structs import replace

from amiss.alerting import budget
from amiss.alerting.tracker import Incident
from amiss.engine.result import Result
from amiss.errors import AmissError, log
from amiss.io.write import PAGE_COLUMNS
from amiss.monitor import checkpoint
from amiss.monitor.answers import Answer
from amiss.monitor.config import Config
from amiss.monitor.groups import accepting
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.loop import Monitor, Signals
from amiss.monitor.notices import LIMIT, SILENT, Notice, iso
from amiss.monitor.running import source_of
from amiss.monitor.sources.history import History, Reading
from amiss.reporting.curves import Curves
from amiss.reporting.excerpt import MAX_INCIDENTS

BUDGETS = "1/year", "1/month", "1/week", "1/day"


@dataclass
class Paged:
    """An incident that would have been told."""

    name: str
    told: float  # the time of the row at which it was
    incident: Incident  # as it last was
    is_open: bool = True


@dataclass
class Replay:
    config: Config
    start: float
    end: float
    registry: GroupRegistry  # as it is at the end
    pages: list[Paged]  # in the order of their starts
    counts: dict[str, int]  # of the pages at each budget
    answers: int  # that were followed
    curves: Curves | None = None  # for a report

    def frame(self) -> pd.DataFrame:
        """A row for each page."""
        by = [f"input_{name}" if name in ("incident", *PAGE_COLUMNS) else name for name in self.config.by]
        rows = []
        for page in self.pages:
            incident = page.incident
            group = incident.group or [None] * len(by)
            times = iso(incident.start), iso(page.told), None if page.is_open else iso(incident.end)
            rows.append(
                [page.name, *group, *times, incident.level, incident.severity, incident.told_as, incident.told_reason]
            )
        return pd.DataFrame(rows, columns=["incident", *by, *PAGE_COLUMNS])


class Rehearsal(Monitor):
    """A monitor that stops at a time in the past, and keeps its notices."""

    def __init__(self, config: Config, source: History, end: float, read: Callable[[float, float], Reading]) -> None:
        super().__init__(config, source, [], Signals())
        self.end = end
        self.told: list[Notice] = []
        self._read = read

    @property
    def is_finished(self) -> bool:
        return self.is_done(once=True) or self.failing_since is not None

    def settled(self, now: float) -> float:
        return min(self.end, super().settled(now))

    def read(self, start: float, end: float) -> Reading:
        return self._read(start, end)

    def save_and_tell(self, whole: bool = False) -> bool:
        self.told += self.registry.notices
        self.registry.notices = []
        self.registry.unsaved = []
        return True

    def with_budget(self, other: str) -> "Rehearsal":
        """One that has learnt the same. Call it before any row is judged."""
        twin = Rehearsal(replace(self.config, budget=other), self.source, self.end, self._read)
        twin.registry.checker.baselines = self.registry.baselines
        twin.registry.groups = copy.deepcopy(self.registry.groups)
        twin.registry.books = copy.deepcopy(self.registry.books)
        twin.cursor = self.cursor
        twin.is_surveyed = True
        twin.warnings = dict(self.warnings)
        return twin

    def pages(self) -> list[Paged]:
        """One for each time that an incident was opened."""
        pages: list[Paged] = []
        openings: list[Incident] = []
        latest: dict[str, Paged] = {}
        for notice in self.told:
            incident = notice.incident
            if notice.is_outage:
                continue
            if notice.event == "opened":
                latest[incident.name] = Paged(incident.name, incident.end, incident)
                openings.append(incident)
                pages.append(latest[incident.name])
            latest[incident.name].incident = incident
            latest[incident.name].is_open = notice.event != "resolved"
        for incident in self.registry.open_incidents():
            latest[incident.name].incident = incident
        for page, opening in zip(pages, openings, strict=True):
            if opening.topic == LIMIT:  # what it foretold then
                page.incident = page.incident.replace(causes=opening.causes)
        return sorted(pages, key=lambda each: each.incident.start)


@dataclass
class Drawing:
    """Keeps the curves of a rehearsal, for as long as its metrics stay those that it began with."""

    curves: Curves | None = None
    names: list[str] = field(default_factory=list)
    incidents: dict[int, Incident] = field(default_factory=dict)

    def __call__(self, result: Result) -> None:
        columns = result.baselines.schema.columns
        if self.curves is None and result.batch.groups:
            self.curves = Curves(columns, len(result.baselines.groups))
            self.names = [each.name for each in columns]
        self.incidents |= result.incidents
        if self.curves is not None and self.names == [each.name for each in columns[: len(self.names)]]:
            worst = sorted(self.incidents.values(), key=lambda each: -each.severity)
            self.curves.add(result, worst[:MAX_INCIDENTS])


def replay(config: Config, start: float, end: float, with_curves: bool = False) -> Replay:
    """As if the monitor had first been started at `start`, with all the answers that it has now."""
    if not config.has_history:
        raise AmissError("a replay needs a source with history: [prometheus] or [sql]. For a file, use amiss check")
    answers, live = _of_live_monitor(config)
    with tempfile.TemporaryDirectory() as folder, closing(source_of(config)) as source:
        settings = replace(config, state=folder, since=iso(start))
        main = Rehearsal(settings, source, end, functools.lru_cache(1)(source.read))  # its twins read the same page
        if main.settled(time.time()) <= start:
            raise AmissError(f"the source has no settled rows after {iso(start // 1)}; give an earlier --from")
        main.survey()
        _follow(main.registry, answers, start)
        others = [each for each in BUDGETS if budget.per_second(each) != budget.per_second(config.budget)]
        runs = {config.budget: main} | {each: main.with_budget(each) for each in others}
        drawing = Drawing()
        if with_curves:
            main.registry.observe(drawing)
        while not main.is_finished:
            main.step(once=True)
            with _silenced():
                for twin in list(runs.values())[1:]:
                    while not twin.is_finished and (main.is_finished or (twin.cursor or 0) < (main.cursor or 0)):
                        twin.step(once=True)
    if not any(math.isfinite(group.score) for group in main.registry.groups.values()):
        raise AmissError(
            f"the source has no rows to judge from {iso(start // 1)} to {iso(end // 1)}, or too few before them to "
            "learn from; check the times, and the queries"
        )
    pages = main.pages()
    if live is not None:
        _name_as_live(pages, live)
    counts = {each: len(runs[each].pages()) for each in sorted(runs, key=budget.per_second)}
    return Replay(config, start, main.cursor or end, main.registry, pages, counts, len(answers), drawing.curves)


@contextmanager
def _silenced() -> Iterator[None]:
    """What the runs at other budgets would log, the first has logged."""
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


def _of_live_monitor(config: Config) -> tuple[list[Answer], list[Incident] | None]:
    """Its answers and its incidents, if it has ever run. Its folder is only read."""
    if not (config.folder / checkpoint.STATE).exists():
        return [], None
    with closing(source_of(config)) as source:
        try:
            registry = checkpoint.restore(config, source)[0]
        except AmissError:
            time.sleep(1)  # a running monitor may have been replacing its snapshot
            registry = checkpoint.restore(config, source)[0]
    return registry.books.answers, [*registry.open_incidents(), *registry.books.recent]


def _follow(registry: GroupRegistry, answers: list[Answer], start: float) -> None:
    """Give a rehearsal the live monitor's answers, from its `start`. Its incidents have other numbers."""
    for answer in answers:
        examples = tuple(example.replace(incident=0) for example in answer.examples)
        own = answer.replace(incident="", examples=examples)
        while own.every and own.start > start:
            own = own.replace(start=own.start - own.every, end=own.end - own.every)
        registry.books.answers.append(own)
    for answer in answers:
        is_of_rows = answer.has_changed_model and not answer.incident.startswith(SILENT)
        if is_of_rows and registry.schema.key_of(answer.group or ()) in registry.baselines.by_key:
            try:
                accepting.accept_rows(registry, answer, min(answer.end, registry.source.settled(answer.given)))
            except AmissError as error:
                log.warning(f"Answer {answer.number} is left out: {error}")


def _name_as_live(pages: list[Paged], live: list[Incident]) -> None:
    """So that a page can be answered. One that the monitor never gave gets a name that answers to nothing."""
    unmatched = 0
    for page in pages:
        own = page.incident
        alike = [
            each
            for each in live
            if (each.group, each.topic) == (own.group, own.topic) and not each.causes.keys().isdisjoint(own.causes)
            if each.start <= own.end and own.start <= each.end
        ]
        if alike:
            page.name = min(alike, key=lambda each: abs(each.start - own.start)).name
        else:
            unmatched += 1
            page.name = f"replay-{unmatched}"
