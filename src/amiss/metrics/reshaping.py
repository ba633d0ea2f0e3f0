"""Add and remove a fitted stream's columns, and keep all that it knows of the others, without their history.

A column that is removed is marginalised out of the clusters. One that is added is judged by its forecast alone: the
rows that made the clusters are gone, so nothing can say where it lay in each.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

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


def reshaped(
    old: MetricStream, track: Track | None, names: Sequence[str], learnt: Mapping[str, Rows]
) -> tuple[MetricStream, Track | None]:
    """A detector of these columns, and its stream as it stands.

    `learnt` holds the history of each column to learn anew. Any other column that is new accepts every value.
    """
    sources = np.array([old.names.index(name) if name in old.names and name not in learnt else -1 for name in names])
    encoder, values = _encoder_of(old.encoder, sources)
    forecaster = old.forecaster.taken(sources)
    forecast = old.forecaster.resumed(None if track is None else track.detector.forecast).taken(sources)
    for name, rows in learnt.items():
        j, own = names.index(name), Encoder.fit(rows)
        alone, ordinary = forecaster_of(own, rows)
        own = own if ordinary is None else own.rescaled(ordinary)
        encoder.roles[j], encoder.scales[:, j] = own.roles[0], own.scales[:, 0]
        encoder.scales[UNIT, j] = NO_WEIGHT if alone.covers.any() else own.scales[UNIT, 0]
        forecaster = forecaster.with_metric(j, alone, [forecast])

    width, clock = old.encoder.width, np.arange(old.encoder.dimensions - old.encoder.clock_size, old.encoder.dimensions)
    axes = np.r_[values, np.where(values < 0, -1, values + width), clock]
    covariance = old.whitener.power(-2).matrix
    usual_variance = max(float(np.diag(covariance).mean()), MIN_VARIANCE)
    covariance = picked(picked(covariance, axes), axes, 1) + np.diag(usual_variance * (axes < 0))
    new = old.replace(
        names=tuple(names),
        encoder=encoder,
        fitted=old.fitted.replace(centres=picked(old.fitted.centres, axes, 1)),
        accepted=old.accepted.replace(centres=picked(old.accepted.centres, axes, 1)),
        whitener=Whitener.of_covariance(covariance),
        forecaster=forecaster,
    )
    return new, track and _carried(track, old, new, forecast, sources, values, axes)


def accepting_only(old: MetricStream, rows: Rows, names: Collection[str]) -> MetricStream:
    """A detector for which these rows are normal in the named columns. A fault in any other is still one.

    The other columns' forecasts learn nothing, and the clusters see usual values in place of their odd ones.
    """
    encoder = old.encoder
    is_chosen = np.isin(old.names, list(names))
    scored = old.score(rows)
    assert scored.ranges is not None
    shown, expected, low, high = np.moveaxis(scored.ranges(), 2, 0)
    usual = np.where(np.isnan(expected), np.where(np.isnan(low), encoder.scales[CENTRE], low), expected)
    is_odd = ~((low <= shown) & (shown <= high)) & np.isin(encoder.roles, (GAUGE, CONSTANT)) & ~is_chosen
    values = np.where(is_odd, usual, rows.values)
    for j in np.flatnonzero((encoder.roles == CATEGORY) & ~is_chosen):
        known = np.flatnonzero(encoder.places[j] != UNKNOWN)
        values[~np.isin(values[:, j], known), j] = known[0]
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


def _encoder_of(old: Encoder, sources: Ints) -> tuple[Encoder, Ints]:
    """The encoder of these columns, where −1 is a new one; and the old place of each of its values."""
    own = [np.arange(old.starts[j], old.starts[j + 1]) if j >= 0 else np.array([-1]) for j in sources]
    values, scales = np.concatenate(own), picked(old.scales, sources, 1)
    scales[UNIT, sources < 0], scales[LOW, sources < 0], scales[HIGH, sources < 0] = 1, -np.inf, np.inf
    new = old.replace(
        roles=picked(old.roles, sources, absent=CONSTANT),
        starts=np.cumsum([0, *map(len, own)]),
        scales=scales,
        places=picked(old.places, sources, absent=UNKNOWN),
        jumps=picked(old.jumps, values, absent=old.jumps.max()),
    )
    return new, values


def _carried(
    track: Track, old: MetricStream, new: MetricStream, forecast: ForecastState, sources: Ints, values: Ints, axes: Ints
) -> Track:
    def moved(white: Floats) -> Floats:
        return np.asarray(picked(white @ old.whitener.power(-1).matrix, axes, 1) @ new.whitener.matrix)

    state = new.start().replace(forecast=forecast)
    new.encoder.memory_in(state)[:, values >= 0] = old.encoder.memory_in(track.detector)[:, values[values >= 0]]
    follower = track.follower.replace(
        recent=np.ascontiguousarray(moved(track.follower.recent.T).T), waiting=moved(track.follower.waiting)
    )
    incidents = track.incidents.with_columns(sources)
    return track.replace(detector=state, follower=follower, incidents=incidents)
