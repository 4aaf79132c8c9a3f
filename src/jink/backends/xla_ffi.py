"""Lets a JAX program on the CPU call a Numba function, through XLA's foreign function interface (FFI).

A handler receives the address of an `XLA_FFI_CallFrame`. The offsets below are those of the C structures in
XLA's `ffi/api/c_api.h`, in 64-bit words. XLA only ever appends fields to them.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from jink.backends.jit import compile_callback, inline, inline_source
from jink.core.arrays import Floats

_FRAME_EXTENSION = 1
_FRAME_API = 2
_FRAME_ARGUMENTS = 9
_FRAME_RESULTS = 14
_BUFFER_DATA = 3
_BUFFER_SHAPE = 5
_EXTENSION_TYPE = 1
_EXTENSION_METADATA = 3
_API_VERSION = 4
_METADATA_VERSION = 3  # the major version in the low half of the word, and the minor version in the high half
_METADATA_TRAITS = 4
_METADATA_STATE_TYPE = 5

_FLOAT_BYTES = 4
_METADATA_EXTENSION_TYPE = 1
_MINOR_VERSION_MASK = -1 << 32


def register_handler(function: Callable[[int], int]) -> str:
    """Compile `function` and register it with XLA.

    Args:
        function: Maps the address of a call frame to 0. It must first call `handle_metadata_query`, and
            return at once if the result is true.

    Returns:
        The target name for `jax.ffi.ffi_call`.
    """
    callback = compile_callback(function, types.int64(types.int64))
    _callbacks.append(callback)
    name = f"jink{function.__name__}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(callback.ctypes), platform="cpu")
    return name


_callbacks: list[Any] = []  # XLA holds only the addresses of their code


@intrinsic
def _view_words(_: Any, address: Any) -> Any:
    """Return `address` as a pointer to 64-bit words."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), generate_code


@intrinsic
def _view_matrix(_: Any, address: Any, shape: Any) -> Any:
    """Return the float32 matrix of `shape` at `address`. `numba.carray` would need Numba's runtime."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix = context.make_array(signature.return_type)(context, builder)
        row_count, column_count = cgutils.unpack_tuple(builder, values[1])
        item_size = context.get_constant(types.intp, _FLOAT_BYTES)
        context.populate_array(
            matrix,
            data=builder.inttoptr(values[0], matrix.data.type),
            shape=[row_count, column_count],
            strides=[builder.mul(column_count, item_size), item_size],
            itemsize=item_size,
            meminfo=None,
        )
        return matrix._getvalue()

    return types.float32[:, ::1](types.int64, types.UniTuple(types.int64, 2)), generate_code


@inline
def handle_metadata_query(frame: int) -> bool:
    """Return whether `frame` only asks for the handler's metadata and, if so, write them."""
    extension = _view_words(frame)[_FRAME_EXTENSION]
    if not extension or np.int32(_view_words(extension)[_EXTENSION_TYPE]) != _METADATA_EXTENSION_TYPE:
        return False
    metadata = _view_words(_view_words(extension)[_EXTENSION_METADATA])
    # The offsets hold for every minor version of major version 0, so claim the minor version of the caller.
    api = _view_words(_view_words(frame)[_FRAME_API])
    metadata[_METADATA_VERSION] = api[_API_VERSION] & _MINOR_VERSION_MASK
    metadata[_METADATA_TRAITS] = 0
    metadata[_METADATA_STATE_TYPE] = 0
    return True


@inline
def _locate_matrix(frame: int, list_offset: int, index: int) -> tuple[int, tuple[int, int]]:
    """Return the address and the shape of the buffer `index` in the list at `list_offset` of `frame`."""
    buffer = _view_words(_view_words(_view_words(frame)[list_offset])[index])
    shape = _view_words(buffer[_BUFFER_SHAPE])
    return buffer[_BUFFER_DATA], (shape[0], shape[1])


@inline_source
def get_argument(frame: int, index: int) -> Floats:
    """Return the argument `index` of `frame`, which must be a float32 matrix."""
    address, shape = _locate_matrix(frame, _FRAME_ARGUMENTS, index)
    return _view_matrix(address, shape)


@inline_source
def get_result(frame: int, index: int) -> Floats:
    """Return the buffer for the result `index` of `frame`, which must be a float32 matrix."""
    address, shape = _locate_matrix(frame, _FRAME_RESULTS, index)
    return _view_matrix(address, shape)
