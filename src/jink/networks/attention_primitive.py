"""The compiled attention pooling as a differentiable JAX function, for the CPU."""

from functools import cache
from typing import Any

import jax
import numpy as np

from jink.backends.simd import SIMD_WIDTH
from jink.backends.xla_ffi import get_argument, get_result, handle_metadata_query, register_handler
from jink.core.arrays import Tensor
from jink.networks.attention import HEAD_COUNT, POOLED_SIZE, UNIT_COUNT
from jink.networks.attention_kernels import check_pooling_shapes, compute_pooled, compute_pooling_gradients


def _handle_pooling_call(frame: int) -> int:
    if not handle_metadata_query(frame):
        compute_pooled(
            get_argument(frame, 0), get_argument(frame, 1), get_argument(frame, 2), get_result(frame, 0)
        )
    return 0


def _handle_pooling_gradient_call(frame: int) -> int:
    if not handle_metadata_query(frame):
        compute_pooling_gradients(
            features=get_argument(frame, 0),
            queries=get_argument(frame, 1),
            weights=get_argument(frame, 2),
            pooled_gradients=get_argument(frame, 3),
            query_gradients=get_result(frame, 0),
            sums=get_result(frame, 1),
        )
    return 0


_get_target_name = cache(register_handler)


def _call_handler(handler: Any, arguments: tuple[Tensor, ...], *result_shapes: tuple[int, ...]) -> Any:
    result_types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in result_shapes]
    return jax.ffi.ffi_call(_get_target_name(handler), result_types)(*arguments)


@jax.custom_vjp
def apply_compiled_pooling(features: Tensor, queries: Tensor, shared_weights: Tensor) -> Tensor:
    """Return `attention.pool_directions` for float32 JAX arrays. `features` get no gradients."""
    check_pooling_shapes(features, queries, shared_weights)
    pooled_shape = (len(features), HEAD_COUNT * POOLED_SIZE)
    (pooled,) = _call_handler(_handle_pooling_call, (features, queries, shared_weights), pooled_shape)
    return pooled


def _run_forward_pass(*arguments: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    return apply_compiled_pooling(*arguments), arguments


def _run_backward_pass(arguments: tuple[Tensor, ...], pooled_gradients: Tensor) -> tuple[Any, ...]:
    _, queries, shared_weights = arguments
    sums_shape = (len(shared_weights), UNIT_COUNT * SIMD_WIDTH)
    query_gradients, sums = _call_handler(
        _handle_pooling_gradient_call, (*arguments, pooled_gradients), queries.shape, sums_shape
    )
    return None, query_gradients, sums.reshape(-1, UNIT_COUNT, SIMD_WIDTH).sum(axis=2)


apply_compiled_pooling.defvjp(_run_forward_pass, _run_backward_pass)
