"""Follow a log: a file that grows and is rotated, or lines on standard input."""

import io
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from amiss.errors import AmissError, log
from amiss.io import decoding, reading
from amiss.io.logs import events, tables
from amiss.io.logs.layers import SAMPLE, layers_of, sample_of
from amiss.io.options import ReadOptions
from amiss.io.paths import STANDARD_INPUT
from amiss.io.table import Table
from amiss.io.values import times
from amiss.monitor.config import Config, LogSection
from amiss.monitor.sources.feeds import Piped
from amiss.monitor.sources.history import FOLD, TIME, BadData, around_bad_data, seconds_of, stamps_of
from amiss.monitor.sources.pipe import PipeReader
from amiss.monitor.sources.rotation import BLOCK_BYTES, PEEK_BYTES, Place, RotatingReader
from amiss.schema.schema import Schema

ASCII_BASED = "cp932", "gb18030"  # the encodings beside UTF-8 in which a log can be followed a line at a time


class LogFile(Piped):
    """The last event is held back until the next read, since more lines may continue it."""

    buffer_cells = 400_000
    keeps_repeats = True  # equal events of one moment all count

    def __init__(self, config: Config, section: LogSection, has_state: bool) -> None:
        """With `has_state`, the log has been followed before, and so may be absent for a while after a rotation."""
        super().__init__(config)
        self.path = None if section.path == STANDARD_INPUT else Path(section.path)
        if self.path is not None and not self.path.is_file():
            if self.path.exists() or not has_state:
                raise AmissError(f"{self.path} is no file; name the log that is being written, or - for standard input")
            log.warning(f"{self.path} is not there. Until it is, only its rotated files are read.")
        self._reader: RotatingReader | None = None
        self._pipe: PipeReader | None = None
        self._held, self._due = b"", 0.0
        self.options = ReadOptions(content="log")  # with the layers, once those are known
        self._sample: list[str] | None = []  # the first lines, until they have settled the layers

    def expect(self, schema: Schema) -> None:
        """Read on as a model's log was read."""
        if schema.layers is not None:
            time = self.config.time or (schema.layers.form and schema.layers.form.time) or events.TIME
            self.options = replace(
                self.options,
                layers=schema.layers,
                columns=(*(each.name for each in schema.columns), time) if schema.columns else (),
            )
            self._sample = None

    def take(self, wait: float) -> pd.DataFrame:
        time.sleep(max(0.0, self._due - time.monotonic()))
        self._due = time.monotonic() + wait  # also if the read fails
        data, has_ended = self._from_input() if self.path is None else self._from_file(self.path)
        if len(data) > PEEK_BYTES / 2:  # more is likely to wait
            self._due = 0
        self.is_at_end = not data
        held = (self._held + data).lstrip(b"\0")  # a program that does not append leaves NULs after `copytruncate`
        whole = held if has_ended else held[: held.rfind(b"\n") + 1]
        if data and not has_ended and len(held) < 4 * BLOCK_BYTES:
            text = whole.decode("latin-1")  # a character a byte
            layers = layers_of(sample_of(tables.lines_of(text)), self.options)
            whole = (
                whole[: tables.last_start(text, layers)]
                if layers and layers.form and (layers.envelopes or layers.form.is_marked)
                else whole
            )
        self._held = held[len(whole) :] if len(held) < 8 * BLOCK_BYTES else b""
        self._remember()
        return self._frame(whole)

    def span(self) -> float:
        """The seconds from the file's first event to its last, if it has not been read before; or 0."""
        if self.path is None or self.remembered:
            return 0.0
        with reading.blamed_on(str(self.path)), self.path.open("rb") as file:
            first, _ = file.read(PEEK_BYTES), file.seek(max(0, self.path.stat().st_size - PEEK_BYTES))
            last = file.read().partition(b"\n")[2]
        ends = [self._frame(each[: each.rfind(b"\n") + 1]) for each in (first, last)]
        return float(seconds_of(ends[1])[-1] - seconds_of(ends[0])[0]) if all(map(len, ends)) else 0.0

    def skip_to_end(self) -> None:
        assert self.path is not None
        with reading.blamed_on(str(self.path)), closing(RotatingReader(self.path, self._first_time, None)) as reader:
            reader.skip_to_last_line()
            self.remembered |= reader.place().as_text()

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def _from_input(self) -> tuple[bytes, bool]:
        """What has come, and whether nothing can follow it."""
        if self._pipe is None:
            self._pipe = PipeReader(sys.stdin.fileno(), BLOCK_BYTES)
        data = self._pipe.read()
        self.is_finished = self._pipe.has_ended
        return data, self.is_finished

    def _from_file(self, path: Path) -> tuple[bytes, bool]:
        with reading.blamed_on(str(path)):
            if self._reader is None:
                self._reader = RotatingReader(path, self._first_time, Place.of(self.remembered, path))
            return self._reader.read()

    def _remember(self) -> None:
        if self._reader is not None:
            self.remembered |= self._reader.place(unused=len(self._held)).as_text()

    def _first_time(self, data: bytes) -> float | None:
        frame = self._events(data)
        return float(seconds_of(frame)[0]) if TIME in frame else None

    def _frame(self, data: bytes) -> pd.DataFrame:
        """An event without a time is dated when it comes."""
        frame = self._events(data)
        if not len(frame):
            return frame
        self.last_arrival = time.monotonic()
        return frame if TIME in frame else frame.assign(**{TIME: stamps_of(np.full(len(frame), time.time()))})

    def _events(self, data: bytes) -> pd.DataFrame:
        """With the column `TIME` only if they have times of their own."""
        encoding = self.options.layers and self.options.layers.encoding
        content = io.TextIOWrapper(
            io.BytesIO(data), encoding if encoding in ASCII_BASED else "utf-8-sig", decoding.LENIENT
        )
        text = content.read()
        self._settle_layers(text)
        table = tables.of_text(text, 1, str(self.path or "the log"), self.options)
        if table is None or not len(table):
            return pd.DataFrame()
        frame = table.frame
        column = self.config.time or next((each for each in frame if times.is_time(each, frame[each])), None)
        dated = self._read_times(table, column) if column is not None and column in frame else {}
        return frame.drop(columns=[column, TIME], errors="ignore").assign(**dated)

    def _settle_layers(self, text: str) -> None:
        if self._sample is not None:
            self._sample += sample_of(text.split("\n"))
            self.options = replace(
                self.options, layers=layers_of(self._sample, ReadOptions(content="log")) if self._sample else None
            )
            self._sample = self._sample if len(self._sample) < SAMPLE else None

    def _read_times(self, table: Table, column: str) -> dict[str, pd.Series]:
        """Like `time_columns`, but an event whose time is missing or bad gets that of the one before it."""
        given = np.flatnonzero(times.is_given(table.frame[column]))

        def read(first: int, stop: int) -> pd.DataFrame:
            rows = given[first:stop]
            try:
                return pd.DataFrame(self.time_columns(table.take(rows), column), index=rows)
            except AmissError as error:
                raise BadData(str(error)) from None

        pieces, failure = around_bad_data(read, 0, len(given)) if len(given) else ([], None)
        if failure is not None:
            log.warning(f"Some events are dated {'like those beside them' if pieces else 'as they came'}: {failure}")
        if not pieces:
            return {}
        return dict(pd.concat(pieces).fillna({FOLD: 0.0}).reindex(range(len(table))).ffill().bfill())
