"""What a dated channel is expected to do when nothing changes: grow, and follow its day, its week and its year."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.series.seasons import Calendar, profile_of
from amiss.series.time import DAY
from amiss.signals import pacing
from amiss.signals.changepoints.noise import without_spikes
from amiss.signals.changepoints.trend import trend_of

MIN_ROWS = 24  # to expect anything of
MIN_DAYS_FOR_WEEK = 13  # in fewer, the moving mean spans a day
MIN_DAYS = 3.0  # in fewer, a change would pass for part of the day
MAX_VALUE = 1e30  # as for a metric's forecast
FINE_SLOT_SECONDS = 60.0  # a second layer of the profile holds the edges that a metric's half hours would blur
MIN_GROWTH = 0.3  # in logarithms: over less, noise can hardly change with the level
SMOOTHING = (0.15, 0.7, 0.15)  # of neighbouring slots
STEP_FLOOR = 0.1  # of the mean step, added to each before its logarithm so that 0 has one
ROUNDING = 1e-9  # of a channel's spread: what is left of one that is exactly as expected


class Expected(NamedTuple):
    """A sum on the channel's own scale: `ln(x + pseudocount)` if its seasons and noise grow with it, or else `x`."""

    pseudocount: float | None
    trend: Floats  # at each row, with the yearly cycle
    profile: Floats  # of the day and the week

    def scaled(self, values: Floats) -> Floats:
        """The values on the channel's scale."""
        if self.pseudocount is None:
            return values
        return np.log(values + self.pseudocount)

    def detrended(self, values: Floats) -> Floats:
        """The rows with their daily and weekly pattern, which may itself change."""
        return self.residuals(values) + self.profile

    def residuals(self, values: Floats) -> Floats:
        """What is not expected of the rows: their noise, and their steps and bends."""
        scaled = self.scaled(values)
        residuals = scaled - self.trend - self.profile
        if np.nanstd(residuals) > ROUNDING * np.nanstd(scaled):
            return residuals
        return 0 * residuals  # which keeps the gaps

    def adjusted(self, values: Floats) -> Floats:
        """The residuals, with even noise. On the log scale, noise that grows less than the level would seem to shrink.

        Their differences are rescaled, and summed again, so that a step stays a step.
        """
        residuals = self.residuals(values)
        is_present = ~np.isnan(residuals)
        steps = np.diff(residuals[is_present])
        level = self.trend[is_present][1:]
        if self.pseudocount is None or not steps.any() or np.ptp(level) < MIN_GROWTH:
            return residuals
        log_sizes = np.log(np.abs(steps) + STEP_FLOOR * np.abs(steps).mean())
        power = np.polyfit(level, log_sizes, 1)[0].clip(-1, 0)  # −1 for constant noise, and 0 for proportional
        even_steps = steps / np.exp(power * (level - level.mean()))
        residuals[is_present] = np.r_[0, np.cumsum(even_steps)]
        return residuals

    def step_size(self, values: Floats) -> float:
        """The mean step that is not expected, in the channel's units. The likelier scale has the smaller one."""
        slope = 1.0 if self.pseudocount is None else np.exp(np.nanmean(self.scaled(values)))
        residuals = self.residuals(values)
        steps = np.diff(residuals[~np.isnan(residuals)])
        return float(slope * np.abs(steps).mean())

    def as_at(self, row: int, residuals: Floats) -> Floats:
        """Some residuals in the channel's units, on an average day at the trend of `row`."""
        if self.pseudocount is None:
            return np.asarray(residuals + self.trend[row] + self.profile.mean())
        logs = np.minimum(residuals + self.trend[row], np.log(MAX_VALUE))
        return np.asarray(np.exp(logs) * np.exp(self.profile).mean() - self.pseudocount)


def expected_of(values: Floats, seconds: Floats, clock: Floats) -> Expected | None:
    """Fit one channel, which may have gaps. `clock` is the local time of each row, and NaN if it has no date.

    Returns None unless the rows have dates, span some days, and mostly differ from one to the next.
    """
    is_present = ~np.isnan(values)
    present = values[is_present]
    if len(present) < MIN_ROWS or np.isnan(clock).any() or np.ptp(clock[is_present]) < MIN_DAYS * DAY:
        return None
    if np.abs(present).max() > MAX_VALUE or np.median(np.abs(np.diff(present))) == 0:
        return None
    calendars = _calendars(clock, pacing.step_of(seconds))
    fits = [_with_profile(values, seconds, calendars, pseudocount) for pseudocount in _pseudocounts(present)]
    best = min(fits, key=lambda fit: fit.step_size(values))
    deseasoned = (best.scaled(values) - best.profile)[is_present]
    if calendars:  # rows a week or more apart have no spikes to clip: one high row a year is a season
        deseasoned = without_spikes(deseasoned)
    return best._replace(trend=trend_of(deseasoned, seconds[is_present], seconds))


def _calendars(clock: Floats, interval: float) -> list[Calendar]:
    """The slots of each layer of the profile: none, a metric's, or those and finer ones."""
    calendar = Calendar.of(clock, interval)
    if not calendar:
        return []
    finer = Calendar.of(clock, interval, FINE_SLOT_SECONDS) if calendar.is_fine else None
    return [calendar, finer] if finer else [calendar]


def _pseudocounts(values: Floats) -> list[float | None]:
    """The scales to try: the linear one, and the logarithm unless a value is negative."""
    if values.min() < 0:
        return [None]
    if values.min() > 0:
        return [None, 0.0]
    return [None, float(values[values > 0].min())]


def _with_profile(values: Floats, seconds: Floats, calendars: list[Calendar], pseudocount: float | None) -> Expected:
    """Fit the profile, but no trend yet, to the values less their moving mean, which a step hardly moves."""
    fit = Expected(pseudocount, np.zeros(len(values)), np.zeros(len(values)))
    if not calendars:
        return fit
    scaled = fit.scaled(values)
    swings = scaled - _moving_means(scaled, seconds)
    for calendar in calendars:
        profile = profile_of(swings - fit.profile, calendar)
        if calendar.is_fine:
            profile = np.convolve(np.r_[profile[-1], profile, profile[0]], SMOOTHING, "valid")
        fit.profile[:] += calendar.at_rows(profile)
    return fit


def _moving_means(values: Floats, seconds: Floats) -> Floats:
    """The mean of the week or the day around each row, less the mean of all."""
    period = 7 * DAY if np.ptp(seconds) >= MIN_DAYS_FOR_WEEK * DAY else DAY
    starts = (seconds - period / 2).clip(seconds[0], seconds[-1] - period)
    first, stop = np.searchsorted(seconds, [starts, starts + period], "right")
    sums = np.r_[0, np.nancumsum(values - np.nanmean(values))]
    counts = np.r_[0, np.cumsum(~np.isnan(values))]
    return np.asarray((sums[stop] - sums[first]) / (counts[stop] - counts[first]).clip(min=1))
