"""Find a table in the first lines of a file: its delimiter, its header, and where its rows begin."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

from amiss.core import limits
from amiss.errors import AmissError, log
from amiss.io.options import ReadOptions
from amiss.io.table import expected_names, plain_name
from amiss.io.values import amounts, cells, lists, times, units

DELIMITERS = "\t;|,"
SPACES, UNSPLIT = " ", "\x1f"  # the delimiters of aligned numbers, and of a single column
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 2**18
MANY_ROWS = 20
FENCE = "```"
TABLE_FILE = r"(?i)\.[ct]sv(\.gz)?$"
DECIMAL_COMMA = re.compile(r"-?\d+(\.\d{3})*(,\d+)?")
TEXT_COLUMN_NAMES = {"text", "message", "msg", "line", "smiles"}

Record = tuple[int, list[str]]
"""A row's cells, and the number of the line on which it ends."""

csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]  # empty for a column without a name
    named: bool
    skip: int  # the lines before the first row
    units: tuple[str, ...] = ()  # each column's, if a row of units gives them


def of_text(text: str, name: str, options: ReadOptions) -> Layout | None:
    """The layout of text whose lines end in a line feed, or None if they are free lines."""
    head = text[: max(SAMPLE_CHARACTERS, 3 * text.find("\n"))]
    head = head if len(head) == len(text) else head[: head.rfind("\n") + 1]
    sep_line = re.match(r'"?sep=(.)"?\W*?\n', head)
    head = "\n" + head[sep_line.end() :] if sep_line else head
    if delimiter := options.delimiter or (sep_line and sep_line[1]):
        return of_records(_records(head, delimiter), delimiter, name, options)

    must_be_table = options.content in ("series", "table") or options.header
    wants_lines = options.wants_lines and not options.header
    tried = [(delimiter, _records(head, delimiter)) for delimiter in (*DELIMITERS, SPACES)]
    for delimiter, records in sorted(tried, key=lambda each: -round(_evenness(each[1]), 1)):
        is_even = _evenness(records) > (0.5 if must_be_table else 0.7)
        if is_even and not (delimiter == "," and _splits_numbers(records, name, options)):
            layout = of_records(records, delimiter, name, options)
            if wants_lines and not _is_surely_table(layout, records, name, options):
                continue
            if _is_table(layout, records) or (must_be_table and delimiter != SPACES):
                return layout

    records = _records(head, UNSPLIT)
    first = plain_name(next((row[0] for _, row in records if not is_filler(row)), ""))
    is_titled = first in TEXT_COLUMN_NAMES | expected_names(options) or (
        re.search(TABLE_FILE, name) and re.fullmatch(r"[^\W\d]\w*", records[0][1][0].strip() if records[0][1] else "")
    )
    is_typed = not wants_lines and _typed_columns(_body(records))
    if must_be_table or is_typed or (is_titled and options.header is None):
        return of_records(records, UNSPLIT, name, options)
    return None


def of_records(records: list[Record], delimiter: str, name: str, options: ReadOptions) -> Layout:
    if not (body := _body(records)):
        raise AmissError(f"{name} has no rows; check the export that made it")
    width, typed = len(body[0]), _typed_columns(body)
    limits.check(width, limits.COLUMNS, f"{name} has {{}} columns", "give it as .npy or Parquet")
    rows = [(line, [cell.strip() for cell in row]) for line, row in records]
    used = [j for j in range(width) if sum(bool(row[j].strip()) for row in body) > len(body) / 2]
    starts = (at for at in range(len(rows)) if _begins_data(rows[at : at + 3], width, typed))
    first = next((at for at in starts if not _is_header(rows[at][1], body[-1], typed, options)), len(rows))

    at = None if options.header is False else _header_row(rows, first, width, used, options, bool(typed))
    if at is None and options.header is not False and (stack := _stacked(rows[:first], width, used)):
        return Layout(delimiter, stack, True, rows[first - 1][0])
    if at is None:
        start = next((k for k, (_, row) in enumerate(rows) if len(row) == width and not is_filler(row)), 0)
        return Layout(delimiter, tuple(f"x{j}" for j in range(width)), False, rows[start - 1][0] if start else 0)

    names = [rows[at][1][0].lstrip("#").strip() or rows[at][1][0], *rows[at][1][1:]]
    if len(names) == width - 1:  # the rows end in a delimiter, or begin with an index
        names = [*names, ""] if width - 1 not in used else ["", *names] if len(body) > 2 else names
    symbols: list[str] = []
    if typed and at + 1 < first and any(labels := rows[at + 1][1]) and _are_units(labels):
        is_shifted = len(labels) < width and names[1:] == rows[at][1]  # like the names, it has no cell for the index
        symbols, at = list(map(units.of_label, ["", *labels] if is_shifted else labels)), at + 1
    if names == [str(j) for j in range(width)]:  # as pandas saves an array
        return Layout(delimiter, tuple(f"x{j}" for j in range(width)), False, rows[at][0])
    return Layout(delimiter, tuple(names), True, rows[at][0], tuple(symbols))


