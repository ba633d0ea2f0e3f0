"""Fit a metric's profile over the week, so that neither an outage nor noise passes for a pattern."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import kernel
from amiss.core.statistics import median
from amiss.series.time import DAY, MONDAY

SLOT_SECONDS = 1800.0
MIN_DAYS = 1.9  # days that the rows must span to have a calendar
MAX_DAYS = 371  # only so many of the latest days with rows give the profile
KINDS_OF_DAY = np.zeros(7, np.int64), np.arange(7) // 5, np.arange(7)  # all alike; weekends apart; each apart
PATTERN_ERRORS = 2.5  # standard errors by which the slots must differ, taken together, for there to be any profile
MIN_RELIABILITY = 0.7  # between odd and even days, for a pattern to count in every slot: less is mostly noise
SLOT_ERRORS = 2.5  # standard errors, for a pattern to count in one slot alone


def slots_for(interval: float, slot_seconds: float = SLOT_SECONDS) -> int:
    """How many slots a day has, for rows so many seconds apart. 0 if they lie too far apart for a week to show."""
    return 0 if interval > 1.5 * DAY else max(1, round(DAY / max(slot_seconds, interval)))


class Calendar(NamedTuple):
    """Where a group's rows lie in a table of days by slots of the day."""

    cells: Ints  # each row's cell in the flattened table; −1 if it is too old
    weekdays: Ints  # each day's weekday, from 0 for Monday
    slots: int  # in a day
    is_fine: bool  # whether a slot holds several rows
    places: Floats  # each row's position in a weekly profile, in slots

    @classmethod
    def of(cls, clock: Floats, interval: float, slot_seconds: float = SLOT_SECONDS) -> "Calendar | None":
        """None if the rows have no dates, lie too far apart, or hold no time of day twice."""
        slots = slots_for(interval, slot_seconds)
        if np.isnan(clock[0]) or not slots or np.ptp(clock) < MIN_DAYS * DAY:
            return None
        days, day = np.unique((clock // DAY).astype(np.int64) + 3, return_inverse=True)
        place, day = clock % DAY * slots / DAY, day - max(0, len(days) - MAX_DAYS)
        cells, phase = np.where(day >= 0, day * slots + place.astype(np.int64), -1), float(np.mean(place % 1))
        places = ((clock - MONDAY) * slots / DAY - phase) % (7 * slots)
        return cls(cells, days[-MAX_DAYS:] % 7, slots, interval < slot_seconds / 1.5, places)

    def means(self, values: Floats) -> Floats:
        """(days, slots); NaN where there is no value."""
        known, size = (self.cells >= 0) & ~np.isnan(values), len(self.weekdays) * self.slots
        counts, sums = (np.bincount(self.cells[known], weights, size) for weights in (None, values[known]))
        return (sums / np.where(counts, counts, np.nan)).reshape(-1, self.slots)

    def at_rows(self, profile: Floats) -> Floats:
        return np.asarray(np.interp(self.places, np.arange(len(profile) + 1), np.r_[profile, profile[0]]))


def profile_of(values: Floats, calendar: Calendar) -> Floats:
    """The offset from the metric's level in each slot of the week, from Monday.

    Every day shares one shape. Weekends, and then single days of the week, add what recurs on them.
    """
    rest = calendar.means(values - median(values[:: 1 + len(values) // 5000]))
    season = np.zeros((7, calendar.slots))
    # Noise alone passes the tests below in some of the many slots; and if it is skewed, as counts are, in all.
    for kinds in KINDS_OF_DAY if _has_pattern(rest, calendar.weekdays) else ():
        kind = kinds[calendar.weekdays]
        effect, reliability, error = _recurring(rest, kind, kinds[-1] + 1)
        overall = reliability if reliability > MIN_RELIABILITY else 0.0
        least = SLOT_ERRORS * error  # a smaller effect is shrunk away, unless the whole pattern is reliable
        shrinkage = np.divide(least, effect, out=np.ones_like(effect), where=abs(effect) > least) ** 2
        effect *= np.maximum(overall, 1 - shrinkage)
        season += effect[kinds]
        rest -= effect[kind]
    return _without_bumps(season.ravel()) if calendar.is_fine else season.ravel()


def _has_pattern(table: Floats, weekdays: Ints) -> bool:
    """Whether the slots of some kinds of day differ beyond chance.

    Their values show one slot that stands out, and their ranks show a pattern among spikes or outages.
    """
    days, slots = np.nonzero(~np.isnan(table))
    values, groupings = table[days, slots], [kinds[weekdays[days]] * table.shape[1] + slots for kinds in KINDS_OF_DAY]
    if any(_evidence(values, groups) > PATTERN_ERRORS for groups in groupings):
        return True
    ranks = np.searchsorted(np.sort(values), values).astype(float)
    return any(_evidence(ranks, groups) > PATTERN_ERRORS for groups in groupings)


def _evidence(values: Floats, groups: Ints) -> float:
    """How far the groups' means differ: an analysis of variance, as a normal score."""
    counts = np.bincount(groups)
    used = int(np.count_nonzero(counts))
    if not 1 < used < len(values) or not np.ptp(values):
        return 0.0
    values = (values - values.mean()) / np.ptp(values)
    means = (np.bincount(groups, values) / counts.clip(min=1))[groups]
    between, within = np.sum(means**2) / (used - 1), np.sum((values - means) ** 2) / (len(values) - used)
    # The cube root of F is about normal (Paulson's approximation).
    root, upper, lower = np.cbrt(between / max(within, 1e-30)), 2 / (9 * (used - 1)), 2 / (9 * (len(values) - used))
    return float(((1 - lower) * root - (1 - upper)) / np.sqrt(lower * root**2 + upper))


@kernel
def _recurring(table: Floats, kind: Ints, kinds: int) -> tuple[Floats, float, float]:
    """For each kind of day, the median of each slot; the split-half reliability of those; and their standard error.

    Of two values, the one nearer 0 counts, and only if they agree in sign. One value counts only for the shape of
    every day, where the other slots vouch for it.
    """
    effect, products, squares, errors, count = np.zeros((kinds, table.shape[1])), 0.0, 1e-300, 0.0, 1e-300
    seen = np.empty(len(table) + 1)
    for each in range(kinds):
        for slot in range(table.shape[1]):
            days = 0
            for day in range(len(table)):
                if kind[day] == each and not np.isnan(table[day, slot]):
                    seen[days], days = table[day, slot], days + 1
            if days == 1 and kinds == 1:
                effect[each, slot] = seen[0]
            elif days > 1:
                seen[days] = 0
                first, second = _median(seen[:days:2]), _median(seen[1:days:2])
                effect[each, slot] = _median(seen[: max(days, 3) : 1])
                products, squares = products + first * second, squares + (first + second) ** 2 / 4
                errors, count = errors + (first - second) ** 2 / 4, count + 1
    return effect, products / squares, np.sqrt(errors / count)


@kernel
def _median(values: Floats) -> float:
    """By insertion sort, which is the quickest for a few values, and compiles in a fraction of the time."""
    ordered = np.empty(len(values))
    for count, value in enumerate(values):
        at = count
        while at and ordered[at - 1] > value:
            ordered[at], at = ordered[at - 1], at - 1
        ordered[at] = value
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _without_bumps(profile: Floats) -> Floats:
    """A running median keeps edges, and drops bumps of two slots or less, which are left to `habits`."""
    return np.asarray(np.sort(sliding_window_view(np.r_[profile[-2:], profile, profile[:2]], 5))[:, 2])
