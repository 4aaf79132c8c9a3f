"""The C expression of each elementwise JAX primitive. `templates/functions.c` defines the functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import lax

from jink.core.errors import JinkError

_C_TYPES = {"float32": "float", "int32": "int32_t", "uint32": "uint32_t", "uint8": "uint8_t", "bool": "bool"}

_COMPARISONS = {
    "eq": "({0} == {1})",
    "ne": "({0} != {1})",
    "lt": "({0} < {1})",
    "le": "({0} <= {1})",
    "gt": "({0} > {1})",
    "ge": "({0} >= {1})",
}
_ARITHMETIC = {"add": "({0} + {1})", "sub": "({0} - {1})", "mul": "({0} * {1})", "neg": "(-{0})"}
_LIBM_FUNCTIONS = "acos asin atan ceil cos cosh exp exp2 expm1 floor log log1p sin sinh sqrt tan tanh"

_FLOAT_OPERATORS = {
    **_COMPARISONS,
    **_ARITHMETIC,
    **{name: f"{name}f({{0}})" for name in _LIBM_FUNCTIONS.split()},
    "abs": "fabsf({0})",
    "atan2": "atan2f({0}, {1})",
    "div": "({0} / {1})",
    "is_finite": "(isfinite({0}) != 0)",
    "logistic": "(1.0f / (1.0f + expf(-{0})))",
    "max": "select_max({0}, {1})",
    "min": "select_min({0}, {1})",
    "pow": "powf({0}, {1})",
    "rem": "fmodf({0}, {1})",
    "rsqrt": "(1.0f / sqrtf({0}))",
    "sign": "compute_sign({0})",
}
_INTEGER_OPERATORS = {
    **_COMPARISONS,
    **_ARITHMETIC,
    "and": "({0} & {1})",
    "or": "({0} | {1})",
    "xor": "({0} ^ {1})",
}
_SIGNED_OPERATORS = {
    **_INTEGER_OPERATORS,
    "abs": "compute_int_abs({0})",
    "div": "divide_ints({0}, {1})",
    "max": "select_int_max({0}, {1})",
    "min": "select_int_min({0}, {1})",
    "rem": "compute_int_remainder({0}, {1})",
    "sign": "select_int_max(-1, select_int_min({0}, 1))",
}
# These call a function, since compilers warn about a direct comparison of an unsigned value with 0.
_UNSIGNED_COMPARISONS = {
    **_COMPARISONS,
    "lt": "is_unsigned_less({0}, {1})",
    "le": "(!is_unsigned_less({1}, {0}))",
    "gt": "is_unsigned_less({1}, {0})",
    "ge": "(!is_unsigned_less({0}, {1}))",
}
_UNSIGNED_OPERATORS = {
    **_INTEGER_OPERATORS,
    **_UNSIGNED_COMPARISONS,
    "rem": "compute_unsigned_remainder({0}, {1})",
    "shift_right_logical": "shift_right({0}, {1})",
}
# C promotes uint8_t to int, so a cast restores the wraparound.
_BYTE_OPERATORS = {
    **_UNSIGNED_COMPARISONS,
    **{name: f"((uint8_t){text})" for name, text in _ARITHMETIC.items()},
}
_BOOLEAN_OPERATORS = {
    "and": "({0} && {1})",
    "or": "({0} || {1})",
    "not": "(!{0})",
    "eq": "({0} == {1})",
    "ne": "({0} != {1})",
    "xor": "({0} != {1})",
}
_OPERATORS = {
    "float32": _FLOAT_OPERATORS,
    "int32": _SIGNED_OPERATORS,
    "uint32": _UNSIGNED_OPERATORS,
    "uint8": _BYTE_OPERATORS,
    "bool": _BOOLEAN_OPERATORS,
}


class UnsupportedOperationError(JinkError):
    """`UnsupportedOperationError(description)`: the policy uses an operation that has no C translation."""

    def __str__(self) -> str:
        return f"the C export does not support {self.args[0]}, which this policy uses; try --format onnx"


def get_c_type(dtype: np.dtype[Any]) -> str:
    """Return the C type of `dtype`.

    Raises:
        UnsupportedOperationError: If `dtype` has no C type.
    """
    if dtype.name not in _C_TYPES:
        raise UnsupportedOperationError(f"the type {dtype.name}")
    return _C_TYPES[dtype.name]


def get_operator_template(primitive: str, dtype: np.dtype[Any], parameters: Mapping[str, Any]) -> str:
    """Return the C expression of an elementwise primitive, with `{0}`, `{1}`, ... for the operands.

    Args:
        primitive: The name of the JAX primitive.
        dtype: The type of its first operand.
        parameters: The parameters of the primitive.

    Raises:
        UnsupportedOperationError: If the primitive is not elementwise, or not defined for `dtype`.
    """
    if primitive == "convert_element_type":
        return _get_conversion_template(dtype, np.dtype(parameters["new_dtype"]))
    if primitive == "select_n" and dtype.kind == "b":
        return "({0} ? {2} : {1})"
    if primitive == "round":
        is_to_even = parameters["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
        return "rintf({0})" if is_to_even else "roundf({0})"
    if template := _OPERATORS.get(dtype.name, {}).get(primitive):
        return template
    raise UnsupportedOperationError(f"the JAX operation {primitive} on {dtype.name}")


def _get_conversion_template(source: np.dtype[Any], target: np.dtype[Any]) -> str:
    c_type = get_c_type(target)
    if target.kind == "b":
        return "({0} != 0)"
    if source.kind == "f" and target.kind != "f":
        # A cast is undefined for NaN and outside the integer's range, so saturate as XLA does.
        limits = np.iinfo(target)
        high = np.nextafter(np.float32(limits.max + 1), np.float32(0))
        return f"(({c_type})saturate_float({{0}}, {limits.min:.1f}f, {float(high)!r}f))"
    return f"(({c_type}){{0}})"
