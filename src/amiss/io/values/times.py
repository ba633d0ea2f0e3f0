"""Recognise and read a column of times."""

import re
from datetime import tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa

from amiss.core.arrays import Bools, Floats, Ints
from amiss.errors import AmissError
from amiss.io.options import DateOrder
from amiss.io.table import Table
from amiss.io.values import cells, dates

# Names of columns, from those that are evidence enough to those that need the values to agree.
SURELY_TIME = re.compile(
    r"""(?ix)^(
        [@_]?time_?stamps? | _time | ts | date | date[_ ]?time
        | (epoch|unix) ([\W_]* (epoch|time|stamp|ts|utc|[mun]s|(milli|micro|nano)?(s|sec|seconds)))* \W?  # epoch (ms)
    )$"""
)
PLAIN_TIME = re.compile(r"(?i)^(t|time|seconds|elapsed)([ _]?[(\[]?(s|sec|ms)[)\]]?)?$")
MAYBE_TIME = re.compile(r"(?i)(^|[^a-z])(t|ts|time|timestamp|date|datetime|at|ds|x0)($|[^a-z\d])")
MAYBE_HOUR = re.compile(r"(?i)time|hour|clock|zeit|heure|hora|时|時")
DURATION = re.compile(
    r"(?i)(^|[^a-z])(response|cpu|gc|io|wait|idle|busy|run|exec|execution|processing|elapsed|pause|total|avg|mean)"
    r"[\W_]+time"
)
MAYBE_DURATION = re.compile(r"(?i)[\W_]time(?!stamp)|time[\W_]")
FIRST_UNNAMED = "x0"  # what the first column of a file without a header is called

# Cells.
HOUR = re.compile(rf"\s*{dates.HOUR}\s*")
MIDNIGHT = r"[T ]00:00:00$"
OFFSET = r"\d:\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$"

# Numbers that are dates.
EPOCH_RANGE = (3e8, 5e9)  # Unix seconds: 1979 to 2128
RECENT = (1.26e9, 2.2e9)  # Unix seconds: 2010 to 2039
TICKS_PER_SECOND = (1.0, 1e3, 1e6, 1e9)  # the resolutions in which Unix times come
SERIAL_RANGE = (32_874, 73_051)  # a spreadsheet's days: 1990 to 2100
SERIAL_1970 = 25_569  # a spreadsheet's day for 1 January 1970
SERIAL_ROUNDING = 0.1  # seconds: days that are this near to whole seconds were rounded from them
COMPACT_DATES = {"%Y%m%d": (19e6, 22e6), "%Y%m%d%H%M%S": (19e12, 22e12)}  # 1900 to 2199

SAMPLE = 50  # cells that show whether a column of text holds dates
MOSTLY_SORTED = 0.9  # the share of steps that go one way in a sorted column, since some rows come late
MAX_UNNAMED_SPAN = 0.02  # of the first value, or about a year of Unix time. A wider unnamed column may be a counter.
MIN_ELAPSED_VALUES = 10  # fewer distinct numbers are sorted or evenly spaced by chance
GRID_TOLERANCE = 1e-6  # of the whole span: how much the steps of evenly spaced times may differ by rounding
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400


class Display(NamedTuple):
    """Turns seconds back into a time as the input wrote its own: in its zone, with or without an offset."""

    zone: tzinfo | None = None  # None for plain numbers
    with_offset: bool = False

    def __call__(self, seconds: float) -> "pd.Timestamp | float":
        if self.zone is None:
            return seconds
        stamp = pd.Timestamp(round(seconds * 1e6), unit="us", tz="UTC").tz_convert(self.zone)
        return stamp if self.with_offset else stamp.tz_localize(None)


class Times(NamedTuple):
    """A column of times as it was read. Each array is (rows,), unless it says otherwise."""

    seconds: Floats  # since 1970 in UTC, or the plain numbers given. The engine settles `passes`.
    clock: Floats  # the same by the local wall clock; NaN for plain numbers
    shown: pd.Series  # for the result
    date_order: DateOrder | None = None  # if the user or the dates told
    passes: Floats | None = None  # (2, rows): both readings, if some times lie in the hour that daylight saving repeats
    display: Display = Display()
    offset: float | None = None  # seconds: the offset from UTC that the last was written with, unless that is 0


