"""Spread independent tasks over the cores, in threads: kernels and NumPy release Python's lock."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

Task = TypeVar("Task")
Done = TypeVar("Done")

MIN_VALUES = 20_000  # in a task. A smaller one spends its time in Python, where threads only wait for each other.
_cores_are_taken = threading.Lock()


def threads() -> int:
    """One for each core that this process may use, unless `OMP_NUM_THREADS` asks for fewer, as Dask and joblib do."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


def each(work: Callable[[Task], Done], tasks: Sequence[Task], values: float) -> Iterator[Done]:
    """`map`, for tasks that handle so many `values` in all. Only the outermost such loop is spread.

    Results come in order, and each task does what it would do alone, so nothing depends on the number of threads.
    """
    count = min(len(tasks), threads()) if values >= MIN_VALUES * len(tasks) else 1
    if count < 2 or not _cores_are_taken.acquire(blocking=False):
        yield from map(work, tasks)
        return
    pool = ThreadPoolExecutor(count, "amiss")
    try:
        with one_blas_thread():
            yield from pool.map(work, tasks)
    finally:
        pool.shutdown(cancel_futures=True)
        _cores_are_taken.release()


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS's own threads would compete with these, and they change the rounding of long sums."""
    return _libraries().limit(limits=1)  # type: ignore[no-any-return]


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
