"""What a monitor's owner has told it: that something was normal, was not worth a page, or was a real fault."""

import math
from datetime import datetime
from typing import Literal

from amiss.alerting.examples import Example
from amiss.core.formatting import duration, listing
from amiss.core.storage.records import Record
from amiss.io.values import times
from amiss.monitor.notices import iso_second
from amiss.schema.batch import Key, title_of

Verb = Literal["accept", "dismiss", "confirm"]
PAST_TENSE = {"accept": "accepted", "dismiss": "dismissed", "confirm": "confirmed"}


class Answer(Record):
    """One thing that the owner has said, of an incident or of a range of time. Times are seconds since 1970."""

    number: int
    verb: Verb
    given: float  # when it was given
    group: Key | None  # None for all groups
    start: float
    end: float
    family: Key | None = None  # of the group. A window or an example holds for all of its siblings too.
    incident: str = ""  # the name of the one that it answers
    metrics: tuple[str, ...] = ()  # the only ones that it is for; if empty, it is for all
    examples: tuple[Example, ...] = ()  # what a dismissal or a confirmation teaches
    has_changed_model: bool = False  # if so, a file keeps what is needed to take it back
    is_window: bool = False  # it is a deploy window: nothing new is told in its range
    every: float = 0.0  # seconds, by the local clock, after which the window recurs; 0 if it does not
    replaced_by: int = 0  # the number of the answer whose window stands in place of its own
    told_as: str | None = None  # the cause under which the open incident that it dismissed had been told

    def holds_back(self, part: str | None, seconds: float, timezone: str) -> bool:
        """Whether it is a window that is open at that time, for one part of a group, or with None for all."""
        if not self.is_window or self.replaced_by:
            return False
        if seconds < self.start or (self.metrics and part not in self.metrics):
            return False
        if not self.every:
            return seconds < self.end
        elapsed = _local_clock(seconds, timezone) - _local_clock(self.start, timezone)
        return elapsed % self.every < self.end - self.start

    def overlaps(self, start: float, end: float) -> bool:
        return self.start < end and start < self.end

    def text(self) -> str:
        """Such as `dismissed incident 7 in cart: queue`."""
        whose = "all groups" if self.group is None else title_of(self.group)
        where = f" in {whose}" if whose else ""
        parts = listing(self.metrics or dict.fromkeys(example.part for example in self.examples))
        about = f": {parts}" if parts else ""
        if self.incident:
            return f"{PAST_TENSE[self.verb]} incident {self.incident}{where}{about}"
        span = f"{iso_second(self.start)} to {iso_second(self.end)}"
        if not self.is_window:
            return f"{PAST_TENSE[self.verb]} {span}{where}{about}"
        if self.replaced_by:
            return f"a window{where}, from {span}, replaced by answer {self.replaced_by}"
        again = f", and every {duration(self.every)}" if self.every else ""
        return f"deploy window{where}, from {span}{again}{about}"


def _local_clock(seconds: float, timezone: str) -> float:
    """What a wall clock shows, in seconds, so that a daily window keeps its hour across daylight saving."""
    if not math.isfinite(seconds):
        return math.nan
    offset = datetime.fromtimestamp(seconds, times.zone(timezone)).utcoffset()
    return seconds + (offset.total_seconds() if offset else 0.0)
