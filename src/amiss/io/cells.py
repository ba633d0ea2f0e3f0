"""Read a column's cells as numbers, or as words."""

import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss.arrays import Bools, Floats, Ints
from amiss.io import amounts
from amiss.io.table import Table

LABEL_NAMES = {"label", "anomaly", "is_anomaly", "outlier"}
PHRASE = re.compile(r"\S\s+\S+\s+\S|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{5}")
SYNONYMS = {"yes": "true", "no": "false"}
TRUTHS = {"true": "1", "false": "0"}
NAMED_UNIT = re.compile(r"(?i)[ _(\[](ns|us|ms|s|sec|seconds)[)\]]?$")


class Numbers(NamedTuple):
    values: Floats  # NaN for a gap
    stray: Bools  # neither a number nor a gap
    units: Any = None  # each cell's, if any has one


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column has a numeric type. Truth values are words."""
    return bool(column.dtype.kind in "iuf")


def is_nested(column: pd.Series) -> bool:
    """Whether the cells are lists or records."""
    may_be = column.dtype.kind == "O" and not isinstance(column.dtype, pd.StringDtype)
    first = next((cell for cell in column if pd.isna(cell) is not True), None) if may_be else None
    return isinstance(first, list | tuple | set | dict | np.ndarray)


def vector_width(column: pd.Series) -> int:
    """The length of a column's lists, if they hold numbers and nearly all are as long. Otherwise 0."""
    sample = list(column.dropna()[:100]) if is_nested(column) else []
    lengths = Counter(len(cell) for cell in sample if _is_vector(cell)).most_common(1)
    return lengths[0][0] if lengths and lengths[0][1] > 0.9 * len(sample) else 0


def vectors(table: Table, name: str, width: int) -> Any:
    """A column of lists as (rows, width)."""
    found = list(table.frame[name])
    if (odd := np.array([not _is_vector(cell) or len(cell) != width for cell in found])).any():
        raise table.refuse(name, odd, f"is not a list of {width:,} numbers; correct or remove it")
    return np.array(found)


