"""What a report keeps of a long result: a stream's curves; and of items, the strangest and an even sample."""

from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.alerting.tracker import Incident
from amiss.core.arrays import Bools, Ints
from amiss.engine.result import Result, Verdicts
from amiss.io import reading
from amiss.reporting.curves import Curves, times_of
from amiss.reporting.summary import Summary

MAX_INCIDENTS, MAX_ALARMS = 1000, 200  # that a report lists
SAMPLE_CELLS = 2_000_000
STRANGEST_ROWS = 20_000


class Excerpt:
    """Gathers the results of an input's chunks. Each must be added to `summary` before it is added here."""

    result: Result  # the items that were kept; of a stream of measurements, just the first chunk

    def __init__(self, summary: Summary) -> None:
        self.summary, self._stride, self._chunks = summary, 1, 0
        self.gathered = summary.presenter.gatherer()
        self.curves = Curves((), 0)
        self.listed: list[Incident] = []
        self.missed: list[Incident] = []  # labelled faults
        self.places: dict[int, tuple[str, str, int]] = {}  # by position: where an episode's first or last row is
        self.first, self.last = np.inf, -np.inf  # of the input, on its time axis

    @property
    def drawn(self) -> list[Incident]:
        return [*self.listed, *self.missed]

    def is_sampled(self, positions: Ints) -> Bools:
        """Whether rows belong to the even sample, which is fair to all scores."""
        return np.asarray(pd.util.hash_array(positions) % self._stride == 0)

    def add(self, result: Result, missed: list[Incident]) -> None:
        batch, schema, incidents = result.batch, result.baselines.schema, self.summary.incidents[:MAX_INCIDENTS]
        self.listed = [*incidents, *self.summary.alarmed[:MAX_ALARMS]]
        self.missed = missed
        positions = batch.table.positions()
        edges = [position for each in (*result.incidents.values(), *self.drawn) for position in (each.first, each.last)]
        for row in np.flatnonzero(np.isin(positions, edges)).tolist():
            self.places[int(positions[row])] = batch.table.locate(row)
        times = times_of(batch, np.flatnonzero(~result.verdicts.future))
        self.first, self.last = np.fmin.reduce(times, initial=self.first), np.fmax.reduce(times, initial=self.last)
        if self.gathered is not None:
            self.gathered.add(result)

        if not self._chunks:
            self.result, self.curves = replace(result, ranges=[]), Curves(schema.columns, len(result.baselines.groups))
        elif schema.tells_items:
            self.result = self._joined(result)
        if not schema.tells_items:
            self.curves.add(result, [*incidents, *missed])
        self._chunks += 1

    def _joined(self, result: Result) -> Result:
        parts = [(each, self._wanted(each)) for each in (self.result, result)]
        table = reading.rejoined([each.batch.table.take(rows) for each, rows in parts])
        columns = zip(*([column[rows] for column in each.verdicts] for each, rows in parts), strict=True)
        batch = result.baselines.schema.apply(table)
        return replace(result, batch=batch, verdicts=Verdicts(*map(np.concatenate, columns)))

    def _wanted(self, result: Result) -> Ints:
        table = result.batch.table
        positions = table.positions()
        while self.summary.rows * max(10, table.frame.shape[1]) > SAMPLE_CELLS * self._stride:
            self._stride *= 2
        is_wanted = self.is_sampled(positions) | np.isin(positions, [each.worst_position for each in self.drawn])
        is_wanted[np.argsort(result.verdicts.p_values, kind="stable")[:STRANGEST_ROWS]] = True
        return np.flatnonzero(is_wanted)
