"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from amiss.errors import AmissError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, private: bool = False) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` once the block ends well.

    A private file is readable by its owner alone. Any other keeps the permissions of the file it replaces.
    """
    try:
        given = Path(path).expanduser()
        if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
            with given.open("wb") as handle:
                yield handle
            return
        target = given.resolve()
        draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
        mode = 0o600 if private else target.stat().st_mode & 0o777 if target.exists() else 0o666
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as handle:
                yield handle
                handle.flush()
                os.fsync(handle.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AmissError(f"cannot write {path}: {error.strerror or error}; choose another place") from error


def check_writable(path: PathLike) -> None:
    """Refuse a hopeless destination before the work that would fill it."""
    given = Path(path).expanduser()
    folder = given.resolve().parent
    if given.is_dir():
        raise AmissError(f"cannot write {path}: it is a folder; name a file")
    if given.exists() and not given.is_file():
        return
    if not folder.is_dir():
        raise AmissError(f"cannot write {path}: there is no folder {folder}; make it, or choose another place")
    if not os.access(folder, os.W_OK) or (given.exists() and not os.access(given, os.W_OK)):
        raise AmissError(f"cannot write {path}: permission denied; choose another place")


@contextmanager
def locked(path: PathLike, holder: str) -> Iterator[None]:
    """Keep other processes and threads from `path`. The system frees the lock of one that is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{Path(path).expanduser().resolve()}.lock", mode=0o600)
    try:
        lock.acquire(timeout=1)
    except Timeout as error:
        raise AmissError(f"{path} is in use by {holder}") from error
    except OSError as error:
        raise AmissError(f"cannot lock {path}: {error.strerror}; choose another place") from error
    try:
        yield
    finally:
        lock.release()


def unreadable(path: PathLike, error: OSError) -> AmissError:
    """The error for a file that cannot be opened."""
    return AmissError(f"cannot read {path}: {error.strerror or error}; check the path")
