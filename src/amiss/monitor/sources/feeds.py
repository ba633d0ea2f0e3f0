"""Where the monitor's rows come from: a store with history, standard input, or this machine."""

import os
import queue
import sys
import threading
import time
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from numpy.typing import NDArray

from amiss._utils import json_text, limits
from amiss._utils.extras import require
from amiss._utils.formatting import listing
from amiss.errors import AmissError, log
from amiss.io.table import Table
from amiss.io.values import times
from amiss.monitor.config import Config, Mismatch, is_postgres, secret, service
from amiss.monitor.sources.history import PARTIAL, TIME, History, seconds_of, stamps_of, within
from amiss.monitor.sources.prometheus import Prometheus
from amiss.monitor.sources.sql import Postgres, Sqlite

KEPT_SECONDS, KEPT_CELLS = 86400.0, 4_000_000
HOPELESS = 20  # broken lines before any good one
MAX_LINES = 20_000  # at a time


def source_of(config: Config) -> History:
    by = tuple(config.by)
    if (server := config.prometheus) is not None:
        return Prometheus(service("prometheus", server.url, server), server.queries, by, config.step, server.delay)
    if (store := config.sql) is not None:
        common = store.query, config.time, by, config.timezone, config.step, store.delay, store.timeout
        if not is_postgres(url := store.url or secret("sql.url_env", store.url_env) or ""):
            if "://" in url:
                raise AmissError("sql.url_env must hold a postgresql:// address, or the path of an SQLite file")
            return Sqlite(*common, Path(url))
        require("psycopg", "sql")
        return Postgres(*common, url, secret("sql.password_env", store.password_env))
    return Host(config) if config.is_host else StandardInput(config)


