"""Add and remove a fitted stream's columns, and keep all that it knows of the others, without their history.

A column that is removed is marginalised out of the clusters. One that is added is judged by its forecast alone: the
rows that made the clusters are gone, so nothing can say where it lay in each.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, picked
from amiss.engine.scorer import Track
from amiss.items.rows import Rows
from amiss.metrics.birch import MIN_VARIANCE
from amiss.metrics.encoding import Encoder
from amiss.metrics.encoding_kernels import CATEGORY, CENTRE, CONSTANT, GAUGE, HIGH, LOW, UNIT, UNKNOWN
from amiss.metrics.stream import MetricStream, amounts_of, forecaster_of
from amiss.search.whitening import Whitener
from amiss.series.state import ForecastState

NO_WEIGHT = 1e300  # the unit of a column that the clusters do not see
NEW = -1  # in place of an old position


class Origins(NamedTuple):
    """Where each part of the new detector stood in the old one, or `NEW`."""

    columns: Ints
    values: Ints  # a category has several
    axes: Ints  # of a whole point: the values, their levels, and the clock


def reshaped(
    old: MetricStream, track: Track | None, names: Sequence[str], learnt: Mapping[str, Rows]
) -> tuple[MetricStream, Track | None]:
    """A detector of these columns, and its stream as it stands.

    `learnt` holds the history of each column to learn anew. Any other column that is new accepts every value.
    """
    kept = set(old.names) - set(learnt)
    columns = np.array([old.names.index(name) if name in kept else NEW for name in names])
    encoder, origins = _encoder_of(old.encoder, columns)
    forecaster = old.forecaster.taken(columns)
    forecast = old.forecaster.resumed(None if track is None else track.detector.forecast).taken(columns)
    for name, rows in learnt.items():
        j = names.index(name)
        lone_encoder = Encoder.fit(rows)
        lone_forecaster, ordinary = forecaster_of(lone_encoder, rows)
        if ordinary is not None:
            lone_encoder = lone_encoder.rescaled(ordinary)
        encoder.roles[j] = lone_encoder.roles[0]
        encoder.scales[:, j] = lone_encoder.scales[:, 0]
        if lone_forecaster.covers.any():
            encoder.scales[UNIT, j] = NO_WEIGHT
        forecaster = forecaster.with_metric(j, lone_forecaster, [forecast])

    new = old.replace(
        names=tuple(names),
        encoder=encoder,
        fitted=old.fitted.replace(centres=picked(old.fitted.centres, origins.axes, 1)),
        accepted=old.accepted.replace(centres=picked(old.accepted.centres, origins.axes, 1)),
        whitener=_whitener_of(old.whitener, origins.axes),
        forecaster=forecaster,
    )
    if track is None:
        return new, None
    return new, _carried(track, old, new, forecast, origins)


def accepting_only(old: MetricStream, rows: Rows, names: Collection[str]) -> MetricStream:
    """A detector for which these rows are normal in the named columns. A fault in any other is still one.

    The other columns' forecasts learn nothing, and the clusters see usual values in place of their odd ones.
    """
    encoder = old.encoder
    is_chosen = np.isin(old.names, list(names))
    scored = old.score(rows)
    assert scored.ranges is not None
    shown, expected, low, high = np.moveaxis(scored.ranges(), 2, 0)
    without_forecast = np.where(np.isnan(low), encoder.scales[CENTRE], low)
    usual = np.where(np.isnan(expected), without_forecast, expected)
    is_in_range = (low <= shown) & (shown <= high)
    is_odd = ~is_in_range & np.isin(encoder.roles, (GAUGE, CONSTANT)) & ~is_chosen
    values = np.where(is_odd, usual, rows.values)
    for j in np.flatnonzero((encoder.roles == CATEGORY) & ~is_chosen):
        seen_levels = np.flatnonzero(encoder.places[j] != UNKNOWN)
        values[~np.isin(values[:, j], seen_levels), j] = seen_levels[0]
    new = old.update(replace(rows, values=values))

    amounts = np.where(is_chosen, amounts_of(encoder, rows), np.nan)
    return new.replace(
        encoder=new.encoder.replace(scales=np.where(is_chosen, new.encoder.scales, encoder.scales)),
        forecaster=old.forecaster.accepting(amounts, rows.seconds, rows.clock, rows.circumstances),
    )


def inherited(detector: MetricStream, track: Track) -> Track:
    """A copy of a calm stream's track, for another stream like it. That has its own counts, and its own levels."""
    track = copy.deepcopy(track)
    track.detector.memory = detector.start().memory
    if track.detector.forecast is not None:
        track.detector.forecast.group["since_gap"] = 0
    return track


def _encoder_of(old: Encoder, columns: Ints) -> tuple[Encoder, Origins]:
    """The encoder of the columns at these old positions. A `NEW` one is a constant that accepts every value."""
    values_by_column = [np.array([NEW]) if j == NEW else np.arange(old.starts[j], old.starts[j + 1]) for j in columns]
    values = np.concatenate(values_by_column)
    levels = np.where(values == NEW, NEW, values + old.width)
    clock = np.arange(old.dimensions - old.clock_size, old.dimensions)

    scales = picked(old.scales, columns, 1)
    is_new = columns == NEW
    scales[UNIT, is_new] = 1
    scales[LOW, is_new] = -np.inf
    scales[HIGH, is_new] = np.inf
    new = old.replace(
        roles=picked(old.roles, columns, absent=CONSTANT),
        starts=np.cumsum([0, *map(len, values_by_column)]),
        scales=scales,
        places=picked(old.places, columns, absent=UNKNOWN),
        jumps=picked(old.jumps, values, absent=old.jumps.max()),
    )
    return new, Origins(columns, values, np.r_[values, levels, clock])


def _whitener_of(old: Whitener, axes: Ints) -> Whitener:
    """The whitener of the marginal covariance of these axes. A `NEW` one is independent, with the mean variance."""
    covariance = old.power(-2).matrix
    usual_variance = max(float(np.diag(covariance).mean()), MIN_VARIANCE)
    marginal = picked(picked(covariance, axes), axes, 1)
    return Whitener.of_covariance(marginal + np.diag(usual_variance * (axes == NEW)))


def _carried(track: Track, old: MetricStream, new: MetricStream, forecast: ForecastState, origins: Origins) -> Track:
    """A running stream's track, moved from the old detector's coordinates to the new one's."""

    def moved(white: Floats) -> Floats:
        encoded = white @ old.whitener.power(-1).matrix
        return np.asarray(picked(encoded, origins.axes, 1) @ new.whitener.matrix)

    state = new.start().replace(forecast=forecast)
    is_kept = origins.values != NEW
    new.encoder.memory_in(state)[:, is_kept] = old.encoder.memory_in(track.detector)[:, origins.values[is_kept]]
    follower = track.follower.replace(
        recent=np.ascontiguousarray(moved(track.follower.recent.T).T), waiting=moved(track.follower.waiting)
    )
    incidents = track.incidents.with_columns(origins.columns)
    return track.replace(detector=state, follower=follower, incidents=incidents)
