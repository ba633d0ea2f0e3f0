"""How fast a metric is filling up, from one sample an hour. A disk that fills at its usual pace surprises no forecast.

Throughout, `samples` are oldest first, NaN where there is none, and rise towards the `limit`.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats

DAY_HOURS = 24
WEEK_HOURS = 7 * DAY_HOURS
KEPT_HOURS = 2 * WEEK_HOURS + DAY_HOURS
PERIODS = DAY_HOURS, 2 * DAY_HOURS, WEEK_HOURS  # in which it may grow, as by a job
FAST_HOURS = 6  # of rising, that make a new trend
LEAST_PAIRS = 6  # of samples a period apart, that show that period's growth
FULL = 0.01  # of the way from its lowest sample to the limit is left, at most, of what is full


class Outlook(NamedTuple):
    hours: float  # until the limit is reached
    pace: float  # the rise in an hour


FAR_OFF = Outlook(math.inf, 0.0)


def outlook(samples: Floats, limit: float) -> Outlook:
    """By a steady rise to new heights. A cycle or a sawtooth that has been as high before is none, nor is one step."""
    found = [_by_period(samples, limit, period) for period in PERIODS]
    return min(*found, _at_pace(samples, limit, _fresh_pace(samples)))


def lenient_outlook(samples: Floats, limit: float) -> Outlook:
    """By any rise of the last hours, day or week, for as long as it has not been undone."""
    spans = [hours for hours in (FAST_HOURS, DAY_HOURS, WEEK_HOURS) if hours < len(samples)]
    pace = float(np.nanmax([0.0, *((samples[-1] - samples[-1 - hours]) / hours for hours in spans)]))
    return _at_pace(samples, limit, pace)


def is_full(samples: Floats, limit: float) -> bool:
    return bool(limit - samples[-1] <= FULL * (limit - np.nanmin(samples)))


def is_newly_full(samples: Floats, limit: float) -> bool:
    """Full, as it has not been before the last day. A pool that is often used up is not."""
    older = samples[:-DAY_HOURS]
    if not is_full(samples, limit) or np.isnan(older).all():
        return False
    return bool(limit - np.nanmax(older) > FULL * (limit - np.nanmin(samples)) > 0)


def _at_pace(samples: Floats, limit: float, pace: float) -> Outlook:
    return Outlook(max(float(limit - samples[-1]) / pace, 0.0), pace) if pace > 0 else FAR_OFF


def _by_period(samples: Floats, limit: float, period: int) -> Outlook:
    """Each of the last two periods lay above the one before. The last one then comes again, higher each time."""
    growth = samples[period:] - samples[:-period]
    rises = []
    for own in (growth[-DAY_HOURS:], growth[-period - DAY_HOURS : -period]):
        known = own[np.isfinite(own)]
        if len(known) < LEAST_PAIRS:
            return FAR_OFF
        low, median = np.quantile(known, [0.25, 0.5])
        rises.append(float(min(median, 2 * low)))
    rise = min(rises)
    last = samples[-period:]
    if rise <= 0 or not growth[-1] > 0 or _peak_of(last) - _peak_of(samples[:-period]) < rise / 3:
        return FAR_OFF
    periods_left = np.ceil((limit - last) / rise).clip(min=1)
    hours = np.sort(np.nan_to_num(periods_left * period - np.arange(period)[::-1], nan=np.inf))
    return Outlook(float(hours[1]), rise / period)  # the second, since one may be a spike


def _peak_of(samples: Floats) -> float:
    """The second highest, since one may be a spike."""
    return float(np.sort(samples[np.isfinite(samples)])[-2:][0])


def _fresh_pace(samples: Floats) -> float:
    """It has risen in each of the last hours, to well beyond where it has been, and this is not its daily climb."""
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
