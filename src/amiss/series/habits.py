"""Excuses an excursion that a metric makes routinely, and notices a scheduled job that does not run.

An earlier excursion is a *precedent* of the present one if it was on the same side, and about as large and as long.
"""

import math

from amiss.core.arrays import Fields, Records
from amiss.core.compiled import inlined
from amiss.series import levels
from amiss.series.evidence import HABIT, OFF, PLANNED
from amiss.series.rules import ACCEPTED, FROZEN
from amiss.series.time import DAY, HOUR, MONTH, WEEK

CALM_ROWS = 5  # More usual rows than this end an excursion.
LONGEST_BRIEF = 2 * HOUR  # A longer excursion may be a failure that shows only by day, so it is no habit by itself.
PRECEDENTS = 3  # So many make a habit. One or two may have been faults.
DAILY_PRECEDENTS = 2  # So many are enough at one time of day, or on one day of the month, which chance seldom gives.
SPARE_ROWS = 2  # An excursion may outlast its precedent by so many rows, beyond `Tuning.habit_room`.
ON_TIME = 1000.0  # Excursions that begin within so many seconds of one time of day count as recurring.

# How far back precedents count. Each span has a margin, for an excursion that comes a little late.
DAILY_MEMORY = WEEK + DAY / 2
WEEKLY_MEMORY = 4.5 * WEEK
MONTHLY_MEMORY = 3.5  # In months.
BLIP_MEMORY = 2 * WEEK
MONTH_LEEWAY = 2.6 * DAY  # Months differ from their mean length by up to this.

BLIP_ROWS = 4  # An excursion of up to so many rows is a blip.
MANY_METRICS = 6  # In a group of so many metrics, which share one budget, one blip fewer makes a habit.
JOB_RUNS = 5  # A job that ran at one time on so many days of a week is missed when it does not run.
JOB_SHARE = 0.4  # This share of its usual size shows that a job has run.
LIKE_ACCEPTED = 1.5  # An accepted excursion excuses those that are smaller by up to this factor.
LIKE_FAULT = 1.25  # A change within this factor of a known fault counts as that fault.


@inlined
def is_like_fault(change: float, traits: Fields, metric: Fields) -> bool:
    """Whether a change from the expected value is like one that is known to be a fault. That is never a habit."""
    for fault in traits.faults:
        if not fault:
            break
        if 1 / LIKE_FAULT <= change * levels.stretch_of(traits, metric) / fault <= LIKE_FAULT:
            return True
    return False


@inlined
def is_like_missed_fault(change: float, traits: Fields, metric: Fields) -> bool:
    """Whether a row, or the running mean up to it, has reached the size of a fault that once opened no incident."""
    place = 0 if change > 0 else 1
    least_spike = traits.least_spikes[place]
    least_mean = traits.least_means[place]
    if not (least_spike or least_mean):
        return False
    stretch = math.copysign(levels.stretch_of(traits, metric), change)
    return bool(0 < least_spike <= change * stretch or 0 < least_mean <= metric.short_mean * stretch)


@inlined
def extend(ongoing: Fields, deviation: float, side: int, clock: float, group: Fields, metric: Fields) -> None:
    """Add a row to the metric's excursion, or begin one."""
    was_off = ongoing.rows > 0 and metric.calm_rows == 0
    others_off = group.metrics_off - was_off
    if ongoing.rows == 0:
        ongoing.began = clock
        ongoing.first_row = group.rows
        ongoing.side = side
        ongoing.height = 0.0
        ongoing.had_company = False
        ongoing.is_scheduled = False
        metric.calm_rows = 0
    ongoing.rows += metric.calm_rows + 1
    metric.calm_rows = 0
    if ongoing.side:
        ongoing.height = max(ongoing.height, abs(deviation))
    if others_off > 0:
        ongoing.had_company = True


