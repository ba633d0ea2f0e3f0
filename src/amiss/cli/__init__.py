"""The `amiss` command: arguments and terminal output, nothing else."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

from amiss.cli import terminal
from amiss.cli.arguments import parser
from amiss.core import limits
from amiss.errors import AmissError

HEADROOM = 2**27  # bytes: with less, OpenBLAS spins or exits 1 instead of raising


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    try:
        with terminal.notices():
            return run(arguments)
    except AmissError as error:
        terminal.note(f"amiss: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `amiss check -o - | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError:
        terminal.note("amiss: out of memory; give less data at a time, or run it where there is more memory")
        return 2
    except OSError as error:  # as when standard output is a full disk
        terminal.note(f"amiss: {error}")
        return 2
    except Exception:  # noqa: BLE001, since Python's own status would be 1, which means "amiss"
        traceback.print_exc()
        return 3


def run(arguments: Sequence[str] | None) -> int:
    given = parser().parse_args(arguments)
    if given.command == "watch":  # Arrow's own allocator would keep 60 MB for the monitor's 4
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    with _without_garbage_collection():
        command = getattr(_module_of(given.module), given.command)
    if limits.free_memory() < HEADROOM:
        raise MemoryError
    return command(given) or 0


def _module_of(name: str) -> ModuleType:
    """Of a command. It is imported only after the arguments are read, so that --help is instant."""
    if name == "demo":
        from amiss.cli import demo

        return demo
    if name == "watching":
        from amiss.cli import watching

        return watching
    from amiss.cli import commands

    return commands


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The libraries' objects last until the end, and searching them for garbage would take much of a short run."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
            atexit.register(gc.freeze)
        gc.enable()
