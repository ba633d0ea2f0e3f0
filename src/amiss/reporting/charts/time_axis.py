"""An axis on which time runs evenly forwards, also through the hour that daylight saving repeats."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from amiss.core.formatting import duration, moment
from amiss.io.values.times import Display
from amiss.reporting.charts.figures import GREY, vertical_line, wrapped
from amiss.schema.batch import Batch
from amiss.schema.schema import Schema

MAX_CLOCK_CHANGES = 4  # that are marked
MONTH = 30 * 86400  # seconds, within which the clocks change at most once
MAX_PROBES = 50  # of the offset along an axis, so that stray dates far away take no time


class Span(NamedTuple):
    """An incident, a silence or a change, on a time axis."""

    start: float
    end: float
    address: str = ""  # of its entry on the page
    label: str = ""
    is_moment: bool = False

    def unlinked(self) -> "Span":
        """For a chart within its own entry, where a click has nothing to open."""
        return self._replace(address="")


class Clock(NamedTuple):
    """How an input tells the time."""

    name: str  # of its time column, or what an item is called if it has none
    display: Display

    @classmethod
    def of(cls, schema: Schema, batch: Batch) -> Self:
        return cls("row", Display()) if batch.times is None else cls(schema.time or "time", batch.times.display)

    @property
    def is_dated(self) -> bool:
        return self.display.zone is not None

    def offset(self, seconds: float) -> float:
        """Return the seconds by which the local clock is ahead of UTC at that time."""
        return float(self._stamp(seconds).utcoffset().total_seconds()) if self.is_dated else 0.0

    def tell(self, seconds: float) -> str:
        """A time in a sentence. Any zone but UTC is named, or the repeated hour would be ambiguous."""
        if not self.is_dated:
            return f"{self.name} {moment(float(seconds))}"
        return moment(self.display(seconds) if str(self.display.zone) == "UTC" else self._stamp(seconds))

    def _stamp(self, seconds: float) -> pd.Timestamp:
        return self.display._replace(with_offset=True)(seconds)

    def axis(self, first: float, last: float) -> "TimeAxis":
        """Make an axis between two times. It keeps the offset with which it begins, and notes if the clocks do not."""
        if not self.is_dated:
            return TimeAxis(self.name, first, last, None, [])
        changes = list(self._changes(first, last))
        zone = self._stamp(first).strftime("%Z")
        note = ""
        if changes:
            step = self.offset(changes[0]) - self.offset(first)
            way = "forward" if step > 0 else "back"
            note = f"At the dotted line the clocks go {way} {duration(abs(step))}; the axis stays in {zone}."
        return TimeAxis(f"time ({zone})", first, last, self.offset(first), changes[:MAX_CLOCK_CHANGES], note)

    def _changes(self, first: float, last: float) -> Iterable[float]:
        """Yield the times at which the clocks change. Each is found by halving a month in which the offset does."""
        ends = np.linspace(first, last, min(2 + int((last - first) / MONTH), MAX_PROBES)).tolist()
        for low, high in pairwise(ends):
            if self.offset(low) != self.offset(high):
                while high - low > 1:
                    middle = (low + high) / 2
                    if self.offset(middle) == self.offset(low):
                        low = middle
                    else:
                        high = middle
                yield high // 1


class TimeAxis(NamedTuple):
    title: str
    first: float
    last: float
    offset: float | None  # None for plain numbers
    clock_changes: list[float]
    note: str = ""

    def at(self, times: Any) -> list[Any]:
        """Convert times to what Plotly takes. Dates are texts, since it would read numbers in the browser's zone."""
        times = np.asarray(times, dtype=float)
        if self.offset is None:
            return list(times.tolist())
        stamps = ((times + self.offset) * 1000).round().astype("datetime64[ms]")
        has_fractions = (stamps.view(np.int64) % 1000).any()
        return list(np.datetime_as_string(stamps, unit="ms" if has_fractions else "s").tolist())

    def layout(self) -> dict[str, Any]:
        room = (self.last - self.first) / 100 or 1
        return {
            "type": "linear" if self.offset is None else "date",
            "title": {"text": wrapped(self.title)},
            "range": self.at([self.first - room, self.last + room]),
            "exponentformat": "none",
            "tickangle": 0,
        }

    def marks(self) -> list[dict[str, Any]]:
        return [vertical_line(x, GREY, "dot") for x in self.at(self.clock_changes)]
