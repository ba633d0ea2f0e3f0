"""The compiled loop that encodes rows, and the layout of the arrays that it reads."""

import math

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Records
from amiss.core.compiled import inlined, kernel
from amiss.series.evidence import PLANNED
from amiss.series.time import DAY

PRESENT = 2.0  # units: the code of a category's own level, and of a weekend; also the radius of the clock
NEVER_SEEN = 12.0  # units: the code of a category, a gap or a constant's value that training never showed
LARGEST = 1e12  # units: the code of infinity
JUMP = 6.0  # units: a value this far from its running mean always restarts the mean
LEVEL_ROWS = 10.0  # the span of that running mean, which is called the value's level
# A column's role.
IGNORED, GAUGE, COUNTER, CONSTANT, CATEGORY = range(5)
# In `places`, a level that has no one-hot coordinate: never seen; or one of very many, or accepted by `update`.
UNKNOWN, ACCEPTED = -1, -2
# The rows of `scales`. A constant's accepted values run from LOW to HIGH. GAPLESS is 1 if a missing value is news.
CENTRE, UNIT, LOW, HIGH, GAPLESS = range(5)
LONG_TAIL = HIGH  # a category has no range. Here it says whether rare and new levels are one ordinary level.
# The rows of a stream's memory, which has a column for each value.
LAST_VALUE, LEVEL, SINCE_RESTART, LEVEL_BEFORE, LAST_COUNT, LAST_TIME = range(6)
MEMORY_ROWS = LAST_TIME + 1


@kernel
def readings(values: Floats, seconds: Floats, memory: Floats, roles: Ints, starts: Ints, step: float) -> Floats:
    """The values, with each counter as its rise per step."""
    shown = values.copy()
    for j, role in enumerate(roles):
        for row in range(len(values) if role == COUNTER else 0):
            if not math.isinf(values[row, j]):
                shown[row, j] = _rise(values[row, j], seconds[row] / step, memory, starts[j])
    return shown


@kernel
def encode_rows(
    values: Floats, shown: Floats, evidence: Records, learn: bool, clock: Floats, memory: Floats,
    roles: Ints, starts: Ints, scales: Floats, places: Ints, jumps: Floats,
    ordered: bool, has_levels: bool, clock_size: int,
) -> tuple[Floats, Bools]:  # fmt: skip
    """Code each row's values, then follow their levels, then add the clock.

    The arguments and the result are those of `Encoder.encode`.
    """
    width = starts[-1]
    points = np.zeros((len(values), width * (1 + has_levels) + clock_size))
    followed = np.empty(width)
    is_novel = np.zeros(len(values), np.bool_)
    for row in range(len(values)):
        point = points[row]
        for j, role in enumerate(roles):
            value, at, missing = shown[row, j], starts[j], math.isnan(values[row, j])
            if role == CATEGORY:
                place = places[j, int(value)] if value < places.shape[1] else UNKNOWN
                if place >= 0:
                    point[at + place] = PRESENT
                elif place == UNKNOWN:
                    point[starts[j + 1] - 1] = PRESENT if scales[LONG_TAIL, j] else NEVER_SEEN
            elif math.isinf(value):
                point[at] = math.copysign(LARGEST, value)
            elif role == IGNORED:
                continue
            elif missing and scales[GAPLESS, j]:
                point[at] = NEVER_SEEN
            elif math.isnan(value) or (role == COUNTER and value < 0):
                point[at] = memory[LAST_VALUE, at]
            elif role == CONSTANT:
                rounding = 1e-9 * abs(value)
                is_still_nothing = value == 0 and scales[LOW, j] > scales[HIGH, j]  # where training had no value
                is_known = scales[LOW, j] - rounding <= value <= scales[HIGH, j] + rounding
                point[at] = 0 if is_known or is_still_nothing else NEVER_SEEN
            else:
                value -= evidence[row, j].explained if len(evidence) else 0.0
                point[at] = min(max((value - scales[CENTRE, j]) / scales[UNIT, j], -LARGEST), LARGEST)
                # A gap after a spike takes the value before it, or the spike would last through the gap.
                if ordered and not abs(point[at] - memory[LEVEL, at]) > JUMP:
                    memory[LAST_VALUE, at] = point[at]
        if has_levels:
            for at in range(width):
                followed[at] = point[at]
            for j in range(len(roles) if len(evidence) else 0):
                is_novel[row] |= point[starts[j + 1] - 1] == NEVER_SEEN
                found = evidence[row, j]
                # The forecaster follows a fault or a job. In the level, it would linger.
                if jumps[starts[j]] and (found.status == PLANNED or (learn and found.status > PLANNED)):
                    followed[starts[j]] = (found.expected - found.explained - scales[CENTRE, j]) / scales[UNIT, j]
            _follow_levels(followed, point[width:], memory, jumps)
        if clock_size:
            _add_clock(point[-clock_size:], clock[row])
    return points, is_novel


@inlined
def _rise(count: float, now: float, memory: Floats, at: int) -> float:
    """A counter's rise per step, negative after a fall. `now` is in steps; without times, a row is a step."""
    if math.isnan(now):
        memory[LAST_TIME, at] -= 1
        now = 0.0
    if math.isnan(count):
        return np.nan
    elapsed = now - memory[LAST_TIME, at]
    if elapsed == 0 and count == memory[LAST_COUNT, at]:  # the same reading again
        return np.nan
    rise = (count - memory[LAST_COUNT, at]) / (elapsed if elapsed > 0 else 1.0)
    memory[LAST_COUNT, at], memory[LAST_TIME, at] = count, now
    return float(rise)


@inlined
def _follow_levels(values: Floats, levels: Floats, memory: Floats, jumps: Floats) -> None:
    """Move each level towards its value: a plain mean just after a restart, then an exponential one.

    A value that jumps back within a few rows takes up its old level, so that a spike leaves no trace.
    """
    for at, jump in enumerate(jumps):
        value, level, count = values[at], memory[LEVEL, at], memory[SINCE_RESTART, at]
        if not abs(value - level) <= jump:
            if count == LEVEL_ROWS:
                memory[LEVEL_BEFORE, at] = level
            level, count = value, 0.0
            if abs(value - memory[LEVEL_BEFORE, at]) <= jump:
                level, count = memory[LEVEL_BEFORE, at], LEVEL_ROWS
        memory[SINCE_RESTART, at] = count = min(count + 1, LEVEL_ROWS)
        levels[at] = memory[LEVEL, at] = level + (value - level) / count


@inlined
def _add_clock(axes: Floats, clock: float) -> None:
    """The time of day as a point on a circle, and the weekend. 1 January 1970 was a Thursday."""
    angle = 2 * math.pi * (clock % DAY) / DAY
    axes[0], axes[1] = PRESENT * math.sin(angle), PRESENT * math.cos(angle)
    if len(axes) == 3:
        axes[2] = PRESENT if (clock // DAY + 3) % 7 >= 5 else 0.0
