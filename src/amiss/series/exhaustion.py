"""How fast a metric is filling up, from one sample an hour. A disk that fills at its usual pace surprises no forecast.

Throughout, `samples` are oldest first, NaN where there is none, and rise towards the limit.
"""

import numpy as np

from amiss._utils.arrays import Floats

DAY_HOURS = 24
KEPT_HOURS = 3 * DAY_HOURS
FAST_HOURS = 6  # of rising, that make a new trend
LEAST_PAIRS = 6  # of samples a day apart, that show one day's growth


def steady_pace(samples: Floats) -> float:
    """The rise in an hour, if it is steady; or 0. A daily cycle is no such rise, and nor is a single step."""
    return max(_daily_pace(samples), _fresh_pace(samples))


def recent_pace(samples: Floats) -> float:
    """The rise in an hour, steady or not, for as long as there still is one."""
    spans = [hours for hours in (FAST_HOURS, DAY_HOURS) if hours < len(samples)]
    return float(np.nanmax([0.0, *((samples[-1] - samples[-1 - hours]) / hours for hours in spans)]))


def hours_left(samples: Floats, pace: float, limit: float) -> float:
    """Until the limit is first reached: by the last day's peak, as that will be when it next comes round."""
    if pace <= 0:
        return np.inf
    by_trend = (limit - samples[-1]) / pace
    day = samples[-DAY_HOURS:]
    ages = np.arange(len(day))[::-1]
    days_left = np.ceil((limit - day) / (pace * DAY_HOURS)).clip(min=1)
    by_cycle = np.sort(np.nan_to_num(days_left * DAY_HOURS - ages, nan=np.inf))
    return float(max(0.0, min(by_trend, by_cycle[min(1, len(day) - 1)])))  # the second, since one may be a spike


def _daily_pace(samples: Floats) -> float:
    """Each of the last two days lay above the day before, at most hours. The smaller growth counts."""
    growth = samples[DAY_HOURS:] - samples[:-DAY_HOURS]
    paces = []
    for day in (growth[-DAY_HOURS:], growth[-2 * DAY_HOURS : -DAY_HOURS]):
        known = day[np.isfinite(day)]
        if len(known) < LEAST_PAIRS:
            return 0.0
        low, median = np.quantile(known, [0.25, 0.5])
        paces.append(min(median, 2 * low) / DAY_HOURS)
    return max(float(min(paces)), 0.0)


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
    if samples[-1] - np.nanquantile(older, 0.98) < FAST_HOURS / 2 * pace:
        return 0.0
    if (steps[-DAY_HOURS:] > 0).all():
        return min(pace, float(steps[-DAY_HOURS:].mean()))
    yesterday = np.nan_to_num(steps[-DAY_HOURS - FAST_HOURS : -DAY_HOURS])
    return min(pace, max(float(np.median(latest - yesterday)), 0.0))
