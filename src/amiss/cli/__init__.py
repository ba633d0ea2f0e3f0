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

# Exit statuses. 0 is success, and 1 means that the input is amiss.
WRONG_INPUT = 2
INTERNAL_ERROR = 3
INTERRUPTED = 130  # as a shell reports SIGINT
BROKEN_PIPE = 141  # and SIGPIPE


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    try:
        with terminal.notices():
            return run(arguments)
    except AmissError as error:
        terminal.note(f"amiss: {error}")
        return WRONG_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as in `amiss check -o - | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except MemoryError:
        terminal.note("amiss: out of memory; give less data at a time, or run it where there is more memory")
        return WRONG_INPUT
    except OSError as error:  # as when standard output is a full disk
        terminal.note(f"amiss: {error}")
        return WRONG_INPUT
    except Exception:  # noqa: BLE001, since Python's own status would be 1, which means "amiss"
        traceback.print_exc()
        return INTERNAL_ERROR


def run(arguments: Sequence[str] | None) -> int:
    """Parse the arguments, and call the function that has the command's name. Errors are left to `main`."""
    args = parser().parse_args(arguments)
    if args.command == "watch":  # Arrow's own allocator would keep 60 MB for the monitor's 4
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    with _without_garbage_collection():
        command = getattr(_module_of(args.module), args.command)
    if limits.free_memory() < HEADROOM:
        raise MemoryError
    return command(args) or 0


def _module_of(name: str) -> ModuleType:
    """Import a command's module. That waits until the arguments are read, so that --help is instant."""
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
    """Pause the collector during imports, and exempt their objects from it afterwards.

    The libraries' objects last until the end, and searching them for garbage would take much of a short run.
    """
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
            atexit.register(gc.freeze)
        gc.enable()
