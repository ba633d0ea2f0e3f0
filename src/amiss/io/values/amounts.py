"""Parse one cell as a number, with any decimal comma, thousands separators and unit, or as a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amiss.io.values import units

MISSING = {
    *("", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "-nan", "none", "null", "nil", "<na>", "missing"),
    *("undefined", "no data", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
EXPONENT = r"(?:[eE][-+]?\d+)?"
INFINITY = "(?i:inf(?:inity)?)"
DIGITS = rf"(?:\d(?:[\d.,]|[ '’](?=\d{{3}}))*|[.,]\d+){EXPONENT}|{INFINITY}|∞"  # with any marks and separators
MONEY = f"[{units.MONEY}]"
MULTIPLIER = f"[{''.join(units.MULTIPLIERS)}]"
SYMBOL = rf"(?:[%‰]|{MONEY}|°?[^\W\d_]{{1,12}}[23]?)(?:/\w{{1,8}})?"  # such as `%`, `°C`, `m2` or `kB/s`
AMOUNT = re.compile(
    rf"""
    (?P<sign> [-+]? )
    (?P<money> {MONEY}? ) [ ]?
    (?P<digits> {DIGITS} )
    (?:
        [ ]?
        (?: (?P<multiplier> {MULTIPLIER} ) (?: [ ] | (?={MONEY}) ) )?    # the K of `1.2K req/s` or `1.2K€`
        (?P<symbol> {SYMBOL} )
    )?
    """,
    re.VERBOSE,
)
CODE = re.compile(r"\d+[dGJLMT]")  # `5G` and `3M` are more often names than amounts
LONG_OR_PADDED = re.compile(r"0\d|\d{20}")  # how a code begins that no integer type would keep
ACCOUNTING_NEGATIVE = re.compile(r"([$€£¥]?) ?\(([^-+()]+)\)")  # (12.50) for -12.50
PLAIN_NUMBER = re.compile(rf"(?:\d+(?:\.\d*)?|\.\d+){EXPONENT}|{INFINITY}")
GROUPED_NUMBER = {  # by decimal mark: groups of three, or the Indian twos and a three
    mark: re.compile(
        rf"(?:[1-9]\d{{0,2}}(?:(?:[{other} '’]\d{{3}})+|(?:[{other}]\d\d)+[{other}]\d{{3}})|\d*)"
        rf"(?:[{mark}]\d*)?{EXPONENT}"
    )
    for mark, other in (".,", ",.")
}
TEXT = pd.StringDtype(na_value=np.nan)

MAX_LENGTH = 400  # characters. The largest float, written in full, is shorter.
SUFFIX_SAMPLE = 300  # distinct cells that show whether a column shares a suffix
SUFFIX_SHARE = 0.9  # of those must have it, which leaves room for dirt
MAX_SUFFIXED_CODES = 12  # distinct integers such as `2xx` may be codes; more are amounts
MIN_GROUPED = 10  # cells such as `1,234`, for the lack of any `1,23` to be no accident


class Amount(NamedTuple):
    """The parts of a cell such as `-1,234.5 ms`, still as text."""

    sign: str
    digits: str
    unit: str
    is_listed: bool = True  # in `units`; any other suffix is a unit only if its whole column shares it

    def fits(self, suffix: str) -> bool:
        """Whether its unit is a listed one, or converts to this suffix."""
        return self.is_listed or (bool(suffix) and units.are_alike(self.unit, suffix))


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def amount_of(cell: str) -> Amount | None:
    """Split a cell into sign, digits and unit; or return None if it does not look like a number."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if "(" in cell:
        negative = ACCOUNTING_NEGATIVE.fullmatch(cell.strip())
        if negative:
            cell = f"-{negative[1]}{negative[2]}"
    match = AMOUNT.fullmatch(cell.strip()) if len(cell) < MAX_LENGTH else None
    if match is None:
        return None
    sign, money, digits, multiplier, symbol = match.groups("")
    if money and symbol in units.MULTIPLIERS:  # $1.2K
        multiplier = symbol
        symbol = ""
    unit = f"{multiplier} {symbol or money}".strip()
    is_listed = not unit or (units.is_known(unit) and not CODE.fullmatch(match[0]))
    if not is_listed and not digits[-1].isdigit():  # a word such as `info`, or an item such as `1. Open`
        return None
    return Amount(sign, digits.replace("∞", "inf"), unit, is_listed)


def is_amount(cell: str, suffix: str = "") -> bool:
    """Whether the cell is a number: bare, in a listed unit, or with this suffix."""
    amount = amount_of(cell)
    if amount is None or not amount.fits(suffix):
        return False
    return bool(PLAIN_NUMBER.fullmatch(amount.digits) or _possible_marks(amount.digits))


def shared_suffix(spellings: list[str]) -> str:
    """Find the unlisted unit that a column's distinct cells share, or return an empty string.

    A few distinct integers with a suffix, such as `2xx` or `200 OK`, are codes and have no unit.
    """
    cells = [cell for cell in spellings[:SUFFIX_SAMPLE] if not is_missing(cell) and cell != "0"]
    parsed = zip(cells, map(amount_of, cells), strict=True)
    suffixed = [(cell, amount) for cell, amount in parsed if amount and not amount.is_listed]
    if len(suffixed) <= SUFFIX_SHARE * len(cells):
        return ""
    first_cell, first_amount = suffixed[0]
    if not all(amount.fits(first_amount.unit) for _, amount in suffixed):
        return ""
    has_fractions = any(not amount.digits.isdigit() for _, amount in suffixed)
    max_codes = 1 if " " in first_cell else MAX_SUFFIXED_CODES  # `200 OK` and `404 Not Found` share no suffix
    return first_amount.unit if has_fractions or len(suffixed) > max_codes else ""


def value_of(amount: Amount | None) -> float | None:
    """The number, if it is written with a decimal point and nothing else."""
    return float(amount.sign + amount.digits) if amount and PLAIN_NUMBER.fullmatch(amount.digits) else None


def type_of(head: list[str], points_are_decimal: bool) -> Any:
    """Choose the Arrow type for a column that begins with these cells.

    Codes with leading zeros stay strings. So does `1.234` where it may be thousands, until the whole file can tell.
    """
    cells = [cell.strip().lstrip("+-") for cell in head if not is_missing(cell)]
    pointed = [cell for cell in cells if "." in cell]
    is_unclear = pointed and not points_are_decimal and all(_possible_marks(cell) == ".," for cell in pointed)
    if is_unclear or not all(PLAIN_NUMBER.fullmatch(cell) and not LONG_OR_PADDED.match(cell) for cell in cells):
        return pa.large_string()
    return pa.int64() if all(map(str.isdigit, cells)) else pa.float64()


def typed(column: Any, wanted: Any) -> Any:
    """Cast an Arrow column of strings to the `wanted` numbers, or return it as it is if a cell is no number."""
    if column.type == wanted:
        return column
    if wanted == pa.int64():
        if _has_leading_zeros(column):  # codes, though the first cells did not show it
            return column
        with suppress(pa.ArrowInvalid):
            return column.cast(wanted)
    trimmed = pc.utf8_trim_whitespace(column)
    missing = pc.is_in(pc.utf8_lower(trimmed), pa.array(sorted(MISSING), pa.large_string()))
    filled_count = len(column) - column.null_count
    if filled_count and pc.sum(missing, min_count=0).as_py() == filled_count:
        return column  # a column of only `NA` is a category, such as a region
    cells = pc.if_else(missing, None, trimmed)
    are_integers = wanted == pa.int64() and pc.all(pc.match_substring_regex(cells, r"^[-+]?\d+$"), min_count=0).as_py()
    candidates = [pa.float64()]
    if are_integers:  # never a float, which would round a long id
        candidates = [pa.int64(), pa.uint64()]
        cells = pc.utf8_ltrim(cells, "+")
    for candidate in candidates:
        with suppress(pa.ArrowInvalid):
            return cells.cast(candidate)
    return column


def _has_leading_zeros(column: Any) -> bool:
    """Whether a cell of an Arrow column of strings is written like `007`."""
    suspects = column.filter(pc.less(column, "1"))  # they begin with a zero, a space or a sign
    return bool(pc.any(pc.match_substring_regex(suspects, r"^\s*0\w"), min_count=0).as_py())


def mark_of(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of the unambiguous cells use, or None if nothing tells.

    If all are ambiguous, many like `1,234` beside a plain `987` show that the comma separates thousands.
    """
    numbers = [amount.digits for amount in map(amount_of, cells) if amount]
    votes = [marks for marks in map(_possible_marks, numbers) if len(marks) == 1]
    if votes:
        return max(".,", key=votes.count)
    for mark, separator in (".,", ",."):
        if sum(separator in number for number in numbers) >= MIN_GROUPED and any(map(str.isdigit, numbers)):
            return mark
    return None


def with_decimal_point(cell: str, mark: str) -> str:
    """The cell with a decimal point and no separators, or as it is if it does not fit the mark."""
    amount = amount_of(cell)
    if amount is None or mark not in _possible_marks(amount.digits):
        return cell
    whole = re.sub(rf"[^\d{mark}eE+-]", "", amount.digits).replace(",", ".")
    return f"{amount.sign}{whole} {amount.unit}".rstrip()


def _possible_marks(digits: str) -> str:
    """The decimal marks with which these digits are a number."""
    return "".join(mark for mark in GROUPED_NUMBER if GROUPED_NUMBER[mark].fullmatch(digits))
