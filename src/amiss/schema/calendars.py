"""The calendar that a user names, and the columns of a table that only spell out its time."""

import calendar as month_names
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.table import Table, plain_name
from amiss.io.values import cells, times
from amiss.series import circumstances
from amiss.series.circumstances import Holidays
from amiss.series.time import DAY

PLACE = re.compile(r"[A-Za-z]{2,3}(-[\w ]+)?")
DATE_AND_NAME = r"^\s*(?P<date>\d+[-./]\d+[-./]\d+)(?:$|[\s,;]+(?P<name>.*))"
UNNAMED = "of your own"  # the name of a date that was given without one
YEAR_NAMES = ("year", "yr")
MIN_DATE_PARTS = 3  # without a time column, it takes a year and two more parts to spell a date
MAX_REGION_CODE = 3  # characters. A longer region is a name, which keeps its case.
PARTS_OF_TIME = {  # their names, and the least and the most that they hold
    YEAR_NAMES: (0, 2200),
    ("quarter",): (1, 4),
    ("month", "mnth"): (1, 12),
    ("week", "weekofyear"): (0, 53),
    ("day", "dayofmonth", "dateofmonth", "dayofyear", "doy", "yday"): (1, 366),
    ("weekday", "dayofweek", "dow", "wday"): (0, 7),
    ("hour", "hr", "hourofday"): (0, 24),
    ("minute",): (0, 59),
}
WORDS_OF_TIME = {name[:3].lower() for name in (*month_names.day_name, *month_names.month_name)}


def holidays_of(given: object, timezone: str) -> Holidays:
    """From a place, such as "DE-BY"; or from a file, a frame, a list or a mapping of dates, and perhaps names."""
    if isinstance(given, str) and PLACE.fullmatch(given) and not Path(given).is_file():
        return _of_place(given)
    if isinstance(given, str | PathLike):
        if not Path(given).expanduser().is_file():
            raise AmissError(f"calendar: {given} is neither a file nor a country's code, such as US or DE-BY")
        table = _read(Path(given).expanduser())
    elif isinstance(given, pd.DataFrame):
        table = Table(given.rename(columns=str).reset_index(drop=True), "the calendar")
    elif getattr(given, "country", None):  # one of the holidays package, which is empty until it is asked
        return _of_place("-".join(filter(None, [given.country, getattr(given, "subdiv", None)])))  # type: ignore[attr-defined]
    elif isinstance(given, Iterable):
        dates = list(given)
        names = list(given.values()) if isinstance(given, Mapping) else UNNAMED
        table = Table(pd.DataFrame({"date": [str(date) for date in dates], "name": names}), "the calendar")
    else:
        raise AmissError("calendar must be a country's code, such as US or DE-BY; or a list or a file of dates")
    return _of_table(table, timezone)


def _read(path: Path) -> Table:
    """A table; or lines that each begin with a date, and may go on with a name."""
    table = reading.read(path, ReadOptions(content="lines"))
    if table.frame.shape[1] > 1:
        return reading.read(path, ReadOptions(content="series"))
    lines = table.frame.iloc[:, 0].astype(str)
    parsed = lines.str.extract(DATE_AND_NAME)[~lines.str.startswith("#")]
    if parsed["date"][1:].isna().any():  # dates in words. The first line may be a header.
        return reading.read(path, ReadOptions(content="series"))
    dated_lines = parsed["date"].dropna().index.to_numpy()
    return replace(table, frame=parsed.reindex(lines.index)).take(dated_lines)


def _of_place(given: str) -> Holidays:
    country, dash, region = given.partition("-")
    if len(region) <= MAX_REGION_CODE:
        region = region.upper()
    place = country.upper() + dash + region
    try:
        circumstances.of_year(place, 2000)  # any year shows whether the place is known
    except NotImplementedError as error:
        raise AmissError(f"calendar: {error}; give a code such as US or DE-BY, or a list or a file of dates") from None
    return Holidays(place)


def _of_table(table: Table, timezone: str) -> Holidays:
    """The first column of times gives the days, and the first column of words their names."""
    frame = table.frame
    dated = [name for name in frame if times.is_time(name, frame[name])]
    if not len(frame) or not dated:
        raise AmissError(f"calendar: {table.name} has no dates; write them like 2026-12-25, one a line")
    clock = times.read(table, dated[0], times.Style(timezone, dated=True)).clock
    words = [name for name in frame if name not in dated and not cells.is_numeric(frame[name])]
    names = frame[words[0]].fillna(UNNAMED).astype(str).tolist() if words else [UNNAMED] * len(frame)
    days = (clock // DAY).astype(int).tolist()
    return Holidays("", tuple(days), tuple(" ".join(name.split()) or UNNAMED for name in names))


def spelling_time(frame: pd.DataFrame, names: list[str], has_time: bool) -> list[str]:
    """Those of the named columns that are parts of a date. With no time beside it, a lone `hour` is a feature."""
    limits = {name: ends for spellings, ends in PARTS_OF_TIME.items() for name in spellings}
    parts = []
    for name in names:
        letters = re.sub("[^a-z]", "", plain_name(name))
        if letters in limits and _holds_a_part(frame[name], *limits[letters]):
            parts.append(name)
    spells_a_date = len(parts) >= MIN_DATE_PARTS and any(plain_name(name) in YEAR_NAMES for name in parts)
    if (has_time or spells_a_date) and len(parts) < len(names):
        return parts
    return []


def _holds_a_part(column: pd.Series, least: int, most: int) -> bool:
    """Whether a column holds only names of days or months, or only whole numbers within these limits."""
    if not cells.is_numeric(column):
        return {word[:3].lower() for word in cells.words(column)[1]} <= WORDS_OF_TIME
    values = cells.parse_numbers(column).values
    values = values[~np.isnan(values)]
    return bool(len(values) and (values == np.floor(values)).all() and least <= values.min() and values.max() <= most)
