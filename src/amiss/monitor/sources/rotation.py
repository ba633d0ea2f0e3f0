"""Read a log's bytes once each, in order, however and whenever it is rotated.

A file is known by its content: by the bytes just before the place up to which it has been read. Its name and its inode
prove nothing, since `copytruncate` keeps both, and compression frees the inode for the next file.
"""

import bz2
import gzip
import hashlib
import lzma
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from amiss.errors import log
from amiss.monitor.sources.open_files import open_shared, read_at

BLOCK_BYTES = 2**22  # read at a time
PEEK_BYTES = 2**16  # read at a file's start or end, to find its first or last event
MARK_BYTES = 1024  # just before a place, by which its file is recognised
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError)  # as when a file is still being compressed
# What rotation adds to a name, and the dots.
NUMBERING = re.compile(r"[._-]?\d(?:T?\d)*+|\.(?:gz|bz2|xz|old|bak)$|\.")
INSTANCE_NUMBER = re.compile(r"[._-]?(?!20\d\d)\d{1,7}(?!\d)")  # a number that is no date

FirstTime = Callable[[bytes], float | None]
"""The time of the first event in the start of a log, if it has one."""


class Place(NamedTuple):
    """How far a log has been read."""

    inode: int
    offset: int
    digest: str  # of the `MARK_BYTES` before the offset; empty if those are not known
    began: float  # when its file began, which orders it among the rotated ones
    target: Path  # the file's name when it was opened, with links followed

    @classmethod
    def of(cls, remembered: dict[str, str], path: Path) -> Self | None:
        """The place that a checkpoint holds, or None if the log has not been read before."""
        if "place" not in remembered:
            return None
        inode, offset = map(int, remembered["place"].split())
        began = float(remembered.get("began", "inf"))
        target = Path(remembered.get("target", path))
        return cls(inode, offset, remembered.get("digest", ""), began, target)

    def as_text(self) -> dict[str, str]:
        """The entries for a checkpoint, which `of` reads."""
        place = f"{self.inode} {self.offset}"
        return {"place": place, "digest": self.digest, "began": str(self.began), "target": str(self.target)}


