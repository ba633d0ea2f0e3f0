"""Find the numbers that are durations. The typical one of each bucket is a metric, however heavy their tail."""

import math
import re

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.storage.records import Record
from amiss.logs import shapes
from amiss.logs.events import Parts
from amiss.logs.matching import Matched
from amiss.logs.numbers import Places
from amiss.logs.tallies import MAX_TIMED
from amiss.logs.words import words_of

UNIT = re.compile(r'[\s=:"]{1,3}\* ?([mnuµ]?s|m?secs?|(?:milli|micro)?seconds|millis)\b')
NAME = re.compile(r"(?i)^(?:took|last_field|u?rt)$|duration|latency|elapsed|_(?:time|ms|us|sec)|(?-i:Ms|Time)$")
LOOKED_AT = 100  # of the commonest places
PRIOR_EVENTS = 2.0  # of the usual duration that each bucket is taken to have too, so that a sparse one is steady
LEAST_SPREAD = 0.1
LEAST_FACTOR = 2.0  # by which durations must grow, to be an incident


class Timed(Record):
    """A place that holds durations."""

    template: str
    key: int
    unit: str
    floor: float  # that is added before the logarithm is taken
    centre: float  # of those logarithms
    spread: float

    def typical(self, events: Floats, sums: Floats) -> Floats:
        """The geometric mean of each bucket, from its count of them and the sum of their logarithms."""
        return np.asarray(np.exp((sums + PRIOR_EVENTS * self.centre) / (events + PRIOR_EVENTS)) - self.floor)

    def surprise(self, events: float, typical: float, expected: float) -> float:
        """About −ln of the chance that so many are so slow."""
        rise = math.log((max(typical, 0.0) + self.floor) / (max(expected, 0.0) + self.floor))
        return events * (rise / self.spread) ** 2 / 2 if rise >= math.log(LEAST_FACTOR) else 0.0


def commonest(parts: Parts, found: Matched, places: Places, least_events: float) -> tuple[Timed, ...]:
    """Of each template the longest, which is likely the total."""
    keys, firsts, counts = np.unique(found.numbers["key"], return_index=True, return_counts=True)
    roles = places.roles[np.searchsorted(places.keys, keys).clip(max=len(places.keys) - 1)]
    owners = parts.owners
    chosen: dict[str, Timed] = {}
    for at in np.lexsort((-firsts, -counts))[:LOOKED_AT].tolist():  # of a run of numbers, the last has the unit
        template = found.templates[parts.codes[owners[firsts[at]]]]
        if counts[at] < least_events or roles[at].is_growing or roles[at].is_steady:
            continue
        slot = int(parts.slots[firsts[at]])
        unit = _unit_of(template, slot)
        values = parts.values[found.numbers["key"] == keys[at]] if unit is not None else np.empty(0)
        if unit is not None and values.min() >= 0 and values.max() > 0:
            floor = float(np.median(values[values > 0])) / 100 + float(values[values > 0].min()) * (values.min() == 0)
            logarithms = np.log(values + floor)
            spread = max(float(logarithms.std()), LEAST_SPREAD)
            timed = Timed(template, int(keys[at]), unit, floor, float(logarithms.mean()), spread)
            other = chosen.setdefault(template, timed)
            if shapes.is_duration(slot) and other.unit == unit and timed.centre > other.centre:
                chosen[template] = timed
    return tuple(chosen.values())[:MAX_TIMED]


def _unit_of(template: str, slot: int) -> str | None:
    """Of a duration, though it may be ""; and None for any other number."""
    if shapes.is_duration(slot):
        return "ms"
    word = next((each for each in words_of(template) if shapes.follows(slot, each)), None)
    if word is None:
        return None
    for found in re.finditer(re.escape(word), template):
        if unit := UNIT.match(template, found.end()):
            return unit[1]
    return "" if NAME.search(word) else None
