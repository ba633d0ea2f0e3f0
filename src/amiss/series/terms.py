"""The terms of a forecast that are known beforehand: the weekday of daily rows, the year, occasions and context.

They are fitted once, to a metric's whole history. The forecaster takes them out of each value, and follows the rest.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss.core.arrays import Bools, Floats, Ints, Records, record_type
from amiss.core.columns.scales import fits_better_in_logs
from amiss.core.compiled import kernel
from amiss.core.statistics import robust_deviation, row_medians
from amiss.core.storage.records import Record, Shape
from amiss.series import context, occasions, regression, seasons
from amiss.series.circumstances import Circumstances, Holidays
from amiss.series.context import Influence
from amiss.series.occasions import Days, Rest
from amiss.series.seasons import Calendar
from amiss.series.time import DAY, WEEK, YEAR, is_coarse

LEAST_MONTHS = 59 * DAY  # that a history must span for a day of the month to come three times
LEAST_YEARS = 1.9 * YEAR
HARMONICS = 1, 2, 3, 5, 8, 12  # of the year, among which held-out years choose
YEAR_GAIN = 0.85  # of the error without them, at most, must be left
LEVEL_DAYS = 29  # over which the running level is taken
ODD = 4.0  # deviations, for a day to be left out of what is learnt
MAX_ODD = 0.08  # of the days
RARE = 0.02  # of the values may be 0 or less, as in an outage, for the rest to be taken in logarithms
SPREAD_ERRORS = 4.0  # over the root of its days: by so much a weekday's noise must pass the others'
LARGEST_LOG = 30.0

# A value is expected to be `factor` × (the ordinary one + something from `low` + `low_share` × the ordinary to `high`).
# Its noise is `spread` times the ordinary one's, beyond that factor.
EFFECT = record_type(factor=np.float64, spread=np.float64, low_share=np.float64, low=np.float64, high=np.float64)
NO_EFFECTS = np.zeros((0, 0), EFFECT)


class Terms(Record):
    """Of one metric. They add up: in logarithms if `is_log`, and else on its own scale."""

    is_log: bool
    week: Annotated[Floats, Shape(7, "slots")]  # With several slots in a day the forecaster has its own, and learns on.
    year: Annotated[Floats, Shape("waves")]
    occasions: tuple[str, ...]
    ranges: Annotated[Floats, Shape("occasions", "slots", 2)]
    influences: tuple[Influence, ...]
    spreads: tuple[float, ...] = ()  # of daily rows, if the noise of some weekdays is far larger than that of others

    def is_consistent(self) -> bool:
        has_spreads = len(self.spreads) in (0, 7) and all(each >= 1 for each in self.spreads)
        return (
            has_spreads
            and len(self.occasions) == len(self.ranges)
            and len(self.year) % 2 == 0
            and self.week.shape[1] > 0
        )

    @property
    def has_weekdays(self) -> bool:
        return self.week.shape[1] == 1 and bool(self.week.any())

    @property
    def is_empty(self) -> bool:
        return not (self.has_weekdays or len(self.year) or self.occasions or self.influences or self.spreads)

    def of_days(self, days: Days) -> Floats:
        """(days, slots, 2): the low and the high of all but the context."""
        found = occasions.effects_of(dict(zip(self.occasions, self.ranges, strict=True)), days, self.week)
        found += _of_year(self.year, days)[:, None, None]
        if self.has_weekdays:
            found += self.week[days.weekdays][:, :, None]
        return found

    def spreads_of(self, days: Days) -> Floats:
        """A holiday may be as noisy as any day."""
        spreads = np.array(self.spreads)
        return np.where(days.is_holiday, spreads.max(), spreads[days.weekdays])

    def fill(self, effects: Records, of_calendar: Floats, known: Circumstances) -> None:
        """Write the `EFFECT` of some rows, given what `of_days` has for them."""
        if self.influences:
            of_calendar = of_calendar + context.effects_of(self.influences, known.context, len(effects))
        low, high = of_calendar.T
        if self.is_log:
            effects["factor"] = np.exp(high.clip(-LARGEST_LOG, LARGEST_LOG))
            effects["low_share"] = np.expm1(low - high)
        else:
            effects["low"] = low
            effects["high"] = high

    def phrases(self) -> list[str]:
        """What it knows, each to go before the metric's name."""
        of_month = [each for each in self.occasions if "month" in each and not each.startswith("holiday")]
        has_holidays = any(each.startswith("holiday") for each in self.occasions)
        found = {
            "weekdays in": self.has_weekdays,
            "a yearly pattern in": len(self.year) > 0,
            **{f"{each} in": True for each in of_month},
            "holidays in": has_holidays,
            "days of the year in": not has_holidays and len(self.occasions) > len(of_month),
        }
        return [phrase for phrase, holds in found.items() if holds]


