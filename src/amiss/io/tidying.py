"""Clear away what exports add around a table, and rewrite its numbers and times in one way."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.errors import AmissError, log
from amiss.io.options import ReadOptions
from amiss.io.table import Table, plain_name
from amiss.io.values import amounts, cells, lists, times

SPELT_DATE = "date"
DATE_PARTS = {"year": ["year"], "month": ["month"], "day": ["day", "day_of_month", "date_of_month"], "hour": ["hour"]}
ARROW_INDEX = re.compile(r"__index_level_\d+__")
UNNAMED = re.compile(rf"|Unnamed: \d+|{ARROW_INDEX.pattern}")
TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|average|mean|summe|gesamt|合计|合計):?")


def with_named_columns(table: Table) -> Table:
    """A file's column without a name is dropped if it is empty or a saved index, and otherwise gets one."""
    frame, names, kept = table.frame, [str(name).strip() for name in table.frame.columns], list[int]()
    for j, name in enumerate(names):
        column = frame.iloc[:, j]
        if UNNAMED.fullmatch(name):
            may_be_index = len(names) > 1 and (not kept or ARROW_INDEX.fullmatch(name))
            if column.isna().all() or (may_be_index and column.dtype.kind in "iu"):
                continue
            names[j] = "time" if not kept and times.is_time("", column) and "time" not in names else f"column {j + 1}"
        kept.append(j)
    titles = pd.Index([names[j] for j in kept], dtype=object)
    if titles.has_duplicates:
        raise AmissError(f"{table.name} has two columns named {titles[titles.duplicated()][0]!r}; rename one")
    return replace(table, frame=frame.iloc[:, kept].set_axis(titles, axis=1))


def without_spreadsheet_rows(table: Table, ends_file: bool) -> Table:
    """Without the rows that an export to CSV or xlsx adds: repeats of the header, and a last row of totals."""
    titles = table.frame.columns
    if len(titles) < 2 or not len(table):
        return table
    first = table.frame.iloc[:, 0]
    rows = np.flatnonzero(first.isna() if cells.holds_numbers(first) else first.isna() | first.isin([titles[0]]))
    part = table.frame.iloc[rows]
    is_title = part.astype(object).where(part.notna(), None) == titles
    surplus = list(rows[(is_title.any(axis=1) & (is_title | part.isna()).all(axis=1)).to_numpy()])
    last = next((row for row in range(len(table) - 1, 0, -1) if row not in surplus), 0)
    if ends_file and last and _is_total(table.frame, last):
        log.warning(f"Left out {table.place(last)}, which holds totals.")
        surplus.append(last)
    return table.take(np.delete(np.arange(len(table)), surplus), anew=True) if surplus else table


def _is_total(frame: pd.DataFrame, row: int) -> bool:
    words = [
        (name, cell)
        for name, cell in frame.iloc[row].items()
        if isinstance(cell, str) and cell.strip() and not amounts.is_amount(cell)
    ]
    return (
        len(words) == 1
        and bool(TOTAL.fullmatch(words[0][1].strip()))
        and frame[words[0][0]].isin([words[0][1]]).sum() == 1
    )


def with_decimal_points(table: Table, options: ReadOptions) -> Table:
    """Rewrite decimal commas and thousands separators. A column's own cells decide, then the others', then the model.

    Cells that nothing settles stay as they are, and are refused if they are ever used as numbers.
    """
    verbatim = set(map(plain_name, options.verbatim))
    texts = {
        name: column
        for name, column in table.frame.items()
        if column.dtype.kind == "O" and plain_name(name) not in verbatim
    }
    spelt = {name: cells.words(column) for name, column in texts.items() if cells.is_numeric(column)}
    marks = {name: options.decimal or amounts.mark_of(spellings[:5000]) for name, (_, spellings) in spelt.items()}
    floats = [column for _, column in table.frame.items() if column.dtype.kind == "f"]
    written = {mark for mark in marks.values() if mark}
    found = written | (
        {"."} if any((np.modf(cells.parse_numbers(column[:200]).values)[0] > 0).any() for column in floats) else set()
    )
    shared, frame = found.pop() if len(found) == 1 else options.fitted_decimal, table.frame.copy(deep=False)
    for name, (codes, spellings) in spelt.items():
        if (mark := marks[name] or shared) and any(
            re.search("[, '’\xa0\u202f]" if mark == "." else "[., '’\xa0\u202f]", each) for each in spellings
        ):
            frame[name] = np.array(
                [amounts.with_decimal_point(each, mark) or None for each in spellings], dtype=object
            )[codes]
    return replace(table, frame=frame, decimal=written.pop() if len(written) == 1 else options.decimal)


def with_lists(table: Table, options: ReadOptions) -> Table:
    """Parse the columns that spell lists of numbers, so that they are what they would be in JSON or Parquet."""
    verbatim, frame = set(map(plain_name, options.verbatim)), table.frame
    texts = [
        name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and plain_name(str(name)) not in verbatim
    ]
    for name in map(str, texts):
        if lists.are_written_in(frame[name], expected=options.content == "table"):
            table = table.with_column(name, lists.parsed(frame[name]))
    return table


def with_one_time(table: Table) -> Table:
    """Join a column of dates to a column of times of day, under the name of the first."""
    table = _with_spelt_date(table)
    frame = table.frame
    samples = {
        name: list(map(str, column[:50].dropna())) for name, column in frame.items() if column.dtype.kind in "OM"
    }
    hours = [name for name, sample in samples.items() if sample and all(map(times.HOUR.fullmatch, sample))]
    days = [name for name, sample in samples.items() if sample and all(map(times.is_day, sample))]
    hours = hours if len(hours) == 1 else [name for name in hours if plain_name(name) == "time"]
    if len(hours) != 1 or not days or (table.named and not times.MAYBE_HOUR.search(hours[0])):
        return table
    dates = frame[days[0]].astype(amounts.TEXT).str.replace(times.MIDNIGHT, "", regex=True)
    stamps = dates + " " + frame[hours[0]].astype(amounts.TEXT).str.strip()
    return replace(table, frame=frame.assign(**{days[0]: stamps}).drop(columns=hours[0]))


def _with_spelt_date(table: Table) -> Table:
    """With a column `date`, if it has no time and its `year`, `month` and perhaps `day` and `hour` spell one."""
    frame = table.frame
    if table.spelling("year") is None or table.spelling(SPELT_DATE):
        return table
    names = {part: name for part, spellings in DATE_PARTS.items() if (name := table.first_of(spellings))}
    if "month" not in names or any(frame[name].dtype.kind not in "iu" for name in names.values()):
        return table
    if any(times.is_time(name, frame[name]) for name in frame):
        return table
    parts = {"day": 1} | {part: frame[name] for part, name in names.items() if "day" in names or part != "hour"}
    dates = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
    return table if dates.hasnans else table.with_column(SPELT_DATE, dates)
