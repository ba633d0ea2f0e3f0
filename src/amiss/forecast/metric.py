"""Fit the forecast of one metric: its scale, trend, profile, jobs and noise."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.statistics import median, quantiles, variance
from amiss.forecast import jobs, seasons
from amiss.forecast import layout as at
from amiss.forecast.layout import DAY
from amiss.forecast.seasons import Calendar, Profile
from amiss.streaming.params import PARAMS

STRETCHES = 16  # equal parts into which a metric's history is cut
NEVER_ZERO = 1e-6  # the pseudocount, as a share of the smallest value, of a metric that was never 0. So 0 lies far off.
MAX_TOLERANCE = 8.0  # times the range of the residuals: a share of the level is much for a metric that hardly moves
WIDTHS_IN_RANGE = 6  # no envelope is narrower than this part of that range
FEW_VALUES = 40
SMOOTH = 0.5  # a metric with more wander moves by drifts and steps, more than by noise


class Timeline(NamedTuple):
    """The times of a group's rows. Rows without dates count as a minute apart."""

    seconds: Floats  # before the last row, so 0 or less
    clock: Floats
    interval: float
    calendar: Calendar | None


class MetricFit(NamedTuple):
    coefficients: Floats
    profile: Profile
    jobs: Floats


def fit(values: Floats, timeline: Timeline) -> MetricFit:
    """`values` has NaN for a gap, and at least two distinct numbers."""
    known = values[is_known := ~np.isnan(values)]
    pseudocount, is_log = _scale(known, timeline)
    scaled = np.log(values + pseudocount) if is_log else values
    slope = _rough_slope(scaled, timeline.seconds)
    flat, profile = _without_season(scaled - slope * timeline.seconds, timeline.calendar)
    growth = abs(slope) if _is_steady(slope * -timeline.seconds[0], flat) else 0.0
    # Under two days, a rise may be the morning's. Then it is not expected to go on, though it may.
    days = 0.0 if math.isnan(timeline.clock[0]) else -timeline.seconds[0] / DAY
    if slope and not (growth and days >= seasons.MIN_DAYS):
        slope, (flat, profile) = 0.0, _without_season(scaled, timeline.calendar)
    residuals, found = flat - (base := median(flat)), np.empty((0, at.WEEKDAYS + 1))
    if (calendar := timeline.calendar) is not None:
        doubt = calendar.at_rows(profile.doubt)
        residuals -= residuals.clip(np.minimum(doubt, 0), np.maximum(doubt, 0))
        found = jobs.jobs_in(residuals, timeline.clock, timeline.interval) if calendar.is_fine else found
    between = residuals[is_known & ~jobs.are_during(found, timeline.clock)]
    residuals = between if len(between) > len(known) / 10 else residuals[is_known]

    level = abs(median(known[-len(known) // 4 :]))
    share = level / (level + pseudocount) if is_log else level  # of the level, on the metric's own scale
    low, high = recurring_range(residuals)
    resolution = _resolution(known) / (level + pseudocount if is_log else 1)
    spread = math.expm1(high) - math.expm1(low) if is_log else high - low

    coefficients = np.zeros(at.COEFFICIENTS)
    coefficients[at.IS_FORECAST : at.BASE + 1] = True, is_log, pseudocount, base
    coefficients[at.SLOPE] = slope
    # Growth may stall, or double.
    coefficients[at.CREEP] = PARAMS.creep * share / max(DAY, timeline.interval) + 2 * growth - abs(slope)
    wander = _wander(clipped := residuals.clip(low, high))
    coefficients[at.TOLERANCE] = _tolerance(clipped, share, wander)
    if wander > SMOOTH and 0 < days < seasons.MIN_DAYS:
        coefficients[at.ROAM] = PARAMS.roam * (high - low) / min(max(days, 0.25), 1)
        coefficients[at.TOLERANCE] = max(coefficients[at.TOLERANCE], (high - low) / 2)
    coefficients[at.USUAL_LOW], coefficients[at.USUAL_HIGH] = quantiles(clipped, [0.005, 0.995])
    coefficients[at.MIN_WIDTH] = max(spread / WIDTHS_IN_RANGE, resolution, 1e-9 * share, 1e-300)
    coefficients[at.RESOLUTION] = resolution
    coefficients[at.RATIO_UNIT] = 1 if is_log or not pseudocount else 1 / max(level, coefficients[at.MIN_WIDTH])
    return MetricFit(coefficients, profile, found)


def _resolution(values: Floats) -> float:
    """The least step between the values of a metric that has few; and else 0."""
    ordered = np.sort(values[:: 1 + len(values) // 2000])
    if np.count_nonzero(steps := ordered[1:] - ordered[:-1]) >= FEW_VALUES - 1:
        return 0.0
    return float(steps[steps > 0].min() if steps.any() else np.diff(np.unique(values)).min())


def recurring_range(values: Floats) -> tuple[float, float]:
    """A robust range: from the third lowest minimum of the stretches to the third highest maximum."""
    starts = stretch_starts(len(values))
    third = min(2, len(starts) - 1)
    low = float(np.sort(np.minimum.reduceat(values, starts))[third])
    high = float(np.sort(np.maximum.reduceat(values, starts))[-1 - third])
    return (float(values.min()), float(values.max())) if is_flat(low, high) else (low, high)


def is_flat(low: float, high: float, tolerance: float = 1e-12) -> bool:
    """Whether the ends of a range differ by rounding alone."""
    return float(high) - float(low) <= tolerance * max(abs(low), abs(high))


@lru_cache(maxsize=64)
def stretch_starts(length: int) -> Ints:
    """Where each stretch begins, of up to `STRETCHES` that are about equally long."""
    size, longer = divmod(length, count := min(STRETCHES, length))
    return np.asarray(np.arange(count) * size + np.minimum(np.arange(count), longer))


def _scale(values: Floats, timeline: Timeline) -> tuple[float, bool]:
    """The pseudocount; and whether noise grows with the level, by the likelihood of the steps between rows.

    Rows that lie far apart differ by their season, so those are compared with the rows a week or a day before.
    """
    if values.min() < 0:
        return 0.0, False
    (low, high), smallest = recurring_range(values), values[values > 0].min()
    clipped = values.clip(max(low - (high - low) / 2, values.min()), high + (high - low) / 2)  # but not growth's ends
    pseudocount = float(max(smallest * (NEVER_ZERO if values.min() else 1), 1e-9 * high))
    periods = (7 * DAY, DAY) if timeline.calendar and not timeline.calendar.is_fine else ()
    lag = next((rows for each in periods if 1 <= (rows := round(each / timeline.interval)) <= len(values) / 2), 1)
    logs = np.log(clipped + pseudocount)
    log_steps, steps = (np.abs(each[lag:] - each[:-lag]).sum() for each in (logs, clipped))
    return pseudocount, bool(log_steps * math.exp(logs.sum() / len(logs)) < steps)


def _without_season(values: Floats, calendar: Calendar | None) -> tuple[Floats, Profile]:
    if calendar is None:
        return values, Profile(np.empty(0), np.empty(0), 0.0)
    profile = seasons.profile_of(values.clip(*recurring_range(values[~np.isnan(values)])), calendar)
    return values - calendar.at_rows(profile.season), profile


def _rough_slope(values: Floats, seconds: Floats) -> float:
    """The median change per second over about half the span, in whole weeks or days, so that a season cancels."""
    if not (span := -seconds[0]) > 0:
        return 0.0
    period = next((each for each in (7 * DAY, DAY) if span >= 1.8 * each), span / 2)
    lag = period * max(1, span / 2 // period)
    earlier = np.arange(0, np.searchsorted(seconds, -lag, "right"), 1 + len(values) // 4000)
    later = np.searchsorted(seconds, seconds[earlier] + lag).clip(max=len(values) - 1)
    slopes = (values[later] - values[earlier]) / (seconds[later] - seconds[earlier])
    return 0.0 if math.isnan(slope := median(slopes)) else slope


def _is_steady(rise: float, residuals: Floats) -> bool:
    """Whether growth goes on from stretch to stretch. A random walk, or one step, also ends higher than it began."""
    medians = _medians(residuals[~np.isnan(residuals)], STRETCHES)
    steps = medians[1:] - medians[:-1]
    return len(steps) > 3 and abs(rise) > PARAMS.trend_errors * math.sqrt(steps @ steps)


def _wander(residuals: Floats) -> float:
    """The share of the variance that lies between stretches, beyond what noise gives."""
    stretches = _stretches(residuals, STRETCHES)
    between = variance(stretches.sum(axis=1) / stretches.shape[1])
    return max(0.0, between / (variance(residuals) or 1) - 2 * len(stretches) / len(residuals))


def _tolerance(residuals: Floats, level: float, wander: float) -> float:
    """The largest step that is no news."""
    tolerance = min(PARAMS.tolerance * level * wander**0.5, MAX_TOLERANCE * (residuals.max() - residuals.min()))
    if wander <= SMOOTH:
        return float(tolerance)
    steps = np.sort(np.abs(np.diff(_medians(residuals, 2 * STRETCHES))))  # an outage makes the largest two
    return float(max(tolerance, PARAMS.past_steps * steps[-3] if len(steps) > 8 else 0))


def _stretches(values: Floats, count: int) -> Floats:
    """About `count` stretches of equal length, as rows."""
    size = max(1, len(values) // count)
    return values[len(values) % size :].reshape(-1, size)


def _medians(values: Floats, count: int) -> Floats:
    stretches = _stretches(values, count)
    ordered = np.sort(stretches[:, :: 1 + stretches.shape[1] // 64])
    return np.asarray(ordered[:, (ordered.shape[1] - 1) // 2] + ordered[:, ordered.shape[1] // 2]) / 2
