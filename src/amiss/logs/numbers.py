"""What each place in a template has held: a few steady codes, an amount within some range, or a count that grows."""

import math
from functools import cached_property
from http import HTTPStatus
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Fields, Floats, Ints, Records, record_type
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import Record, Shape
from amiss.logs.shapes import WORD_SHIFT, as_in_slots, is_duration

MAX_CODES, EVENTS_PER_CODE, MIN_EVENTS = 8, 20, 20
MAX_PLACES = 200_000
MARGIN = 3.0  # times the largest value: anything nearer is no news
FALL_MARGIN = 30.0  # times less than the smallest
MIN_TAIL = 0.35  # of ln x: how far beyond the largest value makes another e times rarer
NEW_CODE = 4.0  # a score
# The columns of `Places.facts`. Amounts are kept as arcsinh x, which is ln 2x for all but the smallest.
EVENTS, LOW, HIGH, TOTAL, SQUARES, RECORDS, CODES = range(7)
FACTS = CODES + MAX_CODES + 1

STATUSES = [*map(int, HTTPStatus), 444, 499]  # the last are nginx's
CODE_WORDS = tuple(map(as_in_slots, ["code", "status", "signal", "errno", "exit", "exit_code", "exitcode", "rc"]))
ROLE = record_type(
    are_few=np.bool_,  # it holds a few whole numbers, which each recur
    is_steady=np.bool_,  # and they have three digits
    is_status=np.bool_,  # and HTTP has them all
    is_growing=np.bool_,  # it sets far more records than the ln n of independent values, as a count or an id does
)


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

    @cached_property
    def roles(self) -> Records:
        """Each place's `ROLE`."""
        codes = self.facts[:, CODES:]
        events = self.facts[:, EVENTS]
        count = (~np.isnan(codes)).sum(axis=1)
        are_few = (count <= MAX_CODES) & (events >= EVENTS_PER_CODE * count)
        roles = np.zeros(len(codes), ROLE)
        roles["are_few"] = are_few & ((codes % 1 == 0).sum(axis=1) == count)
        roles["is_steady"] = roles["are_few"] & (((codes >= 100) & (codes < 1000)).sum(axis=1) == count)
        roles["is_status"] = roles["is_steady"] & (np.isin(codes, STATUSES).sum(axis=1) == count)
        roles["is_growing"] = self.facts[:, RECORDS] > 2 * np.log(events.clip(min=1)) + 4
        return roles


@inlined
def key_of(template_key: int, slot: int) -> int:
    """Of a number's place."""
    return template_key * 0x3779B97F4A7C15 + slot


@inlined
def score_of(value: float, slot: int, facts: Floats, role: Fields) -> float:
    """−log10 of how rare a value is in its place, or 0 if it is no news."""
    if facts[EVENTS] < MIN_EVENTS:
        return 0.0
    if holds_codes(slot, facts, role):
        for code in facts[CODES:]:
            if code == value:
                return 0.0
        return NEW_CODE
    if role.is_growing:
        return 0.0
    scaled = math.asinh(value)
    beyond = max(scaled - facts[HIGH], facts[LOW] - scaled if value < 0 else 0.0) - math.log(MARGIN)
    if 0 < facts[HIGH] < scaled and facts[HIGH] < 1:  # there arcsinh is no log, and seconds must alarm as ms do
        beyond = math.log(value / math.sinh(facts[HIGH]) / MARGIN)
    if 0 <= scaled < facts[LOW] and not is_duration(slot):
        beyond = facts[LOW] - (scaled + math.log(FALL_MARGIN) if value else math.asinh(1.0))
    if beyond <= 0:
        return 0.0
    deviation = math.sqrt(max(0.0, facts[SQUARES] / facts[EVENTS] - (facts[TOTAL] / facts[EVENTS]) ** 2))
    return (beyond / max(MIN_TAIL, deviation) + math.log(facts[EVENTS])) / math.log(10)


@inlined
def holds_codes(slot: int, facts: Floats, role: Fields) -> bool:
    """Whether any other value is news: it has few of three digits, or few after a word such as `code`, or only 0."""
    if not role.are_few or is_duration(slot):
        return bool(role.is_steady)
    return bool(role.is_steady or facts[LOW] == facts[HIGH] == 0 or slot >> WORD_SHIFT in CODE_WORDS)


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
