"""A new group begins from a sibling's baseline, so that a pod is watched from its first minutes."""

from dataclasses import replace

import numpy as np

from amiss.alerting.tracker import IncidentTracker
from amiss.core.formatting import listing
from amiss.engine.baselines import GroupModel, new_identity
from amiss.engine.dedup import DedupCache
from amiss.engine.group import GroupState
from amiss.engine.scorer import Scorer, Track
from amiss.errors import log
from amiss.items.rows import Rows
from amiss.metrics import reshaping
from amiss.metrics.stream import MetricStream
from amiss.monitor.groups.fleet import Fleet
from amiss.schema.batch import Batch, Key, title_of

WARM_UP_ROWS = 5  # of a new replica are neither judged nor learnt: its rates ramp up, and its caches are cold
MAX_TRIED = 8  # siblings whose baselines score a new group's first row, which bounds the cost in a large family


def with_baselines(fleet: Fleet, key: Key) -> list[Key]:
    """A group's siblings that have a baseline."""
    family = fleet.family_of(key)
    return [other for other in fleet.baselines.by_key if fleet.family_of(other) == family]


def adopt(fleet: Fleet, batch: Batch) -> set[Key]:
    """Give a baseline to each new group that has warmed up and has a sibling. Returns those groups."""
    learners = [key for key in batch.groups if not fleet.has_baseline(key) and key in fleet.groups]
    if not learners:
        return set()
    families_with_baselines = {fleet.family_of(key) for key in fleet.baselines.by_key}
    models = {}
    for key in learners:
        group = fleet.groups[key]
        rows = batch.groups[key].rows
        cold_rows = max(0, WARM_UP_ROWS - group.rows)
        if fleet.family_of(key) not in families_with_baselines or cold_rows >= len(rows):
            continue
        first_warm_row = batch.rows[rows[cold_rows : cold_rows + 1]]
        donor = _best_donor(fleet, with_baselines(fleet, key), first_warm_row)
        models[key] = _inherit(fleet, key, donor)
        if cold_rows:
            group.last = float(batch.rows.seconds[rows[cold_rows - 1]])
    if models:
        fleet.put_baselines(models.values())
        log.info(f"Judging {listing(title_of(model.name) for model in models.values())} by a sibling's baseline.")
    return set(models)


def _inherit(fleet: Fleet, key: Key, donor: Key) -> GroupModel:
    """Give a group a sibling's refits, faults and accepted ranges, and if that one is calm, its forecasts too.

    Returns the sibling's baseline, under the group's name.
    """
    group = fleet.groups[key]
    model = fleet.baselines.by_key[donor].replace(name=group.name, identity=new_identity())
    sibling = fleet.groups.get(donor)
    if sibling is not None:
        group.refits = dict(sibling.refits)
        group.faults = sibling.faults
        group.accepted = sibling.accepted
    donor_state = fleet.checker.states.get(donor)
    if donor_state is not None and fleet.is_calm(donor) and isinstance(model.detector, MetricStream):
        track = reshaping.inherited(model.detector, donor_state.track)
        state = GroupState(model.identity, track, None, DedupCache.empty(), IncidentTracker(group.name))
        fleet.checker.restart(key, state)
    return model


def _best_donor(fleet: Fleet, siblings: list[Key], row: Rows) -> Key:
    """The sibling for which a row is most normal. Of several for which it is, a calm one, and then the last heard."""
    params = replace(fleet.checker.params, frozen=True)

    def preference(key: Key) -> tuple[bool, float]:
        heard = fleet.groups[key].heard if key in fleet.groups else -np.inf
        return fleet.is_calm(key), heard

    def normality(key: Key) -> float:
        """The row's p-value, capped so that all the siblings for which it is normal tie."""
        detector = fleet.baselines.by_key[key].stream_detector
        findings = Scorer(detector, params, Track.start(detector))(row)
        return min(float(findings.rows["p_value"][0]), params.rate)

    candidates = sorted(siblings, key=preference, reverse=True)[:MAX_TRIED]
    return max(candidates, key=normality)
