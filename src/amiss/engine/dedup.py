"""Remember a stream's latest rows and their results, so that a row sent again counts only once."""

import time
import zlib
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from amiss._utils.arrays import Floats, Ints
from amiss.engine.result import Sheet
from amiss.io.values import cells
from amiss.items.rows import Rows
from amiss.storage.records import Record, Shape

MAX_ROWS = 100_000
AHEAD = 86400.0  # seconds: more than any time zone explains


class Arrivals(NamedTuple):
    """A group's rows that are not in its ledger."""

    new: Ints  # they carry the stream on
    late: Ints  # older than its last row
    prints: Ints  # of the late rows, then the new
    sent: int  # how many rows came, known ones too
    after: float  # the time of the stream's last row before these, or minus infinity


class DedupCache(Record):
    """Oldest first."""

    prints: Annotated[Ints, Shape("rows")]
    seconds: Annotated[Floats, Shape("rows")]
    numbers: Annotated[Floats, Shape("rows", 5)]  # score, p-value, shifted, mark, incident
    blame: dict[int, tuple[str, str]]  # by print
    horizon: float  # rows up to this time are forgotten

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0), np.empty((0, 5)), {}, -np.inf)

    def sort(self, items: Rows, rows: Ints, sheet: Sheet) -> Arrivals:
        """Give known rows their old results, and tell the others apart."""
        prints = fingerprints(items[rows])
        places = pd.Index(self.prints).get_indexer(prints)
        known, seconds = places >= 0, items.seconds[rows]
        again, old = rows[known], self.numbers[places[known]].T
        sheet.scores[again], sheet.p_values[again], sheet.shifted[again], sheet.marks[again] = old[:4]
        sheet.incidents[again] = old[4]
        for row, known_print in zip(again.tolist(), prints[known].tolist(), strict=True):
            sheet.causes[row], sheet.reasons[row] = self.blame.get(known_print, (None, None))
        sheet.repeated[rows] = known | (seconds <= self.horizon)
        before = self.seconds[~is_from_the_future(self.seconds, seconds.max())]
        late = ~known & (seconds < (last := float(before.max(initial=-np.inf))))
        return Arrivals(rows[~known & ~late], rows[late], prints[~known], len(rows), last)

    def extended(self, arrivals: Arrivals, items: Rows, sheet: Sheet, least: int) -> Self:
        """With the rows just judged. The next export may overlap all of this one, so a long one is kept."""
        rows = np.r_[arrivals.late, arrivals.new]
        columns = sheet.scores, sheet.p_values, sheet.shifted, sheet.marks, sheet.incidents
        numbers = np.vstack([self.numbers, np.column_stack([column[rows] for column in columns])])
        prints, seconds = np.r_[self.prints, arrivals.prints], np.r_[self.seconds, items.seconds[rows]]
        size = min(max(least, 2 * arrivals.sent), MAX_ROWS)
        order = np.argsort(seconds, kind="stable")
        dropped, kept = order[:-size], order[-size:]
        blame = self.blame | {
            new_print: (sheet.causes[row], sheet.reasons[row])
            for row, new_print in zip(rows.tolist(), arrivals.prints.tolist(), strict=True)
            if sheet.causes[row] is not None
        }
        for old_print in prints[dropped].tolist():
            blame.pop(old_print, None)
        horizon = float(seconds[dropped].max(initial=self.horizon))
        return type(self)(prints[kept], seconds[kept], numbers[kept], blame, horizon)


def is_from_the_future(last: Any, seconds: float) -> Any:
    """Whether an earlier row's time is a clock's mistake. If it counted, every row after it would be late."""
    return last > max(time.time(), seconds) + AHEAD


def fingerprints(rows: Rows) -> Ints:
    """A number for each row, from its time and its values. Equal rows of one input differ by their rank.

    Values are rounded to single precision, so that a row is known again after a trip through text.
    """
    with np.errstate(over="ignore"):
        values = np.nan_to_num(rows.values.astype(np.float32), nan=-1e-30) + 0.0
    for j, column in enumerate(rows.columns):
        if column.levels is not None:
            sums = np.array([zlib.crc32(cells.key(level).encode()) >> 8 for level in column.levels])
            values[:, j] = sums[rows.values[:, j].astype(np.int64)]
    factors = np.cumprod(np.full(values.shape[1] + 2, 0x9E3779B97F4A7C15, dtype=np.uint64))
    prints = values.view(np.uint32) @ factors[2:] + np.round(rows.seconds, 6).view(np.uint64) * factors[1]
    if len(np.unique(prints)) < len(prints):
        prints += pd.Series(prints).groupby(prints).cumcount().to_numpy(np.uint64) * factors[0]
    return np.asarray(prints.view(np.int64))
