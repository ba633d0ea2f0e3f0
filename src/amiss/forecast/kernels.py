"""The compiled loop that follows each metric: expect a value, compare it, and learn what is no news.

For one metric, `known` is its row of fitted coefficients, `state` its row of the stream's memory, and `found` what is
made of one value. `layout`, imported as `at`, names the positions in all three.
"""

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
CACHED_ROWS = 64  # that each metric takes in turn
RETURN_ROWS = 3  # end a lasting change. A noisy failure has single rows that look usual.
BLIP_DISTANCE = 2.5  # a lone outlier nearer than this would restart the detector's level, and then linger in it
OFFSET_ROOM = 2.0  # tolerances that the offset may lie from the anchor
ROAM_LAG, ROAM_SECONDS = 1200.0, 6 * 3600.0  # by which a metric that may roam is followed, and to go all the way
WATCHED_FROM = 900.0  # seconds into a job's window. A stream that begins later may have missed the job.


@kernel
def follow(
    values: Floats, seconds: Floats, clock: Floats, memory: Floats, adapt: bool,
    coefficients: Floats, profiles: Singles, jobs: Floats, timing: Floats, views: Floats, judge: bool,
) -> Floats:  # fmt: skip
    """(rows, columns, FOUND) for the next rows of a stream. Advances `memory`, which is (columns, MEMORY).

    Unless `views` is empty it gets each row's views and expected range, as (columns, TRACED, rows).
    Unless it is to `judge` them, it takes all rows for usual, and leaves the envelopes alone.
    """
    found, metrics = np.empty((len(values), len(coefficients), at.FOUND)), 0.0
    for j in range(len(coefficients)):
        metrics += coefficients[j, at.IS_FORECAST]
    breadth = math.sqrt(max(1.0, metrics))
    max_block_rows = max(envelope.FULL_BLOCK_ROWS, DAY / timing[at.INTERVAL])
    for start in range(0, len(values), CACHED_ROWS):
        for j in range(len(coefficients)):
            for row in range(start, min(start + CACHED_ROWS, len(values))):
                own = found[np.uint64(row), j]
                for field in range(at.FOUND):
                    own[field] = np.nan if field == at.STAND_IN else 0.0
                if not coefficients[j, at.IS_FORECAST]:
                    continue
                value, known, state = values[np.uint64(row), j], coefficients[j], memory[j]
                when, rules = (seconds[np.uint64(row)], clock[np.uint64(row)]), (adapt, judge, breadth)
                residual, status = _judge(value, when, rules, profiles[j], jobs, timing, known, state, own)
                if len(views) and math.isfinite(value):
                    for view in range(VIEWS + 1):
                        views[j, view, row] = state[view]
                    low, high = _expected_range(own[at.EXPECTED], known, state)
                    views[j, at.RANGE_LOW, row], views[j, at.RANGE_HIGH, row] = low, high
                if adapt and math.isfinite(value):
                    _follow_level(
                        residual, status, abs(when[0] - timing[at.REFERENCE]), timing[at.INTERVAL], known, state
                    )
                    if judge:
                        _learn(residual, status, max_block_rows, known, state)
                state[at.LAST_AMOUNT], state[at.LAST_EXPECTED] = value, own[at.EXPECTED]
    return found


