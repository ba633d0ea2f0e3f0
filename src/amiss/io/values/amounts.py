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
EXPONENT, INFINITY = r"(?:[eE][-+]?\d+)?", "(?i:inf(?:inity)?)"
DIGITS = rf"(?:\d(?:[\d.,]|[ '’](?=\d{{3}}))*|[.,]\d+){EXPONENT}|{INFINITY}|∞"
MONEY, MULTIPLIER = f"[{units.MONEY}]", f"[{''.join(units.MULTIPLIERS)}]"
SYMBOL = rf"(?:[%‰]|{MONEY}|°?[^\W\d_]{{1,12}}[23]?)(?:/\w{{1,8}})?"
AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?P<money>{MONEY}?) ?(?P<digits>{DIGITS})"
    rf"(?: ?(?:(?P<multiplier>{MULTIPLIER})(?: |(?={MONEY})))?(?P<symbol>{SYMBOL}))?"
)
CODE = re.compile(r"\d+[dGJLMT]")  # `5G` and `3M` are more often names than amounts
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
    """Split a cell into sign, digits and unit; None if it does not look like a number."""
    plain = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    if "(" in plain and (negative := ACCOUNTING_NEGATIVE.fullmatch(plain.strip())):
        plain = f"-{negative[1]}{negative[2]}"
    if len(plain) >= 400 or not (found := AMOUNT.fullmatch(plain.strip())):
        return None
    sign, money, digits, multiplier, symbol = found.groups("")
    if money and symbol in units.MULTIPLIERS:  # $1.2K
        multiplier, symbol = symbol, ""
    unit = f"{multiplier} {symbol or money}".strip()
    is_listed = not unit or (units.is_known(unit) and not CODE.fullmatch(found[0]))
    return Amount(sign, digits.replace("∞", "inf"), unit, is_listed) if is_listed or digits[-1].isdigit() else None


def is_amount(cell: str, suffix: str = "") -> bool:
    """Whether the cell is a number: bare, in a listed unit, or with this suffix."""
    if (found := amount_of(cell)) is None or not found.fits(suffix):
        return False
    return bool(PLAIN_NUMBER.fullmatch(found.digits) or _possible_marks(found.digits))


def shared_suffix(spellings: list[str]) -> str:
    """The unlisted unit that a column's distinct cells share, or an empty string.

    A few distinct integers with a suffix, such as `2xx` or `200 OK`, are codes and have no unit.
    """
    cells = [cell for cell in spellings[:300] if not is_missing(cell) and cell != "0"]
    found = [(cell, each) for cell in cells if (each := amount_of(cell)) and not each.is_listed]
    if len(found) <= 0.9 * len(cells) or not all(each.fits(found[0][1].unit) for _, each in found):
        return ""
    has_fractions = any(not each.digits.isdigit() for _, each in found)
    return found[0][1].unit if has_fractions or len(found) > (1 if " " in found[0][0] else 12) else ""


def value_of(found: Amount | None) -> float | None:
    """The number, if it is written with a decimal point and nothing else."""
    return float(found.sign + found.digits) if found and PLAIN_NUMBER.fullmatch(found.digits) else None


def type_of(head: list[str], points_are_decimal: bool) -> Any:
    """The Arrow type for a column that begins with these cells.

    Codes with leading zeros stay strings. So does `1.234` where it may be thousands, until the whole file can tell.
    """
    cells = [cell.strip().lstrip("+-") for cell in head if not is_missing(cell)]
    pointed = [cell for cell in cells if "." in cell]
    is_unclear = pointed and not points_are_decimal and all(len(_possible_marks(cell)) == 2 for cell in pointed)
    if is_unclear or not all(PLAIN_NUMBER.fullmatch(cell) and not re.match(r"0\d|\d{20}", cell) for cell in cells):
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
    if column.null_count < len(column) == column.null_count + pc.sum(missing, min_count=0).as_py():
        return column  # a column of only `NA` is a category, such as a region
    cells = pc.if_else(missing, None, trimmed)
    are_integers = wanted == pa.int64() and pc.all(pc.match_substring_regex(cells, r"^[-+]?\d+$"), min_count=0).as_py()
    for kind in (pa.int64(), pa.uint64()) if are_integers else (pa.float64(),):  # a float would round a long id
        with suppress(pa.ArrowInvalid):
            return (pc.utf8_ltrim(cells, "+") if are_integers else cells).cast(kind)
    return column


def _has_leading_zeros(column: Any) -> bool:
    """Whether a cell of an Arrow column of strings is written like `007`."""
    suspects = column.filter(pc.less(column, "1"))  # they begin with a zero, a space or a sign
    return bool(pc.any(pc.match_substring_regex(suspects, r"^\s*0\w"), min_count=0).as_py())


def mark_of(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of the unambiguous cells use, or None if nothing tells.

    If all are ambiguous, many like `1,234` beside a plain `987` show that the comma separates thousands.
    """
    digits = [found.digits for cell in cells if (found := amount_of(cell))]
    votes = "".join(marks for each in digits if len(marks := _possible_marks(each)) == 1)
    if votes:
        return max(".,", key=votes.count)
    for mark, other in (".,", ",."):
        if sum(other in each for each in digits) >= 10 and any(each.isdigit() for each in digits):
            return mark
    return None


def with_decimal_point(cell: str, mark: str) -> str:
    """The cell with a decimal point and no separators, or as it is if it does not fit the mark."""
    if (found := amount_of(cell)) is None or mark not in _possible_marks(found.digits):
        return cell
    whole = re.sub(rf"[^\d{mark}eE+-]", "", found.digits).replace(",", ".")
    return f"{found.sign}{whole} {found.unit}".rstrip()


def _possible_marks(digits: str) -> str:
    """The decimal marks with which these digits are a number."""
    return "".join(mark for mark in GROUPED_NUMBER if GROUPED_NUMBER[mark].fullmatch(digits))
