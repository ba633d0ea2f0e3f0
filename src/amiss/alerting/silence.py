"""How often a group normally sends rows, and so how long a pause must be to count as silence."""

from typing import Self

import numpy as np

from amiss.core.arrays import Bools, Floats
from amiss.core.statistics import median
from amiss.core.storage.records import Record
from amiss.detector import MIN_SAMPLES
from amiss.series.time import DAY

SILENT_INTERVALS = 10  # a few lost rows are no silence
PAUSE_MARGIN = 2.0  # times a pause that training shows twice: irregular rows will exceed their record a little
SAME_LENGTH = 1.5  # pauses within this factor of each other may be one habit, such as the weekend
# No habit covers so much of the hours in which a group never paused. Daylight saving moves those by one.
BUSY_SECONDS, BUSY_INTERVALS = 7200.0, 30
HOUR_BITS = 2 ** np.arange(24)


class Cadence(Record):
    interval: float  # the median seconds between rows
    longest_pause: float
    second_pause: float
    idle_hours: int  # a bit for each hour of the day, in UTC, in which it paused on a day on which it had rows

    @classmethod
    def of(cls, seconds: Floats) -> Self | None:
        """From a group's times in rising order. None if there are too few to tell."""
        interval = median_interval(seconds)
        is_known = len(seconds) >= MIN_SAMPLES and interval
        return cls(interval, 0.0, 0.0, 0).with_pauses(seconds[:-1], seconds[1:]) if is_known else None

    def with_pauses(self, starts: Floats, ends: Floats) -> Self:
        """The cadence for which these stretches without rows are normal too."""
        second, longest = np.partition(np.append(ends - starts, [self.longest_pause, self.second_pause]), -2)[-2:]
        is_long = ends - starts > SILENT_INTERVALS * self.interval
        is_idle = _seconds_by_hour(starts[is_long], ends[is_long]).any(axis=0) if is_long.any() else HOUR_BITS == 0
        return type(self)(self.interval, float(longest), float(second), self.idle_hours | int(is_idle @ HOUR_BITS))

    def is_habit(self, starts: Floats, ends: Floats) -> Bools:
        """Whether training shows such pauses: as long, and at those hours.

        A pause that it shows only once may be an outage, and so excuses only pauses of about its own length.
        """
        pauses, is_busy = ends - starts, (self.idle_hours & HOUR_BITS) == 0
        is_like_longest = (pauses < SAME_LENGTH * self.longest_pause) & (SAME_LENGTH * pauses > self.longest_pause)
        is_at_idle_hours = _seconds_by_hour(starts, ends) @ is_busy <= max(BUSY_SECONDS, BUSY_INTERVALS * self.interval)
        return np.asarray(((pauses <= PAUSE_MARGIN * self.second_pause) | is_like_longest) & is_at_idle_hours)


def are_silences(cadence: Cadence | None, starts: Floats, ends: Floats, least: float) -> Bools:
    """Whether each pause lasts more than `least` seconds, and is none of the habits that a `cadence` knows."""
    found = ends - starts > least
    if cadence is not None and found.any():
        found[found] = ~cadence.is_habit(starts[found], ends[found])
    return found


def updated(cadence: Cadence | None, seconds: Floats) -> Cadence | None:
    """The cadence for which rows at these times, in rising order, are normal too."""
    return Cadence.of(seconds) if cadence is None else cadence.with_pauses(seconds[:-1], seconds[1:])


def _seconds_by_hour(starts: Floats, ends: Floats) -> Floats:
    """(pauses, 24): how much of each hour of the day a pause covers, on its first day and on its last.

    The whole days between may be a weekend, or days that were not exported.
    """
    first_day, last_day = starts // DAY * DAY, ends // DAY * DAY
    on_first = np.c_[starts - first_day, ends - first_day]
    on_last = np.c_[np.zeros(len(ends)), np.where(last_day > first_day, ends - last_day, 0)]
    into_hour = (np.stack([on_first, on_last])[..., None] - 3600 * np.arange(24)).clip(0, 3600)
    return np.asarray((into_hour[:, :, 1] - into_hour[:, :, 0]).sum(axis=0))


def median_interval(seconds: Floats) -> float:
    """Of times in rising order; 0 if no two differ."""
    intervals = np.diff(seconds)
    return median(intervals[intervals > 0]) if (intervals > 0).any() else 0.0


def spans_of(seconds: Floats) -> Floats:
    """(spans, 2): rising times as the first and last of each stretch between their 50 longest pauses.

    The spans of all the chunks of an input give its longest pauses, those between chunks too.
    """
    cuts = np.sort(np.argsort(np.diff(seconds))[-50:])
    return np.column_stack([seconds[np.r_[0, cuts + 1]], seconds[np.r_[cuts, -1]]])


def of_spans(before: Cadence | None, sampled: Cadence, spans: Floats) -> Cadence:
    """The cadence of a large input. Its sample gives the interval, but not the pauses: those are what it left out."""
    starts, ends = spans[np.argsort(spans[:, 0])].T
    return (before or Cadence(sampled.interval, 0, 0, 0)).with_pauses(np.maximum.accumulate(ends)[:-1], starts[1:])
