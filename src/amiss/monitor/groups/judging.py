"""Take new rows: register new groups, give a baseline to those that are due one, and judge the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.alerting.outages import is_of_all
from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import duration, listing
from amiss.core.limits import GROUPS
from amiss.engine.result import Result
from amiss.errors import log
from amiss.monitor.groups import details, siblings
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.reading import batch_of
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.groups.unsaved import NewRows
from amiss.monitor.sources.history import FOLD, TIME
from amiss.monitor.state import WatchedGroup
from amiss.schema.batch import Batch, Key


def take(registry: GroupRegistry, frame: pd.DataFrame) -> None:
    """Pass one frame from the source through all the monitor's parts. Its notices wait with the notifier."""
    if not len(frame):
        return
    fleet = registry.fleet
    if FOLD not in frame:
        frame = frame.sort_values(TIME, kind="stable")  # incidents are numbered in the rows' order
    registry.metrics.add_new(frame)
    batch = batch_of(fleet, frame)

    # Note who has been heard from.
    if registry.config.has_history:
        registry.silences.tell_past(batch)
    newcomers = _note_arrivals(fleet, batch)
    registry.silences.end_for(batch)
    if registry.config.is_piped:
        registry.clock.advance(fleet, batch, frame.index.tolist())

    # Give baselines to the groups that can have one now.
    adopted = siblings.adopt(fleet, batch)
    _announce_learning(fleet, [key for key in newcomers if key not in adopted])
    learnt = registry.learner.learn_those_due(batch)
    if learnt:  # the schema may only now have its columns
        batch = batch_of(fleet, frame)
    _count_learners_rows(fleet, batch)

    # Judge the rows of the groups that have one.
    judged = _rows_to_judge(fleet, batch, just_begun=adopted | learnt)
    batch = batch.with_rows(judged)
    excused = registry.query_gaps.follow(batch)
    positions = np.concatenate([np.empty(0, np.int64), *judged.values()])
    registry.unsaved.rows.append(NewRows(frame, positions, excused))
    _judge(registry, batch, excused)
    registry.limits.follow(batch, judged)


def judge_again(fleet: Fleet, saved: NewRows) -> None:
    """Bring the streams up to date with rows that were judged before a stop. Their incidents have been told."""
    batch = batch_of(fleet, saved.frame)
    was_judged = np.zeros(len(saved.frame), bool)
    was_judged[saved.judged] = True
    judged = {}
    for key, (_, rows) in batch.groups.items():
        if fleet.has_baseline(key) and was_judged[rows].any():
            judged[key] = rows[was_judged[rows]]
    _process(fleet, batch.with_rows(judged), saved.excused)


def _note_arrivals(fleet: Fleet, batch: Batch) -> list[Key]:
    """Note that each of a batch's groups has been heard from. Returns those that are new, and have no baseline."""
    seconds = batch.rows.seconds
    is_piped = fleet.config.is_piped
    newcomers = []
    for key, (name, rows) in batch.groups.items():
        if key not in fleet.groups:
            if len(fleet.groups) >= GROUPS:
                continue
            fleet.groups[key] = WatchedGroup(name, first=float(seconds[rows[0]]))
            if not fleet.has_baseline(key):
                newcomers.append(key)
        group = fleet.groups[key]
        group.was_absent = False
        if not is_piped:
            group.heard = max(group.heard, float(seconds[rows[-1]]))
        if not fleet.has_baseline(key):
            _correct_first_time(group, seconds[rows], fleet.config.forget_after)
    return newcomers


def _correct_first_time(group: WatchedGroup, new_times: Floats, tolerance: float) -> None:
    """If a learning group's second row lies very far from its first, the first was dated wrongly."""
    second_row = 1 - group.rows  # its position among the new rows
    if 0 <= second_row < len(new_times) and abs(new_times[second_row] - group.first) > tolerance:
        group.first = float(new_times[second_row])


def _announce_learning(fleet: Fleet, newcomers: list[Key]) -> None:
    """Say which groups will go unjudged for a while. One that has a sibling soon takes that one's baseline."""
    titles = [fleet.title_of(key) for key in newcomers if not siblings.with_baselines(fleet, key)]
    if titles:
        log.info(f"Learning {listing(titles)} for {duration(fleet.config.learning_time)}, before judging.")


def _count_learners_rows(fleet: Fleet, batch: Batch) -> None:
    seconds = batch.rows.seconds
    for key, (_, rows) in batch.groups.items():
        if key in fleet.groups and not fleet.has_baseline(key):
            group = fleet.groups[key]
            group.rows += int(np.count_nonzero(seconds[rows] != group.last))
            group.last = float(seconds[rows[-1]])


def _rows_to_judge(fleet: Fleet, batch: Batch, just_begun: set[Key]) -> dict[Key, Ints]:
    """The rows of each group that has a baseline, without those on which it has just learnt or warmed up."""
    seconds = batch.rows.seconds
    judged = {}
    for key, (_, rows) in batch.groups.items():
        if key not in fleet.groups or not fleet.has_baseline(key):
            continue
        unseen = rows[seconds[rows] > fleet.groups[key].last] if key in just_begun else rows
        if len(unseen):
            judged[key] = unseen
    return judged


def _judge(registry: GroupRegistry, batch: Batch, excused: Bools | None) -> None:
    """Have the engine judge a batch, and tell its events."""
    fleet = registry.fleet
    confirmations = registry.answer_log.open_confirmations()
    result = _process(fleet, batch, excused)
    registry.answer_log.lengthen(confirmations)
    _note_last_verdicts(fleet, batch, result)

    events = sorted(result.events, key=lambda event: event.incident.end)
    details.note_current_values(fleet, batch.groups)
    details.name_culprits(fleet, registry.source, events)
    now = max((fleet.groups[key].last for key in batch.groups), default=-np.inf)
    registry.outages.tell(events, now)
    for name, incident in events:
        if name == "resolved" and not is_of_all(incident.group):
            fleet.keep_fault(incident.group, incident.start, incident.end)
    for observer in fleet.observers:
        observer(result)


def _process(fleet: Fleet, batch: Batch, excused: Bools | None) -> Result:
    return fleet.checker.process(replace(batch, items=replace(batch.rows, excused=excused)))


def _note_last_verdicts(fleet: Fleet, batch: Batch, result: Result) -> None:
    """Keep the time, the score and the p-value of each group's latest row. One dated in the future does not count."""
    seconds = batch.rows.seconds
    for key, (_, rows) in batch.groups.items():
        group = fleet.groups[key]
        group.last = fleet.checker.states[key].cache.latest
        for row in reversed(rows.tolist()):
            if seconds[row] == group.last:
                group.score = float(result.verdicts.scores[row])
                group.p_value = float(result.verdicts.p_values[row])
                break
