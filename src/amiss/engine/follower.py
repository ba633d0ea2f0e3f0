"""Follow a stream's scores: hold the false-alarm rate as normal drifts, without taking a failure for normal.

Two scores run side by side. The *baseline* score knows only what was fitted, and shows a lasting change. The
*reported* score also knows clusters of recent points, so that a second fault still stands out during that, and is
divided by a gain that steers its alarms towards the rate. Together they are the last channel of `alerting.policy`.
"""

import math
from typing import Annotated, Any, Self

import numpy as np

from amiss.alerting import budget, policy
from amiss.alerting.policy import PolicyState
from amiss.core.arrays import Bools, Fields, Floats, Records, record_type
from amiss.core.calibration.conformal import Conformal, p_value
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import MutableRecord, Shape, are_indices
from amiss.detector import Scores, StreamParams
from amiss.engine import recent_clusters
from amiss.engine.findings import FINDING
from amiss.engine.params import CheckParams
from amiss.engine.recent_clusters import CLUSTERS, DELAY
from amiss.search.exact import nearest_column
from amiss.search.tiles import aligned
from amiss.series.evidence import EVIDENCE, HABIT, KNOWN_FAULT, NO_SCORE, OFF, PLANNED, RETURNED, SHIFTED, USUAL

MIN_RATE = 0.01  # alarms rarer than this are too few to steer by
PEAK_RATE = 0.001  # the share of normal rows whose score passes its usual peak
FAULT_RATIO = 1.5  # a score this many times its threshold is plainly a fault
SHIFT_RATIO = 2.0  # a baseline score that stays this many times above its 1% threshold is a lasting fault
GAIN_STEP = 0.02
MIN_LOG_GAIN = -0.7
NOVEL_SCORE = 0.4  # that each row adds in a run of what training never showed
MAX_NOVEL_ROWS = 8
NOVEL_FADE = 0.5 ** (1 / 20_000)

LEVELS = record_type(
    baseline=np.float64,  # the last row's two scores, as heights above the calibration's origin
    reported=np.float64,
    log_gain=np.float64,
    lagging_log_gain=np.float64,
    baseline_run=np.int64,  # each run gains 1 on a row where its score is high, and loses 2 on any other
    reported_run=np.int64,
    novel_run=np.int64,
    novel_blips=np.float64,  # a fading count of such runs that were brief
    is_shifted=np.int64,
    clusters=np.int64,  # the recent ones in use
    next_waiting=np.int64,
)

SETTINGS = record_type(
    slack=np.float64,  # the first three are the calibration's
    origin=np.float64,
    tail=np.float64,
    rate=np.float64,
    target=np.float64,  # the share of high rows towards which the gain steers
    median=np.float64,  # heights: of half the normal rows,
    high=np.float64,  # of those at the rate or at 1%, whichever is more,
    rare=np.float64,  # of 1%,
    alarming=np.float64,  # of those at the rate or at 1%, whichever is less,
    usual_peak=np.float64,
    shift_height=np.float64,
    least_log_gain=np.float64,
    merge_radius=np.float64,
    window=np.int64,
    learns=np.int64,
    smooths=np.int64,
    metrics=np.int64,  # that have a forecast
    novel_rows=np.int64,
)

NO_EVIDENCE = np.zeros((0, 0), EVIDENCE), np.zeros(0), np.zeros(0, bool)


class FollowerState(MutableRecord):
    """Its size never changes."""

    levels: Annotated[Records, Shape(1, of=LEVELS)]
    recent: Annotated[Floats, Shape("dimensions", CLUSTERS)]  # centres
    weights: Annotated[Floats, Shape(CLUSTERS)]
    waiting: Annotated[Floats, Shape(DELAY, "dimensions")]  # points, a ring
    pending: Annotated[Floats, Shape(DELAY)]  # what each of those is

    @classmethod
    def start(cls, dimensions: int) -> Self:
        levels = np.zeros(1, LEVELS)
        levels["baseline"] = np.nan
        levels["reported"] = np.nan
        waiting = np.zeros((DELAY, dimensions))
        return cls(levels, aligned((dimensions, CLUSTERS)), np.zeros(CLUSTERS), waiting, np.zeros(DELAY))

    def is_consistent(self) -> bool:
        return are_indices(self.levels["clusters"], CLUSTERS + 1) and are_indices(self.levels["next_waiting"], DELAY)