class Style(NamedTuple):
    """What is known of a time column before it is read."""

    timezone: str
    dated: bool | None = None  # whether it holds dates rather than plain numbers
    date_order: DateOrder | None = None
    offset: float | None = None  # `Times.offset` of training


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, RecursionError) as error:  # each `/` is a nested import
        raise AmissError(f"unknown timezone {name!r}; give a name such as UTC or Europe/Paris") from error


def is_date(cell: str) -> bool:
    return bool(dates.stamp_of(cell.strip()))


def is_day(cell: str) -> bool:
    """Tell whether a cell is a date with no time of day, or with midnight."""
    stamp = dates.STAMP.fullmatch(re.sub(MIDNIGHT, "", cell.strip()))
    return stamp is not None and not stamp["hour"]


def is_time(name: str, column: pd.Series) -> bool:
    """Tell whether a column holds dates, Unix times under a name that suggests them, or elapsed time."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if cells.holds_numbers(column):
        has_time_name = MAYBE_TIME.search(name) or SURELY_TIME.match(name) or PLAIN_TIME.match(name)
        return bool(has_time_name) and _numbers_are_times(name, column)
    if column.dtype.kind != "O":
        return False
    sample = cells.spread_sample(column, SAMPLE).dropna()
    if sum(is_date(str(cell)) for cell in sample) > len(sample) / 2:
        return True
    if len(sample) and SURELY_TIME.match(name) and cells.is_numeric(column):
        return _numbers_are_times(name, column)
    return False


def _numbers_are_times(name: str, column: pd.Series) -> bool:
    """Tell whether the numbers under a name that suggests a time are Unix times or elapsed time."""
    values = cells.parse_numbers(column).values
    values = values[np.isfinite(values)]
    if not len(values):
        return False
    is_sorted = _is_mostly_sorted(values)
    if SURELY_TIME.match(name) or _is_unix_time(name, float(np.median(values)), is_sorted):
        return name != FIRST_UNNAMED or np.ptp(values) < MAX_UNNAMED_SPAN * values[0]
    if not PLAIN_TIME.match(name):
        return False
    distinct = np.unique_counts(values)
    if len(distinct.values) < MIN_ELAPSED_VALUES:
        return False
    # Several series, one after another, are not sorted, but each repeats the same evenly spaced times.
    steps = np.diff(np.sort(distinct.values))
    is_grid = np.ptp(steps) < GRID_TOLERANCE * np.ptp(values) and np.ptp(distinct.counts) <= 1
    return bool(is_sorted or is_grid)


def _is_mostly_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return not len(steps) or bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) > MOSTLY_SORTED)


def _is_unix_time(name: str, median: float, is_sorted: bool) -> bool:
    """Tell whether numbers with this median are Unix times.

    A duration in nanoseconds is just as large. So a column named like a duration must lie in recent years.
    """
    ticks = ticks_per_second(median)
    if ticks is None:
        return False
    is_recent = RECENT[0] < median / ticks < RECENT[1]
    if DURATION.search(name):
        return is_sorted and is_recent
    if is_sorted or name == FIRST_UNNAMED:
        return is_sorted
    is_other_unit = name.lower().endswith("ns") and ticks != 1e9
    return not MAYBE_DURATION.search(name) or (is_recent and not is_other_unit)


def is_meant_as_time(name: str, column: pd.Series) -> bool:
    """Tell whether a text column is named as the time and mostly holds digits, even if its cells cannot be parsed."""
    if not (SURELY_TIME.match(name) or PLAIN_TIME.match(name)) or cells.is_numeric(column):
        return False
    has_digit = column.dropna()[:SAMPLE].astype(str).str.contains(r"\d")
    return bool(has_digit.mean() > 0.5)


def ticks_per_second(stamp: float) -> float | None:
    """Find the resolution at which a number is a plausible Unix time, from 1 to 1e9; or return None."""
    return next((ticks for ticks in TICKS_PER_SECOND if EPOCH_RANGE[0] < stamp / ticks < EPOCH_RANGE[1]), None)


def read(table: Table, name: str, style: Style, groups: Ints | None = None) -> Times:
    """Read a time column. Times without an offset are in the style's zone; `groups` tells their series apart."""
    column = table.frame[name]
    order = table.date_order
    if column.isna().any():
        raise table.refuse(name, column.isna().to_numpy(), "is no time; fill it in or remove the row")
    if isinstance(column.dtype, pd.PeriodDtype):
        stamps = column.dt.to_timestamp()
    elif column.dtype.kind == "M":
        is_native = isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype)  # and not backed by Arrow
        stamps = column if is_native else pd.to_datetime(column.astype(object))
    elif cells.is_numeric(column):
        values = cells.numbers(table, name)
        stamps = _from_numbers(table, name, values, style.dated)
        if stamps is None:
            return _undated(values, column if cells.holds_numbers(column) else pd.Series(values))
    elif not style.dated and all(HOUR.fullmatch(str(cell)) for cell in column):
        values = _from_hours(table, name, np.zeros(len(table), np.int64) if groups is None else groups)
        return _undated(values, pd.Series(values))
    else:
        stamps, order = _from_texts(table, name, style)
    if style.dated is False:
        raise AmissError(f"{table.name} has dates in {name!r}, where the model had plain numbers; fit it on dates too")
    if stamps.dt.tz is None:
        return _from_naive(stamps, style, order)
    return _from_aware(stamps, column, style, order)


