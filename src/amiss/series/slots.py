"""The seasons as a stream reads and learns them: an offset for each slot of the day, and one for each of the week."""

import math

from amiss.core.arrays import Fields, Singles
from amiss.core.compiled import inlined
from amiss.series import views
from amiss.series.time import DAY, MONDAY


@inlined
def place_in_week(clock: float, slots: int, rules: Fields) -> tuple[int, int, float]:
    """The slot of the day and of the week, or −1; and how far the row lies from the middle of its slot's rows."""
    if slots == 0 or math.isnan(clock):
        return -1, -1, 0.0
    place = (clock - MONDAY) * slots / DAY % (7 * slots)
    week_slot = min(int(place), 7 * slots - 1)
    offset = place - week_slot - 0.5 + 0.5 / rules.rows_per_slot if rules.rows_per_slot > 1.5 else 0.0
    return week_slot % slots, week_slot, offset


@inlined
def season_at(daily: Singles, weekly: Singles, slot: int, week_slot: int, offset: float) -> float:
    """Within a slot it follows the slope that both neighbours agree on, so a ramp is smooth and a step stays sharp."""
    if slot < 0:
        return 0.0
    here = float(daily[slot]) + weekly[week_slot]
    if offset == 0:
        return float(here)
    rise_before = here - daily[slot - 1] - weekly[week_slot - 1]
    rise_after = daily[slot + 1 - len(daily)] - here + weekly[week_slot + 1 - len(weekly)]
    if rise_before * rise_after <= 0:
        return float(here)
    return float(here + offset * views.clip((rise_before + rise_after) / 2, 2 * min(abs(rise_before), abs(rise_after))))


@inlined
def learn(daily: Singles, weekly: Singles, slot: int, week_slot: int, step: float, rules: Fields) -> None:
    if len(daily) > 1:  # a day of one slot would only repeat the level
        daily[slot] += rules.daily_gain / rules.rows_per_slot * step
    weekly[week_slot] += rules.weekly_gain / rules.rows_per_slot * step
