"""Compile hot loops with numba, and say so the first time."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from amiss.errors import log

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk.

    The cache notices edits to a kernel's own file only: after editing a kernel that another file's
    kernels call, run `make clean`.
    """
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered, so that they use SIMD. NaN and infinity still work."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Function) -> Function:
    """A small part of a kernel, compiled into its callers: a call would count references to each array."""
    return _compile(function, fastmath=False, inline=True)


def _compile(function: Function, fastmath: bool | set[str], inline: bool = False) -> Function:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "forceinline": inline}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache folder can be written
        return cast(Function, numba.njit(**options)(function))


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("amiss."):
            self.announced = True
            log.info("Compiling for this machine. Only the first run waits for this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
