"""Fit a metric's profile over the week, so that neither an outage nor noise passes for a pattern."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import kernel
from amiss.core.statistics import median
from amiss.series.slots import SEVERAL_ROWS
from amiss.series.time import DAY, LONGEST_DAILY_INTERVAL, MONDAY

SLOT_SECONDS = 1800.0  # A season has one value for each half hour.
MIN_DAYS = 1.9  # Rows must span so many days, to show nearly every time of day twice.
MAX_DAYS = 371  # The profile comes from the latest 53 weeks of days that have rows.
MEDIAN_ROWS = 5000  # A median is taken of about so many rows, which is as good as all and quicker.
PATTERN_ERRORS = 2.5  # There is no profile unless the slots, taken together, differ by so many standard errors.
MIN_RELIABILITY = 0.7  # If odd and even days agree so well, a pattern counts in every slot. Less is mostly noise.
SLOT_ERRORS = 2.5  # Otherwise it counts only in the slots where it reaches so many standard errors.
BUMP_SLOTS = 2  # Bumps of up to so many slots are left to `habits`, which follows a job more closely.

# Three ways to sort the weekdays into kinds: all alike, weekends apart, and each apart.
KINDS_OF_DAY = np.zeros(7, np.int64), np.arange(7) // 5, np.arange(7)


def slots_for(interval: float, slot_seconds: float = SLOT_SECONDS) -> int:
    """How many slots a day has, for rows so many seconds apart. 0 if they lie too far apart for a week to show."""
    if interval > LONGEST_DAILY_INTERVAL:
        return 0
    return max(1, round(DAY / max(slot_seconds, interval)))


class Calendar(NamedTuple):
    """Where a group's rows lie in a table of days by slots of the day."""

    cells: Ints  # each row's cell in the flattened table; −1 if it is too old
    weekdays: Ints  # each day's weekday, from 0 for Monday
    slots: int  # in a day
    is_fine: bool  # whether a slot holds several rows
    places: Floats  # each row's position in a weekly profile, in slots

    @classmethod
    def of(cls, clock: Floats, interval: float, slot_seconds: float = SLOT_SECONDS) -> "Calendar | None":
        """Place rows by their local times. None if they are undated, too far apart, or span under two days."""
        slots = slots_for(interval, slot_seconds)
        if np.isnan(clock[0]) or not slots or np.ptp(clock) < MIN_DAYS * DAY:
            return None
        days_since_monday = (clock // DAY).astype(np.int64) - int(MONDAY / DAY)
        days, day = np.unique(days_since_monday, return_inverse=True)
        day -= max(0, len(days) - MAX_DAYS)
        place_in_day = clock % DAY * slots / DAY
        cells = np.where(day >= 0, day * slots + place_in_day.astype(np.int64), -1)
        # A slot's value belongs where its rows lie on average, which need not be its middle.
        phase = float(np.mean(place_in_day % 1))
        places = ((clock - MONDAY) * slots / DAY - phase) % (7 * slots)
        return cls(cells, days[-MAX_DAYS:] % 7, slots, interval < slot_seconds / SEVERAL_ROWS, places)

    def means(self, values: Floats) -> Floats:
        """Return (days, slots): the mean of the values in each cell, or NaN if it has none."""
        is_used = (self.cells >= 0) & ~np.isnan(values)
        cells = self.cells[is_used]
        size = len(self.weekdays) * self.slots
        counts = np.bincount(cells, minlength=size)
        sums = np.bincount(cells, values[is_used], minlength=size)
        return (sums / np.where(counts, counts, np.nan)).reshape(-1, self.slots)

    def at_rows(self, profile: Floats) -> Floats:
        """Interpolate a weekly profile at each row."""
        wrapped = np.r_[profile, profile[0]]
        return np.asarray(np.interp(self.places, np.arange(len(wrapped)), wrapped))


def profile_of(values: Floats, calendar: Calendar) -> Floats:
    """Return the offset from the metric's level in each slot of the week, from Monday.

    Every day shares one shape. Weekends, and then single days of the week, add what recurs on them.
    """
    level = median(values[:: 1 + len(values) // MEDIAN_ROWS])
    residuals = calendar.means(values - level)
    season = np.zeros((7, calendar.slots))
    # Noise alone passes the tests of single slots in some of the many; and if it is skewed, as counts are, in all.
    if not _has_pattern(residuals, calendar.weekdays):
        return season.ravel()
    for kind_of_weekday in KINDS_OF_DAY:
        kind_of_day = kind_of_weekday[calendar.weekdays]
        effect, reliability, error = _recurring(residuals, kind_of_day, kind_of_weekday[-1] + 1)
        effect *= _shares_kept(effect, reliability, error)
        season += effect[kind_of_weekday]
        residuals -= effect[kind_of_day]
    return _without_bumps(season.ravel()) if calendar.is_fine else season.ravel()


def _shares_kept(effect: Floats, reliability: float, error: float) -> Floats:
    """How much of each slot's effect to keep. A small one is shrunk to 0, unless the whole pattern is reliable."""
    overall = reliability if reliability > MIN_RELIABILITY else 0.0
    least = SLOT_ERRORS * error
    shrinkage = np.divide(least, effect, out=np.ones_like(effect), where=abs(effect) > least) ** 2
    return np.asarray(np.maximum(overall, 1 - shrinkage))


def _has_pattern(table: Floats, weekdays: Ints) -> bool:
    """Whether the slots of some kinds of day differ beyond chance.

    Their values show one slot that stands out, and their ranks show a pattern among spikes or outages.
    """
    days, slots = np.nonzero(~np.isnan(table))
    values = table[days, slots]
    groupings = [kinds[weekdays[days]] * table.shape[1] + slots for kinds in KINDS_OF_DAY]
    if any(_anova_score(values, groups) > PATTERN_ERRORS for groups in groupings):
        return True
    ranks = np.searchsorted(np.sort(values), values).astype(float)
    return any(_anova_score(ranks, groups) > PATTERN_ERRORS for groups in groupings)


def _anova_score(values: Floats, groups: Ints) -> float:
    """How far the groups' means differ: an analysis of variance, as a normal score."""
    counts = np.bincount(groups)
    used = int(np.count_nonzero(counts))
    if not 1 < used < len(values) or not np.ptp(values):
        return 0.0
    values = (values - values.mean()) / np.ptp(values)
    means = (np.bincount(groups, values) / counts.clip(min=1))[groups]
    degrees_between = used - 1
    degrees_within = len(values) - used
    between = np.sum(means**2) / degrees_between
    within = np.sum((values - means) ** 2) / degrees_within
    # The cube root of F is about normal (Paulson's approximation).
    root = np.cbrt(between / max(within, 1e-30))
    upper = 2 / (9 * degrees_between)
    lower = 2 / (9 * degrees_within)
    return float(((1 - lower) * root - (1 - upper)) / np.sqrt(lower * root**2 + upper))


@kernel
def _recurring(table: Floats, kind_of_day: Ints, kinds: int) -> tuple[Floats, float, float]:
    """Find what recurs in a table of (days, slots), on each kind of day.

    Returns the (kinds, slots) medians, their split-half reliability, and their standard error. The two halves are
    the odd and the even days.
    """
    effect = np.zeros((kinds, table.shape[1]))
    products = 0.0
    squares = 1e-300  # This and `count` are divided by, and may get nothing added.
    errors = 0.0
    count = 1e-300
    seen = np.empty(len(table) + 1)
    for kind in range(kinds):
        for slot in range(table.shape[1]):
            days = 0
            for day in range(len(table)):
                if kind_of_day[day] == kind and not np.isnan(table[day, slot]):
                    seen[days] = table[day, slot]
                    days += 1
            if days == 1 and kinds == 1:
                # One value counts only for the shape that all days share, where the other slots vouch for it.
                effect[kind, slot] = seen[0]
            elif days > 1:
                # Two values get a 0 as their third. So the one nearer to 0 counts, and only if they agree in sign.
                seen[days] = 0
                effect[kind, slot] = _median(seen[: max(days, 3) : 1])
                even = _median(seen[:days:2])
                odd = _median(seen[1:days:2])
                products += even * odd
                squares += (even + odd) ** 2 / 4
                errors += (even - odd) ** 2 / 4
                count += 1
    return effect, products / squares, np.sqrt(errors / count)


@kernel
def _median(values: Floats) -> float:
    """Take a median by insertion sort, which is quickest for a few values, and compiles far faster than NumPy's."""
    ordered = np.empty(len(values))
    for count, value in enumerate(values):
        at = count
        while at and ordered[at - 1] > value:
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = value
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _without_bumps(profile: Floats) -> Floats:
    """Smooth a profile by a running median, which drops narrow bumps and keeps edges."""
    wrapped = np.r_[profile[-BUMP_SLOTS:], profile, profile[:BUMP_SLOTS]]
    windows = sliding_window_view(wrapped, 2 * BUMP_SLOTS + 1)
    return np.asarray(np.sort(windows)[:, BUMP_SLOTS])
