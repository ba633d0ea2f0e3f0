"""An input, whatever it came from, and where each of its rows stood."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from amiss.core.arrays import Bools, Ints, Objects
from amiss.core.formatting import suggestion
from amiss.errors import AmissError
from amiss.io.options import DateOrder, Layers, ReadOptions
from amiss.items.graphs import GraphBatch

Matrix: TypeAlias = Any  # a NumPy array or a sparse one: SciPy ships no types

MAX_SHOWN = 60  # characters of a cell that a message quotes


def plain_name(name: str) -> str:
    """Normalise a column's name, so that spellings which differ in case or spacing compare equal."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def expected_names(options: ReadOptions) -> set[str]:
    """Give the `plain_name` of each column that the user or a model has named."""
    return set(map(plain_name, options.verbatim + options.columns))


def repeated(symbol: str, rows: int) -> pd.Categorical:
    """Make an entry of `Table.units` in which every row has the same unit."""
    return pd.Categorical.from_codes(np.zeros(rows, np.int8), [symbol])


@dataclass(frozen=True)
class Table:
    """A frame that knows where its rows came from, so that an error can name a file and a line.

    `frame` has distinct strings for column names, and a plain index. Every array here has an entry for each row.
    """

    frame: pd.DataFrame
    name: str  # for messages: a path, or "the data"
    named: bool = True  # False if the names of the columns were made up
    index: pd.Index | None = None  # a pandas input's, for the result
    lines: Ints | None = None  # each row's line in its file
    # Each row's file, if there were several. For one without lines, such as Parquet, `lines` holds minus the position.
    files: Objects | None = None
    rows: Ints | None = None  # each row's position in the whole input, if this is a part
    matrix: Matrix = None  # the input, if it was one. The frame of a sparse one has no columns.
    graphs: GraphBatch | None = None  # with a graph for each row
    kind: str | None = None  # if the file's format tells
    layers: Layers | None = None  # if it is a log that was read from lines
    last_moment: Any = None  # the `Moment` of such a log's last line
    is_recording: bool = False  # its times start at 0, and so neither join another table's nor tell rows sent again
    is_exact: bool = False  # from a server, where names that differ in case alone are different groups
    date_order: DateOrder | None = None  # if the user told
    decimal: str | None = None  # the mark, if numbers that were written as text showed one
    units: dict[str, pd.Categorical] = field(default_factory=dict)  # each cell's, from a row or a column of units

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Ints, anew: bool = False) -> Self:
        """Select some rows. They keep their positions in the input, or with `anew` are numbered from 0."""
        parts = {name: getattr(self, name) for name in ("index", "lines", "files", "matrix", "graphs")}
        taken = {name: part[rows] for name, part in parts.items() if part is not None}
        frame = self.frame.iloc[rows].reset_index(drop=True)
        units = {name: labels[rows] for name, labels in self.units.items()}
        return replace(self, frame=frame, units=units, rows=None if anew else self.positions()[rows], **taken)

    def positions(self) -> Ints:
        """Give each row's position in the whole input."""
        return np.arange(len(self)) if self.rows is None else self.rows

    def with_column(self, name: str, column: Any) -> Self:
        return replace(self, frame=self.frame.assign(**{name: column}))

    def renamed(self, names: dict[str, str]) -> Self:
        if not names:
            return self
        units = {names.get(name, name): labels for name, labels in self.units.items()}
        return replace(self, frame=self.frame.rename(columns=names), units=units)

    def spelling(self, name: str) -> str | None:
        """Find the column of this name, or the only one that differs from it in case or spacing alone."""
        if name in self.frame:
            return name
        alike = [column for column in self.frame if plain_name(column) == plain_name(name)]
        return alike[0] if len(alike) == 1 else None

    def first_of(self, names: Iterable[str]) -> str | None:
        """Find the `spelling` of the first of these names that the table has."""
        return next(filter(None, map(self.spelling, names)), None)

    def find(self, name: str) -> str:
        """Like `spelling`, for a column that the user named: its absence is an error."""
        column = self.spelling(str(name))
        if column is None:
            raise AmissError(f"{self.name} has no column {name!r}; {suggestion(str(name), self.frame)}")
        return column

    def locate(self, row: int) -> tuple[str, str, int]:
        """Say where the user finds a row: the file, "line" or "row", and its number."""
        name = self.name if self.files is None else self.files[row]
        if self.lines is None:
            position = row if self.rows is None else self.rows[row]
            return name, "row", int(position)
        line = int(self.lines[row])
        return (name, "line", line) if line > 0 else (name, "row", -line)

    def place(self, row: int) -> str:
        return "{}, {} {}".format(*self.locate(row))

    def refuse(self, column: str, bad: Bools, problem: str) -> AmissError:
        """Make the error, for the caller to raise, that names the first of a column's `bad` cells."""
        row = int(np.argmax(bad))
        cell = self.frame[column].iloc[row]
        shown = "an empty cell" if pd.isna(cell) is True or str(cell) == "" else repr(str(cell)[:MAX_SHOWN])
        return AmissError(f"{self.place(row)}: {shown} in column {column!r} {problem}")
