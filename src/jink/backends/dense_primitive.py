"""The compiled dense layer as a differentiable JAX function, for the CPU."""

from functools import cache, partial
from typing import Any

import jax
import numpy as np

from jink.backends.activation import Activation
from jink.backends.dense_kernels import (
    Workspace,
    check_layer_shapes,
    compute_gradients,
    compute_outputs,
    get_workspace_shapes,
)
from jink.backends.jit import inline_source
from jink.backends.xla_ffi import get_argument, get_result, handle_metadata_query, register_handler
from jink.core.arrays import Tensor


@inline_source
def _get_workspace(frame: int) -> Workspace:
    return Workspace(get_result(frame, 0), get_result(frame, 1), get_result(frame, 2), get_result(frame, 3))


def _handle_forward_call(frame: int) -> int:
    if not handle_metadata_query(frame):
        compute_outputs(
            inputs=get_argument(frame, 0),
            matrix=get_argument(frame, 1),
            bias=get_argument(frame, 2),
            activation=int(get_argument(frame, 3)[0, 0]),
            outputs=get_result(frame, 4),
            workspace=_get_workspace(frame),
        )
    return 0


def _handle_backward_call(frame: int) -> int:
    if not handle_metadata_query(frame):
        compute_gradients(
            inputs=get_argument(frame, 0),
            matrix=get_argument(frame, 1),
            output_gradients=get_argument(frame, 2),
            activation=int(get_argument(frame, 3)[0, 0]),
            input_gradients=get_result(frame, 4),
            weight_gradients=get_result(frame, 5),
            workspace=_get_workspace(frame),
        )
    return 0


_get_target_name = cache(register_handler)


def _call_handler(
    handler: Any, arguments: tuple[Tensor, ...], activation: Activation, *result_shapes: tuple[int, ...]
) -> list[Tensor]:
    """Call `handler`, and return its results. XLA allocates the workspace as further results."""
    _, matrix, _ = arguments
    workspace_shapes = get_workspace_shapes(*matrix.shape)
    result_types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in (*workspace_shapes, *result_shapes)]
    call = jax.ffi.ffi_call(_get_target_name(handler), result_types)
    return list(call(*arguments, np.full((1, 1), activation, np.float32))[len(workspace_shapes) :])


@partial(jax.custom_vjp, nondiff_argnames=["activation"])
def _apply_layer(inputs: Tensor, matrix: Tensor, bias: Tensor, activation: Activation) -> Tensor:
    output_shape = (len(inputs), matrix.shape[1])
    (outputs,) = _call_handler(_handle_forward_call, (inputs, matrix, bias), activation, output_shape)
    return outputs


def _run_forward_pass(inputs: Any, matrix: Any, bias: Any, activation: Activation) -> tuple[Tensor, Any]:
    # The residuals must be a tree of arrays, so None marks inputs that need no gradients.
    residuals = (inputs.value, matrix.value, () if inputs.perturbed else None)
    return _apply_layer(inputs.value, matrix.value, bias.value, activation), residuals


def _run_backward_pass(activation: Activation, residuals: Any, output_gradients: Tensor) -> tuple[Any, ...]:
    inputs, matrix, gradient_marker = residuals
    input_count, output_count = matrix.shape
    needs_input_gradients = gradient_marker is not None
    input_gradients, weight_gradients = _call_handler(
        _handle_backward_call,
        (inputs, matrix, output_gradients),
        activation,
        (len(inputs) if needs_input_gradients else 0, input_count),
        (input_count + 1, output_count),
    )
    return input_gradients if needs_input_gradients else None, weight_gradients[:-1], weight_gradients[-1:]


_apply_layer.defvjp(_run_forward_pass, _run_backward_pass, symbolic_zeros=True)


def apply_compiled_dense(inputs: Tensor, matrix: Tensor, bias: Tensor, activation: Activation) -> Tensor:
    """Return activation(`inputs`) @ `matrix` + `bias` for JAX arrays, in float32.

    Args:
        inputs: [batch, inputs], with at least one row.
        matrix: [inputs, outputs].
        bias: [1, outputs].
        activation: The activation of `inputs`.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_layer_shapes(inputs, matrix, bias)
    return _apply_layer(*(array.astype(np.float32) for array in (inputs, matrix, bias)), activation)
