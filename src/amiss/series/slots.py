"""Reads and updates a stream's seasons: an offset for each slot of the day, and one for each slot of the week."""

import math

from amiss.core.arrays import Fields, Singles
from amiss.core.compiled import inlined
from amiss.series import views
from amiss.series.time import DAY, MONDAY

SEVERAL_ROWS = 1.5  # A slot with more rows than this, on average, holds several, and so has a slope within it.


@inlined
def place_in_week(clock: float, slots: int, rules: Fields) -> tuple[int, int, float]:
    """Return a row's slot of the day, its slot of the week, and its offset from the middle of that slot's rows.

    A day has `slots` slots, which are also the offset's unit. Both slots are −1 if there are no seasons or no date.
    """
    if slots == 0 or math.isnan(clock):
        return -1, -1, 0.0
    place = (clock - MONDAY) * slots / DAY % (7 * slots)
    week_slot = min(int(place), 7 * slots - 1)
    offset = 0.0
    if rules.rows_per_slot > SEVERAL_ROWS:
        offset = place - week_slot - 0.5 + 0.5 / rules.rows_per_slot
    return week_slot % slots, week_slot, offset


@inlined
def season_at(daily: Singles, weekly: Singles, slot: int, week_slot: int, offset: float) -> float:
    """Return the season at a row, interpolated within its slot.

    It follows only a slope on which both neighbouring slots agree, so a ramp is smooth and a step stays sharp.
    """
    if slot < 0:
        return 0.0
    here = float(daily[slot]) + weekly[week_slot]
    if offset == 0:
        return float(here)
    rise_before = here - daily[slot - 1] - weekly[week_slot - 1]
    rise_after = daily[slot + 1 - len(daily)] - here + weekly[week_slot + 1 - len(weekly)]
    if rise_before * rise_after <= 0:
        return float(here)
    steepest = 2 * min(abs(rise_before), abs(rise_after))
    slope = views.clip((rise_before + rise_after) / 2, steepest)
    return float(here + offset * slope)


@inlined
def learn(daily: Singles, weekly: Singles, slot: int, week_slot: int, step: float, rules: Fields) -> None:
    """Move both seasons towards a row whose clipped error is `step`."""
    if len(daily) > 1:  # a day of one slot would only repeat the level
        daily[slot] += rules.daily_gain / rules.rows_per_slot * step
    weekly[week_slot] += rules.weekly_gain / rules.rows_per_slot * step
