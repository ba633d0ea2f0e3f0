"""Follow a stream: hold the false-alarm rate as normal drifts, without taking a failure for normal.

Two scores run side by side. The *baseline* score knows only what was fitted, and shows a lasting change. The
*reported* score also knows clusters of recent points, so that a second fault still stands out during that, and is
divided by a gain that steers its alarms towards the rate. Together they are the joint channel of `incidents`.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
from msgspec.structs import astuple

from amiss._utils.arrays import Floats
from amiss._utils.compiled import inlined, kernel
from amiss._utils.nearest import aligned, nearest_column
from amiss.base import Scores, StreamParams
from amiss.calibration.conformal import Conformal, p_value
from amiss.storage.records import MutableRecord, Shape, are_indices
from amiss.streaming import envelope, incidents
from amiss.streaming.budget import row_seconds
from amiss.streaming.incidents import EXCESS, PATIENCE, SEVERITY, STATUS
from amiss.streaming.params import PARAMS

MIN_RATE = 0.01  # alarms rarer than this are too few to steer by
FAULT_RATIO = 1.5  # a score this many times its threshold is plainly a fault
SHIFT_RATIO = 2.0  # a baseline score that stays this many times above its 1% threshold is a lasting fault
GAIN_STEP = 0.02
MIN_LOG_GAIN = -0.7
RECENT_CLUSTERS = 128
FADE = 0.5 ** (1 / 2000)  # a recent cluster's weight halves in 2,000 rows

# The positions in `Memory.state`. The schedule and the envelope of the reported score follow.
BASELINE, REPORTED, LOG_GAIN, LAGGING_GAIN, BASELINE_RUN, REPORTED_RUN, SHIFTED, CLUSTERS, NEXT_PENDING = range(9)
CALM_RUN, SCHEDULE = range(9, 11)
ENVELOPE = SCHEDULE + envelope.SCHEDULE_SIZE
# The columns of the findings. A calm row is itself unremarkable, whatever the rows before it were.
FINDINGS = 7
SCORE, P_VALUE, IS_SHIFTED, MARK, INCIDENT, IS_CALM, SLOT = range(FINDINGS)
# What a slot of `Memory.pending` says of its point.
EMPTY, USUAL, HIGH = 0.0, 1.0, 2.0
IS_NOVEL, HAS_RETURNED = -2, -1  # the last columns of a metric's channel, as `forecast.layout` describes them
NOVEL_ROWS = 3  # so many rows in a row of what training never showed are a fault, however short training was


class Memory(MutableRecord):
    """All that is remembered of one stream. Its size never changes."""

    state: Annotated[Floats, Shape(ENVELOPE + envelope.SIZE)]
    recent: Annotated[Floats, Shape("dimensions", RECENT_CLUSTERS)]  # centres
    weights: Annotated[Floats, Shape(RECENT_CLUSTERS)]
    waiting: Annotated[Floats, Shape(PATIENCE, "dimensions")]  # points, a ring
    pending: Annotated[Floats, Shape(PATIENCE)]
    incidents: Annotated[Floats, Shape("positions")]

    @classmethod
    def start(cls, params: StreamParams) -> Self:
        state = np.zeros(ENVELOPE + envelope.SIZE)
        state[[BASELINE, REPORTED]] = np.nan
        recent, waiting = aligned((params.dimensions, RECENT_CLUSTERS)), np.zeros((PATIENCE, params.dimensions))
        none_open = incidents.start(params.columns + 1, params.peaks)
        return cls(state, recent, np.zeros(RECENT_CLUSTERS), waiting, np.zeros(PATIENCE), none_open)

    def is_consistent(self) -> bool:
        counts = self.state[[CLUSTERS, NEXT_PENDING, SCHEDULE + envelope.BLOCK]]
        return are_indices(counts, [RECENT_CLUSTERS + 1, PATIENCE, envelope.BLOCKS])

    def suits(self, params: StreamParams) -> bool:
        return len(self.recent) == params.dimensions and incidents.suits(self.incidents, params.columns + 1)


Follow = Callable[[Scores], tuple[Floats, Floats, int]]


def follower(
    calibration: Conformal, params: StreamParams, rate: float, budget: float, frozen: bool, memory: Memory
) -> Follow:
    """A function that takes the scores of a stream's next rows, and advances `memory`. `budget` is per second.

    It returns the findings, (rows, FINDINGS); the recent centre that each amiss row was compared with, or NaN where
    that was the baseline or the row is no alarm; and how many rows are amiss.
    """
    if not memory.state[SCHEDULE + envelope.BLOCK_ROWS]:
        memory.state[SCHEDULE:] = _envelope_of(calibration)
    # Heights are scores less the calibration's origin: those that normal rows pass at the rate, at 1% and at 50%.
    usual, rare, median = (
        calibration.threshold(share) - calibration.origin for share in (max(rate, MIN_RATE), MIN_RATE, 0.5)
    )
    # Distances between windows saturate, so there a shift is told by its length alone.
    shift_height = max(SHIFT_RATIO * rare, params.min_width) if params.window == 1 else rare
    # Where normal scores vary widely, some look like plain faults. They use up part of the rate unsteered.
    target = max(rate, MIN_RATE)
    if params.window > 1:
        target -= min(calibration.p_values(np.array([FAULT_RATIO * usual + calibration.origin])).item(), 0.7 * target)
    settings = (
        *calibration.ranks[2:], not frozen, params.smooth, params.merge_radius, params.window, params.min_width,
        rate, target, usual, rare, median, shift_height, PARAMS.alarm_severity * params.metrics**0.35,
        *incidents.Rules.of(budget, row_seconds(params.interval), params.metrics, params.window),
    )  # fmt: skip
    arguments: tuple[Any, ...] = *astuple(memory), *calibration.ranks[:2], np.array(settings, dtype=float)

    def follow(scored: Scores) -> tuple[Floats, Floats, int]:
        points = np.empty((len(scored.scores), 0)) if scored.points is None else scored.points
        channels = np.empty((len(points), 0, 0)) if scored.channels is None else scored.channels
        return _follow(scored.scores, points, channels, *arguments)

    return follow


def _envelope_of(calibration: Conformal) -> Floats:
    """A schedule and an envelope for the reported score. Every second of the highest held-out scores tops a block.

    A short history has not yet shown its highest scores, so there the calibration's tail stands in for them.
    """
    schedule = envelope.schedule_after(rows := int(calibration.size), envelope.FULL_BLOCK_ROWS)
    ranks = np.argsort(np.arange(int(schedule[envelope.BLOCK])) * 0.618 % 1)  # spread out, since the oldest go first
    maxima = [
        calibration.threshold((2 * rank + 1.01) / max(rows + 1, envelope.LONG_HISTORY)) - calibration.origin
        for rank in ranks
    ]
    return np.concatenate([schedule, envelope.of_maxima(np.array([maxima]), rows)[0]])


@kernel
def smoothed(scores: Floats) -> Floats:
    """The baseline score of a stream that starts afresh, for calibrating a detector that smooths."""
    result = np.empty(len(scores))
    last = np.nan
    for row, score in enumerate(scores):
        last = result[row] = _blend(score, last)
    return result


@inlined
def _blend(score: float, last: float) -> float:
    """Average with the last score, but cap that, so that a huge spike leaves no long tail."""
    return score if math.isnan(last) else (score + min(last, 3 * score)) / 2


@inlined
def _count_run(run: float, high: bool, most: float) -> float:
    """A persistence counter: up 1 on a high row, down 2 on any other."""
    return min(run + 1, float(most)) if high else max(run - 2, 0.0)


@kernel
def _follow(
    scores: Floats, points: Floats, metrics: Floats,
    state: Floats, recent: Floats, weights: Floats, waiting: Floats, pending: Floats, open_incidents: Floats,
    known: Floats, at_least: Floats, settings: Floats,
) -> tuple[Floats, Floats, int]:  # fmt: skip
    """Score each row against the baseline and the recent clusters, mark it, and then steer and learn.

    It is one kernel with flat arguments because `push` calls it for every row.
    """
    slack, origin, tail, adapt, smooth, merge_radius, window, min_width = settings[:8]
    rate, target, usual, rare, median, shift_height, alarm_severity = settings[8:15]
    rarity, breadth, patience, quiet, rest, _ = settings[15:]
    count, dimensions = points.shape
    findings, compared, amiss = np.zeros((count, FINDINGS)), np.empty((count, dimensions)), 0
    channels = np.zeros((metrics.shape[1] + 1, STATUS + 1))
    # The gain never brings the threshold under the median, or tied scores would all alarm together.
    least_log_gain = max(MIN_LOG_GAIN, min(0.0, math.log(median / usual)))
    for row in range(count):
        found, fitted, severity, is_novel = findings[row], scores[row] - origin, 0.0, False
        if math.isnan(fitted):  # too little to go on: a typical score, and nothing learnt
            found[SCORE], found[P_VALUE] = median + origin, 1
            continue
        for j in range(metrics.shape[1]):
            for column in range(STATUS + 1):
                channels[j, column] = metrics[row, j, column]
            severity += metrics[row, j, SEVERITY] if metrics[row, j, STATUS] < incidents.SHIFTED else 0.0
            is_novel = is_novel or metrics[row, j, IS_NOVEL] == 1
            if metrics[row, j, HAS_RETURNED]:  # the rows before it must not keep its score high
                state[BASELINE] = state[REPORTED] = median
        state[BASELINE] = _blend(fitted, state[BASELINE]) if smooth else fitted
        nearest, square = nearest_column(points, row, recent, int(state[CLUSTERS]) if adapt else 0)
        distance = math.sqrt(square)
        height = min(fitted, distance)
        score = state[REPORTED] = _blend(height, state[REPORTED]) if smooth else height
        is_sure = is_novel and state[BASELINE_RUN] >= NOVEL_ROWS - 1
        _fill_joint_channel(
            channels[-1], min(score, 2 * height), fitted > rare, is_sure, min_width, breadth, adapt == 1, state
        )
        # A mild fault of a signal lies within the envelope, and dips under the threshold. Its incident stays open.
        if window > 1 and channels[-1, STATUS] != incidents.DRIFTED and (fitted > rare or state[SHIFTED]):
            channels[-1, STATUS] = incidents.AWAY

        gain, lifted = math.exp(state[LOG_GAIN]) if adapt else 1.0, score
        if severity > alarm_severity + 1.5 * open_incidents[incidents.USUAL_SEVERITY]:
            lifted = max(score, gain * rare * (1 + severity))
        high = lifted > gain * usual
        steered = lifted / (math.exp(state[LAGGING_GAIN]) if adapt and high else gain)
        p = p_value(steered + origin, known, at_least, slack, origin, tail)
        rules = rarity, breadth, patience, quiet, rest, window
        mark, slot, shifted = incidents.mark(channels, p <= rate, adapt == 1, open_incidents, rules)
        found[SCORE], found[P_VALUE] = (lifted if adapt else score) + origin, p
        found[MARK], found[SLOT], found[IS_SHIFTED] = mark, slot, shifted
        found[IS_CALM] = not shifted and not severity and height <= gain * usual
        if mark != incidents.FINE:
            amiss += 1
            for axis in range(dimensions):
                compared[row, axis] = recent[axis, nearest] if p <= rate and distance < fitted else np.nan

        if adapt:
            _steer(state, lifted / usual, high - target, least_log_gain, window)
            state[REPORTED_RUN] = _count_run(state[REPORTED_RUN], high, PATIENCE)
            if dimensions:
                _queue_for_learning(points[row], high, state, recent, weights, waiting, pending, merge_radius)
        state[BASELINE_RUN] = _count_run(state[BASELINE_RUN], state[BASELINE] > shift_height, patience)
        if state[BASELINE_RUN] == patience:
            state[SHIFTED] = 1
        elif state[BASELINE_RUN] == 0 and state[SHIFTED]:
            state[SHIFTED] = state[CLUSTERS] = 0  # forget the failure, so that a relapse alarms
            for slot in range(PATIENCE):
                pending[slot] = EMPTY
    return findings, compared, amiss


@inlined
def _fill_joint_channel(
    channel: Floats, score: float, is_high: bool, is_sure: bool,
    min_width: float, breadth: float, adapt: bool, state: Floats,
) -> None:  # fmt: skip
    """Fill in the joint channel, and teach its envelope. `is_high` is of this row's own baseline score.

    Unless the fault `is_sure`, a young envelope is given an allowance.
    """
    bound = state[ENVELOPE + envelope.BOUND] + state[ENVELOPE + envelope.RECENT]
    width = max(bound, min_width, 1e-300)
    allowance = 0.0 if is_sure else PARAMS.young_joint * envelope.shortfall(state[SCHEDULE:], 1.0)
    channel[EXCESS] = excess = (score - bound) / width - allowance
    channel[SEVERITY] = PARAMS.joint_weight * breadth * envelope.severity_of(excess)
    channel[STATUS] = (
        incidents.DRIFTED if state[SHIFTED] and is_high else incidents.OFF if excess > 0 else incidents.USUAL
    )
    if not adapt or channel[STATUS] == incidents.DRIFTED:
        return
    pending = ENVELOPE + envelope.PENDING
    state[pending] = max(state[pending], min(score, bound + PARAMS.learning_step * width))
    state[SCHEDULE + envelope.PENDING_ROWS] += 1
    state[CALM_RUN] = 0 if excess > 0 else state[CALM_RUN] + 1
    if min(state[SCHEDULE + envelope.PENDING_ROWS], state[CALM_RUN]) >= envelope.CALM_ROWS:
        envelope.commit(state[ENVELOPE:], state[SCHEDULE:ENVELOPE], envelope.FULL_BLOCK_ROWS)


@inlined
def _steer(state: Floats, ratio: float, excess: float, least: float, window: float) -> None:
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


@inlined
def _queue_for_learning(
    point: Floats, high: bool,
    state: Floats, recent: Floats, weights: Floats, waiting: Floats, pending: Floats,
    merge_radius: float,
) -> None:  # fmt: skip
    """Delay learning a point by `PATIENCE` rows; skip high scorers unless they persist."""
    for cluster in range(int(state[CLUSTERS])):
        weights[cluster] *= FADE
    slot = int(state[NEXT_PENDING])
    if pending[slot] == USUAL:
        _learn(waiting, slot, state, recent, weights, merge_radius)
    for axis in range(len(point)):
        waiting[slot, axis] = point[axis]
    pending[slot] = HIGH if high else USUAL
    state[NEXT_PENDING] = (slot + 1) % PATIENCE
    if state[REPORTED_RUN] == PATIENCE:
        for later in range(1, PATIENCE + 1):
            other = (slot + later) % PATIENCE
            if pending[other] != EMPTY:
                _learn(waiting, other, state, recent, weights, merge_radius)
                pending[other] = EMPTY


@inlined
def _learn(points: Floats, row: int, state: Floats, recent: Floats, weights: Floats, merge_radius: float) -> None:
    """Add a point to the nearest recent cluster within reach, or start one in place of the lightest."""
    used, point = int(state[CLUSTERS]), points[row]
    cluster, square = nearest_column(points, row, recent, used)
    if math.sqrt(square) <= merge_radius:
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
