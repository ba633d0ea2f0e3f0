"""Read an input that is too large for memory, a chunk at a time."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO, TextIO, TypeVar

import numpy as np
import pyarrow.parquet as pq

from amiss.core import limits
from amiss.core.formatting import listing
from amiss.errors import AmissError
from amiss.io import decoding, frames, paths, reading
from amiss.io.formats import delimited, json_records, layout
from amiss.io.logs import tables as log_tables
from amiss.io.options import ReadOptions
from amiss.io.table import Table, plain_name

Item = TypeVar("Item")

CHUNK_BYTES = 2**24
PARTITION_BYTES = 2**27  # of Parquet, for one worker at a time
ENCODING_SAMPLE = 2**23  # bytes: from 10 MB on, charset-normalizer may rank cp1252 above UTF-8 for plain ASCII
GZIP_RATIO = 5  # about how much gzip shrinks a table


class NotInChunks(AmissError):
    """The input makes sense only when it is read whole."""


@dataclass(frozen=True)
class Partition:
    """A file, or some row groups of a Parquet file."""

    path: Path
    size: int  # about, in bytes of values
    row_groups: tuple[int, ...] | None = None
    first: int = 0  # the position in its file of the first row
    rows: int | None = None  # if that is known without reading
    folder_columns: paths.FolderColumns = ()


def chunks(partitions: Iterable[Partition], name: str, options: ReadOptions, first: int) -> Iterator[Table]:
    """Tables that know their rows' positions in the whole input, which start at `first`."""
    columns = None
    for raw in (raw for partition in partitions for raw in _tables(partition, options) if len(raw)):
        table = reading.finished(raw, options)
        if len(table) != len(raw) or table.is_recording:
            raise NotInChunks(f"{raw.name} is too large for its form; give a table with one row for each item")
        own = set(map(plain_name, table.frame))
        if own != (columns := columns or own) and table.graphs is None and table.kind != "log":
            raise NotInChunks(f"{raw.name} differs in its columns ({listing(own ^ columns)}); give files of one table")
        lines = -table.positions() if table.lines is None else table.lines
        files = np.broadcast_to(np.array(raw.name, dtype=object), len(table))
        yield replace(table, name=name, rows=first + np.arange(len(table)), lines=lines, files=files)
        first += len(table)


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Make the next item on another core while this one is in use."""
    each = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, each, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, each, None)
            yield item


def partitions_of(file: paths.File) -> Iterator[Partition]:
    path, folder_columns = file
    with path.open("rb") as content:
        start = content.read(4)
    if start != paths.PARQUET_MAGIC:
        ratio = GZIP_RATIO if start.startswith(paths.GZIP_MAGIC) else 1
        yield Partition(path, ratio * path.stat().st_size, folder_columns=folder_columns)
        return
    facts, groups, first, rows, size = pq.read_metadata(path), list[int](), 0, 0, 0
    for number in range(facts.num_row_groups):
        group = facts.row_group(number)
        groups.append(number)
        rows, size = (rows + group.num_rows, size + max(group.total_byte_size, 8 * group.num_rows * facts.num_columns))
        if size >= PARTITION_BYTES or number == facts.num_row_groups - 1:
            yield Partition(path, size, tuple(groups), first, rows, folder_columns)
            groups, first, rows, size = [], first + rows, 0, 0


def _tables(partition: Partition, options: ReadOptions) -> Iterator[Table]:
    name = str(partition.path)
    with reading.blamed_on(name), partition.path.open("rb") as file:
        content = paths.unpacked(file, name)
        start, _ = content.read(4096), content.seek(0)
        if partition.row_groups is not None:
            tables = _from_parquet(partition, options)
        elif start.startswith(paths.NPY_MAGIC) and content is file:
            tables = _from_array(np.load(partition.path, mmap_mode="r", allow_pickle=False), name)
        elif partition.size <= CHUNK_BYTES or b"\0" in start or start.lstrip()[:1] == b"<" or b"M  END" in start:
            if partition.size > CHUNK_BYTES and not limits.fits_in_memory(partition.size):
                raise AmissError(f"{name} is too large for memory, and only a whole one can be read; split it")
            tables = iter([reading.read_file(partition.path, options)])  # it is small, or is not made of lines
        else:
            tables = _from_text(content, name, options)
        yield from (reading.with_folder_columns(table, partition.folder_columns) for table in tables)


def _from_parquet(partition: Partition, options: ReadOptions) -> Iterator[Table]:
    first, rows = partition.first, max(1, (partition.rows or 0) * CHUNK_BYTES // max(partition.size, 1))
    with pq.ParquetFile(partition.path, pre_buffer=False, buffer_size=2**20) as file:
        for batch in file.iter_batches(rows, list(partition.row_groups or ()), use_threads=False):
            table = reading.from_arrow(batch, str(partition.path), options)
            yield replace(table, rows=first + table.positions())
            first += len(batch)


def _from_array(array: np.ndarray, name: str) -> Iterator[Table]:
    step = max(1, CHUNK_BYTES * len(array) // max(array.nbytes, 1))
    for first in range(0, len(array), step):
        table = frames.from_memory(np.array(array[first : first + step]), name)
        yield replace(table, rows=first + table.positions())


def _from_text(content: BinaryIO, name: str, options: ReadOptions) -> Iterator[Table]:
    """The first block tells the layout."""
    start, _ = content.read(ENCODING_SAMPLE), content.seek(0)
    start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1]
    is_log = reading.is_log(start, name, options)
    encoding = decoding.of_log(start, name, options) if is_log else options.encoding
    blocks = _blocks(content, start, name, encoding, decoding.LENIENT if is_log else "strict")
    line, found, is_json, before = 1, None, False, log_tables.NO_MOMENT
    for text, following in pairwise(chain(log_tables.in_whole_events(blocks, options) if is_log else blocks, [""])):
        decoding.check_line_lengths(text, name, line)
        if line == 1 and not log_tables.is_surely_log(text, options):
            if (is_json := json_records.is_json(text)) and not re.match(r"\s*\{.*\}\s*\n", text):
                raise NotInChunks(f"{name} is too large to read as one JSON document; save it as JSON Lines")
            found = None if is_json else layout.of_text(text, name, options)
        if is_json:
            mixed = json_records.from_mixed_lines(text, name, options, line)
            yield mixed or reading.tidied(json_records.from_json(text, name, options, line), options)
        elif found is None:
            table = reading.with_encoding(reading.from_lines(text, line, name, options, before), encoding or "utf-8")
            if table.layers is not None:
                options, before = reading.like(table, options), table.last_moment
            yield table
        else:
            table = delimited.of_text(text, line, found, name, options)
            yield reading.tidied_spreadsheet(table, options, ends_file=not following)
        line, found = line + text.count("\n"), found and replace(found, skip=0)


def _blocks(content: BinaryIO, start: bytes, name: str, encoding: str | None, errors: str) -> Iterator[str]:
    with decoding.as_text(content, start, name, encoding, errors) as file:
        block = _block(file, name).removeprefix(decoding.BYTE_ORDER_MARK)
        while block:
            yield block
            block = _block(file, name)


def _block(file: TextIO, name: str) -> str:
    """Whole lines. If they end inside quotes, also the next lines up to the closing one, should that come soon."""
    lines = [file.read(CHUNK_BYTES) + file.readline(limits.LINE_BYTES)]
    if len(lines[0]) == CHUNK_BYTES + limits.LINE_BYTES:
        raise NotInChunks(f"{name} is too large to read whole, and has no line feeds; save it with them")
    quotes = lines[0].count('"')
    while quotes % 2 and len(lines) < 1000 and (line := file.readline(limits.LINE_BYTES)):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)
