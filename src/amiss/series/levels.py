"""A metric's level: how it follows the rows, how far it may stray from its baseline, and when a shift has ended.

The *level* learns from every usual row. The *baseline* is where it belongs, and moves only by growth and creep. A
*shift* is a lasting step, which is followed apart from the level: so a second fault stands out, and the old level is
recognised when it comes back.
"""

import math

from amiss.core.arrays import Fields, Floats
from amiss.core.compiled import inlined, kernel
from amiss.series import views
from amiss.series.rules import FROZEN, HISTORY
from amiss.series.time import DAY

PATIENCE = 30  # rows that make an excursion a lasting step
DRIFT_GAIN = 1 - 0.5 ** (1 / PATIENCE)
RETURN_ROWS = 3  # end a lasting step, if each lies nearer to the old level
PLAINLY_NEARER = 12.0  # by so many mean errors
SEATING_ROWS = 10  # after a gap, in which the level may be set anew
SETTLED_ROWS = 300  # after which a step within the band is simply the level
LONGEST_CREEP = 60 * DAY  # of a gap, that counts as time in which the level may have crept
LEAST_STRETCH = 0.5
GAINS = 0.01, 0.025, 0.05, 0.1, 0.2  # among which coarse rows choose


@kernel
def best_gain(values: Floats) -> float:
    """The gain at which a level best foretells a metric's next value. From day to day, levels may move far."""
    best = GAINS[0]
    least_error = math.inf
    for gain in GAINS:
        level = 0.0
        error = 0.0
        count = 0
        for value in values:
            if math.isfinite(value):
                count += 1
                error += abs(value - level) if count > 1 else 0.0
                level += max(gain, 1 / count) * (value - level)
        if error < least_error:
            best = gain
            least_error = error
    return best


@inlined
def advance_baseline(metric: Fields, traits: Fields, elapsed: float, since_gap: int, rules: Fields) -> None:
    """Time brings growth, and earns slack. The baseline creeps after the level by that slack, and no further."""
    metric.baseline += traits.growth * elapsed
    metric.level += (metric.slope if since_gap else traits.growth) * elapsed
    metric.slack += traits.growth_doubt * abs(elapsed)
    if rules.trust > FROZEN:
        metric.slack += traits.creep * min(abs(elapsed), max(LONGEST_CREEP, rules.interval))
    if since_gap >= SEATING_ROWS:
        if not metric.is_shifted:
            metric.baseline += views.clip(metric.level - metric.baseline, metric.slack)
        metric.slack = 0.0
    if since_gap == 0:
        metric.seating_rows = 0
        metric.has_crept = False


@inlined
def stretch_of(traits: Fields, metric: Fields) -> float:
    """An amount's seasons and noise grow with its baseline, by this factor. It is judged with them shrunk back."""
    if not traits.halfway_level:
        return 1.0
    return float(max((metric.baseline - metric.home) / traits.halfway_level, LEAST_STRETCH))


@inlined
def seat_after_gap(level: float, room: float, traits: Fields, metric: Fields) -> None:
    """The level may have crept unseen. If the rows since the gap say so, it becomes their mean."""
    if metric.shift or abs(level - metric.baseline) > traits.wander + metric.slack + room:
        return
    metric.seating_rows += 1
    metric.seating_mean += (level - metric.seating_mean) / metric.seating_rows
    if abs(metric.seating_mean - metric.level) > room / math.sqrt(metric.seating_rows):
        metric.has_crept = True
    if metric.has_crept:
        metric.level = metric.seating_mean


@inlined
def move_to_normal_level(level: float, room: float, traits: Fields, metric: Fields, ongoing: Fields) -> None:
    """Take up the `level` that a row shows, if it is the fitted one or one that was accepted."""
    for offset in traits.levels:
        baseline = metric.baseline + offset - metric.home
        if offset != metric.home and _is_near(level, baseline, room, traits, metric):
            metric.home = offset
            _move_to(level, baseline, traits, metric, ongoing)
            return
    # The baseline crept after a leak until that was a shift. When it is mended, the metric goes back further.
    uncrept = traits.fitted_level + metric.home
    crept = (metric.baseline - uncrept) * math.copysign(1, metric.shift)
    has_leaked = metric.is_shifted and not traits.growth and crept > room / 2
    if has_leaked and _is_near(level, uncrept, room, traits, metric):
        _move_to(level, uncrept, traits, metric, ongoing)


