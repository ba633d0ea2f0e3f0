"""Decide from the first lines of a file whether it is a table, and if so with which delimiter and header."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from amiss.core import limits
from amiss.errors import AmissError, log
from amiss.io.formats import header
from amiss.io.formats.sampled_rows import Record, body_of, evenness, filled_rows, is_filler, typed_columns
from amiss.io.options import ReadOptions
from amiss.io.table import expected_names, plain_name
from amiss.io.values import cells

DELIMITERS = "\t;|,"  # in order of preference: a comma is the likeliest to stand within a cell
SPACES = " "  # the delimiter of aligned numbers
UNSPLIT = "\x1f"  # the delimiter of a single column, which no text holds

SAMPLE_ROWS = 200  # from which the layout is found
SAMPLE_CHARACTERS = 2**18  # the most that those rows may take
MIN_SAMPLE_LINES = 3  # for which there is room, however long the first is
MIN_EVENNESS = 0.7  # the share of the rows that a delimiter must split alike
MIN_EXPECTED_EVENNESS = 0.5  # the same, where the input has to be a table
FEW_ROWS = 3  # make a table where texts are expected, if there is another sign of one
MANY_ROWS = 20  # make one without any other sign

EXCEL_SEP_LINE = re.compile(r'"?sep=(.)"?\W*?\n')
TABLE_FILE = re.compile(r"(?i)\.[ct]sv(\.gz)?$")
IDENTIFIER = re.compile(r"[^\W\d]\w*")
DECIMAL_COMMA = re.compile(r"-?\d+(\.\d{3})*(,\d+)?")
TEXT_COLUMN_NAMES = {"text", "message", "msg", "line", "smiles"}

csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]  # empty for a column without a name
    named: bool  # False if the names were made up
    skip: int  # the lines before the first row
    units: tuple[str, ...] = ()  # each column's, if a row of units gives them


def of_text(text: str, name: str, options: ReadOptions) -> Layout | None:
    """Find the layout of text whose lines end in a line feed, or return None if they are free lines."""
    head = text[: max(SAMPLE_CHARACTERS, MIN_SAMPLE_LINES * text.find("\n"))]
    if len(head) < len(text):
        head = head[: head.rfind("\n") + 1]
    delimiter = options.delimiter
    sep_line = EXCEL_SEP_LINE.match(head)
    if sep_line:
        head = "\n" + head[sep_line.end() :]  # blanked, so that the other lines keep their numbers
        delimiter = delimiter or sep_line[1]
    if delimiter:
        return of_records(_records(head, delimiter), delimiter, name, options)
    return _of_several_columns(head, name, options) or _of_one_column(head, name, options)


def of_records(records: list[Record], delimiter: str, name: str, options: ReadOptions) -> Layout:
    """Find the layout of rows that are already split. Columns without a header are named `x0`, `x1` and so on."""
    body = body_of(records)
    if not body:
        raise AmissError(f"{name} has no rows; check the export that made it")
    width = len(body[0])
    limits.check(width, limits.COLUMNS, f"{name} has {{}} columns", "give it as .npy or Parquet")
    names, skip, units = header.find(records, body, options)
    if names is None:
        return Layout(delimiter, tuple(f"x{j}" for j in range(width)), named=False, skip=skip)
    return Layout(delimiter, names, named=True, skip=skip, units=units)


def reader(text: str, delimiter: str) -> Any:
    """Make a `csv.reader`. Quoting is off for tab-separated text whose quotes are part of the cells."""
    is_raw = delimiter == "\t" and has_loose_quotes(text)
    lines = (line.strip() for line in io.StringIO(text)) if delimiter == SPACES else io.StringIO(text)
    quoting: Any = csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)


def has_loose_quotes(text: str) -> bool:
    """Tell whether a cell begins with a quote that does not end it, though every line is a whole row."""
    if '"' not in text or not re.search(r'(?m)(^|\t)"(?:[^"\t\n]|"")*+($|\t|"[^\t\n])', text):
        return False
    return len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1


def _records(head: str, delimiter: str) -> list[Record]:
    rows = reader(head, delimiter)
    return [(rows.line_num, row) for row in islice(rows, SAMPLE_ROWS)]


def _must_be_table(options: ReadOptions) -> bool:
    return options.content in ("series", "table") or bool(options.header)


def _wants_lines(options: ReadOptions) -> bool:
    return options.wants_lines and not options.header


def _of_several_columns(head: str, name: str, options: ReadOptions) -> Layout | None:
    """Try the delimiters, first the one that splits the rows most evenly, until one gives a table."""
    must_be_table = _must_be_table(options)
    least = MIN_EXPECTED_EVENNESS if must_be_table else MIN_EVENNESS
    samples = {delimiter: _records(head, delimiter) for delimiter in (*DELIMITERS, SPACES)}
    scores = {delimiter: evenness(records) for delimiter, records in samples.items()}
    for delimiter in sorted(scores, key=lambda mark: -round(scores[mark], 1)):  # near ties keep their order
        records = samples[delimiter]
        if scores[delimiter] <= least or (delimiter == "," and _splits_numbers(records, name, options)):
            continue
        layout = of_records(records, delimiter, name, options)
        if _wants_lines(options) and not _is_surely_table(layout, records, name, options):
            continue
        if _is_table(layout, records) or (must_be_table and delimiter != SPACES):
            return layout
    return None


def _of_one_column(head: str, name: str, options: ReadOptions) -> Layout | None:
    """Take unsplit lines for a column if they hold values, or if the first is plainly a name."""
    records = _records(head, UNSPLIT)
    holds_values = not _wants_lines(options) and typed_columns(body_of(records))
    is_titled = options.header is None and _begins_with_name(records, name, options)
    if _must_be_table(options) or holds_values or is_titled:
        return of_records(records, UNSPLIT, name, options)
    return None


def _begins_with_name(records: list[Record], name: str, options: ReadOptions) -> bool:
    """Tell whether the first line is a usual or an expected name; or in a `.csv` file, any single word."""
    first_filled = next((row[0] for _, row in records if not is_filler(row)), "")
    if plain_name(first_filled) in TEXT_COLUMN_NAMES | expected_names(options):
        return True
    first_row = records[0][1] if records else []
    return bool(TABLE_FILE.search(name) and first_row and IDENTIFIER.fullmatch(first_row[0].strip()))


def _splits_numbers(records: list[Record], name: str, options: ReadOptions) -> bool:
    """Tell whether the commas are decimal ones, in a single column. Without a name, `40,38` may be two integers."""
    lines = [",".join(row) for row in filled_rows(records)]
    if not all(map(DECIMAL_COMMA.fullmatch, lines[1:])):
        return False
    if "," not in lines[0]:  # one name, or one whole number
        return True
    if not DECIMAL_COMMA.fullmatch(lines[0]):  # two names
        return False
    mark = options.decimal or options.fitted_decimal
    if mark or options.columns:
        return mark == "," and len(options.columns) < 2
    if any(re.search(r",0\d|^[^,]*$", line) for line in lines):  # `40,05` or `40` is no pair of integers
        return True
    log.warning(f"Read {name} as two columns. If {lines[0]} is one number, give --decimal ,")
    return False


def _is_surely_table(layout: Layout, records: list[Record], name: str, options: ReadOptions) -> bool:
    """Where texts are expected, a few lines that split alike prove nothing. An expected name does, or enough rows."""
    names = set(map(plain_name, layout.names))
    if names & expected_names(options):
        return True
    has_other_sign = names & TEXT_COLUMN_NAMES or typed_columns(body_of(records)) or TABLE_FILE.search(name)
    rows_below_header = len(filled_rows(records)) - 1
    return layout.named and rows_below_header >= (FEW_ROWS if has_other_sign else MANY_ROWS)


def _is_table(layout: Layout, records: list[Record]) -> bool:
    """Tell whether evenly split rows are a table. Log lines can split evenly too, but have phrases and no header."""
    body = body_of(records)
    typed = typed_columns(body)
    if layout.delimiter == SPACES:
        return len(typed) == len(body[0])
    if layout.named:
        return bool(typed) or all(map(header.is_name, filter(None, layout.names)))
    has_phrases = any(cells.PHRASE.search(cell) for row in body for j, cell in enumerate(row) if j not in typed)
    return bool(typed) and not has_phrases