@inlined
def count_calm_row(
    ongoing: Fields, past: Records, clock: float, is_dated: bool, group: Fields, traits: Fields, metric: Fields,
    rules: Fields,
) -> None:  # fmt: skip
    """Count a usual row after an excursion. Enough of them end it, and it may then be a precedent for the next."""
    metric.calm_rows += 1
    if metric.calm_rows <= CALM_ROWS:
        return
    is_brief = ongoing.rows * rules.interval <= max(LONGEST_BRIEF, rules.interval)
    if rules.trust >= ACCEPTED or (rules.trust > FROZEN and is_brief):
        _remember(ongoing, past)
        if is_dated:
            _await_next_job(traits, metric, past, clock, group.rows, rules)
    ongoing.rows = 0


@inlined
def status_of(
    ongoing: Fields, past: Records, accepted: Records, is_dated: bool, traits: Fields, metric: Fields, rules: Fields
) -> int:
    """Return `PLANNED` or `HABIT` if the excursion has enough precedents so far, and otherwise `OFF`.

    It takes several: at this time of day, week or month, as a batch has; or beside other metrics, as a deploy has; or
    among the many blips of a spiky metric.
    """
    has_time_of_day = is_dated and rules.interval < DAY / 2
    daily = 0
    weekly = 0
    monthly = 0
    together = 0
    recent = 0
    blips = 0
    for other in past:
        age = (ongoing.first_row - other.first_row) * rules.interval
        is_recent = age < BLIP_MEMORY
        blips += is_recent and other.side == ongoing.side and 0 < other.rows <= BLIP_ROWS
        if _is_precedent(other, ongoing, rules) and not is_like_fault(other.side * other.height, traits, metric):
            daily += has_time_of_day and age < DAILY_MEMORY and _recurs(ongoing, other, DAY, rules)
            weekly += is_dated and age < WEEKLY_MEMORY and _recurs(ongoing, other, WEEK, rules)
            monthly += has_time_of_day and _recurs_monthly(ongoing, other, rules)
            together += other.had_company and not other.is_scheduled  # A job excuses nothing at another hour.
            recent += is_recent
    if daily >= DAILY_PRECEDENTS or weekly >= PRECEDENTS or monthly >= DAILY_PRECEDENTS:
        ongoing.is_scheduled = True
        return PLANNED
    if _is_accepted(ongoing, accepted, rules):
        return PLANNED
    # The metrics of a group share its budget, so each needs fewer blips to count as spiky.
    is_spiky = blips >= rules.spiky_blips / math.sqrt(rules.metrics)
    precedents_needed = PRECEDENTS - (rules.metrics >= MANY_METRICS)
    is_usual_blip = is_spiky and ongoing.rows <= BLIP_ROWS and recent >= precedents_needed
    return HABIT if is_usual_blip or together >= PRECEDENTS else OFF


@inlined
def _is_accepted(ongoing: Fields, accepted: Records, rules: Fields) -> bool:
    """Whether `update` has accepted a similar excursion.

    That excuses those of about its size, and not everything milder. A long one does so at its own hour alone.
    """
    for other in accepted:
        if _is_precedent(other, ongoing, rules):
            is_brief = other.rows * rules.interval <= LONGEST_BRIEF
            share = 1.0 if is_brief else ongoing.rows / other.rows  # a long one may have built up, as a leak does
            is_alike = LIKE_ACCEPTED * ongoing.height >= share * other.height
            is_at_its_hour = abs(_lateness(ongoing, other, DAY)) <= other.rows * rules.interval / 4
            if is_alike and (is_brief or is_at_its_hour):
                return True
    return False


@inlined
def _is_precedent(other: Fields, ongoing: Fields, rules: Fields) -> bool:
    """Whether `other` was on the same side, and nearly as large and as long as `ongoing` is so far."""
    if other.rows == 0 or other.side != ongoing.side:
        return False
    is_no_larger = ongoing.height <= rules.habit_room * other.height
    is_no_longer = ongoing.rows <= rules.habit_room * other.rows + SPARE_ROWS
    return bool(is_no_larger and is_no_longer)


@inlined
def _recurs(ongoing: Fields, other: Fields, period: float, rules: Fields) -> bool:
    """Whether two excursions began at one time of two different days or weeks."""
    return bool(abs(ongoing.began - other.began) > period / 2 and _is_on_time(_lateness(ongoing, other, period), rules))


