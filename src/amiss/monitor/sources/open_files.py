"""Read a file that another program is writing, in the same way on Linux, macOS and Windows."""

import os
import sys
from pathlib import Path
from typing import IO


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    """Read what the file holds at `offset` now, and leave its position as it was.

    This goes around the file object's buffer, which may still hold bytes that have since been overwritten.
    """
    descriptor = file.fileno()
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)


def open_shared(path: Path) -> IO[bytes]:
    """Open a file for reading, so that others can still rename or delete it.

    On Windows a plain `open` forbids both, which would make the log's own program fail to rotate it.
    """
    if sys.platform == "win32":
        import ctypes
        import msvcrt
        from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

        generic_read = 0x80000000
        share_read_write_delete = 0x7
        open_existing = 3

        create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        create_file.argtypes = [LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE]
        create_file.restype = HANDLE
        handle = create_file(str(path), generic_read, share_read_write_delete, None, open_existing, 0, None)
        if handle == HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT), "rb")
    return path.open("rb")
