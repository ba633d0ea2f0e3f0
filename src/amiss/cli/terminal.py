"""Put text on the terminal. Results go to standard output; progress and notices to standard error."""

import logging
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from amiss.core import progress
from amiss.core.formatting import harmless
from amiss.errors import log

PATIENCE = 5.0  # seconds between lines of progress in a log
CLEAR_LINE = "\r\x1b[K"

_status = ""  # the line that is kept at the foot of the terminal


def say(line: str = "", file: TextIO | None = None) -> None:
    """Print a line, by default on standard output. Control codes, and what the stream cannot encode, are escaped."""
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    if _status:
        print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
    file.write(harmless(line).encode(encoding, "backslashreplace").decode(encoding) + "\n")
    file.flush()
    if _status:
        set_status(_status)


def set_status(line: str) -> None:
    """Keep a line at the foot of the terminal, below all that is said."""
    global _status
    if line or _status:
        width = shutil.get_terminal_size().columns - 1  # a full line would wrap
        print(CLEAR_LINE + harmless(line)[:width], end="", file=sys.stderr, flush=True)
    _status = line


def note(line: str) -> None:
    """Print a line on standard error."""
    say(line, sys.stderr)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Line up cells, by their width on the screen. The last column runs on."""
    from rich.cells import cell_len

    cells = [[harmless(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def notices() -> Iterator[None]:
    """Show what the library has to say."""
    handler = _Notices()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def working() -> Iterator[None]:
    """Show the progress of long work: a spinner on a terminal, and now and then a line in a log."""
    display = _spinner() if sys.stderr.isatty() else _lines()
    with display as tell:
        token = progress.listener.set(tell)
        try:
            yield
        finally:
            progress.listener.reset(token)


@contextmanager
def _spinner() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a listener that shows each step beside a spinner."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    parts = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("Reading", total=None)
        yield lambda *step: display.update(task, description=_step(*step))


@contextmanager
def _lines() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a listener that prints a step only after `PATIENCE` seconds of silence."""
    last = time.monotonic()

    def tell(doing: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > PATIENCE:
            last = time.monotonic()
            note(_step(doing, done, total))

    yield tell


def _step(doing: str, done: int, total: int) -> str:
    return f"{doing}, {done + 1:,} of {total:,}" if total > 1 else doing
