"""A table's rows as the detector takes them: numbers apart from categories, and times as an hour and a weekday."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.storage.records import Record
from amiss.items.rows import Column, Rows
from amiss.metrics.encoding import clock_size_of
from amiss.series.time import DAY, weekday_of

HOUR, YEAR = 3600, 365 * DAY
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
        if not len(known := rows.clock[np.isfinite(rows.clock)]):
            return cls()
        size, first, last = clock_size_of(known), float(known.min()), float(known.max())
        has_hours = size > 0 and len(np.unique(known % DAY // HOUR)) > 2  # bare dates have none
        parts = ("date",) + ("hour",) * has_hours + ("weekday",) * (size == 3)
        return cls(parts, (first - YEAR - (last - first) / 2, last + 30 * YEAR))

    def is_consistent(self) -> bool:
        return set(self.parts) <= CALENDAR.keys()

    @property
    def columns(self) -> list[Column]:
        """The categories that `codes` adds after the table's own."""
        return [CALENDAR[name] for name in self.parts]

    def codes(self, clock: Floats) -> list[Floats]:
        """Each part's last level is that of a gap."""
        found = {
            "date": np.searchsorted(self.span, clock),
            "hour": clock % DAY // HOUR,
            "weekday": weekday_of(clock // DAY),
        }
        return [np.where(np.isnan(clock), len(CALENDAR[name].levels or ()) - 1, found[name]) for name in self.parts]


class Cells(NamedTuple):
    numbers: Floats  # (rows, numeric columns), with NaN for a gap
    codes: Ints  # (rows, categories): each one's level

    @classmethod
    def of(cls, rows: Rows, calendar: Calendar) -> "Cells":
        numbers, codes = rows.numbers_and_codes()
        codes = np.column_stack([codes, *calendar.codes(rows.clock)]) if calendar.parts else codes
        return cls(numbers, np.ascontiguousarray(codes, np.int64))

    def take(self, rows: Ints | Bools | slice) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])
