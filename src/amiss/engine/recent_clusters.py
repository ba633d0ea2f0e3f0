"""Clusters of a stream's recent points. The arrays and `levels` are those of a `FollowerState`."""

import math

from amiss.core.arrays import Fields, Floats
from amiss.core.compiled import inlined
from amiss.search.exact import nearest_column

CLUSTERS = 128  # at most. Each row is compared with them all.
DELAY = 30  # rows for which a point waits to be learnt, so that the start of a fault does not excuse the rest
FADE = 0.5 ** (1 / 2000)  # a cluster's weight halves in 2,000 rows

# What `pending` says of each place in the ring of waiting points.
EMPTY = 0.0
USUAL = 1.0
HIGH = 2.0


@inlined
def queue(
    point: Floats, is_high: bool,
    levels: Fields, recent: Floats, weights: Floats, waiting: Floats, pending: Floats, settings: Fields,
) -> None:  # fmt: skip
    """Let a point wait, and learn the one that has waited longest. High scorers are learnt only if they persist."""
    for cluster in range(levels.clusters):
        weights[cluster] *= FADE
    place = levels.next_waiting
    if pending[place] == USUAL:
        _learn(waiting, place, levels, recent, weights, settings.merge_radius)
    for axis in range(len(point)):
        waiting[place, axis] = point[axis]
    pending[place] = HIGH if is_high else USUAL
    levels.next_waiting = (place + 1) % DELAY
    if levels.reported_run == DELAY:  # the high scores have persisted, so all that wait are learnt, oldest first
        for later in range(1, DELAY + 1):
            other = (place + later) % DELAY
            if pending[other] != EMPTY:
                _learn(waiting, other, levels, recent, weights, settings.merge_radius)
                pending[other] = EMPTY


@inlined
def forget(levels: Fields, pending: Floats) -> None:
    """Drop all clusters, and all points that wait."""
    levels.clusters = 0
    for place in range(DELAY):
        pending[place] = EMPTY


@inlined
def _learn(points: Floats, row: int, levels: Fields, recent: Floats, weights: Floats, merge_radius: float) -> None:
    """Add a point to the nearest cluster within reach, or start one in place of the lightest."""
    point = points[row]
    cluster, squared_distance = nearest_column(points, row, recent, levels.clusters)
    if math.sqrt(squared_distance) <= merge_radius:
        weights[cluster] += 1
        for axis in range(len(point)):
            recent[axis, cluster] += (point[axis] - recent[axis, cluster]) / weights[cluster]
        return
    if levels.clusters < CLUSTERS:
        cluster = levels.clusters
        levels.clusters += 1
    else:
        cluster = 0
        for other in range(CLUSTERS):
            if weights[other] < weights[cluster]:
                cluster = other
    weights[cluster] = 1
    for axis in range(len(point)):
        recent[axis, cluster] = point[axis]
