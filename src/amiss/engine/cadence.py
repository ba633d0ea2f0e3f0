"""How often a group normally sends rows, and so how long a pause must be to count as silence."""

from typing import Self

import numpy as np

from amiss._utils.arrays import Bools, Floats
from amiss.base import ENOUGH
from amiss.storage.records import Record

SILENT_INTERVALS = 10  # a few lost rows are no silence
PAUSE_MARGIN = 2.0  # times a pause that training shows twice: irregular rows will exceed their record a little
SAME_LENGTH = 1.5  # pauses within this factor of each other may be one habit, such as the weekend


class Cadence(Record):
    interval: float  # the median seconds between rows
    longest_pause: float
    second_pause: float

    @classmethod
    def of(cls, seconds: Floats) -> Self | None:
        """From a group's times in rising order. None if there are too few to tell."""
        interval = median_interval(seconds)
        return cls(interval, 0.0, 0.0).with_pauses(np.diff(seconds)) if len(seconds) >= ENOUGH and interval else None

    def with_pauses(self, pauses: Floats) -> Self:
        second, longest = np.partition(np.r_[pauses, self.longest_pause, self.second_pause], -2)[-2:]
        return type(self)(self.interval, float(longest), float(second))

    def is_habit(self, pauses: Floats) -> Bools:
        """Whether training shows such pauses.

        A pause that it shows only once may be an outage, and so excuses only pauses of about its own length.
        """
        is_like_longest = (pauses < SAME_LENGTH * self.longest_pause) & (SAME_LENGTH * pauses > self.longest_pause)
        return (pauses <= PAUSE_MARGIN * self.second_pause) | is_like_longest


def updated(cadence: Cadence | None, seconds: Floats) -> Cadence | None:
    """The cadence for which rows at these times, in rising order, are normal too."""
    return Cadence.of(seconds) if cadence is None else cadence.with_pauses(np.diff(seconds))


def median_interval(seconds: Floats) -> float:
    """Of times in rising order; 0 if no two differ."""
    intervals = np.diff(seconds)
    return float(np.median(intervals[intervals > 0])) if (intervals > 0).any() else 0.0


def spans_of(seconds: Floats) -> Floats:
    """(spans, 2): rising times as the first and last of each stretch between their two longest pauses.

    The spans of all the pieces of an input give its longest pauses, those between pieces too.
    """
    cuts = np.sort(np.argsort(np.diff(seconds))[-2:])
    return np.column_stack([seconds[np.r_[0, cuts + 1]], seconds[np.r_[cuts, -1]]])


def pauses_between(spans: Floats) -> Floats:
    starts, ends = spans[np.argsort(spans[:, 0])].T
    return np.asarray(starts[1:] - np.maximum.accumulate(ends)[:-1])
