"""The rows of a large input that decide what its columns mean, whatever order the input is in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from amiss._utils.arrays import Bools, Floats
from amiss.errors import AmissError
from amiss.fitting.sample import whole
from amiss.io.table import Table
from amiss.io.values import times
from amiss.schema.schema import Schema

WINDOW_CELLS = 2_000_000  # at each end of the input's time: 10 rows each of 10,000 groups, in 20 columns
EXAMPLE_ROWS = 100  # of each piece, for what shows at neither end


@dataclass(frozen=True)
class Survey:
    """The earliest rows and the latest, where series show side by side, and some examples from each piece.

    Surveys of parts merge, in any order, into the survey of the whole.
    """

    table: Table
    seconds: Floats  # or positions, if the input has no times
    is_example: Bools

    @classmethod
    def of(cls, pieces: Iterable[Table], guess: Schema) -> "Survey | None":
        """`guess` comes from the first piece, and only has to name the time column."""
        return reduce(cls.merged, (cls._of_piece(piece, guess) for piece in pieces), None)

    @staticmethod
    def merged(first: "Survey | None", second: "Survey | None") -> "Survey | None":
        if first is None or second is None:
            return first or second
        seconds, is_example = np.r_[first.seconds, second.seconds], np.r_[first.is_example, second.is_example]
        return Survey(whole([first.table, second.table]), seconds, is_example)._thinned()

    @classmethod
    def _of_piece(cls, piece: Table, guess: Schema) -> "Survey":
        is_example = np.arange(len(piece)) < EXAMPLE_ROWS
        for name in piece.frame.columns[piece.frame[:EXAMPLE_ROWS].isna().all()]:
            is_example[np.flatnonzero(piece.frame[name].notna())[:EXAMPLE_ROWS]] = True
        return cls(replace(piece, matrix=None), _seconds(piece, guess), is_example)._thinned()

    def _thinned(self) -> "Survey":
        window, positions = max(1000, WINDOW_CELLS // self.table.frame.shape[1]), self.table.positions()
        by_time, is_kept = np.lexsort((positions, self.seconds)), self.is_example.copy()
        is_kept[by_time[:window]] = is_kept[by_time[-window:]] = True
        kept = np.flatnonzero(is_kept)
        kept = kept[np.argsort(positions[kept], kind="stable")]
        return Survey(self.table.take(kept), self.seconds[kept], self.is_example[kept])


def _seconds(piece: Table, guess: Schema) -> Floats:
    if guess.time is not None:
        try:
            name, groups = piece.find(guess.time), np.zeros(len(piece), np.int64)
            return times.read(piece, name, times.Style(guess.timezone), groups).seconds
        except AmissError:  # one piece may be too little to tell the order of its dates
            pass
    return piece.positions().astype(float)
