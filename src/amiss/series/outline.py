"""A first outline of a metric, by medians over its whole history. The forecaster starts from it, and learns on."""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.columns.ranges import STRETCHES, recurring_range, stretch_medians
from amiss.core.statistics import median, quantiles
from amiss.series import seasons
from amiss.series.seasons import Calendar
from amiss.series.time import DAY, WEEK

TREND_ERRORS = 5.0  # standard errors of the rise between stretches, for it to be growth: a random walk seldom reaches 3
STRETCH_ROWS = 50  # about as many as the level remembers
FIRST_ROWS = 20  # from which the first level is taken


class Outline(NamedTuple):
    """Amounts are in the metric's own units."""

    season: Floats  # for each slot of the week; empty without a calendar
    slope: float  # each second: the growth that is expected to go on
    rise: float  # each second: steady growth, even if the history is too short to tell it from a morning
    first_level: float
    baseline: float  # at the first row
    size: float  # a usual value of late
    noise: float
    resolution: float  # the least step between two rows
    wander: float  # how far the level strays, beyond what noise explains
    is_amount: bool  # it is never negative


def outline_of(values: Floats, seconds: Floats, calendar: Calendar | None) -> Outline | None:
    """None unless there are two distinct numbers. `values` has NaN for a gap, and `seconds` rise from 0."""
    is_known = ~np.isnan(values)
    known = values[is_known]
    steps = np.abs(np.diff(known))
    if not steps.any():
        return None
    slope = _rough_slope(values, seconds)
    season, rest = _without_season(values - slope * seconds, is_known, calendar)
    rise = slope if _is_steady(slope * seconds[-1], rest) else 0.0
    if slope and not ((rise and calendar is not None) or (rise and seconds[-1] > 4 * WEEK)):
        slope = 0.0
        season, rest = _without_season(values, is_known, calendar)

    baseline = median(rest[:: 1 + len(rest) // 5000])
    residuals = rest.clip(*recurring_range(rest)) - baseline
    noise = 0.75 * float(np.abs(np.diff(residuals)).mean())  # a mean of the last rows misses by less than one row does
    levels = stretch_medians(residuals, max(4, len(residuals) // STRETCH_ROWS))
    wander = quantiles(np.abs(levels), [0.85])[0] - 2.1 * noise * math.sqrt(len(levels) / len(residuals))
    return Outline(
        season=season,
        slope=slope,
        rise=rise,
        first_level=median(rest[:FIRST_ROWS]),
        baseline=baseline,
        size=abs(median(known[-len(known) // 4 :: 1 + len(known) // 5000])),
        noise=noise,
        resolution=float(steps.min(where=steps > 0, initial=np.inf)),
        wander=max(wander, 0.0),
        is_amount=bool(known.min() >= 0),
    )


def _without_season(values: Floats, is_known: np.ndarray, calendar: Calendar | None) -> tuple[Floats, Floats]:
    """The weekly profile, and what it leaves of the known values."""
    if calendar is None:
        return np.empty(0), values[is_known]
    season = seasons.profile_of(values.clip(*recurring_range(values[is_known])), calendar)
    return season, (values - calendar.at_rows(season) if season.any() else values)[is_known]


def _rough_slope(values: Floats, seconds: Floats) -> float:
    """The median change each second over about half the span, in whole weeks or days, so that a season cancels."""
    span = seconds[-1]
    if not span > 0:
        return 0.0
    period = next((each for each in (WEEK, DAY) if span >= 1.8 * each), span / 2)
    lag = period * max(1, span / 2 // period)
    earlier = np.arange(0, np.searchsorted(seconds, span - lag, "right"), 1 + len(values) // 4000)
    later = np.searchsorted(seconds, seconds[earlier] + lag).clip(max=len(values) - 1)
    slope = median((values[later] - values[earlier]) / (seconds[later] - seconds[earlier]))
    return 0.0 if math.isnan(slope) else slope


def _is_steady(rise: float, residuals: Floats) -> bool:
    """Whether growth goes on from stretch to stretch. A random walk, or one step, also ends higher than it began."""
    steps = np.diff(stretch_medians(residuals, STRETCHES))
    return len(steps) > 3 and abs(rise) > TREND_ERRORS * math.sqrt(steps @ steps)
