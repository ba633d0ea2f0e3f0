"""Find the stretches of a stream in which a group should have had rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss._utils.arrays import Bools, Floats, Ints
from amiss._utils.formatting import duration, moment
from amiss.engine.baselines import GroupModel
from amiss.engine.cadence import SILENT_INTERVALS, median_interval
from amiss.engine.result import Checked
from amiss.schema.schema import Key, title_of

MAX_KEPT = 1000  # silences
MIN_ROWS = 5  # to show that an input is sampled more coarsely than training was


class Silence(NamedTuple):
    group: str  # empty if the model has no groups
    seconds: float
    after: Any  # the time of the row before it, as the input has it; None at the input's start
    before: Any  # and of the row after it; None at the input's end

    def describe(self) -> str:
        who = self.group or "it"
        if self.before is None:
            return f"{who} stopped after {moment(self.after)} while the others went on"
        if self.after is None:
            return f"{who} was silent until {moment(self.before)} while the others went on"
        length = f" ({duration(self.seconds)})" if isinstance(self.after, pd.Timestamp) else ""
        return f"{who} was silent from {moment(self.after)} to {moment(self.before)}{length}"


class Stamp(NamedTuple):
    seconds: float
    shown: Any


@dataclass(frozen=True)
class Presence:
    """When one group had rows, and how long it may be without any."""

    title: str
    baseline: GroupModel
    least_silence: float  # seconds
    first: Stamp | None  # None if an earlier check has covered its start
    last: Stamp

    def is_silence(self, starts: Floats, ends: Floats, at_edge: bool = False) -> Bools:
        """Without a cadence, any pause may be a habit. Then only the other groups can show that rows were due."""
        is_long, cadence = ends - starts > self.least_silence, self.baseline.cadence
        is_long[is_long] = at_edge if cadence is None else ~cadence.is_habit(starts[is_long], ends[is_long])
        return is_long


class Attendance:
    """Follows the times of each group's rows through the pieces of one input."""

    def __init__(self) -> None:
        self._groups: dict[Key, Presence] = {}
        self._expected: dict[Key, str] = {}
        self._within: list[Silence] = []
        self._start, self._end = np.inf, -np.inf  # of the new rows of any group

    def add(self, checked: Checked) -> None:
        if not checked.baselines.schema.ordered or checked.data.times is None:
            return
        self._expected = {key: title_of(group.name) for key, group in checked.baselines.by_key.items()}
        for key, (_, rows) in checked.data.groups.items():
            if key in self._expected:
                self._add_group(checked, key, rows)
        self._within = sorted(self._within, key=lambda each: -each.seconds)[:MAX_KEPT]

    def merge(self, other: "Attendance") -> None:
        """Take in other groups of the same input."""
        self._groups, self._expected = self._groups | other._groups, self._expected or other._expected
        self._start, self._end = min(self._start, other._start), max(self._end, other._end)
        self._within += other._within

    def absent(self) -> list[str]:
        """The model's groups that have no row at all. An input may well hold only some of the groups."""
        return [title for key, title in self._expected.items() if key not in self._groups]

    def silences(self) -> list[Silence]:
        """Longest first."""
        edges = []
        for group in self._groups.values():
            first = group.first or Stamp(-np.inf, None)
            starts, ends = np.array([group.last.seconds, self._start]), np.array([self._end, first.seconds])
            has_stopped, began_late = group.is_silence(starts, ends, at_edge=True)
            if has_stopped:
                edges.append(Silence(group.title, self._end - group.last.seconds, group.last.shown, None))
            if began_late:
                edges.append(Silence(group.title, first.seconds - self._start, None, first.shown))
        return sorted([*edges, *self._within], key=lambda each: -each.seconds)

    def _add_group(self, checked: Checked, key: Key, rows: Ints) -> None:
        assert checked.data.times is not None
        seconds, shown = checked.data.times.seconds[rows], checked.data.times.shown

        def stamp(at: int) -> Stamp:
            return Stamp(float(seconds[at]), shown.iloc[rows[at]])

        if (group := self._groups.get(key)) is None:
            baseline, resumed = checked.baselines.by_key[key], checked.resumed.get(key, -np.inf)
            first, last = (stamp(0), stamp(0)) if np.isinf(resumed) else (None, _moved(stamp(0), resumed))
            group = Presence(self._expected[key], baseline, _least_silence(baseline, seconds), first, last)

        new = np.flatnonzero(seconds >= group.last.seconds)
        pauses = np.diff(seconds[new], prepend=group.last.seconds)
        is_silence = group.is_silence(seconds[new] - pauses, seconds[new])
        for at in np.flatnonzero(is_silence)[np.argsort(-pauses[is_silence])[:MAX_KEPT]]:
            after = stamp(new[at - 1]) if at else group.last
            self._within.append(Silence(group.title, float(pauses[at]), after.shown, stamp(new[at]).shown))
        self._groups[key] = replace(group, last=stamp(-1)) if len(new) else group

        # A lone row beyond a silence may be dated wrongly, and says nothing of when the other groups were due.
        is_steady = ~is_silence & (pauses > 0) & ~checked.sheet.repeated[rows[new]]
        self._start = min(self._start, seconds[new[is_steady]].min(initial=np.inf))
        self._end = max(self._end, seconds[new[is_steady]].max(initial=-np.inf))


def _least_silence(baseline: GroupModel, seconds: Floats) -> float:
    """Some usual intervals, or a signal's window if that is longer."""
    fitted = baseline.cadence.interval if baseline.cadence else 0.0
    interval = max(fitted, median_interval(seconds) if len(seconds) >= MIN_ROWS else 0.0) or np.inf
    return float(interval * max(SILENT_INTERVALS, baseline.detector.stream_params.window))


def _moved(stamp: Stamp, seconds: float) -> Stamp:
    """Another time, shown as this one is."""
    offset = seconds - stamp.seconds
    is_date = isinstance(stamp.shown, pd.Timestamp)
    return Stamp(seconds, stamp.shown + (pd.Timedelta(microseconds=round(offset * 1e6)) if is_date else offset))
