"""Give every line a time: its own if that can be believed, and else that of the line before."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Ints, Records
from amiss.core.compiled import inlined, kernel
from amiss.io.logs import stamps
from amiss.io.logs.stamps import CLOCK_ONLY, DATED, DAY, NO_OFFSET, NO_TIME, SECOND

USUAL_PLACE = 0.2  # the share of the stamps that must be at one place in their lines, for it to be the log's own
UNKNOWN = -(2**62)  # in place of a time
FAR_FUTURE = 366  # days from now, beyond which a date speaks against the order that gave it
LIKELY_STEP = DAY // 4  # a clock without a date goes on the day that puts it from 6 hours back to 18 ahead


class Moment(NamedTuple):
    """A line's time, with which the next lines go on."""

    micros: int = UNKNOWN  # since 1970: in UTC if it has an offset, and else by the log's clock
    offset: int = NO_OFFSET


def usual_place(times: Records) -> int:
    """A log writes its times at one place: the earliest that many lines use."""
    counts = np.bincount(times["place"][times["form"] != NO_TIME], minlength=1)
    return int(np.argmax(counts >= min(counts.max(), USUAL_PLACE * counts.sum())))


def date_order_of(texts: Sequence[str]) -> tuple[int, bool]:
    """The order in which these lines' dates are real and lie closest together; and whether any other does as well.

    Of equals it is `YEAR_FIRST`, which for a year that comes last means the day first with dots, and else the month.
    """
    costs: dict[int, tuple[int, int, int]] = {}
    readings = {}
    for order in (stamps.YEAR_FIRST, stamps.MONTH_FIRST, stamps.DAY_FIRST):
        times = stamps.find_times(texts, order)
        if not costs and not (times["is_doubtful"] | times["is_misread"]).any():
            return order, False
        days = times["micros"][times["form"] == DATED] // DAY
        today = time.time() * SECOND / DAY
        valid_count = len(days) - times["is_misread"].sum()
        future_count = (days > today + FAR_FUTURE).sum()
        total_step = np.abs(np.diff(days)).sum()
        costs[order] = (-valid_count, future_count, total_step)
        readings[order] = days.tobytes()
    best = min(costs, key=costs.__getitem__)
    return best, any(costs[order] == costs[best] and readings[order] != readings[best] for order in costs)


def settled(times: Records, place: int, before: Moment) -> tuple[Ints, Moment]:
    """Each line's `Moment.micros`, and the last line's `Moment`. They are `UNKNOWN` if no line has a time.

    `place` is the `usual_place`. A date elsewhere, as in `Next run: …`, counts only if it lies between the times of the
    lines around it. Clocks without dates go on from `before`, or else end within twelve hours of now.
    """
    micros, offset = _settled(times, place, *before, int(time.time()) * SECOND)
    return micros, Moment(int(micros[-1]), offset)


@kernel
def _settled(times: Records, place: int, before: int, offset: int, now: int) -> tuple[Ints, int]:
    if offset == NO_OFFSET:
        offset = _first_offset(times, place)  # it also serves the lines before it
    micros = np.full(len(times), UNKNOWN)
    quoted = np.full(len(times), UNKNOWN)  # dates that stand elsewhere in their lines
    last = before
    is_adrift = False  # no date has told which day it is
    for at, stamp in enumerate(times):
        is_own = stamp.form != NO_TIME and stamp.place in (0, place)
        if is_own and stamp.offset != NO_OFFSET:
            offset = stamp.offset
        moment = stamp.micros
        if offset != NO_OFFSET:
            moment -= SECOND * (offset if stamp.offset == NO_OFFSET else stamp.offset)
        if is_own and stamp.form == CLOCK_ONLY:
            if last == UNKNOWN:
                is_adrift = True
            else:
                moment += _days_towards(last + LIKELY_STEP, moment)
        elif is_own and is_adrift:
            _move(micros, _days_towards(moment, last))
            is_adrift = False
        if is_own:
            micros[at] = last = moment
        elif stamp.form == DATED:
            quoted[at] = moment
    if is_adrift:
        _move(micros, _days_towards(now, last))
    _fill(micros, quoted, before)
    return micros, offset


@inlined
def _first_offset(times: Records, place: int) -> int:
    for stamp in times:
        if stamp.form != NO_TIME and stamp.offset != NO_OFFSET and stamp.place in (0, place):
            return int(stamp.offset)
    return NO_OFFSET


@inlined
def _days_towards(target: int, moment: int) -> int:
    """The whole days, in microseconds, that bring a moment nearest to the target."""
    return (target - moment + DAY // 2) // DAY * DAY


@inlined
def _move(micros: Ints, by: int) -> None:
    for at in range(len(micros)):
        if micros[at] != UNKNOWN:
            micros[at] += by


@inlined
def _fill(micros: Ints, quoted: Ints, before: int) -> None:
    """Give the lines that have no time of their own their `quoted` one if it fits, and else the one before."""
    following = UNKNOWN
    for at in range(len(micros) - 1, -1, -1):
        if micros[at] != UNKNOWN:
            following = micros[at]
        elif quoted[at] > following:
            quoted[at] = UNKNOWN
    last = following if before == UNKNOWN else before
    for at in range(len(micros)):
        if micros[at] == UNKNOWN:
            micros[at] = max(last, quoted[at])
        last = micros[at]