@inlined
def _is_near(level: float, baseline: float, room: float, traits: Fields, metric: Fields) -> bool:
    return bool(abs(level - baseline) < min(room + traits.wander, abs(level - metric.baseline) / 2))


@inlined
def _move_to(level: float, baseline: float, traits: Fields, metric: Fields, ongoing: Fields) -> None:
    metric.baseline = baseline
    metric.level = baseline + views.clip(level - baseline, traits.wander)
    metric.drift = 0.0
    _forget_step(metric)
    ongoing.rows = 0


@inlined
def has_returned(deviation: float, room: float, metric: Fields) -> bool:
    """Whether a row is back at the level from before an excursion. Its running means must not outlast it."""
    if metric.off_rows == 0 and not metric.shift:
        return False
    away = abs(metric.shift if metric.shift else metric.short_mean)
    is_back = abs(deviation) < min(away / 2, max(room, away / 4))
    if not metric.shift:
        if is_back:
            _forget_step(metric)
        return bool(is_back)
    # A noisy failure has rows that look usual. So add up how much nearer they lie to the old level than to the new.
    nearer = (abs(deviation - metric.shift) - abs(deviation)) / metric.recent_spread
    share = views.clip(nearer / PLAINLY_NEARER, 1.0)
    metric.back_evidence = max(metric.back_evidence + (share if is_back else min(share, 0.0)), 0.0)
    if metric.back_evidence >= RETURN_ROWS:
        metric.noise = metric.noise_before
        metric.drift = metric.level - metric.baseline
        _forget_step(metric)
    return bool(is_back)


@inlined
def follow_step(
    level: float, is_off: bool, side: int, since_gap: int, traits: Fields, metric: Fields, rules: Fields
) -> None:
    """Judge from the new level once an excursion has lasted, so that a second fault stands out.

    The metric is shifted while that level lies outside its band, however slowly it got there.
    """
    metric.off_rows = metric.off_rows + 1 if is_off else max(min(metric.off_rows, PATIENCE) - 2, 0)
    if is_off and side and metric.off_rows % PATIENCE == 0:
        _add_to_shift(metric.short_mean, metric)
        views.restart(metric)
    if rules.trust == HISTORY:
        return
    band = traits.band + (metric.slack if since_gap < SEATING_ROWS else 0.0)
    metric.drift += DRIFT_GAIN * (views.clip(level - metric.baseline, 2 * band) - metric.drift)
    strayed = metric.level + metric.shift - metric.baseline
    away = metric.drift if abs(metric.drift) > abs(strayed) else strayed
    if metric.is_shifted:
        metric.is_shifted = abs(away) > band / 2
    elif abs(away) > band:
        metric.is_shifted = True
        # However it came about, it is followed as a step from here on, so that its end is recognised.
        level_before = metric.baseline + views.clip(metric.level - metric.baseline, traits.wander)
        _add_to_shift(metric.baseline + away - level_before - metric.shift, metric)
        metric.level = level_before


@inlined
def learn(residual: float, is_off: bool, is_back: bool, traits: Fields, metric: Fields, rules: Fields) -> float:
    """Holt's update, clipped. A row that is off teaches nothing. Returns the step for the seasons."""
    step = views.clip(residual, rules.error_cap * metric.recent_spread)
    metric.recent_spread += traits.level_gain * (abs(step) - metric.recent_spread)
    metric.recent_spread += 1e-6 * views.unit_of(traits, metric)  # at 0 it would never learn again
    if metric.shift:
        metric.shift += 0.0 if is_back else traits.level_gain * step
        metric.shift_rows += 1
        if metric.shift_rows > SETTLED_ROWS and not metric.is_shifted:
            metric.level += metric.shift
            metric.shift = 0.0
        return 0.0
    if is_off:
        return 0.0
    metric.level += traits.level_gain * step
    if metric.is_shifted or rules.trust == FROZEN:
        return 0.0
    if traits.growth:  # any other metric that begins to grow has a leak
        metric.slope += traits.level_gain**2 / 4 * step / rules.interval  # the most that does not overshoot
    return step


@inlined
def _add_to_shift(step: float, metric: Fields) -> None:
    if not metric.shift:
        metric.noise_before = metric.noise
    metric.shift += step
    metric.shift_rows = 0


@inlined
def _forget_step(metric: Fields) -> None:
    views.restart(metric)
    metric.shift = 0.0
    metric.off_rows = 0
    metric.back_evidence = 0.0
    metric.is_shifted = False
