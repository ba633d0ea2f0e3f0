"""Learn what a model's groups usually do together, from the end of their history."""

from collections.abc import Mapping

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.detector import MIN_SAMPLES
from amiss.engine.baselines import Baselines
from amiss.engine.pool import MIN_GROUPS, PoolModel, pooled
from amiss.fitting.folds import FoldPlan
from amiss.schema.batch import Batch, Key
from amiss.series.evidence import SIZE, changes_of
from amiss.series.forecaster import Forecaster

MOMENTS = 5000  # the latest, that are learnt from


class PoolHistory:
    """Gathers the groups' sizes at each moment up to an `end`. The groups may come a few at a time."""

    def __init__(self, end: float, plans: Mapping[Key, FoldPlan] | None = None) -> None:
        self._end = end
        self._plans = plans  # of a scan, whose rows are judged by models that did not see them, and so stray further
        self._interval = 0.0
        self._groups = 0
        self._sums = self._counts = np.empty((MOMENTS, 0))
        self._times = np.full((MOMENTS, 2), np.nan)  # each moment's seconds and clock

    def add(self, baselines: Baselines, batch: Batch, chosen: dict[Key, Ints]) -> None:
        """These rows of groups that have learnt them."""
        if not self._interval:
            self._interval = baselines.interval
            self._sums, self._counts = np.zeros((2, MOMENTS, len(baselines.schema.columns)))
        for key, rows in chosen.items() if self._interval else ():
            places = MOMENTS - 1 - np.rint((self._end - batch.rows.seconds[rows]) / self._interval).astype(np.int64)
            is_kept = (places >= 0) & (places < MOMENTS)
            if is_kept.any():
                items = batch.rows[rows[is_kept]]
                if self._plans is None:
                    ranges = baselines.by_key[key].stream_detector.expected_ranges(items)
                else:
                    ranges = self._plans[key].expected_ranges(items, batch.table.positions()[rows[is_kept]])
                self._add_sizes(places[is_kept], ranges)
                self._times[places[is_kept]] = np.column_stack([items.seconds, items.clock])

    def fitted(self, baselines: Baselines) -> Baselines:
        """With a pool, if enough groups have enough moments in common."""
        means = pooled(self._sums, self._counts, self._groups)
        is_known = np.isfinite(means).any(axis=1)
        if self._groups < MIN_GROUPS or is_known.sum() < MIN_SAMPLES:
            return baselines
        seconds, clock = self._times[is_known].T.copy()
        forecaster, _ = Forecaster.fit(means[is_known], seconds, clock, self._interval)
        return baselines.replace(pool=PoolModel(tuple(each.name for each in baselines.schema.columns), forecaster))

    def _add_sizes(self, places: Ints, ranges: Floats | None) -> None:
        if ranges is not None:
            sizes = changes_of(ranges)[:, :, SIZE]
            self._groups += 1
            self._sums[places] += np.nan_to_num(sizes)
            self._counts[places] += np.isfinite(sizes)


def with_pool(baselines: Baselines, batch: Batch, plans: Mapping[Key, FoldPlan] | None = None) -> Baselines:
    """Of a model that has none yet, and has learnt this batch."""
    chosen = {key: rows for key, (_, rows) in batch.groups.items() if key in baselines.by_key}
    schema = baselines.schema
    if (
        baselines.pool
        or len(chosen) < MIN_GROUPS
        or not (schema.dated and schema.ordered and schema.kind.content == "series")
    ):
        return baselines
    history = PoolHistory(float(batch.rows.seconds.max()), plans)
    history.add(baselines, batch, chosen)
    return history.fitted(baselines)
