"""Read an input that is too large for memory, a piece at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeVar

import numpy as np
import pyarrow.parquet as pq

from amiss._utils import limits
from amiss._utils.formatting import listing
from amiss.errors import AmissError
from amiss.io import decoding, frames, paths, reading
from amiss.io.formats import delimited, json_records, layout
from amiss.io.options import Form, Hints, Source
from amiss.io.table import Table, plain_name

Item = TypeVar("Item")

LARGE = 2**27  # bytes of values: a smaller input is read whole, and its rows may come in any order
PIECE = 2**24
PART = 2**27  # of Parquet, for one worker at a time
ENCODING_SAMPLE = 2**23  # bytes: from 10 MB on, charset-normalizer may rank cp1252 above UTF-8 for plain ASCII
PACKED = 5  # about how much gzip shrinks a table


class NotInPieces(AmissError):
    """The input makes sense only when it is read whole."""


@dataclass(frozen=True)
class Part:
    """A file, or some row groups of a Parquet file."""

    path: Path
    size: int  # about, in bytes of values
    row_groups: tuple[int, ...] | None = None
    first: int = 0  # the position in its file of the first row
    rows: int | None = None  # if that is known without reading
    partitions: paths.Partitions = ()


@dataclass(frozen=True)
class Plan:
    """The parts of an input in files."""

    name: str
    parts: tuple[Part, ...]
    form: Form

    @classmethod
    def of(cls, source: Any) -> "Plan | None":
        """None for what is in memory, or can be read only once."""
        source, form = (source.data, source.form) if isinstance(source, Source) else (source, Form())
        if not paths.is_path(source):
            return None
        with reading.blamed_on(name := paths.title(source)):
            files = paths.partitioned_files(source)
            if not all(file.path.is_file() for file in files):
                return None
            return cls(name, tuple(part for file in files for part in _parts(*file)), form)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def is_large(self) -> bool:
        return self.size > LARGE

    def pieces(self, hints: Hints, parts: Sequence[Part] | None = None, first: int = 0) -> Iterator[Table]:
        """Tables that know their rows' positions in the whole input, which start at `first`."""
        columns = None
        for part in self.parts if parts is None else parts:
            for raw in filter(len, _tables(part, self.form, hints)):
                table = reading.finished(raw, self.form, hints)
                if len(table) != len(raw) or table.kind == "signal":
                    raise NotInPieces(f"{raw.name} is too large for its form; give a table with one row for each item")
                own = set(map(plain_name, table.frame))
                if own != (columns := columns or own) and table.graphs is None:
                    raise NotInPieces(
                        f"{raw.name} differs in its columns ({listing(own ^ columns)}); give files of one table"
                    )
                lines = -table.positions() if table.lines is None else table.lines
                files = np.broadcast_to(np.array(raw.name, dtype=object), len(table))
                yield replace(table, name=self.name, rows=first + np.arange(len(table)), lines=lines, files=files)
                first += len(table)


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Make the next item on another core while this one is in use."""
    each = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, each, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, each, None)
            yield item


def _parts(path: Path, partitions: paths.Partitions) -> Iterator[Part]:
    with path.open("rb") as file:
        start = file.read(4)
    if start != b"PAR1":
        yield Part(path, path.stat().st_size * (PACKED if start[:2] == b"\x1f\x8b" else 1), partitions=partitions)
        return
    facts, groups, first, rows, size = pq.read_metadata(path), list[int](), 0, 0, 0
    for number in range(facts.num_row_groups):
        group = facts.row_group(number)
        groups.append(number)
        rows, size = (rows + group.num_rows, size + max(group.total_byte_size, 8 * group.num_rows * facts.num_columns))
        if size >= PART or number == facts.num_row_groups - 1:
            yield Part(path, size, tuple(groups), first, rows, partitions)
            groups, first, rows, size = [], first + rows, 0, 0


def _tables(part: Part, form: Form, hints: Hints) -> Iterator[Table]:
    name = str(part.path)
    with reading.blamed_on(name), part.path.open("rb") as file:
        content = paths.unpacked(file, name)
        start, _ = content.read(4096), content.seek(0)
        if part.row_groups is not None:
            tables = _from_parquet(part, form, hints)
        elif start[:6] == b"\x93NUMPY" and content is file:
            tables = _from_array(np.load(part.path, mmap_mode="r", allow_pickle=False), name)
        elif part.size <= PIECE or b"\0" in start or start.lstrip()[:1] == b"<" or b"M  END" in start:
            tables = iter([reading.read_file(part.path, form, hints)])  # it is small, or is not made of lines
        else:
            tables = _from_text(content, name, form, hints)
        yield from (reading.with_partitions(table, part.partitions) for table in tables)


def _from_parquet(part: Part, form: Form, hints: Hints) -> Iterator[Table]:
    first, rows = part.first, max(1, (part.rows or 0) * PIECE // max(part.size, 1))
    with pq.ParquetFile(part.path, pre_buffer=False, buffer_size=2**20) as file:
        for batch in file.iter_batches(rows, list(part.row_groups or ()), use_threads=False):
            table = reading.from_arrow(batch, str(part.path), form, hints)
            yield replace(table, rows=first + table.positions())
            first += len(batch)


def _from_array(array: np.ndarray, name: str) -> Iterator[Table]:
    step = max(1, PIECE * len(array) // max(array.nbytes, 1))
    for first in range(0, len(array), step):
        table = frames.from_memory(np.array(array[first : first + step]), name)
        yield replace(table, rows=first + table.positions())


def _from_text(content: BinaryIO, name: str, form: Form, hints: Hints) -> Iterator[Table]:
    """The first block tells the layout."""
    line, found, is_json = 1, None, False
    for text, following in pairwise(chain(_blocks(content, name, form), [""])):
        decoding.check_line_lengths(text, name, line)
        if line == 1 and (is_json := json_records.is_json(text)) and not re.match(r"\s*\{.*\}\s*\n", text):
            raise NotInPieces(f"{name} is too large to read as one JSON document; save it as JSON Lines")
        if line == 1 and not is_json:
            found = layout.of_text(text, name, form, hints)
        if is_json:
            mixed = json_records.from_log(text, name, hints, line) if hints.kind == "text" else None
            yield mixed or reading.tidied(json_records.from_json(text, name, hints, line), form, hints)
        elif found is None:
            yield reading.from_lines(text, line, name, hints)
        else:
            table = delimited.of_text(text, line, found, name, hints)
            yield reading.tidied_spreadsheet(table, form, hints, ends_file=not following)
        line, found = line + text.count("\n"), found and replace(found, skip=0)


def _blocks(content: BinaryIO, name: str, form: Form) -> Iterator[str]:
    start, _ = content.read(ENCODING_SAMPLE), content.seek(0)
    whole_lines = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1]
    with decoding.as_text(content, whole_lines, name, form.encoding) as file:
        block = _block(file, name).removeprefix(decoding.BYTE_ORDER_MARK)
        while block:
            yield block
            block = _block(file, name)


def _block(file: TextIO, name: str) -> str:
    """Whole lines. If they end inside quotes, also the next lines up to the closing one, should that come soon."""
    lines = [file.read(PIECE) + file.readline(limits.LINE_BYTES)]
    if len(lines[0]) == PIECE + limits.LINE_BYTES:
        raise NotInPieces(f"{name} is too large to read whole, and has no line feeds; save it with them")
    quotes = lines[0].count('"')
    while quotes % 2 and len(lines) < 1000 and (line := file.readline(limits.LINE_BYTES)):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)
