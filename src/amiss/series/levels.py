"""A metric's level: how it follows the rows, how far it may stray from its baseline, and when a shift has ended.

The *level* learns from every usual row. The *baseline* is where the level belongs, and moves only by growth and creep.
A *shift* is a lasting step. It is followed apart from the level, so that a second fault stands out, and so that the
old level is recognised when it comes back.

An argument named `level` is the level that one row shows: its value without its season.
"""

import math

from amiss.core.arrays import Fields, Floats
from amiss.core.compiled import inlined, kernel
from amiss.series import views
from amiss.series.rules import FROZEN, HISTORY
from amiss.series.time import DAY

PATIENCE = 30  # An excursion of so many rows is a lasting step.
DRIFT_GAIN = 1 - 0.5 ** (1 / PATIENCE)  # The running distance from the baseline has that many rows as its half-life.
RETURN_ROWS = 3  # So many rows end a lasting step, if each is plainly nearer to the old level.
PLAINLY_NEARER = 12.0  # A row is plainly nearer if it is so by this many mean errors. Others count in proportion.
SEATING_ROWS = 10  # In so many rows after a gap, the level may be estimated afresh.
SETTLED_ROWS = 300  # After so many rows, a step within the band becomes part of the level.
LONGEST_CREEP = 60 * DAY  # No more of a gap than this counts as time in which the level may have crept.
LEAST_STRETCH = 0.5  # Seasons and noise shrink with a falling baseline by this factor at most.
LEAST_SPREAD = 1e-6  # This share of the noise is added to the recent spread, which at 0 would never learn again.
GAINS = 0.01, 0.025, 0.05, 0.1, 0.2  # Coarse rows choose their level's gain among these.


@kernel
def best_gain(values: Floats) -> float:
    """Choose the smoothing gain with the least one-step error. From one day to the next, a level may move far."""
    best = GAINS[0]
    least_error = math.inf
    for gain in GAINS:
        level = 0.0
        error = 0.0
        count = 0
        for value in values:
            if math.isfinite(value):
                count += 1
                if count > 1:
                    error += abs(value - level)
                level += max(gain, 1 / count) * (value - level)
        if error < least_error:
            best = gain
            least_error = error
    return best


@inlined
def advance_baseline(metric: Fields, traits: Fields, elapsed: float, since_gap: int, rules: Fields) -> None:
    """Apply the growth of `elapsed` seconds, and move the baseline towards the level by the drift that time permits.

    `metric.slack` holds the permitted drift. After a gap it is kept until the level has been estimated afresh.
    """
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
    """The factor by which an amount's seasons and noise have grown with its baseline. Rows are judged without it."""
    if not traits.halfway_level:
        return 1.0
    return float(max((metric.baseline - metric.home) / traits.halfway_level, LEAST_STRETCH))


@inlined
def seat_after_gap(level: float, room: float, traits: Fields, metric: Fields) -> None:
    """Set the level to the mean of the rows since a gap, if they show that it crept while nobody was looking."""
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
    """Move the baseline to another normal level, the fitted one or one that was accepted, if the row lies at it."""
    for offset in traits.levels:
        baseline = metric.baseline + offset - metric.home
        if offset != metric.home and _is_near(level, baseline, room, traits, metric):
            metric.home = offset
            _move_to(level, baseline, traits, metric, ongoing)
            return
    # The baseline follows a leak until that counts as a shift. So a mended metric overshoots the baseline.
    uncrept = traits.fitted_level + metric.home
    crept = (metric.baseline - uncrept) * math.copysign(1, metric.shift)
    has_leaked = metric.is_shifted and not traits.growth and crept > room / 2
    if has_leaked and _is_near(level, uncrept, room, traits, metric):
        _move_to(level, uncrept, traits, metric, ongoing)


@inlined
def _is_near(level: float, baseline: float, room: float, traits: Fields, metric: Fields) -> bool:
    """Whether `level` is usual for this other `baseline`, and at least twice as near to it as to the present one."""
    return bool(abs(level - baseline) < min(room + traits.wander, abs(level - metric.baseline) / 2))


@inlined
def _move_to(level: float, baseline: float, traits: Fields, metric: Fields, ongoing: Fields) -> None:
    """Adopt another baseline, and end the step and the excursion that led to it."""
    metric.baseline = baseline
    metric.level = baseline + views.clip(level - baseline, traits.wander)
    metric.drift = 0.0
    _forget_step(metric)
    ongoing.rows = 0


@inlined
def has_returned(deviation: float, room: float, metric: Fields) -> bool:
    """Whether a row is back at the level from before an excursion. Once that is sure, the step is forgotten."""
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
    if not is_back:
        share = min(share, 0.0)
    metric.back_evidence = max(metric.back_evidence + share, 0.0)
    if metric.back_evidence >= RETURN_ROWS:
        metric.noise = metric.noise_before
        metric.drift = metric.level - metric.baseline
        _forget_step(metric)
    return bool(is_back)


@inlined
def follow_step(
    level: float, is_off: bool, side: int, since_gap: int, traits: Fields, metric: Fields, rules: Fields
) -> None:
    """Turn an excursion that has lasted into a step, so that a second fault stands out from the new level.

    This also sets `metric.is_shifted`, which holds while the level lies outside its band, however slowly it got there.
    """
    if is_off:
        metric.off_rows += 1
    else:
        metric.off_rows = max(min(metric.off_rows, PATIENCE) - 2, 0)
    if is_off and side and metric.off_rows % PATIENCE == 0:
        _add_to_shift(metric.short_mean, metric)
        views.restart(metric)
    if rules.trust == HISTORY:
        return
    band = traits.band
    if since_gap < SEATING_ROWS:
        band += metric.slack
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
    """Update the level and its slope by Holt's method, with a clipped error. A row that is off teaches nothing.

    Returns the error that the seasons should learn, or 0.
    """
    step = views.clip(residual, rules.error_cap * metric.recent_spread)
    metric.recent_spread += traits.level_gain * (abs(step) - metric.recent_spread)
    metric.recent_spread += LEAST_SPREAD * views.unit_of(traits, metric)
    if metric.shift:
        if not is_back:
            metric.shift += traits.level_gain * step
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
    if traits.growth:  # Any other metric that begins to grow has a leak, which must not be learnt.
        slope_gain = traits.level_gain**2 / 4  # Critical damping: a larger gain would overshoot.
        metric.slope += slope_gain * step / rules.interval
    return step


@inlined
def _add_to_shift(step: float, metric: Fields) -> None:
    """Grow the shift. The noise from before its start is kept, to be restored at its end."""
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
