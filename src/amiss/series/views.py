"""Four ways for a metric to be wrong. Each is a *view* of its rows, and scores by the ratio to its own usual peak."""

import math

import numpy as np

from amiss.core.arrays import Fields, Records
from amiss.core.compiled import inlined
from amiss.series import peaks
from amiss.series.evidence import NO_SCORE
from amiss.series.rules import ACCEPTED, FROZEN
from amiss.series.state import DROP, FALL, LASTING_DROP, LASTING_RISE, LATEST_ROWS, RISE, STILLNESS

LARGEST = 1e30  # a value beyond this counts as this, so that nothing overflows
HIGHEST_SCORE = 10.0
STILL_SHARE = 0.01  # of the noise: a smaller step is none
STILL_ROWS = 10  # that any metric may be still for
OFTEN_STILL = 6  # times so many: a metric that is usually still for longer is never too still
LASTING_FLOOR = 2.0  # mean errors that are added to a lasting change, so that a small one has a small ratio
FALLEN = 0.02  # of a lasting fall: what has less than this left has no further to fall
NEAR = 0.7  # of its usual peak: a view below this gets no score, which saves a logarithm


@inlined
def score(
    value: float, added: float, residual: float, is_learnt: bool, traits: Fields, metric: Fields, own: Records,
    rules: Fields,
) -> tuple[float, int]:  # fmt: skip
    """The highest score of any view, and its side: 1 above the expected value, −1 below, 0 for too still.

    `added` is the part of the value that its terms explain.
    It advances the metric's running means; and if the row `is_learnt`, the peaks that are its `own`.
    """
    best, side = _spike(value - added, residual, is_learnt, traits, metric, own, rules)
    lasting = _lasting(residual, is_learnt, traits, metric, own, rules)
    if lasting > best:
        best = lasting
        side = 1 if residual > 0 else -1
    fall = NO_SCORE
    if value - residual > -FALLEN * metric.shift:
        fall = _fall(value, value - residual, is_learnt, traits, own[FALL], rules)
    if fall > best:
        best = fall
        side = -1
    stillness = _stillness(value, is_learnt, traits, metric, own[STILLNESS], rules)
    if stillness > best:
        best = stillness
        side = 0
    return min(best, HIGHEST_SCORE), side


@inlined
def _spike(
    value: float, residual: float, is_learnt: bool, traits: Fields, metric: Fields, own: Records, rules: Fields
) -> tuple[float, int]:
    """A sudden move: the geometric mean of four signs of one, each in units of the noise and at least 1.

    Noise shows one sign or another, and a fault all of them.
    """
    unit = unit_of(traits, metric)
    surprise = residual - metric.fast
    metric.fast += rules.short_gain * clip(surprise, rules.error_cap * metric.recent_spread)
    metric.short_mean += rules.short_gain * (residual - metric.short_mean)
    metric.volatility += rules.short_gain * (abs(surprise) - metric.volatility)
    side = 1 if residual + surprise >= 0 else -1
    from_baseline = value - metric.baseline - metric.shift
    signs = (
        max(side * from_baseline, unit)
        * max(side * surprise, unit)  # from the last rows
        * max(side * metric.short_mean, unit)  # from the forecast, for some rows
        * max(metric.volatility - unit, unit)
    )
    height = math.sqrt(math.sqrt(signs)) / unit

    this = own[RISE if side > 0 else DROP]
    other = own[DROP if side > 0 else RISE]
    is_record = not metric.lowest <= from_baseline <= metric.highest
    if is_learnt:
        peaks.note(this, height)
        metric.highest = max(from_baseline, metric.highest * (1 - rules.slow_gain))
        metric.lowest = min(from_baseline, metric.lowest * (1 - rules.slow_gain))
    if height < NEAR * this.usual:
        return NO_SCORE, side
    usual = this.usual * max(other.usual / this.usual, 1.0) ** rules.other_side
    found = this.sharpness * (math.log(height / (usual + _grain(traits) / unit)) - rules.spike_margin)
    return found + (rules.record_bonus if is_record and found > 0 else 0.0), side


@inlined
def _lasting(residual: float, is_learnt: bool, traits: Fields, metric: Fields, own: Records, rules: Fields) -> float:
    """A lasting change among spiky noise: how far all but one of the last rows lie on one side. No spike fakes that."""
    place = metric.seen % LATEST_ROWS
    metric.balance += _sign(np.float32(residual)) - _sign(metric.latest[place])
    metric.latest[place] = residual
    side = 1 if residual > 0 else -1
    if side * metric.balance < LATEST_ROWS - 2:
        return NO_SCORE
    least = math.inf
    second_least = math.inf
    for earlier in metric.latest:
        second_least = min(second_least, max(least, side * earlier))
        least = min(least, side * earlier)
    if second_least <= 0:
        return NO_SCORE
    unit = metric.spread + 1e-3 * traits.resolution
    height = LASTING_FLOOR + second_least / unit
    this = own[LASTING_RISE if side > 0 else LASTING_DROP]
    if is_learnt:
        peaks.note(this, height)
    if height < this.usual:
        return NO_SCORE
    usual = max(this.usual, LASTING_FLOOR) + _grain(traits) / unit
    return float(this.sharpness * math.log(height / usual) - rules.lasting_margin)


@inlined
def _fall(value: float, expected: float, is_learnt: bool, traits: Fields, own: Fields, rules: Fields) -> float:
    """A fall towards 0, as a log ratio. Among skewed volumes a 0 is close to the usual value, and yet unheard of."""
    if not traits.is_amount or value >= expected / 2 or expected <= 0:
        return NO_SCORE
    height = math.log((expected + traits.resolution) / (max(value, 0.0) + traits.resolution))
    if is_learnt:
        peaks.note(own, height)
    return float(own.sharpness * (math.log(max(height, 1e-9) / max(own.usual, 1.0)) - rules.fall_margin))


@inlined
def _stillness(value: float, is_learnt: bool, traits: Fields, metric: Fields, own: Fields, rules: Fields) -> float:
    """A metric that goes too quiet: for how many rows it has hardly moved."""
    is_still = abs(value - metric.last_judged) <= STILL_SHARE * unit_of(traits, metric)
    metric.last_judged = value
    run = metric.still_rows / STILL_ROWS
    metric.still_rows = (metric.still_rows + 1) * is_still
    # A run counts once, at its end, so that one failure teaches nothing. What is still by habit learns as it goes.
    if rules.trust >= ACCEPTED or (is_learnt and own.usual > 1) or (rules.trust > FROZEN and not is_still):
        peaks.note(own, run)
    if not is_still or run <= 1 or traits.may_be_still or own.usual > OFTEN_STILL:
        return NO_SCORE
    return float(math.log(run / max(own.usual, 1.0)) - rules.stillness_margin)


@inlined
def restart(metric: Fields) -> None:
    """Forget the running means, once the residual is taken from another level."""
    metric.fast = 0.0
    metric.short_mean = 0.0
    for place in range(LATEST_ROWS):
        metric.latest[place] = 0.0
    metric.balance = 0
    metric.volatility = 0.0


@inlined
def unit_of(traits: Fields, metric: Fields) -> float:
    """The noise, which is never 0."""
    return float(metric.noise + 1e-3 * traits.resolution)


@inlined
def _grain(traits: Fields) -> float:
    """What is added to a usual peak: one more of a rare count, or a small step of a wandering level, is no news."""
    return float(traits.resolution / 2 + traits.tolerance)


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def _sign(value: float | np.float32) -> int:
    return int(value > 0) - int(value < 0)
