"""Elementwise operations with which an equation is written once, for every backend.

A function that is decorated with `equation` and uses only arithmetic, comparisons, named tuples and these
operations runs in three ways: NumPy evaluates it on arrays, JAX traces it, and a Numba kernel inlines it, on
scalars or on SIMD vectors. This module imports neither Numba nor JAX; `jink.backends.jit` registers the
operations and the equations with Numba when it is imported.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

type Real = Any
"""A number, a SIMD vector in a kernel, or a NumPy or JAX array with one element for each environment."""
type Condition = Any
"""The result of comparing `Real`s. Combine conditions with `&` and `|`."""

_equations: list[Callable[..., Any]] = []
_compilers: list[Callable[[Callable[..., Any]], object]] = []


def equation[F: Callable[..., Any]](function: F) -> F:
    """Mark the pure `function` as callable from compiled kernels too, and return it unchanged."""
    _equations.append(function)
    for register in _compilers:
        register(function)
    return function


def add_compiler(register: Callable[[Callable[..., Any]], object]) -> None:
    """Call `register` with every equation, whether it is defined before or after this call."""
    _compilers.append(register)
    for function in list(_equations):
        register(function)


def get_namespace(*values: Any) -> Any:
    """Return `jax.numpy` if any of `values` is a JAX array or tracer, and `numpy` otherwise."""
    for value in values:
        if not isinstance(value, np.ndarray | np.generic | float | int):
            return value.__array_namespace__()
    return np


def uses_compiled_backend(xp: Any) -> bool:
    """Return whether arrays of the namespace `xp` are dispatched to the Numba kernels.

    The result is true if `xp` is NumPy and `jink.backends.jit` is already imported, so a policy never imports
    Numba by itself. The backends agree only to rounding error, but no evaluation or training run mixes them:
    its observations come from the compiled simulator, which is loaded before the first step. For that reason
    the result must not be cached; a policy may be loaded, and checked, before the simulator is.
    """
    return xp is np and "jink.backends.jit" in sys.modules


def where(condition: Condition, if_true: Real, if_false: Real) -> Real:
    """Select `if_true` or `if_false` element by element. Both are evaluated."""
    if isinstance(condition, bool):
        return if_true if condition else if_false
    xp = get_namespace(condition, if_true, if_false)
    if isinstance(if_true, float) and isinstance(if_false, float):
        if_true = xp.float32(if_true)  # NumPy would promote two Python floats to float64
    return xp.where(condition, if_true, if_false)


def _call_array_function(name: str, *values: Real) -> Real:
    result = getattr(get_namespace(*values), name)(*values)
    # A NumPy scalar would promote float32 array operands to float64; a Python float does not.
    return float(result) if isinstance(result, np.float64) else result


def sqrt(x: Real) -> Real:
    """Return the square root of `x`, which is NaN if `x` is negative."""
    with np.errstate(invalid="ignore"):
        return _call_array_function("sqrt", x)


def divide(dividend: Real, divisor: Real) -> Real:
    """Return `dividend / divisor`, which is infinite or NaN, without a warning, if `divisor` is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return _call_array_function("divide", dividend, divisor)


def floor(x: Real) -> Real:
    """Round `x` down to a whole number of the same type."""
    return _call_array_function("floor", x)


def exp(x: Real) -> Real:
    """Return the exponential of `x`. In a kernel, `exp` and the trigonometric functions take scalars only."""
    return _call_array_function("exp", x)


def tanh(x: Real) -> Real:
    """Return the hyperbolic tangent of `x`."""
    return _call_array_function("tanh", x)


def sin(angle_rad: Real) -> Real:
    """Return the sine of `angle_rad`."""
    return _call_array_function("sin", angle_rad)


def cos(angle_rad: Real) -> Real:
    """Return the cosine of `angle_rad`."""
    return _call_array_function("cos", angle_rad)


def tan(angle_rad: Real) -> Real:
    """Return the tangent of `angle_rad`."""
    return _call_array_function("tan", angle_rad)


def atan2(y: Real, x: Real) -> Real:
    """Return the angle of (`x`, `y`) in radians, from -π to π."""
    return _call_array_function("atan2", y, x)


def minimum(a: Real, b: Real) -> Real:
    """Return the minimum of `a` and `b`. Like Python's `min`, return `a` if either is NaN."""
    return where(b < a, b, a)


def maximum(a: Real, b: Real) -> Real:
    """Return the maximum of `a` and `b`. Like Python's `max`, return `a` if either is NaN."""
    return where(b > a, b, a)


def select_nearer(distance: Real, candidate: Real) -> Real:
    """Return the minimum of `distance`, which is 0 or more, and `candidate`, unless it is negative or NaN.

    On SIMD vectors this is one instruction, which counts -0.0 as negative.
    """
    return where((candidate >= 0.0) & (candidate < distance), candidate, distance)


def limit_below(x: Real, low: Real) -> Real:
    """Return the maximum of `x` and `low`, which is not NaN. In NumPy it is faster than `maximum`."""
    return _call_array_function("maximum", x, low)


def cumulative_max(values: Real) -> Real:
    """Return the running maximum along each row of `values`. It takes arrays only."""
    xp = get_namespace(values)
    if xp is np:
        return np.maximum.accumulate(values, axis=1)
    # jax2onnx cannot trace `accumulate`, so this is a parallel prefix scan.
    stride = 1
    while stride < values.shape[1]:
        maxima = xp.maximum(values[:, stride:], values[:, :-stride])
        values = xp.concatenate([values[:, :stride], maxima], axis=1)
        stride *= 2
    return values


def scatter_minima(cell_count: int, initial: float, indices: Real, values: Real) -> Real:
    """Return the minimum of `values` in each cell. It takes arrays only, so a kernel cannot call it.

    Args:
        cell_count: The number of cells in each row.
        initial: The upper limit of the result, which an empty cell holds.
        indices: [rows, n], int32: the cell of each value, from 0 to `cell_count` - 1.
        values: [rows, n], float32.

    Returns:
        [rows, cell_count].
    """
    xp = get_namespace(indices, values)
    row_count = len(indices)
    flat_indices = (indices + cell_count * np.arange(row_count, dtype=np.int32)[:, None]).ravel()
    minima = xp.full(row_count * cell_count, initial, xp.float32)
    if xp is np:
        np.minimum.at(minima, flat_indices, values.ravel())
    else:
        minima = minima.at[flat_indices].min(values.ravel(), mode="promise_in_bounds")
    return minima.reshape(row_count, cell_count)


@equation
def clip(x: Real, low: Real, high: Real) -> Real:
    """Limit `x` to the range from `low` to `high`. NaN stays NaN."""
    return minimum(maximum(x, low), high)
