"""A first outline of a metric, by medians over its whole history. The forecaster starts from it, and learns on."""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats
from amiss.core.columns.ranges import STRETCHES, recurring_range, stretch_medians
from amiss.core.statistics import median, quantiles
from amiss.series import seasons
from amiss.series.seasons import MEDIAN_ROWS, Calendar
from amiss.series.time import DAY, WEEK

TREND_ERRORS = 5.0  # A rise is growth from so many standard errors. A random walk seldom reaches 3.
MIN_TREND_STEPS = 4  # Fewer steps between stretches give no standard error to speak of.
UNDATED_GROWTH_SPAN = 4 * WEEK  # Without seasons, a shorter history cannot tell growth from part of a cycle.
MIN_PERIODS = 1.8  # A history of so many days or weeks has enough rows that lie a whole one apart.
STRETCH_ROWS = 50  # Wander is measured on medians of so many rows, which is about what the level remembers.
MIN_STRETCHES = 4  # A short history is cut into at least so many.
WANDER_QUANTILE = 0.85  # Faults in up to 15% of the history do not count as wander.
NOISE_IN_WANDER = 2.1  # That quantile of the medians of pure noise, in mean errors over the root of their rows.
NOISE_PER_STEP = 0.75  # A mean of the last rows misses the next by this share of what one row does.
FIRST_ROWS = 20  # The first level is the median of so many rows.
SLOPE_PAIRS = 4000  # The slope is the median over about so many pairs of rows, which is as good as all and quicker.


class Outline(NamedTuple):
    """A metric's starting values. Amounts are in its own units."""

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
    """Outline one metric, or return None if it has fewer than two distinct numbers.

    `values` has NaN for a gap, and `seconds` rise from 0.
    """
    is_present = ~np.isnan(values)
    present = values[is_present]
    steps = np.abs(np.diff(present))
    if not steps.any():
        return None

    slope = _rough_slope(values, seconds)
    season, adjusted = _without_season(values - slope * seconds, is_present, calendar)
    rise = slope if _is_steady(slope * seconds[-1], adjusted) else 0.0
    is_long_enough = calendar is not None or seconds[-1] > UNDATED_GROWTH_SPAN
    if slope and not (rise and is_long_enough):
        slope = 0.0
        season, adjusted = _without_season(values, is_present, calendar)

    stride = 1 + len(present) // MEDIAN_ROWS
    baseline = median(adjusted[::stride])
    residuals = adjusted.clip(*recurring_range(adjusted)) - baseline
    noise = NOISE_PER_STEP * float(np.abs(np.diff(residuals)).mean())
    last_quarter = present[-len(present) // 4 :: stride]
    return Outline(
        season=season,
        slope=slope,
        rise=rise,
        first_level=median(adjusted[:FIRST_ROWS]),
        baseline=baseline,
        size=abs(median(last_quarter)),
        noise=noise,
        resolution=float(steps.min(where=steps > 0, initial=np.inf)),
        wander=_wander(residuals, noise),
        is_amount=bool(present.min() >= 0),
    )


def _wander(residuals: Floats, noise: float) -> float:
    """How far the level strays from the baseline, less what noise alone would seem to move it by."""
    levels = stretch_medians(residuals, max(MIN_STRETCHES, len(residuals) // STRETCH_ROWS))
    [strayed] = quantiles(np.abs(levels), [WANDER_QUANTILE])
    by_noise = NOISE_IN_WANDER * noise * math.sqrt(len(levels) / len(residuals))
    return max(strayed - by_noise, 0.0)


def _without_season(values: Floats, is_present: Bools, calendar: Calendar | None) -> tuple[Floats, Floats]:
    """Return the weekly profile, and the values that are present with that taken off."""
    if calendar is None:
        return np.empty(0), values[is_present]
    clipped = values.clip(*recurring_range(values[is_present]))
    season = seasons.profile_of(clipped, calendar)
    if season.any():
        values = values - calendar.at_rows(season)
    return season, values[is_present]


def _rough_slope(values: Floats, seconds: Floats) -> float:
    """The median change each second over about half the span, in whole weeks or days, so that a season cancels."""
    span = seconds[-1]
    if not span > 0:
        return 0.0
    period = next((cycle for cycle in (WEEK, DAY) if span >= MIN_PERIODS * cycle), span / 2)
    lag = period * max(1, span / 2 // period)
    earlier = np.arange(0, np.searchsorted(seconds, span - lag, "right"), 1 + len(values) // SLOPE_PAIRS)
    later = np.searchsorted(seconds, seconds[earlier] + lag).clip(max=len(values) - 1)
    slope = median((values[later] - values[earlier]) / (seconds[later] - seconds[earlier]))
    return 0.0 if math.isnan(slope) else slope


def _is_steady(rise: float, residuals: Floats) -> bool:
    """Whether growth goes on from stretch to stretch. A random walk, or one step, also ends higher than it began."""
    steps = np.diff(stretch_medians(residuals, STRETCHES))
    return len(steps) >= MIN_TREND_STEPS and abs(rise) > TREND_ERRORS * math.sqrt(steps @ steps)
