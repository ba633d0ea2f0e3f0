"""What a metric does routinely is no incident. More of it than before is one, and so is a job that does not run."""

import math

from amiss.core.arrays import Fields, Records
from amiss.core.compiled import inlined
from amiss.series import levels
from amiss.series.evidence import HABIT, OFF, PLANNED
from amiss.series.rules import ACCEPTED, FROZEN
from amiss.series.time import DAY, HOUR, MONTH, WEEK

CALM_ROWS = 5  # end an excursion
LONGEST_BRIEF = 2 * HOUR  # a longer excursion may be a failure that shows only by day, and is no habit unless accepted
PRECEDENTS = 3  # make a habit,
DAILY_PRECEDENTS = 2  # or so many at one time of day within a week, or on one day of the month
ON_TIME = 1000.0  # seconds between the times of day of two excursions that recur
MANY_METRICS = 6  # in a group, for one blip fewer to make a habit
BLIP_ROWS = 4  # at most
JOB_RUNS = 5  # in a week, at one time of day, make a job that is missed when it does not run
JOB_SHARE = 0.4  # of its usual size shows that a job has run
LIKE_ACCEPTED = 1.5  # times smaller than an accepted excursion, at most, for another to be its like
LIKE_FAULT = 1.25  # times smaller or larger than a known fault, at most, for a change to be its like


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
    others_off = group.metrics_off - (ongoing.rows > 0 and metric.calm_rows == 0)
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
def let_end(
    ongoing: Fields, past: Records, clock: float, is_dated: bool, group: Fields, traits: Fields, metric: Fields,
    rules: Fields,
) -> None:  # fmt: skip
    """After some calm rows an excursion is over, and may be a precedent for the next."""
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
    """`PLANNED` or `HABIT` if an excursion has precedents that were as large and as long as it is so far; or `OFF`.

    One past excursion may have been a fault. It takes several: at this time of day, week or month, as a batch has;
    or beside other metrics, as a deploy has; or among the many blips of a spiky metric.
    """
    daily = 0
    weekly = 0
    monthly = 0
    together = 0
    recent = 0
    blips = 0
    for other in past:
        age = (ongoing.first_row - other.first_row) * rules.interval
        is_recent = age < 2 * WEEK
        blips += is_recent and other.side == ongoing.side and 0 < other.rows <= BLIP_ROWS
        if _covers(other, ongoing, rules) and not is_like_fault(other.side * other.height, traits, metric):
            daily += (
                is_dated and rules.interval < DAY / 2 and age < WEEK + DAY / 2 and _recurs(ongoing, other, DAY, rules)
            )
            weekly += is_dated and age < 4.5 * WEEK and _recurs(ongoing, other, WEEK, rules)
            monthly += is_dated and rules.interval < DAY / 2 and _recurs_monthly(ongoing, other, rules)
            together += other.had_company and not other.is_scheduled  # a job excuses nothing at another hour
            recent += is_recent
    if daily >= DAILY_PRECEDENTS or weekly >= PRECEDENTS or monthly >= DAILY_PRECEDENTS:
        ongoing.is_scheduled = True
        return PLANNED
    if _is_accepted(ongoing, accepted, rules):
        return PLANNED
    # The metrics of a group share its budget, so each needs fewer blips to count as spiky.
    is_spiky = blips >= rules.spiky_blips / math.sqrt(rules.metrics)
    is_usual_blip = is_spiky and ongoing.rows <= BLIP_ROWS and recent >= PRECEDENTS - (rules.metrics >= MANY_METRICS)
    return HABIT if is_usual_blip or together >= PRECEDENTS else OFF


@inlined
def _is_accepted(ongoing: Fields, accepted: Records, rules: Fields) -> bool:
    """An accepted excursion excuses its like, and not everything milder. A long one does so at its hour alone."""
    for other in accepted:
        if _covers(other, ongoing, rules):
            is_brief = other.rows * rules.interval <= LONGEST_BRIEF
            share = 1.0 if is_brief else ongoing.rows / other.rows  # a long one may have built up, as a leak does
            is_alike = LIKE_ACCEPTED * ongoing.height >= share * other.height
            is_at_its_hour = abs(_lateness(ongoing, other, DAY)) <= other.rows * rules.interval / 4
            if is_alike and (is_brief or is_at_its_hour):
                return True
    return False


@inlined
def _covers(other: Fields, ongoing: Fields, rules: Fields) -> bool:
    if other.rows == 0 or other.side != ongoing.side:
        return False
    return bool(ongoing.height <= rules.habit_room * other.height and ongoing.rows <= rules.habit_room * other.rows + 2)


@inlined
def _recurs(ongoing: Fields, other: Fields, period: float, rules: Fields) -> bool:
    """Whether two excursions began at one time of two different days or weeks."""
    return bool(abs(ongoing.began - other.began) > period / 2 and _is_on_time(_lateness(ongoing, other, period), rules))


@inlined
def _recurs_monthly(ongoing: Fields, other: Fields, rules: Fields) -> bool:
    """Whether two excursions began at one time of day, a few whole months apart. Months differ by some days."""
    months = (ongoing.began - other.began) / MONTH
    is_whole = 0.5 < months < 3.5 and abs(months - round(months)) * MONTH < 2.6 * DAY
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
    """Find the next excursion that is due: one that came at that time of the last week, and on most of its days."""
    metric.job_opens = math.inf
    is_young = row * rules.interval < WEEK  # then a job is one that has run each day
    period = DAY if is_young else WEEK
    least_runs = max(PRECEDENTS, int(row * rules.interval / DAY)) if is_young else JOB_RUNS
    week_ago = row - (WEEK + DAY / 2) / rules.interval
    for last_week in past:
        if last_week.rows == 0 or last_week.side == 0 or last_week.first_row < week_ago:
            continue
        if is_like_fault(last_week.side * last_week.height, traits, metric):
            continue
        runs = 0
        earliest = 0.0
        latest = 0.0
        smallest = math.inf
        for other in past:
            lateness = _lateness(other, last_week, DAY)
            if (
                other.rows
                and other.side == last_week.side
                and other.first_row >= week_ago
                and _is_on_time(lateness, rules)
            ):
                runs += 1
                earliest = min(earliest, lateness)
                latest = max(latest, lateness)
                smallest = min(smallest, other.height)
        margin = max((latest - earliest) / 2, rules.interval)
        opens = clock + period - (clock - last_week.began - earliest + margin) % period
        if runs >= min(least_runs, JOB_RUNS) and opens < metric.job_opens and rules.interval < DAY / 2:
            metric.job_opens = opens
            metric.job_due = opens + latest - earliest + 2 * margin
            metric.job_size = last_week.side * smallest


@inlined
def missing_job(
    traits: Fields, metric: Fields, deviation: float, past: Records, clock: float, group: Fields, rules: Fields
) -> float:
    """The size of the job that should have run by this row, or 0. A job may have run unseen in a gap."""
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
