"""Read JSON Lines from standard input."""

import os
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss.core import json_text, limits
from amiss.core.formatting import listing
from amiss.errors import AmissError, log
from amiss.io.frames import flat_record
from amiss.io.table import Table
from amiss.monitor.config import Config, Mismatch
from amiss.monitor.sources.feeds import Piped
from amiss.monitor.sources.history import TIME, stamps_of, time_column_in

MAX_BAD_LINES = 20  # before the first good one; more than that is the wrong format
MAX_LINES = 20_000  # in one frame, and in the queue from the reading thread
PAUSE = 0.002  # seconds without a new line, after which the records so far are handed over


class Line(NamedTuple):
    number: int  # from 1
    arrived: float  # in seconds since 1970
    text: bytes


class InputRecord(NamedTuple):
    number: int  # of its line
    arrived: float
    fields: dict[str, Any]


class StandardInput(Piped):
    """A record without a time gets the time of its arrival. A bad line is skipped with a warning."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._lines: queue.Queue[Line | None] = queue.Queue(MAX_LINES)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._time = config.time
        self._wanted = f"JSON record with {listing(config.by or ['metrics'])}"
        self._good_lines = 0
        self._bad_lines = 0

    def take(self, wait: float) -> pd.DataFrame:
        if self._reader.ident is None:
            self._reader.start()
        records: list[InputRecord] = []
        with suppress(queue.Empty):
            while len(records) < MAX_LINES and not self.is_finished:
                line = self._lines.get(timeout=PAUSE if records else wait)
                if line is None:
                    self.is_finished = True
                elif record := self._record(line):
                    records.append(record)
                self._refuse_wrong_format()
        return self._frame(records) if records else pd.DataFrame()

    def _refuse_wrong_format(self) -> None:
        """Stop if the input has ended, or gone on for a while, with nothing but bad lines."""
        has_seen_enough = self.is_finished or self._bad_lines >= MAX_BAD_LINES
        if has_seen_enough and self._bad_lines and not self._good_lines:
            raise Mismatch(f"no line of standard input is a {self._wanted}; send JSON Lines, or mend `by`")

    def _read(self) -> None:
        """Queue each line with its number and arrival time, and then None.

        This thread reads a copy of the descriptor: blocked in `sys.stdin`, it would hold a lock that the exit needs.
        """
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as lines:
            for number, line in enumerate(iter(lambda: lines.readline(limits.LINE_BYTES), b""), start=1):
                if line.strip():
                    self._lines.put(Line(number, time.time(), line))
        self._lines.put(None)

    def _record(self, line: Line) -> InputRecord | None:
        """Parse a line, and drop its lists. Warns and returns None unless it is a record with the `by` fields."""
        with suppress(UnicodeError, RecursionError):
            record = json_text.decode_record(line.text.decode("utf-8-sig"))
            if record is not None:
                fields = flat_record(record)
                if fields.keys() >= set(self.config.by):
                    self._good_lines += 1
                    scalars = {key: cell for key, cell in fields.items() if not isinstance(cell, list)}
                    return InputRecord(line.number, line.arrived, scalars)
        self._bad_lines += 1
        log.warning(f"Passed over line {line.number} of standard input: it is no {self._wanted}.")
        return None

    def _frame(self, records: list[InputRecord]) -> pd.DataFrame:
        """The records as rows. If a time is unreadable, they are bisected until its record can be skipped alone."""
        numbers, arrived, cells = zip(*records, strict=True)
        table = Table(pd.DataFrame(list(cells)), "standard input", lines=np.array(numbers))
        self._time = self._time or time_column_in(table.frame)
        dated = {TIME: stamps_of(np.array(arrived))}
        if self._time in table.frame and self._time:
            try:
                dated = self.time_columns(table, self._time)
            except AmissError as error:
                if len(records) == 1:
                    log.warning(f"Passed over {error}")
                    return pd.DataFrame()
                middle = len(records) // 2
                halves = [self._frame(records[:middle]), self._frame(records[middle:])]
                return pd.concat(halves, ignore_index=True)
        self.last_arrival = time.monotonic()
        return table.frame.drop(columns=self._time or [], errors="ignore").assign(**dated)
