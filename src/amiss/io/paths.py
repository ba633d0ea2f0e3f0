"""From a path to its files, and from a file to its bytes."""

import glob
import gzip
import io
import os
import re
import sys
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from amiss.core import limits
from amiss.errors import AmissError

STANDARD_INPUT = "-"
# The first bytes of each format.
GZIP_MAGIC = b"\x1f\x8b"
NPY_MAGIC = b"\x93NUMPY"
PARQUET_MAGIC = b"PAR1"
ZIP_MAGIC = b"PK\3\4"
OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"  # an encrypted workbook has it too

BLOCK = 2**24  # bytes that are unpacked at a time, while a file's size is checked
MAX_DEFLATE_RATIO = 1032  # deflate packs no tighter than this
SKIPPED_PREFIXES = "._~"  # of hidden files, Spark's `_SUCCESS` and Excel's lock files
NAMED_FOLDER = re.compile(r"(\w+)=(.+)")

FolderColumns = tuple[tuple[str, str], ...]
"""The columns and values that folders such as `service=api` give a file, as Spark and Arrow write them."""


class File(NamedTuple):
    path: Path
    folder_columns: FolderColumns = ()


def is_path(source: Any) -> bool:
    """Tell whether a source names files. A list of strings is texts, so several files must be a list of `Path`s."""
    if isinstance(source, list | tuple):
        return len(source) > 0 and all(isinstance(part, os.PathLike) for part in source)
    return isinstance(source, str | os.PathLike)


def title(source: Any) -> str:
    """Name one path, or a list of them, for a message."""
    if isinstance(source, list | tuple):
        first = title(source[0])
        return f"{first} and {len(source) - 1:,} more" if len(source) > 1 else first
    return "standard input" if str(source) == STANDARD_INPUT else str(source)


def located_files(source: Any) -> list[File]:
    """List the files behind a path, a folder, a glob or a list of those, in order of name.

    Their `FolderColumns` come from the folders below the given one, or below a glob's fixed start.
    """
    if isinstance(source, list | tuple):
        return [file for part in source for file in located_files(part)]
    path = Path(os.path.expanduser(source))  # noqa: PTH111, since Path's raises on an unknown user
    if path.is_dir():
        depth = len(path.parts)
        matches = [
            file for file in path.rglob("*") if not any(part[0] in SKIPPED_PREFIXES for part in file.parts[depth:])
        ]
    elif not path.exists() and glob.has_magic(str(path)):
        depth = next(at for at, part in enumerate(path.parts) if glob.has_magic(part))
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207, since it may be absolute
    else:
        return [File(path)]
    files = sorted(file for file in matches if file.is_file())
    if not files:
        raise AmissError(f"there is no file in {source}; check the path")
    return [File(file, _folder_columns(file.parts[depth:-1])) for file in files]


def _folder_columns(folders: tuple[str, ...]) -> FolderColumns:
    return tuple((match[1], unquote(match[2])) for match in map(NAMED_FOLDER.fullmatch, folders) if match)


def opened(path: Path) -> BinaryIO:
    """Open a file so that it can be read more than once. A pipe is taken into memory."""
    if str(path) == STANDARD_INPUT:
        return io.BytesIO(sys.stdin.buffer.read())
    if path.is_file():
        return path.open("rb")
    return io.BytesIO(path.read_bytes())


def unpacked(file: BinaryIO, name: str) -> BinaryIO:
    """Return the content of a gzipped file, once it has proved to be within the limit; or else the file itself."""
    is_gzip = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    packed = file.seek(0, os.SEEK_END)
    file.seek(0)
    if not is_gzip:
        return file
    content: Any = gzip.GzipFile(fileobj=file)
    if packed * MAX_DEFLATE_RATIO > limits.most_unpacked(packed):
        while content.read(BLOCK):
            limits.check_unpacked(name, packed, content.tell())
        content.seek(0)
    return content  # type: ignore[no-any-return]
