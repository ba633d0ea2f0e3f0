"""Find the numbers that are durations. The typical one of each bucket is a metric, however heavy their tail."""

import math
import re
from typing import Self

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.storage.records import Record
from amiss.logs import shapes
from amiss.logs.events import Parts
from amiss.logs.matching import Matched
from amiss.logs.numbers import Places
from amiss.logs.tallies import MAX_TIMED
from amiss.logs.words import words_of

UNIT = re.compile(r'[\s=:"]{1,3}\* ?([mnuµ]?s|m?secs?|(?:milli|micro)?seconds|millis)\b')  # as in `took * ms`
NAME = re.compile(r"(?i)^(?:took|last_field|u?rt)$|duration|latency|elapsed|_(?:time|ms|us|sec)|(?-i:Ms|Time)$")
MAX_CANDIDATES = 100  # only the commonest places are examined
PRIOR_EVENTS = 2.0  # each bucket is taken to have so many usual durations too, so that a sparse one is steady
MEDIAN_PER_FLOOR = 100  # durations so many times shorter than the median are all about equally short
MIN_SPREAD = 0.1  # of the logarithms, so that a constant duration does not make every change certain
MIN_SLOWDOWN = 2.0  # the factor by which durations must grow to open an incident


class Timed(Record):
    """A place that holds durations, which are modelled as log-normal."""

    template: str
    key: int  # of the place
    unit: str
    floor: float  # is added to a duration before its logarithm is taken
    centre: float  # the mean of those logarithms
    spread: float  # and their standard deviation

    @classmethod
    def fit(cls, template: str, key: int, unit: str, values: Floats) -> Self:
        """From durations of which none is negative, and some are positive."""
        positive = values[values > 0]
        floor = float(np.median(positive)) / MEDIAN_PER_FLOOR
        if len(positive) < len(values):  # zeros were rounded down, so they lie within one step of the clock
            floor += float(positive.min())
        logarithms = np.log(values + floor)
        return cls(template, key, unit, floor, float(logarithms.mean()), max(float(logarithms.std()), MIN_SPREAD))

    def typical(self, events: Floats, sums: Floats) -> Floats:
        """The geometric mean of each bucket, from its number of durations and the sum of their logarithms."""
        mean_logarithms = (sums + PRIOR_EVENTS * self.centre) / (events + PRIOR_EVENTS)
        return np.asarray(np.exp(mean_logarithms) - self.floor)

    def surprise(self, events: float, typical: float, expected: float) -> float:
        """About −ln of the chance that so many events have this geometric mean. It is 0 for a slight slowdown."""
        rise = math.log((max(typical, 0.0) + self.floor) / (max(expected, 0.0) + self.floor))
        return events * (rise / self.spread) ** 2 / 2 if rise >= math.log(MIN_SLOWDOWN) else 0.0


def choose_durations(parts: Parts, matched: Matched, places: Places, min_events: float) -> tuple[Timed, ...]:
    """The commonest places that hold durations. Of one template's it takes the longest, which is likely the total."""
    keys, firsts, counts = np.unique(matched.numbers["key"], return_index=True, return_counts=True)
    roles = places.roles[np.searchsorted(places.keys, keys).clip(max=len(places.keys) - 1)]
    shape_codes = parts.codes[parts.owners[firsts]]
    by_count = np.lexsort((-firsts, -counts))  # the later of equals is first: of a run of numbers, it has the unit
    chosen: dict[str, Timed] = {}
    for at in by_count[:MAX_CANDIDATES].tolist():
        if counts[at] < min_events or roles[at].is_growing or roles[at].is_steady:
            continue
        template = matched.templates[shape_codes[at]]
        slot = int(parts.slots[firsts[at]])
        unit = _unit_of(template, slot)
        if unit is None:
            continue
        values = parts.values[matched.numbers["key"] == keys[at]]
        if values.min() < 0 or values.max() == 0:
            continue
        timed = Timed.fit(template, int(keys[at]), unit, values)
        rival = chosen.setdefault(template, timed)
        if shapes.is_duration(slot) and rival.unit == unit and timed.centre > rival.centre:
            chosen[template] = timed
    return tuple(chosen.values())[:MAX_TIMED]


def _unit_of(template: str, slot: int) -> str | None:
    """The unit of the duration in a slot: "" if only its name marks it, and None if the number is no duration."""
    if shapes.is_duration(slot):
        return "ms"
    word = next((word for word in words_of(template) if shapes.follows(slot, word)), None)
    if word is None:
        return None
    for occurrence in re.finditer(re.escape(word), template):
        unit = UNIT.match(template, occurrence.end())
        if unit:
            return unit[1]
    return "" if NAME.search(word) else None