@inlined
def _judge(
    value: float, when: tuple[float, float], rules: tuple[bool, bool, float], profile: Singles,
    jobs: Floats, timing: Floats, known: Floats, state: Floats, found: Floats,
) -> tuple[float, int]:  # fmt: skip
    """Fill in what is `found` of one value. Returns its residual and its status."""
    (seconds, clock), (adapt, judge, breadth) = when, rules
    is_log, pseudocount, tolerance = known[at.IS_LOG] == 1, known[at.PSEUDOCOUNT], known[at.TOLERANCE]
    growth = 0.0 if math.isnan(clock) else known[at.SLOPE] * (seconds - timing[at.REFERENCE])
    level, (season, doubt) = known[at.BASE] + growth + state[at.ANCHOR], _seasonal(profile, clock, timing[at.PHASE])
    expected = level + season
    if not math.isfinite(value):
        found[at.EXPECTED] = _in_units(expected + state[at.OFFSET], is_log, pseudocount)
        return 0.0, incidents.USUAL
    scaled = math.log(max(value + pseudocount, pseudocount / 2)) if is_log else value
    expected += _clip(scaled - expected, min(doubt, 0.0), max(doubt, 0.0))
    job = _job(scaled - expected - state[at.OFFSET] - state[at.REGIME], clock, jobs, known, state)
    accepted = _clip(scaled - expected - job, known[at.ACCEPTED_LOW], known[at.ACCEPTED_HIGH])
    expected, level = expected + job + accepted, level + job + accepted
    if adapt:
        elapsed = timing[at.INTERVAL] if math.isnan(clock) else abs(seconds - state[at.LAST_TIME])
        _allow_for_time(scaled - expected, elapsed, known, state)
    state[at.LAST_TIME], residual = seconds, scaled - expected - state[at.OFFSET]

    level = scaled - level - (state[at.OFFSET] if known[at.ROAM] else 0.0)
    relative, ratio = _relative(residual, is_log), _ratio(value, residual, known)
    has_returned = _has_returned(residual, relative, ratio, known, state)
    state[at.LASTING] += (relative - state[at.LASTING]) * (2 / (LASTING_SPAN + 1))
    state[at.LASTING_RATIO] += (ratio - state[at.LASTING_RATIO]) * (2 / (LASTING_SPAN + 1))
    regime, before = 0.0 if has_returned else state[at.REGIME], state[at.VALUE]
    if regime:
        relative, ratio = _relative(residual - regime, is_log), _ratio(value, residual - regime, known)
    _advance_views(relative, _relative(level - regime, is_log), ratio, has_returned, state)
    severity, excess = _compare(known, state) if judge else (0.0, 0.0)
    state[at.CALM_RUN] = 0 if severity else state[at.CALM_RUN] + 1
    status = incidents.OFF if severity else incidents.USUAL
    if judge and not has_returned:
        status = max(status, _lasting_status(breadth, known, state))

    usual = max(known[at.USUAL_HIGH], -known[at.USUAL_LOW], tolerance, known[at.MIN_WIDTH])
    beyond_usual = residual - _clip(residual, known[at.USUAL_LOW], known[at.USUAL_HIGH])
    small_step = _clip(beyond_usual, -tolerance, tolerance) if adapt else 0.0
    explained = growth + job + state[at.ANCHOR] + state[at.OFFSET] + small_step
    found[SEVERITY], found[EXCESS], found[STATUS] = severity, excess, status
    found[at.EXPECTED] = _in_units(expected + state[at.OFFSET], is_log, pseudocount)
    found[at.DISTANCE] = max(abs(residual) / usual, 1e-9)
    found[at.EXPLAINED] = -(value + pseudocount) * _relative(-explained, True) if is_log else explained
    if adapt:
        is_blip = usual < abs(residual) < BLIP_DISTANCE * usual and abs(state[at.VALUE]) > 2 * abs(before)
        if is_blip or severity > PARAMS.fault_severity or status >= incidents.AWAY:
            found[at.STAND_IN] = _in_units(expected + state[at.OFFSET] - explained, is_log, pseudocount)
        found[at.HAS_RETURNED] = has_returned
    return residual, status


@kernel
def latest_ranges(coefficients: Floats, memory: Floats) -> Floats:
    """(columns, 4): the last row's amount, what was expected, and the low and high of its envelope; or NaN."""
    ranges = np.full((len(coefficients), 4), np.nan)
    for j in range(len(coefficients)):
        known, state = coefficients[j], memory[j]
        if known[at.IS_FORECAST] and state[at.SEEN]:
            low, high = _expected_range(state[at.LAST_EXPECTED], known, state)
            for place, amount in enumerate((state[at.LAST_AMOUNT], state[at.LAST_EXPECTED], low, high)):
                ranges[j, place] = amount
    return ranges


@inlined
def _expected_range(expected: float, known: Floats, state: Floats) -> tuple[float, float]:
    """The low and high edges of a value's envelope, in the user's units."""
    high, low = _bounds(at.VALUE, known[at.TOLERANCE], state)
    unit = expected + known[at.PSEUDOCOUNT] if known[at.IS_LOG] else 1.0
    return max(expected - unit * low, 0.0 if known[at.PSEUDOCOUNT] else -np.inf), expected + unit * high


