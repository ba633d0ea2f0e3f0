"""Rewrite dates as people write them in ISO form."""

import re
from datetime import date
from itertools import pairwise
from typing import Literal

import pandas as pd

from amiss.io.table import Table

DateOrder = Literal["dmy", "mdy", "ymd"]

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d{4}年\d\d?月\d\d?日|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?[-/ ]{MONTH}[-/ ](?:\d{{4}}|\d\d)|{MONTH} \d\d?,? \d{{4}}"
)
HOUR = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?"
STAMP = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )??(?P<day>{DAY})(?:(?:T|,? +(?:@ )?|:)(?P<hour>{HOUR}))?"
    r" ?(?:UTC|GMT|(?P<other>(?!Z$)[a-z]{3,5}))??(?P<offset>Z|[+-]\d\d(?::?\d\d)?|UTC|GMT)?(?: UTC)?(?: \([^()]+\))?"
)
YEAR_LAST = re.compile(rf"(?i)({MONTH}) +(\d\d?) ({HOUR}(?: \S+)?) (\d{{4}})$")  # as `date` and ctime write
NO_TIME = "is not a time; write it like 2026-03-02T14:30:00Z, or name the column in --ignore"


def stamp_of(cell: str) -> re.Match[str] | None:
    return STAMP.fullmatch(cell) or STAMP.fullmatch(YEAR_LAST.sub(r"\1 \2 \4 \3", cell))


def seconds_of_day(cell: str) -> float:
    """The seconds since midnight of a cell that matches `HOUR`."""
    parts = _hour(cell.strip()).split(":")
    return sum(float(part) * size for part, size in zip(parts, (3600, 60, 1), strict=False))


def as_iso(table: Table, name: str, usual: bool | None) -> tuple[pd.Series, bool | None]:
    """The column in ISO form, with NaN where it is no time; and whether its days come first, if that arose."""
    places, texts = pd.factorize(table.frame[name].astype(str).str.strip())
    found = list(map(stamp_of, texts))
    days = {each["day"] for each in found if each}
    unsure = [day for day in days if re.fullmatch(r"\d\d?\D\d\d?\D\d+", day)]
    day_first = _day_first(table, name, unsure, usual, len(days) < len(texts)) if unsure else None
    dates = {day: _date(day, bool(day_first)) for day in days}
    iso = [
        f"{dates[each['day']]}T{_hour(each['hour'] or '0:00')}{re.sub('(?i)UTC|GMT|Z', 'Z', each['offset'] or '')}"
        if each and not each["other"]
        else None
        for each in found
    ]
    return pd.Series(iso, dtype=object).iloc[places].reset_index(drop=True), day_first


def _day_first(table: Table, name: str, days: list[str], usual: bool | None, has_hours: bool) -> bool | None:
    """Ask the user; then which reading gives real dates; then which gives days on end; then the model."""
    if table.day_first is not None:
        return table.day_first
    readings = {first: [_date(day, first) for day in days] for first in (True, False)}
    wrong = {first: dates.count(None) for first, dates in readings.items()}
    if wrong[True] != wrong[False] or wrong[True]:
        return wrong[True] <= wrong[False]
    if readings[True] == readings[False]:
        return usual
    gaps = {
        first: max(((b - a).days for a, b in pairwise(sorted(filter(None, dates)))), default=0)
        for first, dates in readings.items()
    }
    if has_hours and min(gaps.values()) <= 4 and max(gaps.values()) >= 28:
        return gaps[True] < gaps[False]
    if usual is not None or "." in days[0]:  # nobody writes the month first with dots
        return usual is not False
    odd = next(day for day, one, other in zip(days, readings[True], readings[False], strict=True) if one != other)
    problem = "may have the day or the month first, and no other date tells; give --day-first or --month-first"
    raise table.refuse(name, table.frame[name].astype(str).str.contains(odd, regex=False).to_numpy(), problem)


def _date(text: str, day_first: bool) -> date | None:
    parts = [*map(int, re.findall(r"\d+", text)), 1]
    if word := re.search("[a-z]{3}", text.lower()):
        day, month, year = parts[0], MONTHS.index(word[0]) + 1, parts[1]
    elif parts[0] > 99:
        year, month, day = parts[:3]
    else:
        (day, month), year = parts[:2] if day_first else parts[1::-1], parts[2]
    try:
        return date(year if year > 99 else year + (2000 if year < 70 else 1900), month, day)
    except ValueError:
        return None


def _hour(text: str) -> str:
    hour, rest = text.replace(",", ".").split(":", 1)
    half = re.search("(?i)[ap]", rest)
    hours = int(hour) if half is None else int(hour) % 12 + 12 * (half[0] in "pP")
    return f"{hours:02}:{rest[: half.start()].strip() if half else rest}"
