"""Parse lists of numbers that were written as text, as in a CSV file of embeddings."""

import re
from typing import Any

import numpy as np
import pandas as pd

LONG = 16  # numbers. A list this long is an embedding, whatever stands beside it.
SAMPLE_CELLS = 100
# As Python, JSON, PostgreSQL and NumPy print one; or inside a call, as in `array([1., 2.], dtype=float32)`.
LIST = re.compile(r"[\[({]{1,2}([^\[\]{}]*)[\])}]|(?:array|tensor)\(\[([^\[\]]*)\][^\[\]]*\)|\[\[([^\[\]]*)\]\]")
NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # `list(array)` prints each number as `np.float32(0.5)`
GAPS = {"...": ..., "…": ..., "None": np.nan, "null": np.nan, "NULL": np.nan}


def list_of(cell: Any) -> Any:
    """The cell's numbers as an array; as a list that holds `...`, if they were abridged; or None for any other cell."""
    if not isinstance(cell, str) or not (found := LIST.fullmatch(cell.strip())):
        return None
    body = found[found.lastindex or 0]
    body = NUMPY_SCALAR.sub(r"\1", body) if "np." in body else body
    words = body.strip().removesuffix(",").split("," if "," in body else None)
    try:
        return np.array(words, dtype=float)
    except ValueError:
        pass
    try:
        values = [GAPS[word] if word in GAPS else float(word) for word in map(str.strip, words)]
    except ValueError:
        return None
    return values if ... in values else np.array(values)


def is_abridged(cell: Any) -> bool:
    """Whether `list_of` found that numbers were left out."""
    return isinstance(cell, list) and any(each is ... for each in cell)


def is_vector(cell: Any) -> bool:
    """Whether a cell spells two numbers or more. One alone, such as `(12.50)` or `[1]`, is an amount or a mark."""
    return _has_several(list_of(cell))


def _has_several(numbers: Any) -> bool:
    return numbers is not None and len(numbers) > 1


def are_written_in(column: pd.Series, expected: bool) -> bool:
    """Whether most cells spell lists.

    Unless lists are `expected`, short ones that repeat, such as the band `[18, 25]`, are the levels of a category.
    """
    sample = column[:SAMPLE_CELLS].dropna()
    sample = sample if len(sample) else column.dropna()[:SAMPLE_CELLS]
    found = [each for each in map(list_of, sample) if _has_several(each)]
    if 2 * len(found) <= len(sample):
        return False
    is_long = any(len(each) >= LONG or is_abridged(each) for each in found)
    return bool(expected or is_long or 2 * column.astype(str).nunique() > column.count())


def parsed(column: pd.Series) -> pd.Series:
    """The column with a list for each cell that spells one. Any other cell stays, to be refused if it is used."""
    found = [cell if (each := list_of(cell)) is None else each for cell in column]
    return pd.Series(found, column.index, dtype=object)
