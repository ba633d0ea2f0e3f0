"""The compiled loop that follows each metric: expect a value, compare it, and learn what is no news."""

import math

import numpy as np

from amiss._utils.arrays import Floats, Singles
from amiss._utils.compiled import inlined, kernel
from amiss.forecast import layout as at
from amiss.forecast.layout import DAY, SPANS, VIEWS
from amiss.streaming import envelope, incidents
from amiss.streaming.envelope import BOUND, CALM_ROWS, PENDING, PENDING_ROWS, RECENT
from amiss.streaming.incidents import EXCESS, PATIENCE, SEVERITY, STATUS
from amiss.streaming.params import PARAMS

WEIGHTS = (PARAMS.value_weight, PARAMS.mean_weight, *[PARAMS.level_weight] * 2, *[PARAMS.ratio_weight] * 2)  # by view
LASTING_SPAN = 24.0  # rows
OFFSET_ROOM = 2.0  # tolerances that the offset may lie from the anchor
ROAM_LAG, ROAM_SECONDS = 1200.0, 6 * 3600.0  # by which a metric that may roam is followed, and to go all the way
WATCHED_FROM = 900.0  # seconds into a job's window. A stream that begins later may have missed the job.


@kernel
def follow(
    values: Floats, seconds: Floats, clock: Floats, memory: Floats, adapt: bool,
    coefficients: Floats, profiles: Singles, jobs: Floats, timing: Floats, views: Floats,
) -> Floats:  # fmt: skip
    """(rows, columns, FOUND) for the next rows of a stream. Advances `memory`, which is (columns, MEMORY).

    Unless `views` is empty it gets every view, as (columns, VIEWS, rows).
    """
    found = np.zeros((len(values), len(coefficients), at.FOUND))
    breadth = math.sqrt(max(1.0, coefficients[:, at.IS_FORECAST].sum()))
    max_block_rows = max(envelope.FULL_BLOCK_ROWS, DAY / timing[at.INTERVAL])
    for j in range(len(coefficients)):
        if not coefficients[j, at.IS_FORECAST]:
            continue
        known, state, season, doubts = coefficients[j], memory[j], profiles[j, at.SEASON], profiles[j, at.DOUBT]
        is_log, pseudocount, tolerance = known[at.IS_LOG] == 1, known[at.PSEUDOCOUNT], known[at.TOLERANCE]
        for row in range(len(values)):
            value, is_dated = values[row, j], not math.isnan(clock[row])
            growth = known[at.SLOPE] * (seconds[row] - timing[at.REFERENCE]) if is_dated else 0.0
            level = known[at.BASE] + growth + state[at.ANCHOR]
            expected = level + seasonal(season, clock[row], timing[at.PHASE])
            if not math.isfinite(value):
                found[row, j, at.EXPECTED] = _in_units(expected + state[at.OFFSET], is_log, pseudocount)
                continue
            scaled = math.log(max(value + pseudocount, pseudocount / 2)) if is_log else value
            doubt = seasonal(doubts, clock[row], timing[at.PHASE])
            expected += _clip(scaled - expected, min(doubt, 0.0), max(doubt, 0.0))
            job = _job(scaled - expected - state[at.OFFSET] - state[at.REGIME], clock[row], jobs, known, state)
            accepted = _clip(scaled - expected - job, known[at.ACCEPTED_LOW], known[at.ACCEPTED_HIGH])
            expected, level = expected + job + accepted, level + job + accepted
            if adapt:
                elapsed = abs(seconds[row] - state[at.LAST_TIME]) if is_dated else timing[at.INTERVAL]
                _allow_for_time(scaled - expected, elapsed, known, state)
            state[at.LAST_TIME], residual = seconds[row], scaled - expected - state[at.OFFSET]

            level += state[at.OFFSET] if known[at.ROAM] else 0.0
            has_returned = _has_returned(residual, known, state)
            _advance_views(value, residual - state[at.REGIME], scaled - level, has_returned, known, state)
            for view in range(VIEWS if len(views) else 0):
                views[j, view, row] = state[view]
            severity, excess = _compare(known, state)
            status = _status(severity, breadth, known, state)

            usual = max(known[at.USUAL_HIGH], -known[at.USUAL_LOW], tolerance, known[at.MIN_WIDTH])
            beyond_usual = residual - _clip(residual, known[at.USUAL_LOW], known[at.USUAL_HIGH])
            small_step = _clip(beyond_usual, -tolerance, tolerance) if adapt else 0.0
            explained = growth + job + state[at.ANCHOR] + state[at.OFFSET] + small_step
            found[row, j, SEVERITY], found[row, j, EXCESS], found[row, j, STATUS] = severity, excess, status
            found[row, j, at.EXPECTED] = _in_units(expected + state[at.OFFSET], is_log, pseudocount)
            found[row, j, at.DISTANCE] = abs(residual) / usual
            found[row, j, at.EXPLAINED] = -(value + pseudocount) * _relative(-explained, True) if is_log else explained
            if adapt:
                found[row, j, at.IS_FAULT] = severity > PARAMS.fault_severity or status >= incidents.AWAY
                found[row, j, at.HAS_RETURNED] = has_returned
                _follow_level(
                    residual, status, abs(seconds[row] - timing[at.REFERENCE]), timing[at.INTERVAL], known, state
                )
                _learn(residual, status, max_block_rows, known, state)
    return found


