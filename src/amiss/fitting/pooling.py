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
        self._group_count = 0
        self._sums = np.empty((MOMENTS, 0))  # of the groups' sizes, for each moment and metric
        self._counts = np.empty((MOMENTS, 0))  # of the groups that have one
        self._seconds = np.full(MOMENTS, np.nan)
        self._clock = np.full(MOMENTS, np.nan)

    def add(self, baselines: Baselines, batch: Batch, chosen: dict[Key, Ints]) -> None:
        """Take in the `chosen` rows of some groups, whose baselines have learnt them."""
        if not self._interval:
            self._interval = baselines.interval
            self._sums = np.zeros((MOMENTS, len(baselines.schema.columns)))
            self._counts = np.zeros_like(self._sums)
        if not self._interval:
            return
        for key, rows in chosen.items():
            moments_ago = np.rint((self._end - batch.rows.seconds[rows]) / self._interval).astype(np.int64)
            is_recent = (moments_ago >= 0) & (moments_ago < MOMENTS)
            if not is_recent.any():
                continue
            moments = MOMENTS - 1 - moments_ago[is_recent]
            items = batch.rows[rows[is_recent]]
            if self._plans is None:
                ranges = baselines.by_key[key].stream_detector.expected_ranges(items)
            else:
                ranges = self._plans[key].expected_ranges(items, batch.table.positions()[rows[is_recent]])
            if ranges is not None:
                self._add_sizes(moments, ranges)
            self._seconds[moments] = items.seconds
            self._clock[moments] = items.clock

    def fitted(self, baselines: Baselines) -> Baselines:
        """Return the baselines with a pool, if enough groups have enough moments in common."""
        means = pooled(self._sums, self._counts, self._group_count)
        has_mean = np.isfinite(means).any(axis=1)
        if self._group_count < MIN_GROUPS or has_mean.sum() < MIN_SAMPLES:
            return baselines
        forecaster, _ = Forecaster.fit(means[has_mean], self._seconds[has_mean], self._clock[has_mean], self._interval)
        names = tuple(column.name for column in baselines.schema.columns)
        return baselines.replace(pool=PoolModel(names, forecaster))

    def _add_sizes(self, moments: Ints, ranges: Floats) -> None:
        sizes = changes_of(ranges)[:, :, SIZE]
        self._group_count += 1
        self._sums[moments] += np.nan_to_num(sizes)
        self._counts[moments] += np.isfinite(sizes)


def with_pool(baselines: Baselines, batch: Batch, plans: Mapping[Key, FoldPlan] | None = None) -> Baselines:
    """Give a pool to a model of many dated series that has none yet, from a batch that it has learnt."""
    schema = baselines.schema
    chosen = {key: rows for key, (_, rows) in batch.groups.items() if key in baselines.by_key}
    has_dated_series = schema.dated and schema.ordered and schema.kind.content == "series"
    if baselines.pool or len(chosen) < MIN_GROUPS or not has_dated_series:
        return baselines
    history = PoolHistory(float(batch.rows.seconds.max()), plans)
    history.add(baselines, batch, chosen)
    return history.fitted(baselines)
