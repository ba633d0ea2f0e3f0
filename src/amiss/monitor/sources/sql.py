"""Read the user's own SELECT, a window of time at a time: SQLite, PostgreSQL, or QuestDB over its protocol."""

import os
import re
import socket
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

import pandas as pd

from amiss._utils.extras import require
from amiss.engine import ordering
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.values import times
from amiss.monitor.http import Refused, Unavailable
from amiss.monitor.sources.history import TIME, History, stamps_of, within
from amiss.schema.batch import groups_of

# Strings, comments and casts are matched too, so that a parameter inside them is left alone.
PIECE = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|--[^\n]*|/\*.*?\*/|::|:(start|end)\b""", re.DOTALL)
HOUR = 3600.0


def parameters(query: str) -> set[str]:
    return {found[1] for found in PIECE.finditer(query) if found[1]}


@dataclass
class Sql(History):
    query: str
    time: str | None
    by: tuple[str, ...]
    timezone: str
    step: float
    delay: float
    timeout: float

    @property
    def page(self) -> float:  # type: ignore[override]
        return 1000 * self.step

    def settled(self, now: float) -> float:
        """A whole multiple of the step, so that a query's last bucket is full."""
        return (now - self.delay) // self.step * self.step

    def timed(self, rows: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
        """The rows of the range, which was asked for with a margin since `<` and `<=` are the user's choice."""
        if not len(rows):
            return pd.DataFrame()
        table = reading.read(rows, ReadOptions(content="series", verbatim=self.by))
        name = self.time_column(table.frame)
        read = times.read(table, name, times.Style(self.timezone, dated=True))
        seconds, by = read.seconds, tuple(filter(None, map(table.spelling, self.by)))
        if read.passes is not None:  # a window is cut by time, so the repeated hour cannot wait for the engine
            for _, own in groups_of(table, by).values():
                seconds[own] = ordering.settled(read.passes[:, own])
        return within(table.frame.drop(columns=name).assign(**{TIME: stamps_of(seconds)}), start, end)

    def time_column(self, frame: pd.DataFrame) -> str:
        name = self.time or next((name for name in frame if times.is_time(name, frame[name])), None)
        if name is None or name not in frame:
            raise Refused("sql.query gives no time column that amiss knows; select one, and name it in `time`")
        return name


@dataclass
class Postgres(Sql):
    url: str = field(repr=False)
    password: str | None = field(repr=False)

    def window(self, start: float, end: float) -> pd.DataFrame:
        """Times go as ISO text in UTC: datetime objects of the wrong awareness silently match nothing."""
        psycopg = require("psycopg", "sql")
        query = PIECE.sub(lambda found: f"%({found[1]})s" if found[1] else found[0], self.query.replace("%", "%%"))
        margin = 1 if self.timezone == "UTC" else 15 * HOUR  # a column without a zone is compared as it stands
        bounds = {"start": _iso(start - margin, UTC) + "Z", "end": _iso(end + margin, UTC) + "Z"}
        options = {"connect_timeout": max(2, round(self.timeout))} | (
            {"password": self.password} if self.password else {}
        )
        try:
            with closing(psycopg.connect(self.url, autocommit=True, prepare_threshold=None, **options)) as connection:
                watchdog = threading.Timer(self.timeout, _cut_off, [connection])
                watchdog.daemon = True
                watchdog.start()
                try:
                    rows = _frame(connection.execute(query, bounds))
                finally:
                    watchdog.cancel()
        except psycopg.Error as error:
            is_wrong = isinstance(error, psycopg.ProgrammingError | psycopg.DataError) and error.sqlstate
            raise (Refused if is_wrong else Unavailable)(f"the database says: {self._without_secrets(error)}") from None
        return self.timed(rows, start, end)

    def _without_secrets(self, error: Any) -> str:
        """The complaint about a malformed address quotes pieces of it."""
        text = " ".join(str(error).split())
        if error.sqlstate is None and not re.match("connection|consuming|server|failed to resolve|\\[Errno", text):
            return "its address is malformed"
        for secret in filter(None, (self.password, *re.findall(r"(?:://[^:/]*:|password=)([^@&\s]+)", self.url))):
            text = text.replace(secret, "…")
        return text


@dataclass
class Sqlite(Sql):
    path: Path
    _write: Callable[[float], Any] | None = None
    _margin: float = 1.0

    def window(self, start: float, end: float) -> pd.DataFrame:
        deadline = time.monotonic() + self.timeout
        try:
            with closing(
                sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", self.timeout, uri=True)
            ) as connection:
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
                if (write := self._write or self._style(connection)) is None:
                    return pd.DataFrame()
                bounds = {"start": write(start - self._margin), "end": write(end + self._margin)}
                return self.timed(_frame(connection.execute(self.query, bounds)), start, end)
        except sqlite3.Error as error:
            is_wrong = isinstance(error, sqlite3.ProgrammingError) or re.match("no such column|near ", str(error))
            raise (Refused if is_wrong else Unavailable)(f"{self.path}: {error}") from None

    def _style(self, connection: sqlite3.Connection) -> Callable[[float], Any] | None:
        """SQLite compares times as they are stored, so look at one row, and write the bounds the same way."""
        for bounds in ({"start": "1000-01-01T00:00:00Z", "end": "9000-01-01T00:00:00Z"}, {"start": 0, "end": 9e18}):
            if not len(row := _frame(connection.execute(self.query, bounds), 1)):
                continue
            stored = row[self.time_column(row)].iloc[0]
            if bounds["start"] == 0:
                ticks = 1 if isinstance(stored, str) else times.ticks_per_second(stored) or 1
                self._write = lambda seconds: seconds * ticks  # noqa: B023
            elif not isinstance(stored, str):
                self._write = lambda seconds: _iso(seconds, UTC) + "Z"
            else:
                try:
                    zone = datetime.fromisoformat(stored).tzinfo or times.zone(self.timezone)
                except ValueError:
                    raise Refused(
                        f"sql.query gives times like {stored!r}, which do not sort as text; convert them to ISO form"
                    ) from None
                self._margin = 1 if str(zone) == "UTC" else 2 * HOUR  # the offset changes with the season
                self._write = lambda seconds: _iso(seconds, zone).replace("T", stored[10:11] or "T")  # noqa: B023
            break
        return self._write


def _iso(seconds: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%dT%H:%M:%S.%f}"


def _frame(cursor: Any, most: int | None = None) -> pd.DataFrame:
    if cursor.description is None:
        raise Refused("sql.query gives no rows; it must be a SELECT")
    rows = cursor.fetchall() if most is None else cursor.fetchmany(most)
    return pd.DataFrame.from_records(rows, columns=[column[0] for column in cursor.description], coerce_float=True)


def _cut_off(connection: Any) -> None:
    """Ask the server to stop, and then stop waiting for it, whether or not it is there to ask."""
    with suppress(require("psycopg", "sql").Error, OSError):
        connection.cancel_safe(timeout=1)
    with suppress(require("psycopg", "sql").Error, OSError), socket.socket(fileno=os.dup(connection.fileno())) as line:
        line.shutdown(socket.SHUT_RDWR)
