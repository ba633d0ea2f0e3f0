"""Run the monitor's SELECT on PostgreSQL, or on QuestDB, which speaks its protocol."""

import re
import socket
import threading
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

import pandas as pd

from amiss.core.extras import require
from amiss.io.values import times
from amiss.monitor.config import SQL_PIECE, Config, SqlSection
from amiss.monitor.http import Refused, Unavailable
from amiss.monitor.sources.history import BadData
from amiss.monitor.sources.sql import Sql

QUESTDB_STATE = "00000"  # of all its errors


class Postgres(Sql):
    """The query cannot write: PostgreSQL runs it in a read-only transaction, and QuestDB as a subquery."""

    def __init__(self, config: Config, section: SqlSection, url: str, password: str | None) -> None:
        super().__init__(config, section)
        self._psycopg = require("psycopg", "sql")
        self._url = url
        self._password = password
        self._is_questdb: bool | None = None

    def select(self, start: float, end: float) -> pd.DataFrame:
        timeout = self.section.timeout
        options: dict[str, Any] = {"connect_timeout": max(2, round(timeout))}  # libpq takes whole seconds, from 2
        if self._password:
            options["password"] = self._password
        try:
            connection = self._psycopg.connect(self._url, autocommit=True, prepare_threshold=None, **options)
            with closing(connection):
                watchdog = threading.Timer(timeout, self._cut_off, [connection])
                watchdog.daemon = True
                watchdog.start()
                try:
                    return self._run(connection, {"start": self._bound(start), "end": self._bound(end)})
                finally:
                    watchdog.cancel()
        except self._psycopg.Error as error:
            raise self._class_of(error)(f"the database says: {self._without_secrets(error)}") from None

    def _run(self, connection: Any, bounds: dict[str, str]) -> pd.DataFrame:
        if self._is_questdb is None:
            self._is_questdb = "QuestDB" in connection.execute("select version()").fetchone()[0]
        query = SQL_PIECE.sub(_for_psycopg, self.section.query.replace("%", "%%")).strip().rstrip(";")
        if self._is_questdb:  # it ignores READ ONLY
            return self.frame_of(connection.execute(f"select * from (\n{query}\n)", bounds))
        connection.execute("begin read only; set local datestyle = ISO")  # psycopg reads no other style of zones
        return self.frame_of(connection.execute(query, bounds))

    def _bound(self, seconds: float) -> str:
        """A bound as ISO text, whose offset a column without a zone ignores. A datetime may silently match nothing."""
        stamp = datetime.fromtimestamp(seconds, times.zone(self.zone))
        return stamp.isoformat(timespec="microseconds").replace("+00:00", "Z")

    def _class_of(self, error: Any) -> type[Unavailable]:
        """Whether a database's error means a wrong query, bad data in its range, or a passing failure."""
        if error.sqlstate == QUESTDB_STATE:  # only a mistake has a place in the query
            return Refused if error.diag.statement_position else Unavailable
        if isinstance(error, self._psycopg.DataError):
            is_in_query = error.diag.statement_position or "parameter" in (error.diag.context or "")
            return Refused if is_in_query else BadData
        is_wrong = isinstance(error, self._psycopg.ProgrammingError | self._psycopg.errors.ReadOnlySqlTransaction)
        return Refused if is_wrong and error.sqlstate else Unavailable

    def _without_secrets(self, error: Any) -> str:
        """An error's text without passwords. One about a malformed address would quote it, and is replaced."""
        text = " ".join(str(error).split())
        is_about_address = isinstance(error, self._psycopg.OperationalError | self._psycopg.ProgrammingError)
        is_harmless = re.match("connection|consuming|server|failed to resolve|\\[Errno", text)
        if error.sqlstate is None and is_about_address and not is_harmless:
            return "its address is malformed"
        in_address = re.findall(r"(?:://[^:/]*:|password\s*=\s*)([^@&\s]+)", self._url)
        for secret in filter(None, [self._password, *in_address]):
            text = text.replace(secret, "…")
        return text

    def _cut_off(self, connection: Any) -> None:
        """Ask the server to stop, and then stop waiting for it, whether or not it is there to ask."""
        with suppress(self._psycopg.Error, OSError):
            connection.cancel_safe(timeout=1)
        # `fromfd` copies a socket on Windows too. The family that it is told makes no difference to a shutdown.
        with (
            suppress(self._psycopg.Error, OSError),
            socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as duplicate,
        ):
            duplicate.shutdown(socket.SHUT_RDWR)


def _for_psycopg(piece: re.Match[str]) -> str:
    """Rewrite a match of `SQL_PIECE`: `:start` becomes psycopg's `%(start)s`, and a line comment is dropped."""
    if piece[1]:
        return f"%({piece[1]})s"
    if piece[0].startswith("--"):
        return " "
    return piece[0]
