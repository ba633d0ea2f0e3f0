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
EXAMPLE_ROWS = 100  # of each chunk, for what shows at neither end


def inferred(source: Source, choices: ColumnChoices, spread: Map = map) -> tuple[Source, Schema]:
    """The schema, and the source to read on from. One that is a single chunk then holds that, already read."""
    source = infer.expecting(source, choices)
    if (table := next(source.chunks(), None)) is None:
        raise AmissError(f"{source.name} has no rows; check the export that made it")
    if source.partitions:
        survey = partial(Survey.of, guess=infer.roles_of(table, choices)[1])
        schema = infer.infer(table := map_reduce(source, survey, Survey.merged, spread, "Surveying").table, choices)
        schema = schema.knowing(schema.apply(table)).replace(columns=schema.columns)  # one chunk may not tell its dates
        return schema.expecting(source), schema
    return replace(source, data=table), infer.infer(table, choices)


@dataclass(frozen=True)
class Survey:
    """The earliest rows and the latest, where series show side by side, and some examples from each chunk."""

    table: Table
    seconds: Floats  # or positions, if the input has no times
    is_example: Bools
    has_series: bool  # else few rows will do

    @classmethod
    def of(cls, chunk: Table, guess: Schema) -> "Survey":
        """`guess` comes from the first chunk, and only has to name the time column."""
        is_example = np.arange(len(chunk)) < EXAMPLE_ROWS
        for name in chunk.frame.columns[chunk.frame[:EXAMPLE_ROWS].isna().all()]:
            is_example[np.flatnonzero(chunk.frame[name].notna())[:EXAMPLE_ROWS]] = True
        return cls(chunk, _seconds(chunk, guess), is_example, guess.kind.has_series)._thinned()

    def merged(self, other: "Survey") -> "Survey":
        seconds, is_example = np.r_[self.seconds, other.seconds], np.r_[self.is_example, other.is_example]
        return Survey(reading.rejoined([self.table, other.table]), seconds, is_example, self.has_series)._thinned()

    def _thinned(self) -> "Survey":
        cells, positions = WINDOW_CELLS * self.has_series, self.table.positions()
        window = max(1000, cells // max(1, self.table.frame.shape[1]))
        by_time, is_kept = np.lexsort((positions, self.seconds)), self.is_example.copy()
        is_kept[by_time[:window]] = is_kept[by_time[-window:]] = True
        kept = np.flatnonzero(is_kept)
        return Survey(self.table.take(kept), self.seconds[kept], self.is_example[kept], self.has_series)


def _seconds(chunk: Table, guess: Schema) -> Floats:
    if guess.time is not None:
        try:
            return times.read(chunk, chunk.find(guess.time), times.Style(guess.timezone)).seconds
        except AmissError:  # one chunk may be too little to tell the order of its dates
            pass
    return chunk.positions().astype(float)
