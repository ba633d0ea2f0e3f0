"""The interface of the monitor's sources: the rows in a range of time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from amiss.alerting.calls import Calls
from amiss.io.values import times
from amiss.items.rows import Column
from amiss.monitor.http import Refused

TIME = "timestamp"
FOLD = "(fold)"  # a column, if daylight saving repeats some local times: the seconds from `TIME` to their second pass
MAX_RETRIES = 60  # to find the bad steps of one page. One bad step among 1,000 takes 20.

Piece = TypeVar("Piece")


class BadData(Refused):
    """A query failed for what lies in its range of time. It may work on another."""


class Reading(NamedTuple):
    """The result of one read."""

    frame: pd.DataFrame  # with the times in UTC under `TIME`
    problems: dict[str, str]  # for each query that did not give all that it should, why


class History(ABC):
    """A source of rows. Times are seconds since 1970, and a range holds its start but not its end."""

    page: float  # seconds to ask for at a time

    def __init__(self) -> None:
        self.remembered: dict[str, str] = {}  # what it has found out about its server, which checkpoints keep
        self.blind_until = -np.inf  # when the server itself was last down, which is no group's silence

    @abstractmethod
    def read(self, start: float, end: float, only: Collection[str] | None = None) -> Reading:
        """The rows of at most a page. It may leave out the columns that are not in `only`. Raises `Unavailable`."""

    @abstractmethod
    def settled(self, now: float) -> float:
        """The time before which no more rows are expected."""

    def survey(self, start: float, end: float) -> dict[str, str]:
        """Look at a sample of a range, before any is read. Returns the problems, as in `Reading`."""
        return {}

    def column(self, name: str) -> Column | None:
        """What it knows of a column; None if the content must tell."""
        return None

    def origin_of(self, column: str) -> str:
        """The text of the query that gives a column."""
        return ""

    def still_gives(self, column: Column) -> bool:
        """Whether a column that was learnt still means the same."""
        return True

    def close(self) -> None:  # noqa: B027
        """Let go of what it holds open."""

    def calls(self, seconds: float) -> Calls:
        """Who called whom just before a time, if the source can tell."""
        return ()

    def culprit(self, group: tuple[str, ...], column: str, start: float, end: float, is_fall: bool) -> str:
        """A phrase for the instance behind a change in a group's metric, if the source can tell."""
        return ""

    def query_of(self, column: str) -> str:
        """The name under which the configuration knows a column."""
        return column

    def pages(self, start: float, end: float, only: Collection[str] | None = None) -> Iterator[pd.DataFrame]:
        """Read a range a page at a time. The pages are cut at whole multiples of `page`."""
        first_cut = (start // self.page + 1) * self.page
        edges = [start, *np.arange(first_cut, end, self.page).tolist(), end]
        return (self.read(low, high, only).frame for low, high in pairwise(edges) if start < end)

    def fetch(self, start: float, end: float) -> pd.DataFrame:
        """The rows of a range of any length."""
        return joined(list(self.pages(start, end)))


def around_bad_data(read: Callable[[int, int], Piece], first: int, stop: int) -> tuple[list[Piece], BadData | None]:
    """Read a range of steps, and halve any part that fails, so that a bad step costs only itself.

    Returns the pieces that could be read, in no particular order, and the error of the last part that was given up.
    """
    pieces = []
    failure = None
    retries = 0
    waiting = [(first, stop)]
    while waiting:
        low, high = waiting.pop(0)
        try:
            pieces.append(read(low, high))
        except BadData as error:
            if high - low > 1 and retries + 2 <= MAX_RETRIES:
                retries += 2
                middle = (low + high) // 2
                waiting += [(low, middle), (middle, high)]
            else:
                failure = error
    return pieces, failure


def time_column_in(frame: pd.DataFrame) -> str | None:
    """The name of the first column that holds times, if any does."""
    return next((name for name in frame if times.is_time(name, frame[name])), None)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate frames. Empty ones are left out, so that they change no column's type."""
    frames = [frame for frame in frames if len(frame)]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def seconds_of(frame: pd.DataFrame) -> np.ndarray:
    """The rows' times, in seconds since 1970."""
    return np.asarray(frame[TIME].to_numpy("datetime64[us]").astype(np.int64) / 1e6)


def stamps_of(seconds: np.ndarray) -> pd.DatetimeIndex:
    """Seconds since 1970 as times in UTC, to the microsecond."""
    return pd.to_datetime(np.round(seconds * 1e6).astype(np.int64), unit="us", utc=True)


def within(frame: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
    """The rows from `start` up to, but not including, `end`."""
    if not len(frame):
        return frame
    seconds = seconds_of(frame)
    return frame[(seconds >= start) & (seconds < end)]
