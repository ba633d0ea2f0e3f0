"""Decide what an input's columns mean. For a large one, survey rows that decide it whatever order the input is in."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from amiss.core.arrays import Bools, Floats
from amiss.errors import AmissError
from amiss.fitting.passes import Map, map_reduce
from amiss.io import reading
from amiss.io.source import Source
from amiss.io.table import Table
from amiss.io.values import times
from amiss.schema import infer
from amiss.schema.columns import ColumnChoices
from amiss.schema.schema import Schema

WINDOW_CELLS = 2_000_000  # at each end of the input's time: 10 rows each of 10,000 groups, in 20 columns
MIN_WINDOW_ROWS = 1000  # at each end, however wide the input is, and where its kind has no series
EXAMPLE_ROWS = 100  # of each chunk, for what shows at neither end


def inferred(source: Source, choices: ColumnChoices, spread: Map = map) -> tuple[Source, Schema]:
    """Return the source to read on from, and its schema. A source of one chunk then holds that, already read."""
    source = infer.expecting(source, choices)
    first_chunk = next(source.chunks(), None)
    if first_chunk is None:
        raise AmissError(f"{source.name} has no rows; check the export that made it")
    if not source.partitions:
        return replace(source, data=first_chunk), infer.infer(first_chunk, choices)

    _, guess = infer.roles_of(first_chunk, choices)
    table = map_reduce(source, partial(Survey.of, guess=guess), Survey.merged, spread, "Surveying").table
    schema = infer.infer(table, choices)
    # One chunk may not tell the order of its dates, so the survey's is kept. The levels are left to the census.
    schema = schema.knowing(schema.apply(table)).replace(columns=schema.columns)
    return schema.expecting(source), schema


@dataclass(frozen=True)
class Survey:
    """The earliest rows and the latest, where series show side by side, and some examples from each chunk."""

    table: Table
    seconds: Floats  # or positions, if the input has no times
    is_example: Bools
    has_series: bool  # else few rows will do

    @classmethod
    def of(cls, chunk: Table, guess: Schema) -> "Survey":
        """Survey one chunk. `guess` comes from the first chunk, and only has to name the time column."""
        is_example = np.arange(len(chunk)) < EXAMPLE_ROWS
        starts_empty = chunk.frame[:EXAMPLE_ROWS].isna().all()
        for name in chunk.frame.columns[starts_empty]:
            filled_rows = np.flatnonzero(chunk.frame[name].notna())
            is_example[filled_rows[:EXAMPLE_ROWS]] = True
        return cls(chunk, _seconds(chunk, guess), is_example, guess.kind.has_series)._thinned()

    def merged(self, other: "Survey") -> "Survey":
        table = reading.rejoined([self.table, other.table])
        seconds = np.r_[self.seconds, other.seconds]
        is_example = np.r_[self.is_example, other.is_example]
        return Survey(table, seconds, is_example, self.has_series)._thinned()

    def _thinned(self) -> "Survey":
        """Keep the examples, and a window of rows at each end of the time."""
        window = MIN_WINDOW_ROWS
        if self.has_series:
            window = max(window, WINDOW_CELLS // max(1, self.table.frame.shape[1]))
        by_time = np.lexsort((self.table.positions(), self.seconds))
        is_kept = self.is_example.copy()
        is_kept[by_time[:window]] = True
        is_kept[by_time[-window:]] = True
        kept = np.flatnonzero(is_kept)
        return Survey(self.table.take(kept), self.seconds[kept], self.is_example[kept], self.has_series)


def _seconds(chunk: Table, guess: Schema) -> Floats:
    """Return the rows' times, or their positions if there are none that can be read."""
    if guess.time is not None:
        try:
            return times.read(chunk, chunk.find(guess.time), times.Style(guess.timezone)).seconds
        except AmissError:  # one chunk may be too little to tell the order of its dates
            pass
    return chunk.positions().astype(float)