class Grid(NamedTuple):
    """Where a history's rows lie in a table of days by slots. Rows without dates all lie in one cell."""

    clock: Floats
    days: Days  # that have rows
    day: Ints  # of each row, among those
    slot: Ints
    slots: int
    interval: float
    calendar: Calendar | None  # if a week shows in them

    @classmethod
    def of(cls, clock: Floats, interval: float, holidays: Holidays | None) -> "Grid":
        is_dated = not np.isnan(clock[0])
        slots = max(seasons.slots_for(interval), 1) if is_dated else 1
        numbers, day = days_of(clock)
        days = Days(numbers, holidays if is_dated and interval < 1.5 * DAY else None)
        return cls(clock, days, day, slots_of(clock, slots), slots, interval, Calendar.of(clock, interval))

    @property
    def is_dated(self) -> bool:
        return not np.isnan(self.clock[0])

    @property
    def is_coarse(self) -> bool:
        return self.is_dated and is_coarse(self.interval)


def days_of(clock: Floats) -> tuple[Ints, Ints]:
    """The days since 1970 on which some rows lie, and each row's place among those."""
    numbers, places = np.unique((np.nan_to_num(clock) // DAY).astype(np.int64), return_inverse=True)
    return numbers, places


def slots_of(clock: Floats, slots: int) -> Ints:
    return np.asarray(np.minimum((np.nan_to_num(clock) % DAY * slots / DAY).astype(np.int64), slots - 1))


class Draft(NamedTuple):
    """A metric's terms without its occasions, and what they leave of it."""

    terms: Terms
    rest: Rest
    residuals: Floats  # of each row

    @property
    def error(self) -> float:
        """Their mean size, without the largest."""
        sizes = np.sort(np.abs(self.residuals[np.isfinite(self.residuals)]))
        return float(sizes[: 1 + int(0.9 * len(sizes))].mean()) if len(sizes) else 0.0


def may_have_terms(clock: Floats, interval: float, known: Circumstances) -> bool:
    if known.context is not None:
        return True
    return not np.isnan(clock[0]) and (
        known.holidays is not None or is_coarse(interval) or bool(np.ptp(clock) > LEAST_MONTHS)
    )


def fit(values: Floats, grid: Grid, known: Circumstances) -> tuple[Terms, Bools]:
    """A metric's terms; and which of its rows, if each is a day or more, lie too far from those to be learnt."""
    terms, rest, residuals = _best_draft(values, grid, known)
    found: dict[str, Floats] = {}
    if grid.is_dated and grid.interval < 1.5 * DAY:
        found = occasions.fit_month(rest, grid.days)
        of_month = occasions.effects_of(found, grid.days, terms.week).mean(axis=2)
        found |= occasions.fit_year(rest.less(of_month), grid.days, terms.week)
    ranges = np.array(list(found.values())).reshape(len(found), grid.slots, 2)
    terms = terms.replace(occasions=tuple(found), ranges=ranges)
    if not grid.is_coarse:
        return terms, np.zeros(len(values), bool)

    allowed = occasions.effects_of(found, grid.days, terms.week)[grid.day, grid.slot]
    residuals = residuals - residuals.clip(*allowed.T)
    if grid.calendar is not None:
        terms = terms.replace(spreads=_spreads(residuals, grid.days.weekdays[grid.day]))
    if terms.spreads:
        residuals = residuals / terms.spreads_of(grid.days)[grid.day]
    sizes = np.nan_to_num(np.abs(residuals))
    is_odd = sizes > max(ODD * robust_deviation(residuals), np.quantile(sizes, 1 - MAX_ODD))
    return terms, is_odd | (terms.is_log & (values <= 0))


def _spreads(residuals: Floats, weekdays: Ints) -> tuple[float, ...]:
    """Each weekday's noise as a multiple of a typical day's, where it is plainly more: weekends follow the weather."""
    deviations = np.array([robust_deviation(residuals[weekdays == each]) for each in range(7)])
    typical = np.sort(deviations)[3]
    if not typical:
        return ()
    ratios = deviations / typical
    is_plain = ratios > 1 + SPREAD_ERRORS / math.sqrt(len(residuals) / 7)
    return tuple(np.where(is_plain, ratios, 1.0).tolist()) if is_plain.any() else ()


def _best_draft(values: Floats, grid: Grid, known: Circumstances) -> Draft:
    """An amount's terms multiply, unless they fit its context better by adding up."""
    is_positive = values > 0
    if is_positive.sum() < (1 - RARE) * np.isfinite(values).sum():
        return _draft(values, grid, known, is_log=False)
    logarithms = np.log(np.where(is_positive, values, np.nan))
    in_logs = _draft(logarithms, grid, known, is_log=True)
    if known.context is None:
        return in_logs
    plain = _draft(values, grid, known, is_log=False)
    return in_logs if fits_better_in_logs(in_logs.error, plain.error, logarithms) else plain


def _draft(values: Floats, grid: Grid, known: Circumstances, is_log: bool) -> Draft:
    is_holiday = grid.days.is_holiday
    influences = _fit_context(np.where(is_holiday[grid.day], np.nan, values), grid, known, is_log)
    if influences:
        values = values - context.effects_of(influences, known.context, len(values)).mean(axis=1)
    table = Rest(*_tabled(values, grid.day, grid.slot, len(grid.days), grid.slots))

    week = np.zeros((7, grid.slots))
    if grid.calendar is not None:
        ordinary = values - _running_level(row_medians(table.means), grid)[grid.day]
        week = seasons.profile_of(np.where(is_holiday[grid.day], np.nan, ordinary), grid.calendar).reshape(7, -1)
        week = week - np.median(week)
    of_week = week[grid.days.weekdays]
    daily = np.where(is_holiday, np.nan, row_medians(table.means - of_week))
    year = _fit_year(daily, grid.days.numbers.astype(float) * DAY)
    of_year = _of_year(year, grid.days)
    smooth = of_week + (of_year + _running_level(daily - of_year, grid))[:, None]
    terms = Terms(is_log, week, year, (), np.zeros((0, grid.slots, 2)), influences)
    return Draft(terms, table.less(smooth), values - smooth[grid.day, grid.slot])


def _of_year(year: Floats, days: Days) -> Floats:
    return np.asarray(regression.waves(days.numbers.astype(float) * DAY, len(year) // 2) @ year)


def _fit_context(values: Floats, grid: Grid, known: Circumstances, is_log: bool) -> tuple[Influence, ...]:
    if known.context is None:
        return ()
    if not grid.is_dated:
        return context.fit(values, known.context, is_log)
    span = np.ptp(grid.clock)
    others = np.c_[regression.trend(grid.clock), regression.waves(grid.clock, 3 if span > LEAST_YEARS else 0)]
    weekdays = grid.days.weekdays[grid.day]
    cells = (weekdays if span > 4 * WEEK else weekdays // 5) * grid.slots + grid.slot
    return context.fit(values, known.context, is_log, others, cells if grid.calendar is not None else None)


def _fit_year(daily: Floats, clock: Floats) -> Floats:
    """As many harmonics as best foretell each year from the others; or none, if the years are not alike."""
    clock = clock[np.isfinite(daily)]
    daily = daily[np.isfinite(daily)]
    if len(clock) < 8 or np.ptp(clock) < LEAST_YEARS:
        return np.zeros(0)
    counts = [each for each in HARMONICS if 2 * each < YEAR / np.median(np.diff(clock)) - 0.5] or [1]
    trend = regression.trend(clock)
    waves = regression.waves(clock, counts[-1])
    coefficients, residuals, weights = regression.robust_fit(np.c_[waves, trend], daily)
    table = np.c_[waves, residuals + waves @ coefficients[: waves.shape[1]]]
    years = ((clock - clock[0]) // YEAR).astype(int)
    products = np.array(
        [(table[years == each].T * weights[years == each]) @ table[years == each] for each in set(years)]
    )

    def held_out_error(count: int) -> float:
        kept = [*range(2 * count), -1]
        own = products[:, kept][:, :, kept]
        fits = (np.r_[-regression.solved(own.sum(axis=0) - held), 1] for held in own)
        return float(sum(each @ held @ each for each, held in zip(fits, own, strict=True)))

    best = min(counts, key=held_out_error)
    if held_out_error(best) > YEAR_GAIN * products[:, -1, -1].sum():
        return np.zeros(0)
    kept = [*range(2 * best), -1]
    return regression.solved(products.sum(axis=0)[kept][:, kept])


def _running_level(daily: Floats, grid: Grid) -> Floats:
    """The median of the days around each. It is of at least 13, so that no row sets its own level."""
    reach = max(round(LEVEL_DAYS * DAY / max(grid.interval, DAY)) // 2, 6)
    return row_medians(sliding_window_view(np.pad(daily, reach, constant_values=np.nan), 2 * reach + 1))


@kernel
def _tabled(values: Floats, day: Ints, slot: Ints, days: int, slots: int) -> tuple[Floats, Floats, Floats]:
    """The mean, the lowest and the highest of each cell; or NaN."""
    means = np.full((days, slots), np.nan)
    lows = means.copy()
    highs = means.copy()
    counts = np.zeros((days, slots))
    for row, value in enumerate(values):
        if np.isfinite(value):
            cell = day[row], slot[row]
            counts[cell] += 1
            if counts[cell] == 1:
                means[cell] = lows[cell] = highs[cell] = value
            means[cell] += (value - means[cell]) / counts[cell]
            lows[cell] = min(lows[cell], value)
            highs[cell] = max(highs[cell], value)
    return means, lows, highs
