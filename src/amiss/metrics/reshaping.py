"""Add and remove a fitted stream's columns, and keep all that it knows of the others, without their history.

A column that is removed is marginalised out of the clusters. One that is added is judged by its forecast alone: the
rows that made the clusters are gone, so nothing can say where it lay in each.
"""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from amiss._utils.arrays import Floats, Ints, picked
from amiss.calibration.whitening import Whitener
from amiss.engine.scorer import Track
from amiss.forecast import layout
from amiss.forecast.model import Forecast
from amiss.items.rows import Rows
from amiss.metrics.birch import MIN_VARIANCE, Birch, amounts_of
from amiss.metrics.encoding import Encoder
from amiss.metrics.encoding_kernels import CONSTANT, HIGH, JUMP, LOW, UNIT, UNKNOWN
from amiss.streaming import incidents

NO_WEIGHT = 1e300  # the unit of a column that the clusters do not see


def reshaped(
    old: Birch, track: Track | None, names: Sequence[str], learnt: Mapping[str, Rows]
) -> tuple[Birch, Track | None]:
    """A detector of these columns, and its stream as it stands.

    `learnt` holds the history of each column to learn anew. Any other column that is new accepts every value.
    """
    sources = np.array([old.names.index(name) if name in old.names and name not in learnt else -1 for name in names])
    encoder, values = _encoder_of(old.encoder, sources)
    forecast, places = old.forecast, sources.copy()
    for name, rows in learnt.items():
        j, own = names.index(name), Encoder.fit(rows)
        fitted = Forecast.fit(amounts_of(own, rows), rows.seconds, rows.clock, own.step)
        encoder.roles[j], encoder.scales[:, j] = own.roles[0], own.scales[:, 0]
        encoder.scales[UNIT, j] = NO_WEIGHT if fitted.metrics else own.scales[UNIT, 0]
        forecast = (forecast or fitted.taken(np.full(len(old.names), -1))).joined(fitted)
        places[j] = len(forecast.memory) - 1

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
        forecast=forecast and forecast.taken(places),
    )
    return new, track and _carried(track, old, new, sources, values, axes)


def inherited(detector: Birch, track: Track) -> Track:
    """A copy of a calm stream's track, for another stream like it. That has its own counts, and its own offsets."""
    track = copy.deepcopy(track)
    coding, following = detector.parts_of(track.detector)
    coding[:], following[:, layout.SEEN] = detector.encoder.start(), 0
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
        jumps=picked(old.jumps, values, absent=JUMP),
    )
    return new, values


def _carried(track: Track, old: Birch, new: Birch, sources: Ints, values: Ints, axes: Ints) -> Track:
    def moved(white: Floats) -> Floats:
        return np.asarray(picked(white @ old.whitener.power(-1).matrix, axes, 1) @ new.whitener.matrix)

    memory, follower = new.start(), track.follower
    (coding, following), (old_coding, old_following) = new.parts_of(memory), old.parts_of(track.detector)
    coding[:, values >= 0] = old_coding[:, values[values >= 0]]
    if len(old_following):
        following[sources >= 0] = old_following[sources[sources >= 0]]
    channels = np.r_[sources if len(old_following) else np.full(len(following), -1), len(old_following)]
    follower = follower.replace(
        recent=np.ascontiguousarray(moved(follower.recent.T).T),
        waiting=moved(follower.waiting),
        incidents=incidents.with_channels(follower.incidents, channels),
    )
    return track.replace(detector=memory, follower=follower)
