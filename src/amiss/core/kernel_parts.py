"""Compile the parts of a kernel only as far as LLVM's input.

numba optimises each function and turns it into machine code, and then does all of that again in each caller. A part
is only ever called from a kernel, so the kernel's own pass is enough.
"""

from typing import Any

from numba.core import codegen, compiler


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only linked into its callers."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _no_executable(library: Any, description: Any, environment: Any) -> object:
    """numba tells the versions of a function apart by their executables, which must be built in. None is called."""
    return object().__sizeof__


class PartCompiler(compiler.Compiler):  # type: ignore[misc]
    """A `pipeline_class` for numba."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library = _Unoptimised(context.codegen(), function.__qualname__)
        self.state.targetctx = context.subtarget(get_executable=_no_executable)
        return super().compile_extra(function)