class Follower:
    """Takes the scores of a stream's next rows, and advances its states."""

    def __init__(
        self, calibration: Conformal, stream: StreamParams, params: CheckParams, state: FollowerState,
        incidents: PolicyState,
    ) -> None:  # fmt: skip
        incidents.make_room(stream.columns)
        self._arguments: tuple[Any, ...] = (
            state.levels, state.recent, state.weights, state.waiting, state.pending,
            incidents.slots, incidents.channels, policy.rules_for(budget.per_second(params.budget), stream),
            calibration.ranks.known, calibration.ranks.at_least, _settings(calibration, stream, params),
        )  # fmt: skip

    def __call__(self, scored: Scores) -> tuple[Records, Floats, int]:
        """The rows' findings; the recent centre that each amiss row was compared with; and how many are amiss.

        A centre is NaN where the row was compared with the baseline, or is no alarm.
        """
        points = np.empty((len(scored.scores), 0)) if scored.points is None else scored.points
        if scored.evidence is None or scored.unrest is None or scored.is_novel is None:
            return _follow(scored.scores, points, *NO_EVIDENCE, *self._arguments)
        return _follow(scored.scores, points, scored.evidence, scored.unrest, scored.is_novel, *self._arguments)


def _settings(calibration: Conformal, stream: StreamParams, params: CheckParams) -> Records:
    def height(share: float) -> float:
        return calibration.threshold(share) - calibration.origin

    settings = np.zeros(1, SETTINGS)
    own = settings[0]
    own.slack = calibration.slack
    own.origin = calibration.origin
    own.tail = calibration.tail
    own.rate = params.rate
    own.target = max(params.rate, MIN_RATE)
    own.median = height(0.5)
    own.high = height(own.target)
    own.rare = height(MIN_RATE)
    own.alarming = height(min(params.rate, MIN_RATE))
    own.usual_peak = max(height(PEAK_RATE), stream.least_peak)
    own.shift_height = max(SHIFT_RATIO * own.rare, stream.least_peak)
    if stream.window > 1:
        # Distances between windows saturate, so a shift is told by its length alone.
        own.shift_height = own.rare
        # Where normal scores vary widely, some look like plain faults. They use up part of the rate unsteered.
        plain = calibration.p_values(np.array([FAULT_RATIO * own.high + own.origin])).item()
        own.target -= min(plain, 0.7 * own.target)
    # The gain never brings the threshold under the median, or tied scores would all alarm together.
    own.least_log_gain = max(MIN_LOG_GAIN, min(0.0, math.log(own.median / own.high)))
    own.merge_radius = stream.merge_radius
    own.window = stream.window
    own.learns = not params.frozen
    own.smooths = stream.smooth
    own.metrics = stream.metrics
    own.novel_rows = stream.novel_rows
    return settings


@kernel
def smoothed(scores: Floats) -> Floats:
    """The baseline score of a stream that starts afresh, for calibrating a detector that smooths."""
    result = np.empty(len(scores))
    last = np.nan
    for row, score in enumerate(scores):
        last = _blend(score, last)
        result[row] = last
    return result


