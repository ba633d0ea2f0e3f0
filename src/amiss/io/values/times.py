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

SURELY_TIME = re.compile(
    r"(?i)^([@_]?time_?stamps?|_time|ts|date|date[_ ]?time"
    r"|(epoch|unix)([\W_]*(epoch|time|stamp|ts|utc|[mun]s|(milli|micro|nano)?(s|sec|seconds)))*\W?)$"
)
DURATION = re.compile(
    r"(?i)(^|[^a-z])(response|cpu|gc|io|wait|idle|busy|run|exec|execution|processing|elapsed|pause|total|avg|mean)"
    r"[\W_]+time"
)
MAYBE_TIME = re.compile(r"(?i)(^|[^a-z])(t|ts|time|timestamp|date|datetime|at|ds|x0)($|[^a-z\d])")
PLAIN_TIME = re.compile(r"(?i)^(t|time|seconds|elapsed)([ _]?[(\[]?(s|sec|ms)[)\]]?)?$")
MAYBE_HOUR = re.compile(r"(?i)time|hour|clock|zeit|heure|hora|时|時")
HOUR, MIDNIGHT = re.compile(rf"\s*{dates.HOUR}\s*"), r"[T ]00:00:00$"
OFFSET = r"\d:\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$"
EPOCH_RANGE = (3e8, 5e9)  # in seconds: 1979 to 2128
RECENT = (1.26e9, 2.2e9)  # 2010 to 2039
SERIAL_RANGE, SERIAL_1970 = (32_874, 73_051), 25_569  # a spreadsheet's days: 1990 to 2100


class Display(NamedTuple):
    """Shows any time as an input shows its own."""

    zone: tzinfo | None = None  # None for plain numbers
    with_offset: bool = False

    def __call__(self, seconds: float) -> "pd.Timestamp | float":
        if self.zone is None:
            return seconds
        stamp = pd.Timestamp(round(seconds * 1e6), unit="us", tz="UTC").tz_convert(self.zone)
        return stamp if self.with_offset else stamp.tz_localize(None)


class Times(NamedTuple):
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
    """Whether a cell is a date with no time of day, or with midnight."""
    found = dates.STAMP.fullmatch(re.sub(MIDNIGHT, "", cell.strip()))
    return found is not None and not found["hour"]


