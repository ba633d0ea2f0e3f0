"""Compile hot loops with numba, and say so the first time."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from amiss.core import kernel_cache
from amiss.core.kernel_parts import PartCompiler
from amiss.errors import log

Function = TypeVar("Function", bound=Callable[..., Any])

# The fast-math flags that let LLVM reorder sums. Those that assume no NaN or infinity are left out.
REORDERED = {"reassoc", "contract", "nsz"}
# numba's options for a part of a kernel. As in NumPy, a division by 0 gives infinity or NaN, and raises nothing.
_PART = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": PartCompiler}
_INLINED = _PART | {"_nrt": False, "forceinline": True}  # `_nrt` is numba's counting of references.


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
    return cast(Function, register_jitable(fastmath=False, **_INLINED)(function))


def vector_inlined(function: Function) -> Function:
    """Like `inlined`, but sums may be reordered, as in a `vector_kernel`."""
    return cast(Function, register_jitable(fastmath=REORDERED, **_INLINED)(function))


def allocating(function: Function) -> Function:
    """A part of a kernel that does make arrays."""
    return cast(Function, register_jitable(fastmath=False, **_PART)(function))


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # machine code overflows and divides by zero without a warning
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True, "fastmath": fastmath}
    dispatcher = numba.njit(**options)(function)
    kernel_cache.attach(dispatcher)
    return cast(Function, dispatcher)


class _Compilation(event.Listener):  # type: ignore[misc]
    """Announces the first kernel that is compiled, and pauses the garbage collector during each.

    The compiler makes millions of objects that last until it is done, so searching them finds nothing.
    """

    is_announced = False
    pausing: Any = None  # the kernel for which the collector is paused

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if not dispatcher.py_func.__module__.startswith("amiss."):
            return
        if not self.is_announced:
            self.is_announced = True
            log.info("Compiling for this machine. Only the first run waits for this.")
        if gc.isenabled():
            gc.disable()
            self.pausing = dispatcher

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self.pausing:
            self.pausing = None
            gc.enable()


event.register("numba:compile", _Compilation())
