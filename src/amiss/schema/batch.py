"""A chunk of input as a model sees it: items, times and groups."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from amiss.core import limits
from amiss.core.arrays import Ints
from amiss.core.formatting import counted, listing
from amiss.detector import Items
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.io.values.times import Times
from amiss.items.rows import BadCell, Rows

MIN_ROW_VALUES = 4  # a row's time, group and verdict take about this much room, however few its columns
VALUES_PER_ITEM = 20  # what a text or a graph counts for in a batch's size
MAX_LISTED_PLACES = 50

Key = tuple[str, ...]
"""What identifies a group: one word for each `by` column."""


class Group(NamedTuple):
    name: Key  # as the user spelt it
    rows: Ints


@dataclass(frozen=True)
class Batch:
    """A table that a `Schema` has converted. Rows are told by their positions in that table."""

    table: Table
    items: Items  # one for each row of the table
    times: Times | None
    groups: dict[Key, Group]  # the rows that could be read, in the input's order until the engine sorts them
    unreadable: dict[int, str]  # row: why

    @property
    def rows(self) -> Rows:
        """The items of a stream, or of any table of metrics."""
        assert isinstance(self.items, Rows)
        return self.items

    @property
    def bad_cells(self) -> dict[int, BadCell]:
        """By row. Such a row is still among its group's, with a gap there."""
        if isinstance(self.items, Rows) and self.items.bad_cells:
            return self.items.bad_cells
        return {}

    def without_bad_cells(self, way_out: str | None = None) -> "Batch":
        """Itself, if it has none. Otherwise the first is refused, with any other `way_out` of a word among numbers."""
        if not self.bad_cells:
            return self
        row = min(self.bad_cells)
        cell = self.bad_cells[row]
        advice = way_out if way_out and cell.way_out == cells.CORRECT_IT else cell.way_out
        raise self.table.refuse(cell.column, np.arange(len(self.table)) == row, f"{cell.problem}; {advice}")

    @property
    def size(self) -> int:
        """About how many values it holds. A text or a graph counts as many."""
        if isinstance(self.items, Rows):
            return len(self.table) * max(MIN_ROW_VALUES, len(self.items.columns))
        return len(self.table) * VALUES_PER_ITEM

    def with_rows(self, rows: dict[Key, Ints]) -> "Batch":
        """The batch with only these groups, and with these rows in each."""
        return replace(self, groups={key: Group(self.groups[key].name, kept) for key, kept in rows.items()})

    def unreadable_places(self) -> str:
        """Name the records that could not be read."""
        count = len(self.unreadable)
        if self.table.lines is None:
            numbers = self.table.positions()
            word = "row"
        else:
            numbers = self.table.lines
            word = "line"
        plural = "" if count == 1 else "s"
        places = listing((numbers[row] for row in self.unreadable), MAX_LISTED_PLACES)
        return f"{counted(count, 'record')} of {self.table.name}, at {word}{plural} {places}"


def groups_of(table: Table, by: tuple[str, ...], exact: bool) -> dict[Key, Group]:
    """Each group's rows. The groups come in the order of their names. Unless `exact`, `api` and `API` are one."""
    encode = cells.exact_levels if exact else cells.levels
    codes = np.zeros(len(table), dtype=np.int64)
    columns = [encode(table.frame[name]) for name in by]
    for column_codes, levels in columns:
        codes = pd.factorize(codes * len(levels) + column_codes, sort=True)[0]
    way_out = "group by a column with fewer values"
    limits.check(int(codes.max()) + 1, limits.GROUPS, f"{table.name} has {{}} groups", way_out)
    order = np.argsort(codes, kind="stable")
    groups = {}
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        name = tuple(levels[column_codes[rows[0]]] for column_codes, levels in columns)
        groups[key_of(name, exact)] = Group(name, rows)
    return groups


def key_of(name: Key, exact: bool) -> Key:
    """What the spellings of one group's name share."""
    return name if exact else tuple(map(cells.key, name))


def title_of(name: Key) -> str:
    """A group's name in a sentence."""
    return "/".join(word or "(empty)" for word in name)
