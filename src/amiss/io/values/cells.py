"""Convert a column to numbers, vectors or categorical codes, and tell which of those it holds."""

import re
import sys
import unicodedata
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss.core.arrays import Bools, Floats, Ints, Objects
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.io.values import amounts, lists, units
from amiss.io.values.conversion import Measurements

LABEL_NAMES = {"label", "anomaly", "is_anomaly", "outlier"}
PHRASE = re.compile(r"\S\s+\S+\s+\S|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{5}")
PADDED = re.compile(r"0\d{3,}")
ONE_ZERO = re.compile(r"0[1-9]\d{3,}")
CODE_NAME = re.compile(r"(?i)zip|post|plz|fips|code")
STRAY_SHARE = 0.05  # of the cells of a column whose numbers differ in width
MAX_BRACKETS, BRACKET_SHARE = 12, 0.25
UNCLEAR_MARK = "may have a decimal mark or a thousands separator"
CORRECT_IT, ONE_UNIT = "correct it, or empty the cell to mark a gap", "use one unit"
SYNONYMS = {"yes": "true", "no": "false"}
BOOLEAN_DIGITS = {"true": "1", "false": "0"}


class Numbers(NamedTuple):
    values: Floats  # NaN for a missing value
    stray: Bools  # the cells that are neither a number nor missing
    symbols: pd.Categorical | None = None  # each cell's unit, if any has one


class Flaw(NamedTuple):
    """Some cells of a column of numbers that cannot be read."""

    cells: Bools
    problem: str  # such as "is not a number"
    way_out: str


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column has an integer or float dtype. Booleans count as categories."""
    return bool(column.dtype.kind in "iuf")


def is_nested(column: pd.Series) -> bool:
    """Whether the cells are lists or records: the first, or most of the first few, as one may be broken."""
    may_be = column.dtype.kind == "O" and not isinstance(column.dtype, pd.StringDtype)
    present = (cell for cell in (column if may_be else ()) if pd.isna(cell) is not True)
    nested = [isinstance(cell, list | tuple | set | dict | np.ndarray) for cell in islice(present, 9)]
    return any(nested[:1]) or 2 * sum(nested) > len(nested)


def hashable(column: pd.Series) -> pd.Series:
    """The column with each list or record as its text, so that pandas can count and compare the cells."""
    if column.dtype != object or not pd.api.types.infer_dtype(column).startswith("mixed"):
        return column
    return column.map(lambda cell: cell if pd.api.types.is_hashable(cell) else str(cell))


def vector_width(column: pd.Series) -> int:
    """The length of a column's lists, if they hold numbers and nearly all are as long. Otherwise 0."""
    sample = list(column.dropna()[:100]) if is_nested(column) else []
    lengths = Counter(len(cell) for cell in sample if _is_vector(cell)).most_common(1)
    return lengths[0][0] if lengths and lengths[0][1] > 0.9 * len(sample) else 0


def vectors(table: Table, name: str, width: int) -> Any:
    """A column of lists as (rows, width)."""
    refuse_abridged(table, name)
    found = list(table.frame[name])
    if (odd := np.array([not _is_vector(cell) or len(cell) != width for cell in found])).any():
        raise table.refuse(name, odd, f"is not a list of {width:,} numbers; correct or remove it")
    matrix = np.array(found)
    if matrix.dtype == object:  # it holds an integer of more than 64 bits
        is_too_large = (np.abs(matrix) > sys.float_info.max).any(axis=1)
        if is_too_large.any():
            raise table.refuse(name, is_too_large, "holds a number that is too large; correct or remove it")
    return matrix


def refuse_abridged(table: Table, name: str) -> None:
    """Refuse a column in which a list was printed with `...` in place of most of its numbers."""
    if (abridged := np.array([lists.is_abridged(cell) for cell in table.frame[name]])).any():
        raise AmissError(
            f"{table.place(int(abridged.argmax()))}: the array in column {name!r} was abridged with '...', so most of "
            "its numbers are lost; export it again with each array as array.tolist(), or as Parquet or .npy"
        )


