"""The base of sources that cannot be queried for the past, such as standard input."""

import time
from abc import abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from amiss.io.table import Table
from amiss.io.values import times
from amiss.monitor.config import Config
from amiss.monitor.sources.history import FOLD, TIME, History, Reading, joined, seconds_of, stamps_of, within

BUFFER_SECONDS = 86400.0  # how much of the past is kept, at least
LEARNING_MARGIN = 1.5  # times a group's learning time is kept, if that is longer
MAX_FRAMES = 50  # in the buffer, before they are merged
OVERFLOW = 1.2  # times `buffer_cells`, at which the buffer is trimmed. The slack spares a trim at every row.


class Feed(History):
    """A live source. It buffers its latest rows, so that a group can be fitted, or a range accepted, from them."""

    page = 1e12  # the buffer is one page
    buffer_cells = 4_000_000
    keeps_repeats = False  # whether `read` gives a row as often as it came
    is_finished = False

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.frames: list[pd.DataFrame] = []  # the buffer, the oldest first

    @abstractmethod
    def take(self, wait: float) -> pd.DataFrame:
        """The new rows. If there are none yet, waits up to `wait` seconds."""

    def keep(self, frame: pd.DataFrame) -> None:
        """Add rows to the buffer. Now and then, merge its frames and drop the rows that are too old or too many."""
        self.frames.append(frame)
        cells = sum(buffered.size for buffered in self.frames)
        if len(self.frames) > MAX_FRAMES or cells > OVERFLOW * self.buffer_cells:
            self._trim()

    def _trim(self) -> None:
        """Merge all frames but the newest into one, without the rows that are too old or too many."""
        newest = self.frames[-1]
        older = pd.concat(self.frames[:-1] or [newest[:0]], ignore_index=True)
        # Age counts from the earliest recent row, so that one future-dated row cannot expire the others.
        recent = self.frames[1:] or [newest]
        reference = min(seconds_of(frame).min() for frame in recent if len(frame))
        since = reference - max(BUFFER_SECONDS, LEARNING_MARGIN * self.config.learning_time)
        max_rows = self.buffer_cells // older.shape[1]
        self.frames = [within(older, since, np.inf)[-max_rows:].copy(), newest]

    def read(self, start: float, end: float, only: Collection[str] | None = None) -> Reading:
        rows = joined([within(frame, start, end) for frame in self.frames])
        return Reading(rows if self.keeps_repeats else rows.drop_duplicates(), {})

    def settled(self, now: float) -> float:
        return now


class Piped(Feed):
    """A feed of lines that others write, with no clock but their own times."""

    is_at_end = True  # of what has been written so far

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.last_arrival = time.monotonic()

    def idle_seconds(self) -> float:
        """The time since the last rows arrived."""
        return time.monotonic() - self.last_arrival

    def time_columns(self, table: Table, column: str) -> dict[str, Any]:
        """`TIME` for the rows, and `FOLD` if daylight saving repeats some. Raises `AmissError` for a bad time."""
        parsed = times.read(table, column, times.Style(self.config.timezone, dated=True))
        columns = {TIME: stamps_of(parsed.seconds)}
        if parsed.passes is not None:
            columns[FOLD] = parsed.passes[1] - parsed.seconds
        return columns


def packed(frame: pd.DataFrame) -> NDArray[np.uint8]:
    """Rows in Arrow's stream format, for a checkpoint."""
    if not len(frame):
        return np.empty(0, np.uint8)
    mixed = {name: "string" for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
    table = pa.Table.from_pandas(frame.astype(mixed) if mixed else frame, preserve_index=False)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpacked(rows: NDArray[np.uint8]) -> pd.DataFrame:
    """The rows that `packed` stored."""
    return pa.ipc.open_stream(rows.data).read_pandas() if len(rows) else pd.DataFrame()
