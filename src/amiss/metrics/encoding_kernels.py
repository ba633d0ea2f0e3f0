"""The compiled loop that encodes rows, and the layout of the arrays that it reads."""

import math

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Records
from amiss.core.columns.ranges import LARGEST, is_accepted_constant
from amiss.core.compiled import inlined, kernel
from amiss.series.evidence import PLANNED
from amiss.series.time import DAY, MONDAY

PRESENT = 2.0  # units: the code of a category's own level, and of a weekend; also the radius of the clock
NEVER_SEEN = 12.0  # units: the code of a category, a gap or a constant's value that training never showed
JUMP = 6.0  # units: a value this far from its running mean always restarts the mean
LEVEL_ROWS = 10.0  # the span of that running mean, which is called the value's level
SATURDAY = 5  # days after Monday

# The size of a point's clock.
NO_CLOCK = 0
DAILY_CLOCK = 2  # the sine and the cosine of the time of day
WEEKLY_CLOCK = 3  # and whether it is the weekend

# A column's role.
IGNORED = 0  # it only counts rows
GAUGE = 1
COUNTER = 2
CONSTANT = 3
CATEGORY = 4

# In `Encoder.places`, the levels that have no one-hot coordinate.
UNKNOWN = -1  # it was never seen
ACCEPTED = -2  # it is one of very many, or `update` accepted it

# The rows of `Encoder.scales`.
CENTRE = 0
UNIT = 1
LOW = 2  # the ends of the recurring range, or of a constant's accepted values
HIGH = 3
GAPLESS = 4  # 1 if training had no missing value, so that one is an anomaly
SCALE_ROWS = 5
LONG_TAIL = HIGH  # a category has no range. Here it says whether rare and new levels are one ordinary level.

# The rows of a stream's memory, which has a column for each value.
LAST_VALUE = 0  # which stands in for a gap
LEVEL = 1
SINCE_RESTART = 2  # rows in the level, up to LEVEL_ROWS
LEVEL_BEFORE = 3  # the last settled level before a restart
LAST_COUNT = 4  # a counter's last reading
LAST_TIME = 5  # and its time, in steps
MEMORY_ROWS = 6


@kernel
def readings(values: Floats, seconds: Floats, memory: Floats, roles: Ints, starts: Ints, step: float) -> Floats:
    """The values, with each counter as its rise per step."""
    shown = values.copy()
    for j, role in enumerate(roles):
        if role != COUNTER:
            continue
        for row in range(len(values)):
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
    followed = np.empty(width)  # what each level moves towards
    is_novel = np.zeros(len(values), np.bool_)
    has_evidence = len(evidence) > 0
    for row in range(len(values)):
        point = points[row]
        for j, role in enumerate(roles):
            value = shown[row, j]
            at = starts[j]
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
            elif math.isnan(values[row, j]) and scales[GAPLESS, j]:
                point[at] = NEVER_SEEN
            elif math.isnan(value) or (role == COUNTER and value < 0):
                point[at] = memory[LAST_VALUE, at]
            elif role == CONSTANT:
                point[at] = _constant_code(value, scales[LOW, j], scales[HIGH, j])
            else:
                if has_evidence:
                    value -= evidence[row, j].explained
                point[at] = min(max((value - scales[CENTRE, j]) / scales[UNIT, j], -LARGEST), LARGEST)
                # A gap after a spike takes the value before it, or the spike would last through the gap.
                if ordered and not abs(point[at] - memory[LEVEL, at]) > JUMP:
                    memory[LAST_VALUE, at] = point[at]

        if has_levels:
            for at in range(width):
                followed[at] = point[at]
            if has_evidence:
                for j in range(len(roles)):
                    is_novel[row] |= point[starts[j + 1] - 1] == NEVER_SEEN
                    forecast = evidence[row, j]
                    # The forecaster follows a fault or a job. In the level, it would linger.
                    if jumps[starts[j]] and (forecast.status == PLANNED or (learn and forecast.status > PLANNED)):
                        expected = forecast.expected - forecast.explained
                        followed[starts[j]] = (expected - scales[CENTRE, j]) / scales[UNIT, j]
            _follow_levels(followed, point[width:], memory, jumps)

        if clock_size:
            _add_clock(point[-clock_size:], clock[row])
    return points, is_novel


@inlined
def _constant_code(value: float, low: float, high: float) -> float:
    """0 for an accepted value. A column that was empty in training has `low` above `high`, and accepts only 0."""
    is_still_nothing = value == 0 and low > high
    if is_still_nothing or is_accepted_constant(value, low, high):
        return 0.0
    return NEVER_SEEN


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
    memory[LAST_COUNT, at] = count
    memory[LAST_TIME, at] = now
    return float(rise)


@inlined
def _follow_levels(values: Floats, levels: Floats, memory: Floats, jumps: Floats) -> None:
    """Move each level towards its value: a plain mean just after a restart, then an exponential one.

    A value that jumps back within a few rows takes up its old level, so that a spike leaves no trace.
    """
    for at, jump in enumerate(jumps):
        value = values[at]
        level = memory[LEVEL, at]
        count = memory[SINCE_RESTART, at]
        if not abs(value - level) <= jump:  # also where the level is still NaN
            if count == LEVEL_ROWS:
                memory[LEVEL_BEFORE, at] = level
            if abs(value - memory[LEVEL_BEFORE, at]) <= jump:
                level = memory[LEVEL_BEFORE, at]
                count = LEVEL_ROWS
            else:
                level = value
                count = 0.0
        count = min(count + 1, LEVEL_ROWS)
        level += (value - level) / count
        memory[SINCE_RESTART, at] = count
        memory[LEVEL, at] = level
        levels[at] = level


@inlined
def _add_clock(axes: Floats, clock: float) -> None:
    """Write the time of day as a point on a circle, and then whether it is the weekend.

    An independent row may lack its time. It stays at the circle's centre, which is equally far from every hour.
    """
    if math.isnan(clock):
        return
    angle = 2 * math.pi * (clock % DAY) / DAY
    axes[0] = PRESENT * math.sin(angle)
    axes[1] = PRESENT * math.cos(angle)
    if len(axes) == WEEKLY_CLOCK:
        weekday = (clock // DAY - MONDAY / DAY) % 7
        axes[2] = PRESENT if weekday >= SATURDAY else 0.0
