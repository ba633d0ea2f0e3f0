"""Days that differ from their weekday: those of the month, such as its last, and those of the year, such as holidays.

A *table* is (days, slots of the day), on a metric's own scale or in logarithms. An occasion's effect is a range for
each slot, (slots, 2), and a value anywhere within that is as expected.
"""

import math
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.statistics import robust_deviation, row_medians
from amiss.series.circumstances import Holidays
from amiss.series.time import weekday_of

ANY_HOLIDAY = "holiday"
LEAST_TIMES = 3  # that an occasion must have come, unless it is a holiday
ERRORS = 5.0  # standard errors of its median effect
AGREEMENT = 0.75  # the share of its days on which at least half of that effect shows
LEEWAY = 0.15  # of its effect, by which the next such day may lie beyond the past ones


class Rest(NamedTuple):
    """What the other terms leave of a metric, as tables."""

    means: Floats
    lows: Floats  # of each slot's rows
    highs: Floats

    def less(self, table: Floats) -> "Rest":
        return Rest(*(each - table for each in self))


class Days:
    """Some days, and the occasions that they are. Of several of the month, or of the year, the first counts."""

    def __init__(self, numbers: Ints, holidays: Holidays | None) -> None:
        self.numbers = numbers  # since 1970, rising
        self.weekdays = weekday_of(numbers).astype(np.int64)
        self._holidays = holidays
        self._dates = numbers.astype("datetime64[D]")

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def of_month(self) -> dict[str, Bools]:
        """Which days are each occasion."""
        months = self._dates.astype("datetime64[M]")
        firsts = months.astype("datetime64[D]")
        lasts = (months + 1).astype("datetime64[D]") - 1
        day_of_month = (self._dates - firsts).astype(np.int64) + 1
        return {
            "the month's last day": self._dates == lasts,
            "the month's last working day": self._dates == np.busday_offset(lasts, 0, roll="backward"),
            "the month's first day": day_of_month == 1,
            "the month's first working day": self._dates == np.busday_offset(firsts, 0, roll="forward"),
            "the month's last day but one": self._dates == lasts - 1,
            **{f"day {number} of the month": day_of_month == number for number in range(2, 31)},
        }

    @cached_property
    def of_year(self) -> dict[str, list[int]]:
        """The places of each occasion's days: holidays, then dates such as `12-24`, then the days beside holidays."""
        places = dict(zip(self.numbers.tolist(), range(len(self)), strict=True))
        named = self._holidays.around(self.numbers) if self._holidays else {}
        found = defaultdict(list)
        for day in sorted(named.keys() & places.keys()):
            found[f"{ANY_HOLIDAY} {named[day]}"].append(places[day])
        found[ANY_HOLIDAY] = [place for own in found.values() for place in own]
        for day, date in zip(places, np.datetime_as_string(self._dates).tolist(), strict=True):
            if day not in named:
                found[date[-5:]].append(places[day])
        for day, name in named.items():
            for word, beside in (("before", day - 1), ("after", day + 1)):
                if beside in places and beside not in named:
                    found[f"{word} {name}"].append(places[beside])
        return dict(found)

    @cached_property
    def is_holiday(self) -> Bools:
        found = np.zeros(len(self), bool)
        if self._holidays is not None:
            found[self.of_year[ANY_HOLIDAY]] = True
        return found

    @property
    def has_calendar(self) -> bool:
        return self._holidays is not None


def fit_month(rest: Rest, days: Days) -> dict[str, Floats]:
    """The occasions that stand out, each on the days that no earlier one has claimed."""
    noise = _Noise.of(rest)
    is_free = ~days.is_holiday
    scores = np.nan_to_num(rest.means / noise.deviations.clip(min=1e-300)).clip(-2 * ERRORS, 2 * ERRORS)
    found = {}
    for name, is_own in days.of_month.items():
        own = np.flatnonzero(is_own & is_free)
        if np.abs(scores[own].sum(axis=0)).max() > ERRORS / 2 * math.sqrt(len(own)):  # or it cannot be plain
            effect = _if_plain(rest, own, noise)
            if effect is not None:
                found[name] = effect
                is_free = is_free & ~is_own
    return found


