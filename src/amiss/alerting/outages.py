"""Incidents of several groups that begin together are one outage, unless chance would bring so many together."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.series.time import DAY, MONTH

MIN_GAP = 300.0  # Incidents begin together if each starts within so many seconds of the one before.
GAP_ROWS = 2  # Or within so many rows, if that is longer.
MAX_GAPS = 6  # An outage's starts span at most so many gaps, so that a large fleet's incidents cannot chain for ever.
FALSE_OUTAGES = 0.05  # Chance may give so many outages in a *horizon*, which is a month.
HORIZON_GAPS = 100  # For slow rows, the horizon is so many gaps if that is longer.
BLIP = 5.0  # A healthy group has an incident of this severity once in a horizon, and a worse one more seldom.
EVERY_GROUP = "(all)"  # Stands in place of a group's name, in an incident of all groups together.
TOGETHER = " together: "  # Follows the number of groups, in the reason of such an incident.


class Onset(NamedTuple):
    """As much of an incident as decides whether it is part of an outage. `start` is in seconds."""

    start: float
    group: Hashable
    severity: float


class Fleet(NamedTuple):
    """The groups and the time that were searched, which decide how often chance brings incidents together."""

    groups: int
    gap: float  # as `gap_for` gives it
    span: float  # seconds in which other incidents were looked for


def gap_for(interval: float) -> float:
    """The most seconds between the starts of an outage's incidents. `interval` is the usual time between rows."""
    return max(MIN_GAP, GAP_ROWS * interval) if interval > 0 else MIN_GAP


def joins(start: float, first: float, latest: float, gap: float) -> bool:
    """Whether an incident belongs with those that began from `first` to `latest`."""
    return first - gap <= start <= min(latest + gap, first + MAX_GAPS * gap)


def together(onsets: Sequence[Onset], fleet: Fleet) -> list[list[int]]:
    """Find the outages. Returns the positions of each one's incidents, oldest first."""
    bursts = _bursts(onsets, fleet.gap)
    # Any other burst counts as one incident, so that a day's first outage does not make its second look like chance.
    severities = np.array([max(onsets[at].severity for at in burst) for burst in bursts])
    outages = []
    for number, burst in enumerate(bursts):
        if len(burst) > 1 and is_beyond_chance([onsets[at] for at in burst], np.delete(severities, number), fleet):
            outages.append(burst)
    return outages


def _bursts(onsets: Sequence[Onset], gap: float) -> list[list[int]]:
    """Split the positions of the dated incidents into runs that begin together."""
    starts = [onset.start for onset in onsets]
    dated = [at for at, start in enumerate(starts) if math.isfinite(start)]
    bursts: list[list[int]] = []
    for at in sorted(dated, key=starts.__getitem__):
        if bursts and joins(starts[at], starts[bursts[-1][0]], starts[bursts[-1][-1]], gap):
            bursts[-1].append(at)
        else:
            bursts.append([at])
    return bursts


def is_beyond_chance(burst: Sequence[Onset], other_severities: Floats, fleet: Fleet) -> bool:
    """Whether independent groups would seldom give so many incidents, so severe, so close together.

    Incidents are taken to be a Poisson process: as frequent as the `other_severities` show for their severity, and at
    least as frequent as a healthy fleet's. The worst two groups are tested, then the worst three, and so on.
    """
    worst: dict[Hashable, float] = {}
    for onset in burst:
        worst[onset.group] = max(onset.severity, worst.get(onset.group, 0.0))
    horizon = max(MONTH, HORIZON_GAPS * fleet.gap)
    starts = [onset.start for onset in burst]
    window = max(max(starts) - min(starts), fleet.gap)
    for companions, severity in enumerate(sorted(worst.values(), reverse=True)):
        healthy_rate = fleet.groups / horizon * BLIP / max(severity, BLIP)
        observed_rate = np.count_nonzero(other_severities >= severity) / max(fleet.span, DAY)
        rate = max(healthy_rate, observed_rate)
        # A bound on Poisson's tail: the chance that so many companions begin within the window of one incident.
        log_chance = companions * math.log(rate * window) - math.lgamma(companions + 1)
        log_false_outages = math.log(rate * horizon) + log_chance
        if companions and log_false_outages < math.log(FALSE_OUTAGES):
            return True
    return False


def all_groups(by: Sequence[str]) -> tuple[str, ...]:
    """The key of an incident of all groups together, where the columns `by` name a group."""
    return (EVERY_GROUP,) * len(by)


def is_of_all(group: Sequence[str]) -> bool:
    """Whether a key is that of `all_groups`."""
    return bool(group) and all(word == EVERY_GROUP for word in group)


def plural_of(by: tuple[str, ...]) -> str:
    """What several groups are called: the plural of their one column's name, if adding an s gives it."""
    if len(by) != 1:
        return "groups"
    [noun] = by
    is_regular = noun.isalpha() and noun.islower() and noun[-1] not in "sxy"
    return f"{noun}s" if is_regular else "groups"
