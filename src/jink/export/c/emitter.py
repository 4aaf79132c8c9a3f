"""Writes a `Program` as C: it allocates the workspace, and emits the constant tables and the loops."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jink.core.arrays import Array
from jink.export.c.operators import get_c_type
from jink.export.c.program import Assignment, Buffer, Constant, Program, Value, View, list_buffers

_INDENT = "    "
_LITERALS_PER_LINE = 8


class CFragments(NamedTuple):
    """The parts of the C files that depend on the program."""

    workspace_members: list[str]
    """The declarations of the temporary arrays, which `state->workspace` must have."""
    tables: list[str]
    """The definitions of the constant tables."""
    statements: list[str]


def emit_program(program: Program) -> CFragments:
    """Translate `program` to C."""
    offsets = _allocate_workspace(program.assignments)
    sizes: Counter[np.dtype[Any]] = Counter()
    for buffer, offset in offsets.items():
        sizes[buffer.dtype] = max(sizes[buffer.dtype], offset + buffer.size)
    members = [
        f"{get_c_type(dtype)} {_get_member_name(dtype)}[{sizes[dtype]}];"
        for dtype in sorted(sizes, key=lambda dtype: (-dtype.itemsize, dtype.name))
    ]
    emitter = _Emitter(offsets)
    statements = [emitter.emit_assignment(assignment) for assignment in program.assignments]
    return CFragments(members, emitter.table_definitions, statements)


def format_literal(value: np.generic) -> str:
    """Return the C literal that has exactly the value of a NumPy scalar."""
    if value.dtype.kind == "b":
        return "true" if value else "false"
    if value.dtype.kind != "f":
        return f"{value}u" if value.dtype == np.uint32 else str(value)
    text = str(value)  # the shortest decimal that rounds to the same float32
    return {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}.get(text, f"{text}f")


def _get_member_name(dtype: np.dtype[Any]) -> str:
    return f"{dtype.name}s"


def _allocate_workspace(assignments: Sequence[Assignment]) -> dict[Buffer, int]:
    """Return the offset of each temporary buffer, by first fit. Disjoint lifetimes share memory."""
    last_uses = {
        buffer: index
        for index, (target, source) in enumerate(assignments)
        for buffer in (target.buffer, *list_buffers(source))
    }
    offsets: dict[Buffer, int] = {}
    for index, (target, _) in enumerate(assignments):
        buffer = target.buffer
        if buffer.name or buffer in offsets:
            continue
        occupied_ranges = sorted(
            (start, start + other.size)
            for other, start in offsets.items()
            if other.dtype == buffer.dtype and last_uses[other] >= index
        )
        offset = 0
        for start, end in occupied_ranges:
            if offset + buffer.size <= start:
                break
            offset = end
        offsets[buffer] = offset
    return offsets


def _format_index(strides: Sequence[int], offset: int = 0, table_lookup: str | None = None) -> str:
    """Return the sum of `offset`, `table_lookup`, and each loop variable times its stride."""
    terms = [
        f"i{axis}" if stride == 1 else f"{stride} * i{axis}" for axis, stride in enumerate(strides) if stride
    ]
    terms += [table_lookup] if table_lookup else []
    terms += [str(offset)] if offset or not terms else []
    return " + ".join(terms).replace("+ -", "- ")


def _split_affine_part(indices: Array) -> tuple[list[int], Array]:
    """Return the stride of each axis on which `indices` is affine, or else 0, and `indices` without them."""
    strides = [0] * indices.ndim
    for axis in range(indices.ndim):
        differences = np.diff(indices, axis=axis)
        if differences.size and (differences == differences.flat[0]).all():
            strides[axis] = int(differences.flat[0])
            indices = indices.take([0], axis)
    return strides, indices


class _Emitter:
    """Formats assignments, and collects the constant tables that they read."""

    def __init__(self, offsets: dict[Buffer, int]) -> None:
        self.table_definitions: list[str] = []
        self._offsets = offsets
        self._table_names: dict[tuple[str, bytes], str] = {}

    def emit_assignment(self, assignment: Assignment) -> str:
        """Return the loop nest of `assignment`, in which `iN` is the index along axis N."""
        lines = [
            f"for (int32_t i{axis} = 0; i{axis} < {size}; i{axis}++)"
            for axis, size in enumerate(assignment.target.shape)
            if size > 1
        ]
        lines.append(f"{self._format_value(assignment.target)} = {self._format_value(assignment.source)};")
        return "\n".join(_INDENT * depth + line for depth, line in enumerate(lines, start=1))

    def _format_value(self, value: Value) -> str:
        if isinstance(value, Constant):
            return self._format_constant(value.values)
        if isinstance(value, View):
            return self._format_view(value)
        return value.template.format(*map(self._format_value, value.operands))

    def _format_view(self, view: View) -> str:
        buffer = view.buffer
        if buffer.values is not None:
            name = self._add_table(buffer.values)
        else:
            name = buffer.name or f"state->workspace.{_get_member_name(buffer.dtype)}"
        offset = self._offsets.get(buffer, 0)
        strides, remainder = _split_affine_part(view.indices)
        if remainder.size == 1:
            return f"{name}[{_format_index(strides, offset + remainder.item())}]"
        index_type = np.uint8 if remainder.max() <= np.iinfo(np.uint8).max else np.int32
        return (
            f"{name}[{_format_index(strides, offset, self._format_constant(remainder.astype(index_type)))}]"
        )

    def _format_constant(self, values: Array) -> str:
        for axis in range(values.ndim):  # undo broadcasts; comparing bits distinguishes -0 and matches NaN
            bits = values.view(f"u{values.itemsize}")
            if (bits == bits.take([0], axis)).all():
                values = values.take([0], axis)
        if values.size == 1:
            literal = format_literal(values.flat[0])
            return f"({literal})" if literal.startswith("-") else literal
        strides = [math.prod(values.shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(values.shape)]
        return f"{self._add_table(values.ravel())}[{_format_index(strides)}]"

    def _add_table(self, values: Array) -> str:
        """Define a table of `values` [n] unless an equal one exists, and return its name."""
        key = (values.dtype.name, values.tobytes())
        if key not in self._table_names:
            name = self._table_names[key] = f"table_{len(self._table_names)}"
            rows = (values[i : i + _LITERALS_PER_LINE] for i in range(0, len(values), _LITERALS_PER_LINE))
            body = "".join(f"{_INDENT}{', '.join(map(format_literal, row))},\n" for row in rows)
            declaration = f"static const {get_c_type(values.dtype)} {name}[{len(values)}]"
            self.table_definitions.append(f"{declaration} = {{\n{body}}};")
        return self._table_names[key]