def reader(text: str, delimiter: str) -> Any:
    """A `csv.reader`. Quoting is off for tab-separated text whose quotes are part of the cells."""
    is_raw = delimiter == "\t" and has_loose_quotes(text)
    lines = (line.strip() for line in io.StringIO(text)) if delimiter == SPACES else io.StringIO(text)
    quoting: Any = csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)


def has_loose_quotes(text: str) -> bool:
    """Whether a cell begins with a quote that does not end it, though every line is a whole row."""
    if '"' not in text or not re.search(r'(?m)(^|\t)"(?:[^"\t\n]|"")*+($|\t|"[^\t\n])', text):
        return False
    return len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1


def is_filler(row: list[str]) -> bool:
    """A blank row, or the fence around text that was copied from Markdown."""
    return not "".join(row).strip() or row[0].startswith(FENCE)


def _records(head: str, delimiter: str) -> list[Record]:
    rows = reader(head, delimiter)
    return [(rows.line_num, row) for row in islice(rows, SAMPLE_ROWS)]


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("# " if len(row) > 1 else "#")


def _filled(records: list[Record]) -> list[list[str]]:
    """The rows without blank ones, and without comments below the first."""
    rows = [row for _, row in records if not is_filler(row)]
    return rows[:1] + ([row for row in rows[1:] if not _is_comment(row)] or rows[1:])


