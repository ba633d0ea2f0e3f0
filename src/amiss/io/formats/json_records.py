"""Read JSON Lines, a JSON array of records, and Excel workbooks."""

import io
import re
import warnings
import zipfile
from dataclasses import replace
from datetime import date, time
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from amiss._utils import json_text, limits
from amiss._utils.formatting import listing, suggestion
from amiss.errors import AmissError
from amiss.io import frames
from amiss.io.formats import cloudwatch, delimited, layout
from amiss.io.options import Form, Hints
from amiss.io.table import Table, plain_name
from amiss.io.values import integers, times

# JSON with these is recognised only so that it is refused, instead of being read as lines of text.
COMMENT = re.compile(r"(?m)^[ \t]*(```|//|#).*$")  # or a Markdown fence
TRAILING_COMMA = re.compile(r"\s*\{.*(,\s*\}|\},)\s*$")
RECORD_LINE = re.compile(r"(?m)^\{.*\}[ \t]*$")
JSON_START = re.compile(
    r'\s*(?:\{\s*["}]|\[\s*(?:\{|\]\s*$|"[^\n]*?"\s*[,\]]|\[\s*[-\d"]|-?[\d.e+-]+\s*,|-?\d+\.\d+\s*\]\s*$))'
)


def is_json(text: str) -> bool:
    """Whether the text begins as JSON does. A log line such as `[12:00] started` does not."""
    return bool(JSON_START.match(COMMENT.sub("", text[:10_000])))


def from_json(text: str, name: str, hints: Hints, first_line: int = 1) -> Table:
    """One document, or many one after another. Nested records give columns such as `disk.used`."""
    values, lines = json_text.decode_all(text, name, first_line)
    pages = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if pages and all(map(cloudwatch.is_answer, pages)):
        return cloudwatch.read(pages, name, hints)
    if len(values) == 1 and (series := _from_prometheus(values[0], name)) is not None:
        return series
    if len(values) == 1 and (inner := _record_array(values[0])) is not None:
        return _table(inner, name)
    return replace(_table(values, name), lines=np.array(lines))


def from_log(text: str, name: str, hints: Hints, first_line: int = 1) -> Table | None:
    """JSON Lines of texts with plain lines among them, such as a traceback; or None for anything else.

    A plain line is a text too, with the time and the group of the record before it.
    """
    if not RECORD_LINE.search(text) or re.match(r"\s*\[\s*\{", text):
        return None
    lines = {at: line for at, line in enumerate(text.split("\n"), first_line) if line.strip()}
    found = {at: record for at, line in lines.items() if (record := json_text.decode_record(line)) is not None}
    if not found or all(at in found or COMMENT.match(line) or TRAILING_COMMA.match(line) for at, line in lines.items()):
        return None
    frame = (table := _table(list(found.values()), name)).frame.set_axis(list(found))
    sizes = {title: sum(cell.count(" ") + 1 for cell in frame[title] if isinstance(cell, str)) for title in frame}
    stamps = [title for title in frame if times.is_time(title, frame[title])]
    known = next(filter(None, map(table.spelling, hints.columns[:1])), None)
    wordiest = max(
        (title for title in frame if sizes[title] and title not in stamps), key=sizes.__getitem__, default=None
    )
    if (column := known or (wordiest if 2 * len(found) >= len(lines) else None)) is None:
        plain = replace(frames.from_texts(lines.values(), name), lines=np.array(list(lines)))
        return plain if is_json(text) else None
    nearest = np.maximum(np.searchsorted(list(found), list(lines), side="right") - 1, 0)
    carried = [*stamps, *filter(None, map(table.spelling, hints.verbatim))]
    whole = (
        integers.with_nullable_integers(frame)
        .reindex(list(lines))
        .assign(**{title: frame[title].array[nearest] for title in carried})
    )
    whole[column] = whole[column].astype(object).where(whole.index.isin(frame.index), pd.Series(lines))
    return replace(table, frame=whole.reset_index(drop=True), lines=np.array(list(lines)))