def _undated(values: Floats, shown: pd.Series) -> Times:
    return Times(values, np.full(len(values), np.nan), shown)


def _from_naive(stamps: pd.Series, style: Style, order: DateOrder | None) -> Times:
    """Place times that have no offset in the style's zone. Those in a repeated hour get both readings."""
    local = _localised(stamps, style.timezone)
    seconds = _utc_seconds(local)
    passes = None
    if style.timezone != "UTC":
        second_pass = _localised(stamps, style.timezone, first_pass=False)
        if not second_pass.equals(local):
            passes = np.sort([seconds, _utc_seconds(second_pass)], axis=0)
    return Times(seconds, _clock_seconds(local), stamps, order, passes, Display(zone(style.timezone)))


def _from_aware(stamps: pd.Series, column: pd.Series, style: Style, order: DateOrder | None) -> Times:
    """Convert times that have a zone or an offset. Where no zone is named, the clock follows the written offsets."""
    local = stamps.dt.tz_convert(zone(style.timezone))
    shown = stamps if column.dtype.kind == "M" else local
    display = Display(shown.dt.tz, with_offset=True)
    times = Times(_utc_seconds(local), _clock_seconds(local), shown, order, display=display)
    if style.timezone != "UTC":
        return times
    offsets = _written_offsets(column)
    if not offsets.any():
        return times
    last_offset = float(offsets[times.seconds.argmax()]) or None
    is_training = style.dated is None
    shift = daylight_shift(offsets, last_offset if is_training else style.offset)
    return times._replace(clock=times.clock + shift, offset=last_offset)


def daylight_shift(written: Floats | float, trained: float | None) -> Floats:
    """Give the seconds by which the local clock has moved since training, as written offsets show it.

    An offset of 0, or one that is over an hour from training's, is just another way to write the time.
    """
    shift = np.asarray(written) - (trained or np.inf)
    return np.where((np.abs(shift) <= SECONDS_PER_HOUR) & (np.asarray(written) != 0), shift, 0.0)


def _written_offsets(column: pd.Series) -> Floats:
    """Give each time's offset from UTC in seconds, if it ends like `+02:00`; and otherwise 0."""
    if column.dtype.kind == "M":
        offset = column.iloc[0].tzinfo.utcoffset(None) if len(column) else None  # a named zone has no fixed one
        return np.full(len(column), offset.total_seconds() if offset else 0.0)
    if cells.is_numeric(column):
        return np.zeros(len(column))
    codes, endings = pd.factorize(column.astype(str).str[-len("+02:00") :])
    return np.asarray(np.array(list(map(_offset_seconds, endings)), dtype=float)[codes])


def _offset_seconds(ending: str) -> int:
    match = re.search(r"([+-])(\d\d):?(\d\d)$", ending)
    if match is None:
        return 0
    sign, hours, minutes = match.groups()
    seconds = int(hours) * SECONDS_PER_HOUR + int(minutes) * 60
    return -seconds if sign == "-" else seconds


def is_given(column: pd.Series) -> Bools:
    """Tell for each cell whether it is neither missing nor an empty string."""
    given = column.notna()
    if column.dtype.kind == "O":
        given = given & (column != "")
    return np.asarray(given, bool)


def read_with_gaps(table: Table, name: str, style: Style) -> Times:
    """Like `read`, for independent items, of which some may have no time."""
    rows = np.flatnonzero(is_given(table.frame[name]))
    if len(rows) == len(table):
        return read(table, name, style)
    seconds, clock = np.full((2, len(table)), np.nan)
    if not len(rows):
        return Times(seconds, clock, table.frame[name])
    given = read(table.take(rows), name, style)
    seconds[rows] = given.seconds
    clock[rows] = given.clock
    shown = given.shown.set_axis(rows).reindex(range(len(table)))
    return given._replace(seconds=seconds, clock=clock, shown=shown, passes=None)


