"""What a model makes of some events: each part's template, and a score for each number, part and event."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, Records, record_type
from amiss.core.compiled import kernel
from amiss.items.levels import ERROR
from amiss.logs import numbers
from amiss.logs.events import Parts
from amiss.logs.numbers import Places

NEW_TEMPLATE = 5.0  # its score, and 1 more for each step of severity

TEMPLATE = record_type(
    key=np.int64,  # a hash of it
    severity=np.int64,
    column=np.int64,  # in which it is counted if it is known, or −1
    is_known=np.bool_,
    is_of_http=np.bool_,  # it speaks of a request, so a number in it may be a status
    may_be_error=np.bool_,  # if it is new in an error's event, so is the error: it is no field such as `region`
    may_flood=np.bool_,  # while it is new: it is no field that training lacked altogether
)
NUMBER = record_type(
    key=np.int64,  # as `numbers.key_of` gives it
    place=np.int64,  # the known one, or −1
    score=np.float64,
)


class Matched(NamedTuple):
    templates: list[str]  # of each of the parts' shapes,
    traits: Records  # and its `TEMPLATE`
    numbers: Records
    part_scores: Floats
    scores: Floats  # of each event: that of its strangest part
    new_errors: Ints  # of each event: a shape of it that is new and an error; or −1

    @classmethod
    def of(cls, parts: Parts, templates: list[str], traits: Records, places: Places) -> "Matched":
        return cls(templates, traits, *_scored(*parts[1:], traits, places.keys, places.facts, places.roles))


@kernel
def _scored(
    codes: Ints, starts: Ints, number_starts: Ints, slots: Ints, values: Floats, traits: Records,
    keys: Ints, facts: Floats, roles: Records,
) -> tuple[Records, Floats, Floats, Ints]:  # fmt: skip
    found = np.zeros(len(values), NUMBER)
    part_scores = np.zeros(len(codes))
    scores = np.zeros(len(starts) - 1)
    new_errors = np.full(len(scores), -1)
    for event in range(len(scores)):
        for part in range(starts[event], starts[event + 1]):
            template = traits[codes[part]]
            if not template.is_known:
                severity = max(template.severity, traits[codes[starts[event]]].severity, 0)
                part_scores[part] = NEW_TEMPLATE + severity
                if severity == ERROR and template.may_be_error and new_errors[event] < 0:
                    new_errors[event] = codes[part]
            for at in range(number_starts[part], number_starts[part + 1]):
                number = found[at]
                number.key = numbers.key_of(template.key, slots[at])
                place = np.searchsorted(keys, number.key)
                number.place = place if place < len(keys) and keys[place] == number.key else -1
                if number.place >= 0:
                    number.score = numbers.score_of(values[at], slots[at], facts[place], roles[place])
                    part_scores[part] = max(part_scores[part], number.score)
            scores[event] = max(scores[event], part_scores[part])
    return found, part_scores, scores, new_errors
