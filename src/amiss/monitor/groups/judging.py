"""Take new rows: register new groups, give those that are due a baseline, and judge the rest."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.alerting.outages import is_of_all
from amiss.core.arrays import Bools, Ints
from amiss.core.formatting import duration, listing
from amiss.core.limits import GROUPS
from amiss.errors import log
from amiss.monitor.groups import answering, details, lapses, learning, limits, metrics, outages, siblings, silence
from amiss.monitor.groups.registry import GroupRegistry, NewRows, WatchedGroup
from amiss.monitor.sources.history import FOLD, TIME
from amiss.schema.batch import Batch, Key, title_of


def take(registry: GroupRegistry, frame: pd.DataFrame) -> None:
    if not len(frame):
        return
    if FOLD not in frame:
        frame = frame.sort_values(TIME, kind="stable")  # incidents are numbered in the rows' order
    metrics.add_new(registry, frame)
    batch = registry.batch(frame)
    if registry.config.has_history:
        silence.tell_past(registry, batch)
    new = _note_arrivals(registry, batch)
    if registry.config.is_piped:
        _advance_clock(registry, batch, frame.index.tolist())
    begun = siblings.adopt(registry, batch)
    if new := [key for key in new if key not in begun and not siblings.of(registry, key)]:
        names = listing(title_of(registry.groups[key].name) or registry.subject for key in new)
        log.info(f"Learning {names} for {duration(registry.config.learning_time)}, before judging.")
    if learnt := learning.learn_those_due(registry, batch):
        batch, begun = registry.batch(frame), begun | learnt

    seconds, judged, known = batch.rows.seconds, {}, registry.baselines.by_key
    for key, (_, rows) in batch.groups.items():
        if (group := registry.groups.get(key)) is None:
            continue
        if key not in known:
            group.rows += int(np.count_nonzero(seconds[rows] != group.last))
            group.last = float(seconds[rows[-1]])
        elif len(rows := rows[seconds[rows] > group.last] if key in begun else rows):
            judged[key] = rows
    batch = batch.with_rows(judged)
    excused = lapses.follow(registry, batch)
    registry.unsaved.append(NewRows(frame, np.concatenate([np.empty(0, np.int64), *judged.values()]), excused))
    _judge(registry, batch, excused)
    limits.follow(registry, batch, judged)


def replay(registry: GroupRegistry, saved: NewRows) -> None:
    """Bring the streams up to date with rows that were judged before a stop. Their incidents have been told."""
    batch, was_judged = registry.batch(saved.frame), np.zeros(len(saved.frame), bool)
    was_judged[saved.judged] = True
    own = ((key, rows[was_judged[rows]]) for key, (_, rows) in batch.groups.items() if key in registry.baselines.by_key)
    batch = batch.with_rows({key: rows for key, rows in own if len(rows)})
    registry.checker.process(replace(batch, items=replace(batch.rows, excused=saved.excused)))


def _judge(registry: GroupRegistry, batch: Batch, excused: Bools | None) -> None:
    confirmed = answering.open_and_confirmed(registry)
    result = registry.checker.process(replace(batch, items=replace(batch.rows, excused=excused)))
    answering.lengthen(registry, confirmed)
    seconds, verdicts = batch.rows.seconds, result.verdicts
    for key, (_, rows) in batch.groups.items():
        group = registry.groups[key]
        group.last = registry.checker.states[key].cache.latest
        if (row := _row_at(group.last, rows, seconds)) is not None:
            group.score, group.p_value = float(verdicts.scores[row]), float(verdicts.p_values[row])
    events = sorted(result.events, key=lambda each: each.incident.end)
    details.note_current_values(registry, batch.groups)
    details.name_culprits(registry, events)
    outages.tell(registry, events, max((registry.groups[key].last for key in batch.groups), default=-np.inf))
    for name, incident in events:
        if name == "resolved" and not is_of_all(incident.group):
            registry.keep_fault(incident.group, incident.start, incident.end)
    for observer in registry.observers:
        observer(result)


def _row_at(moment: float, rows: Ints, seconds: np.ndarray) -> int | None:
    return next((row for row in reversed(rows.tolist()) if seconds[row] == moment), None)


def _note_arrivals(registry: GroupRegistry, batch: Batch) -> list[Key]:
    """Note that each group has been heard from. Returns those that are new, and have no baseline."""
    known, seconds, config, new = registry.baselines.by_key, batch.rows.seconds, registry.config, []
    for key, (name, rows) in batch.groups.items():
        if key not in registry.groups and len(registry.groups) < GROUPS:
            registry.groups[key] = WatchedGroup(name, float(seconds[rows[0]]))
            new += [] if key in known else [key]
        if (group := registry.groups.get(key)) is None:
            continue
        latest, group.was_absent = float(seconds[rows[-1]]), False
        if not config.is_piped:
            group.heard = max(group.heard, latest)
        if group.rows < 2 and key not in known:
            second = seconds[rows[1 - group.rows :][:1]]
            if (abs(second - group.first) > config.forget_after).any():  # its first row was dated wrongly
                group.first = float(second[0])
        if group.silence is not None:
            registry.tell("resolved", group.silence.replace(end=latest), "rows are coming again")
            group.silence = None
    return new


def _advance_clock(registry: GroupRegistry, batch: Batch, arrival: list[int]) -> None:
    """Standard input has no clock but its lines' times, and any line may be dated wrongly.

    So time passes by the steps that each group takes from its own last row, and no step counts for more than
    half of `silent_after`. A wrong date, a host with a wrong clock, or a pause of the whole input then makes
    no other group seem long gone. While every line is on time, this clock equals the latest time.
    """
    seconds, longest_step = batch.rows.seconds, max(registry.config.step, registry.config.silence / 2)
    last = {key: registry.groups[key].last for key in batch.groups if key in registry.groups}
    clock = min(float(seconds.min()), time.time()) if registry.clock is None else registry.clock
    lines = ((arrival[row], row, each) for each in last for row in batch.groups[each].rows.tolist())
    for _, row, key in sorted(lines):
        group, stamp = registry.groups[key], float(seconds[row])
        clock = max(clock, min(group.heard + min(stamp - last[key], longest_step), stamp))
        group.heard, last[key] = clock, stamp
    registry.clock = clock
