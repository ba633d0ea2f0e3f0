"""The interface of the monitor's sources: the rows in a range of time."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
import pandas as pd

TIME = "timestamp"
PARTIAL = "(partial)"  # a column: some metric was absent from the answer, which is not the same as NaN
FOLD = "(fold)"  # a column, if daylight saving repeats some local times: the seconds from `TIME` to their second pass


class History(ABC):
    """Times are seconds since 1970, and a range holds its start but not its end."""

    page: float  # seconds to ask for at a time

    @abstractmethod
    def window(self, start: float, end: float) -> pd.DataFrame:
        """The rows of at most a page, with their times in UTC under `TIME`. Raises `Unavailable`."""

    @abstractmethod
    def settled(self, now: float) -> float:
        """The time before which no more rows are expected."""

    def fetch(self, start: float, end: float) -> pd.DataFrame:
        """The rows of a range of any length, read a page at a time."""
        edges = [start, *np.arange((start // self.page + 1) * self.page, end, self.page).tolist(), end]
        frames = [frame for page in pairwise(edges) if len(frame := self.window(*page))]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def learnable(frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """The positions among a group's `rows` to fit on: those that are not `PARTIAL`.

    If half or more are, the group has no such metric at all, and every row is kept.
    """
    partial = frame[PARTIAL].iloc[rows].eq(True).to_numpy() if PARTIAL in frame else np.zeros(len(rows), bool)
    return rows[~partial] if partial.sum() < len(rows) / 2 else rows


def seconds_of(frame: pd.DataFrame) -> np.ndarray:
    """The rows' times, in seconds since 1970."""
    return np.asarray(frame[TIME].to_numpy("datetime64[us]").astype(np.int64) / 1e6)


def stamps_of(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.to_datetime(np.round(seconds * 1e6).astype(np.int64), unit="us", utc=True)


def within(frame: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
    """The rows from `start` up to, but not including, `end`."""
    return frame[((seconds := seconds_of(frame)) >= start) & (seconds < end)] if len(frame) else frame
