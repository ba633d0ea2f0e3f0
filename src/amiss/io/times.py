"""Recognise and read a column of times."""

import re
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from amiss.arrays import Floats
from amiss.errors import AmissError
from amiss.io import cells
from amiss.io.table import Table

SURELY_TIME = re.compile(r"(?i)^(@?time_?stamps?|ts|date_?time|epoch.*|unix.*)$")
MAYBE_TIME = re.compile(r"(?i)(^|[^a-z])(t|ts|time|timestamp|date|datetime|at|ds)($|[^a-z])")
PLAIN_TIME = re.compile(r"(?i)^(t|time|seconds|elapsed)([ _]?[(\[]?(s|sec|ms)[)\]]?)?$")
DATE = re.compile(r"^\s*\d{4}-\d\d(-\d\d([T ]\d\d:\d\d[\d:.]* ?(Z|[+-][\d:]+)?)?)?\s*$")
OFFSET = r"\d:\d\d(?:[.,]\d+)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
EPOCH_RANGE = (3e8, 5e9)  # in seconds: 1979 to 2128


class Times(NamedTuple):
    seconds: Floats  # since 1970 in UTC, or as given if the times are plain numbers
    clock: Floats  # the same by the local wall clock; NaN for plain numbers
    shown: pd.Series  # for the result


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise AmissError(f"unknown timezone {name!r}; give a name such as UTC or Europe/Paris") from error


def is_time(name: str, column: pd.Series) -> bool:
    """Whether a column holds dates, Unix times under a fitting name, or a running time."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    present = column.dropna()
    if not len(present):
        return False
    if not cells.holds_numbers(column):
        sample = present.iloc[:: 1 + len(present) // 50]
        return bool(np.mean([bool(DATE.match(str(cell))) for cell in sample]) > 0.5)
    values = present.to_numpy(dtype=float)
    if SURELY_TIME.match(name) or (MAYBE_TIME.search(name) and ticks_per_second(float(np.median(values)))):
        return True
    if not PLAIN_TIME.match(name) or len(distinct := np.unique(values)) < 10:
        return False
    return bool((np.diff(values) >= 0).mean() > 0.9 or (np.diff(values) <= 0).mean() > 0.9 or (
        np.ptp(np.diff(distinct)) < 1e-6 * np.ptp(distinct) and np.ptp(np.unique_counts(values).counts) <= 1
    ))  # fmt: skip


def ticks_per_second(stamp: float) -> float | None:
    """The unit in which a number is a plausible Unix time: seconds to nanoseconds."""
    return next(
        (ticks for ticks in (1.0, 1e3, 1e6, 1e9) if EPOCH_RANGE[0] < stamp / ticks < EPOCH_RANGE[1]), None
    )


def read(table: Table, name: str, timezone: str) -> Times:
    """Read a time column. Times without an offset are in `timezone`."""
    column = table.frame[name]
    if column.isna().any():
        raise table.refuse(name, column.isna().to_numpy(), "is no time; fill it in or remove the row")
    if cells.holds_numbers(column):
        values = column.to_numpy(dtype=float)
        if not np.isfinite(values).all():
            raise table.refuse(name, ~np.isfinite(values), "is no time; correct it or remove the row")
        ticks = ticks_per_second(float(np.median(values)))
        if ticks is None:
            return Times(values, np.full(len(values), np.nan), column)
        if (odd := (values / ticks < 0) | (values / ticks > EPOCH_RANGE[1])).any():
            raise table.refuse(name, odd, "is not a Unix time in the unit of the others; correct it")
        stamps = pd.Series(
            pd.to_datetime(np.round(values * (1e6 / ticks)).astype(np.int64), unit="us", utc=True)
        )
    elif isinstance(column.dtype, pd.PeriodDtype):
        stamps = column.dt.to_timestamp()
    else:
        stamps = column if column.dtype.kind == "M" else _parse(table, name, timezone)
    local = _localised(stamps, timezone) if stamps.dt.tz is None else stamps.dt.tz_convert(zone(timezone))
    shown = stamps if column.dtype.kind == "M" or stamps.dt.tz is None else local
    return Times(_seconds(local.dt.tz_convert(None)), _seconds(local.dt.tz_localize(None)), shown)


def _parse(table: Table, name: str, timezone: str) -> pd.Series:
    texts = table.frame[name].astype(str).str.strip()
    stamps = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if stamps.isna().any():
        raise table.refuse(
            name, stamps.isna().to_numpy(), "is not a time; write it like 2026-03-02T14:30:00Z"
        )
    aware = texts.str.contains(OFFSET)
    if not aware.any():
        return stamps.dt.tz_localize(None)
    return stamps.where(aware, _localised(stamps.dt.tz_localize(None), timezone).dt.tz_convert("UTC"))


def _localised(stamps: pd.Series, timezone: str) -> pd.Series:
    return stamps.dt.tz_localize(
        zone(timezone), ambiguous=np.ones(len(stamps), bool), nonexistent="shift_forward"
    )


def _seconds(stamps: pd.Series) -> Floats:
    return np.asarray(stamps.to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6)
