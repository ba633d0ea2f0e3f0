"""What every benchmark needs: one thread, steady timings, peak memory and a table."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from threadpoolctl import threadpool_limits

# A process inherits the peak of the one that started it, so a small interpreter does the starting.
_REPORT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def one_thread() -> None:
    """Limit amiss, BLAS and OpenMP to one thread, here and in child processes."""
    for index in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{index}_NUM_THREADS"] = "1"
    threadpool_limits(1)


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The least processor time that `work()` takes, in seconds, with any child process that it waits for.

    Unlike the wall clock, this leaves out turns given to other programs (and waits for the disk).
    Taking the least leaves out compilation and cold caches.
    """
    return min(_processor_time(work) for _ in range(repeats))


def best_times(works: Sequence[Callable[[], object]], repeats: int = 5) -> list[float]:
    """`best_time` of each rival. They take turns, so that a busy spell slows them all alike."""
    rounds = [[_processor_time(work) for work in works] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def peak_memory(command: Sequence[str | os.PathLike[str]]) -> float:
    """Run `command`, and return its largest resident size in MB."""
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", _REPORT_PEAK, *command]))
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for cells in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def _processor_time(work: Callable[[], object]) -> float:
    start = _processor_clock()
    work()
    return _processor_clock() - start


def _processor_clock() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
