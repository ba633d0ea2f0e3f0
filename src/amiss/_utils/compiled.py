"""Compile hot loops with numba, and say so the first time."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from amiss._utils import kernel_cache
from amiss.errors import log

Function = TypeVar("Function", bound=Callable[..., Any])

REORDERED = {"reassoc", "contract", "nsz"}
_PART = {"error_model": "numpy", "_nrt": False, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk until any of the package changes."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered, so that they use SIMD. NaN and infinity still work."""
    return _compile(function, fastmath=REORDERED)


def inlined(function: Function) -> Function:
    """A part of a kernel, compiled into its callers. Called from Python, it is only interpreted.

    It may make no array. It then counts no references to arrays, which can cost more than its own work.
    """
    return cast(Function, register_jitable(fastmath=False, **_PART)(function))


def vector_inlined(function: Function) -> Function:
    """Like `inlined`, but sums may be reordered, as in a `vector_kernel`."""
    return cast(Function, register_jitable(fastmath=REORDERED, **_PART)(function))


def allocating(function: Function) -> Function:
    """A part of a kernel that does make arrays."""
    return cast(Function, register_jitable(fastmath=False, error_model="numpy")(function))


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # machine code overflows and divides by zero without a warning
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True, "fastmath": fastmath}
    dispatcher = numba.njit(**options)(function)
    kernel_cache.attach(dispatcher)
    return cast(Function, dispatcher)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("amiss."):
            self.announced = True
            log.info("Compiling for this machine. Only the first run waits for this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
