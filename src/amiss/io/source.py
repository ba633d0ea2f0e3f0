"""Any input, as a sequence of tables. What fits easily in memory is one chunk."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Self

from amiss.core import limits
from amiss.errors import AmissError
from amiss.io import chunking, frames, paths, reading
from amiss.io.chunking import Partition
from amiss.io.options import ReadKeywords, ReadOptions
from amiss.io.table import Table

LARGE = 2**27  # bytes of values: a smaller input is read whole, and its rows may come in any order
GROUPS_PER_CHUNK = 1000  # each costs a millisecond in a chunk, however few its rows, so more groups get larger chunks
MAX_CHUNKS_AT_ONCE = 8  # which bounds the memory that those take


@dataclass(frozen=True)
class Source:
    """Data with the options to read it by. Nothing is parsed until `chunks` is called."""

    data: object  # a path, several, an open file, or data in memory
    options: ReadOptions = field(default_factory=ReadOptions)
    partitions: tuple[Partition, ...] = ()  # that are read a chunk at a time; none if the input is read whole
    must_stay_split: bool = False  # as when results have already gone to standard output
    chunks_at_once: int = 1  # how many chunks are joined into each table

    @classmethod
    def of(cls, data: object, keywords: Mapping[str, object] | None = None) -> "Source":
        """Make a source of what a user gave, with the user's `ReadKeywords`. Large files are read in chunks."""
        if isinstance(data, Source):
            return data
        keywords = keywords or {}
        unknown = keywords.keys() - ReadKeywords.__optional_keys__
        if unknown:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        whole = cls(data, ReadOptions(**keywords))  # type: ignore[arg-type]
        split = whole.split()
        return split if split.is_large else whole

    @classmethod
    def with_options(cls, data: object, keywords: Mapping[str, object]) -> tuple["Source", dict[str, object]]:
        """Like `of`, but also return the keywords that are not about reading, which are a method's options."""
        options = {name: value for name, value in keywords.items() if name not in ReadKeywords.__optional_keys__}
        return cls.of(data, {name: keywords[name] for name in keywords.keys() - options.keys()}), options

    @property
    def is_large(self) -> bool:
        return self.size > LARGE

    @property
    def name(self) -> str:
        if isinstance(self.data, Table):
            return self.data.name
        return paths.title(self.data) if paths.is_path(self.data) else frames.IN_MEMORY

    @property
    def size(self) -> int:
        """About how many bytes of values its partitions hold."""
        return sum(partition.size for partition in self.partitions)

    @property
    def files(self) -> list[Path]:
        """The files that it is read from, which no output may replace."""
        if callable(getattr(self.data, "read", None)):
            name = getattr(self.data, "name", None)
            if isinstance(name, str):
                return [Path(name)]
        if not paths.is_path(self.data):
            return []
        files = [file.path for file in paths.located_files(self.data)]
        return [Path("/dev/stdin") if str(file) == paths.STANDARD_INPUT else file for file in files]

    def split(self) -> Self:
        """Divide the source into partitions, whatever its size. Data in memory, or in a pipe, stays whole."""
        if not paths.is_path(self.data):
            return self
        with reading.blamed_on(self.name):
            files = paths.located_files(self.data)
            if not all(file.path.is_file() for file in files):
                return self
            return replace(self, partitions=tuple(part for file in files for part in chunking.partitions_of(file)))

    def fits_in_memory(self) -> bool:
        return not self.must_stay_split and limits.fits_in_memory(self.size)

    def whole(self, why: str) -> Self:
        """Make the source one chunk. If that would not fit in memory, raise an error that says `why` it must be."""
        if self.partitions and not self.fits_in_memory():
            raise AmissError(f"{self.name} is too large for this machine's memory, and {why}; give a part of it")
        return replace(self, partitions=())

    def for_groups(self, count: int) -> Self:
        """Enlarge the chunks to suit so many groups."""
        return replace(self, chunks_at_once=min(1 + count // GROUPS_PER_CHUNK, MAX_CHUNKS_AT_ONCE))

    def chunks(self, partition: Partition | None = None, first: int = 0) -> Iterator[Table]:
        """Read the tables of the whole input, or of one partition whose first row has the position `first`."""
        if not self.partitions:
            return iter([reading.read(self.data, self.options)])
        tables = chunking.chunks(self.partitions if partition is None else [partition], self.name, self.options, first)
        return tables if self.chunks_at_once == 1 else _joined(tables, self.chunks_at_once)


def _joined(tables: Iterator[Table], count: int) -> Iterator[Table]:
    while some := list(islice(tables, count)):
        yield reading.rejoined(some)
