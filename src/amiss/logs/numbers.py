"""Learn and judge the numbers in templates.

A *place* is one slot of one template. It holds a few recurring codes, an amount within some range, or a counter that
only grows. Amounts are kept as arcsinh x, which is ln 2x for all but the smallest, and also takes 0 and less.
"""

import math
from functools import cached_property
from http import HTTPStatus
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Fields, Floats, Ints, Records, record_type
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import Record, Shape
from amiss.logs.shapes import WORD_SHIFT, is_duration, slot_hash

MAX_PLACES = 200_000  # bounds a model's size. The commonest are kept.
MIN_EVENTS = 20  # a place is judged only once training has shown so many values
MAX_CODES = 8  # a place with more distinct values holds amounts
EVENTS_PER_CODE = 20  # with fewer, a further code may just not have come yet
RISE_MARGIN = 3.0  # an amount is normal up to so many times the largest in training
FALL_MARGIN = 30.0  # and down to the smallest divided by this. A duration may be as short as it likes.
MIN_DEVIATION = 0.35  # of ln x, so that the p-values of a nearly constant amount do not fall too steeply
NEW_CODE_SCORE = 4.0  # just under the score of a new template
RECORD_ALLOWANCE = 4  # n independent values set about ln n records. A counter sets over twice that, plus this.

# The columns of `Places.facts`: the number of values; their least, greatest, sum and sum of squares; how many exceeded
# all before them; and from `CODES` on, the first distinct values, padded with NaN. Only the last are not on arcsinh.
EVENTS, LOW, HIGH, TOTAL, SQUARES, RECORDS, CODES = range(7)
FACTS = CODES + MAX_CODES + 1

STATUSES = [*map(int, HTTPStatus), 444, 499]  # the last two are nginx's
CODE_WORDS = tuple(map(slot_hash, ["code", "status", "signal", "errno", "exit", "exit_code", "exitcode", "rc"]))
ROLE = record_type(
    are_few=np.bool_,  # the place holds a few whole numbers, which each recur
    is_steady=np.bool_,  # besides, they all have three digits
    is_status=np.bool_,  # besides, they are all HTTP statuses
    is_growing=np.bool_,  # it sets far more records than chance would, as a counter or an id does
)


class Places(Record):
    """What each place held in training."""

    keys: Annotated[Ints, Shape("places")]  # as `key_of` gives them, ascending
    facts: Annotated[Floats, Shape("places", FACTS)]

    @classmethod
    def of(cls, keys: Ints, values: Floats) -> Self:
        """Summarise numbers, oldest first, each of which has the key of its place."""
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, _summarise(places, values, len(distinct)))

    def merged(self, other: "Places") -> Self:
        """The summary of both sets of numbers."""
        keys, places = np.unique(np.r_[self.keys, other.keys], return_inverse=True)
        facts = _merge_facts(places, np.r_[self.facts, other.facts], len(keys))
        commonest = np.argsort(-facts[:, EVENTS], kind="stable")[:MAX_PLACES]
        kept = np.sort(commonest)
        return type(self)(keys[kept], facts[kept])

    @cached_property
    def roles(self) -> Records:
        """Each place's `ROLE`."""
        codes = self.facts[:, CODES:]
        events = self.facts[:, EVENTS]
        is_padding = np.isnan(codes)
        code_count = (~is_padding).sum(axis=1)
        recur = (code_count <= MAX_CODES) & (events >= EVENTS_PER_CODE * code_count)
        are_whole = (is_padding | (codes % 1 == 0)).all(axis=1)
        have_three_digits = (is_padding | ((codes >= 100) & (codes < 1000))).all(axis=1)
        are_statuses = (is_padding | np.isin(codes, STATUSES)).all(axis=1)

        roles = np.zeros(len(codes), ROLE)
        roles["are_few"] = recur & are_whole
        roles["is_steady"] = roles["are_few"] & have_three_digits
        roles["is_status"] = roles["is_steady"] & are_statuses
        roles["is_growing"] = self.facts[:, RECORDS] > 2 * np.log(events.clip(min=1)) + RECORD_ALLOWANCE
        return roles


@inlined
def key_of(template_key: int, slot: int) -> int:
    """A hash that names a place."""
    return template_key * 0x3779B97F4A7C15 + slot