@inlined
def _seasonal(profile: Singles, clock: float, phase: float) -> tuple[float, float]:
    """The season and the doubt at a local time, between those of the slots. 1 January 1970 was a Thursday."""
    slots = profile.shape[1]
    if not slots or math.isnan(clock):
        return 0.0, 0.0
    place = (clock + 3 * DAY) / (7 * DAY) * slots - phase
    this, share = math.floor(place) % slots, place - math.floor(place)
    following = this + 1 if this + 1 < slots else 0
    season = profile[at.SEASON, this] + share * (profile[at.SEASON, following] - profile[at.SEASON, this])
    return season, profile[at.DOUBT, this] + share * (profile[at.DOUBT, following] - profile[at.DOUBT, this])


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
    """Time earns an allowance for creep. A stream's first row sets its offset, and may use all of that at once.

    If that row was itself off, one of the next takes the offset back.
    """
    state[at.ALLOWANCE] = state[at.ALLOWANCE] * (1 - 1 / PARAMS.level_rows) + known[at.CREEP] * elapsed
    if state[at.SEEN] < PATIENCE:
        low, high, room = known[at.USUAL_LOW], known[at.USUAL_HIGH], OFFSET_ROOM * known[at.TOLERANCE]
        roamed = _clip(residual, low, high) if known[at.ROAM] else 0.0
        offset = _clip(residual - roamed, -room, room)
        rest = residual - roamed - offset
        crept = _clip(rest - _clip(rest, low, high), -state[at.ALLOWANCE], state[at.ALLOWANCE])
        is_back = (
            abs(roamed + offset + crept) < abs(state[at.OFFSET]) / 2
            and not low - room <= residual - state[at.OFFSET] <= high + room
        )
        if is_back or not state[at.SEEN]:
            state[at.OFFSET] = roamed + offset + crept


@inlined
def _ratio(value: float, residual: float, known: Floats) -> float:
    """The log ratio of a value to the expected one. A metric that may be negative has just its residual."""
    pseudocount = known[at.PSEUDOCOUNT]
    if known[at.IS_LOG] or not pseudocount:
        return residual
    return math.log(max(value + pseudocount, pseudocount / 2) / max(value - residual + pseudocount, pseudocount / 2))


@inlined
def _has_returned(residual: float, relative: float, ratio: float, known: Floats, state: Floats) -> bool:
    """Whether this row is back from an excursion: usual, and far nearer to what is expected than the rows before.

    Its ratio must say so too, or a dead metric would return at each trough of its cycle.
    """
    regime = state[at.REGIME]
    if not regime and state[at.CALM_RUN] and not state[at.AWAY_RUN]:
        state[at.RETURN_RUN] = 0
        return False
    is_slow = regime != 0 or abs(state[at.LASTING]) > abs(state[at.MEAN])
    lately, room = state[at.LASTING if is_slow else at.MEAN], known[at.TOLERANCE]
    is_usual = residual <= known[at.USUAL_HIGH] + room if lately > 0 else residual >= known[at.USUAL_LOW] - room
    nearness = max(relative / lately, ratio / state[at.LASTING_RATIO] if regime else 0.0)
    has_returned = is_usual and nearness < (0.5 if regime else 0.25)
    state[at.RETURN_RUN] = state[at.RETURN_RUN] + 1 if has_returned else 0
    if state[at.RETURN_RUN] >= RETURN_ROWS:
        state[at.REGIME] = state[at.LASTING] = state[at.LASTING_RATIO] = state[at.AWAY_RUN] = 0
    return bool(has_returned)


@inlined
def _advance_views(residual: float, level: float, ratio: float, restarts: bool, state: Floats) -> None:
    """After an excursion the means restart, or they would outlast it."""
    if restarts:
        state[at.MEAN] = state[at.MEAN_RATIO] = 0
        state[at.LEVEL] = state[at.SLOW_LEVEL] = level
    for view in range(VIEWS):
        latest = residual if view < at.LEVEL else level if view < at.RATIO else ratio
        state[view] = latest if SPANS[view] == 1 else state[view] + (latest - state[view]) * (2 / (SPANS[view] + 1))


@inlined
def _bounds(view: int, tolerance: float, state: Floats) -> tuple[float, float]:
    """How far a view may lie above 0, and how far below."""
    upper = at.ENVELOPES + 2 * view * envelope.SIZE
    lower = upper + envelope.SIZE
    high, low = state[upper + BOUND] + state[upper + RECENT], state[lower + BOUND] + state[lower + RECENT]
    return max(high, tolerance), max(low, tolerance)


