"""Tell a table's like alarms as one line about their column: "rate is -999 in 200 rows"."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints
from amiss._utils.formatting import counted, listing
from amiss.calibration import chance
from amiss.engine.result import Result
from amiss.items.rows import Column, Rows

MIN_ALIKE = 3  # alarms for one value,
MOSTLY = 0.8  # which are at least this share of the rows that have it
MIN_VARIOUS = 5  # strong alarms for a column's other values,
BEYOND_CHANCE = 0.001  # if chance gives so many this seldom
MIN_SHARED = 10  # rows, from which another column's one value in them all is named too
MAX_VALUES = 5  # of one column
MAX_QUOTED, MAX_TEXTS = 3, 1000  # unreadable cells of a column that are shown, and counted apart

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

    def merge(self, other: "Likeness") -> None:
        self.rows += other.rows
        self.low = min(self.low, other.low)
        self.high = max(self.high, other.high)
        self.texts = Counter(dict((self.texts + other.texts).most_common(MAX_TEXTS)))

    def phrase(self) -> str:
        what = {"value": self.value, "various": "odd", "unreadable": "unreadable"}[self.sort]
        return f"{self.column.name} is {what} in {counted(self.rows, 'row')}"

    def line(self) -> str:
        if self.sort == "unreadable":
            quoted = listing((f'"{text}"' for text, _ in self.texts.most_common()), MAX_QUOTED)
            return f"{self.phrase()}: {quoted}; first at {self.place}"
        if self.low < self.high:
            return f"{self.phrase()}, from {self.column.as_written(self.low)} to {self.column.as_written(self.high)}"
        return self.phrase()


class LikeAlarms:
    def __init__(self) -> None:
        self._found: dict[tuple[str, Sort, str], Likeness] = {}

    @property
    def found(self) -> list[Likeness]:
        """The commonest first."""
        return sorted(self._found.values(), key=lambda each: -each.rows)

    def add(self, result: Result) -> Bools:
        """Returns the rows that need no line of their own. The strangest of each likeness keeps one."""
        is_told = np.zeros(len(result.batch.table), bool)
        if not isinstance(result.batch.items, Rows):
            return is_told
        found = _unreadable(result)
        if not result.batch.rows.ordered:
            found += _alike(result)
        for likeness, rows in found:
            likeness.rows = len(rows)
            is_told[np.delete(rows, result.verdicts.scores[rows].argmax())] = True
            self._take(likeness)
        return is_told

    def merge(self, other: "LikeAlarms") -> None:
        for likeness in other._found.values():
            self._take(likeness)

    def _take(self, likeness: Likeness) -> None:
        known = self._found.setdefault((likeness.column.name, likeness.sort, likeness.value), likeness)
        if known is not likeness:
            known.merge(likeness)


def _unreadable(result: Result) -> list[tuple[Likeness, Ints]]:
    found: dict[str, tuple[Likeness, list[int]]] = {}
    for row, cell in sorted(result.batch.bad_cells.items()):
        if cell.column not in found:
            found[cell.column] = Likeness(Column(cell.column), "unreadable", place=result.batch.table.place(row)), []
        likeness, rows = found[cell.column]
        likeness.texts[cell.text] += 1
        rows.append(row)
    return [(likeness, np.array(rows)) for likeness, rows in found.values()]


def _alike(result: Result) -> list[tuple[Likeness, Ints]]:
    verdicts, items, rate = result.verdicts, result.batch.rows, result.params.rate
    is_alarm = verdicts.p_values <= rate
    alarms = np.setdiff1d(np.flatnonzero(is_alarm & ~verdicts.unjudged), list(result.batch.bad_cells))
    causes = verdicts.causes[alarms]
    places = {column.name: j for j, column in enumerate(items.columns) if not column.is_text}
    found: dict[tuple[int, str | None], tuple[Likeness, Ints]] = {}
    for name, count in Counter(causes).items():
        if count < MIN_ALIKE or name not in places:
            continue
        j, rows = places[name], alarms[causes == name]
        for value, holders in _common_values(items.values[:, j], rows, is_alarm):
            rows = np.setdiff1d(rows, holders)
            for k in {j, *_shared_columns(items, holders, is_alarm)}:
                shown = _shown(items.columns[k], value if k == j else items.values[holders[0], k])
                found.setdefault((k, shown), (Likeness(items.columns[k], "value", shown), holders))
        strong = rows[verdicts.p_values[rows] <= rate / 10]
        expected = len(items) * rate / 10
        if len(strong) >= MIN_VARIOUS and chance.of_so_many(len(strong), expected, 4 * expected) <= BEYOND_CHANCE:
            amounts = items.values[strong, j] if items.columns[j].is_number else np.empty(0)
            low, high = np.fmin.reduce(amounts, initial=math.inf), np.fmax.reduce(amounts, initial=-math.inf)
            found[j, None] = Likeness(items.columns[j], "various", low=float(low), high=float(high)), strong
    return list(found.values())


def _common_values(values: Floats, blamed: Ints, is_alarm: Bools) -> list[tuple[float, Ints]]:
    """The values for which several rows are blamed and nearly all alarm, each with those alarms."""
    distinct, counts = np.unique(values[blamed], return_counts=True)
    found = []
    for value in distinct[np.argsort(-counts, kind="stable")[: min(MAX_VALUES, np.sum(counts >= MIN_ALIKE))]].tolist():
        holders = np.flatnonzero(np.isnan(values) if math.isnan(value) else values == value)
        if is_alarm[holders].mean() >= MOSTLY:
            found.append((value, holders[is_alarm[holders]]))
    return found


def _shared_columns(items: Rows, rows: Ints, is_alarm: Bools) -> list[int]:
    """The numbers that have one value in these rows, and in no normal one. Only one of them was blamed."""
    if len(rows) < MIN_SHARED:
        return []
    first = items.values[rows[0]]
    constant = np.flatnonzero((items.values[rows] == first).all(axis=0)).tolist()
    return [j for j in constant if items.columns[j].is_number and is_alarm[items.values[:, j] == first[j]].all()]


def _shown(column: Column, value: float) -> str:
    return column.as_written(value) if column.levels is None else column.levels[int(value)] or "missing"