@kernel
def _follow(
    scores: Floats, points: Floats, evidence: Records, unrest: Floats, is_novel: Bools,
    all_levels: Records, recent: Floats, weights: Floats, waiting: Floats, pending: Floats,
    slots: Records, channels: Records, all_rules: Records, known: Floats, at_least: Floats, all_settings: Records,
) -> tuple[Records, Floats, int]:  # fmt: skip
    """Score each row against the baseline and the recent clusters, judge it, and then steer and learn.

    It is one kernel with flat arguments because `push` calls it for every row.
    """
    levels = all_levels[0]
    rules = all_rules[0]
    settings = all_settings[0]
    findings = np.zeros(len(scores), FINDING)
    compared = np.empty(points.shape)
    amiss = 0
    for row in range(len(scores)):
        found = findings[row]
        fitted = scores[row] - settings.origin
        if math.isnan(fitted):  # too little to go on: a typical score, and nothing learnt
            found.score = settings.median + settings.origin
            found.p_value = 1.0
            continue
        is_explained = len(evidence) > 0 and _take_evidence(evidence[row], channels, levels, settings)
        if len(evidence) and _is_planned(evidence[row]):
            fitted = min(fitted, settings.median)  # the clusters know no schedule, so the forecasts judge alone
        nearest, square = nearest_column(points, row, recent, levels.clusters if settings.learns else 0)
        height = min(fitted, math.sqrt(square))
        levels.baseline = _blend(fitted, levels.baseline) if settings.smooths else fitted
        levels.reported = _blend(height, levels.reported) if settings.smooths else height
        gain = math.exp(levels.log_gain) if settings.learns else 1.0

        _count_novelty(levels, len(is_novel) > 0 and is_novel[row], settings)
        _fill_own_channel(channels[-1], fitted, height, gain, is_explained, levels, settings, rules)
        mark, slot, is_shifted, severity = policy.judge(slots, channels, unrest[row] if len(unrest) else 0.0, rules)
        lifted = levels.reported
        is_fresh = mark != policy.FINE and slots[slot].age <= rules.patience and severity > policy.LEAST_SEVERITY
        if is_fresh or (mark != policy.FINE and not is_shifted):  # a row of an incident is shifted, or else an alarm
            lifted = max(lifted, gain * settings.alarming * (1 + severity))  # too plain to steer the gain
        is_high = lifted > gain * settings.high
        steered = lifted / (math.exp(levels.lagging_log_gain) if settings.learns and is_high else gain)
        found.p_value = p_value(
            steered + settings.origin, known, at_least, settings.slack, settings.origin, settings.tail
        )
        found.score = (lifted if settings.learns else levels.reported) + settings.origin
        is_alarm = found.p_value <= settings.rate
        found.mark = policy.LONE if mark == policy.FINE and is_alarm else mark
        found.slot = slot
        found.severity = severity
        found.is_shifted = is_shifted
        found.is_calm = mark == policy.FINE and not is_explained and height <= gain * settings.high
        if found.mark != policy.FINE:
            amiss += 1
            for axis in range(points.shape[1]):
                compared[row, axis] = recent[axis, nearest] if is_alarm and height < fitted else np.nan

        if settings.learns:
            _steer(levels, lifted / settings.high, is_high - settings.target, settings)
            levels.reported_run = _counted(levels.reported_run, is_high, DELAY)
            if points.shape[1]:
                recent_clusters.queue(points[row], is_high, levels, recent, weights, waiting, pending, settings)
        _follow_shift(levels, pending, settings, rules)
    return findings, compared, amiss


@inlined
def _blend(score: float, last: float) -> float:
    """Average with the last score, but cap that, so that a huge spike leaves no long tail."""
    return score if math.isnan(last) else (score + min(last, 3 * score)) / 2


@inlined
def _counted(run: int, is_high: bool, most: int) -> int:
    return min(run + 1, most) if is_high else max(run - 2, 0)


@inlined
def _take_evidence(metrics: Records, channels: Records, levels: Fields, settings: Fields) -> bool:
    """Fill in the metrics' channels. Returns whether one is known to be far off: by habit, or in an incident."""
    is_explained = False
    for j, metric in enumerate(metrics):
        channels[j].score = metric.score
        channels[j].status = metric.status
        is_known = metric.status in (PLANNED, HABIT, SHIFTED, KNOWN_FAULT) or channels[j].owner != policy.NO_SLOT
        is_explained = is_explained or is_known or (metric.status == OFF and settings.metrics == 1)
        if metric.status == RETURNED:  # the rows before it must not keep its score high
            levels.baseline = settings.median
            levels.reported = settings.median
    return is_explained


