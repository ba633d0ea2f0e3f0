"""A new group begins from a sibling's baseline, so that a pod is watched from its first minutes."""

from dataclasses import replace

import numpy as np

from amiss.alerting.tracker import IncidentTracker
from amiss.core.formatting import listing
from amiss.engine.baselines import new_identity
from amiss.engine.dedup import DedupCache
from amiss.engine.group import GroupState
from amiss.engine.scorer import Scorer, Track
from amiss.errors import log
from amiss.items.rows import Rows
from amiss.metrics import reshaping
from amiss.metrics.stream import MetricStream
from amiss.monitor.groups.registry import GroupRegistry
from amiss.schema.batch import Batch, Key, title_of

WARM_UP_ROWS = 5  # of a new replica are neither judged nor learnt: its rates ramp up, and its caches are cold
MAX_TRIED = 8


def of(registry: GroupRegistry, key: Key) -> list[Key]:
    """A group's siblings that have a baseline."""
    family = registry.family_of(key)
    return [other for other in registry.baselines.by_key if registry.family_of(other) == family]


def adopt(registry: GroupRegistry, batch: Batch) -> set[Key]:
    """Give a baseline to each new group that has warmed up and has a sibling. Returns those groups."""
    known, models = registry.baselines.by_key, {}
    new = [key for key in batch.groups if key not in known and key in registry.groups]
    families = set(map(registry.family_of, known)) if new else ()
    for key in new:
        group, rows = registry.groups[key], batch.groups[key].rows
        if registry.family_of(key) not in families or (cold := max(0, WARM_UP_ROWS - group.rows)) >= len(rows):
            continue
        donor = _nearest(registry, of(registry, key), batch.rows[rows[cold : cold + 1]])
        model = models[key] = known[donor].replace(name=group.name, identity=new_identity())
        group.last = float(batch.rows.seconds[rows[cold - 1]]) if cold else group.last
        if (sibling := registry.groups.get(donor)) is not None:
            group.lessons, group.faults, group.accepted = dict(sibling.lessons), sibling.faults, sibling.accepted
        state = registry.checker.states.get(donor)
        if state is not None and registry.is_calm(donor) and isinstance(model.detector, MetricStream):
            track = reshaping.inherited(model.detector, state.track)
            fresh = GroupState(model.identity, track, None, DedupCache.empty(), IncidentTracker(group.name))
            registry.checker.restart(key, fresh)
    if models:
        registry.set_baselines(models.values())
        log.info(f"Judging {listing(title_of(each.name) for each in models.values())} by a sibling's baseline.")
    return set(models)


def _nearest(registry: GroupRegistry, siblings: list[Key], row: Rows) -> Key:
    """The sibling for which a row is normal; of several, a calm one, and then the one that was heard last."""

    def preference(key: Key) -> tuple[bool, float]:
        return registry.is_calm(key), registry.groups[key].heard if key in registry.groups else -np.inf

    def normality(key: Key) -> float:
        detector = registry.baselines.by_key[key].stream_detector
        findings = Scorer(detector, params, Track.start(detector))(row)
        return min(float(findings.rows["p_value"][0]), params.rate)

    params = replace(registry.checker.params, frozen=True)
    return max(sorted(siblings, key=preference, reverse=True)[:MAX_TRIED], key=normality)
