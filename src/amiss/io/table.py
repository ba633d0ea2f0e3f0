"""An input, whatever it came from, and where each of its rows stood."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from amiss.arrays import Ints
from amiss.errors import AmissError


@dataclass(frozen=True)
class Table:
    """`frame` has distinct string names for its columns, and a plain index."""

    frame: pd.DataFrame
    name: str  # for messages: a path, or "the data"
    named: bool = True  # False if the names of the columns were made up
    index: pd.Index | None = None  # a pandas input's, for the result
    lines: Ints | None = None  # each row's line in its file

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Ints) -> Self:
        frame = self.frame.iloc[rows].reset_index(drop=True)
        index = None if self.index is None else self.index[rows]
        return replace(self, frame=frame, index=index, lines=None if self.lines is None else self.lines[rows])

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return f"{self.name}, row {row}" if self.lines is None else f"{self.name}, line {self.lines[row]}"

    def refuse(self, column: str, bad: np.ndarray, problem: str) -> AmissError:
        """The error for the first of a column's bad cells."""
        row = int(np.argmax(bad))
        cell = self.frame[column].iloc[row]
        shown = "an empty cell" if pd.isna(cell) is True or str(cell) == "" else repr(str(cell)[:60])
        return AmissError(f"{self.place(row)}: {shown} in column {column!r} {problem}")