@inlined
def _compare(known: Floats, state: Floats) -> tuple[float, float]:
    """The views' severity, and their largest excess. Each leaves a value pending for its envelopes."""
    severity = largest = 0.0
    for view in range(VIEWS):
        own, unit = state[view], known[at.RATIO_UNIT] if view >= at.RATIO else 1.0
        upper = at.ENVELOPES + 2 * view * envelope.SIZE
        lower, (high, low) = upper + envelope.SIZE, _bounds(view, unit * known[at.TOLERANCE], state)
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
def _lasting_status(breadth: float, known: Floats, state: Floats) -> int:
    """A lasting change is measured against the fitted ranges, since the envelopes would follow a slow leak."""
    regime, least = state[at.REGIME], known[at.MIN_WIDTH]
    by_value = _beyond(state[at.LASTING], known[at.FITTED_LOW], known[at.FITTED_HIGH], least)
    by_ratio = _beyond(
        state[at.LASTING_RATIO], known[at.LASTING_LOW], known[at.LASTING_HIGH], least * known[at.RATIO_UNIT]
    )
    beyond = max(by_value, by_ratio * PARAMS.lasting_ratio)
    is_away = beyond > PARAMS.away * breadth * (0.5 if regime else 1)
    state[at.AWAY_RUN] = state[at.AWAY_RUN] + 1 if is_away else max(min(state[at.AWAY_RUN], PATIENCE) - 2, 0)
    if not is_away:
        return incidents.USUAL
    if not regime and state[at.AWAY_RUN] < PATIENCE:
        return incidents.AWAY
    is_far = beyond > PARAMS.drifted * breadth or state[at.AWAY_RUN] > PARAMS.long_away * breadth
    return incidents.DRIFTED if is_far else incidents.SHIFTED


@inlined
def _beyond(value: float, low: float, high: float, min_width: float) -> float:
    return max(value - high, low - value) / max(high - low, min_width)


@inlined
def _follow_level(residual: float, status: int, age: float, interval: float, known: Floats, state: Floats) -> None:
    """The expected value follows usual rows alone, and only so far and so fast. It never moves towards a fault."""
    state[at.SEEN] += 1
    if status != incidents.USUAL or state[at.AWAY_RUN]:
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
    """Take a lasting change for the regime, and teach the envelopes each excursion once it is over.

    They learn nothing of a lasting change, or it would become a habit.
    """
    regime = state[at.REGIME]
    if regime and not state[at.RETURN_RUN]:
        state[at.REGIME] = regime + (residual - regime) / PARAMS.level_rows if status > incidents.OFF else 0.0
    elif status >= incidents.SHIFTED:
        state[at.REGIME] = math.log1p(max(state[at.MEAN], 1e-9 - 1)) if known[at.IS_LOG] else state[at.MEAN]
        state[at.MEAN] = state[at.MEAN_RATIO] = state[at.LEVEL] = state[at.SLOW_LEVEL] = 0
    if regime or state[at.REGIME]:
        state[at.SCHEDULE + PENDING_ROWS] = 0
        for side in range(2 * VIEWS):
            state[at.ENVELOPES + side * envelope.SIZE + PENDING] = -np.inf

    waited = state[at.SCHEDULE + PENDING_ROWS] = state[at.SCHEDULE + PENDING_ROWS] + 1
    is_over = state[at.CALM_RUN] >= CALM_ROWS or waited > 2 * PATIENCE
    if waited >= CALM_ROWS and is_over and not state[at.AWAY_RUN]:
        envelope.commit(state[at.ENVELOPES :], state[at.SCHEDULE : at.ENVELOPES], max_block_rows)


@inlined
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def _relative(residual: float, is_log: bool) -> float:
    """A residual as a share of the expected value, if it is a log ratio; so that a spike is as large as it looks."""
    return math.exp(min(residual, 50.0)) - 1 if is_log else residual  # `expm1` takes thrice as long


@inlined
def _in_units(scaled: float, is_log: bool, pseudocount: float) -> float:
    return max(0.0, math.exp(min(scaled, 700.0)) - pseudocount) if is_log else scaled
