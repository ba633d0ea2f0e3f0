"""What a column's name and cells say it is."""

import re
from typing import Any

import numpy as np
import pandas as pd

from amiss._utils import limits
from amiss.io.table import Table, plain_name
from amiss.io.values import cells
from amiss.items.rows import Column

MANY_VALUES = 20
MANY_PHRASES = 100
NEARLY_ALL = 0.9
ID_NAME = re.compile(r"(?:^|[\s_.-])(?i:id)$|[a-z\d]I[Dd]$")


def is_named_id(name: str) -> bool:
    return bool(ID_NAME.search(name.strip()))


def is_id(name: str, frame: pd.DataFrame, by: tuple[str, ...]) -> bool:
    column = frame[name]
    if is_named_id(name) and len(cells.words(column)[1]) > min(MANY_VALUES, NEARLY_ALL * len(column)):
        return True
    if not cells.is_numeric(column):
        codes, spellings = cells.words(column)
        present = np.count_nonzero(np.array(spellings, dtype=object)[codes] != "")
        return bool(present > max(2, len(column) / 2) and len(spellings) >= NEARLY_ALL * present)
    values = cells.parse_numbers(column)[0]
    if len(values) < 3 or (values[:100] != np.floor(values[:100])).any() or (values != np.floor(values)).any():
        return False
    steps = np.diff(np.sort(values))  # rows may come in any order
    if by and not steps.all():  # it may count within each group
        keys = [pd.Series(cells.levels(frame[group])[0]) for group in by]
        steps = pd.Series(values).sort_values().groupby(keys).diff().dropna().to_numpy()
    step = steps.min() if len(steps) else 0
    return bool(step > 0 and np.mean(steps == step) > NEARLY_ALL and not (steps % step).any())  # rows may be missing


def is_unbounded_text(column: pd.Series) -> bool:
    """Phrases too various to be the levels of a category."""
    return cells.is_free_text(column) and len(cells.words(column)[1]) > MANY_PHRASES


def is_message(name: str, column: pd.Series) -> bool:
    return plain_name(name) in ("message", "msg") and cells.is_free_text(column)


def feature(table: Table, name: str, is_category: bool) -> Column:
    column = table.frame[name]
    if is_category or is_named_id(name) or not cells.is_numeric(column):
        way_out = "name it in --ignore, or in --by if it names groups"
        limits.check(len(cells.levels(column)[1]), limits.LEVELS, f"the category {name!r} has {{}} levels", way_out)
        return Column(name, ())
    cells.numbers(table, name, unit := cells.unit_of(table, name), "or name the column in --ignore or --categories")
    return Column(name, unit=unit)


def varies(column: pd.Series) -> bool:
    return bool(column[:200].nunique() > 1 or column.nunique() > 1)


def has_unit_rows(matrix: Any) -> bool:
    """Broken and zero rows do not count against it: as vectors they get an error, or a reason."""
    for rows in (matrix[:200], matrix):
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.einsum("ij,ij->i", rows, rows, dtype=float, casting="unsafe")
        unit = np.abs(squares - 1) < 0.004
        if (~unit & np.isfinite(squares) & (squares > 0)).any():
            return False
    return bool(matrix.shape[1] > 1 and unit.mean() > 0.9)
