"""Read JSON Lines from standard input."""

import os
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from amiss.core import json_text, limits
from amiss.core.formatting import listing
from amiss.errors import AmissError, log
from amiss.io.frames import flat_record
from amiss.io.table import Table
from amiss.io.values import times
from amiss.monitor.config import Config, Mismatch
from amiss.monitor.sources.feeds import Piped
from amiss.monitor.sources.history import TIME, stamps_of

MAX_BAD_LINES = 20  # before the first good one; more than that is the wrong format
MAX_LINES = 20_000  # in one frame, and in the queue from the reading thread


class StandardInput(Piped):
    """A record without a time gets the time of its arrival. A bad line is skipped with a warning."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._lines: queue.Queue[tuple[int, float, bytes] | None] = queue.Queue(MAX_LINES)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._time = config.time
        self._wanted = f"JSON record with {listing(config.by or ['metrics'])}"
        self._good = self._bad = 0  # lines

    def take(self, wait: float) -> pd.DataFrame:
        if self._reader.ident is None:
            self._reader.start()
        records: list[tuple[int, float, dict[str, Any]]] = []
        with suppress(queue.Empty):
            while len(records) < MAX_LINES and not self.is_finished:
                line = self._lines.get(timeout=0.002 if records else wait)
                self.is_finished = line is None
                records += filter(None, [self._record(*line)] if line else [])
                if self._bad and not self._good and (self.is_finished or self._bad >= MAX_BAD_LINES):
                    raise Mismatch(f"no line of standard input is a {self._wanted}; send JSON Lines, or mend `by`")
        return self._frame(records) if records else pd.DataFrame()

    def _read(self) -> None:
        """Queue each line with its number and arrival time, and then None.

        This thread reads a copy of the descriptor: blocked in `sys.stdin`, it would hold a lock that the exit needs.
        """
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as lines:
            for number, line in enumerate(iter(lambda: lines.readline(limits.LINE_BYTES), b""), start=1):
                if line.strip():
                    self._lines.put((number, time.time(), line))
        self._lines.put(None)

    def _record(self, number: int, arrived: float, line: bytes) -> tuple[int, float, dict[str, Any]] | None:
        """The line's number, arrival time and fields without lists; or None if it is no record with the `by` fields."""
        with suppress(UnicodeError, RecursionError):
            record = json_text.decode_record(line.decode("utf-8-sig"))
            if record is not None and (fields := flat_record(record)).keys() >= set(self.config.by):
                self._good += 1
                return number, arrived, {key: cell for key, cell in fields.items() if not isinstance(cell, list)}
        self._bad += 1
        log.warning(f"Passed over line {number} of standard input: it is no {self._wanted}.")
        return None

    def _frame(self, records: list[tuple[int, float, dict[str, Any]]]) -> pd.DataFrame:
        """The records as rows. If a time is unreadable, they are bisected until its record can be skipped alone."""
        numbers, arrived, cells = zip(*records, strict=True)
        table = Table(pd.DataFrame(list(cells)), "standard input", lines=np.array(numbers))
        self._time = self._time or next((name for name in table.frame if times.is_time(name, table.frame[name])), None)
        dated = {TIME: stamps_of(np.array(arrived))}
        if self._time in table.frame and self._time:
            try:
                dated = self.time_columns(table, self._time)
            except AmissError as error:
                if len(records) == 1:
                    log.warning(f"Passed over {error}")
                    return pd.DataFrame()
                halves = records[: len(records) // 2], records[len(records) // 2 :]
                return pd.concat(map(self._frame, halves), ignore_index=True)
        self.last_arrival = time.monotonic()
        return table.frame.drop(columns=self._time or [], errors="ignore").assign(**dated)
