"""Lowers a jaxpr to a `Program`."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from jink.core.arrays import Array
from jink.export.c.operators import UnsupportedOperationError, get_operator_template
from jink.export.c.program import (
    Constant,
    Expression,
    Program,
    Shape,
    Value,
    View,
    create_view,
    iterate_nodes,
    rearrange_elements,
)

_MAX_EXPRESSION_NODES = 12  # a larger expression is stored, which bounds line length and register spills
_CALL_PRIMITIVES = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_INDEX_TYPE = np.dtype(np.int32)


def lower_jaxpr(program: Program, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    """Append the computation of `jaxpr` to `program`.

    Args:
        program: The program to extend.
        jaxpr: A closed jaxpr.
        arguments: The value of each input.

    Returns:
        The value of each output.

    Raises:
        UnsupportedOperationError: If a primitive has no C translation.
    """
    operands = [*jaxpr.outvars, *(operand for equation in jaxpr.eqns for operand in equation.invars)]
    use_counts = Counter(operand for operand in operands if not isinstance(operand, Literal))
    values: dict[Any, Value] = {}

    def read_value(operand: Any) -> Value:
        if isinstance(operand, Literal):
            array_type: Any = operand.aval
            return Constant(np.asarray(operand.val, array_type.dtype))
        return values[operand]

    def bind_values(variables: Sequence[Any], results: Sequence[Value]) -> None:
        for variable, value in zip(variables, results, strict=True):
            is_inlined = (
                use_counts[variable] <= 1 and len(list(iterate_nodes(value))) <= _MAX_EXPRESSION_NODES
            )
            values[variable] = value if is_inlined else program.evaluate_expression(value)

    constants = zip(jaxpr.constvars, jaxpr.consts, strict=True)
    bind_values(jaxpr.constvars, [Constant(np.asarray(array, key.aval.dtype)) for key, array in constants])
    bind_values(jaxpr.invars, arguments)
    for equation in jaxpr.eqns:
        bind_values(
            equation.outvars, _lower_equation(program, equation, list(map(read_value, equation.invars)))
        )
    return list(map(read_value, jaxpr.outvars))


def _lower_equation(program: Program, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    name = equation.primitive.name
    if name in _CALL_PRIMITIVES:
        return lower_jaxpr(program, next(jaxprs_in_params(equation.params)), operands)
    if name in ("split", "unstack"):
        return _lower_split(program, equation, *operands)
    if name in _RULES:
        return [_RULES[name](program, equation, *operands)]
    arrays = [operand.values for operand in operands if isinstance(operand, Constant)]
    if len(arrays) == len(operands):
        results = equation.primitive.bind(*arrays, **equation.params)
        return [
            Constant(np.asarray(x)) for x in (results if equation.primitive.multiple_results else [results])
        ]
    template = get_operator_template(name, operands[0].dtype, equation.params)
    output: Any = equation.outvars[0].aval
    broadcast_operands = tuple(program.broadcast_value(operand, output.shape) for operand in operands)
    return [Expression(template, broadcast_operands, output.dtype)]


def _get_output_shape(equation: JaxprEqn) -> Shape:
    output: Any = equation.outvars[0].aval
    return output.shape


def _apply_operator(name: str, left: Value, right: Value) -> Value:
    """Return the binary primitive `name` of two values that have the shape and the type of the result."""
    return Expression(get_operator_template(name, left.dtype, {}), (left, right), left.dtype)


def _fill_array(shape: Shape, value: Any, dtype: np.dtype[Any]) -> Constant:
    return Constant(np.broadcast_to(np.array(value, dtype), shape))


def _reshape_value[V: Value](value: V, shape: Shape) -> V:
    return rearrange_elements(value, lambda array: array.reshape(shape))


def _select_elements[V: Value](value: V, key: Any) -> V:
    return rearrange_elements(value, lambda array: array[key])


def _transpose_value(value: Value, permutation: Sequence[int] | None) -> Value:
    return value if permutation is None else rearrange_elements(value, lambda x: x.transpose(permutation))


def _lower_reshape(program: Program, equation: JaxprEqn, operand: Value) -> Value:
    permutation = equation.params["dimensions"] if equation.primitive.name == "reshape" else None
    return _reshape_value(_transpose_value(operand, permutation), _get_output_shape(equation))


def _lower_broadcast(program: Program, equation: JaxprEqn, operand: Value) -> Value:
    shape = _get_output_shape(equation)
    sizes = dict(zip(equation.params["broadcast_dimensions"], operand.shape, strict=True))
    expanded = _reshape_value(operand, tuple(sizes.get(axis, 1) for axis in range(len(shape))))
    return program.broadcast_value(expanded, shape)


def _lower_tile(program: Program, equation: JaxprEqn, operand: Value) -> Value:
    tile = partial(np.tile, reps=equation.params["reps"])
    return rearrange_elements(program.evaluate_expression(operand), tile)


def _lower_slice(program: Program, equation: JaxprEqn, operand: Value) -> Value:
    starts = equation.params["start_indices"]
    strides = equation.params["strides"] or [1] * len(starts)
    key = tuple(map(slice, starts, equation.params["limit_indices"], strides, strict=True))
    return _select_elements(operand, key)


def _lower_split(program: Program, equation: JaxprEqn, operand: Value) -> list[Value]:
    axis = equation.params["axis"]
    sizes = equation.params.get("sizes", [1] * len(equation.outvars))
    key_prefix = (slice(None),) * axis
    outputs: list[Any] = [variable.aval for variable in equation.outvars]
    return [
        _reshape_value(_select_elements(operand, (*key_prefix, slice(end - size, end))), output.shape)
        for size, end, output in zip(sizes, np.cumsum(sizes), outputs, strict=True)
    ]


def _lower_concatenation(program: Program, equation: JaxprEqn, *operands: Value) -> Value:
    if equation.primitive.name == "stack":
        axis = equation.params["axis"]
        operands = tuple(rearrange_elements(x, partial(np.expand_dims, axis=axis)) for x in operands)
    else:
        axis = equation.params["dimension"]
    arrays = [operand.values for operand in operands if isinstance(operand, Constant)]
    if len(arrays) == len(operands):
        return Constant(np.concatenate(arrays, axis))
    result = create_view(_get_output_shape(equation), operands[0].dtype)
    boundaries = np.cumsum([operand.shape[axis] for operand in operands[:-1]], dtype=int)
    for indices, operand in zip(np.split(result.indices, boundaries, axis), operands, strict=True):
        program.assign_value(View(result.buffer, indices), operand)
    return result


def _lower_pad(program: Program, equation: JaxprEqn, operand: Value, fill_value: Value) -> Value:
    padding = equation.params["padding_config"]
    if np.min(padding, initial=0) < 0:
        raise UnsupportedOperationError("negative padding")
    result = create_view(_get_output_shape(equation), operand.dtype)
    program.assign_value(result, program.broadcast_value(fill_value, result.shape))
    key = tuple(
        slice(low, size - high, interior + 1)
        for (low, high, interior), size in zip(padding, result.shape, strict=True)
    )
    program.assign_value(_select_elements(result, key), operand)
    return result


def _lower_conversion(program: Program, equation: JaxprEqn, operand: Value) -> Value:
    dtype = np.dtype(equation.params["new_dtype"])
    if dtype == operand.dtype:
        return operand
    if isinstance(operand, Constant):
        return Constant(operand.values.astype(dtype))
    template = get_operator_template("convert_element_type", operand.dtype, equation.params)
    return Expression(template, (operand,), dtype)


def _lower_integer_power(program: Program, equation: JaxprEqn, operand: Value) -> Value:
    exponent = equation.params.get("y", 2)  # `square` has no parameter
    one = _fill_array(operand.shape, 1, operand.dtype)
    factors = [program.evaluate_expression(operand)] * abs(exponent)
    power = reduce(partial(_apply_operator, "mul"), factors or [one])
    return _apply_operator("div", one, power) if exponent < 0 else power


def _reduce_axes(program: Program, operator: str, operand: Value, axes: Sequence[int]) -> View:
    """Reduce `axes` of `operand` with the binary primitive `operator`, from the first element to the last."""
    kept_axes = [axis for axis in range(len(operand.shape)) if axis not in axes]
    shape = tuple(operand.shape[axis] for axis in kept_axes)
    rows = _reshape_value(_transpose_value(operand, [*kept_axes, *axes]), (*shape, -1))
    result = create_view(shape, operand.dtype)
    program.assign_value(result, _select_elements(rows, (..., 0)))
    terms = _select_elements(rows, (..., slice(1, None)))
    accumulator = rearrange_elements(result, lambda array: np.broadcast_to(array[..., None], terms.shape))
    program.assign_value(accumulator, _apply_operator(operator, accumulator, terms))
    return result


def _lower_reduction(operator: str, program: Program, equation: JaxprEqn, operand: Value) -> Value:
    return _reduce_axes(program, operator, operand, equation.params["axes"])


def _lower_arg_reduction(operator: str, program: Program, equation: JaxprEqn, operand: Value) -> Value:
    """Return the first index of the extreme value, or of NaN, as NumPy does."""
    (axis,) = equation.params["axes"]
    if operand.dtype.kind == "b":
        operand = Expression("((int32_t){0})", (operand,), _INDEX_TYPE)
    operand = program.evaluate_expression(operand)
    extreme = rearrange_elements(
        _reduce_axes(program, operator, operand, [axis]),
        lambda array: np.broadcast_to(np.expand_dims(array, axis), operand.shape),
    )
    is_extreme = "({0} == {1} || {0} != {0})" if operand.dtype.kind == "f" else "({0} == {1})"
    indices = Constant(np.indices(operand.shape, np.int32)[axis])
    candidates = Expression(f"({is_extreme} ? {{2}} : INT32_MAX)", (operand, extreme, indices), _INDEX_TYPE)
    return _reduce_axes(program, "min", candidates, [axis])


def _lower_matrix_product(program: Program, equation: JaxprEqn, left: Value, right: Value) -> Value:
    if not left.dtype == right.dtype == np.float32:
        raise UnsupportedOperationError(f"a matrix product of {left.dtype} and {right.dtype}")
    (left_axes, right_axes), (left_batch_axes, right_batch_axes) = equation.params["dimension_numbers"]
    length = math.prod(left.shape[axis] for axis in left_axes)
    batch_size = math.prod(left.shape[axis] for axis in left_batch_axes)

    def make_row_starts(operand: Value, batch_axes: Sequence[int], summed_axes: Sequence[int]) -> View:
        """Return [batch, rows]: the first element of each contiguous vector along `summed_axes`."""
        row_axes = [axis for axis in range(len(operand.shape)) if axis not in (*batch_axes, *summed_axes)]
        permuted = _transpose_value(operand, [*batch_axes, *row_axes, *summed_axes])
        rows = _reshape_value(permuted, (batch_size, -1, length))
        if not (isinstance(rows, View) and (np.diff(rows.indices) == 1).all()):
            rows = program.copy_value(rows)
        return _select_elements(rows, (..., 0))

    left_starts = _select_elements(make_row_starts(left, left_batch_axes, left_axes), np.s_[:, :, None])
    right_starts = _select_elements(make_row_starts(right, right_batch_axes, right_axes), np.s_[:, None])
    shape = np.broadcast_shapes(left_starts.shape, right_starts.shape)
    starts = (program.broadcast_value(left_starts, shape), program.broadcast_value(right_starts, shape))
    products = Expression(f"compute_dot_product(&{{0}}, &{{1}}, {length})", starts, left.dtype)
    return _reshape_value(products, _get_output_shape(equation))


def _read_windows(
    program: Program, operand: Value, coordinates: list[Array], starts: dict[int, Value], sizes: Shape
) -> Value:
    """Return `operand[coordinates + starts]`, with each start clamped so that its window is in bounds.

    NumPy raises an error for an index that is out of bounds, so the clamp does not change a policy's result.

    Args:
        program: The program to extend.
        operand: The array to read.
        coordinates: For each axis of `operand`, the index within the window, in the shape of the result.
        starts: The first index of the window along some axes, in the shape of the result.
        sizes: The shape of a window.
    """
    max_starts = np.subtract(operand.shape, sizes)
    dynamic_starts = {}
    for axis, start in starts.items():
        if isinstance(start, Constant):
            coordinates[axis] = coordinates[axis] + start.values.clip(0, max_starts[axis])
        else:
            dynamic_starts[axis] = start
    if not dynamic_starts:
        return _select_elements(program.evaluate_expression(operand), tuple(coordinates))
    result: Value = _select_elements(program.copy_value(operand), tuple(coordinates))
    offsets = [
        f"{math.prod(operand.shape[axis + 1 :])} * "
        f"select_int_max(0, select_int_min({{{index}}}, {max_starts[axis]}))"
        for index, axis in enumerate(dynamic_starts, start=1)
    ]
    return Expression(f"(&{{0}})[{' + '.join(offsets)}]", (result, *dynamic_starts.values()), operand.dtype)


def _lower_gather(program: Program, equation: JaxprEqn, operand: Value, indices: Value) -> Value:
    numbers = equation.params["dimension_numbers"]
    shape = _get_output_shape(equation)
    grid = np.indices(shape)
    batch_grid = [grid[axis] for axis in range(len(shape)) if axis not in numbers.offset_dims]
    removed_axes = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    window_axes = [axis for axis in range(len(operand.shape)) if axis not in removed_axes]
    coordinates = [np.zeros(shape, int) for _ in operand.shape]
    for axis, output_axis in zip(window_axes, numbers.offset_dims, strict=True):
        coordinates[axis] = grid[output_axis]
    for axis, batch_axis in zip(
        numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True
    ):
        coordinates[axis] = batch_grid[batch_axis]
    indices = program.evaluate_expression(indices)
    starts = {
        axis: _select_elements(indices, (*batch_grid, np.full(shape, component)))
        for component, axis in enumerate(numbers.start_index_map)
    }
    return _read_windows(program, operand, coordinates, starts, equation.params["slice_sizes"])


def _lower_dynamic_slice(program: Program, equation: JaxprEqn, operand: Value, *indices: Value) -> Value:
    shape = _get_output_shape(equation)
    starts = {axis: program.broadcast_value(index, shape) for axis, index in enumerate(indices)}
    return _read_windows(program, operand, list(np.indices(shape)), starts, shape)


def _lower_scatter_minimum(
    program: Program, equation: JaxprEqn, operand: Value, indices: Value, updates: Value
) -> Value:
    is_supported = len(operand.shape) == 1 and indices.shape == (*updates.shape, 1)
    if not is_supported or operand.dtype != np.float32 or indices.dtype != _INDEX_TYPE:
        raise UnsupportedOperationError("a scatter other than of single elements into a float32 vector")
    result = create_view(operand.shape, operand.dtype)
    program.assign_value(result, operand)
    arrays = (result, program.copy_value(indices), program.copy_value(updates))
    starts = tuple(rearrange_elements(array, lambda elements: elements.ravel()[:1]) for array in arrays)
    template = f"scatter_minima(&{{0}}, {operand.shape[0]}, &{{1}}, &{{2}}, {math.prod(updates.shape)})"
    program.assign_value(starts[0], Expression(template, starts, operand.dtype))
    return result


_RULES: dict[str, Callable[..., Value]] = {
    "argmax": partial(_lower_arg_reduction, "max"),
    "argmin": partial(_lower_arg_reduction, "min"),
    "broadcast_in_dim": _lower_broadcast,
    "concatenate": _lower_concatenation,
    "convert_element_type": _lower_conversion,
    "copy": _lower_reshape,
    "dot_general": _lower_matrix_product,
    "dynamic_slice": _lower_dynamic_slice,
    "gather": _lower_gather,
    "integer_pow": _lower_integer_power,
    "pad": _lower_pad,
    "reduce_and": partial(_lower_reduction, "and"),
    "reduce_max": partial(_lower_reduction, "max"),
    "reduce_min": partial(_lower_reduction, "min"),
    "reduce_or": partial(_lower_reduction, "or"),
    "reduce_prod": partial(_lower_reduction, "mul"),
    "reduce_sum": partial(_lower_reduction, "add"),
    "reshape": _lower_reshape,
    "rev": lambda _, equation, x: rearrange_elements(x, partial(np.flip, axis=equation.params["dimensions"])),
    "scatter-min": _lower_scatter_minimum,
    "slice": _lower_slice,
    "square": _lower_integer_power,
    "squeeze": _lower_reshape,
    "stack": _lower_concatenation,
    "stop_gradient": _lower_reshape,
    "tile": _lower_tile,
    "transpose": lambda _, equation, x: _transpose_value(x, equation.params["permutation"]),
}
