"""Tell a table's like alarms as one line about their column: "rate is -999 in 200 rows"."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import counted, listing
from amiss.engine.faults.blame import LIKE
from amiss.engine.result import Result
from amiss.items.rows import Column, Rows
from amiss.schema.batch import title_of

MIN_ALIKE = 3  # alarms with one value, for a line on that value
MIN_ALARMING_SHARE = 0.8  # of the rows that have the value must alarm
MIN_LEADING_SHARE = 1 / 3  # of its column's sure alarms that no other line has told must have it
MIN_VARIOUS = 5  # sure alarms, for a line on a column's various values
FALSE_SHARE = 0.1  # of the alarms that count as sure
CAUTION = 5  # times fewer, among various values, which have nothing else in common
MIN_SHARED = 10  # rows, from which another column's one value in them all is named too
MAX_VALUES = 5  # of one column
MAX_QUOTED = 3  # unreadable cells of a column that are shown
MAX_TEXTS = 1000  # different such cells that are counted

Sort = Literal["value", "various", "unreadable"]


@dataclass
class Likeness:
    """Some alarms that have a column in common."""

    column: Column
    sort: Sort
    value: str = ""  # that they share, if that is their sort
    rows: int = 0
    low: float = math.inf  # of various values
    high: float = -math.inf
    texts: Counter[str] = field(default_factory=Counter)  # of unreadable cells
    place: str = ""  # of the first of those
    groups: dict[str, None] = field(default_factory=dict)  # the titles of those that have these rows, in order

    def merge(self, other: "Likeness") -> None:
        self.rows += other.rows
        self.groups |= other.groups
        self.low = min(self.low, other.low)
        self.high = max(self.high, other.high)
        self.texts = Counter(dict((self.texts + other.texts).most_common(MAX_TEXTS)))

    def phrase(self) -> str:
        what = {"value": self.value, "various": "odd", "unreadable": "unreadable"}[self.sort]
        return f"{self.column.name} is {what} in {counted(self.rows, 'row')}"

    def line(self) -> str:
        said = f"{self.phrase()} of {listing(self.groups)}" if self.groups else self.phrase()
        if self.sort == "unreadable":
            quoted = listing((f'"{text}"' for text, _ in self.texts.most_common()), MAX_QUOTED)
            return f"{said}: {quoted}; first at {self.place}"
        if self.low < self.high:
            return f"{said}, mostly from {self.column.as_written(self.low)} to {self.column.as_written(self.high)}"
        return said


class LikeAlarms:
    """Gathers the likenesses of an input's chunks."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, Sort, str], Likeness] = {}

    @property
    def found(self) -> list[Likeness]:
        """The commonest first."""
        return sorted(self._found.values(), key=lambda likeness: -likeness.rows)

    def add(self, result: Result) -> Bools:
        """Take in a result, and return which rows need no line of their own. Each likeness's strangest keeps one."""
        is_told = np.zeros(len(result.batch.table), bool)
        if not isinstance(result.batch.items, Rows):
            return is_told
        found = _unreadable(result)
        if not result.batch.rows.ordered:
            found += _alike(result)
        for likeness, rows in found:
            likeness.rows = len(rows)
            is_member = np.zeros(len(is_told), bool)
            is_member[rows] = True
            for name, group_rows in result.batch.groups.values():
                if name and is_member[group_rows].any():
                    likeness.groups[title_of(name)] = None
            is_told[np.delete(rows, result.verdicts.scores[rows].argmax())] = True
            self._take(likeness)
        return is_told

    def merge(self, other: "LikeAlarms") -> None:
        for likeness in other._found.values():
            self._take(likeness)

    def _take(self, likeness: Likeness) -> None:
        key = (likeness.column.name, likeness.sort, likeness.value)
        if key in self._found:
            self._found[key].merge(likeness)
        else:
            self._found[key] = likeness


def _unreadable(result: Result) -> list[tuple[Likeness, Ints]]:
    """Return a likeness for each column with cells that could not be read, with its rows."""
    found: dict[str, tuple[Likeness, list[int]]] = {}
    for row, cell in sorted(result.batch.bad_cells.items()):
        if cell.column not in found:
            found[cell.column] = Likeness(Column(cell.column), "unreadable", place=result.batch.table.place(row)), []
        likeness, rows = found[cell.column]
        likeness.texts[cell.text] += 1
        rows.append(row)
    return [(likeness, np.array(rows)) for likeness, rows in found.values()]


