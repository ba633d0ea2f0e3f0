"""Read a column's cells as numbers, or as words."""

import re
from typing import Any

import numpy as np
import pandas as pd

from amiss.arrays import Bools, Floats, Ints
from amiss.io.table import Table

MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "-nan", "none", "null", "nil", "<na>", "missing"}
PHRASE = re.compile(r"\S\s+\S+\s+\S|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{5}")
SYNONYMS = {"yes": "true", "no": "false"}


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column has a numeric type. Truth values are words."""
    return bool(column.dtype.kind in "iuf")


def is_numeric(column: pd.Series) -> bool:
    """Whether most cells that hold anything hold a number. A stray word does not make a category."""
    if holds_numbers(column):
        return True
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    values, stray = parse_numbers(column.iloc[:: 1 + len(column) // 20_000])
    return bool(np.count_nonzero(~np.isnan(values)) > stray.sum())


def is_free_text(column: pd.Series) -> bool:
    """Whether the cells are phrases, rather than names or codes."""
    sample = [cell for cell in column.iloc[:: 1 + len(column) // 200] if isinstance(cell, str) and cell]
    return bool(sample) and bool(np.mean([bool(PHRASE.search(cell)) for cell in sample]) > 0.4)


def parse_numbers(column: pd.Series) -> tuple[Floats, Bools]:
    """The cells as numbers, with NaN for a gap; and which cells are neither."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "iufb":
        return column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), dtype=bool)
    codes, spellings = words(column)
    texts = pd.Series(spellings, dtype=object)
    values = pd.to_numeric(texts, errors="coerce").to_numpy(dtype=float)
    stray = np.isnan(values) & ~texts.str.casefold().isin(MISSING).to_numpy()
    return values[codes], stray[codes]


def numbers(table: Table, name: str) -> Floats:
    """A column that must be numeric."""
    values, stray = parse_numbers(table.frame[name])
    if stray.any():
        raise table.refuse(name, stray, "is not a number; correct it, or empty the cell to mark a gap")
    return values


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
        return value.strip()
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0")


def key(word: str) -> str:
    """What two spellings of one level or one group share."""
    folded = word.casefold()
    if folded.endswith(".0") and folded[:-2].lstrip("-").isdigit():
        return folded[:-2]
    return SYNONYMS.get(folded, folded)


def levels(column: pd.Series, known: tuple[str, ...] = ()) -> tuple[Ints, tuple[str, ...]]:
    """Each cell's position in a list of levels: the known ones, then any new ones in sorted order."""
    codes, spellings = words(column)
    found, places = list(known), {key(level): place for place, level in enumerate(known)}
    for word in sorted(spellings):
        if places.setdefault(key(word), len(found)) == len(found):
            found.append(word)
    return np.array([places[key(word)] for word in spellings], dtype=np.int64)[codes], tuple(found)
