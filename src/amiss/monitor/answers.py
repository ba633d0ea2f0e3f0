"""What a monitor's owner has told it: that something was normal, was not worth a page, or was a real fault."""

import math
from datetime import datetime
from typing import Literal

from amiss.alerting.examples import Example
from amiss.core.formatting import duration, listing
from amiss.core.storage.records import Record
from amiss.io.values import times
from amiss.monitor.notices import iso
from amiss.schema.batch import Key, title_of

Verb = Literal["accept", "dismiss", "confirm"]
PAST_TENSE = {"accept": "accepted", "dismiss": "dismissed", "confirm": "confirmed"}


class Answer(Record):
    number: int
    verb: Verb
    given: float  # when
    group: Key | None  # None for all groups
    start: float
    end: float
    family: Key | None = None  # of the group. A window or an example holds for all of that.
    incident: str = ""  # the name of the one that it answers
    metrics: tuple[str, ...] = ()  # to which it is limited
    examples: tuple[Example, ...] = ()  # that a dismissal or a confirmation gives
    has_changed_model: bool = False  # then a file keeps what is needed to take it back
    is_window: bool = False  # nothing new is told in its range,
    every: float = 0.0  # nor in those that follow at so many seconds by the local clock
    replaced_by: int = 0  # the answer whose window stands in place of its own
    told_as: str | None = None  # of the open incident that it dismissed

    def holds_back(self, part: str | None, seconds: float, timezone: str) -> bool:
        """Whether it is a window that is open at that time, for one part of a group, or with None for all."""
        if not self.is_window or self.replaced_by:
            return False
        if seconds < self.start or (self.metrics and part not in self.metrics):
            return False
        if not self.every:
            return seconds < self.end
        since = _local_clock(seconds, timezone) - _local_clock(self.start, timezone)
        return since % self.every < self.end - self.start

    def overlaps(self, start: float, end: float) -> bool:
        return self.start < end and start < self.end

    def text(self) -> str:
        """Such as `dismissed incident 7 in cart: queue`."""
        whose = "all groups" if self.group is None else title_of(self.group)
        where = f" in {whose}" if whose else ""
        parts = listing(self.metrics or dict.fromkeys(each.part for each in self.examples))
        about = f": {parts}" if parts else ""
        if self.incident:
            return f"{PAST_TENSE[self.verb]} incident {self.incident}{where}{about}"
        span = f"{iso(self.start // 1)} to {iso(self.end // 1)}"
        if not self.is_window:
            return f"{PAST_TENSE[self.verb]} {span}{where}{about}"
        if self.replaced_by:
            return f"a window{where}, from {span}, replaced by answer {self.replaced_by}"
        again = f", and every {duration(self.every)}" if self.every else ""
        return f"deploy window{where}, from {span}{again}{about}"


def _local_clock(seconds: float, timezone: str) -> float:
    if not math.isfinite(seconds):
        return math.nan
    offset = datetime.fromtimestamp(seconds, times.zone(timezone)).utcoffset()
    return seconds + (offset.total_seconds() if offset else 0.0)
