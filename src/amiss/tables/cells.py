"""A table's rows as the detector takes them: numbers apart from categories, and times as an hour and a weekday."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.storage.records import Record
from amiss.items.rows import Column, Rows
from amiss.metrics.encoding import clock_size_of
from amiss.metrics.encoding_kernels import NO_CLOCK, WEEKLY_CLOCK
from amiss.series.time import DAY, HOUR, weekday_of

YEAR = 365 * DAY
YEARS_AHEAD = 30  # a later date is a placeholder or a slip, since no model is in use for so long
MIN_HOURS = 3  # bare dates show only midnight, or two hours across daylight saving
CALENDAR = {
    "date": Column("date", ("far in the past", "as usual", "far in the future", "")),
    "hour": Column("hour", (*map(str, range(24)), "")),
    "weekday": Column("weekday", ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday", "")),
}


class Calendar(Record):
    """The parts of the rows' times that training has covered, and the span of plausible times."""

    parts: tuple[str, ...] = ()
    span: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(cls, rows: Rows) -> "Calendar":
        times = rows.clock[np.isfinite(rows.clock)]
        if not len(times):
            return cls()
        clock_size = clock_size_of(times)
        parts = ["date"]
        if clock_size != NO_CLOCK and len(np.unique(times % DAY // HOUR)) >= MIN_HOURS:
            parts.append("hour")
        if clock_size == WEEKLY_CLOCK:
            parts.append("weekday")
        first = float(times.min())
        last = float(times.max())
        earliest = first - YEAR - (last - first) / 2
        return cls(tuple(parts), (earliest, last + YEARS_AHEAD * YEAR))

    def is_consistent(self) -> bool:
        return set(self.parts) <= CALENDAR.keys()

    @property
    def columns(self) -> list[Column]:
        """The categories that `codes` adds after the table's own."""
        return [CALENDAR[name] for name in self.parts]

    def codes(self, clock: Floats) -> list[Floats]:
        """For each part, the level of each time. A part's last level is that of a gap."""
        codes = {
            "date": np.searchsorted(self.span, clock),
            "hour": clock % DAY // HOUR,
            "weekday": weekday_of(clock // DAY),
        }
        return [np.where(np.isnan(clock), len(CALENDAR[name].levels or ()) - 1, codes[name]) for name in self.parts]


class Cells(NamedTuple):
    """Rows without their texts. The calendar's parts are the last categories."""

    numbers: Floats  # (rows, numeric columns), with NaN for a gap
    codes: Ints  # (rows, categories): each one's level

    @classmethod
    def of(cls, rows: Rows, calendar: Calendar) -> "Cells":
        numbers, codes = rows.numbers_and_codes()
        if calendar.parts:
            codes = np.column_stack([codes, *calendar.codes(rows.clock)])
        return cls(numbers, np.ascontiguousarray(codes, np.int64))

    def take(self, rows: Ints | Bools | slice) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])