@inlined
def _count_novelty(levels: Fields, is_novel: bool, settings: Fields) -> None:
    has_blipped = not is_novel and 0 < levels.novel_run < settings.novel_rows
    levels.novel_blips = levels.novel_blips * NOVEL_FADE + has_blipped
    levels.novel_run = levels.novel_run + 1 if is_novel else 0


@inlined
def _is_planned(metrics: Records) -> bool:
    for metric in metrics:  # noqa: SIM110 (numba has no generator expressions)
        if metric.status == PLANNED:
            return True
    return False


@inlined
def _fill_own_channel(
    channel: Fields, fitted: float, height: float, gain: float, is_explained: bool,
    levels: Fields, settings: Fields, rules: Fields,
) -> None:  # fmt: skip
    """The detector's own score speaks of what no forecast sees: novelties, and metrics that disagree with each other.

    While a metric `is_explained` by its forecast, that score only echoes it.
    """
    score = NO_SCORE
    usual_peak = settings.usual_peak * max(gain, 1.0)
    ratio = min(levels.reported, 2 * height) / usual_peak
    is_usual_novelty = levels.novel_run > 0 and levels.novel_blips > 1  # such as a rare error that training lacked
    if ratio > 1 and not is_explained and not is_usual_novelty:
        score = math.log(ratio)
    if 0 < levels.novel_run < rules.patience:
        score = max(
            score, rules.bar + NOVEL_SCORE * (min(levels.novel_run, MAX_NOVEL_ROWS) - settings.novel_rows + 0.5)
        )
    is_owned = channel.owner != policy.NO_SLOT
    is_high = fitted > settings.rare and not is_explained
    has_ebbed = settings.window > 1 and levels.baseline_run < rules.patience - settings.window
    may_open = not settings.metrics and not has_ebbed  # a shift outlasts its incident, and must not open another
    channel.score = score
    channel.status = USUAL
    if levels.novel_run >= rules.patience or (levels.is_shifted and is_high and (is_owned or may_open)):
        channel.status = SHIFTED
    elif score > max(rules.bar, 0.0) or (is_owned and is_high and (score > 0 or settings.window > 1)):
        channel.status = OFF  # a signal's mild fault lies below its usual peak


@inlined
def _steer(levels: Fields, ratio: float, excess: float, settings: Fields) -> None:
    """Move the gain by the `excess` of alarms over the rate. A plain fault must not raise the threshold.

    A fault enters a window bit by bit, and the gain would keep up with it. So it is measured against a
    gain that lags by half a window, and the gain falls back to that.
    """
    if ratio >= FAULT_RATIO * math.exp(levels.lagging_log_gain):
        levels.log_gain = levels.lagging_log_gain
        return
    levels.log_gain = max(settings.least_log_gain, levels.log_gain + GAIN_STEP * excess)
    catching_up = (levels.log_gain - levels.lagging_log_gain) * min(1.0, 2 / settings.window)
    levels.lagging_log_gain = min(levels.log_gain, levels.lagging_log_gain + catching_up)


@inlined
def _follow_shift(levels: Fields, pending: Floats, settings: Fields, rules: Fields) -> None:
    """When a lasting change ends, its recent clusters are forgotten, so that a relapse alarms."""
    levels.baseline_run = _counted(levels.baseline_run, levels.baseline > settings.shift_height, rules.patience)
    if levels.baseline_run == rules.patience:
        levels.is_shifted = True
    elif levels.baseline_run == 0 and levels.is_shifted:
        levels.is_shifted = False
        recent_clusters.forget(levels, pending)
