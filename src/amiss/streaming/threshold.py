"""Follow a stream: hold the false-alarm rate as normal drifts, without taking a failure for normal.

Two scores run side by side. The *baseline* score knows only what was fitted; when it stays high, the
stream has `shifted`. The *reported* score also knows clusters of recent points, so that a second fault
still stands out during a shift, and is divided by a gain that steers its alarms towards the rate.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
from msgspec.structs import astuple

from amiss._utils.arrays import Floats, Ints
from amiss._utils.compiled import kernel
from amiss._utils.nearest import nearest_centre
from amiss.base import StreamParams
from amiss.calibration.conformal import Conformal, p_value
from amiss.storage.records import MutableRecord, Shape
from amiss.streaming import incidents
from amiss.streaming.incidents import RESTED

MIN_RATE = 0.01  # alarms rarer than this are too few to steer by
FAULT_RATIO = 1.5  # a score this many times its threshold is plainly a fault
PATIENCE = 30  # rows of high scores that make a shift, and rows that a point waits to be learnt
SHIFT_WINDOWS = 4  # where a score rests on many items, a shift must last this many times as long
GAIN_STEP = 0.02
MIN_LOG_GAIN = -0.7
RECENT_CLUSTERS = 128
FADE = 0.5 ** (1 / 2000)  # a recent cluster's weight halves in 2,000 rows

# The places in `Memory.state`.
BASELINE, REPORTED, LOG_GAIN, LAGGING_GAIN, BASELINE_RUN, REPORTED_RUN, SHIFTED, CLUSTERS, NEXT_PENDING = range(9)
# The columns of the findings. A calm row is itself unremarkable, whatever the rows before it were.
FINDINGS = 6
SCORE, P_VALUE, IS_SHIFTED, MARK, INCIDENT, IS_CALM = range(FINDINGS)
# What a slot of `Memory.pending` says of its point.
EMPTY, USUAL, HIGH = 0.0, 1.0, 2.0


class Memory(MutableRecord):
    """All that is remembered of one stream. Its size never changes."""

    state: Annotated[Floats, Shape(NEXT_PENDING + 1)]
    recent: Annotated[Floats, Shape("dimensions", RECENT_CLUSTERS)]  # centres
    weights: Annotated[Floats, Shape(RECENT_CLUSTERS)]
    waiting: Annotated[Floats, Shape(PATIENCE, "dimensions")]  # points, a ring
    pending: Annotated[Floats, Shape(PATIENCE)]
    incidents: Annotated[Ints, Shape(RESTED + 1)]

    @classmethod
    def start(cls, stream_params: StreamParams) -> Self:
        state = np.zeros(NEXT_PENDING + 1)
        state[[BASELINE, REPORTED]] = np.nan
        recent, waiting = (
            np.zeros((stream_params.dimensions, RECENT_CLUSTERS)),
            np.zeros((PATIENCE, stream_params.dimensions)),
        )
        return cls(state, recent, np.zeros(RECENT_CLUSTERS), waiting, np.zeros(PATIENCE), incidents.start())

    def is_consistent(self) -> bool:
        return bool(0 <= self.state[CLUSTERS] <= RECENT_CLUSTERS and 0 <= self.state[NEXT_PENDING] < PATIENCE)


Follow = Callable[[Floats, Floats | None], tuple[Floats, Floats, int]]


def follower(calibration: Conformal, params: StreamParams, rate: float, frozen: bool, memory: Memory) -> Follow:
    """A function that takes the scores and points of a stream's next rows, and advances `memory`.

    It returns the findings, (rows, FINDINGS); the recent centre that each alarm was compared with, or NaN where
    that was the baseline or the row is no alarm; and how many rows are amiss.
    """
    # Heights are scores less the calibration's origin: those that normal rows pass at the rate, at 1% and at 50%.
    heights = [calibration.threshold(share) - calibration.origin for share in (max(rate, MIN_RATE), MIN_RATE, 0.5)]
    rules = not frozen, params.smooth, float(params.merge_radius), rate, *heights, params.window
    arguments: tuple[Any, ...] = *astuple(memory), *calibration.ranks, *rules

    def follow(scores: Floats, points: Floats | None) -> tuple[Floats, Floats, int]:
        return _follow(scores, np.empty((len(scores), 0)) if points is None else points, *arguments)

    return follow


@kernel
def smoothed(scores: Floats) -> Floats:
    """The baseline score of a stream that starts afresh, for calibrating a detector that smooths."""
    result = np.empty(len(scores))
    last = np.nan
    for row, score in enumerate(scores):
        last = result[row] = _blend(score, last)
    return result


@kernel
def patience_for(window: int) -> int:
    """How many high scores make a shift."""
    return max(PATIENCE, SHIFT_WINDOWS * window)


@kernel
def _blend(score: float, last: float) -> float:
    """Average with the last score, but cap that, so that a huge spike leaves no long tail."""
    return score if math.isnan(last) else (score + min(last, 3 * score)) / 2


@kernel
def _count_run(run: float, high: bool, most: int) -> float:
    """A persistence counter: up 1 on a high row, down 2 on any other."""
    return min(run + 1, float(most)) if high else max(run - 2, 0.0)


@kernel
def _follow(
    scores: Floats, points: Floats,
    state: Floats, recent: Floats, weights: Floats, waiting: Floats, pending: Floats, incident_memory: Ints,
    known: Floats, at_least: Floats, slack: float, origin: float, tail: float,
    adapt: bool, smooth: bool, merge_radius: float, rate: float, usual: float, rare: float, median: float, window: int,
) -> tuple[Floats, Floats, int]:  # fmt: skip
    """Score each row against the baseline and the recent clusters, then steer and learn.

    It is one kernel with flat arguments because `push` calls it for every row.
    """
    count, dimensions = points.shape
    findings, compared, amiss = np.zeros((count, FINDINGS)), np.empty((count, dimensions)), 0
    squares = np.empty(RECENT_CLUSTERS)
    # Distances between windows saturate, so there a shift is told by its length alone.
    patience, shift_height = patience_for(window), FAULT_RATIO * rare if window == 1 else rare
    # The gain never brings the threshold under the median, or tied scores would all alarm together.
    least_log_gain = max(MIN_LOG_GAIN, min(0.0, math.log(median / usual)))
    # Where normal scores vary widely, some look like plain faults. They use up part of the rate unsteered.
    target = max(rate, MIN_RATE)
    if window > 1:
        target -= min(p_value(FAULT_RATIO * usual + origin, known, at_least, slack, origin, tail), 0.7 * target)
    for row in range(count):
        found, fitted = findings[row], scores[row] - origin
        if math.isnan(fitted):  # too little to go on: a typical score, and nothing learnt
            found[SCORE], found[P_VALUE], found[IS_SHIFTED], found[IS_CALM] = (median + origin, 1, state[SHIFTED], 1)
            found[MARK] = incidents.mark(False, state[SHIFTED] == 1, window, incident_memory)
            amiss += found[MARK] != incidents.FINE
            continue
        state[BASELINE] = _blend(fitted, state[BASELINE]) if smooth else fitted
        state[BASELINE_RUN] = _count_run(state[BASELINE_RUN], state[BASELINE] > shift_height, patience)

        nearest, distance = nearest_centre(points[row], recent, int(state[CLUSTERS]) if adapt else 0, squares)
        height = min(fitted, distance)
        score = state[REPORTED] = _blend(height, state[REPORTED]) if smooth else height
        gain = math.exp(state[LOG_GAIN]) if adapt else 1.0
        high = score > gain * usual
        p = p_value(
            score / (math.exp(state[LAGGING_GAIN]) if adapt and high else gain) + origin,
            known,
            at_least,
            slack,
            origin,
            tail,
        )
        for axis in range(dimensions):
            compared[row, axis] = recent[axis, nearest] if p <= rate and distance < fitted else np.nan

        if adapt:
            _steer(state, score / usual, high - target, least_log_gain, window)
            state[REPORTED_RUN] = _count_run(state[REPORTED_RUN], high, PATIENCE)
            if dimensions:
                _admit(points[row], high, state, recent, weights, waiting, pending, merge_radius, squares)

        if state[BASELINE_RUN] == patience:
            state[SHIFTED] = 1
        elif state[BASELINE_RUN] == 0 and state[SHIFTED]:
            state[SHIFTED] = state[CLUSTERS] = 0  # forget the failure, so that a relapse alarms
            for slot in range(PATIENCE):
                pending[slot] = EMPTY

        found[SCORE], found[P_VALUE], found[IS_SHIFTED] = score + origin, p, state[SHIFTED]
        found[MARK] = incidents.mark(p <= rate, state[SHIFTED] == 1, window, incident_memory)
        found[IS_CALM] = height <= gain * usual if p <= rate else fitted <= rare
        amiss += found[MARK] != incidents.FINE
    return findings, compared, amiss


@kernel
def _steer(state: Floats, ratio: float, excess: float, least: float, window: int) -> None:
    """Move the gain by the excess of alarms over the rate. A plain fault must not raise the threshold.

    A fault enters a window bit by bit, and the gain would keep up with it. So it is measured against a
    gain that lags by half a span, and the gain falls back to that.
    """
    if ratio < FAULT_RATIO * math.exp(state[LAGGING_GAIN]):
        state[LOG_GAIN] = max(least, state[LOG_GAIN] + GAIN_STEP * excess)
        lagging = state[LAGGING_GAIN] + (state[LOG_GAIN] - state[LAGGING_GAIN]) * min(1.0, 2 / window)
        state[LAGGING_GAIN] = min(state[LOG_GAIN], lagging)
    else:
        state[LOG_GAIN] = state[LAGGING_GAIN]


@kernel
def _admit(
    point: Floats, high: bool,
    state: Floats, recent: Floats, weights: Floats, waiting: Floats, pending: Floats,
    merge_radius: float, squares: Floats,
) -> None:  # fmt: skip
    """Delay learning a point by `PATIENCE` rows; skip high scorers unless they persist."""
    for cluster in range(int(state[CLUSTERS])):
        weights[cluster] *= FADE
    slot = int(state[NEXT_PENDING])
    if pending[slot] == USUAL:
        _learn(waiting[slot], state, recent, weights, merge_radius, squares)
    for axis in range(len(point)):
        waiting[slot, axis] = point[axis]
    pending[slot] = HIGH if high else USUAL
    state[NEXT_PENDING] = (slot + 1) % PATIENCE
    if state[REPORTED_RUN] == PATIENCE:
        for later in range(1, PATIENCE + 1):
            other = (slot + later) % PATIENCE
            if pending[other] != EMPTY:
                _learn(waiting[other], state, recent, weights, merge_radius, squares)
                pending[other] = EMPTY


@kernel
def _learn(point: Floats, state: Floats, recent: Floats, weights: Floats, merge_radius: float, squares: Floats) -> None:
    """Add a point to the nearest recent cluster within reach, or start one in place of the lightest."""
    used = int(state[CLUSTERS])
    cluster, distance = nearest_centre(point, recent, used, squares)
    if distance <= merge_radius:
        weights[cluster] += 1
        for axis in range(len(point)):
            recent[axis, cluster] += (point[axis] - recent[axis, cluster]) / weights[cluster]
        return
    if used < RECENT_CLUSTERS:
        cluster = used
        state[CLUSTERS] += 1
    else:
        cluster = 0
        for other in range(used):
            if weights[other] < weights[cluster]:
                cluster = other
    weights[cluster] = 1
    for axis in range(len(point)):
        recent[axis, cluster] = point[axis]
