"""Compilation with Numba: entry points, inlined functions and methods of named tuples.

Kernels allocate nothing and check no bounds: their Python callers own the arrays and validate them.
"""

import functools
import logging
import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.core.ccallback import CFunc
from numba.extending import overload, overload_method, register_jitable

from jink.backends import ops, simd
from jink.backends.kernel_cache import enable_disk_cache
from jink.backends.link_only import LinkOnlyCompiler

# Without Numba's runtime (NRT), passing a named tuple of arrays costs no reference counting.
_CALLBACK_OPTIONS = {"error_model": "numpy", "_nrt": False}
_OPTIONS = _CALLBACK_OPTIONS | {"nogil": True}
_INLINE_OPTIONS = _OPTIONS | {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": LinkOnlyCompiler,
}

_compiled_method_names: set[str] = set()


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an entry point, which is called from Python, releases the GIL and is cached on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    enable_disk_cache(dispatcher, function)
    return cast(F, dispatcher)


def compile_callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` to a C function with the Numba `signature`, which is cached on disk."""
    callback = CFunc(function, (signature.args, signature.return_type), locals={}, options=_CALLBACK_OPTIONS)
    enable_disk_cache(callback, function)
    callback.compile()
    return callback


def inline[F: Callable[..., Any]](function: F) -> F:
    """Inline `function` into each calling kernel. For a pure function, use `ops.equation` instead.

    Only compiled code may call the result: it has no Python wrapper, so a call from Python segfaults.
    """
    return cast(F, numba.njit(**_INLINE_OPTIONS)(function))


def inline_source[F: Callable[..., Any]](function: F) -> F:
    """Inline `function` before type inference. This is intended for a thin wrapper around a large callee.

    `inline` compiles `function` separately first, which would optimize the callee a second time.
    """
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def compile_methods(protocol: type) -> None:
    """Let kernels call the methods that `protocol` declares on any named tuple that defines them.

    The method is chosen at compile time by the tuple's class, and is inlined. This is how a kernel is
    composed of interchangeable parts: Numba cannot cache a kernel that takes a function as an argument.
    The tuple needs at least one field.
    """
    for name, member in vars(protocol).items():
        if callable(member) and not name.startswith("_") and name not in _compiled_method_names:
            _compiled_method_names.add(name)
            _compile_method(member)


def _compile_method(declaration: Callable[..., Any]) -> None:
    name = declaration.__name__

    @overload_method(types.BaseNamedTuple, name, jit_options=_INLINE_OPTIONS, strict=False)
    @functools.wraps(declaration)  # Numba reads the signature from `declaration`
    def get_implementation(named_tuple_type: Any, *_: Any) -> Any:
        return getattr(named_tuple_type.instance_class, name, None)


def implement_operation(operation: Callable[..., Any], implementation: Callable[..., Any]) -> None:
    """Inline `implementation` wherever a kernel calls the Python function `operation`."""
    overload(operation, jit_options=_INLINE_OPTIONS, strict=False)(lambda *_: implementation)


implement_operation(ops.sqrt, lambda x: math.sqrt(x))
implement_operation(ops.divide, lambda a, b: a / b)
implement_operation(ops.exp, lambda x: math.exp(x))
implement_operation(ops.tanh, lambda x: math.tanh(x))
implement_operation(ops.sin, lambda x: math.sin(x))
implement_operation(ops.cos, lambda x: math.cos(x))
implement_operation(ops.tan, lambda x: math.tan(x))
implement_operation(ops.atan2, lambda y, x: math.atan2(y, x))
implement_operation(ops.minimum, lambda a, b: min(a, b))
implement_operation(ops.limit_below, lambda x, low: max(x, low))
implement_operation(ops.maximum, lambda a, b: max(a, b))


@overload(ops.floor, jit_options=_INLINE_OPTIONS, strict=False)
def _implement_floor(value_type: Any) -> Any:
    if isinstance(value_type, types.Number):
        return lambda x: np.floor(x)  # `math.floor` of a scalar is an integer
    return lambda x: math.floor(x)


@overload(ops.where, jit_options=_INLINE_OPTIONS, strict=False)
def _implement_where(condition_type: Any, *_: Any) -> Any:
    if isinstance(condition_type, types.Boolean):
        return lambda condition, if_true, if_false: if_true if condition else if_false
    return lambda condition, if_true, if_false: simd.where(condition, if_true, if_false)


@overload(ops.select_nearer, jit_options=_INLINE_OPTIONS, strict=False)
def _implement_select_nearer(distance_type: Any, _: Any) -> Any:
    if isinstance(distance_type, types.Number):
        return ops.select_nearer
    return lambda distance, candidate: simd.find_unsigned_minimum(distance, candidate)


ops.add_compiler(lambda function: register_jitable(**_INLINE_OPTIONS)(function))


class _CompilationNotice(event.Listener):
    """Logs once why a first run is slow."""

    is_logged = False

    def on_start(self, compilation: Any) -> None:
        if not self.is_logged and compilation.data["dispatcher"].py_func.__module__.startswith("jink."):
            self.is_logged = True
            logging.getLogger("jink").warning("Compiling for this computer. Later runs skip this.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
