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
GZIP_MAGIC, NPY_MAGIC, PARQUET_MAGIC = b"\x1f\x8b", b"\x93NUMPY", b"PAR1"  # the first bytes of each format
BLOCK = 2**24
NAMED_FOLDER = re.compile(r"(\w+)=(.+)")

FolderColumns = tuple[tuple[str, str], ...]
"""The columns and values that folders such as `service=api` give a file, as Spark and Arrow write them."""


class File(NamedTuple):
    path: Path
    folder_columns: FolderColumns = ()


def is_path(source: Any) -> bool:
    """A list of strings is texts, so several files are a list of `Path`s."""
    many = (
        isinstance(source, list | tuple) and len(source) > 0 and all(isinstance(each, os.PathLike) for each in source)
    )
    return many or isinstance(source, str | os.PathLike)


def title(source: Any) -> str:
    if isinstance(source, list | tuple):
        return title(source[0]) + f" and {len(source) - 1:,} more" * (len(source) > 1)
    return "standard input" if str(source) == STANDARD_INPUT else str(source)


def files_of(source: Any) -> list[Path]:
    """The files behind a path, a folder, a glob or a list of those, in order of name."""
    return [file.path for file in located_files(source)]


def located_files(source: Any) -> list[File]:
    """`files_of`, with their `FolderColumns`, from the folders below the given one or a glob's fixed start."""
    if isinstance(source, list | tuple):
        return [file for each in source for file in located_files(each)]
    path = Path(os.path.expanduser(source))  # noqa: PTH111, since Path's raises on an unknown user
    if path.is_dir():
        depth = len(path.parts)
        found = [file for file in path.rglob("*") if not any(part[0] in "._~" for part in file.parts[depth:])]
    elif not path.exists() and glob.has_magic(str(path)):
        depth = next(at for at, part in enumerate(path.parts) if glob.has_magic(part))
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207, since it may be absolute
    else:
        return [File(path)]
    if not (files := sorted(file for file in found if file.is_file())):
        raise AmissError(f"there is no file in {source}; check the path")
    return [File(file, _folder_columns(file.parts[depth:-1])) for file in files]


def _folder_columns(folders: tuple[str, ...]) -> FolderColumns:
    return tuple((found[1], unquote(found[2])) for found in map(NAMED_FOLDER.fullmatch, folders) if found)


def opened(path: Path) -> BinaryIO:
    """A file that can be read more than once. A pipe is taken into memory."""
    if str(path) == STANDARD_INPUT:
        return io.BytesIO(sys.stdin.buffer.read())
    if path.is_file():
        return path.open("rb")
    return io.BytesIO(path.read_bytes())


def unpacked(file: BinaryIO, name: str) -> BinaryIO:
    """The content of a gzipped file, once it has proved to be within the limit; or else the file itself."""
    is_gzip, packed = file.read(2) == GZIP_MAGIC, file.seek(0, os.SEEK_END)
    file.seek(0)
    if not is_gzip:
        return file
    content: Any = gzip.GzipFile(fileobj=file)
    if packed * 1032 > limits.most_unpacked(packed):  # deflate packs no tighter than that
        while content.read(BLOCK):
            limits.check_unpacked(name, packed, content.tell())
        content.seek(0)
    return content  # type: ignore[no-any-return]
