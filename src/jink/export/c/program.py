"""The intermediate representation between a jaxpr and C: array values, and assignments of them.

A value is a constant, a view of a buffer, or an elementwise expression of other values. A view holds the
buffer index of each of its elements, so NumPy evaluates reshapes, slices and broadcasts at export time, and
they cost nothing at run time. An expression is evaluated only in the loop of the assignment that uses it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jink.core.arrays import Array

type Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat C array. With neither `name` nor `values` it is a temporary array in the workspace."""

    dtype: np.dtype[Any]
    size: int
    name: str | None = None
    """The C name of an input or an output."""
    values: Array | None = None
    """The content of a constant table."""


@dataclass(frozen=True, eq=False)
class Constant:
    """An array that is known at export time."""

    values: Array

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype


@dataclass(frozen=True, eq=False)
class View:
    """The array `buffer[indices]`."""

    buffer: Buffer
    indices: Array

    @property
    def shape(self) -> Shape:
        return self.indices.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype


@dataclass(frozen=True, eq=False)
class Expression:
    """A C expression, with `{0}`, `{1}`, ... for one element of each operand. All operands have one shape."""

    template: str
    operands: tuple[Value, ...]
    dtype: np.dtype[Any]

    @property
    def shape(self) -> Shape:
        return self.operands[0].shape


type Value = Constant | View | Expression


class Assignment(NamedTuple):
    """`target = source`, element by element in row-major order. `source` may read `target`."""

    target: View
    source: Value


def create_view(shape: Shape, dtype: Any, name: str | None = None, values: Array | None = None) -> View:
    """Return the row-major view of a new `Buffer`."""
    size = math.prod(shape)
    return View(Buffer(np.dtype(dtype), size, name, values), np.arange(size).reshape(shape))


def rearrange_elements[V: Value](value: V, rearrange: Callable[[Array], Any]) -> V:
    """Apply `rearrange`, a NumPy function that only selects, repeats and reorders elements, to `value`."""
    result: Any
    if isinstance(value, Constant):
        result = Constant(np.asarray(rearrange(value.values)))
    elif isinstance(value, View):
        result = View(value.buffer, np.asarray(rearrange(value.indices)))
    else:
        operands = tuple(rearrange_elements(operand, rearrange) for operand in value.operands)
        result = Expression(value.template, operands, value.dtype)
    return result


def iterate_nodes(value: Value) -> Iterator[Value]:
    """Yield `value` and, recursively, its operands."""
    yield value
    if isinstance(value, Expression):
        for operand in value.operands:
            yield from iterate_nodes(operand)


def list_buffers(value: Value) -> list[Buffer]:
    """Return the buffers that `value` reads."""
    return [node.buffer for node in iterate_nodes(value) if isinstance(node, View)]


@dataclass
class Program:
    """A sequence of assignments."""

    assignments: list[Assignment] = field(default_factory=list)

    def assign_value(self, target: View, source: Value) -> None:
        """Append the assignment of `source` to `target`, which have the same shape."""
        if target.indices.size:
            self.assignments.append(Assignment(target, source))

    def copy_value(self, value: Value) -> View:
        """Return a row-major copy of `value`: a constant table, or a new temporary array."""
        if isinstance(value, Constant):
            return create_view(value.shape, value.dtype, values=value.values.ravel())
        target = create_view(value.shape, value.dtype)
        self.assign_value(target, value)
        return target

    def evaluate_expression(self, value: Value) -> Value:
        """Store `value` if it is an expression, so that using it repeatedly does not recompute it."""
        return self.copy_value(value) if isinstance(value, Expression) else value

    def broadcast_value(self, value: Value, shape: Shape) -> Value:
        """Broadcast `value` to `shape`, by NumPy's rules."""
        if math.prod(shape) > math.prod(value.shape):
            value = self.evaluate_expression(value)
        return rearrange_elements(value, lambda array: np.broadcast_to(array, shape))

    def remove_dead_assignments(self) -> None:
        """Remove the assignments on which no named buffer depends."""
        live_buffers: set[Buffer] = set()
        live_assignments = []
        for target, source in reversed(self.assignments):
            if target.buffer.name or target.buffer in live_buffers:
                live_buffers.update(list_buffers(source))
                live_assignments.append(Assignment(target, source))
        self.assignments = live_assignments[::-1]