def _alike(result: Result) -> list[tuple[Likeness, Ints]]:
    """Return the likenesses among the alarms of independent rows, each with its rows.

    A column's alarms are told first by the values that many share, and the rest, if they are many, as various.
    """
    verdicts = result.verdicts
    items = result.batch.rows
    is_alarm = verdicts.p_values <= result.params.rate
    alarms = np.setdiff1d(np.flatnonzero(is_alarm & ~verdicts.unjudged), list(result.batch.bad_cells))
    is_like_faults = np.array([reason.startswith(LIKE) for reason in verdicts.reasons[alarms]], bool)
    alarms = alarms[~is_like_faults]  # no one cell of theirs is odd
    causes = verdicts.causes[alarms]
    column_of = {column.name: j for j, column in enumerate(items.columns) if not column.is_text}

    likenesses: dict[tuple[int, str | None], tuple[Likeness, Ints]] = {}  # by column, and by value if they share one
    for name, count in Counter(causes).items():
        if count < MIN_ALIKE or name not in column_of:
            continue
        j = column_of[name]
        rows = alarms[causes == name]
        rows = _sure(rows, verdicts.p_values[rows], len(items))
        for value, holders in _common_values(items.values[:, j], rows, is_alarm):
            rows = np.setdiff1d(rows, holders)
            for k in {j, *_shared_columns(items, holders, is_alarm)}:
                shown = _shown(items.columns[k], value if k == j else items.values[holders[0], k])
                likenesses.setdefault((k, shown), (Likeness(items.columns[k], "value", shown), holders))
        rows = _sure(rows, verdicts.p_values[rows], CAUTION * len(items))
        if len(rows) >= MIN_VARIOUS:
            likenesses[j, None] = (_various(items.columns[j], items.values[rows, j]), rows)
    return list(likenesses.values())


def _various(column: Column, values: Floats) -> Likeness:
    """Make the likeness of a column's various odd values. Its range leaves out at each end those that may be false."""
    amounts = np.sort(values[~np.isnan(values)])
    if not column.is_number or not len(amounts):
        return Likeness(column, "various")
    margin = int(FALSE_SHARE * len(amounts))
    return Likeness(column, "various", low=float(amounts[margin]), high=float(amounts[-1 - margin]))


def _sure(rows: Ints, p_values: Floats, judged: int) -> Ints:
    """Keep the alarms that are too many for their p-values (Benjamini and Hochberg). Those of a rare level are not."""
    order = np.argsort(p_values, kind="stable")
    holds = p_values[order] * judged <= FALSE_SHARE * np.arange(1, len(rows) + 1)
    sure_count = np.flatnonzero(holds).max(initial=-1) + 1
    return np.sort(rows[order[:sure_count]])


def _common_values(values: Floats, blamed: Ints, is_alarm: Bools) -> list[tuple[float, Ints]]:
    """The values for which several rows are blamed and nearly all alarm, each with those alarms."""
    distinct, counts = np.unique(values[blamed], return_counts=True)
    found = []
    untold = len(blamed)
    for at in np.argsort(-counts, kind="stable")[:MAX_VALUES].tolist():
        if counts[at] < max(MIN_ALIKE, MIN_LEADING_SHARE * untold):
            break
        holders = np.flatnonzero(np.isnan(values) if math.isnan(distinct[at]) else values == distinct[at])
        if is_alarm[holders].mean() >= MIN_ALARMING_SHARE:
            found.append((float(distinct[at]), holders[is_alarm[holders]]))
            untold -= counts[at]
    return found


def _shared_columns(items: Rows, rows: Ints, is_alarm: Bools) -> list[int]:
    """The numbers that have one value in these rows, and in no normal one. Only one of them was blamed."""
    if len(rows) < MIN_SHARED:
        return []
    first = items.values[rows[0]]
    constant = np.flatnonzero((items.values[rows] == first).all(axis=0)).tolist()
    return [j for j in constant if items.columns[j].is_number and is_alarm[items.values[:, j] == first[j]].all()]


def _shown(column: Column, value: float) -> str:
    if column.levels is None:
        return column.as_written(value)
    return column.levels[int(value)] or "missing"
