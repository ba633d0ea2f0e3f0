"""What each column of the input means, and the reading of new input by those decisions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss import kinds
from amiss.arrays import Ints
from amiss.errors import AmissError
from amiss.io import cells, reading, times
from amiss.io.table import Table
from amiss.phrases import listing, suggestion
from amiss.rows import Column, Rows

Key = tuple[str, ...]
"""What identifies a group: one word for each `by` column."""


@dataclass(frozen=True)
class Schema:
    kind: str
    columns: tuple[Column, ...]  # the features
    by: tuple[str, ...]
    time: str | None
    timezone: str
    ordered: bool
    ids: tuple[str, ...]
    label: str | None
    normal_label: str | None
    left_out: dict[str, str]  # column: why
    header: tuple[str, ...]  # every column of the training table, for input that has no names

    @property
    def noun(self) -> str:
        """What one item is called."""
        return kinds.NOUNS[self.kind]

    def table(self, source: Any) -> Table:
        """Read input, and give its columns the names that they had in training."""
        verbatim = [*self.by, *(column.name for column in self.columns if column.levels is not None)]
        table = reading.read(source, verbatim)
        features = [column.name for column in self.columns]
        needed = [*self.by, *features, *filter(None, [self.time])]
        if not table.named and set(table.frame) != set(self.header):
            table = _named_by_position(table, self.header, features)
        if self.time is not None and self.time not in table.frame:
            others = [name for name in table.frame if name not in self.header]
            found = [name for name in others if times.is_time(name, table.frame[name])]
            if len(found) == 1:
                table = replace(table, frame=table.frame.rename(columns={found[0]: self.time}))
        return matched(table, needed, [*self.ids, *filter(None, [self.label])])

    def read(self, source: Any) -> "Data":
        """Read input as items, in groups."""
        table = self.table(source)
        when = None if self.time is None else times.read(table, self.time, self.timezone)
        return Data(
            table, _rows(table, self, when), when, _groups(table, self.by, when if self.ordered else None)
        )

    def describe(self) -> Iterator[str]:
        """The decisions, a line each."""
        if not self.ordered:
            yield f"kind: {self.kind}, each {self.noun} judged alone"
        else:
            yield f"kind: {self.kind}, a stream in the order of {self.time or 'its ' + self.noun + 's'}"
        if self.time is not None:
            yield f"time: {self.time}, in the zone {self.timezone}"
        if numbers := [column.name for column in self.columns if column.levels is None]:
            yield f"columns: {listing(numbers, 30)}"
        if categories := [f"{c.name} ({listing(c.levels, 4)})" for c in self.columns if c.levels is not None]:
            yield f"categories: {listing(categories, 12)}"
        if self.ids:
            yield f"ids, carried to the result: {listing(self.ids)}"
        if self.label is not None:
            yield f"label, never a feature: {self.label}"
        if self.left_out:
            yield f"left out: {listing((f'{name} ({why})' for name, why in self.left_out.items()), 12)}"


class Group(NamedTuple):
    name: Key  # as the user spelt it
    rows: Ints  # oldest first in a stream


class Data(NamedTuple):
    """Input as a model sees it."""

    table: Table
    items: Any
    times: times.Times | None
    groups: dict[Key, Group]


def plain_name(name: str) -> str:
    """What two spellings of one column's name share."""
    return "_".join(name.casefold().split())


def find_column(table: Table, name: str) -> str:
    """The table's own spelling of a column that the user named."""
    found = _spelt(table, str(name))
    if found is None:
        raise AmissError(f"{table.name} has no column {name!r}; {suggestion(str(name), table.frame)}")
    return found


def matched(table: Table, needed: list[str], optional: list[str]) -> Table:
    """Rename columns that differ from the fitted names in case or spacing alone."""
    absent = [name for name in (*needed, *optional) if name not in table.frame]
    renames = {found: name for name in absent if (found := _spelt(table, name)) and found not in needed}
    if missing := [name for name in needed if name in absent and name not in renames.values()]:
        spare = [name for name in table.frame if name not in needed and name not in renames]
        close = suggestion(missing[0], spare)
        way_out = close if close.endswith("?") else "add it, or fit again without it"
        others = f" (nor {listing(missing[1:])})" if missing[1:] else ""
        raise AmissError(
            f"{table.name} has no column {missing[0]!r}{others}, which the model needs; {way_out}"
        )
    return replace(table, frame=table.frame.rename(columns=renames)) if renames else table


def _spelt(table: Table, name: str) -> str | None:
    if name in table.frame:
        return name
    alike = [column for column in table.frame if plain_name(column) == plain_name(name)]
    return alike[0] if len(alike) == 1 else None


def _named_by_position(table: Table, header: tuple[str, ...], features: list[str]) -> Table:
    for names in (header, features):
        if len(names) == table.frame.shape[1]:
            return replace(table, frame=table.frame.set_axis(list(names), axis=1), named=True)
    raise AmissError(
        f"{table.name} has {table.frame.shape[1]} unnamed columns, and the model was fitted on "
        f"{len(header)}: {listing(header)}; give the same columns, or name them"
    )


def _rows(table: Table, schema: Schema, when: times.Times | None) -> Rows:
    values, columns = np.empty((len(schema.columns), len(table))), list(schema.columns)
    for j, column in enumerate(columns):
        if column.levels is None:
            values[j] = cells.numbers(table, column.name)
        else:
            values[j], levels = cells.levels(table.frame[column.name], column.levels)
            columns[j] = replace(column, levels=levels)
    seconds, clock = when[:2] if when else np.full((2, len(table)), np.nan)
    return Rows(np.ascontiguousarray(values.T), tuple(columns), schema.ordered, seconds, clock)


def _groups(table: Table, by: tuple[str, ...], when: times.Times | None) -> dict[Key, Group]:
    codes, parts = np.zeros(len(table), dtype=np.int64), [cells.levels(table.frame[name]) for name in by]
    for part, levels in parts:
        codes = pd.factorize(codes * len(levels) + part, sort=True)[0]
    order = np.argsort(codes, kind="stable")
    groups = {}
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if when is not None:
            seconds = when.seconds[rows]
            rows = rows[::-1] if seconds[0] > seconds[-1] else rows  # newest first: so are repeated stamps
            rows = rows[np.argsort(when.seconds[rows], kind="stable")]
        name = tuple(levels[part[rows[0]]] for part, levels in parts)
        groups[key_of(name)] = Group(name, rows)
    return groups


def key_of(name: Key) -> Key:
    return tuple(map(cells.key, name))


def title_of(name: Key) -> str:
    """A group's name in a sentence."""
    return "/".join(word or "(empty)" for word in name)
