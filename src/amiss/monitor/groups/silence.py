"""Groups that have stopped: each was replaced, or is in a usual pause, or is silent; and is at last forgotten."""

from itertools import pairwise

import numpy as np

from amiss.alerting import examples
from amiss.alerting.silence import are_silences
from amiss.core.formatting import duration
from amiss.detector import Deviation
from amiss.errors import log
from amiss.monitor.groups.families import successors
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.notices import SILENT, iso
from amiss.schema.batch import Batch, Key, title_of

SILENT_ROWS = 5  # fewer than a check waits for, since someone is to be told at once


def sweep(registry: GroupRegistry, now: float) -> None:
    """Open an incident for each group that has gone silent, and forget those that are replaced or long gone."""
    config = registry.config
    if now - registry.source.blind_until <= config.silence:
        return
    if not (stopped := [key for key, group in registry.groups.items() if now - group.heard > config.silence]):
        return
    gone, awaited = _replaced(registry, stopped, now)
    for key in stopped:
        group = registry.groups[key]
        if key in gone or key in awaited:
            continue
        if now - group.heard > config.forget_after:
            gone[key] = "the group is forgotten"
            log.info(f"Forgot {title_of(group.name)}, which has had no rows for {duration(config.forget_after)}.")
        elif group.silence is None and _is_silent(registry, key, group.latest, now - group.heard):
            reason, end = f"no rows since {iso(group.latest)}", group.latest + now - group.heard
            group.silence = registry.raise_incident(SILENT, group.name, group.latest, end, reason)
    registry.forget(gone)


def tell_past(registry: GroupRegistry, batch: Batch) -> None:
    """Tell the silences that began and ended while the monitor was away. One that all groups share is the server's."""
    pauses = []
    for key, (_, rows) in batch.groups.items():
        if (group := registry.groups.get(key)) is not None:
            times = [group.heard if group.silence is None else np.inf, *batch.rows.seconds[rows].tolist()]
            pauses += [(key, *ends) for ends in pairwise(times) if ends[1] - ends[0] > registry.config.silence]
    for key, start, end in pauses:
        sharing = sum(first < (start + end) / 2 < last for _, first, last in pauses)
        is_own = sharing < max(2, len(batch.groups)) and registry.source.blind_until < start
        if is_own and _is_silent(registry, key, start, end - start):
            incident = registry.raise_incident(
                SILENT, registry.groups[key].name, start, end, f"no rows since {iso(start)}"
            )
            registry.tell("resolved", incident, "rows are coming again")


def _is_silent(registry: GroupRegistry, key: Key, since: float, pause: float) -> bool:
    group, model = registry.groups[key], registry.baselines.by_key.get(key)
    if model is None or group.was_absent or registry.is_deploying(group.name, since + pause):
        return False
    example = examples.nearest(registry.examples_of(group.name), Deviation(SILENT, 0.0, pause, ""))
    if example is not None:
        return example.is_fault
    if (cadence := model.cadence) is None or registry.config.silent_after:
        return True
    return bool(are_silences(cadence, np.array([since]), np.array([since + pause]), SILENT_ROWS * cadence.interval)[0])


def _replaced(registry: GroupRegistry, stopped: list[Key], now: float) -> tuple[dict[Key, str], set[Key]]:
    """Of the groups that have stopped, those that are replaced; and those whose successor is still warming up."""
    known, awaited = registry.baselines.by_key, set()
    families, groups, notes = set(map(registry.family_of, stopped)), registry.groups, {}
    # A group that has replaced one is no successor to another, but may have a successor of its own.
    spans = {
        key: (-np.inf if group.has_replaced else group.first, group.heard)
        for key, group in groups.items()
        if registry.family_of(key) in families
    }
    for old, new in successors(spans, registry.schema.by, now, registry.config.silence).items():
        if old in known and new not in known:
            awaited |= set() if new in stopped else {old}
            continue
        groups[new].has_replaced, notes[old] = True, f"replaced by {title_of(groups[new].name)}"
        if new not in known:  # nor was the old one, whose rows count towards its learning
            groups[new].first, groups[new].rows = groups[old].first, groups[new].rows + groups[old].rows
        log.info(f"{title_of(groups[old].name)} is {notes[old]}.")
    return notes, awaited
