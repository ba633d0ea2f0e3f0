"""How fast a metric is filling up, from one sample an hour. A disk that fills at its usual pace surprises no forecast.

Throughout, `samples` are oldest first, NaN where there is none, and rise towards the `limit`.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats

DAY_HOURS = 24
WEEK_HOURS = 7 * DAY_HOURS
KEPT_HOURS = 2 * WEEK_HOURS + DAY_HOURS  # Enough to compare a day with the same day of two earlier weeks.
PERIODS = DAY_HOURS, 2 * DAY_HOURS, WEEK_HOURS  # A metric may grow once in any of these, as by a job.
FAST_HOURS = 6  # So many hours of rising make a new trend.
LEAST_PAIRS = 6  # It takes so many pairs of samples, a period apart, to show that period's growth.
NEW_HEIGHT = 1 / 3  # The last period must top all earlier ones by this share of its rise, or it is only a cycle.
FULL = 0.01  # A metric is full when at most this share of the way from its lowest sample to the limit is left.


class Outlook(NamedTuple):
    hours: float  # until the limit is reached
    pace: float  # the rise in an hour


FAR_OFF = Outlook(math.inf, 0.0)


def outlook(samples: Floats, limit: float) -> Outlook:
    """Return the soonest that a steady rise to new heights reaches the limit.

    One step is no such rise, and nor is a cycle or a sawtooth that has been as high before.
    """
    outlooks = [_by_period(samples, limit, period) for period in PERIODS]
    outlooks.append(_at_pace(samples, limit, _fresh_pace(samples)))
    return min(outlooks)


def lenient_outlook(samples: Floats, limit: float) -> Outlook:
    """Extrapolate the fastest rise of the last hours, day or week, whether or not it is steady."""
    spans = [hours for hours in (FAST_HOURS, DAY_HOURS, WEEK_HOURS) if hours < len(samples)]
    paces = [(samples[-1] - samples[-1 - hours]) / hours for hours in spans]
    return _at_pace(samples, limit, float(np.nanmax([0.0, *paces])))


def is_full(samples: Floats, limit: float) -> bool:
    return bool(limit - samples[-1] <= FULL * (limit - np.nanmin(samples)))


def is_newly_full(samples: Floats, limit: float) -> bool:
    """Whether it is full now, and never was before the last day. So a pool that is often used up does not count."""
    older = samples[:-DAY_HOURS]
    if not is_full(samples, limit) or np.isnan(older).all():
        return False
    return bool(limit - np.nanmax(older) > FULL * (limit - np.nanmin(samples)) > 0)


def _at_pace(samples: Floats, limit: float, pace: float) -> Outlook:
    """Extrapolate a rise of `pace` an hour from the last sample."""
    if pace > 0:
        return Outlook(max(float(limit - samples[-1]) / pace, 0.0), pace)
    return FAR_OFF


def _by_period(samples: Floats, limit: float, period: int) -> Outlook:
    """Repeat the last `period` hours, higher each time, if each of the last two periods lay above the one before."""
    growth = samples[period:] - samples[:-period]
    rises = []
    for day in (growth[-DAY_HOURS:], growth[-period - DAY_HOURS : -period]):
        present = day[np.isfinite(day)]
        if len(present) < LEAST_PAIRS:
            return FAR_OFF
        lower_quartile, median = np.quantile(present, [0.25, 0.5])
        rises.append(float(min(median, 2 * lower_quartile)))  # It is positive only if most hours agree.
    rise = min(rises)
    if rise <= 0 or not growth[-1] > 0:
        return FAR_OFF
    last = samples[-period:]
    if _peak_of(last) - _peak_of(samples[:-period]) < NEW_HEIGHT * rise:
        return FAR_OFF
    periods_left = np.ceil((limit - last) / rise).clip(min=1)
    hours_ago = np.arange(period)[::-1]
    hours_left = np.sort(np.nan_to_num(periods_left * period - hours_ago, nan=np.inf))
    return Outlook(float(hours_left[1]), rise / period)  # The soonest may come from a spike, so the second counts.


def _peak_of(samples: Floats) -> float:
    """Return the second highest sample, since the highest may be a spike."""
    return float(np.sort(samples[np.isfinite(samples)])[-2:][0])


def _fresh_pace(samples: Floats) -> float:
    """Return the hourly pace of a rise that has just begun, or 0.

    The metric must have risen in each of the last hours, to well beyond where it has been. What it also climbed at
    these hours yesterday is taken off, unless it has risen all day.
    """
    if len(samples) <= DAY_HOURS + FAST_HOURS:
        return 0.0
    steps = np.diff(samples)
    latest = steps[-FAST_HOURS:]
    older = samples[: -FAST_HOURS - 1]
    if not (latest > 0).all() or np.isnan(older).all():
        return 0.0
    pace = float(min(np.median(latest), np.median(latest[FAST_HOURS // 2 :])))
    if samples[-1] - _peak_of(older) < FAST_HOURS / 2 * pace:
        return 0.0
    if (steps[-DAY_HOURS:] > 0).all():
        return min(pace, float(steps[-DAY_HOURS:].mean()))
    yesterday = np.nan_to_num(steps[-DAY_HOURS - FAST_HOURS : -DAY_HOURS])
    return min(pace, max(float(np.median(latest - yesterday)), 0.0))