def _is_vector(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim == 1 and cell.dtype.kind in "iuf"
    return isinstance(cell, list | tuple) and all(
        issubclass(each, int | float | np.number) for each in set(map(type, cell))
    )


def is_numeric(column: pd.Series) -> bool:
    """Whether most cells that hold anything hold a number. A stray word does not make a category."""
    if holds_numbers(column) or column.dtype.kind == "m":
        return True
    if column.dtype.kind in "bM" or isinstance(column.dtype, pd.CategoricalDtype) or is_nested(column):
        return False
    sample = column.iloc[:: 1 + len(column) // 300]
    codes, spellings = words(sample if sample.count() > len(sample) / 10 else column.dropna()[:300])
    suffix = amounts.shared_suffix(spellings)
    votes = np.array(
        [0 if amounts.is_missing(word) else 1 if amounts.is_amount(word, suffix) else -1 for word in spellings]
    )
    return bool(len(codes) and votes[codes].sum() > 0)


def is_free_text(column: pd.Series) -> bool:
    """Whether the cells are phrases, rather than names or codes."""
    sample = [cell for cell in column.iloc[:: 1 + len(column) // 200] if isinstance(cell, str) and cell]
    return bool(sample) and bool(np.mean([bool(PHRASE.search(cell)) for cell in sample]) > 0.4)


def parse_numbers(column: pd.Series, unit: str = "") -> Numbers:
    """An unlisted unit counts if it is the given one, or if the column shares it."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "iufb":
        return Numbers(column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), dtype=bool))
    codes, spellings = words(column)
    found = [amounts.amount_of(TRUTHS.get(key(word), word) if word.isalpha() else word) for word in spellings]
    suffix = unit or amounts.shared_suffix(spellings)
    found = [each if each and (each.is_listed or each.unit == suffix) else None for each in found]
    values = np.array(list(map(amounts.value_of, found)), dtype=float)
    stray = np.isnan(values) & ~np.array(list(map(amounts.is_missing, spellings)), dtype=bool)
    units = np.array([each.unit if each else "" for each in found], dtype=object)
    return Numbers(values[codes], stray[codes], units[codes] if units.any() else None)


def unit_of(table: Table, name: str) -> str:
    """The unit to keep a column in: the one in its name if its cells are times, or else its commonest."""
    units, named = parse_numbers(table.frame[name]).units, _named_unit(name)
    commonest = "" if units is None else Counter(filter(None, units)).most_common(1)[0][0]
    return named if named and commonest in amounts.SECONDS else commonest


def numbers(table: Table, name: str, unit: str = "", way_out: str = "or empty the cell to mark a gap") -> Floats:
    """A column that must be numeric, in the unit that was fitted. Times convert; other units must agree."""
    values, stray, units = parse_numbers(table.frame[name], unit)
    if stray.any():
        unclear = amounts.is_amount(spelling(table.frame[name].iloc[int(stray.argmax())]), unit)
        wanted = f"a number in {unit}" if unit else "a number"
        problem = "may have a decimal mark or a thousands separator; give --decimal . or --decimal ,"
        raise table.refuse(name, stray, problem if unclear else f"is not {wanted}; correct it, {way_out}")
    if units is None:
        return values
    written = set(units) - {""}
    unit = (
        unit
        or (_named_unit(name) if written <= amounts.SECONDS.keys() else "")
        or (min(written) if len(written) == 1 else "")
    )
    factors = (
        {each: size / amounts.SECONDS[unit] for each, size in amounts.SECONDS.items()}
        if unit in amounts.SECONDS
        else {unit: 1.0}
    )
    converted = values * np.array([factors.get(each, np.nan) for each in units])
    if (odd := np.isnan(converted) & np.isfinite(values) & (values != 0)).any() or not unit:
        fitting = f"is not in {unit}, as the column is" if unit else "is in another unit than others there"
        raise table.refuse(name, odd if unit else (units != "") & (units != min(written)), f"{fitting}; use one unit")
    return np.where(np.isnan(converted), values, converted)


def _named_unit(name: str) -> str:
    found = NAMED_UNIT.search(name)
    return "" if found is None or re.search("(?i)per.s", name) else found[1].lower().replace("seconds", "s")


def words(column: pd.Series) -> tuple[Ints, list[str]]:
    """Each cell's position among the column's distinct spellings, and those. A gap is the empty word."""
    try:
        codes, values = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # lists or records in the cells
        codes, values = pd.factorize(column.map(str))
    return codes.astype(np.int64), [spelling(value) for value in np.asarray(values, dtype=object)]


def spelling(value: Any) -> str:
    """A cell as a word, the same whether a reader made it a string, an integer or a float."""
    if isinstance(value, str):
        return value.strip().strip("\0")
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0")


def key(word: str) -> str:
    """What two spellings of one level or one group share."""
    folded = word.casefold() if word.isascii() else unicodedata.normalize("NFKC", word).casefold()
    if folded.endswith(".0") and folded[:-2].lstrip("-").isdigit():
        return folded[:-2]
    return SYNONYMS.get(folded, folded)


def levels(column: pd.Series, known: tuple[str, ...] = ()) -> tuple[Ints, tuple[str, ...]]:
    """Each cell's position in a list of levels: the known ones, then any new ones in sorted order."""
    codes, spellings = words(column)
    found, places = list(known), {key(level): place for place, level in enumerate(known)}
    if places.keys() <= {*TRUTHS, ""}:
        places |= {digit: places[truth] for truth, digit in TRUTHS.items() if truth in places}
    keys = list(map(key, spellings))
    for folded, word in sorted(zip(keys, spellings, strict=True)):
        if places.setdefault(folded, len(found)) == len(found):
            found.append(word)
    return np.array([places[folded] for folded in keys], dtype=np.int64)[codes], tuple(found)
