"""What a dated channel is expected to do when nothing changes: grow, and follow its day, its week and its year."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.series.seasons import Calendar, profile_of
from amiss.series.time import DAY
from amiss.signals import pacing
from amiss.signals.changepoints.noise import without_spikes
from amiss.signals.changepoints.trend import trend_of

MIN_ROWS = 24
MIN_DAYS = 3.0  # in fewer, a change would pass for part of the day
MAX_VALUE = 1e30  # as for a metric's forecast
FINE_SLOT_SECONDS = 60.0  # a second layer of the profile holds the edges that a metric's half hours would blur
MIN_GROWTH = 0.3  # in logarithms: over less, noise can hardly change with the level
SMOOTHING = (0.15, 0.7, 0.15)  # of neighbouring slots
ROUNDING = 1e-9  # of a channel's spread: what is left of one that is exactly as expected


class Expected(NamedTuple):
    """A sum on the channel's own scale: `ln(x + pseudocount)` if its seasons and noise grow with it, or else `x`."""

    pseudocount: float | None
    trend: Floats  # at each row, with the yearly cycle
    profile: Floats  # of the day and the week

    def scaled(self, values: Floats) -> Floats:
        return values if self.pseudocount is None else np.log(values + self.pseudocount)

    def detrended(self, values: Floats) -> Floats:
        """The rows with their daily and weekly pattern, which may itself change."""
        return self.rest(values) + self.profile

    def rest(self, values: Floats) -> Floats:
        """What is not expected of the rows: their noise, and their steps and bends."""
        rest = (scaled := self.scaled(values)) - self.trend - self.profile
        return rest if np.nanstd(rest) > ROUNDING * np.nanstd(scaled) else 0 * rest

    def adjusted(self, values: Floats) -> Floats:
        """The `rest`, with even noise. On the log scale, noise that grows less than the level would seem to shrink.

        Its differences are rescaled, and summed again, so that a step stays a step.
        """
        rest = self.rest(values)
        steps, level = np.diff(rest[known := ~np.isnan(rest)]), self.trend[known][1:]
        if self.pseudocount is None or not steps.any() or np.ptp(level) < MIN_GROWTH:
            return rest
        power = np.polyfit(level, np.log(np.abs(steps) + 0.1 * np.abs(steps).mean()), 1)[0].clip(-1, 0)
        rest[known] = np.r_[0, np.cumsum(steps / np.exp(power * (level - level.mean())))]
        return rest

    def step_size(self, values: Floats) -> float:
        """The mean step that is not expected, in the channel's units. The likelier scale has the smaller one."""
        slope = 1.0 if self.pseudocount is None else np.exp(np.nanmean(self.scaled(values)))
        rest = self.rest(values)
        return float(slope * np.abs(np.diff(rest[~np.isnan(rest)])).mean())

    def as_at(self, row: int, rest: Floats) -> Floats:
        """Some `rest` in the channel's units, on an average day at the trend of `row`."""
        if self.pseudocount is None:
            return np.asarray(rest + self.trend[row] + self.profile.mean())
        logs = np.minimum(rest + self.trend[row], np.log(MAX_VALUE))
        return np.asarray(np.exp(logs) * np.exp(self.profile).mean() - self.pseudocount)


def expected_of(values: Floats, seconds: Floats, clock: Floats) -> Expected | None:
    """None unless the rows have dates, span some days, and mostly differ from one to the next."""
    known = values[is_known := ~np.isnan(values)]
    if len(known) < MIN_ROWS or not np.ptp(clock[is_known]) >= MIN_DAYS * DAY or np.isnan(clock).any():
        return None
    if np.abs(known).max() > MAX_VALUE or not np.median(np.abs(np.diff(known))):
        return None
    calendar = Calendar.of(clock, interval := pacing.step_of(seconds))
    finer = Calendar.of(clock, interval, FINE_SLOT_SECONDS) if calendar and calendar.is_fine else None
    calendars = [each for each in (calendar, finer) if each]
    scales: list[float | None] = [None]
    if known.min() >= 0:
        scales.append(0.0 if known.min() else float(known[known > 0].min()))
    fits = [_with_profile(values, seconds, calendars, pseudocount) for pseudocount in scales]
    fit = min(fits, key=lambda each: each.step_size(values))
    flat = (fit.scaled(values) - fit.profile)[is_known]
    # Rows a week or more apart have no spikes to clip: one high row a year is a season.
    return fit._replace(trend=trend_of(without_spikes(flat) if calendar else flat, seconds[is_known], seconds))


def _with_profile(values: Floats, seconds: Floats, calendars: list[Calendar], pseudocount: float | None) -> Expected:
    """With no trend yet. The profile is fitted to the values less their moving mean, which a step hardly moves."""
    fit = Expected(pseudocount, np.zeros(len(values)), np.zeros(len(values)))
    if not calendars:
        return fit
    scaled, period = fit.scaled(values), 7 * DAY if np.ptp(seconds) >= 13 * DAY else DAY
    starts = (seconds - period / 2).clip(seconds[0], seconds[-1] - period)
    first, stop = np.searchsorted(seconds, [starts, starts + period], "right")
    sums, counts = (np.r_[0, np.nancumsum(each)] for each in (scaled - np.nanmean(scaled), ~np.isnan(scaled)))
    means = (sums[stop] - sums[first]) / (counts[stop] - counts[first]).clip(min=1)
    for calendar in calendars:
        profile = profile_of(scaled - means - fit.profile, calendar)
        if calendar.is_fine:
            profile = np.convolve(np.r_[profile[-1], profile, profile[0]], SMOOTHING, "valid")
        fit.profile[:] += calendar.at_rows(profile)
    return fit