def _is_vector(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim == 1 and cell.dtype.kind in "iuf"
    return isinstance(cell, list | tuple) and all(
        issubclass(each, int | float | np.number) for each in set(map(type, cell))
    )


def is_numeric(column: pd.Series) -> bool:
    """Whether most non-missing cells are numbers, as text or not. A few words among them do not make a category."""
    if holds_numbers(column) or column.dtype.kind == "m":
        return True
    if column.dtype.kind in "bM" or isinstance(column.dtype, pd.CategoricalDtype) or is_nested(column):
        return False
    sample = column.iloc[:: 1 + len(column) // 300]
    codes, spellings = words(sample if sample.count() > len(sample) / 10 else column.dropna()[:300])
    suffix = amounts.shared_suffix(spellings)
    votes = [0 if amounts.is_missing(word) else 1 if amounts.is_amount(word, suffix) else -1 for word in spellings]
    return bool(len(codes) and np.array(votes)[codes].sum() > 0)


def are_padded_codes(column: pd.Series) -> bool:
    """Whether the cells are whole numbers of which some have leading zeros, as postcodes do.

    A stray `0700` makes no codes. Where most have them, they may be amounts that were padded to a fixed width. Those
    leave room to grow, so their zeros are many or differ in number; and they are not named as codes.
    """
    if column.dtype.kind != "O" or not len(column):
        return False
    codes, spellings = words(column)
    is_padded = np.array([bool(PADDED.fullmatch(word)) for word in spellings], dtype=bool)[codes]
    if not is_padded.any() or any(amounts.is_amount(word) for word in spellings if not word.isdigit()):
        return False
    widths = np.array([len(word) if word.isdigit() else 0 for word in spellings])[codes]
    if is_padded.mean() < 0.5:
        return bool(np.ptp(widths[widths > 0]) == 0 or is_padded.sum() > STRAY_SHARE * (widths > 0).sum())
    has_one_zero = np.array([bool(ONE_ZERO.fullmatch(word)) for word in spellings], dtype=bool)[codes]
    return bool(CODE_NAME.search(str(column.name)) or has_one_zero.sum() > (1 - STRAY_SHARE) * is_padded.sum())


def are_brackets(column: pd.Series) -> bool:
    """Whether the cells are a few answers such as `1`, `2-10` and `over 10`, with too many words for dirt."""
    if column.dtype.kind != "O" or len(words(column)[1]) > MAX_BRACKETS:
        return False
    return bool(parse_numbers(column).stray.sum() > BRACKET_SHARE * column.count())


def is_free_text(column: pd.Series) -> bool:
    """Whether the cells are phrases, rather than names or codes."""
    sample = [cell for cell in column.iloc[:: 1 + len(column) // 200] if isinstance(cell, str) and cell]
    return bool(sample) and bool(np.mean([bool(PHRASE.search(cell)) for cell in sample]) > 0.4)


def texts(column: pd.Series) -> Objects:
    """The cells as texts. Half a surrogate pair, as from a message cut short, could not be written to any result."""
    given = column.to_numpy(dtype=object)
    if set(map(type, given)) == {str} and all(map(str.isascii, given)):
        return np.asarray(given)
    found = ["" if pd.isna(cell) is True else str(cell).encode(errors="replace").decode() for cell in given]
    return np.array(found, dtype=object)


def parse_numbers(column: pd.Series, unit: str = "") -> Numbers:
    """Parse the cells without converting their units.

    A suffix that `units` does not list is accepted if it converts to `unit`, or if the whole column shares it.
    """
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "iufb":
        return Numbers(column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), dtype=bool))
    codes, spellings = words(column)
    found = [amounts.amount_of(BOOLEAN_DIGITS.get(key(word), word) if word.isalpha() else word) for word in spellings]
    suffix = unit or amounts.shared_suffix(spellings)
    found = [each if each and (each.is_listed or units.are_alike(each.unit, suffix)) else None for each in found]
    values = np.array(list(map(amounts.value_of, found)), dtype=float)
    stray = np.isnan(values) & ~np.array(list(map(amounts.is_missing, spellings)), dtype=bool)
    symbols = [each.unit if each else "" for each in found]
    return Numbers(values[codes], stray[codes], pd.Categorical(symbols)[codes] if any(symbols) else None)


def unit_of(table: Table, name: str) -> str:
    """The unit to fit a column in; empty for plain numbers."""
    measured = _measurements(table, name, parse_numbers(table.frame[name]))
    return "" if measured is None else measured.usual_unit()


def numbers(table: Table, name: str, unit: str = "") -> Floats:
    """A column that must be numeric, in the unit that was fitted. A cell that does not convert is refused."""
    values, flaws = numbers_and_flaws(table, name, unit)
    if flaws:
        first = flaws[0]
        raise table.refuse(name, first.cells, f"{first.problem}; {first.way_out}")
    return values


def numbers_and_flaws(table: Table, name: str, unit: str = "") -> tuple[Floats, list[Flaw]]:
    """Like `numbers`, but a cell that does not convert is a gap, and is among the flaws."""
    parsed = parse_numbers(table.frame[name], unit)
    flaws = _flaws_of_strays(table.frame[name], parsed.stray, unit) if parsed.stray.any() else []
    measured = _measurements(table, name, parsed)
    if measured is None:
        return parsed.values, flaws
    converted = measured.converted(unit)
    odd = np.isnan(converted) & ~np.isnan(parsed.values)
    if not odd.any():
        return converted, flaws
    has_unit = ~measured.are_plain()
    if has_unit.any() and measured.is_mostly_plain() and (odd & ~has_unit).any():  # those few are the odd ones
        odd = has_unit & (np.nan_to_num(parsed.values) != 0)
        flaw = Flaw(odd, "has a unit, and most cells there have none", ONE_UNIT)
        plain = table.with_column(name, table.frame[name].mask(has_unit))
        values = numbers_and_flaws(plain, name, unit)[0]
        return np.where(has_unit & ~odd, parsed.values, values), [*flaws, flaw]
    written, label = measured.notations[measured.codes[odd.argmax()]]
    given = f"is given in {label}, and so " if label and not written else ""
    wanted = unit or measured.implied_unit()
    problem = "is in another unit than others there, and the column was fitted without one"
    problem = f"is not in {wanted}, as the column is" if wanted else problem
    return converted, [*flaws, Flaw(odd, given + problem, ONE_UNIT)]


def _flaws_of_strays(column: pd.Series, stray: Bools, unit: str) -> list[Flaw]:
    codes, spellings = words(column[stray])
    is_unclear = np.zeros(len(stray), bool)
    is_unclear[stray] = np.array([amounts.is_amount(word, unit) for word in spellings])[codes]
    flaws = [
        Flaw(stray & ~is_unclear, f"is not a number in {unit}" if unit else "is not a number", CORRECT_IT),
        Flaw(is_unclear, UNCLEAR_MARK, "give --decimal . or --decimal ,"),
    ]
    return sorted((flaw for flaw in flaws if flaw.cells.any()), key=lambda flaw: flaw.cells.argmax())


def _measurements(table: Table, name: str, parsed: Numbers) -> Measurements | None:
    """None if nothing gives the column a unit."""
    if parsed.symbols is None and name not in table.units:
        return None
    return Measurements.of(name, parsed.values, parsed.symbols, table.units.get(name))


def words(column: pd.Series) -> tuple[Ints, list[str]]:
    """Factorize a column: each cell's code, and the `spelling` of each distinct value. A missing value's is empty."""
    try:
        codes, values = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # lists or records in the cells
        codes, values = pd.factorize(column.map(str))
    return codes.astype(np.int64), [spelling(value) for value in np.asarray(values, dtype=object)]


def spelling(value: Any) -> str:
    """A cell as text, the same whether a reader made it a string, an integer or a float."""
    if isinstance(value, str):
        return value.strip().strip("\0")
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0")


def key(word: str) -> str:
    """Normalise a category's or a group's name for comparison: `Yes` equals `TRUE`, and `7.0` equals `7`."""
    folded = word.casefold() if word.isascii() else unicodedata.normalize("NFKC", word).casefold()
    if folded.endswith(".0") and folded[:-2].lstrip("-").isdigit():
        return folded[:-2]
    return SYNONYMS.get(folded, folded)


def levels(column: pd.Series, known: tuple[str, ...] = ()) -> tuple[Ints, tuple[str, ...]]:
    """Encode categories: each cell's code, and the levels. Those `known` come first, then new ones, sorted."""
    codes, spellings = words(column)
    places, found = levels_among(spellings, known)
    return places[codes], found


def levels_among(spellings: list[str], known: tuple[str, ...]) -> tuple[Ints, tuple[str, ...]]:
    """Like `levels`, of distinct spellings."""
    found, places = list(known), {key(level): place for place, level in enumerate(known)}
    if places.keys() <= {*BOOLEAN_DIGITS, ""}:
        places |= {digit: places[truth] for truth, digit in BOOLEAN_DIGITS.items() if truth in places}
    keys = list(map(key, spellings))
    if strangers := [word for word in keys if word not in places and word.isdigit()]:
        # A spreadsheet, or pandas, drops leading zeros. Where all codes are as wide, 2134 can only be 02134.
        widths = {len(level) for level in known if level.isdigit()}
        padded = {word: word.zfill(*widths) for word in strangers} if len(widths) == 1 else {}
        places |= {word: places[code] for word, code in padded.items() if code in places}
    for folded, word in sorted(zip(keys, spellings, strict=True)):
        if places.setdefault(folded, len(found)) == len(found):
            found.append(word)
    return np.array([places[folded] for folded in keys], dtype=np.int64), tuple(found)


def exact_levels(column: pd.Series) -> tuple[Ints, tuple[str, ...]]:
    """Like `levels`, but each spelling is a level of its own."""
    codes, spellings = words(column)
    found, places = np.unique(np.array(spellings, dtype=object), return_inverse=True)
    return places[codes], tuple(found)
