"""Parse lists of numbers that were written as text, as in a CSV file of embeddings."""

import re
from typing import Any

import numpy as np
import pandas as pd

LONG = 16  # numbers. A list this long is an embedding, whatever stands beside it.
SAMPLE_CELLS = 100  # that show whether a column holds lists
LIST = re.compile(
    r"""
    [\[({]{1,2} ([^\[\]{}]*) [\])}]                       # as Python, JSON, PostgreSQL and NumPy print one
    | (?:array|tensor) \( \[ ([^\[\]]*) \] [^\[\]]* \)    # array([1., 2.], dtype=float32)
    | \[\[ ([^\[\]]*) \]\]                                # a matrix of one row
    """,
    re.VERBOSE,
)
NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # `list(array)` prints each number as `np.float32(0.5)`
GAPS = {"...": ..., "…": ..., "None": np.nan, "null": np.nan, "NULL": np.nan}


def list_of(cell: Any) -> Any:
    """Parse a cell as an array; as a list that holds `...`, if it was abridged; or as None, if it spells no list."""
    match = LIST.fullmatch(cell.strip()) if isinstance(cell, str) else None
    if match is None:
        return None
    body = match[match.lastindex or 0]
    if "np." in body:
        body = NUMPY_SCALAR.sub(r"\1", body)
    separator = "," if "," in body else None
    words = body.strip().removesuffix(",").split(separator)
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
    return isinstance(cell, list) and any(value is ... for value in cell)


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
    if not len(sample):
        sample = column.dropna()[:SAMPLE_CELLS]
    vectors = list(filter(_has_several, map(list_of, sample)))
    if len(vectors) <= len(sample) / 2:
        return False
    is_long = any(len(vector) >= LONG or is_abridged(vector) for vector in vectors)
    return bool(expected or is_long or column.astype(str).nunique() > column.count() / 2)


def parsed(column: pd.Series) -> pd.Series:
    """Replace each cell that spells a list by that list. Any other cell stays, to be refused if it is used."""
    pairs = zip(column, map(list_of, column), strict=True)
    return pd.Series([cell if vector is None else vector for cell, vector in pairs], column.index, dtype=object)
