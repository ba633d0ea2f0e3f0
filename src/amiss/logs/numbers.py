"""What each place in a template has held: a few steady codes, an amount within some range, or a count that grows."""

import math
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints
from amiss._utils.compiled import inlined, kernel
from amiss.storage.records import Record, Shape

MAX_CODES, EVENTS_PER_CODE, MIN_EVENTS = 8, 20, 20
MAX_PLACES = 200_000
MARGIN = 3.0  # times the largest value: anything nearer is no news
MIN_TAIL = 0.35  # of ln x: how far beyond the largest value makes another e times rarer
NEW_CODE = 4.0  # a score
# The columns of `Places.facts`. Amounts are kept as arcsinh x, which is ln 2x for all but the smallest.
EVENTS, LOW, HIGH, TOTAL, SQUARES, RECORDS, CODES = range(7)
FACTS = CODES + MAX_CODES + 1


class Places(Record):
    keys: Annotated[Ints, Shape("places")]  # ascending: a hash of the template and of the slot
    facts: Annotated[Floats, Shape("places", FACTS)]  # the last are its first distinct values, and then NaN

    @classmethod
    def of(cls, keys: Ints, values: Floats) -> Self:
        """The values come oldest first."""
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, _facts(places, values, len(distinct)))

    def merged(self, other: "Places") -> Self:
        keys, places = np.unique(np.r_[self.keys, other.keys], return_inverse=True)
        facts = _merged(places, np.r_[self.facts, other.facts], len(keys))
        kept = np.sort(np.argsort(-facts[:, EVENTS], kind="stable")[:MAX_PLACES])
        return type(self)(keys[kept], facts[kept])

    def scores(self, keys: Ints, values: Floats) -> tuple[Floats, Ints]:
        """−log10 of how rare each value is in its place, or 0 if it is no news; and that place."""
        if not len(self.keys):
            return np.zeros(len(keys)), np.zeros(len(keys), np.int64)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return _scores(places, self.keys[places] == keys, values, self.facts, self.is_steady), places

    @cached_property
    def is_steady(self) -> Bools:
        """Whether a place holds a few codes of three digits, which each recur, as HTTP's statuses do."""
        codes = self.facts[:, CODES:]
        count, is_code = (~np.isnan(codes)).sum(axis=1), (codes >= 100) & (codes < 1000) & (codes % 1 == 0)
        return np.asarray(
            (count <= MAX_CODES) & (is_code.sum(axis=1) == count) & (self.facts[:, EVENTS] >= EVENTS_PER_CODE * count)
        )


@kernel
def _empty(count: int) -> Floats:
    facts = np.zeros((count, FACTS))
    facts[:, LOW], facts[:, HIGH], facts[:, CODES:] = np.inf, -np.inf, np.nan
    return facts


@inlined
def _add_code(own: Floats, value: float) -> None:
    for at in range(CODES, FACTS if math.isnan(own[-1]) else 0):
        if own[at] == value or math.isnan(own[at]):
            own[at] = value
            return


@kernel
def _facts(places: Ints, values: Floats, count: int) -> Floats:
    facts = _empty(count)
    for at in range(len(places)):
        own, scaled = facts[places[at]], math.asinh(values[at])
        own[EVENTS], own[TOTAL], own[SQUARES] = own[EVENTS] + 1, own[TOTAL] + scaled, own[SQUARES] + scaled**2
        own[RECORDS] += scaled > own[HIGH]
        own[LOW], own[HIGH] = min(own[LOW], scaled), max(own[HIGH], scaled)
        _add_code(own, values[at])
    return facts


@kernel
def _merged(places: Ints, parts: Floats, count: int) -> Floats:
    facts = _empty(count)
    for at in range(len(places)):
        own, part = facts[places[at]], parts[at]
        for column in (EVENTS, TOTAL, SQUARES):
            own[column] += part[column]
        own[LOW], own[HIGH] = min(own[LOW], part[LOW]), max(own[HIGH], part[HIGH])
        own[RECORDS] = max(own[RECORDS], part[RECORDS])
        for value in part[CODES:]:
            if not math.isnan(value):
                _add_code(own, value)
    return facts


@kernel
def _scores(places: Ints, is_known: Bools, values: Floats, facts: Floats, is_steady: Bools) -> Floats:
    """Independent values set about ln n records. A place with far more holds a count or an id, and is not judged."""
    scores = np.zeros(len(places))
    for at in range(len(places)):
        own, value = facts[places[at]], values[at]
        if not is_known[at] or own[EVENTS] < MIN_EVENTS:
            continue
        if is_steady[places[at]]:
            scores[at] = NEW_CODE
            for code in own[CODES:]:
                scores[at] *= code != value
            continue
        scaled = math.asinh(value)
        beyond = max(scaled - own[HIGH], own[LOW] - scaled if value < 0 else 0.0)
        if 0 < own[HIGH] < scaled and own[HIGH] < 1:  # there arcsinh is no log, and seconds must alarm as ms do
            beyond = math.log(value / math.sinh(own[HIGH]))
        if beyond > math.log(MARGIN) and own[RECORDS] <= 2 * math.log(own[EVENTS]) + 4:
            deviation = math.sqrt(max(0.0, own[SQUARES] / own[EVENTS] - (own[TOTAL] / own[EVENTS]) ** 2))
            rarity = (beyond - math.log(MARGIN)) / max(MIN_TAIL, deviation) + math.log(own[EVENTS])
            scores[at] = rarity / math.log(10)
    return scores