@inlined
def _recurs_monthly(ongoing: Fields, other: Fields, rules: Fields) -> bool:
    """Whether two excursions began at one time of day, a few whole months apart."""
    months = (ongoing.began - other.began) / MONTH
    is_whole = 0.5 < months < MONTHLY_MEMORY and abs(months - round(months)) * MONTH < MONTH_LEEWAY
    return bool(is_whole and _is_on_time(_lateness(ongoing, other, DAY), rules))


@inlined
def _lateness(excursion: Fields, other: Fields, period: float) -> float:
    """The seconds by which one excursion began later in its day or week than the other."""
    return float((excursion.began - other.began + period / 2) % period - period / 2)


@inlined
def _is_on_time(lateness: float, rules: Fields) -> bool:
    return bool(abs(lateness) <= max(ON_TIME, rules.interval / 2))


@inlined
def _remember(ongoing: Fields, past: Records) -> None:
    """Put an excursion first among the past ones. The oldest gives way."""
    for place in range(len(past) - 1, 0, -1):
        past[place] = past[place - 1]
    past[0] = ongoing


@inlined
def _await_next_job(traits: Fields, metric: Fields, past: Records, clock: float, row: int, rules: Fields) -> None:
    """Find the job that is due next, and note in `metric` when it may begin, when it must have, and its size.

    A job is awaited if it ran at that time a week before, and on most days since. In a stream's first week, it must
    have run on each day.
    """
    metric.job_opens = math.inf
    period = WEEK
    least_runs = JOB_RUNS
    if row * rules.interval < WEEK:
        period = DAY
        days = int(row * rules.interval / DAY)
        least_runs = min(max(PRECEDENTS, days), JOB_RUNS)
    week_ago = row - DAILY_MEMORY / rules.interval
    for job in past:
        if job.rows == 0 or job.side == 0 or job.first_row < week_ago:
            continue
        if is_like_fault(job.side * job.height, traits, metric):
            continue
        runs, earliest, latest, smallest = _runs_of(job, past, week_ago, rules)
        margin = max((latest - earliest) / 2, rules.interval)
        opens = clock + period - (clock - job.began - earliest + margin) % period
        if runs >= least_runs and opens < metric.job_opens and rules.interval < DAY / 2:
            metric.job_opens = opens
            metric.job_due = opens + latest - earliest + 2 * margin
            metric.job_size = job.side * smallest


@inlined
def _runs_of(job: Fields, past: Records, first_row: float, rules: Fields) -> tuple[int, float, float, float]:
    """Summarise the excursions since `first_row` that began at the time of day of `job`, and on its side.

    Returns their number, their earliest and latest start in seconds after the job's, and their smallest height.
    """
    runs = 0
    earliest = 0.0
    latest = 0.0
    smallest = math.inf
    for other in past:
        if other.rows == 0 or other.side != job.side or other.first_row < first_row:
            continue
        lateness = _lateness(other, job, DAY)
        if _is_on_time(lateness, rules):
            runs += 1
            earliest = min(earliest, lateness)
            latest = max(latest, lateness)
            smallest = min(smallest, other.height)
    return runs, earliest, latest, smallest


@inlined
def missing_job(
    traits: Fields, metric: Fields, deviation: float, past: Records, clock: float, group: Fields, rules: Fields
) -> float:
    """Return the signed size of the job that should have run by this row, or 0.

    Once the awaited job has run or is overdue, the next is awaited. So too after a gap, which may hide a run.
    """
    missing = 0.0
    if group.since_gap > 0:
        if not clock >= metric.job_opens:
            return 0.0
        has_run = deviation / metric.job_size > JOB_SHARE
        if not has_run and clock < metric.job_due:
            return 0.0
        if not has_run and not is_like_fault(metric.job_size, traits, metric):
            missing = metric.job_size
    _await_next_job(traits, metric, past, clock, group.rows, rules)
    return float(missing)
