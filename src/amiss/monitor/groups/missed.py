"""Measure a fault that the monitor missed, so that its like is told and noise is not."""

import copy
from typing import NamedTuple

import numpy as np
import pandas as pd

from amiss.alerting.examples import Example
from amiss.core.arrays import Floats
from amiss.errors import AmissError
from amiss.items.rows import Rows
from amiss.metrics.stream import MetricStream
from amiss.monitor.answers import Answer
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.past import MARGIN, Past, learnable
from amiss.schema.batch import Key
from amiss.series.evidence import EXPECTED, VALUE
from amiss.series.habits import LIKE_FAULT
from amiss.series.time import DAY
from amiss.series.tuning import TUNING

# The day before a fault is read, to show how far noise goes; but within these counts of rows.
MIN_LEAD_ROWS = 500
MAX_LEAD_ROWS = 3000
LEAST_ROWS = 40  # that the source must have before a fault, for its noise to be measured at all
STRETCHES = 24  # into which those rows are cut, each with its largest change
NOISE_RANK = 3  # noise goes as far as the third highest of those, since two stretches may hold faults
BEYOND_NOISE = 1.3  # times so far, at least, for a change to be told


class Candidate(NamedTuple):
    """One way in which a fault may have shown."""

    times_noise: float  # how much further than noise it went
    example: Example


def fault_of(fleet: Fleet, past: Past, answer: Answer) -> Example | None:
    """The change in an answer's range that stands out most from the noise before it, if any does."""
    key = fleet.key_of(answer.group)
    rows = _read_with_lead(fleet, past, key, answer)
    first = int(np.searchsorted(rows.seconds, answer.start))
    model = fleet.baselines.by_key.get(key)
    if model is None or not isinstance(model.detector, MetricStream) or first < LEAST_ROWS:
        return None

    residuals = _residuals(fleet, key, model.detector, rows)
    candidates = [
        _measure(name, side, residuals[:, j], first, is_lasting)
        for j, name in enumerate(model.detector.names)
        if not answer.metrics or name in answer.metrics
        for side in (1, -1)
        for is_lasting in (False, True)
    ]
    best = max(candidates, key=lambda candidate: candidate.times_noise)
    return best.example if best.times_noise > BEYOND_NOISE else None


def _read_with_lead(fleet: Fleet, past: Past, key: Key, answer: Answer) -> Rows:
    """A group's rows in an answer's range, after those of the day before it."""
    interval = fleet.baselines.interval or fleet.config.step
    lead = float(np.clip(DAY / interval, MIN_LEAD_ROWS, MAX_LEAD_ROWS)) * interval
    frames = past.shards_with_rows(answer.start - lead, answer.end + MARGIN, {fleet.family_of(key)})
    batches = (learnable(fleet, frame, with_outages=True) for frame in frames)
    rows = next((batch.rows[batch.groups[key].rows] for batch in batches if key in batch.groups), None)
    if rows is None or rows.seconds[-1] < answer.start:
        raise AmissError("the source has no rows of that group in that range; check the times, and their zone")
    return rows


def _residuals(fleet: Fleet, key: Key, detector: MetricStream, rows: Rows) -> Floats:
    """(rows, metrics): each value less what was expected of it, or 0 where either is missing."""
    stream = detector.start()
    if key in fleet.checker.states:  # with the seasons that the group has learnt since it was fitted
        stream.forecast = copy.deepcopy(fleet.checker.states[key].track.detector.forecast)
    scored = detector.step(rows, stream, learn=False)
    assert scored.ranges is not None
    ranges = scored.ranges()
    return np.nan_to_num(ranges[:, :, VALUE] - ranges[:, :, EXPECTED], posinf=0, neginf=0)


def _measure(name: str, side: int, residuals: Floats, first: int, is_lasting: bool) -> Candidate:
    """How far one metric rose (`side` 1) or fell (−1) from row `first` on, beside how far it went before.

    A change that `is_lasting` is measured on the running mean, and any other on single rows.
    """
    single = side * residuals
    heights = single
    if is_lasting:
        heights = pd.Series(single).ewm(alpha=TUNING.short_gain, adjust=False).mean().to_numpy()
    stretches = np.array_split(np.abs(heights[:first]), STRETCHES)
    noise = float(np.sort([stretch.max() for stretch in stretches])[-NOISE_RANK])
    peak = float(heights[first:].max())
    if is_lasting and peak < single[first:].max() / 2:  # it is one spike, smoothed
        peak = 0.0

    threshold = max(peak / LIKE_FAULT, BEYOND_NOISE * noise)
    example = Example(name, True, side * peak, len(residuals) - first)
    example = example.replace(least_mean=threshold) if is_lasting else example.replace(least_spike=threshold)
    return Candidate(peak / noise if noise else 0.0, example)