def is_time(name: str, column: pd.Series) -> bool:
    """Whether a column holds dates, Unix times under a name that suggests them, or elapsed time."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    has_time_name = MAYBE_TIME.search(name) or SURELY_TIME.match(name) or PLAIN_TIME.match(name)
    if not (has_time_name and cells.holds_numbers(column)):
        sample = column.iloc[:: 1 + len(column) // 50].dropna() if column.dtype.kind == "O" else ()
        if sum(is_date(str(cell)) for cell in sample) > len(sample) / 2:
            return True
        if not len(sample) or not SURELY_TIME.match(name) or not cells.is_numeric(column):
            return False
    values = cells.parse_numbers(column).values
    if not len(values := values[np.isfinite(values)]):
        return False
    is_sorted = max(np.mean(np.diff(values) >= 0), np.mean(np.diff(values) <= 0)) > 0.9 if len(values) > 1 else True
    if SURELY_TIME.match(name) or _is_unix_time(name, float(np.median(values)), bool(is_sorted)):
        return name != "x0" or np.ptp(values) < 0.02 * values[0]
    if not PLAIN_TIME.match(name) or len((distinct := np.unique_counts(values)).values) < 10:
        return False
    is_grid = np.ptp(np.diff(np.sort(distinct.values))) < 1e-6 * np.ptp(values) and np.ptp(distinct.counts) <= 1
    return bool(is_sorted or is_grid)


def _is_unix_time(name: str, typical: float, is_sorted: bool) -> bool:
    """Whether numbers with the median `typical` are Unix times.

    A duration in nanoseconds is just as large. So a column named like a duration must lie in recent years.
    """
    if (ticks := ticks_per_second(typical)) is None:
        return False
    is_recent = RECENT[0] < typical / ticks < RECENT[1]
    if DURATION.search(name):
        return is_sorted and is_recent
    if is_sorted or name == "x0":
        return is_sorted
    may_be_duration = re.search(r"(?i)[\W_]time(?!stamp)|time[\W_]", name)
    is_other_unit = name.lower().endswith("ns") and ticks != 1e9
    return not may_be_duration or (is_recent and not is_other_unit)


def is_meant_as_time(name: str, column: pd.Series) -> bool:
    """Whether a text column is named as the time and holds digits, even if its cells cannot be parsed."""
    if not (SURELY_TIME.match(name) or PLAIN_TIME.match(name)) or cells.is_numeric(column):
        return False
    return bool(column.dropna()[:50].astype(str).str.contains(r"\d").mean() > 0.5)


def ticks_per_second(stamp: float) -> float | None:
    """The resolution at which a number is a plausible Unix time, from 1 to 1e9; or None."""
    return next((ticks for ticks in (1.0, 1e3, 1e6, 1e9) if EPOCH_RANGE[0] < stamp / ticks < EPOCH_RANGE[1]), None)


def read(table: Table, name: str, style: Style, groups: Ints | None = None) -> Times:
    """Read a time column. Times without an offset are in the style's zone; `groups` tells their series apart."""
    column, order = table.frame[name], table.date_order
    if column.isna().any():
        raise table.refuse(name, column.isna().to_numpy(), "is no time; fill it in or remove the row")
    if isinstance(column.dtype, pd.PeriodDtype):
        stamps = column.dt.to_timestamp()
    elif column.dtype.kind == "M":
        is_native = isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype)  # and not backed by Arrow
        stamps = column if is_native else pd.to_datetime(column.astype(object))
    elif cells.is_numeric(column):
        values = cells.numbers(table, name)
        if (stamps := _from_numbers(table, name, values, style.dated)) is None:
            shown = column if cells.holds_numbers(column) else pd.Series(values)
            return Times(values, np.full(len(values), np.nan), shown)
    elif not style.dated and all(HOUR.fullmatch(str(cell)) for cell in column):
        values = _from_hours(table, name, np.zeros(len(table), np.int64) if groups is None else groups)
        return Times(values, np.full(len(values), np.nan), pd.Series(values))
    else:
        stamps, order = _from_texts(table, name, style)
    if style.dated is False:
        raise AmissError(f"{table.name} has dates in {name!r}, where the model had plain numbers; fit it on dates too")
    own, passes = stamps.dt.tz, None
    local = _localised(stamps, style.timezone) if own is None else stamps.dt.tz_convert(zone(style.timezone))
    if (
        own is None
        and style.timezone != "UTC"
        and not (later := _localised(stamps, style.timezone, False)).equals(local)
    ):
        passes = np.sort([_seconds(each.dt.tz_convert(None)) for each in (local, later)], axis=0)
    shown = stamps if column.dtype.kind == "M" or own is None else local
    display = Display(shown.dt.tz or zone(style.timezone), own is not None)
    seconds, clock = _seconds(local.dt.tz_convert(None)), _seconds(local.dt.tz_localize(None))
    if own is None or style.timezone != "UTC" or not (offsets := _written_offsets(column)).any():
        return Times(seconds, clock, shown, order, passes, display)
    last = float(offsets[seconds.argmax()]) or None
    clock = clock + daylight_shift(offsets, last if style.dated is None else style.offset)
    return Times(seconds, clock, shown, order, passes, display, last)


def daylight_shift(written: Floats | float, trained: float | None) -> Floats:
    """How far the local clock has moved since training, as the offsets of times show where no zone is named.

    An offset of 0, or one that is over an hour from training's, is just another way to write the time.
    """
    shift = np.asarray(written) - (trained or np.inf)
    return np.where((np.abs(shift) <= 3600) & (np.asarray(written) != 0), shift, 0.0)


def _written_offsets(column: pd.Series) -> Floats:
    """In seconds, for times that end like `+02:00`; and 0 for any other."""
    if column.dtype.kind == "M":
        offset = column.iloc[0].tzinfo.utcoffset(None) if len(column) else None  # a named zone has no fixed one
        return np.full(len(column), offset.total_seconds() if offset else 0.0)
    if cells.is_numeric(column):
        return np.zeros(len(column))
    codes, endings = pd.factorize(column.astype(str).str[-6:])
    found = (re.search(r"([+-])(\d\d):?(\d\d)$", each) for each in endings)
    minutes = [int(f"{each[1]}1") * (60 * int(each[2]) + int(each[3])) if each else 0 for each in found]
    return np.asarray(60.0 * np.array(minutes)[codes])


