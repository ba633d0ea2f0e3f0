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
UNNAMED = "of your own"
PARTS_OF_TIME = {  # their names, and the least and the most that they hold
    ("year", "yr"): (0, 2200),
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
        table = Table(pd.DataFrame({"date": [str(each) for each in dates], "name": names}), "the calendar")
    else:
        raise AmissError("calendar must be a country's code, such as US or DE-BY; or a list or a file of dates")
    return _of_table(table, timezone)


def _read(path: Path) -> Table:
    """A table; or lines that each begin with a date, and may go on with a name."""
    table = reading.read(path, ReadOptions(content="lines"))
    if table.frame.shape[1] > 1:
        return reading.read(path, ReadOptions(content="series"))
    lines = table.frame.iloc[:, 0].astype(str)
    found = lines.str.extract(DATE_AND_NAME)[~lines.str.startswith("#")]
    if found["date"][1:].isna().any():  # dates in words
        return reading.read(path, ReadOptions(content="series"))
    return replace(table, frame=found.reindex(lines.index)).take(found["date"].dropna().index.to_numpy())


def _of_place(given: str) -> Holidays:
    country, dash, region = given.partition("-")
    place = country.upper() + dash + (region.upper() if len(region) < 4 else region)
    try:
        circumstances.of_year(place, 2000)
    except NotImplementedError as error:
        raise AmissError(f"calendar: {error}; give a code such as US or DE-BY, or a list or a file of dates") from None
    return Holidays(place)


def _of_table(table: Table, timezone: str) -> Holidays:
    frame = table.frame
    dated = [name for name in frame if times.is_time(name, frame[name])]
    if not len(frame) or not dated:
        raise AmissError(f"calendar: {table.name} has no dates; write them like 2026-12-25, one a line")
    clock = times.read(table, dated[0], times.Style(timezone, dated=True)).clock
    words = [name for name in frame if name not in dated and not cells.is_numeric(frame[name])]
    names = frame[words[0]].fillna(UNNAMED).astype(str).tolist() if words else [UNNAMED] * len(frame)
    return Holidays(
        "", tuple((clock // DAY).astype(int).tolist()), tuple(" ".join(name.split()) or UNNAMED for name in names)
    )


def spelling_time(frame: pd.DataFrame, names: list[str], has_time: bool) -> list[str]:
    """Those of the named columns that are parts of a date. With no time beside it, a lone `hour` is a feature."""
    ranges = {name: limits for own, limits in PARTS_OF_TIME.items() for name in own}
    found = [
        name
        for name in names
        if (limits := ranges.get(re.sub("[^a-z]", "", plain_name(name)))) and _holds_a_part(frame[name], *limits)
    ]
    spells_a_date = len(found) >= 3 and any(plain_name(name) in ("year", "yr") for name in found)
    return found if (has_time or spells_a_date) and len(found) < len(names) else []


def _holds_a_part(column: pd.Series, least: int, most: int) -> bool:
    if not cells.is_numeric(column):
        return {word[:3].lower() for word in cells.words(column)[1]} <= WORDS_OF_TIME
    values = cells.parse_numbers(column).values
    values = values[~np.isnan(values)]
    return bool(len(values) and (values == np.floor(values)).all() and least <= values.min() and values.max() <= most)
