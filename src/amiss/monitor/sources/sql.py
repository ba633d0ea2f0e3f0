"""Read the user's own SELECT, a window of time at a time. `postgres` and `sqlite` run it."""

import copy
import math
import re
import time
from abc import abstractmethod
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from amiss.core.arrays import Floats
from amiss.engine import ordering
from amiss.errors import AmissError, log
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.table import plain_name
from amiss.io.values import times
from amiss.items.rows import Column
from amiss.monitor.config import SQL_PIECE, Config, SqlSection
from amiss.monitor.http import Refused
from amiss.monitor.sources.history import (
    TIME,
    BadData,
    History,
    Reading,
    around_bad_data,
    joined,
    seconds_of,
    stamps_of,
    within,
)
from amiss.schema.batch import groups_of

HOUR, DAY = 3600.0, 86400.0
MAX_OFFSET = 15 * HOUR  # of any zone
FRESH = 1800.0  # seconds: a table that is being written has a row so near the present
ZONE = "stored_timezone"


class Sql(History):
    """If the query makes buckets, every bound lies on their edges, so that each bucket is whole and in its place."""

    def __init__(self, config: Config, section: SqlSection) -> None:
        super().__init__()
        self.config, self.section, self.page = config, section, 1000 * config.step
        self.width, self.phase = config.step, 0.0  # of the buckets
        self._knows_buckets = not re.search(r"(?i)\b(group|sample)\s+by\b", SQL_PIECE.sub(" ", section.query))
        self._knows_zone = config.timezone == "UTC" or section.stored_timezone is not None
        self._names: set[str] | None = None
        self._surveyed, self._latest = (0.0, 0.0), dict[str, pd.DataFrame]()

    @abstractmethod
    def select(self, start: float, end: float) -> pd.DataFrame:
        """Run the query with these bounds. Raises `BadData`, `Refused` or `Unavailable`."""

    @property
    def zone(self) -> str:
        """Of the stored times that have none of their own."""
        return self.section.stored_timezone or self.remembered.get(ZONE, "UTC")

    @property
    def is_local(self) -> bool:
        """Whether the bounds are compared by a wall clock, which daylight saving moves."""
        return self.zone != "UTC"

    def settled(self, now: float) -> float:
        return (now - self.section.delay - self.phase) // self.width * self.width + self.phase

    def still_gives(self, column: Column) -> bool:
        """If the query has been edited, the old one and the new must agree on the column's latest rows."""
        if self._names is not None and plain_name(column.name) not in self._names:
            return False
        if column.origin in ("", self.section.query):
            return True
        old, new = self._latest_by(column.origin), self._latest_by(self.section.query)
        if column.name not in old or column.name not in new or not old[TIME].equals(new[TIME]):
            return False
        before, after = (pd.to_numeric(each[column.name], errors="coerce").sort_values() for each in (old, new))
        return bool(np.allclose(before, after, rtol=1e-6, atol=0, equal_nan=True))

    def origin_of(self, column: str) -> str:
        return self.section.query

    def _latest_by(self, query: str) -> pd.DataFrame:
        """The rows that a query gives for the end of the range that was surveyed; none if it is refused."""
        if query not in self._latest:
            other, (start, end) = copy.copy(self), self._surveyed
            other.section, rows, span = msgspec.structs.replace(self.section, query=query), pd.DataFrame(), self.page
            with suppress(Refused):
                while not len(rows := joined(other._whole_buckets(end - span, end)[0])) and span < end - start:
                    span *= 4
            self._latest[query] = rows.sort_values(TIME, ignore_index=True) if len(rows) else rows
        return self._latest[query]

    def survey(self, start: float, end: float) -> dict[str, str]:
        self.select(end // HOUR * HOUR, end // HOUR * HOUR + self.width)  # a wrong query shows here
        self._find_zone()
        self._find_buckets(start, end)
        self._surveyed = start, min(end, self.settled(time.time()))
        return {}

    def read(self, start: float, end: float, only: Collection[str] | None = None) -> Reading:
        frames, failure = self._whole_buckets(start, end)
        if any(map(len, frames)) and not (self._knows_zone and self._knows_buckets):  # the table had been empty
            self.survey(start - DAY, end)
            frames, failure = self._whole_buckets(start, min(end, self.settled(time.time())))
        return Reading(within(joined(frames), start, end), {"sql.query": f"fails: {failure}"} if failure else {})

    def _whole_buckets(self, start: float, end: float) -> tuple[list[pd.DataFrame], BadData | None]:
        """Ask for a bucket more at the start, since `>` or `>=` is the user's choice."""
        margin = math.ceil(2 * HOUR / self.width) if self.is_local else 0

        def run(first: int, stop: int) -> pd.DataFrame:
            edges = self.phase + self.width * np.array([first - 1 - margin, stop + margin, first, stop])
            return within(self.timed(self.select(*edges[:2]), self.zone), *edges[2:])

        first, stop = math.floor((start - self.phase) / self.width), math.ceil((end - self.phase) / self.width - 1e-6)
        return around_bad_data(run, first, stop) if first < stop else ([], None)

    def timed(self, rows: pd.DataFrame, zone: str) -> pd.DataFrame:
        """The rows with their times under `TIME`."""
        if not len(rows):
            return pd.DataFrame()
        table = reading.read(rows, ReadOptions(content="series", verbatim=tuple(self.config.by)))
        name = self.time_column(table.frame)
        try:
            read = times.read(table, name, times.Style(zone, dated=True))
        except AmissError as error:
            raise BadData(str(error)) from None
        seconds, by = read.seconds, tuple(filter(None, map(table.spelling, self.config.by)))
        if read.passes is not None:  # a window is cut by time, so the repeated hour cannot wait for the engine
            for _, own in groups_of(table, by, exact=True).values():
                seconds[own] = ordering.settled(read.passes[:, own])
        return table.frame.drop(columns=name).assign(**{TIME: stamps_of(seconds)})

    def time_column(self, frame: pd.DataFrame) -> str:
        name = self.config.time or next((name for name in frame if times.is_time(name, frame[name])), None)
        if name is None or name not in frame:
            raise Refused("sql.query gives no time column that amiss knows; select one, and name it in `time`")
        return name

    def frame_of(self, cursor: Any, most: int | None = None) -> pd.DataFrame:
        if cursor.description is None:
            raise Refused("sql.query gives no rows; it must be a SELECT")
        names = [column[0] for column in cursor.description]
        rows, self._names = cursor.fetchall() if most is None else cursor.fetchmany(most), set(map(plain_name, names))
        return pd.DataFrame.from_records(rows, columns=names, coerce_float=True)

    def _times(self, start: float, end: float, *zones: str) -> list[Floats]:
        """The distinct times in a range, as each zone reads them. None are found among bad data."""
        try:
            rows = self.select(start, end)
            return [np.unique(seconds_of(self.timed(rows, zone))) for zone in zones] if len(rows) else []
        except BadData:
            return []

    def _find_zone(self) -> None:
        """Times without a zone are in UTC, unless the newest row is of this moment by the clock of `timezone` alone."""
        if self._knows_zone or ZONE in self.remembered:
            self._knows_zone = True
            return
        now, local = time.time(), self.config.timezone
        if not (found := self._times((now - MAX_OFFSET) // HOUR * HOUR, now + MAX_OFFSET, "UTC", local)):
            return
        in_utc, in_local = (abs(each[-1] - now) for each in found)
        self._knows_zone = True
        if in_utc != in_local and min(in_utc, in_local) < FRESH + self.config.step:
            self.remembered[ZONE] = local if in_local < in_utc else "UTC"
            log.info(f"The query's times have no zone, and its newest row shows that they are in {self.zone}.")

    def _find_buckets(self, start: float, end: float) -> None:
        """From the times of the latest rows. Buckets that begin at `:start` are given a whole hour or day for that."""
        span = 100 * self.config.step
        while not self._knows_buckets and span < 16 * (end - start):
            unit = HOUR if span < DAY / 2 else DAY
            if (found := self._times((end - span) // unit * unit, end, self.zone)) and len(found[0]) > 2:
                gaps, self._knows_buckets = np.diff(found[0]), True
                if np.allclose(gaps / gaps.min(), np.rint(gaps / gaps.min()), 0, 1e-4) and gaps.min() >= 1:
                    self.width = round(float(gaps.min()), 3)
                    self.phase = round(float(found[0][0] % self.width), 3) % self.width
                    self.page = max(self.page, 100 * self.width)
            span *= 16
