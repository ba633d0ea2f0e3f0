"""From a path to its files, from a file to its bytes, and from bytes to text."""

import glob
import gzip
import io
import os
import sys
from pathlib import Path
from typing import Any, BinaryIO

from charset_normalizer import from_bytes

from amiss import limits
from amiss.errors import AmissError, log

STANDARD_INPUT = "-"
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp932", "gb18030"]  # with more to choose from, £ is read as Ł
BLOCK = 2**24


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
    if isinstance(source, list | tuple):
        return [file for each in source for file in files_of(each)]
    path = Path(os.path.expanduser(source))  # noqa: PTH111, since Path's raises on an unknown user
    if path.is_dir():
        found = [file for file in path.rglob("*") if not any(part[0] in "._~" for part in file.relative_to(path).parts)]
    elif not path.exists() and glob.has_magic(str(path)):
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207, since it may be absolute
    else:
        return [path]
    if not (files := sorted(file for file in found if file.is_file())):
        raise AmissError(f"there is no file in {source}; check the path")
    return files


def opened(path: Path) -> BinaryIO:
    """A file that can be read more than once. A pipe is taken into memory."""
    if str(path) == STANDARD_INPUT:
        return io.BytesIO(sys.stdin.buffer.read())
    if path.is_file():
        return path.open("rb")
    return io.BytesIO(path.read_bytes())


def unpacked(file: BinaryIO, name: str) -> BinaryIO:
    """The content of a gzipped file, once it has proved to be within the limit; or else the file itself."""
    is_gzip, packed = file.read(2) == b"\x1f\x8b", file.seek(0, os.SEEK_END)
    file.seek(0)
    if not is_gzip:
        return file
    content: Any = gzip.GzipFile(fileobj=file)
    if packed * 1032 > limits.most_unpacked(packed):  # deflate packs no tighter than that
        while content.read(BLOCK):
            limits.check_unpacked(name, packed, content.tell())
        content.seek(0)
    return content  # type: ignore[no-any-return]


def decoded(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding that it had."""
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), encoding
        except UnicodeError as error:
            raise AmissError(f"{name} is not {encoding} text ({error}); give another --encoding") from error
    if (found := from_bytes(data, cp_isolation=ENCODINGS).best()) is None:
        raise AmissError(f"{name} is in no format or encoding that amiss knows; if it is text, give its --encoding")
    if found.encoding not in ("ascii", "utf_8"):
        log.warning(f"Read {name} as {found.encoding}. If its letters look wrong, give its --encoding.")
    return str(found), found.encoding
