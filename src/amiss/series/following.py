"""The loop that follows a group's metrics. For each value: expect it, judge it, and learn what is no news.

Fitting is this same loop, run over the history. `docs/methods/forecast.md` explains it.
"""

import math

import numpy as np

from amiss.core.arrays import Fields, Floats, Records, Singles
from amiss.core.compiled import inlined, kernel
from amiss.series import blocks, evidence, habits, levels, slots, views
from amiss.series.rules import FROZEN, HISTORY
from amiss.series.state import DROP, FALL, RISE

GAP_INTERVALS = 10  # without a row, after which the level may have moved unseen
ROOM_SPREADS = 3.0  # the least room for a usual value
FIRST_BLOCKS = 4  # before which nothing is judged
MISSED_JOB = 2.0  # the score of a job that has not run


@kernel
def follow(
    values: Floats, seconds: Floats, clock: Floats, effects: Records, traits: Records, accepted: Records,
    all_rules: Records, groups: Records, group_peaks: Records, metrics: Records, all_peaks: Records, ongoing: Records,
    excursions: Records, daily: Singles, weekly: Singles,
) -> tuple[Records, Floats]:  # fmt: skip
    """The evidence of a stream's next (rows, metrics), and the group's unrest at each row.

    `effects` are those of the `terms`, or empty. The arrays from `groups` on are those of a `ForecastState`.
    """
    rules = all_rules[0]
    group = groups[0]
    found = np.empty(values.shape, evidence.EVIDENCE)
    unrest = np.empty(len(values))
    for row in range(len(values)):
        elapsed = _advance_time(group, seconds[row], clock[row], rules)
        slot, week_slot, offset = slots.place_in_week(clock[row], daily.shape[1], rules)
        moment = group.now if math.isnan(clock[row]) else clock[row]
        for j in range(len(metrics)):
            metric = metrics[j]
            out = found[row, j]
            if not traits[j].is_forecast:
                _leave_unjudged(out)
                continue
            levels.advance_baseline(metric, traits[j], elapsed, group.since_gap, rules)
            season = slots.season_at(daily[j], weekly[j], slot, week_slot, offset)
            stretch = levels.stretch_of(traits[j], metric)
            pivot = metric.baseline - metric.home
            value = values[row, j]
            factor = 1.0
            spread = 1.0
            added = 0.0
            if len(effects):
                factor = effects[row, j].factor
                ordinary = pivot + (metric.level + metric.shift + season - pivot) * stretch
                added = _added(value / factor, ordinary, effects[row, j])
                value /= factor
                spread = effects[row, j].spread
                if spread != 1:
                    value = ordinary + added + (value - ordinary - added) / spread
                season += added / stretch
            if stretch != 1:
                value = pivot + (value - pivot) / stretch
            step = _judge(
                value, season, added / stretch, moment, not math.isnan(clock[row]), group, traits[j], metric,
                all_peaks[j], ongoing[j], excursions[j], accepted[j], rules, out,
            )  # fmt: skip
            if stretch != 1 or len(effects):
                _restore_scale(values[row, j], value - added / stretch, pivot, stretch, factor, out)
                out.room *= spread
            _keep_as_last(values[row, j], traits[j], metric, out)
            if step and rules.trust > FROZEN and week_slot >= 0:
                slots.learn(daily[j], weekly[j], slot, week_slot, step, rules)
        unrest[row] = blocks.weigh_together(found[row], group, group_peaks[0], rules)
        if rules.trust > FROZEN and group.rows % rules.rows_per_block == 0:
            blocks.end(group.rows // rules.rows_per_block, traits, metrics, all_peaks, group_peaks[0], rules)
    return found, unrest


@inlined
def _advance_time(group: Fields, seconds: float, clock: float, rules: Fields) -> float:
    """The seconds since the last row. Rows without dates are one interval apart."""
    elapsed = rules.interval if math.isnan(clock) else seconds - group.now
    group.now += elapsed
    group.rows += rules.trust > FROZEN  # or its habits would age, with no new ones to follow
    group.since_gap = 0 if abs(elapsed) > GAP_INTERVALS * rules.interval else group.since_gap + 1
    return float(elapsed)


@inlined
def _added(value: float, ordinary: float, effect: Fields) -> float:
    """What the terms add to an ordinary value. Where they allow a range, it is what comes nearest to the `value`."""
    low = effect.low + effect.low_share * max(ordinary, 0.0)
    if not math.isfinite(value):
        return float(low + effect.high) / 2
    return float(min(max(value - ordinary, low), effect.high))


@inlined
def _restore_scale(measured: float, ordinary: float, pivot: float, stretch: float, factor: float, out: Fields) -> None:
    """Put the evidence in the user's terms. `ordinary` is the value without its stretch and its terms."""
    out.expected = factor * (pivot + (out.expected - pivot) * stretch)
    out.explained += measured - ordinary if math.isfinite(measured) else 0.0
    out.room *= factor * stretch


@inlined
def _keep_as_last(measured: float, traits: Fields, metric: Fields, out: Fields) -> None:
    if traits.is_amount:
        out.expected = max(out.expected, 0.0)
    metric.value = measured
    metric.expected = out.expected
    metric.room = out.room


@inlined
def _leave_unjudged(out: Fields) -> None:
    out.expected = math.nan
    out.explained = 0.0
    out.room = math.nan
    out.score = evidence.NO_SCORE
    out.status = evidence.UNJUDGED


@inlined
def _judge(
    value: float, season: float, added: float, clock: float, is_dated: bool, group: Fields, traits: Fields,
    metric: Fields, own_peaks: Records, ongoing: Fields, past: Records, accepted: Records, rules: Fields, out: Fields,
) -> float:  # fmt: skip
    """Fill in the evidence of one value, and learn from it. Returns the step that the seasons should learn, or 0."""
    if not math.isfinite(value):
        room = _room(1.0, traits, metric, own_peaks)
        _report(season, room, evidence.NO_SCORE, evidence.USUAL, traits, metric, rules, out)
        return 0.0
    value = views.clip(value, views.LARGEST)
    room = _room(value - season - metric.level, traits, metric, own_peaks)
    if group.since_gap < levels.SEATING_ROWS:
        levels.seat_after_gap(value - season, room, traits, metric)
    if abs(value - season - metric.level - metric.shift) > room or metric.is_shifted:
        levels.move_to_normal_level(value - season, room, traits, metric, ongoing)
    deviation = value - season - metric.level
    is_back = levels.has_returned(deviation, room, metric)
    residual = deviation if is_back else deviation - metric.shift
    surprise = residual - metric.fast

    metric.seen += 1
    # An excursion counts in one block alone, so that a fault cannot make itself usual.
    is_learnt = rules.trust > FROZEN and metric.off_rows <= (group.rows - 1) % rules.rows_per_block
    is_learnt = is_learnt and not (ongoing.rows > 0 and ongoing.is_scheduled)
    peaks_before = own_peaks[RISE].current, own_peaks[DROP].current, own_peaks[FALL].current
    score, side = views.score(value, added, residual, is_learnt, traits, metric, own_peaks, rules)
    if metric.seen < FIRST_BLOCKS * rules.rows_per_block:
        score = evidence.NO_SCORE
    is_like_fault = score > rules.off and side * deviation > 0 and habits.is_like_fault(deviation, traits, metric)
    is_known_fault = is_like_fault or habits.is_like_missed_fault(residual, traits, metric)
    if is_known_fault and score <= rules.off:
        side = 1 if residual > 0 else -1
    is_off = score > rules.off or is_known_fault
    # Where a row is a whole day, a few odd ones a year would fill so many blocks as to become usual.
    if is_known_fault or (is_off and rules.is_coarse and rules.trust < HISTORY):
        _put_back(own_peaks, peaks_before)
    levels.follow_step(value - season, is_off, side, group.since_gap, traits, metric, rules)

    status = evidence.SHIFTED if metric.is_shifted else evidence.OFF if is_off else evidence.USUAL
    if is_off or (metric.is_shifted and ongoing.rows > 0):
        habits.extend(ongoing, deviation, side, clock, group, metric)
        by_precedent = habits.status_of(ongoing, past, accepted, is_dated, traits, metric, rules)
        is_overruled = by_precedent == evidence.OFF or (by_precedent == evidence.HABIT and is_like_fault)
        if is_known_fault and is_overruled and not metric.is_shifted:
            status = evidence.KNOWN_FAULT
        elif by_precedent != evidence.OFF:
            status = by_precedent
            score = 0.0
        if ongoing.is_scheduled:  # a job's height is usual at its hour alone
            _put_back(own_peaks, (peaks_before[0], peaks_before[1], own_peaks[FALL].current))
    elif ongoing.rows > 0:
        habits.let_end(ongoing, past, clock, is_dated, group, traits, metric, rules)
    if is_back and status == evidence.USUAL:
        status = evidence.RETURNED
    missing = habits.missing_job(traits, metric, deviation, past, clock, group, rules) if is_dated else 0.0
    if missing and status < evidence.OFF:
        status = evidence.OFF
        score = MISSED_JOB
    _report(season + missing, room, score, status, traits, metric, rules, out)

    is_excused = evidence.PLANNED <= status <= evidence.HABIT
    if not is_excused and (rules.trust > FROZEN or metric.shift):
        _learn_noise(residual, surprise, traits, metric, rules)
    return levels.learn(residual, is_off, is_back, traits, metric, rules)


@inlined
def _put_back(own_peaks: Records, before: tuple[float, float, float]) -> None:
    """Take the row in hand out of its block's peaks."""
    own_peaks[RISE].current, own_peaks[DROP].current, own_peaks[FALL].current = before


@inlined
def _room(deviation: float, traits: Fields, metric: Fields, own_peaks: Records) -> float:
    """How far a usual value may lie from the expected one, on the side of this deviation."""
    noise = metric.noise_before if metric.shift else metric.noise  # a failure does not widen it
    usual_peak = own_peaks[RISE if deviation > 0 else DROP].usual * noise
    return float(max(ROOM_SPREADS * metric.spread, usual_peak) + traits.resolution + traits.tolerance)


@inlined
def _report(
    season: float, room: float, score: float, status: int, traits: Fields, metric: Fields, rules: Fields, out: Fields
) -> None:
    """What is expected never follows a shift, nor a leak."""
    level = metric.level + (0.0 if metric.is_shifted else metric.shift)
    strayed = level - metric.baseline
    out.expected = metric.baseline + season + (views.clip(strayed, traits.wander) if metric.is_shifted else strayed)
    moved = metric.baseline - metric.home - traits.fitted_level
    if rules.trust > FROZEN and not metric.is_shifted:
        moved += views.clip(_beyond(strayed, traits.wander) if traits.growth else strayed, traits.band)
    out.explained = moved if traits.growth else _beyond(moved, traits.fitted_range)
    out.room = room
    out.score = score
    out.status = status


@inlined
def _beyond(value: float, limit: float) -> float:
    return value - views.clip(value, limit)


@inlined
def _learn_noise(residual: float, surprise: float, traits: Fields, metric: Fields, rules: Fields) -> None:
    """Each row counts for at most `error_cap` times the mean. After a step, the noise is learnt anew."""
    gain = max(rules.slow_gain, 1 / (metric.seen + 10))
    noise = min(abs(surprise), rules.error_cap * metric.noise + traits.resolution)
    metric.noise += (traits.level_gain if metric.shift else gain) * (noise - metric.noise)
    if not metric.is_shifted:
        spread = min(abs(residual), rules.error_cap * metric.spread + traits.resolution)
        metric.spread += gain * (spread - metric.spread)
