"""Incidents of several groups that begin together are one outage, unless chance would bring so many together."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.series.time import DAY, MONTH

MIN_GAP, GAP_ROWS = 300.0, 2  # seconds, or rows if that is longer, between one incident's start and the next's
MAX_GAPS = 6  # from an outage's first start to its last, so that a large fleet's chance incidents cannot chain for ever
FALSE_OUTAGES = 0.05  # that chance may give in a month, or in 100 gaps if that is longer
BLIP = 5.0  # a severity. A group has an incident so severe once in that time by chance, and a worse one more seldom.
EVERY_GROUP = "(all)"  # in place of a group's name, for an incident of all groups together,
TOGETHER = " together: "  # whose reason has this after their number


class Onset(NamedTuple):
    """What counts of an incident here."""

    start: float
    group: Hashable
    severity: float


class Fleet(NamedTuple):
    """Among what some incidents began."""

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
    """The positions of each outage's incidents, oldest first."""
    waves: list[list[int]] = []
    dated = [at for at, each in enumerate(onsets) if math.isfinite(each.start)]
    for at in sorted(dated, key=lambda at: onsets[at].start):
        if waves and joins(onsets[at].start, onsets[waves[-1][0]].start, onsets[waves[-1][-1]].start, fleet.gap):
            waves[-1].append(at)
        else:
            waves.append([at])
    # Any other wave counts as one incident, so that a day's first outage does not make its second look like chance.
    worst = np.array([max(onsets[at].severity for at in wave) for wave in waves])
    return [
        wave
        for place, wave in enumerate(waves)
        if wave[1:] and is_beyond_chance([onsets[at] for at in wave], np.delete(worst, place), fleet)
    ]


def is_beyond_chance(wave: Sequence[Onset], other_severities: Floats, fleet: Fleet) -> bool:
    """Whether independent groups would seldom give so many incidents, so severe, so close together.

    They come at random: as often as others of their severity did, and at least as often as a healthy fleet's do.
    """
    worst: dict[Hashable, float] = {}
    for onset in wave:
        worst[onset.group] = max(onset.severity, worst.get(onset.group, 0.0))
    horizon = max(MONTH, 100 * fleet.gap)
    starts = [each.start for each in wave]
    window = max(max(starts) - min(starts), fleet.gap)
    for others, severity in enumerate(sorted(worst.values(), reverse=True)):
        healthy = fleet.groups / horizon * BLIP / max(severity, BLIP)
        rate = max(healthy, np.count_nonzero(other_severities >= severity) / max(fleet.span, DAY))
        log_chance = others * math.log(rate * window) - math.lgamma(others + 1)  # a bound on Poisson's tail
        if others and math.log(rate * horizon) + log_chance < math.log(FALSE_OUTAGES):
            return True
    return False


def all_groups(by: Sequence[str]) -> tuple[str, ...]:
    return (EVERY_GROUP,) * len(by)


def is_of_all(group: Sequence[str]) -> bool:
    return bool(group) and all(word == EVERY_GROUP for word in group)


def plural_of(by: tuple[str, ...]) -> str:
    """What several groups are called."""
    return f"{by[0]}s" if len(by) == 1 and by[0].isalpha() and by[0].islower() and by[0][-1] not in "sxy" else "groups"