@inlined
def score_of(value: float, slot: int, facts: Floats, role: Fields) -> float:
    """−log10 of the p-value of a number, given the `facts` and the `role` of its place. A normal number scores 0.

    At the margin, the p-value of an amount is one over the number of training values. It then falls by a factor of e
    for each further standard deviation.
    """
    if facts[EVENTS] < MIN_EVENTS:
        return 0.0
    if holds_codes(slot, facts, role):
        for code in facts[CODES:]:
            if code == value:
                return 0.0
        return NEW_CODE_SCORE
    if role.is_growing:
        return 0.0
    excess = _beyond_margin(value, slot, facts[LOW], facts[HIGH])
    if excess <= 0:
        return 0.0
    mean = facts[TOTAL] / facts[EVENTS]
    variance = max(0.0, facts[SQUARES] / facts[EVENTS] - mean**2)
    deviation = max(MIN_DEVIATION, math.sqrt(variance))
    return (excess / deviation + math.log(facts[EVENTS])) / math.log(10)


@inlined
def holds_codes(slot: int, facts: Floats, role: Fields) -> bool:
    """Whether a place holds codes, so that any value that it has not held is amiss.

    It must have few values, which have three digits, or follow a word such as `code`, or are just 0.
    """
    if role.is_steady:
        return True
    if not role.are_few or is_duration(slot):
        return False
    return bool(facts[LOW] == facts[HIGH] == 0 or slot >> WORD_SHIFT in CODE_WORDS)


@inlined
def _beyond_margin(value: float, slot: int, low: float, high: float) -> float:
    """The natural logarithm of the factor by which an amount passes the margins around `low` and `high`."""
    scaled = math.asinh(value)
    if 0 <= scaled < low and not is_duration(slot):
        if value == 0:  # no factor leads to 0, so it is amiss where every value was over 1
            return low - math.asinh(1.0)
        return low - (scaled + math.log(FALL_MARGIN))
    if 0 < high < scaled and high < 1:  # there arcsinh is no logarithm, and seconds must alarm as milliseconds do
        return math.log(value / math.sinh(high) / RISE_MARGIN)
    below = low - scaled if value < 0 else 0.0
    return max(scaled - high, below) - math.log(RISE_MARGIN)


@kernel
def _empty_facts(place_count: int) -> Floats:
    facts = np.zeros((place_count, FACTS))
    for place in range(place_count):
        facts[place, LOW] = np.inf
        facts[place, HIGH] = -np.inf
        for column in range(CODES, FACTS):
            facts[place, column] = np.nan
    return facts


@inlined
def _add_code(facts: Floats, value: float) -> None:
    """Enter a value among one place's distinct values, unless they are full."""
    if not math.isnan(facts[-1]):
        return
    for column in range(CODES, FACTS):
        if facts[column] == value or math.isnan(facts[column]):
            facts[column] = value
            return


@kernel
def _summarise(places: Ints, values: Floats, place_count: int) -> Floats:
    """`Places.facts` of values, where `places` gives the row that each belongs to."""
    all_facts = _empty_facts(place_count)
    for at in range(len(places)):
        facts = all_facts[places[at]]
        scaled = math.asinh(values[at])
        facts[EVENTS] += 1
        facts[TOTAL] += scaled
        facts[SQUARES] += scaled**2
        facts[RECORDS] += scaled > facts[HIGH]
        facts[LOW] = min(facts[LOW], scaled)
        facts[HIGH] = max(facts[HIGH], scaled)
        _add_code(facts, values[at])
    return all_facts


@kernel
def _merge_facts(places: Ints, partial_facts: Floats, place_count: int) -> Floats:
    """Combine rows of `Places.facts`, where `places` gives the row of the result that each belongs to."""
    all_facts = _empty_facts(place_count)
    for at in range(len(places)):
        facts = all_facts[places[at]]
        partial = partial_facts[at]
        for column in (EVENTS, TOTAL, SQUARES):
            facts[column] += partial[column]
        facts[LOW] = min(facts[LOW], partial[LOW])
        facts[HIGH] = max(facts[HIGH], partial[HIGH])
        facts[RECORDS] = max(facts[RECORDS], partial[RECORDS])
        for value in partial[CODES:]:
            if not math.isnan(value):
                _add_code(facts, value)
    return all_facts
