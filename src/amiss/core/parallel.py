"""Spread independent tasks over the cores, in threads: kernels and NumPy release Python's lock."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from amiss.core.progress import steps

Task = TypeVar("Task")
Done = TypeVar("Done")

MIN_VALUES = 20_000  # A task with fewer values spends its time in Python, where threads only wait for each other.
_cores_are_taken = threading.Lock()  # held by the one loop that is spread
_limits: list[Any] = []  # the limit on BLAS's threads, once for each call of `one_blas_thread` in progress
_limit_lock = threading.Lock()
_stop = ContextVar[threading.Event | None]("stop", default=None)  # of the loop that this thread works for


def threads() -> int:
    """One for each core that this process may use, unless `OMP_NUM_THREADS` asks for fewer, as Dask and joblib do."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


def each(work: Callable[[Task], Done], tasks: Sequence[Task], values: float, doing: str = "") -> list[Done]:
    """`map`, for tasks that handle so many `values` in all. Only the outermost such loop is spread.

    Each task does what it would do alone, so nothing depends on the number of threads. `doing` is told as progress.
    """
    is_worth_threads = values >= MIN_VALUES * len(tasks)
    count = min(len(tasks), threads()) if is_worth_threads else 1
    if count < 2 or not _cores_are_taken.acquire(blocking=False):
        return [_unless_stopped(work, task) for task in _with_progress(tasks, doing)]
    stop = threading.Event()
    try:
        with one_blas_thread(), ThreadPoolExecutor(count, "amiss", initializer=_stop.set, initargs=(stop,)) as pool:
            try:
                futures = [pool.submit(_unless_stopped, work, task) for task in tasks]
                return [future.result() for future in _with_progress(futures, doing)]
            finally:
                stop.set()  # after an error or Ctrl-C, the other threads leave at their next inner task
    finally:
        _cores_are_taken.release()


def _with_progress(tasks: Sequence[Task], doing: str) -> Iterable[Task]:
    return steps(tasks, doing) if doing else tasks


def _unless_stopped(work: Callable[[Task], Done], task: Task) -> Done:
    """Do a task, unless the loop that this thread works for has ended."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise CancelledError
    return work(task)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. Its own would compete with these, and they change the rounding of long sums.

    The limit is the whole process's, so of calls that overlap, the first sets it and the last lifts it.
    """
    with _limit_lock:
        _limits.append(_limits[0] if _limits else _libraries().limit(limits=1))
    try:
        yield
    finally:
        with _limit_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@cache
def _libraries() -> Any:
    """The controller of the loaded BLAS libraries. Finding those is slow, so it is done once."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
