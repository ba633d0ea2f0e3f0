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
FIRST_SHORT_YEAR = 70  # two-digit years run from 1970 to 2069

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?"  # 2026-03-02
    r"|\d{4}-\d\d"  # 2026-03
    r"|\d{4}年\d\d?月\d\d?日"
    r"|\d\d?[-/.]\d\d?[-/.]\d{4}"  # 2.3.2026
    r"|\d\d?/\d\d?/\d\d"  # 3/2/26
    r"|\d\d[-.]\d\d[-.]\d\d"  # 02.03.26, but not a version such as 1.2.26
    rf"|\d\d?[-/ ]{MONTH}[-/ ](?:\d{{4}}|\d\d)"  # 2-Mar-26
    rf"|{MONTH} \d\d?,? \d{{4}}"  # March 2, 2026
)
HOUR = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?"
STAMP = re.compile(
    r"(?i)(?:[a-z]{3,9},? )??"  # a weekday
    rf"(?P<day>{DAY})"
    rf"(?:(?:T|,? +(?:@ )?|:)(?P<hour>{HOUR}))?"
    r" ?(?:UTC|GMT|(?P<other>(?!Z$)[a-z]{3,5}))??"  # the name of a zone
    r"(?P<offset>Z|[+-]\d\d(?::?\d\d)?|UTC|GMT)?"
    r"(?: UTC)?(?: \([^()]+\))?"  # as Go and JavaScript name the zone again
)
ALL_NUMBERS = re.compile(r"\d\d?\D\d\d?\D\d+")  # a day that does not show the order of its parts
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
    """Rewrite a column as ISO text, missing where a cell is no time. Also return the order, or None if several fit.

    The user's order comes first, then the `fitted` one. Only without either is it inferred from the dates.
    """
    codes, texts = pd.factorize(table.frame[name].astype(str).str.strip())
    stamps = list(map(stamp_of, texts))
    days = dict.fromkeys(stamp["day"] for stamp in stamps if stamp)
    ambiguous = list(filter(ALL_NUMBERS.fullmatch, days))
    given_order = table.date_order or fitted
    if given_order:
        orders = [given_order]
        _check_days_fit(table, name, ambiguous, given_order)
    else:
        orders = _likely_orders(ambiguous, has_hours=len(days) < len(texts))
        _check_orders_agree(table, name, ambiguous, orders)
    dates = {day: _date(day, orders[0]) for day in days}
    iso = [_iso_stamp(stamp, dates[stamp["day"]]) if stamp and not stamp["other"] else None for stamp in stamps]
    column = pd.Series(iso, dtype=object).iloc[codes].reset_index(drop=True)
    return column, orders[0] if len(orders) == 1 else None


def _check_days_fit(table: Table, name: str, days: list[str], order: DateOrder) -> None:
    """Refuse the first day that is no date in the order which the user or the model gave."""
    for day in days:
        if _date(day, order) is None:
            fitting = [other for other in FIRST_PART if _date(day, other)]
            why = "as was asked" if table.date_order else "as the model's are"
            way_out = f"correct it, or give {_options(fitting)}" if fitting else "correct it"
            raise _date_error(table, name, day, f"is no date with the {FIRST_PART[order]} first, {why}; {way_out}")


def _check_orders_agree(table: Table, name: str, days: list[str], orders: list[DateOrder]) -> None:
    """Refuse the first day that the orders which remain possible read differently."""
    for day in days:
        if len({_date(day, order) for order in orders}) > 1:
            parts = " or ".join(f"the {FIRST_PART[order]}" for order in orders)
            problem = f"may have {parts} first, and no other date tells; give {_options(orders)}"
            raise _date_error(table, name, day, problem)


def _iso_stamp(stamp: re.Match[str], day: date | None) -> str:
    clock = _iso_time(stamp["hour"] or "0:00")
    offset = re.sub("(?i)UTC|GMT|Z", "Z", stamp["offset"] or "")
    return f"{day}T{clock}{offset}"


def _likely_orders(days: list[str], has_hours: bool) -> list[DateOrder]:
    """Find the orders that may be right: those that give the most valid dates, and of those the smallest steps."""
    readings = {order: [_date(day, order) for day in days] for order in FIRST_PART}
    orders = _with_fewest_invalid(["dmy", "mdy"], readings)

    # Is the year first or last? The steps are compared on the days that are valid either way.
    valid = [at for at in range(len(days)) if all(readings[order][at] for order in (*orders, "ymd"))]
    total_step = {order: sum(_steps(readings[order][at] for at in valid)) for order in (*orders, "ymd")}
    year_last = min(total_step[order] for order in orders)
    if year_last > DECISIVE_RATIO * total_step["ymd"]:
        return ["ymd"]
    if total_step["ymd"] <= DECISIVE_RATIO * year_last:
        orders = _with_fewest_invalid([*orders, "ymd"], readings)
    if None in readings[orders[0]]:
        return orders[:1]  # the date that fits no order is refused
    has_dots = bool(days) and "." in days[0]
    if has_dots and {"dmy", "ymd"} <= set(orders) and readings["ymd"][:1] < readings["dmy"][:1] <= [date.today()]:
        orders.remove("ymd")  # dots mean the day first, unless that gives an older date or one still to come

    # Is the day or the month first? Swapping them turns consecutive days into jumps of a month.
    if orders[:2] == ["dmy", "mdy"] and readings["dmy"] != readings["mdy"]:
        longest = {order: max(_steps(sorted(filter(None, readings[order]))), default=0) for order in orders[:2]}
        if has_hours and min(longest.values()) <= MAX_DAILY_STEP and max(longest.values()) >= MIN_SWAPPED_STEP:
            orders.remove(max(longest, key=longest.__getitem__))
        elif has_dots:  # nobody writes the month first with dots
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
    parts = [*map(int, re.findall(r"\d+", text)), 1]  # the 1 is the day of `2026-03`
    may_be_year_first = order == "ymd" and re.fullmatch(r"\d\d\D.+\D\d\d", text)
    month_name = re.search("[a-z]{3}", text.lower())
    if month_name:
        month = MONTHS.index(month_name[0]) + 1
        day, year = parts[:2]
        if may_be_year_first:
            day, year = year, day
    elif parts[0] > 99 or may_be_year_first:
        year, month, day = parts[:3]
    elif order == "dmy":
        day, month, year = parts[:3]
    elif order == "mdy":
        month, day, year = parts[:3]
    else:
        return None
    if year < FIRST_SHORT_YEAR:
        year += 2000
    elif year < 100:
        year += 1900
    try:
        return date(year, month, day)
    except ValueError:
        return None


def _iso_time(text: str) -> str:
    """Rewrite a time of day on the 24-hour clock: `2:05 pm` gives `14:05`."""
    hour, rest = text.replace(",", ".").split(":", 1)
    meridiem = re.search("(?i)[ap]", rest)
    if meridiem is None:
        return f"{int(hour):02}:{rest}"
    hours = int(hour) % 12
    if meridiem[0] in "pP":
        hours += 12
    return f"{hours:02}:{rest[: meridiem.start()].strip()}"