class Feed(History):
    """A source without history of its own. It keeps its latest rows, to learn from and to accept."""

    page = 1e12
    is_finished = False

    def __init__(self, config: Config) -> None:
        self.config, self._frames = config, list[pd.DataFrame]()

    @abstractmethod
    def take(self, wait: float) -> pd.DataFrame:
        """The rows that have come, or that come within `wait` seconds."""

    def keep(self, frame: pd.DataFrame) -> None:
        self._frames.append(frame)
        if len(self._frames) > 50 or sum(each.size for each in self._frames) > 1.2 * KEPT_CELLS:
            older = pd.concat(self._frames[:-1] or [frame[:0]], ignore_index=True)
            # By many rows, so that one wrong date cannot make all the others seem old.
            latest = min(seconds_of(each).min() for each in self._frames[1:] or [frame])
            since = latest - max(KEPT_SECONDS, 1.5 * self.config.learning_time)
            self._frames = [within(older, since, np.inf)[-(KEPT_CELLS // older.shape[1]) :].copy(), frame]

    def window(self, start: float, end: float) -> pd.DataFrame:
        frames = [within(frame, start, end) for frame in self._frames]
        return pd.concat(frames, ignore_index=True).drop_duplicates() if frames else pd.DataFrame()

    def settled(self, now: float) -> float:
        return now

    def packed(self) -> NDArray[np.uint8]:
        """The rows that are kept, in Arrow's stream format."""
        if not self._frames:
            return np.empty(0, np.uint8)
        self._frames = [frame := pd.concat(self._frames, ignore_index=True)]
        mixed = {name: "string" for name in frame if frame[name].dtype == object and name != PARTIAL}
        table, sink = pa.Table.from_pandas(frame.astype(mixed), preserve_index=False), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return np.frombuffer(sink.getvalue(), np.uint8)

    def restore(self, packed: NDArray[np.uint8]) -> None:
        self._frames = [pa.ipc.open_stream(packed.data).read_pandas()] if len(packed) else []


class Host(Feed):
    """This machine, through psutil."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._last = time.monotonic(), self._counters()
        self._due = time.monotonic() + min(1.0, config.step)
        psutil.cpu_percent()

    def take(self, wait: float) -> pd.DataFrame:
        time.sleep(min(wait, max(0.0, self._due - time.monotonic())))
        if (now := time.monotonic()) < self._due:
            return pd.DataFrame()
        (then, before), counters = self._last, self._counters()
        self._last, self._due = (now, counters), now + self.config.step
        row = {
            "cpu_percent": psutil.cpu_percent(),
            "load": psutil.getloadavg()[0],
            "memory_percent": psutil.virtual_memory().percent,
            "swap_percent": psutil.swap_memory().percent,
            "disk_percent": psutil.disk_usage(Path.home().anchor).percent,
            "processes": len(psutil.pids()),
        } | {name: max(0, count - before.get(name, count)) / 1000 / (now - then) for name, count in counters.items()}
        return pd.DataFrame({TIME: stamps_of(np.array([time.time()])), **row})

    @staticmethod
    def _counters() -> dict[str, int]:
        disk, network = (psutil.disk_io_counters(), psutil.net_io_counters())  # None where there is no such device
        return ({"disk_read_kb_per_s": disk.read_bytes, "disk_write_kb_per_s": disk.write_bytes} if disk else {}) | (
            {"received_kb_per_s": network.bytes_recv, "sent_kb_per_s": network.bytes_sent} if network else {}
        )


class StandardInput(Feed):
    """JSON Lines. A line without a time is dated when it comes, and a broken one is named and passed over."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._lines: queue.Queue[tuple[int, float, bytes] | None] = queue.Queue(MAX_LINES)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._time, self._heard_at = config.time, time.monotonic()
        self._wanted = f"JSON record with {listing(config.by or ['metrics'])}"
        self._good = self._bad = 0  # lines

    def idle_seconds(self) -> float:
        """Since the last line came."""
        return time.monotonic() - self._heard_at

    def take(self, wait: float) -> pd.DataFrame:
        if self._reader.ident is None:
            self._reader.start()
        records: list[tuple[int, float, dict[str, Any]]] = []
        with suppress(queue.Empty):
            while len(records) < MAX_LINES and not self.is_finished:
                line = self._lines.get(timeout=0.002 if records else wait)
                self.is_finished = line is None
                records += filter(None, [self._record(*line)] if line else [])
                if self._bad and not self._good and (self.is_finished or self._bad >= HOPELESS):
                    raise Mismatch(f"no line of standard input is a {self._wanted}; send JSON Lines, or mend `by`")
        return self._frame(records) if records else pd.DataFrame()

    def _read(self) -> None:
        """Through its own descriptor: Python's would hold a lock that stops the interpreter from exiting."""
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as lines:
            for number, line in enumerate(iter(lambda: lines.readline(limits.LINE_BYTES), b""), start=1):
                if line.strip():
                    self._lines.put((number, time.time(), line))
        self._lines.put(None)

    def _record(self, number: int, arrived: float, line: bytes) -> tuple[int, float, dict[str, Any]] | None:
        with suppress(UnicodeError):
            record = json_text.decode_record(line.decode("utf-8-sig"))
            if record is not None and record.keys() >= set(self.config.by):
                self._good += 1
                return number, arrived, {key: cell for key, cell in record.items() if not isinstance(cell, list | dict)}
        self._bad += 1
        log.warning(f"Passed over line {number} of standard input: it is no {self._wanted}.")
        return None

    def _frame(self, records: list[tuple[int, float, dict[str, Any]]]) -> pd.DataFrame:
        numbers, arrived, cells = zip(*records, strict=True)
        table = Table(pd.DataFrame(list(cells)), "standard input", lines=np.array(numbers))
        self._time = self._time or next((name for name in table.frame if times.is_time(name, table.frame[name])), None)
        seconds = np.array(arrived)
        if self._time in table.frame and self._time:
            try:
                style = times.Style(self.config.timezone, dated=True)
                seconds = times.read(table, self._time, style, np.zeros(len(table), np.int64)).seconds
            except AmissError as error:
                if len(records) == 1:
                    log.warning(f"Passed over {error}")
                    return pd.DataFrame()
                halves = records[: len(records) // 2], records[len(records) // 2 :]
                return pd.concat(map(self._frame, halves), ignore_index=True)
        self._heard_at = time.monotonic()
        fields = table.frame.drop(columns=self._time or [], errors="ignore")
        return fields.assign(
            **{TIME: stamps_of(seconds), PARTIAL: [len(each) < table.frame.shape[1] for each in cells]}
        )
