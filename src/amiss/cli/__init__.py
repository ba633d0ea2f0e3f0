"""The `amiss` command: arguments and terminal output, nothing else."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from amiss._utils import limits
from amiss.cli import terminal
from amiss.cli.arguments import parser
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
    module, name = given.handler.split(":")  # imported only now, so that --help is instant
    if name == "watch":  # Arrow's own allocator would keep 60 MB for the monitor's 4
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    command = getattr(_imported(f"amiss.cli.{module}"), name)
    if limits.free_memory() < HEADROOM:
        raise MemoryError
    return command(given) or 0


def _imported(name: str) -> ModuleType:
    """The libraries' objects last until the end, and searching them for garbage would take much of a short run."""
    if name not in sys.modules:
        gc.disable()
        import_module(name)
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)
    return sys.modules[name]
