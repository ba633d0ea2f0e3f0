"""An incident or a lone alarm, as a person is told of it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from amiss._utils.arrays import Ints
from amiss._utils.formatting import counted, duration, moment
from amiss.engine.result import Checked


@dataclass
class Episode:
    """An incident, or an alarm outside any."""

    group: str
    number: int | None  # the incident's
    first: int  # positions in the input
    last: int
    start: Any  # the times of those rows, or None
    end: Any
    seconds: float  # from start to end, or NaN
    is_new: bool = True  # False if it opened in an earlier check
    rows: int = 0
    subject: str = ""  # a text, or an item's id
    shifted: bool = False
    p_value: float = 1.0  # the smallest
    weight: float = 0.0  # the sum of −ln p over its rows: long and strong episodes come first
    causes: Counter[str] = field(default_factory=Counter)
    worst: dict[str, tuple[float, int, str]] = field(default_factory=dict)  # cause: score, row, reason

    @property
    def cause(self) -> str:
        return self.causes.most_common(1)[0][0]

    @property
    def peak(self) -> int:
        """The strangest row that blames the main cause."""
        return self.worst[self.cause][1]

    @property
    def reason(self) -> str:
        return self.worst[self.cause][2]

    @property
    def title(self) -> str:
        return "alarm" if self.number is None else str(self.number) + " (goes on)" * (not self.is_new)

    @property
    def beginning(self) -> str:
        return f"row {self.first}" if self.start is None else moment(self.start)

    def length(self, noun: str) -> str:
        return (f"{duration(self.seconds)}, " if self.seconds > 0 else "") + counted(self.rows, noun)


def position_of(checked: Checked, row: int) -> int:
    positions = checked.data.table.rows
    return int(row if positions is None else positions[row])


def badness(episode: Episode) -> tuple[float, float, int]:
    return -episode.weight, -episode.worst[episode.cause][0], episode.first


def begun(checked: Checked, group: str, number: int | None, row: int) -> Episode:
    when = checked.data.times
    start = None if when is None else when.shown.iloc[row]
    position = position_of(checked, row)
    return Episode(group, number, position, position, start, start, np.nan)


def extended(episode: Episode, checked: Checked, rows: Ints) -> Episode:
    sheet, when = checked.sheet, checked.data.times
    episode.last, episode.rows = position_of(checked, rows[-1]), episode.rows + len(rows)
    if when is not None:
        episode.end = when.shown.iloc[rows[-1]]
        if hasattr(span := episode.end - episode.start, "total_seconds"):
            episode.seconds = span.total_seconds()
    episode.shifted |= bool(sheet.shifted[rows].any())
    episode.p_value = min(episode.p_value, float(sheet.p_values[rows].min()))
    # A shifted row that no longer alarms still counts as one that just did.
    episode.weight += float(-np.log(np.minimum(sheet.p_values[rows], checked.rate)).sum())
    for row, cause, reason in zip(rows.tolist(), sheet.causes[rows], sheet.reasons[rows], strict=True):
        settling = bool(sheet.settling[row])
        episode.causes[cause] += not settling
        score = -np.inf if settling else float(sheet.scores[row])
        if cause not in episode.worst or score > episode.worst[cause][0]:
            episode.worst[cause] = score, row, reason
    return episode