def _from_prometheus(document: Any, name: str) -> Table | None:
    """A saved response of Prometheus's `query` or `query_range`, in long form; None for any other document."""
    match document:
        case {"status": "error", "errorType": _, "error": cause}:
            raise AmissError(f"{name} holds an error from Prometheus ({cause}); correct the query")
        case {"data": {"resultType": "matrix" | "vector", "result": list(result)}}:
            try:
                rows = [
                    {"timestamp": stamp, **series["metric"], "value": float(value)}
                    for series in result
                    for stamp, value in (series["values"] if "values" in series else [series["value"]])
                ]
            except (KeyError, TypeError, ValueError) as error:
                raise AmissError(f"{name} holds series that are not plain samples; query for numbers") from error
            return frames.from_frame(pd.DataFrame(rows), name, keep_index=False)
    return None


def _record_array(document: Any) -> Any:
    """The document if it is an array, or the only array of records among its fields; otherwise None."""
    if isinstance(document, dict):
        arrays = [
            value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        return arrays[0] if len(arrays) == 1 else None
    return document if isinstance(document, list) else None


def _table(values: list[Any], name: str) -> Table:
    """One row for each value. Keys that differ only in case or spacing share a column."""
    if not any(isinstance(value, dict) for value in values):
        return frames.from_memory(values, name)
    if (odd := next((row for row, value in enumerate(values) if not isinstance(value, dict)), None)) is not None:
        raise AmissError(f"{name}: item {odd + 1} is not a record like the others; correct or remove it")
    spellings: dict[str, str] = {}
    keys = dict.fromkeys(key for record in values for key in record)
    limits.check(len(keys) * len(values) // 1000, limits.COLUMNS * 5, f"{name} makes {{}} thousand cells", "split it")
    names = {key: spellings.setdefault(plain_name(key), key) for key in keys}
    if len(spellings) < len(names):
        values = [{names[key]: cell for key, cell in record.items()} for record in values]
    is_nested = any(isinstance(cell, dict) for record in values[:1000] for cell in record.values())
    frame = integers.frame_of_objects(list(map(frames.flat_record, values)) if is_nested else values)
    return frames.from_frame(frame, name, keep_index=False)


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def from_workbook(data: bytes, name: str, form: Form, hints: Hints) -> Table:
    """The cells become text, so that titles, headers and numbers are found as they are in a CSV file."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            rows = _rows(_sheet(book, name, form.sheet))
            head = list(islice(rows, layout.SAMPLE_ROWS))
            width = max((len(row) for _, row in head), default=0)
            head = [(line, row + [""] * (width - len(row))) for line, row in head]
            found = layout.of_records(head, layout.UNSPLIT, name, form, hints)
            body = (
                (line, row + [""] * (width - len(row)))
                for line, row in chain(head, rows)
                if line > found.skip and any(row)
            )
            return delimited.of_records(body, found, name, hints)
    except (KeyError, SyntaxError, TypeError, IndexError) as error:
        raise AmissError(f"{name} is a damaged workbook ({error}); save it again") from error


def _sheet(book: Any, name: str, wanted: str | None) -> Any:
    """The sheet that was asked for, or the only one that holds more than a few notes."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None:
        if wanted not in sheets:
            raise AmissError(f"{name} has no sheet {wanted!r}; {suggestion(wanted, sheets)}")
        return sheets[wanted]
    sizes = {
        title: sum(any(row) for _, row in islice(_rows(sheet), 40))
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    if len(full := [title for title, size in sizes.items() if 2 * size > max(sizes.values())]) > 1:
        raise AmissError(f"{name} has several sheets of data ({listing(full)}); name one with --sheet")
    return sheets[full[0]] if full else book.worksheets[0]


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs write wrong ones
    return enumerate(([_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True)), start=1)


def _text(cell: Any) -> str:
    if isinstance(cell, float) and len(str(cell).partition(".")[2]) == 3 and "e" not in str(cell):
        return f"{cell}0"  # so that it cannot pass for thousands, beside numbers that were typed as text
    return "" if cell is None else cell.isoformat() if isinstance(cell, date | time) else str(cell)
