"""The base of sources that cannot be queried for the past, such as standard input."""

from abc import abstractmethod

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from amiss.monitor.config import Config
from amiss.monitor.sources.history import PARTIAL, History, seconds_of, within

BUFFER_SECONDS, BUFFER_CELLS = 86400.0, 4_000_000  # how much of the past is kept


class Feed(History):
    """A live source. It buffers its latest rows, so that a group can be fitted, or a range accepted, from them."""

    page = 1e12  # the buffer is one page
    is_finished = False

    def __init__(self, config: Config) -> None:
        self.config, self._frames = config, list[pd.DataFrame]()

    @abstractmethod
    def take(self, wait: float) -> pd.DataFrame:
        """The new rows. If there are none yet, waits up to `wait` seconds."""

    def keep(self, frame: pd.DataFrame) -> None:
        """Add rows to the buffer. Now and then, merge its frames and drop the rows that are too old or too many."""
        self._frames.append(frame)
        if len(self._frames) > 50 or sum(each.size for each in self._frames) > 1.2 * BUFFER_CELLS:
            older = pd.concat(self._frames[:-1] or [frame[:0]], ignore_index=True)
            # Age counts from the earliest recent row, so that one future-dated row cannot expire the others.
            latest = min(seconds_of(each).min() for each in self._frames[1:] or [frame])
            since = latest - max(BUFFER_SECONDS, 1.5 * self.config.learning_time)
            self._frames = [within(older, since, np.inf)[-(BUFFER_CELLS // older.shape[1]) :].copy(), frame]

    def window(self, start: float, end: float) -> pd.DataFrame:
        frames = [within(frame, start, end) for frame in self._frames]
        return pd.concat(frames, ignore_index=True).drop_duplicates() if frames else pd.DataFrame()

    def settled(self, now: float) -> float:
        return now

    def packed(self) -> NDArray[np.uint8]:
        """The buffer in Arrow's stream format, for a checkpoint. `restore` reads it back."""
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
