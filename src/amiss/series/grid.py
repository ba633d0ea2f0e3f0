"""Lays a history out as a table of days by slots of the day, in which its calendar terms are fitted."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import kernel
from amiss.series import seasons
from amiss.series.circumstances import Holidays
from amiss.series.occasions import Days, Residuals
from amiss.series.seasons import Calendar
from amiss.series.time import DAY, LONGEST_DAILY_INTERVAL, is_coarse


class Grid(NamedTuple):
    """The cell of each row of a history. Rows without dates all lie in one cell."""

    clock: Floats
    days: Days  # those that have rows
    day: Ints  # each row's position among those
    slot: Ints  # each row's slot of the day
    slots: int  # in a day
    interval: float  # the usual seconds between rows
    calendar: Calendar | None  # None unless the rows can show a weekly season

    @classmethod
    def of(cls, clock: Floats, interval: float, holidays: Holidays | None) -> "Grid":
        is_dated = not np.isnan(clock[0])
        slots = max(seasons.slots_for(interval), 1) if is_dated else 1
        numbers, day = days_of(clock)
        shows_holidays = is_dated and interval < LONGEST_DAILY_INTERVAL
        days = Days(numbers, holidays if shows_holidays else None)
        return cls(clock, days, day, slots_of(clock, slots), slots, interval, Calendar.of(clock, interval))

    @property
    def is_dated(self) -> bool:
        return not np.isnan(self.clock[0])

    @property
    def is_coarse(self) -> bool:
        return self.is_dated and is_coarse(self.interval)

    def tabled(self, values: Floats) -> Residuals:
        """Summarise one metric's rows in each cell."""
        return Residuals(*_tabled(values, self.day, self.slot, len(self.days), self.slots))


def days_of(clock: Floats) -> tuple[Ints, Ints]:
    """Return the days since 1970 on which the rows lie, and each row's position among those."""
    day_numbers = (np.nan_to_num(clock) // DAY).astype(np.int64)
    distinct, positions = np.unique(day_numbers, return_inverse=True)
    return distinct, positions


def slots_of(clock: Floats, slots: int) -> Ints:
    """Return each row's slot, in a day of so many."""
    slot = (np.nan_to_num(clock) % DAY * slots / DAY).astype(np.int64)
    return np.asarray(np.minimum(slot, slots - 1))


@kernel
def _tabled(values: Floats, day: Ints, slot: Ints, days: int, slots: int) -> tuple[Floats, Floats, Floats]:
    """Return three tables of (days, slots): the mean, the lowest and the highest value. An empty cell has NaN."""
    means = np.full((days, slots), np.nan)
    lows = means.copy()
    highs = means.copy()
    counts = np.zeros((days, slots))
    for row, value in enumerate(values):
        if np.isfinite(value):
            cell = day[row], slot[row]
            counts[cell] += 1
            if counts[cell] == 1:
                means[cell] = lows[cell] = highs[cell] = value
            means[cell] += (value - means[cell]) / counts[cell]
            lows[cell] = min(lows[cell], value)
            highs[cell] = max(highs[cell], value)
    return means, lows, highs
