"""Atomic writes and file locks. An output never overwrites an input, or a file that amiss did not write."""

import glob
import os
import secrets
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

from amiss.errors import AmissError, log

PathLike: TypeAlias = str | os.PathLike[str]

# Windows refuses to replace a file while a reader, or a virus scanner, has it open. That seldom lasts.
RENAME_RETRIES = 40 if sys.platform == "win32" else 0
RENAME_PAUSE = 0.05  # seconds between those retries
ABANDONED_AFTER = 1.0  # seconds. A younger temporary file may be just about to be locked, or renamed.


@dataclass(frozen=True)
class FileType:
    """A type of file that amiss writes. Such a file may replace only another of the same type."""

    noun: str  # for messages
    recognises: Callable[[Path], bool]
    private: bool = False  # readable by its owner alone; otherwise it keeps the permissions of the file it replaces


def check_destination(path: PathLike, file_type: FileType, in_use: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot be written, is one of the files `in_use`, or holds anything but this type of file.

    `replacing` always checks. Call this as well before long work, and to name that work's inputs.
    """
    check_writable(path)
    target = Path(path).expanduser()
    if _is_stream(target):  # it holds nothing to lose
        return
    if any(_is_same_file(target, Path(other).expanduser()) for other in in_use):
        raise AmissError(f"{path} would be overwritten, and this call also uses it; choose another name")
    has_content = target.exists() and target.stat().st_size > 0
    if has_content and not (os.access(target, os.R_OK) and file_type.recognises(target)):
        raise AmissError(
            f"{path} is there already, and is no {file_type.noun} of amiss; choose another name, or delete it first"
        )


@contextmanager
def replacing(path: PathLike, file_type: FileType, keep_as: PathLike | None = None) -> Iterator[BinaryIO]:
    """Yield a temporary file, which is renamed to `path` if the block succeeds. A pipe or device is written directly.

    With `keep_as`, the old file is copied there first. Neither path changes until both files are on disk.
    """
    check_destination(path, file_type)
    try:
        given = Path(path).expanduser()
        if _is_stream(given):
            with given.open("wb") as handle:
                yield handle
            return
        target = given.resolve()
        mode = _mode_for(target, file_type)
        with _temporary_file(target, mode) as (temporary, handle):
            if target.exists() and not file_type.private:
                with suppress(OSError):  # not every file system has permissions
                    temporary.chmod(mode)  # the umask has narrowed them
            yield handle
            handle.flush()
            os.fsync(handle.fileno())
            check_destination(path, file_type)  # another process may have created it meanwhile
            if keep_as is not None:
                with replacing(keep_as, file_type) as copy, target.open("rb") as old:
                    shutil.copyfileobj(old, copy)
            os.utime(temporary)
            handle.close()
            _rename(temporary, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AmissError(f"cannot write {path}: {error.strerror or error}; choose another place") from error


def _is_stream(path: Path) -> bool:
    """Whether a path that is no folder is a pipe or a device."""
    return path.exists() and not path.is_file()


def _mode_for(target: Path, file_type: FileType) -> int:
    """The permissions for the file that will take the target's place."""
    if file_type.private:
        return 0o600
    if target.exists():
        return target.stat().st_mode & 0o777
    return 0o666


def _rename(temporary: Path, target: Path) -> None:
    """Put the temporary file in the target's place, in one step."""
    for _ in range(RENAME_RETRIES):
        try:
            temporary.replace(target)
            return
        except PermissionError:
            time.sleep(RENAME_PAUSE)
    temporary.replace(target)


def _is_abandoned(temporary: Path) -> bool:
    """Whether a temporary file's writer is gone. Each is locked for as long as its writer lives."""
    from filelock import lock_descriptor

    with temporary.open("r+b") as handle:
        age = time.time() - temporary.stat().st_mtime
        return age > ABANDONED_AFTER and lock_descriptor(handle.fileno(), blocking=False)


@contextmanager
def _temporary_file(target: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """Create and lock a hidden file beside the target, and delete those that killed writers left."""
    from filelock import lock_descriptor

    prefix = f".{target.name[:100]}."
    for old in target.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.part"):
        with suppress(OSError):
            if _is_abandoned(old):
                old.unlink()  # only now that it is closed, as Windows requires
    temporary = target.with_name(f"{prefix}{secrets.token_hex(4)}.part")
    with unwinding_on_termination():
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as handle:
                with suppress(OSError):  # a file system without locks; then none ever counts as abandoned
                    lock_descriptor(handle.fileno())
                yield temporary, handle
        finally:
            temporary.unlink(missing_ok=True)


class _Terminated(BaseException):
    """Carries the number of a signal that would have ended the process at once."""


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run the block's `finally` clauses before they end the process.

    A program's own handlers are left alone.
    """

    def unwind(number: int, _: object) -> None:
        raise _Terminated(number)

    handled = []
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        available = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
        handled = [number for number in available if signal.getsignal(number) is signal.SIG_DFL]
    received = None
    try:
        for number in handled:
            signal.signal(number, unwind)
        yield
    except _Terminated as termination:
        received = termination.args[0]
        raise
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received in handled:
            signal.raise_signal(received)


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def check_writable(path: PathLike) -> None:
    """Refuse a path that is a folder, lies in no folder, or lacks write permission."""
    given = Path(path).expanduser()
    folder = given.resolve().parent
    if given.is_dir():
        raise AmissError(f"cannot write {path}: it is a folder; name a file")
    if _is_stream(given):
        return
    if not folder.is_dir():
        raise AmissError(f"cannot write {path}: there is no folder {folder}; make it, or choose another place")
    if not os.access(folder, os.W_OK) or (given.exists() and not os.access(given, os.W_OK)):
        raise AmissError(f"cannot write {path}: permission denied; choose another place")


@contextmanager
def locked(path: PathLike, holder: str, wait: bool = False) -> Iterator[None]:
    """Hold an exclusive lock on `path`, against processes and threads. The system releases it if this one is killed.

    If it is taken, wait or raise, as `wait` says. `holder` tells the user who probably has it.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(f"{Path(path).expanduser().resolve()}.lock", mode=0o600)
    try:
        lock.acquire(timeout=1)
    except Timeout as error:
        if not wait:
            raise AmissError(f"{path} is in use by {holder}") from error
        log.info(f"Waiting, since {path} is in use by {holder}.")
        lock.acquire()
    except OSError as error:
        raise AmissError(f"cannot lock {path}: {error.strerror}; choose another place") from error
    try:
        yield
    finally:
        with suppress(OSError):  # while it is held: a waiter notices, and makes a new one
            Path(lock.lock_file).unlink()
        lock.release()


def unreadable(path: PathLike, error: OSError) -> AmissError:
    """The error for a file that cannot be opened."""
    return AmissError(f"cannot read {path}: {error.strerror or error}; check the path")
