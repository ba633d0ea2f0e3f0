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
        if len(known) < LEAST_PAIRS or np.quantile(known, 0.25) <= 0:
            return 0.0
        paces.append(np.median(known) / DAY_HOURS)
    return float(min(paces))


def _fresh_pace(samples: Floats) -> float:
    """It has risen in each of the last hours, and well beyond where it has been in the last days."""
    steps = np.diff(samples[-FAST_HOURS - 1 :])
    older = samples[: -FAST_HOURS - 1]
    if np.isfinite(older).sum() < DAY_HOURS - FAST_HOURS or not (steps > 0).all():
        return 0.0
    pace = float(min(np.median(steps), np.median(steps[FAST_HOURS // 2 :])))
    is_beyond = samples[-1] - np.nanquantile(older, 0.98) > FAST_HOURS / 2 * pace
    return pace if is_beyond else 0.0