def _body(records: list[Record]) -> list[list[str]]:
    """A sample of data rows: those of the commonest width in the later half, which is past any title or header."""
    rows = _filled(records)
    later = rows[len(rows) // 2 :] if len(rows) > 4 else rows[1:] or rows
    widths = Counter(map(len, later))
    width = max(widths, key=lambda each: (widths[each], each == len(rows[0])), default=0)
    return [row for row in later if len(row) == width]


def _evenness(records: list[Record]) -> float:
    """The share of the later rows that have the commonest width; 0 if the delimiter splits nothing."""
    rows, body = _filled(records), _body(records)
    later = rows[len(rows) // 2 :] if len(rows) > 12 else rows[-max(1, len(body)) :]
    return sum(len(row) == len(body[0]) for row in later) / len(later) if body and len(body[0]) > 1 else 0


def _splits_numbers(records: list[Record], name: str, options: ReadOptions) -> bool:
    """Whether the commas are decimal ones, in a single column. Without a name, `40,38` may be two integers."""
    lines = [",".join(row) for row in _filled(records)]
    if not all(map(DECIMAL_COMMA.fullmatch, lines[1:])):
        return False
    if "," not in lines[0] or not DECIMAL_COMMA.fullmatch(lines[0]):
        return "," not in lines[0]
    if options.decimal or options.fitted_decimal or options.columns:
        return (options.decimal or options.fitted_decimal) == "," and len(options.columns) < 2
    if any(re.search(r",0\d|^[^,]*$", line) for line in lines):
        return True
    log.warning(f"Read {name} as two columns. If {lines[0]} is one number, give --decimal ,")
    return False


def _is_surely_table(layout: Layout, records: list[Record], name: str, options: ReadOptions) -> bool:
    """Where texts are expected, a few lines that split alike prove nothing. A known name does, or enough rows."""
    names, count = set(map(plain_name, layout.names)), len(_filled(records)) - 1
    if names & expected_names(options):
        return True
    has_signs = names & TEXT_COLUMN_NAMES or _typed_columns(_body(records)) or re.search(TABLE_FILE, name)
    return layout.named and count >= (3 if has_signs else MANY_ROWS)


def _is_table(layout: Layout, records: list[Record]) -> bool:
    """Whether evenly split rows are a table. Log lines can split evenly too, but have phrases and no header."""
    body = _body(records)
    typed = _typed_columns(body)
    if layout.delimiter == SPACES:
        return len(typed) == len(body[0])
    if layout.named:
        return bool(typed) or all(map(_is_name, filter(None, layout.names)))
    has_phrases = any(cells.PHRASE.search(cell) for row in body for j, cell in enumerate(row) if j not in typed)
    return bool(typed) and not has_phrases


def _is_typed(cell: str) -> bool:
    """Whether a cell is a number, a date or a list of numbers."""
    return amounts.is_amount(cell) or times.is_date(cell) or lists.is_vector(cell)


def _typed_columns(body: list[list[str]]) -> list[int]:
    """The columns of numbers, dates or lists."""
    columns = zip(*body[: max(5, 5000 // len(body[0]))], strict=True) if body else ()
    filled = ([cell for cell in column if not amounts.is_missing(cell)] for column in columns)
    return [j for j, column in enumerate(filled) if sum(map(_is_typed, column)) > 0.6 * len(column)]


def _begins_data(rows: list[Record], width: int, typed: list[int]) -> bool:
    """Whether the data begin at the first of these rows. The next must be data too, as a title may hold a date."""

    def is_data(row: list[str]) -> bool:
        known = [row[j] for j in typed if j < len(row) and not amounts.is_missing(row[j])]
        return len(row) >= width - 1 and 2 * sum(map(_is_typed, known)) > len(known)

    first, *next_rows = (row for _, row in rows)
    numbers = [cell for cell in first if cell]
    has_decimals = any("." in "".join(row) for row in next_rows[:1])
    is_numbering = has_decimals and len(numbers) > 1 and numbers == [str(j) for j in range(len(numbers))]  # 0,1,2
    following = [row for row in next_rows if not is_filler(row) and not _is_comment(row)]
    return (
        is_data(first)
        and not is_numbering
        and not first[0].endswith(":")
        and (not following or is_data(following[0]) or not _is_full(following[0], typed))
    )


def _is_header(row: list[str], sample: list[str], typed: list[int], options: ReadOptions) -> bool:
    """Whether a row of mostly numbers, such as `Time,200,404`, names the columns: it has a name above the times."""
    known = expected_names(options)
    return 2 * len(known & set(map(plain_name, row))) > max(2, len(known)) or any(
        _is_name(row[j])
        and not _is_typed(row[j])
        and (j == 0 or not amounts.is_missing(row[j]))
        and (times.is_date(sample[j]) or times.MAYBE_TIME.search(row[j]))
        for j in typed
        if j < len(row)
    )


def _is_full(row: list[str], used: list[int]) -> bool:
    """Whether a row could be the header: distinct names over all `used` columns, except perhaps an index."""
    names = [cell for cell in row if cell]
    covered = all(row[j] for j in used if 0 < j < len(row))
    return covered and len(set(names)) == len(names) > 0 and not any(map(times.is_date, names))


def _is_name(cell: str) -> bool:
    """Whether a cell could name a column: it is short, and no sentence, time or number."""
    is_short = len(cell) <= 60 and len(cell.split()) <= 5
    return is_short and not re.search(r"[!?]|\.$|\d\d:\d\d", cell) and not amounts.is_amount(cell)


def _are_units(row: list[str]) -> bool:
    return sum(map(units.is_label, row)) > len(row) / 2 and not any(map(_is_typed, row))


def _header_row(
    rows: list[Record], first: int, width: int, used: list[int], options: ReadOptions, typed: bool
) -> int | None:
    """The row that holds the names a model knows; or the first full one after the last gap above the data."""
    above = rows[:first] if typed and not (options.header and first == 0) else rows[: 1 + len(rows) // 2][:20]
    known = expected_names(options)
    fitting = [
        at
        for at, (_, row) in enumerate(above)
        if not is_filler(row) and width - 1 <= len(row) and not row[0].endswith(":")
    ]
    for at in fitting:
        if 2 * len(known & set(map(plain_name, above[at][1]))) > len(known):
            return at
    full = [at for at in fitting if _is_full(above[at][1], used) and (len(above[at][1]) > 1 or width == 1)]
    plain = [at for at in full if not above[at][1][0].startswith("#")]
    if typed:
        full = [at for at in plain if at == plain[0] or not _are_units(above[at][1])] or full[-1:]
        filled = [at for at in fitting if all(above[at][1][j] for j in used[1:] if j < len(above[at][1]))]
        if not full and len(filled) == 1:
            return filled[0]  # it repeats a name, which is refused later
        gap = max((at for at in range(full[-1]) if is_filler(above[at][1])), default=-1) if full else -1
        return next((at for at in full if at > gap), None)
    for at in plain[:1]:  # in a table of words alone, the header is a row whose cells do not recur below it
        pairs = (pair for _, row in rows[at + 1 :] for pair in zip(above[at][1], row, strict=False))
        again = any(title and title == cell for title, cell in pairs)
        return at if options.header or width == 1 or not again else None
    return None


def _stacked(above: list[Record], width: int, used: list[int]) -> tuple[str, ...]:
    """The names from a header of several rows, joined as in `api|latency|p99`; none if the rows are no header."""
    rows = [row for _, row in above if len(row) == width and any(row)]
    if len(rows) > 2 and not any(rows[-1][1:]):  # the index's name has a row of its own
        rows = [["", *row[1:]] for row in rows[:-1]] + rows[-1:]
    names = tuple("|".join(filter(None, parts)) for parts in zip(*rows, strict=True))
    return names if len(rows) > 1 and _is_full(list(names), used) else ()
