"""What has changed since the last checkpoint, and so must go into the next."""

from typing import NamedTuple

import pandas as pd

from amiss.core.arrays import Bools, Ints
from amiss.schema.batch import Key


class NewRows(NamedTuple):
    """One frame from the source, with what is needed to judge it again in the same way."""

    frame: pd.DataFrame
    judged: Ints  # the positions of the rows that were judged
    excused: Bools | None  # (rows, columns): the gaps that a lost query explains


class Unsaved:
    """The new rows, and the groups that judging those rows again would not bring up to date."""

    def __init__(self) -> None:
        self.rows: list[NewRows] = []
        self.keys: set[Key] = set()

    @property
    def cells(self) -> int:
        return sum(rows.frame.size for rows in self.rows)

    def clear(self) -> None:
        self.rows = []
        self.keys = set()
