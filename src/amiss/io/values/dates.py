"""Convert dates to ISO form, and infer the order of day, month and year."""

import re
from collections.abc import Iterable
from datetime import date
from itertools import pairwise

import pandas as pd

from amiss.errors import AmissError
from amiss.io.options import DateOrder
from amiss.io.table import Table

FIRST_PART: dict[DateOrder, str] = {"dmy": "day", "mdy": "month", "ymd": "year"}
MAX_DAILY_STEP = 4  # days between consecutive dates, across a long weekend
MIN_SWAPPED_STEP = 28  # days between consecutive dates whose day and month were swapped
DECISIVE_RATIO = 10  # of total steps in two orders; taking the day for the year makes each about 365 times as long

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
# As `date` and ctime write.
YEAR_LAST = re.compile(rf"(?i)(?<![a-z])({MONTH}) +(\d\d?) ({HOUR}(?: \S+)?) (\d{{4}})$")
NO_TIME = "is not a time; write it like 2026-03-02T14:30:00Z, or name the column in --ignore"


def stamp_of(cell: str) -> re.Match[str] | None:
    """Match a date with an optional time. The groups are `day`, `hour`, `offset`, and `other` for a zone like CET."""
    return STAMP.fullmatch(cell) or STAMP.fullmatch(YEAR_LAST.sub(r"\1 \2 \4 \3", cell))


def seconds_of_day(cell: str) -> float:
    """The seconds since midnight of a cell that matches `HOUR`."""
    parts = _iso_time(cell.strip()).split(":")
    return sum(float(part) * size for part, size in zip(parts, (3600, 60, 1), strict=False))


def as_iso(table: Table, name: str, fitted: DateOrder | None) -> tuple[pd.Series, DateOrder | None]:
    """The column as ISO text, missing where a cell is no time; and the date order, or None if several fit.

    The user's order comes first, then the `fitted` one. Only without either is it inferred from the dates.
    """
    places, texts = pd.factorize(table.frame[name].astype(str).str.strip())
    found = list(map(stamp_of, texts))
    days = dict.fromkeys(each["day"] for each in found if each)
    ambiguous = [day for day in days if re.fullmatch(r"\d\d?\D\d\d?\D\d+", day)]
    known = table.date_order or fitted
    orders = [known] if known else _likely_orders(ambiguous, has_hours=len(days) < len(texts))
    if odd := next((day for day in ambiguous if len({_date(day, order) for order in orders}) > 1), None):
        parts = " or ".join(f"the {FIRST_PART[order]}" for order in orders)
        raise _date_error(table, name, odd, f"may have {parts} first, and no other date tells; give {_options(orders)}")
    dates = {day: _date(day, orders[0]) for day in days}
    if known and (odd := next((day for day in ambiguous if dates[day] is None), None)):
        others = [order for order in FIRST_PART if _date(odd, order)]
        why = "as was asked" if table.date_order else "as the model's are"
        way_out = f"correct it, or give {_options(others)}" if others else "correct it"
        raise _date_error(table, name, odd, f"is no date with the {FIRST_PART[known]} first, {why}; {way_out}")
    iso = [
        f"{dates[each['day']]}T{_iso_time(each['hour'] or '0:00')}{re.sub('(?i)UTC|GMT|Z', 'Z', each['offset'] or '')}"
        if each and not each["other"]
        else None
        for each in found
    ]
    return pd.Series(iso, dtype=object).iloc[places].reset_index(drop=True), orders[0] if len(orders) == 1 else None


def _likely_orders(days: list[str], has_hours: bool) -> list[DateOrder]:
    """The orders that may be right: those that give the most valid dates, and of those the smallest steps."""
    readings = {order: [_date(day, order) for day in days] for order in FIRST_PART}
    orders = _with_fewest_invalid(["dmy", "mdy"], readings)
    both = [at for at in range(len(days)) if all(readings[order][at] for order in (*orders, "ymd"))]
    total_step = {order: sum(_steps(readings[order][at] for at in both)) for order in (*orders, "ymd")}
    year_last = min(total_step[order] for order in orders)
    if year_last > DECISIVE_RATIO * total_step["ymd"]:
        return ["ymd"]
    if total_step["ymd"] <= DECISIVE_RATIO * year_last:
        orders = _with_fewest_invalid([*orders, "ymd"], readings)
    if None in readings[orders[0]]:
        return orders[:1]  # the date that fits no order is refused
    day_first, year_first = readings["dmy"][:1], readings["ymd"][:1]
    if {"dmy", "ymd"} <= set(orders) and days and "." in days[0] and year_first < day_first <= [date.today()]:
        orders.remove("ymd")  # dots mean the day first, unless that gives an older date or one still to come
    if orders[:2] == ["dmy", "mdy"] and readings["dmy"] != readings["mdy"]:
        longest = {order: max(_steps(sorted(filter(None, readings[order]))), default=0) for order in orders[:2]}
        if has_hours and min(longest.values()) <= MAX_DAILY_STEP and max(longest.values()) >= MIN_SWAPPED_STEP:
            orders.remove(max(longest, key=longest.__getitem__))
        elif "." in days[0]:  # nobody writes the month first with dots
            orders.remove("mdy")
    return orders


def _with_fewest_invalid(orders: list[DateOrder], readings: dict[DateOrder, list[date | None]]) -> list[DateOrder]:
    fewest = min(readings[order].count(None) for order in orders)
    return [order for order in orders if readings[order].count(None) == fewest]


def _steps(dates: Iterable[date | None]) -> list[int]:
    """The days from each date to the next."""
    return [abs((later - earlier).days) for earlier, later in pairwise(filter(None, dates))]


def _options(orders: list[DateOrder]) -> str:
    return " or ".join(f"--{FIRST_PART[order]}-first" for order in orders)


def _date_error(table: Table, name: str, day: str, problem: str) -> AmissError:
    holds_day = table.frame[name].astype(str).str.contains(rf"(?:^|\D){re.escape(day)}(?:\D|$)")
    return table.refuse(name, holds_day.to_numpy(), problem)


def _date(text: str, order: DateOrder) -> date | None:
    """Parse a date in this order, or give None. A four-digit year in front, or a month name, overrides the order."""
    parts = [*map(int, re.findall(r"\d+", text)), 1]
    may_be_year_first = order == "ymd" and re.fullmatch(r"\d\d\D.+\D\d\d", text)
    if word := re.search("[a-z]{3}", text.lower()):
        day, year = parts[1::-1] if may_be_year_first else parts[:2]
        month = MONTHS.index(word[0]) + 1
    elif parts[0] > 99 or may_be_year_first:
        year, month, day = parts[:3]
    elif order == "ymd":
        return None
    else:
        (day, month), year = parts[:2] if order == "dmy" else parts[1::-1], parts[2]
    try:
        return date(year if year > 99 else year + (2000 if year < 70 else 1900), month, day)
    except ValueError:
        return None


def _iso_time(text: str) -> str:
    """A time of day on the 24-hour clock: `2:05 pm` gives `14:05`."""
    hour, rest = text.replace(",", ".").split(":", 1)
    half = re.search("(?i)[ap]", rest)
    hours = int(hour) if half is None else int(hour) % 12 + 12 * (half[0] in "pP")
    return f"{hours:02}:{rest[: half.start()].strip() if half else rest}"
