"""A table's rows as the detector takes them: numbers apart from categories, and times as an hour and a weekday."""

from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints
from amiss.items.rows import Column, Rows
from amiss.metrics.encoding import clock_size_of

HOUR, DAY = 3600, 86400
CALENDAR = {
    "hour": Column("hour", (*map(str, range(24)), "")),
    "weekday": Column("weekday", ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday", "")),
}


class Cells(NamedTuple):
    numbers: Floats  # (rows, numeric columns), with NaN for a gap
    codes: Ints  # (rows, categories): each one's level

    @classmethod
    def of(cls, rows: Rows, calendar: tuple[str, ...]) -> "Cells":
        codes = rows.values[:, [each.levels is not None for each in rows.columns]]
        if calendar:  # 1 January 1970 was a Thursday
            parts = {"hour": rows.clock % DAY // HOUR, "weekday": (rows.clock // DAY + 3) % 7}
            dated = (np.nan_to_num(parts[name], nan=len(CALENDAR[name].levels or ()) - 1) for name in calendar)
            codes = np.column_stack([codes, *dated])
        numbers = rows.values[:, [each.is_number for each in rows.columns]]
        return cls(np.ascontiguousarray(numbers), np.ascontiguousarray(codes, np.int64))

    def take(self, rows: Ints | Bools | slice) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])


def columns_of(rows: Rows, calendar: tuple[str, ...]) -> tuple[list[Column], list[Column]]:
    """Those of the numbers, and those of the codes."""
    categories = [each for each in rows.columns if each.levels is not None]
    return [each for each in rows.columns if each.is_number], categories + [CALENDAR[name] for name in calendar]


def calendar_of(rows: Rows) -> tuple[str, ...]:
    """The parts of the rows' times that training has covered. Bare dates have no hour."""
    size, known = clock_size_of(rows.clock), rows.clock[np.isfinite(rows.clock)]
    has_hours = size > 0 and len(np.unique(known % DAY // HOUR)) > 2
    return ("hour",) * has_hours + ("weekday",) * (size == 3)
