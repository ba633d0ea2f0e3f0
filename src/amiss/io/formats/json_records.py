"""Make a table of JSON: records, texts with plain lines among them, or a saved response of Prometheus or CloudWatch."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from amiss.core import json_text, limits
from amiss.errors import AmissError
from amiss.io import frames
from amiss.io.formats import cloudwatch
from amiss.io.options import ReadOptions
from amiss.io.table import Table, plain_name
from amiss.io.values import integers, times

# JSON with these is recognised only so that it is refused, instead of being read as lines of text.
COMMENT = re.compile(r"(?m)^[ \t]*(```|//|#).*$")  # or a Markdown fence
TRAILING_COMMA = re.compile(r"\s*\{.*(,\s*\}|\},)\s*$")
RECORD_LINE = re.compile(r"(?m)^\{.*\}[ \t]*$")
PLAIN_LINE = re.compile(r"(?m)^(?!\{.*\}[ \t]*$)[ \t]*\S")
JSON_START = re.compile(
    r'\s*(?:\{\s*["}]|\[\s*(?:\{|\]\s*$|"[^\n]*?"\s*[,\]]|\[\s*[-\d"]|-?[\d.e+-]+\s*,|-?\d+\.\d+\s*\]\s*$))'
)


def is_json(text: str) -> bool:
    """Whether the text begins as JSON does. A log line such as `[12:00] started` does not."""
    return bool(JSON_START.match(COMMENT.sub("", text[:10_000])))


def from_json(text: str, name: str, options: ReadOptions, first_line: int = 1) -> Table:
    """One document, or many one after another. Nested records give columns such as `disk.used`."""
    values, lines = json_text.decode_all(text, name, first_line)
    pages = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if pages and all(map(cloudwatch.is_answer, pages)):
        return cloudwatch.read(pages, name, options)
    if len(values) == 1 and (series := _from_prometheus(values[0], name)) is not None:
        return series
    if len(values) == 1 and (inner := _record_array(values[0])) is not None:
        return _table(inner, name)
    return replace(_table(values, name), lines=np.array(lines))


def from_mixed_lines(text: str, name: str, options: ReadOptions, first_line: int = 1) -> Table | None:
    """JSON Lines of texts with plain lines among them, such as a traceback; or None for anything else.

    A plain line is a text too, with the time and the group of the record before it.
    """
    if not options.wants_lines or not PLAIN_LINE.search(text):
        return None
    if not RECORD_LINE.search(text) or re.match(r"\s*\[\s*\{", text):
        return None
    lines = {at: line for at, line in enumerate(text.split("\n"), first_line) if line.strip()}
    found = {at: record for at, line in lines.items() if (record := json_text.decode_record(line)) is not None}
    if not found or all(at in found or COMMENT.match(line) or TRAILING_COMMA.match(line) for at, line in lines.items()):
        return None
    frame = (table := _table(list(found.values()), name)).frame.set_axis(list(found))
    sizes = {title: sum(cell.count(" ") + 1 for cell in frame[title] if isinstance(cell, str)) for title in frame}
    stamps = [title for title in frame if times.is_time(title, frame[title])]
    known = table.first_of(options.columns[:1])
    wordiest = max(
        (title for title in frame if sizes[title] and title not in stamps), key=sizes.__getitem__, default=None
    )
    if (column := known or (wordiest if 2 * len(found) >= len(lines) else None)) is None:
        plain = replace(frames.from_texts(lines.values(), name), lines=np.array(list(lines)))
        return plain if is_json(text) else None
    nearest = np.maximum(np.searchsorted(list(found), list(lines), side="right") - 1, 0)
    carried = [*stamps, *filter(None, map(table.spelling, options.verbatim))]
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
            except (KeyError, TypeError, ValueError, OverflowError) as error:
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


def _other_spellings(keys: Iterable[str], records: list[dict[str, Any]]) -> dict[str, str]:
    """For each key that only spells an earlier one in another way, that earlier one."""
    alike = defaultdict(list)
    for key in keys:
        alike[plain_name(key)].append(key)
    return {
        key: first
        for first, *others in alike.values()
        if others and all(len(record.keys() & {first, *others}) < 2 for record in records)
        for key in others
    }


def _table(values: list[Any], name: str) -> Table:
    """One row for each value. Keys that differ only in case or spacing share a column, unless a record has both."""
    if not any(isinstance(value, dict) for value in values):
        return frames.from_memory(values, name)
    if (odd := next((row for row, value in enumerate(values) if not isinstance(value, dict)), None)) is not None:
        raise AmissError(f"{name}: item {odd + 1} is not a record like the others; correct or remove it")
    keys = dict.fromkeys(key for record in values for key in record)
    limits.check(len(keys) * len(values) // 1000, limits.COLUMNS * 5, f"{name} makes {{}} thousand cells", "split it")
    if renames := _other_spellings(keys, values):
        values = [{renames.get(key, key): cell for key, cell in record.items()} for record in values]
    is_nested = any(isinstance(cell, dict) for record in values[:1000] for cell in record.values())
    frame = integers.frame_of_objects(list(map(frames.flat_record, values)) if is_nested else values)
    return frames.from_frame(frame, name, keep_index=False)
