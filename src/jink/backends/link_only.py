"""A Numba pipeline for functions that are only inlined into kernels, which skips their machine code.

By default Numba generates machine code at every level of a call tree, so an inlined function is compiled once
for each of its ancestors. Like `kernel_cache`, this module uses private names of Numba.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    """An LLVM module that callers link, and that is never added to the execution engine."""

    def _optimize_functions(self, module: Any) -> None:
        """Skip the passes over each function, which the passes over the module repeat."""
        module.data_layout = self._codegen._data_layout

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """The receiver of `set_env`, which would otherwise write to the missing machine code."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


class LinkOnlyCompiler(Compiler):
    """The `pipeline_class` of a function that has no Python wrapper and no C wrapper."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), "inline")
