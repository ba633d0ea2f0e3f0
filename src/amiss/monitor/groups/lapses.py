"""A query that stops giving values is one incident of the monitor's own, and not a gap in every group."""

from collections import defaultdict

import numpy as np

from amiss.core.arrays import Bools
from amiss.metrics.clusters import ClusterDetector
from amiss.monitor.groups.registry import GroupRegistry, Lapse
from amiss.monitor.notices import QUERY, iso
from amiss.schema.batch import Batch

LONGEST_IDLE = 3.5 * 86400  # of a query that often has no value, such as a ratio: more than a long weekend


def follow(registry: GroupRegistry, batch: Batch) -> Bools | None:
    """Open and resolve the queries' incidents by the rows that are to be judged. Returns their `Rows.excused`."""
    if registry.config.is_piped or not batch.groups:
        return None
    is_gap, lapses = np.isnan(batch.rows.values), registry.books.lapses
    if not is_gap.any() and not lapses:
        return None
    moments, moment_of = np.unique(batch.rows.seconds, return_inverse=True)
    is_news, is_known, is_calm = _expectations(registry, batch)
    excused, lapsed = np.zeros_like(is_gap), defaultdict(list)
    for j in np.flatnonzero(is_gap.any(axis=0)).tolist():
        query = registry.source.query_of(name := batch.rows.columns[j].name)
        valued, expecting, knowing = (
            np.bincount(moment_of, each) for each in (~is_gap[:, j], is_news[:, j], is_known[:, j])
        )
        # If one group alone has lost a metric, that is a fault of the group's.
        is_excused = (valued == 0) & ((expecting > 1) | (query in registry.problems))
        excused[:, j] = is_excused[moment_of]
        has_lapsed = is_excused[-1] or (not valued[-1] and not expecting[-1])
        if has_lapsed and (knowing[-1] or query in lapses):
            since = moments[np.flatnonzero(valued).max(initial=-1) + 1]
            is_told_anyway = not (is_known[:, j] & is_calm).any() and query not in registry.problems
            patience = np.inf if is_told_anyway else registry.config.silence if is_excused[-1] else LONGEST_IDLE
            lapsed[query].append((patience, since, bool(valued.any()), name))

    now = float(moments[-1])
    for query in lapses.keys() - lapsed.keys():
        resolve(registry, query, now, "it gives values again")
    for query, columns in lapsed.items():
        patience, since, was_interrupted, name = min(columns)
        lapse = lapses.setdefault(query, Lapse(float(since)))
        lapse.since = float(since) if was_interrupted else lapse.since
        if lapse.incident is None and now - lapse.since >= patience:
            problem = registry.problems.get(query, f"has given no value since {iso(lapse.since)}")
            lapse.incident = registry.raise_incident(
                QUERY, (), lapse.since, now, f"{name} is not watched: it {problem}", name, "warning"
            )
    return excused if excused.any() else None


def resolve(registry: GroupRegistry, query: str, now: float, note: str) -> None:
    if (lapse := registry.books.lapses.pop(query, None)) is not None and lapse.incident is not None:
        registry.tell("resolved", lapse.incident.replace(end=now), note)


def _expectations(registry: GroupRegistry, batch: Batch) -> tuple[Bools, Bools, Bools]:
    """(rows, columns): whether a gap is news, and whether a value has been learnt; and (rows) whether it is calm."""
    is_news, is_known = np.zeros((2, *batch.rows.values.shape), bool)
    is_calm = np.zeros(len(is_news), bool)
    for key, (_, rows) in batch.groups.items():
        detector = registry.baselines.by_key[key].detector
        assert isinstance(detector, ClusterDetector)
        is_news[rows], is_known[rows] = detector.encoder.gapless, detector.encoder.has_values
        is_calm[rows] = registry.is_calm(key)
    return is_news, is_known, is_calm
