"""The rows of a long result that a report draws: those around the worst episodes, the strangest, and an even sample."""

from dataclasses import replace

import numpy as np
import pandas as pd

from amiss._utils.arrays import Bools, Ints
from amiss.engine.ordering import in_time_order
from amiss.engine.result import Result, Verdicts
from amiss.io import reading
from amiss.reporting.log_counts import LogCounts
from amiss.reporting.summary import Summary

MAX_LISTED, MAX_DETAILED = 200, 30  # episodes in a report
SAMPLE_CELLS = 2_000_000
STRANGEST_ROWS = 20_000
DETAIL_ROWS = 1000  # on each side of an episode's first row, and of its last


class Excerpt:
    """Add each result to the summary first. An input of one chunk is kept whole."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self._stride, self._result = summary, 1, list[Result]()
        self.log_counts = LogCounts()

    @property
    def result(self) -> Result:
        return self._result[0]

    def is_sampled(self, positions: Ints) -> Bools:
        """Whether rows belong to the even sample, which is fair to all scores."""
        return np.asarray(pd.util.hash_array(positions) % self._stride == 0)

    def add(self, result: Result) -> None:
        self.log_counts.add(result)
        if not self._result:
            self._result = [result]
            return
        parts = [(each, self._wanted(each)) for each in (self.result, result)]
        table = reading.rejoined([each.batch.table.take(rows) for each, rows in parts])
        columns = zip(*([column[rows] for column in each.verdicts] for each, rows in parts), strict=True)
        batch = (schema := result.baselines.schema).apply(table)
        batch = in_time_order(batch) if schema.ordered else batch
        self._result = [replace(result, batch=batch, verdicts=Verdicts(*map(np.concatenate, columns)))]

    def _wanted(self, result: Result) -> Ints:
        table, episodes = result.batch.table, self.summary.episodes[:MAX_LISTED]
        positions = table.positions()
        while self.summary.rows * max(10, table.frame.shape[1]) > SAMPLE_CELLS * self._stride:
            self._stride *= 2
        named = [position for each in episodes for position in (each.first, each.last, each.peak.position)]
        is_wanted = self.is_sampled(positions) | np.isin(positions, named)
        is_wanted[np.argsort(result.verdicts.p_values, kind="stable")[:STRANGEST_ROWS]] = True
        for _, rows in result.batch.groups.values():
            is_wanted[rows[[0, -1]]] = True
        for episode in self.summary.incidents[:MAX_DETAILED]:
            if (group := result.batch.groups.get(result.baselines.schema.key_of(episode.group))) is not None:
                for edge in np.searchsorted(positions[group.rows], [episode.first, episode.last]):
                    is_wanted[group.rows[max(0, edge - DETAIL_ROWS) : edge + DETAIL_ROWS]] = True
        return np.flatnonzero(is_wanted)
