"""Measure a fault that the monitor missed, so that its like is told and noise is not."""

import copy

import numpy as np
import pandas as pd

from amiss.alerting.examples import Example
from amiss.core.arrays import Floats
from amiss.errors import AmissError
from amiss.metrics.stream import MetricStream
from amiss.monitor.answers import Answer
from amiss.monitor.groups import past
from amiss.monitor.groups.registry import GroupRegistry
from amiss.series.evidence import EXPECTED, VALUE
from amiss.series.habits import LIKE_FAULT
from amiss.series.time import DAY
from amiss.series.tuning import TUNING

LEAD_ROWS = 500, 3000  # the fewest and the most before a fault, which show how far noise goes; between those, a day
STRETCHES = 24  # into which they are cut. Noise goes as far as the third highest, since two may hold faults.
BEYOND_NOISE = 1.3  # times so far, at least, for a change to be told
LEAST_ROWS = 40  # before a fault


def fault_of(registry: GroupRegistry, answer: Answer) -> Example | None:
    """The change in an answer's range that stands out most from the noise before it, if any does."""
    key = registry.schema.key_of(answer.group or ())
    interval = registry.baselines.interval or registry.config.step
    lead = float(np.clip(DAY / interval, *LEAD_ROWS)) * interval
    frames = past.shards(registry, answer.start - lead, answer.end + 1e-3, {registry.family_of(key)})
    batches = (past.learnable(registry, frame, with_outages=True) for frame in frames if len(frame))
    rows = next((batch.rows[batch.groups[key].rows] for batch in batches if key in batch.groups), None)
    if rows is None or rows.seconds[-1] < answer.start:
        raise AmissError("the source has no rows of that group in that range; check the times, and their zone")
    model = registry.baselines.by_key.get(key)
    first = int(np.searchsorted(rows.seconds, answer.start))
    if model is None or not isinstance(model.detector, MetricStream) or first < LEAST_ROWS:
        return None

    stream = model.detector.start()
    if key in registry.checker.states:  # with the seasons that it has learnt since
        stream.forecast = copy.deepcopy(registry.checker.states[key].track.detector.forecast)
    scored = model.detector.step(rows, stream, learn=False)
    assert scored.ranges is not None
    ranges = scored.ranges()
    found = [
        _measured(name, side, np.nan_to_num(changes, posinf=0, neginf=0), first, is_lasting)
        for name, changes in zip(model.detector.names, (ranges[:, :, VALUE] - ranges[:, :, EXPECTED]).T, strict=True)
        if not answer.metrics or name in answer.metrics
        for side in (1, -1)
        for is_lasting in (False, True)
    ]
    times_noise, fault = max(found, key=lambda each: each[0])
    return fault if times_noise > BEYOND_NOISE else None


def _measured(name: str, side: int, changes: Floats, first: int, is_lasting: bool) -> tuple[float, Example]:
    """How many times further than noise a metric went from row `first` on, by single rows or by their running mean."""
    heights = side * changes
    if is_lasting:
        heights = pd.Series(heights).ewm(alpha=TUNING.short_gain, adjust=False).mean().to_numpy()
    noise = float(np.sort([each.max() for each in np.array_split(np.abs(heights[:first]), STRETCHES)])[-3])
    peak = float(heights[first:].max())
    if is_lasting and peak < (side * changes[first:]).max() / 2:  # it is one spike, smoothed
        peak = 0.0
    least = max(peak / LIKE_FAULT, BEYOND_NOISE * noise)
    fault = Example(name, True, side * peak, len(changes) - first)
    fault = fault.replace(least_mean=least) if is_lasting else fault.replace(least_spike=least)
    return peak / noise if noise else 0.0, fault
