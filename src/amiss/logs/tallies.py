"""What each event adds to the channels of its bucket of time: a count for each part, and its durations."""

import math
from typing import NamedTuple

import numpy as np

from amiss.alerting.policy import INSIDE
from amiss.core.arrays import Floats, Ints, Records, record_type
from amiss.core.compiled import kernel
from amiss.items.levels import DEBUG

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
MAX_MESSAGES, MAX_FIELDS, MAX_TIMED = 16, 6, 6  # that have channels of their own
COUNTS = len(POOLS) + MAX_MESSAGES + MAX_FIELDS  # always so many, so that a scan's detectors can share their incidents
WIDTH = COUNTS + 2 * MAX_TIMED  # of a bucket's sums: the counts; how many durations came; the sums of their logarithms
ODD_SCORE = 3.0

TALLY = record_type(event=np.int64, column=np.int64, amount=np.float64)


class Timing(NamedTuple):
    """The places whose numbers are durations."""

    keys: Ints
    floors: Floats  # which are added to them, so that 0 has a logarithm


@kernel
def tallies_of(
    codes: Ints, starts: Ints, number_starts: Ints, values: Floats, traits: Records, numbers: Records, roles: Records,
    timed: Ints, floors: Floats, counts_debug: bool, marks: Ints | None,
) -> Records:  # fmt: skip
    """The `TALLY` of some events, in their order. The arguments are those of `Parts`, `Matched` and `Timing`.

    By its mark, an event that is told as a new error is not counted as new. Training has no marks, and nothing new.
    """
    found = np.empty(len(codes) + 3 * len(values), TALLY)
    count = 0
    for event in range(len(starts) - 1):
        is_debug = traits[codes[starts[event]]].severity == DEBUG
        first = count
        for part in range(starts[event], starts[event + 1]):
            template = traits[codes[part]]
            column = template.column
            if marks is not None and not template.is_known:
                column = NEW if template.may_flood and not is_debug and marks[event] < INSIDE else -1
            if is_debug and not counts_debug:
                continue
            if column >= 0:
                found[count].column = column
                found[count].amount = 1.0
                count += 1
            for at in range(number_starts[part], number_starts[part + 1]):
                number = numbers[at]
                column = ODD if marks is not None and number.score > ODD_SCORE else -1
                is_status = template.is_of_http and number.place >= 0 and roles[number.place].is_status
                if is_status and 400 <= values[at] < 600:
                    column = STATUS_5XX if values[at] >= 500 else STATUS_4XX
                if column >= 0:
                    found[count].column = column
                    found[count].amount = 1.0
                    count += 1
                for j in range(len(timed)):
                    if timed[j] == number.key and values[at] >= 0:
                        found[count].column = COUNTS + j
                        found[count].amount = 1.0
                        found[count + 1].column = COUNTS + MAX_TIMED + j
                        found[count + 1].amount = math.log(values[at] + floors[j])
                        count += 2
        for at in range(first, count):
            found[at].event = event
    return found[:count]