def _from_numbers(table: Table, name: str, values: Floats, dated: bool | None) -> pd.Series | None:
    """Convert Unix times, a spreadsheet's days, or dates such as 20260302. Return None for plain numbers."""
    if not np.isfinite(values).all():
        raise table.refuse(name, ~np.isfinite(values), "is no time; correct it or remove the row")
    if dated is False:
        return None
    ticks = ticks_per_second(float(np.median(values)))
    if ticks:
        seconds = values / ticks
        odd = (seconds < EPOCH_RANGE[0] / 10) | (seconds > EPOCH_RANGE[1])  # another unit is 1,000 times off
        if odd.any():
            raise table.refuse(name, odd, "is not a Unix time in the unit of the others; correct it")
        return _from_micros(values * (1e6 / ticks), utc=True)
    if (dated or SURELY_TIME.match(name)) and _lie_within(values, SERIAL_RANGE):
        seconds = (values - SERIAL_1970) * SECONDS_PER_DAY
        are_whole = np.abs(seconds - seconds.round()).max() < SERIAL_ROUNDING
        return _from_micros(seconds.round(0 if are_whole else 3) * 1e6, utc=False)
    for date_format, bounds in COMPACT_DATES.items():
        if _lie_within(values, bounds) and (values % 1 == 0).all():
            digits = pd.Series(values.astype(np.int64).astype(str))
            stamps = pd.to_datetime(digits, format=date_format, errors="coerce")
            if stamps.notna().all():
                return stamps
    if dated:
        raise table.refuse(name, np.ones(len(values), bool), "is not a date, and the model's times were; give dates")
    return None


def _lie_within(values: Floats, bounds: tuple[float, float]) -> bool:
    return bool(bounds[0] < values.min() and values.max() < bounds[1])


def _from_micros(micros: Floats, utc: bool) -> pd.Series:
    return pd.Series(pd.to_datetime(np.round(micros).astype(np.int64), unit="us", utc=utc))


def _from_hours(table: Table, name: str, groups: Ints) -> Floats:
    """Convert times of day to seconds since midnight. A group whose times turn back spans days, and is refused."""
    seconds = pd.Series([dates.seconds_of_day(str(cell)) for cell in table.frame[name]])
    steps = seconds.groupby(groups).diff().to_numpy()
    against_the_rest = min(steps > 0, steps < 0, key=np.count_nonzero)
    over_midnight = steps < -SECONDS_PER_DAY / 2
    odd = against_the_rest | over_midnight
    if odd.any():
        problem = "is out of order, and has no date; add the dates, or name the column in --ignore and give --ordered"
        raise table.refuse(name, odd, problem)
    return np.asarray(seconds)


def _from_texts(table: Table, name: str, style: Style) -> tuple[pd.Series, DateOrder | None]:
    """Parse dates, and return the date order too. If only some have an offset, the rest are in the style's zone."""
    texts = table.frame[name].astype(str)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):  # tidy ISO times, quickly
        try:
            pa.array(texts[:1]).cast(kind)  # a cast that fails is slow, so try one cell first
            return pa.array(texts).cast(kind).to_pandas(), table.date_order
        except pa.ArrowInvalid:
            pass
    texts, order = dates.as_iso(table, name, style.date_order)
    stamps = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if stamps.isna().any():
        raise table.refuse(name, stamps.isna().to_numpy(), dates.NO_TIME)
    aware = texts.str.contains(OFFSET)
    plain = stamps.dt.tz_localize(None)
    if not aware.any():
        return plain, order
    return stamps.where(aware, _localised(plain, style.timezone).dt.tz_convert("UTC")), order


def _localised(stamps: pd.Series, timezone: str, first_pass: bool = True) -> pd.Series:
    return stamps.dt.tz_localize(zone(timezone), ambiguous=first_pass, nonexistent="shift_forward")


def _utc_seconds(local: pd.Series) -> Floats:
    return _seconds(local.dt.tz_convert(None))


def _clock_seconds(local: pd.Series) -> Floats:
    return _seconds(local.dt.tz_localize(None))


def _seconds(stamps: pd.Series) -> Floats:
    return np.asarray(stamps.to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6)