@inlined
def seasonal(profile: Singles, clock: float, phase: float) -> float:
    """A weekly profile's value at a local time, between those of its slots. 1 January 1970 was a Thursday."""
    if not len(profile) or math.isnan(clock):
        return 0.0
    place = (clock + 3 * DAY) / (7 * DAY) * len(profile) - phase
    slot = math.floor(place)
    this, following = profile[slot % len(profile)], profile[(slot + 1) % len(profile)]
    return float(this + (place - slot) * (following - this))


@inlined
def _job(residual: float, clock: float, jobs: Floats, known: Floats, state: Floats) -> float:
    """The part of a residual that a scheduled job explains; or the job's height, if it is overdue."""
    explained, now = 0.0, float(at.NO_JOB)
    for job in range(int(known[at.FIRST_JOB]), int(known[at.LAST_JOB])):
        opens, height, most = jobs[job, at.OPENS], jobs[job, at.HEIGHT], jobs[job, at.MAX_HEIGHT]
        since = (clock - opens) % DAY
        if (
            since <= jobs[job, at.CLOSES] - opens
            and int(jobs[job, at.WEEKDAYS]) >> int((clock - since) // DAY + 3) % 7 & 1
        ):
            is_due, now = since >= jobs[job, at.DUE] - opens, state[at.JOB_STATE]
            if residual / height > 0.4 or (now == at.NO_JOB and (is_due or since > WATCHED_FROM)):
                now = at.HAS_RUN
            now = max(now, at.AWAITED)
            explained = height if now == at.AWAITED and is_due else _clip(residual / most, 0.0, 1.0) * most
            break
    state[at.JOB_STATE] = now
    return explained


@inlined
def _allow_for_time(residual: float, elapsed: float, known: Floats, state: Floats) -> None:
    """Time earns an allowance for creep. A stream's first row sets its offset, and may use all of that at once."""
    state[at.ALLOWANCE] = state[at.ALLOWANCE] * (1 - 1 / PARAMS.level_rows) + known[at.CREEP] * elapsed
    if not state[at.SEEN]:
        low, high, room = known[at.USUAL_LOW], known[at.USUAL_HIGH], OFFSET_ROOM * known[at.TOLERANCE]
        roamed = _clip(residual, low, high) if known[at.ROAM] else 0.0
        offset = _clip(residual - roamed, -room, room)
        rest = residual - roamed - offset
        crept = _clip(rest - _clip(rest, low, high), -state[at.ALLOWANCE], state[at.ALLOWANCE])
        state[at.OFFSET] = roamed + offset + crept


@inlined
def _has_returned(residual: float, known: Floats, state: Floats) -> bool:
    """Whether this row ends an excursion: it is usual, and far nearer to what is expected than the rows before it."""
    is_log, regime, mean, lasting = known[at.IS_LOG] == 1, state[at.REGIME], state[at.MEAN], state[at.LASTING]
    if not regime and state[at.CALM_RUN] and not state[at.AWAY_RUN]:
        return False
    lately = _relative(regime, is_log) if regime else lasting if abs(lasting) > abs(mean) else mean
    room = known[at.TOLERANCE]
    is_usual = residual <= known[at.USUAL_HIGH] + room if lately > 0 else residual >= known[at.USUAL_LOW] - room
    if is_usual and _relative(residual, is_log) / lately < (0.5 if regime else 0.25):
        state[at.REGIME] = 0
        return True
    return False


@inlined
def _advance_views(value: float, residual: float, level: float, restarts: bool, known: Floats, state: Floats) -> None:
    """After an excursion the means restart, or they would outlast it."""
    is_log, pseudocount, ratio = known[at.IS_LOG] == 1, known[at.PSEUDOCOUNT], residual
    if pseudocount and not is_log:
        ratio = math.log(
            max(value + pseudocount, pseudocount / 2) / max(value - residual + pseudocount, pseudocount / 2)
        )
    residual, level = _relative(residual, is_log), _relative(level, is_log)
    if restarts:
        _restart_means(state)
        state[at.LEVEL] = state[at.SLOW_LEVEL] = level
    for view in range(VIEWS):
        latest = residual if view < at.LEVEL else level if view < at.RATIO else ratio
        state[view] = latest if SPANS[view] == 1 else state[view] + (latest - state[view]) * 2 / (SPANS[view] + 1)
    state[at.LASTING] += (residual - state[at.LASTING]) * 2 / (LASTING_SPAN + 1)


@inlined
def _restart_means(state: Floats) -> None:
    state[at.MEAN] = state[at.MEAN_RATIO] = state[at.LASTING] = 0


@inlined
def _compare(known: Floats, state: Floats) -> tuple[float, float]:
    """The views' severity, and their largest excess. Each leaves a value pending for its envelopes."""
    severity = largest = 0.0
    for view in range(VIEWS):
        own, unit = state[view], known[at.RATIO_UNIT] if view >= at.RATIO else 1.0
        upper = at.ENVELOPES + 2 * view * envelope.SIZE
        lower, tolerance = upper + envelope.SIZE, unit * known[at.TOLERANCE]
        high = max(state[upper + BOUND] + state[upper + RECENT], tolerance)
        low = max(state[lower + BOUND] + state[lower + RECENT], tolerance)
        width = max(high + low, unit * known[at.MIN_WIDTH])
        state[upper + PENDING] = max(state[upper + PENDING], min(own, high + PARAMS.learning_step * width))
        state[lower + PENDING] = max(state[lower + PENDING], min(-own, low + PARAMS.learning_step * width))
        if (own > high or own < -low) and own * state[at.VALUE] > 0:  # a mean counts only if the row bears it out
            grain = known[at.RESOLUTION] / SPANS[view] if view < at.RATIO else 0.0
            allowance = PARAMS.young_view * envelope.shortfall(state[at.SCHEDULE :], SPANS[view])
            excess = (max(own - high, -own - low) - grain) / width - allowance
            if WEIGHTS[view]:
                severity, largest = severity + WEIGHTS[view] * envelope.severity_of(excess), max(largest, excess)
    return severity, largest


@inlined
def _status(severity: float, breadth: float, known: Floats, state: Floats) -> int:
    """A lasting change is measured against the fitted range, since the envelopes would follow a slow leak."""
    regime, low, high = state[at.REGIME], known[at.FITTED_LOW], known[at.FITTED_HIGH]
    lasting = _relative(regime, known[at.IS_LOG] == 1) if regime else state[at.LASTING]
    beyond = max(lasting - high, low - lasting) / max(high - low, known[at.MIN_WIDTH])
    is_away = beyond > (0 if regime else PARAMS.away * breadth)
    state[at.CALM_RUN] = 0 if severity else state[at.CALM_RUN] + 1
    state[at.AWAY_RUN] = min(state[at.AWAY_RUN] + 1, PATIENCE) if is_away else max(state[at.AWAY_RUN] - 2, 0)
    if not is_away:
        return incidents.OFF if severity else incidents.USUAL
    if not regime and state[at.AWAY_RUN] < PATIENCE:
        return incidents.AWAY
    return incidents.DRIFTED if beyond > PARAMS.drifted * breadth else incidents.SHIFTED


@inlined
def _follow_level(residual: float, status: int, age: float, interval: float, known: Floats, state: Floats) -> None:
    """The expected value follows usual rows alone, and only so far and so fast. It never moves towards a fault."""
    state[at.SEEN] += 1
    if status != incidents.USUAL:
        return
    roam, rows = known[at.ROAM], PARAMS.level_rows
    if roam:
        rows = _clip(ROAM_LAG / interval, 2.0, rows)
    allowance = state[at.ALLOWANCE] + roam * rows * interval / ROAM_SECONDS
    room = OFFSET_ROOM * known[at.TOLERANCE] + allowance
    room = max(room, abs(state[at.OFFSET]) if roam else 0.0)
    offset = _clip(state[at.OFFSET] + residual / min(state[at.SEEN] + 10, rows), -room, room)
    creep = _clip(offset, -allowance, allowance) / rows
    limit = roam + known[at.CREEP] * age if roam else np.inf
    state[at.ANCHOR], state[at.OFFSET] = _clip(state[at.ANCHOR] + creep, -limit, limit), offset - creep


@inlined
def _learn(residual: float, status: int, max_block_rows: float, known: Floats, state: Floats) -> None:
    """Take a lasting change for the regime, and teach the envelopes each excursion once it is over."""
    regime = state[at.REGIME]
    if regime:
        state[at.REGIME] = regime + (residual - regime) / PARAMS.level_rows if status > incidents.OFF else 0.0
    elif status >= incidents.SHIFTED:
        state[at.REGIME] = math.log1p(max(state[at.MEAN], 1e-9 - 1)) if known[at.IS_LOG] else state[at.MEAN]
        _restart_means(state)
        for side in range(2 * VIEWS):
            state[at.ENVELOPES + side * envelope.SIZE + PENDING] = -np.inf

    waited = state[at.SCHEDULE + PENDING_ROWS] = state[at.SCHEDULE + PENDING_ROWS] + 1
    is_over = state[at.CALM_RUN] >= CALM_ROWS or waited > 2 * PATIENCE
    if waited >= CALM_ROWS and is_over and (state[at.REGIME] or not state[at.AWAY_RUN]):
        envelopes = state[at.ENVELOPES :].reshape((2 * VIEWS, envelope.SIZE))
        envelope.commit(envelopes, state[at.SCHEDULE : at.ENVELOPES], max_block_rows)


@inlined
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def _relative(residual: float, is_log: bool) -> float:
    """A residual as a share of the expected value, if it is a log ratio; so that a spike is as large as it looks."""
    return math.expm1(min(residual, 50.0)) if is_log else residual


@inlined
def _in_units(scaled: float, is_log: bool, pseudocount: float) -> float:
    return max(0.0, math.exp(min(scaled, 700.0)) - pseudocount) if is_log else scaled