def is_given(column: pd.Series) -> Bools:
    return np.asarray(column.notna() & (column != "" if column.dtype.kind == "O" else True), bool)


def read_with_gaps(table: Table, name: str, style: Style) -> Times:
    """Like `read`, for independent items, of which some may have no time."""
    if len(rows := np.flatnonzero(is_given(table.frame[name]))) == len(table):
        return read(table, name, style)
    seconds, clock = np.full((2, len(table)), np.nan)
    if not len(rows):
        return Times(seconds, clock, table.frame[name])
    given = read(table.take(rows), name, style)
    seconds[rows], clock[rows], shown = given.seconds, given.clock, given.shown.set_axis(rows)
    return given._replace(seconds=seconds, clock=clock, shown=shown.reindex(range(len(table))), passes=None)


def _from_numbers(table: Table, name: str, values: Floats, dated: bool | None) -> pd.Series | None:
    """Unix times, a spreadsheet's days, or dates such as 20260302; or None for plain numbers."""
    if not np.isfinite(values).all():
        raise table.refuse(name, ~np.isfinite(values), "is no time; correct it or remove the row")
    if dated is False:
        return None
    if ticks := ticks_per_second(float(np.median(values))):
        if (odd := (values / ticks < EPOCH_RANGE[0] / 10) | (values / ticks > EPOCH_RANGE[1])).any():
            raise table.refuse(name, odd, "is not a Unix time in the unit of the others; correct it")
        return pd.Series(pd.to_datetime(np.round(values * (1e6 / ticks)).astype(np.int64), unit="us", utc=True))
    if (dated or SURELY_TIME.match(name)) and SERIAL_RANGE[0] < values.min() and values.max() < SERIAL_RANGE[1]:
        seconds = (values - SERIAL_1970) * 86400
        digits = 0 if np.abs(seconds - seconds.round()).max() < 0.1 else 3  # the days were themselves rounded
        return pd.Series(pd.to_datetime(np.round(seconds.round(digits) * 1e6).astype(np.int64), unit="us"))
    for least, form in ((19e6, "%Y%m%d"), (19e12, "%Y%m%d%H%M%S")):
        if least < values.min() and values.max() < least / 19 * 22 and (values % 1 == 0).all():
            stamps = pd.to_datetime(pd.Series(values.astype(np.int64).astype(str)), format=form, errors="coerce")
            if stamps.notna().all():
                return stamps
    if dated:
        raise table.refuse(name, np.ones(len(values), bool), "is not a date, and the model's times were; give dates")
    return None


def _from_hours(table: Table, name: str, groups: Ints) -> Floats:
    """Times of day as seconds since midnight. A group whose times are not monotonic spans days, and is refused."""
    seconds = pd.Series([dates.seconds_of_day(str(cell)) for cell in table.frame[name]])
    steps = seconds.groupby(groups).diff().to_numpy()
    back = min(steps > 0, steps < 0, key=np.count_nonzero) | (steps < -12 * 3600)
    if back.any():
        problem = "is out of order, and has no date; add the dates, or name the column in --ignore and give --ordered"
        raise table.refuse(name, back, problem)
    return np.asarray(seconds)


def _from_texts(table: Table, name: str, style: Style) -> tuple[pd.Series, DateOrder | None]:
    texts = table.frame[name].astype(str)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):  # tidy ISO times, quickly
        try:
            pa.array(texts[:1]).cast(kind)
            return pa.array(texts).cast(kind).to_pandas(), table.date_order
        except pa.ArrowInvalid:
            pass
    texts, order = dates.as_iso(table, name, style.date_order)
    stamps = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if stamps.isna().any():
        raise table.refuse(name, stamps.isna().to_numpy(), dates.NO_TIME)
    aware, plain = texts.str.contains(OFFSET), stamps.dt.tz_localize(None)
    if not aware.any():
        return plain, order
    return stamps.where(aware, _localised(plain, style.timezone).dt.tz_convert("UTC")), order


def _localised(stamps: pd.Series, timezone: str, first_pass: bool = True) -> pd.Series:
    return stamps.dt.tz_localize(zone(timezone), ambiguous=first_pass, nonexistent="shift_forward")


def _seconds(stamps: pd.Series) -> Floats:
    return np.asarray(stamps.to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6)
