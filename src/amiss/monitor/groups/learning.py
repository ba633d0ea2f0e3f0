"""Give groups their first baselines: from the source's past at the start, and later from their own first rows."""

import json
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints
from amiss.core.formatting import counted, listing
from amiss.detector import MIN_SAMPLES
from amiss.engine.dedup import FAR_INTERVALS
from amiss.errors import AmissError, log
from amiss.fitting import learning
from amiss.fitting.pooling import PoolHistory
from amiss.io.source import Source
from amiss.io.table import Table
from amiss.items.rows import Column
from amiss.monitor.config import Mismatch
from amiss.monitor.groups import limits, metrics, past
from amiss.monitor.groups.registry import SOURCE, WHOLE_BASELINE, GroupRegistry, Lesson, WatchedGroup
from amiss.monitor.sources.history import FOLD, TIME
from amiss.monitor.sources.log_file import LogFile
from amiss.schema.batch import Batch, Key, title_of
from amiss.schema.calendars import holidays_of
from amiss.schema.columns import ColumnChoices
from amiss.schema.infer import infer
from amiss.schema.kinds import KindName

FULL_HISTORY = 0.9  # of `history`: a baseline of so long is not learnt again


def learn_history(registry: GroupRegistry, start: float, end: float, since: float) -> None:
    """Learn a range of the past. Judging is to begin at `since`."""
    config, learnt = registry.config, set[Key]()
    together = PoolHistory(end // config.step * config.step)
    for frame in past.shards(registry, start, end):
        if len(frame) >= MIN_SAMPLES:
            settle_schema(registry, frame)
            batch = past.learnable(registry, frame)
            chosen, seconds = past.lineages(registry, batch, end), batch.rows.seconds
            for key, rows in chosen.items():
                own, last = batch.groups[key], float(seconds[rows[-1]])
                group = registry.groups[key] = WatchedGroup(own.name, float(seconds[own.rows[0]]), heard=since)
                group.has_replaced = bool(rows[0] != own.rows[0])
                if config.normal is None and last < end - max(
                    config.silence, 5 * np.diff(seconds[rows]).max(initial=0)
                ):
                    group.heard, group.was_absent = last, True
            fitted = learn(registry, batch, chosen, may_grow=config.normal is None)
            limits.follow(registry, batch, {key: chosen[key] for key in fitted}, is_history=True)
            together.add(registry.baselines, batch, {key: chosen[key] for key in fitted if config.by})
            learnt |= fitted
    registry.checker.baselines = together.fitted(registry.baselines)
    if absent := [title_of(group.name) or "the source" for group in registry.groups.values() if group.was_absent]:
        log.warning(f"There are no recent rows of {listing(absent)}, which is not told as silence.")
    _announce(registry, learnt)
    if not learnt:
        log.warning(
            f"The source has under {MIN_SAMPLES} rows a group for that time, so the monitor learns as they come."
        )


def learn_log(registry: GroupRegistry, source: LogFile) -> None:
    """Learn what a log file already holds, if that spans `learn`. A shorter one is learnt as it grows."""
    config = registry.config
    if source.span() < config.learning_time:
        return
    source.skip_to_end()
    choices = ColumnChoices("log", config.by, config.time, config.timezone, True, (), config.ignore)
    try:
        learnt = learning.fit_baselines(Source.of(source.path), choices, None, {})
    except AmissError as error:
        source.remembered.clear()
        log.warning(f"The log is learnt as it grows, since {error}")
        return
    registry.checker.baselines = learnt.replace(schema=learnt.schema.replace(time=TIME, dated=True))
    log.info(f"Learnt {learnt.history[0]}, and now judging.")


def learn_those_due(registry: GroupRegistry, batch: Batch) -> set[Key]:
    """A new group learns from its first `learn` of time, or its first 40 rows if that is more."""
    known, span, seconds = registry.baselines.by_key, registry.config.learning_time, batch.rows.seconds
    due = {
        key: group
        for key, (_, rows) in batch.groups.items()
        if key not in known and (group := registry.groups.get(key))
        if _trusted_end(group, seconds[rows]) >= group.first + span and group.rows + len(rows) >= MIN_SAMPLES
    }
    if not due:
        return set()
    start, end, learnt = min(each.first for each in due.values()), seconds.max() + 1e-3, set[Key]()
    for frame in filter(len, past.shards(registry, start, end, set(map(registry.family_of, due)))):
        settle_schema(registry, frame)
        earlier, chosen = past.learnable(registry, frame), {}
        for key, rows in past.lineages(registry, earlier, end).items():
            if key in due:
                times = earlier.rows.seconds[rows]
                chosen[key] = rows[: max(MIN_SAMPLES, np.count_nonzero(times < max(due[key].first, times[0]) + span))]
        for key in learn(registry, earlier, chosen, may_grow=not registry.config.is_piped):
            due[key].last, learnt = float(earlier.rows.seconds[chosen[key][-1]]), learnt | {key}
    for key in due.keys() - learnt:  # too few rows: start again
        due[key].first, due[key].rows = float(seconds[batch.groups[key].rows[-1]]), 0
    _announce(registry, learnt)
    return learnt


def learn(registry: GroupRegistry, batch: Batch, chosen: dict[Key, Ints], may_grow: bool = False) -> set[Key]:
    """Learn these rows of each group that has a baseline, or has enough for one. Returns those groups."""
    known = registry.baselines.by_key
    chosen = {key: registry.without_confirmed(key, rows, batch.rows.seconds) for key, rows in chosen.items()}
    if not (chosen := {key: rows for key, rows in chosen.items() if len(rows) >= (1 if key in known else MIN_SAMPLES)}):
        return set()
    what = f"{counted(sum(map(len, chosen.values())), 'row')} of {SOURCE}"
    learnt = learning.fit_groups(registry.baselines, batch.with_rows(chosen), what)
    registry.checker.baselines = learnt.replace(history=learnt.history[:1] + learnt.history[1:][-3:])
    registry.touched |= chosen.keys()
    for key, rows in chosen.items() if may_grow else ():
        plan_lesson(registry, registry.groups[key], WHOLE_BASELINE, *batch.rows.seconds[rows[[0, -1]]])
    return set(chosen)


def plan_lesson(registry: GroupRegistry, group: WatchedGroup, subject: str, first: float, last: float) -> None:
    """What was learnt from a short history is learnt again whenever that has doubled, up to `history`."""
    span, history = last - first, registry.config.history
    group.lessons.pop(subject, None)
    if span < FULL_HISTORY * history:
        wait = min(max(2 * span, registry.config.learning_time), history)
        group.lessons[subject] = Lesson(float(first), float(first + wait))


def _announce(registry: GroupRegistry, keys: Collection[Key]) -> None:
    if names := sorted(title_of(registry.groups[key].name) or registry.subject for key in keys):
        log.info(f"Learnt {listing(names)}, and now judging.")


def settle_schema(registry: GroupRegistry, frame: pd.DataFrame) -> None:
    """Decide what the columns mean, unless that is done. The content tells, where the source does not."""
    config = registry.config
    if registry.schema.columns:
        return
    names = [name for name in frame if name not in (TIME, FOLD, *config.by)]
    declared = [metrics.column_of(registry, name) for name in names if not metrics.is_ignored(registry, name)]
    if declared and all(registry.source.column(name) for name in names):
        context = tuple(Column(name) for name in names if registry.source.query_of(name) in config.context)
        calendar = None if config.calendar is None else holidays_of(config.calendar, config.timezone)
        schema = registry.schema.replace(
            columns=tuple(declared), header=tuple(frame), context=context, calendar=calendar
        )
    else:
        table = Table(frame.drop(columns=FOLD, errors="ignore").reset_index(drop=True), SOURCE)
        if isinstance(registry.source, LogFile):
            table = replace(table, layers=registry.source.options.layers)
        kind: KindName = "log" if config.log else "metrics"
        choices = ColumnChoices(kind, config.by or None, TIME, config.timezone, True, (), config.ignore)
        schema = infer(table, replace(choices, context=config.context, calendar=config.calendar))
        if schema.by and not config.by:
            by = json.dumps(schema.by, ensure_ascii=False)
            raise Mismatch(f"the rows hold a series for each {listing(schema.by)}; add by = {by} to the configuration")
        told = [metrics.column_of(registry, each.name) for each in schema.columns]
        columns = (
            each.replace(is_counter=own.is_counter, origin=own.origin, declared_measure=own.declared_measure)
            for each, own in zip(schema.columns, told, strict=True)
        )
        schema = schema.replace(columns=tuple(columns), exact_groups=registry.schema.exact_groups)
    registry.checker.baselines = registry.baselines.replace(schema=schema)
    metrics.check_rules(registry)


def _trusted_end(group: WatchedGroup, seconds: Floats) -> float:
    """The last of a group's new times. One that jumps ahead may be a clock's mistake, until another row follows it."""
    before = max(group.last, seconds[-2]) if len(seconds) > 1 else group.last
    interval = (before - group.first) / max(1, group.rows + len(seconds) - 2)
    return float(before if seconds[-1] > before + FAR_INTERVALS * interval else seconds[-1])