class RotatingReader:
    """Finishes the file that it was reading, then reads those that were rotated since, and then follows `path`."""

    def __init__(self, path: Path, first_time: FirstTime, place: Place | None) -> None:
        self._path = path
        self._first_time = first_time
        self._target = place.target if place else path.resolve()
        self._began = place.began if place and math.isfinite(place.began) else None
        self._file: IO[bytes] | None = None
        self._recent = b""  # the bytes that were read last
        self._has_passed_a_gap = False
        if place is None:
            self._open(path)
        else:
            self._resume(place)

    def read(self) -> tuple[bytes, bool]:
        """Return the next bytes, and whether they end a file. They are empty if nothing new has been written."""
        assert self._file is not None
        if self._has_passed_a_gap:
            self._has_passed_a_gap = False
            return b"\n", True
        if not self._is_intact():
            recent = self._recent
            self._resume(self.place())
            self._recent = b"" if self._has_passed_a_gap else recent
            return self.read()
        try:
            data = self._file.read(BLOCK_BYTES)
        except UNREADABLE as error:
            if not self._is_compressed():
                raise
            log.warning(f"A rotated file of {self._path} is damaged, and its end is passed over: {error}")
            data = b""
        if data:
            self._recent += data
            return data, False
        following = self._successor()
        if following is None:
            return b"", False
        self._open(following)
        return b"\n", True

    def place(self, unused: int = 0) -> Place:
        """The place before the last `unused` bytes that were read. Later calls cannot go further back."""
        assert self._file is not None
        began = self._beginning()
        self._recent = self._recent[-(unused + MARK_BYTES) :]
        mark = self._recent[: max(0, len(self._recent) - unused)]
        inode = os.fstat(self._file.fileno()).st_ino
        return Place(inode, max(0, self._file.tell() - unused), _digest(mark), began, self._target)

    def skip_to_last_line(self) -> None:
        """Go on from the end of the last whole line."""
        assert self._file is not None
        start = self._file.seek(max(0, os.fstat(self._file.fileno()).st_size - PEEK_BYTES))
        end_of_line = start + self._file.read().rfind(b"\n") + 1
        self._recent = _read_mark(self._file, end_of_line)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _open(self, path: Path) -> None:
        """Begin to read another file, from its start."""
        file = _opened(path)
        self.close()
        self._file = file
        self._recent = b""
        self._began = None
        if path == self._path:
            self._target = path.resolve()

    def _beginning(self) -> float:
        """When the current file began. One without a whole line has not, and comes after all others."""
        assert self._file is not None
        if self._began is None and b"\n" in self._recent:
            head = self._recent if self._is_compressed() else read_at(self._file, 0, PEEK_BYTES)
            self._began = self._start_of(head[:PEEK_BYTES], self._file)
        return math.inf if self._began is None else self._began

    def _start_of(self, head: bytes, file: IO[bytes]) -> float:
        """When a file began: the time of its first event. A log without times goes by when it was last written."""
        first = self._first_time(head[: head.rfind(b"\n") + 1])
        return os.fstat(file.fileno()).st_mtime if first is None else first

    def _is_compressed(self) -> bool:
        return isinstance(self._file, gzip.GzipFile | bz2.BZ2File | lzma.LZMAFile)

    def _is_intact(self) -> bool:
        """Whether the file still holds what was last read of it."""
        assert self._file is not None
        mark = self._recent[-MARK_BYTES:]
        if self._is_compressed():  # it is no longer written to
            return True
        return read_at(self._file, self._file.tell() - len(mark), len(mark)) == mark

    def _resume(self, place: Place) -> None:
        """Go on from a place, in whichever file now holds it; or else with the file that came next."""
        for path in self._live_then_rotated():
            with suppress(*UNREADABLE):
                opened = _opened_at(path, place)
                if opened is not None:
                    self.close()
                    self._file, self._recent = opened
                    return
        log.warning(
            f"The file that was being read as {self._path} is gone or was cut short, and no copy lies beside it. "
            "Any lines that it gained since then are lost."
        )
        self._open(self._next_after(place.began))
        self._has_passed_a_gap = True

    def _live_then_rotated(self) -> Iterator[Path]:
        """The rotated files are listed only after the live one has been tried, since it may be renamed meanwhile."""
        yield self._path
        yield from self._rotated()

    def _successor(self) -> Path | None:
        """The next file to read. Until the log's new file has begun, its program may still write to the old one."""
        assert self._file is not None
        try:
            live = self._path.stat()
        except FileNotFoundError:
            live = None
        if live and os.path.samestat(live, os.fstat(self._file.fileno())):
            return None
        following = self._next_after(self._beginning())
        has_live_begun = live is not None and live.st_size > 0
        if following == self._path and not has_live_begun:
            return None
        return following

    def _next_after(self, began: float) -> Path:
        """The oldest rotated file that began later than that, or else the log itself."""
        later_starts = {}
        current_naming = None
        for path in self._rotated():
            with suppress(*UNREADABLE), _opened(path) as file:
                head = file.read(PEEK_BYTES)
                if self._is_current(file):
                    current_naming = _naming(path)
                elif head:
                    start = self._start_of(head, file)
                    if start > began:
                        later_starts[path] = start
        rotated = [path for path in later_starts if _naming(path) == current_naming or not self._may_be_sibling(path)]
        return min(rotated, key=later_starts.__getitem__, default=self._path)

    def _may_be_sibling(self, path: Path) -> bool:
        """Whether a name, such as `app-2.log`, could be another instance's log.

        Such a file counts as rotated only if rotation has given the current file the same sort of name.
        """
        return any(
            path.name.startswith(base.stem)
            and not path.name.startswith(f"{base.name}.")
            and INSTANCE_NUMBER.match(path.name.removeprefix(base.stem))
            for base in (self._path, self._target)
        )

    def _is_current(self, file: IO[bytes]) -> bool:
        return self._file is not None and os.path.sameopenfile(file.fileno(), self._file.fileno())

    def _rotated(self) -> list[Path]:
        """The files whose names are the log's with a number or a date, the last written first.

        If a link has been pointed at a new file, the old name's own number or date may differ too.
        """
        live = self._path.resolve()
        modified_at = {}
        for base in {self._path, self._target, live}:
            prefix = base.stem if live == self._target else ""
            for path in base.parent.glob("*"):
                if path.name.startswith(prefix) and NUMBERING.sub("", path.name) == NUMBERING.sub("", base.name):
                    with suppress(OSError):
                        modified_at[path.resolve()] = path.stat().st_mtime
        modified_at.pop(live, None)
        return sorted(filter(Path.is_file, modified_at), key=modified_at.__getitem__, reverse=True)


def _naming(path: Path) -> str:
    """What the names that one rotation gives have in common: `app-#.log` for `app-2.log.gz`."""
    return re.sub(r"\d+", "#", path.stem if path.suffix in OPENERS else path.name)


def _opened(path: Path) -> IO[bytes]:
    """Open a log's file for reading, and decompress it if its suffix says so."""
    if path.suffix not in OPENERS:
        return open_shared(path)
    file: IO[bytes] = OPENERS[path.suffix](path, "rb")
    return file


def _opened_at(path: Path, place: Place) -> tuple[IO[bytes], bytes] | None:
    """The file at that place, and the bytes before it; or None if this is another file."""
    file = _opened(path)
    try:
        mark = _read_mark(file, place.offset)
        is_same = _holds_place(file, mark, place)
    except UNREADABLE:
        is_same = False
    if is_same and len(mark) == min(place.offset, MARK_BYTES):
        return file, mark
    file.close()
    return None


def _holds_place(file: IO[bytes], mark: bytes, place: Place) -> bool:
    """Whether a file, with this `mark` before the place's offset, is the one that the place lies in."""
    if place.digest:
        return _digest(mark) == place.digest
    return os.fstat(file.fileno()).st_ino == place.inode  # no bytes are known, so only the inode can tell


def _read_mark(file: IO[bytes], offset: int) -> bytes:
    """The `MARK_BYTES` before an offset, at which the file is left."""
    start = max(0, offset - MARK_BYTES)
    file.seek(start)
    return file.read(offset - start)


def _digest(mark: bytes) -> str:
    return hashlib.sha256(mark).hexdigest()[:32] if mark else ""
