"""Score events whose templates have been looked up: each number, then each part, and then each event."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, Records, record_type
from amiss.core.compiled import kernel
from amiss.items.levels import ERROR
from amiss.logs import numbers
from amiss.logs.events import Parts
from amiss.logs.numbers import Places

NEW_TEMPLATE = 5.0  # the score of a new template. A warning scores 1 more, and an error 2 more.

TEMPLATE = record_type(  # what the kernels need to know of a template
    key=np.int64,  # a hash of its text
    severity=np.int64,
    column=np.int64,  # the column of a bucket in which it is counted if it is known, or −1
    is_known=np.bool_,
    is_of_http=np.bool_,  # it speaks of a request, so a number in it may be a status
    may_be_error=np.bool_,  # it says what went wrong, as a message does and a field such as `region` does not
    may_flood=np.bool_,  # it counts among the new events, as a field that training lacked altogether does not
)
NUMBER = record_type(
    key=np.int64,  # of its place, as `numbers.key_of` gives it
    place=np.int64,  # its row in `Places`, or −1 if training never showed it
    score=np.float64,
)


class Matched(NamedTuple):
    """What a model makes of the `Parts` of some events."""

    templates: list[str]  # one for each of the parts' shapes
    traits: Records  # (shapes,) of `TEMPLATE`
    numbers: Records  # (numbers,) of `NUMBER`
    part_scores: Floats  # (parts,)
    scores: Floats  # (events,): the highest score among each event's parts
    new_errors: Ints  # (events,): the shape that makes each a new error, or −1

    @classmethod
    def of(cls, parts: Parts, templates: list[str], traits: Records, places: Places) -> "Matched":
        scored = _score(
            parts.codes, parts.starts, parts.number_starts, parts.slots, parts.values, traits,
            places.keys, places.facts, places.roles,
        )  # fmt: skip
        return cls(templates, traits, *scored)


@kernel
def _score(
    codes: Ints, starts: Ints, number_starts: Ints, slots: Ints, values: Floats, traits: Records,
    keys: Ints, facts: Floats, roles: Records,
) -> tuple[Records, Floats, Floats, Ints]:  # fmt: skip
    """The last four fields of `Matched`. The arguments are the arrays of `Parts` and of `Places`."""
    scored_numbers = np.zeros(len(values), NUMBER)
    part_scores = np.zeros(len(codes))
    scores = np.zeros(len(starts) - 1)
    new_errors = np.full(len(scores), -1)
    for event in range(len(scores)):
        for part in range(starts[event], starts[event + 1]):
            template = traits[codes[part]]
            if not template.is_known:
                message = traits[codes[starts[event]]]
                severity = max(template.severity, message.severity, 0)
                part_scores[part] = NEW_TEMPLATE + severity
                if severity == ERROR and template.may_be_error and new_errors[event] < 0:
                    new_errors[event] = codes[part]
            for at in range(number_starts[part], number_starts[part + 1]):
                number = scored_numbers[at]
                number.key = numbers.key_of(template.key, slots[at])
                number.place = -1
                place = np.searchsorted(keys, number.key)
                if place < len(keys) and keys[place] == number.key:
                    number.place = place
                    number.score = numbers.score_of(values[at], slots[at], facts[place], roles[place])
                    part_scores[part] = max(part_scores[part], number.score)
            scores[event] = max(scores[event], part_scores[part])
    return scored_numbers, part_scores, scores, new_errors
