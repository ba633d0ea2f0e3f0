"""Learn again from the source's past: a metric that is new, and a baseline whose history has grown.

The work comes in steps, so that the monitor goes on judging meanwhile.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import listing
from amiss.detector import MIN_SAMPLES
from amiss.engine.baselines import GroupModel
from amiss.errors import log
from amiss.fitting import learning
from amiss.monitor.config import moment_in
from amiss.monitor.groups import accepting, metrics, past
from amiss.monitor.groups.learning import plan_lesson
from amiss.monitor.groups.registry import WHOLE_BASELINE, GroupRegistry, Span, WatchedGroup
from amiss.schema.batch import Batch, Key

MIN_GROWTH = 1.25  # of its rows, for a baseline to be fitted again: a source may keep less than `history`


def due(registry: GroupRegistry) -> dict[Key, list[str]]:
    """Each group's subjects that are due. A whole baseline waits until its group has no incident."""
    found = {
        key: [
            subject
            for subject, lesson in group.lessons.items()
            if lesson.due <= group.latest and (subject != WHOLE_BASELINE or _is_trusted(registry, key))
        ]
        for key, group in registry.groups.items()
        if group.lessons and key in registry.baselines.by_key
    }
    return {key: subjects for key, subjects in found.items() if subjects}


def give(registry: GroupRegistry, lessons: dict[Key, list[str]], now: float) -> Iterator[None]:
    """Learn these subjects, and yield after each step of that."""
    config, groups = registry.config, registry.groups
    subjects, families = {each for own in lessons.values() for each in own}, set(map(registry.family_of, lessons))
    planned = {(key, subject): groups[key].lessons[subject] for key in lessons for subject in lessons[key]}
    ends = {key: groups[key].latest + 1e-3 for key in lessons}
    end = max(ends.values())
    ranges = [(max(min(each.since for each in planned.values()), end - config.history), end, False)]
    if config.normal and metrics.AT_ONCE in planned.values():
        start, stop = (moment_in(each, config.timezone, now) for each in config.normal)
        ranges.insert(0, (start, min(stop, end), True))

    def waiting(key: Key) -> list[str]:
        own = groups[key].lessons if key in groups and key in registry.baselines.by_key else {}
        return [subject for subject in lessons.get(key, ()) if own.get(subject) is planned[key, subject]]

    for start, stop, is_normal in ranges:
        only = None if WHOLE_BASELINE in subjects else subjects
        for frame in past.shards(registry, start, stop, families, only) if any(map(waiting, lessons)) else ():
            if len(frame):
                batch = past.learnable(registry, frame)
                for key, rows in past.lineages(registry, batch, stop).items():
                    if own := [each for each in waiting(key) if each != WHOLE_BASELINE or not is_normal]:
                        _learn(registry, key, batch, rows, own, is_normal)
                        yield
            yield
    for key in lessons:  # there was too little to learn from
        for subject in waiting(key):
            since = planned[key, subject].since
            plan_lesson(registry, groups[key], subject, since if math.isfinite(since) else ends[key], ends[key])
    if new := sorted({subject for (_, subject), each in planned.items() if each == metrics.AT_ONCE}):
        log.info(f"Learnt what the source's past holds of {listing(new)}.")


def postpone(registry: GroupRegistry, seconds: float) -> None:
    for key, subjects in due(registry).items():
        group = registry.groups[key]
        group.lessons |= {each: group.lessons[each].replace(due=group.latest + seconds) for each in subjects}


def _is_trusted(registry: GroupRegistry, key: Key) -> bool:
    """Whether nothing that matters is amiss in a group, nor may be."""
    group = registry.groups[key]
    return not registry.incidents_of(key) and not registry.is_deploying(group.name, group.latest)


def _learn(registry: GroupRegistry, key: Key, batch: Batch, rows: Ints, subjects: list[str], is_normal: bool) -> None:
    group, seconds, names = registry.groups[key], batch.rows.seconds, [each.name for each in registry.schema.columns]
    if names != [each.name for each in batch.rows.columns]:  # they changed between two steps
        return
    rows = registry.without_confirmed(key, rows, seconds)
    faults = [*group.faults, *((each.start, math.inf) for each in registry.incidents_of(key))]
    if WHOLE_BASELINE in subjects:
        is_accepted = _are_within(seconds[rows], _accepted(group, WHOLE_BASELINE))
        usual = rows[~_are_within(seconds[rows], faults) | is_accepted]
        if len(usual) >= max(MIN_GROWTH * registry.baselines.by_key[key].count, MIN_SAMPLES) and _is_trusted(
            registry, key
        ):
            registry.set_baselines([_refitted(registry, key, batch, usual, rows)])
            registry.checker.restart(key)
            group.lessons.clear()
            plan_lesson(registry, group, WHOLE_BASELINE, seconds[rows[0]], seconds[rows[-1]])
            return

    learnt = {}
    for name in (each for each in subjects if each != WHOLE_BASELINE):
        j = names.index(name)
        own = rows[np.maximum.accumulate(~np.isnan(batch.rows.values[rows, j]))]  # since it began
        own = own[~_are_within(seconds[own], faults) | _are_within(seconds[own], _accepted(group, name))]
        if np.isfinite(values := batch.rows.values[own, j]).sum() >= MIN_SAMPLES:
            learnt[name] = replace(batch.rows[own], values=values[:, None], columns=batch.rows.columns[j : j + 1])
            plan_lesson(registry, group, name, seconds[own[0]], math.inf if is_normal else seconds[rows[-1]])
    if learnt:
        registry.set_baselines([metrics.reshape(registry, key, names, learnt)])


def _refitted(registry: GroupRegistry, key: Key, batch: Batch, usual: Ints, rows: Ints) -> GroupModel:
    """Fit the `usual` rows, and accept again what was accepted of all: a fit takes what is rare for an old fault."""
    model = learning.fit_groups(registry.baselines.replace(groups=()), batch.with_rows({key: usual}), "").by_key[key]
    for accepted in registry.groups[key].accepted:
        own = rows[_are_within(batch.rows.seconds[rows], [(accepted.start, accepted.end)])]
        if len(own):
            model = accepting.updated(registry, model, batch.with_rows({key: own}), accepted.metrics)
    return model.replace(count=len(usual), examples=registry.baselines.by_key[key].examples)


def _accepted(group: WatchedGroup, subject: str) -> list[Span]:
    return [(each.start, each.end) for each in group.accepted if not each.metrics or subject in each.metrics]


def _are_within(seconds: Floats, spans: list[Span]) -> Bools:
    found = np.zeros(len(seconds), bool)
    for start, end in spans:
        found |= (seconds >= start) & (seconds <= end)
    return found
