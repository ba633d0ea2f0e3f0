"""Numbers as people write them: with decimal commas, thousands separators, units, or a word for a gap."""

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
OWED = re.compile(r"([$€£¥]?) ?\(([^-+()]+)\)")  # an accountant's minus
PLAIN = re.compile(rf"(?:\d+\.?\d*|\.\d+){EXPONENT}|{INFINITY}")
WRITTEN = {  # by decimal mark: groups of three, or the Indian twos and a three
    mark: re.compile(
        rf"(?:[1-9]\d{{0,2}}(?:(?:[{other} '’]\d{{3}})+|(?:[{other}]\d\d)+[{other}]\d{{3}})|\d*)"
        rf"(?:[{mark}]\d*)?{EXPONENT}"
    )
    for mark, other in (".,", ",.")
}
TEXT = pd.StringDtype(na_value=np.nan)


class Amount(NamedTuple):
    sign: str
    digits: str
    unit: str
    is_listed: bool = True  # False for a suffix that only the rest of its column can show to be a unit

    def fits(self, suffix: str) -> bool:
        """Whether its unit is a listed one, or converts to this suffix."""
        return self.is_listed or (bool(suffix) and units.are_alike(self.unit, suffix))


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def amount_of(cell: str) -> Amount | None:
    plain = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    if "(" in plain and (owed := OWED.fullmatch(plain.strip())):
        plain = f"-{owed[1]}{owed[2]}"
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
    return bool(PLAIN.fullmatch(found.digits) or _marks(found.digits))


def shared_suffix(spellings: list[str]) -> str:
    """The unlisted unit of a column with these distinct cells. Codes such as `2xx` or `200 OK` have none."""
    cells = [cell for cell in spellings[:300] if not is_missing(cell) and cell != "0"]
    found = [(cell, each) for cell in cells if (each := amount_of(cell)) and not each.is_listed]
    if len(found) <= 0.9 * len(cells) or not all(each.fits(found[0][1].unit) for _, each in found):
        return ""
    has_fractions = any(not each.digits.isdigit() for _, each in found)
    return found[0][1].unit if has_fractions or len(found) > (1 if " " in found[0][0] else 12) else ""


def value_of(found: Amount | None) -> float | None:
    """The number, if it is written with a decimal point and nothing else."""
    return float(found.sign + found.digits) if found and PLAIN.fullmatch(found.digits) else None


def type_of(head: list[str], points_are_decimal: bool) -> Any:
    """The Arrow type for a column that begins with these cells. Zeros in front mark a code.

    Where `1.234` may be thousands, it stays a string until the rest of the file can tell.
    """
    cells = [cell.strip().lstrip("+-") for cell in head if not is_missing(cell)]
    pointed = [cell for cell in cells if "." in cell]
    is_unclear = pointed and not points_are_decimal and all(len(_marks(cell)) == 2 for cell in pointed)
    if is_unclear or not all(PLAIN.fullmatch(cell) and not re.match(r"0\d|\d{20}", cell) for cell in cells):
        return pa.large_string()
    return pa.int64() if all(map(str.isdigit, cells)) else pa.float64()


def typed(column: Any, wanted: Any) -> Any:
    """An Arrow column as numbers, if those are wanted and every cell is one or a gap."""
    if column.type == wanted:
        return column
    trimmed = pc.utf8_trim_whitespace(column)
    gaps = pc.is_in(pc.utf8_lower(trimmed), pa.array(sorted(MISSING), pa.large_string()))
    if column.null_count < len(column) == column.null_count + pc.sum(gaps, min_count=0).as_py():
        return column  # the region NA is no gap
    cells = pc.if_else(gaps, None, trimmed)
    are_integers = wanted == pa.int64() and pc.all(pc.match_substring_regex(cells, r"^[-+]?\d+$"), min_count=0).as_py()
    for kind in (pa.int64(), pa.uint64()) if are_integers else (pa.float64(),):  # a float would round a long id
        with suppress(pa.ArrowInvalid):
            return (pc.utf8_ltrim(cells, "+") if are_integers else cells).cast(kind)
    return column


def mark_of(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells demand. Without any, `1,234` beside `987` has a thousands separator."""
    digits = [found.digits for cell in cells if (found := amount_of(cell))]
    votes = "".join(marks for each in digits if len(marks := _marks(each)) == 1)
    if votes:
        return max(".,", key=votes.count)
    for mark, other in (".,", ",."):
        if sum(other in each for each in digits) >= 10 and any(each.isdigit() for each in digits):
            return mark
    return None


def with_point(cell: str, mark: str) -> str:
    """The cell with a decimal point and no separators, or as it is if it does not fit the mark."""
    if (found := amount_of(cell)) is None or mark not in _marks(found.digits):
        return cell
    whole = re.sub(rf"[^\d{mark}eE+-]", "", found.digits).replace(",", ".")
    return f"{found.sign}{whole} {found.unit}".rstrip()


def _marks(digits: str) -> str:
    """The decimal marks with which these digits are a number."""
    return "".join(mark for mark, pattern in WRITTEN.items() if pattern.fullmatch(digits))
