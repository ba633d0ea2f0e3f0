"""What each event adds to the channels of its bucket of time: a count for each part, and its durations."""

import math
from typing import NamedTuple

import numpy as np

from amiss.alerting.policy import INSIDE
from amiss.core.arrays import Fields, Floats, Ints, Records, record_type
from amiss.core.compiled import inlined, kernel
from amiss.items.levels import DEBUG

# The first columns of a bucket. Each counts many templates together.
POOLS = (
    "other events",
    "other warnings",
    "other errors",
    "new events",
    "events with an unusual number",
    "status 4xx",
    "status 5xx",
)
ERRORS, NEW, ODD, STATUS_4XX, STATUS_5XX = range(2, 7)  # the pools before `NEW` are by severity
MAX_MESSAGES = 16  # the commonest templates of messages have a column each
MAX_FIELDS = 6  # and so do the commonest values of fields
MAX_TIMED = 6  # and the commonest durations
COUNTS = len(POOLS) + MAX_MESSAGES + MAX_FIELDS  # always so many, so that a scan's detectors can share their incidents
WIDTH = COUNTS + 2 * MAX_TIMED  # of a bucket's sums: the counts; how many durations came; the sums of their logarithms
ODD_SCORE = 3.0  # a number that scores more is counted as unusual

TALLY = record_type(event=np.int64, column=np.int64, amount=np.float64)  # one addition to a bucket's sums


class Timing(NamedTuple):
    """The places whose numbers are durations."""

    keys: Ints
    floors: Floats  # which are added to them, so that 0 has a logarithm


@kernel
def tallies_of(
    codes: Ints, starts: Ints, number_starts: Ints, values: Floats, traits: Records, numbers: Records, roles: Records,
    timed_keys: Ints, floors: Floats, counts_debug: bool, marks: Ints | None,
) -> Records:  # fmt: skip
    """The `TALLY` of some events, in their order. The arguments are those of `Parts`, `Matched` and `Timing`.

    Training has no `marks`, and nothing in it is new or unusual. In a check, an event that its mark has put in the
    incident of a new error is not counted as new too.
    """
    tallies = np.empty(len(codes) + 3 * len(values), TALLY)  # a number gives a pool and a duration's two sums at most
    count = 0
    for event in range(len(starts) - 1):
        is_debug = traits[codes[starts[event]]].severity == DEBUG
        if is_debug and not counts_debug:
            continue
        for part in range(starts[event], starts[event + 1]):
            template = traits[codes[part]]
            column = template.column
            if marks is not None and not template.is_known:
                counts_as_new = template.may_flood and not is_debug and marks[event] < INSIDE
                column = NEW if counts_as_new else -1
            if column >= 0:
                count = _append(tallies, count, event, column, 1.0)

            for at in range(number_starts[part], number_starts[part + 1]):
                number = numbers[at]
                value = values[at]
                is_status = template.is_of_http and number.place >= 0 and roles[number.place].is_status
                if is_status and 400 <= value < 600:
                    count = _append(tallies, count, event, STATUS_5XX if value >= 500 else STATUS_4XX, 1.0)
                elif marks is not None and number.score > ODD_SCORE:
                    count = _append(tallies, count, event, ODD, 1.0)
                for timing in range(len(timed_keys)):
                    if timed_keys[timing] == number.key and value >= 0:
                        logarithm = math.log(value + floors[timing])
                        count = _append(tallies, count, event, COUNTS + timing, 1.0)
                        count = _append(tallies, count, event, COUNTS + MAX_TIMED + timing, logarithm)
    return tallies[:count]


@inlined
def _append(tallies: Fields, count: int, event: int, column: int, amount: float) -> int:
    tallies[count].event = event
    tallies[count].column = column
    tallies[count].amount = amount
    return count + 1
