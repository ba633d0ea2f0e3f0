"""Parse the rows of CSV and similar text, keeping the line number of each. A malformed row is an error."""

import csv
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from amiss.core.arrays import Bools, Ints
from amiss.core.formatting import counted
from amiss.errors import AmissError, log
from amiss.io.formats import layout
from amiss.io.formats.layout import Layout, Record
from amiss.io.options import ReadOptions
from amiss.io.table import Table, plain_name, repeated
from amiss.io.values import amounts, integers

STRING = pa.large_string()


def of_text(text: str, first_line: int, found: Layout, name: str, options: ReadOptions) -> Table:
    """Parse with Arrow; or with the `csv` module, if Arrow refuses or a row spans lines.

    `first_line` is the number of the text's first line, which is the file's first if there is a header to skip.
    """
    start, first_line = 0, first_line + found.skip
    for _ in range(found.skip):
        start = text.find("\n", start) + 1 or len(text)
    if (quick := _arrow_columns(text, start, found, options)) is not None:
        columns, types = quick
        return _table(columns, types, first_line + np.arange(len(columns[0])), found, name)
    body = text[start:]
    rows = layout.reader(body if body.endswith("\n") else body + "\n", found.delimiter)
    try:
        records = [(first_line - 1 + rows.line_num, row) for row in rows]
    except csv.Error as error:
        raise AmissError(f"{name}, line {first_line - 1 + rows.line_num}: {error}; correct its quotes") from error
    starts = [first_line, *(line + 1 for line, _ in records)]
    if records and "".join(records[-1][1][-1:]).endswith("\n") and not body.rstrip().endswith('"'):
        raise AmissError(f"{name}, line {starts[-2]} opens a quote that never closes; correct or remove that row")
    return of_records(zip(starts, (row for _, row in records), strict=False), found, name, options)


def of_records(records: Iterable[Record], found: Layout, name: str, options: ReadOptions) -> Table:
    width, lines, rows = len(found.names), [], []
    needed = max((j + 1 for j, title in enumerate(found.names) if title), default=width)
    for line, row in records:
        has_empty_cells = len(row) == width and not "".join(row).strip() and (width > 1 or row == [""])
        if (layout.is_filler(row) and not has_empty_cells) or (len(row) != width and row[0].startswith("#")):
            continue
        if len(row) < needed or "".join(row[width:]).strip():
            is_short = len(row) < width
            way_out = "if the file was cut, remove it" if is_short else "quote any cell that holds the delimiter"
            raise AmissError(f"{name}, line {line} has {len(row)} cells, and the table has {width}; {way_out}")
        lines.append(line)
        rows.append(row if len(row) == width else [*row, *[""] * width][:width])
    columns = [pa.array([row[j] or None for row in rows], STRING) for j in range(width)]
    return _table(columns, _types(rows, found, options), np.array(lines, np.int64), found, name)


def _types(rows: list[list[str]], found: Layout, options: ReadOptions) -> list[Any]:
    """The type that each column's first cells suggest."""
    verbatim = set(map(plain_name, options.verbatim))
    head = [row for row in rows[: layout.SAMPLE_ROWS] if len(row) == len(found.names)]
    return [
        STRING if plain_name(title) in verbatim else amounts.type_of([row[j] for row in head], found.delimiter == ",")
        for j, title in enumerate(found.names)
    ]


def _arrow_columns(text: str, start: int, found: Layout, options: ReadOptions) -> tuple[list[Any], list[Any]] | None:
    """The columns as Arrow parses them, and the types that they should have; None if it may misread the text."""
    head = text[start : start + layout.SAMPLE_CHARACTERS]
    is_odd = found.delimiter == layout.SPACES or f'{found.delimiter} "' in head or "```" in text[-10:]
    if is_odd or (found.delimiter == "\t" and layout.has_loose_quotes(text[start:])):
        return None
    types = _types(list(islice(layout.reader(head, found.delimiter), layout.SAMPLE_ROWS)), found, options)
    data, has_quotes = pa.py_buffer(text.encode())[len(text[:start].encode()) :], '"' in text
    # Arrow would drop the leading zeros of integers, so those are cast later.
    table = _by_arrow(data, found.delimiter, has_quotes, [STRING if each == pa.int64() else each for each in types])
    table = table or _by_arrow(data, found.delimiter, has_quotes, [STRING] * len(types))
    end = len(text) - (len(text[-1000:]) - len(text[-1000:].rstrip("\n")))
    is_cut = text.count('"', text.rfind("\n", 0, end) + 1) % 2
    if not table or table.num_rows != text.count("\n", start, end) + 1 or is_cut:
        return None
    return table.columns, types


def _by_arrow(data: Any, delimiter: str, has_quotes: bool, types: list[Any]) -> Any:
    columns = {str(j): each for j, each in enumerate(types)}
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=list(columns), block_size=2**20, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=columns, null_values=[""], strings_can_be_null=True),
        )
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        return None


def _empty_rows(columns: list[Any]) -> Bools:
    """The rows in which nothing is written, such as `,,`. A single column's empty cell, `""`, is a gap instead."""
    empty = np.full(len(columns[0]), len(columns) > 1)
    for column in sorted(columns, key=lambda each: each.type == STRING):  # numbers tell sooner
        if not empty.any():
            break
        trimmed = pc.utf8_trim_whitespace(column) if column.type == STRING else None
        empty &= np.asarray(column.is_null() if trimmed is None else pc.equal(trimmed, "").fill_null(True))
    return empty


def _table(columns: list[Any], types: list[Any], lines: Ints, found: Layout, name: str) -> Table:
    """Build the table from Arrow columns. An empty row such as `,,` is dropped, while `NA,NA` stays."""
    if (empty := _empty_rows(columns)).any():
        between = lines[empty & np.maximum.accumulate(~empty) & np.maximum.accumulate(~empty[::-1])[::-1]]
        if len(between):
            log.warning(f"Left out {counted(len(between), 'empty row')} of {name}, from line {between[0]}.")
        columns, lines = [column.filter(~empty) for column in columns], lines[~empty]
    columns = list(map(amounts.typed, columns, types))
    series = [
        amounts.TEXT.__from_arrow__(each) if each.type == STRING else integers.series_of_arrow(each) for each in columns
    ]
    frame = pd.DataFrame(dict(enumerate(series)), copy=False).set_axis(pd.Index(found.names, dtype=object), axis=1)
    labelled = zip(found.names, found.units, strict=False)
    units = {title: repeated(symbol, len(frame)) for title, symbol in labelled if title and symbol}
    return Table(frame, name, found.named, lines=lines, units=units)