def fit_year(rest: Rest, days: Days, week: Floats) -> dict[str, Floats]:
    """Effects on a working day. Each holiday that has come twice has its own, and any other may be like any of them."""
    noise = _Noise.of(rest)
    is_working = (~_days_off(week)[days.weekdays] & ~np.isnan(rest.means).all(axis=1)).tolist()
    stands_out = np.asarray((np.abs(rest.means) > 2 * noise.deviations).any(axis=1)).tolist()
    rest = rest.less(_working_day(week) - week[days.weekdays])
    found = {}
    for name, places in days.of_year.items():
        own = [place for place in places if is_working[place]]
        if name.startswith(ANY_HOLIDAY):
            if len(own) > 1 or (own and name == ANY_HOLIDAY):
                found[name] = _range_of(rest, np.array(own), noise, share=0.0 if len(own) < 10 else 0.05)
        elif sum(stands_out[place] for place in own) >= LEAST_TIMES:
            effect = _if_plain(rest, np.array(own), noise)
            if effect is not None:
                found[name] = effect
    if days.has_calendar and sum(is_working[place] for place in days.of_year[ANY_HOLIDAY]) < LEAST_TIMES:
        weekend = week[np.abs(week - _working_day(week)).sum(axis=1).argmax()] - _working_day(week)
        past = found.get(ANY_HOLIDAY, np.zeros((len(weekend), 2)))
        found[ANY_HOLIDAY] = _spread_to_neighbours(_hull(past, np.c_[weekend, weekend]))
    return found


def effects_of(known: dict[str, Floats], days: Days, week: Floats) -> Floats:
    """(days, slots, 2)."""
    found = np.zeros((len(days), week.shape[1], 2))
    if not known:
        return found
    for name in reversed([name for name in days.of_month if name in known]):
        found[days.of_month[name]] = known[name]
    of_year = np.full(found.shape, np.nan)
    for name in reversed([name for name in days.of_year if name in known]):
        of_year[days.of_year[name]] = known[name]
    of_year += (_working_day(week) - week[days.weekdays])[:, :, None]
    is_off = _days_off(week)[days.weekdays]  # then it may also be an ordinary day off
    of_year[is_off, :, 0] = np.minimum(of_year[is_off, :, 0], 0)
    of_year[is_off, :, 1] = np.maximum(of_year[is_off, :, 1], 0)
    return np.asarray(found + np.nan_to_num(of_year))


class _Noise(NamedTuple):
    deviations: Floats  # of each slot's mean
    reach: float  # how far noise takes a slot's lowest and highest rows from 0

    @classmethod
    def of(cls, rest: Rest) -> "_Noise":
        """A slot in which a job comes and goes is noisier than the others."""
        deviation = robust_deviation(rest.means)
        own = np.nan_to_num(1.48 * row_medians(np.abs(rest.means).T))
        return cls(np.maximum(own, deviation), robust_deviation(rest.highs - rest.means) / 1.48 + deviation)


def _if_plain(rest: Rest, days: Ints, noise: _Noise) -> Floats | None:
    """The effect in the slots where these days agree on one; and beside those, anything up to it."""
    if len(days) < LEAST_TIMES:
        return None
    means = rest.means[days]
    medians = np.nan_to_num(row_medians(means.T))
    times = np.count_nonzero(~np.isnan(means), axis=0)
    is_large = np.abs(medians) * np.sqrt(times) > 1.25 * ERRORS * noise.deviations
    agreeing = np.count_nonzero(means * np.sign(medians) > np.abs(medians) / 2, axis=0)
    is_plain = is_large & (times >= LEAST_TIMES) & (agreeing >= AGREEMENT * times)
    if not is_plain.any():
        return None
    effect = np.where(is_plain[:, None], _range_of(rest, days, noise, share=0.1), 0.0)
    is_inside = is_plain & np.roll(is_plain, 1) & np.roll(is_plain, -1)
    return np.where(is_inside[:, None], effect, _spread_to_neighbours(effect))


def _range_of(rest: Rest, days: Ints, noise: _Noise, share: float) -> Floats:
    """How far these days went, beyond what noise explains; without that `share` of them at each end."""
    medians = np.nan_to_num(row_medians(rest.means[days].T))
    lows = np.where(np.isnan(rest.lows[days]), medians, rest.lows[days] + noise.reach)
    highs = np.where(np.isnan(rest.highs[days]), medians, rest.highs[days] - noise.reach)
    leeway = LEEWAY * np.abs(medians) / np.sqrt(len(days) / 2)
    spared = int(share * len(days))
    low = np.minimum(np.sort(lows, axis=0)[spared], medians) - leeway
    high = np.maximum(np.sort(highs, axis=0)[-1 - spared], medians) + leeway
    return np.column_stack([low, high])


def _spread_to_neighbours(effect: Floats) -> Floats:
    """An edge may come a slot early or late."""
    return _hull(effect, _hull(np.roll(effect, 1, axis=0), np.roll(effect, -1, axis=0)))


def _hull(first: Floats, second: Floats) -> Floats:
    return np.column_stack([np.minimum(first[:, 0], second[:, 0]), np.maximum(first[:, 1], second[:, 1])])


def _working_day(week: Floats) -> Floats:
    return np.asarray(np.sort(week, axis=0)[3])


def _days_off(week: Floats) -> Bools:
    """Which weekdays are a metric's weekend: at most two, that lie far from the others."""
    apart = np.abs(week - _working_day(week)).mean(axis=1)
    return np.asarray(apart > max(2 * np.sort(apart)[-3], apart.max() / 3))
