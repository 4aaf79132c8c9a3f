"""`Float32x16`: a SIMD vector of sixteen float32 lanes, which kernels use like a number.

Arithmetic, comparisons, `abs`, `min`, `max`, `math.sqrt` and `math.floor` work lane by lane, and scalars are
broadcast. LLVM maps them to the CPU's vector instructions (AVX-512, AVX2, NEON), so a kernel reads like its
equations and does not depend on auto-vectorization.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SIMD_WIDTH = 16
HALF_WIDTH = SIMD_WIDTH // 2

# These types exist only in compiled code, so the type checker cannot know them.
type Float32x16 = Any
type Mask = Any

_LLVM_INT32 = ir.IntType(32)
_LLVM_INT64 = ir.IntType(64)
_LLVM_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_LLVM_MASK = ir.VectorType(ir.IntType(1), SIMD_WIDTH)
_ALIGNMENT_BYTES = 4
_CACHE_LINE_BYTES = 64


class _VectorType(types.Type):
    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


_VECTOR_TYPE = _VectorType("Float32x16", _LLVM_FLOAT_VECTOR)
_MASK_TYPE = _VectorType("Mask", _LLVM_MASK)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    undefined = ir.VectorType(scalar.type, SIMD_WIDTH)(ir.Undefined)
    first_lane = builder.insert_element(undefined, scalar, _LLVM_INT32(0))
    return builder.shuffle_vector(first_lane, undefined, ir.VectorType(_LLVM_INT32, SIMD_WIDTH)(None))


def _cast_to_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if isinstance(numba_type, _VectorType):
        return value
    return _emit_broadcast(builder, context.cast(builder, value, numba_type, types.float32))


def _call_llvm_intrinsic(builder: Any, name: str, return_type: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}"), values)


def _register_operator(
    function: Any, emit: Callable[..., Any], operand_type: Any = _VECTOR_TYPE, return_type: Any = _VECTOR_TYPE
) -> None:
    """Implement `function` of one or two vectors in Numba. `emit(builder, *vectors)` generates its code."""

    def infer_type(a: Any, b: Any = None) -> Any:
        operands = [operand for operand in (a, b) if operand is not None]
        vectors = [operand for operand in operands if not isinstance(operand, types.Number)]
        return return_type if vectors and all(vector == operand_type for vector in vectors) else None

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_cast_to_vector(context, builder, *operand) for operand in operands))

    if emit.__code__.co_argcount == 2:
        type_callable(function)(lambda _: lambda a: infer_type(a))
        lower_builtin(function, operand_type)(lower_call)
    else:
        type_callable(function)(lambda _: lambda a, b: infer_type(a, b))
        lower_builtin(function, operand_type, operand_type)(lower_call)
        lower_builtin(function, operand_type, types.Number)(lower_call)
        lower_builtin(function, types.Number, operand_type)(lower_call)


def _make_arithmetic_emitter(instruction: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-adds and, unlike fastmath, leaves NaN and infinity intact.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _make_comparison_emitter(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _make_unary_emitter(name: str) -> Callable[..., Any]:
    return lambda builder, a: _call_llvm_intrinsic(builder, f"{name}.v{SIMD_WIDTH}f32", _LLVM_FLOAT_VECTOR, a)


for _name, _instruction in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _register_operator(getattr(operator, _name), _make_arithmetic_emitter(_instruction))
    _register_operator(getattr(operator, f"i{_name}"), _make_arithmetic_emitter(_instruction))
for _name, _symbol in [("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")]:
    _register_operator(getattr(operator, _name), _make_comparison_emitter(_symbol), return_type=_MASK_TYPE)
_register_operator(operator.neg, lambda builder, a: builder.fneg(a))
_register_operator(abs, _make_unary_emitter("fabs"))
_register_operator(math.sqrt, _make_unary_emitter("sqrt"))
_register_operator(math.floor, _make_unary_emitter("floor"))
# As in Python, the result is the first argument if either is NaN.
_register_operator(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_register_operator(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
_register_operator(operator.and_, lambda builder, a, b: builder.and_(a, b), _MASK_TYPE, _MASK_TYPE)
_register_operator(operator.or_, lambda builder, a, b: builder.or_(a, b), _MASK_TYPE, _MASK_TYPE)


def _define_intrinsic(return_type: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(context, builder, argument_types, *values)` into a function of `values` for kernels."""

    def wrap_emitter(emit: Callable[..., Any]) -> Any:
        def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, signature.args[0].types, *cgutils.unpack_tuple(builder, values[0]))

        def infer_signature(_: Any, *argument_types: Any) -> Any:
            return return_type(types.StarArgTuple.from_types(argument_types)), lower_call

        infer_signature.__name__ = emit.__name__
        infer_signature.__doc__ = emit.__doc__
        return intrinsic(infer_signature)

    return wrap_emitter


def _emit_address(context: Any, builder: Any, argument_types: Any, array: Any, index: Any) -> Any:
    """Return a pointer to the vector that starts at `array[index]` and runs along the last axis."""
    array_type = argument_types[0]
    if array_type.dtype != types.float32 or array_type.layout != "C":
        raise TypeError(f"a SIMD access needs a C-contiguous float32 array; got {array_type}")
    pointer = _emit_item_address(context, builder, argument_types, array, index)
    return builder.bitcast(pointer, _LLVM_FLOAT_VECTOR.as_pointer())


def _emit_item_address(context: Any, builder: Any, argument_types: Any, array: Any, index: Any) -> Any:
    array_type, index_type = argument_types[:2]
    typed_indices = [(index, index_type)]
    if isinstance(index_type, types.BaseTuple):
        typed_indices = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    indices = [context.cast(builder, *typed_index, types.intp) for typed_index in typed_indices]
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(
        context, builder, array_type, view, indices, boundscheck=context.enable_boundscheck
    )


def _make_lane_indices(lanes: range) -> Any:
    return ir.VectorType(_LLVM_INT32, len(lanes))(list(lanes))


def _emit_prefix_mask(context: Any, builder: Any, lane_count: Any, lane_count_type: Any) -> Any:
    """Return the mask of the first `lane_count` lanes."""
    lane_counts = _emit_broadcast(builder, context.cast(builder, lane_count, lane_count_type, types.int32))
    return builder.icmp_signed("<", _make_lane_indices(range(SIMD_WIDTH)), lane_counts)


def _emit_is_full(context: Any, builder: Any, lane_count: Any, lane_count_type: Any) -> Any:
    """Return whether `lane_count` covers all lanes. On some CPUs a masked access is much slower."""
    lane_count = context.cast(builder, lane_count, lane_count_type, types.int32)
    return builder.icmp_signed(">=", lane_count, _LLVM_INT32(SIMD_WIDTH))


@_define_intrinsic(_VECTOR_TYPE)
def broadcast(context: Any, builder: Any, argument_types: Any, scalar: Any) -> Float32x16:
    """`broadcast(scalar)`: return a vector with `scalar` in every lane."""
    return _cast_to_vector(context, builder, scalar, argument_types[0])


@_define_intrinsic(_VECTOR_TYPE)
def load(context: Any, builder: Any, argument_types: Any, array: Any, index: Any) -> Float32x16:
    """`load(array, index)`: load `SIMD_WIDTH` elements at `array[index]`. `array` must be padded."""
    return builder.load(_emit_address(context, builder, argument_types, array, index), align=_ALIGNMENT_BYTES)


@_define_intrinsic(_VECTOR_TYPE)
def load_broadcast(context: Any, builder: Any, argument_types: Any, array: Any, index: Any) -> Float32x16:
    """`load_broadcast(array, index)`: load `array[index]` into every lane. No index may be negative."""
    address = _emit_address(context, builder, argument_types, array, index)
    return _emit_broadcast(builder, builder.load(builder.bitcast(address, ir.FloatType().as_pointer())))


@_define_intrinsic(_VECTOR_TYPE)
def load_partial(
    context: Any, builder: Any, argument_types: Any, array: Any, index: Any, lane_count: Any
) -> Any:
    """`load_partial(array, index, lane_count)`: load `lane_count` lanes and zero-fill the other lanes."""
    address = _emit_address(context, builder, argument_types, array, index)
    result = cgutils.alloca_once(builder, _LLVM_FLOAT_VECTOR)
    is_full = _emit_is_full(context, builder, lane_count, argument_types[2])
    with builder.if_else(is_full, likely=True) as (full_branch, masked_branch):
        with full_branch:
            builder.store(builder.load(address, align=_ALIGNMENT_BYTES), result)
        with masked_branch:
            mask = _emit_prefix_mask(context, builder, lane_count, argument_types[2])
            operands = address, _LLVM_INT32(_ALIGNMENT_BYTES), mask, _LLVM_FLOAT_VECTOR(None)
            name = f"masked.load.v{SIMD_WIDTH}f32.p0"
            builder.store(_call_llvm_intrinsic(builder, name, _LLVM_FLOAT_VECTOR, *operands), result)
    return builder.load(result)


@_define_intrinsic(types.none)
def store(
    context: Any, builder: Any, argument_types: Any, array: Any, index: Any, vector: Any, lane_count: Any
) -> Any:
    """`store(array, index, vector, lane_count)`: store the first `lane_count` lanes at `array[index]`."""
    address = _emit_address(context, builder, argument_types, array, index)
    is_full = _emit_is_full(context, builder, lane_count, argument_types[3])
    with builder.if_else(is_full, likely=True) as (full_branch, masked_branch):
        with full_branch:
            builder.store(vector, address, align=_ALIGNMENT_BYTES)
        with masked_branch:
            mask = _emit_prefix_mask(context, builder, lane_count, argument_types[3])
            operands = vector, address, _LLVM_INT32(_ALIGNMENT_BYTES), mask
            _call_llvm_intrinsic(builder, f"masked.store.v{SIMD_WIDTH}f32.p0", ir.VoidType(), *operands)
    return context.get_dummy_value()


@_define_intrinsic(_VECTOR_TYPE)
def load_half(context: Any, builder: Any, argument_types: Any, array: Any, index: Any) -> Float32x16:
    """`load_half(array, index)`: load `HALF_WIDTH` lanes and zero-fill the other lanes."""
    half_type = ir.VectorType(ir.FloatType(), HALF_WIDTH)
    address = _emit_address(context, builder, argument_types, array, index)
    half = builder.load(builder.bitcast(address, half_type.as_pointer()), align=_ALIGNMENT_BYTES)
    return builder.shuffle_vector(half, half_type(None), _make_lane_indices(range(SIMD_WIDTH)))


@_define_intrinsic(types.none)
def store_half(context: Any, builder: Any, argument_types: Any, array: Any, index: Any, vector: Any) -> Any:
    """`store_half(array, index, vector)`: store `HALF_WIDTH` lanes. LLVM does not compute the other lanes."""
    half = builder.shuffle_vector(vector, vector, _make_lane_indices(range(HALF_WIDTH)))
    address = _emit_address(context, builder, argument_types, array, index)
    builder.store(half, builder.bitcast(address, half.type.as_pointer()), align=_ALIGNMENT_BYTES)
    return context.get_dummy_value()


@_define_intrinsic(types.none)
def prefetch(context: Any, builder: Any, argument_types: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)`: start loading the cache line of `array[index]`."""
    item_address = _emit_item_address(context, builder, argument_types, array, index)
    address = builder.bitcast(item_address, cgutils.voidptr_t)
    for_reading = _LLVM_INT32(0)
    high_locality = _LLVM_INT32(3)
    data_cache = _LLVM_INT32(1)
    _call_llvm_intrinsic(
        builder, "prefetch.p0", ir.VoidType(), address, for_reading, high_locality, data_cache
    )
    return context.get_dummy_value()


@_define_intrinsic(_VECTOR_TYPE)
def where(context: Any, builder: Any, argument_types: Any, mask: Mask, if_true: Any, if_false: Any) -> Any:
    """`where(mask, if_true, if_false)`: select lane by lane."""
    return builder.select(
        mask,
        _cast_to_vector(context, builder, if_true, argument_types[1]),
        _cast_to_vector(context, builder, if_false, argument_types[2]),
    )


@_define_intrinsic(_VECTOR_TYPE)
def find_unsigned_minimum(context: Any, builder: Any, argument_types: Any, a: Any, b: Any) -> Any:
    """`find_unsigned_minimum(a, b)`: compare the lanes' bits as unsigned integers.

    In that order, the floats from +0 to infinity precede NaN and every negative float.
    """
    integer_type = ir.VectorType(_LLVM_INT32, SIMD_WIDTH)
    operands = [builder.bitcast(vector, integer_type) for vector in (a, b)]
    minimum = _call_llvm_intrinsic(builder, f"umin.v{SIMD_WIDTH}i32", integer_type, *operands)
    return builder.bitcast(minimum, _LLVM_FLOAT_VECTOR)


@_define_intrinsic(types.float32)
def extract_lane(context: Any, builder: Any, argument_types: Any, vector: Float32x16, index: Any) -> Any:
    """`extract_lane(vector, index)`: return lane `index` of `vector`."""
    return builder.extract_element(vector, index)


def _emit_reduction(builder: Any, vector: Any, emit_pair: Callable[..., Any]) -> Any:
    """Combine the lanes of `vector` pairwise with `emit_pair(a, b)`, in the same order on every CPU."""
    for half_width in (8, 4, 2, 1):
        halves = [
            builder.shuffle_vector(vector, vector, _make_lane_indices(lanes))
            for lanes in (range(half_width), range(half_width, 2 * half_width))
        ]
        vector = emit_pair(*halves)
    return builder.extract_element(vector, _LLVM_INT32(0))


@_define_intrinsic(types.float32)
def sum_lanes(context: Any, builder: Any, argument_types: Any, vector: Float32x16) -> Any:
    """`sum_lanes(vector)`: return the sum of the lanes, added pairwise in the same order on every CPU."""
    return _emit_reduction(builder, vector, builder.fadd)


@_define_intrinsic(types.float32)
def find_min_lane(context: Any, builder: Any, argument_types: Any, vector: Float32x16) -> Any:
    """`find_min_lane(vector)`: return the smallest value of the lanes, none of which may be NaN."""
    return _emit_reduction(
        builder, vector, lambda a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a)
    )


@intrinsic(prefer_literal=True)
def allocate_stack(_: Any, size: Any) -> Any:
    """`allocate_stack(size)`: return an uninitialized float32 array of the constant `size`.

    The array is aligned to a cache line, and valid until the calling function returns.
    """
    from numba.np.arrayobj import populate_array  # only a compilation needs this large module

    array_type = types.Array(types.float32, 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(ir.FloatType(), size.literal_value)
        data.align = _CACHE_LINE_BYTES
        array = context.make_array(array_type)(context, builder)
        item_bytes = context.get_constant(types.intp, _ALIGNMENT_BYTES)
        shape = [context.get_constant(types.intp, size.literal_value)]
        populate_array(array, data, shape, [item_bytes], item_bytes, meminfo=None)
        return array._getvalue()

    return array_type(size), generate_code


@_define_intrinsic(types.CPointer(types.float32))
def to_pointer(context: Any, builder: Any, argument_types: Any, vector: Float32x16) -> Any:
    """`to_pointer(vector)`: spill to the stack, where a loop reads lanes faster than by `extract_lane`."""
    return builder.bitcast(cgutils.alloca_once_value(builder, vector), ir.FloatType().as_pointer())


@_define_intrinsic(_MASK_TYPE)
def make_prefix_mask(context: Any, builder: Any, argument_types: Any, lane_count: Any) -> Mask:
    """`make_prefix_mask(lane_count)`: return the mask of the first `lane_count` lanes."""
    return _emit_prefix_mask(context, builder, lane_count, argument_types[0])


@_define_intrinsic(types.int64)
def to_bitmask(context: Any, builder: Any, argument_types: Any, mask: Mask, lane_count: Any) -> Any:
    """`to_bitmask(mask, lane_count)`: pack the first `lane_count` lanes of `mask` into an integer."""
    bitmask = builder.zext(builder.bitcast(mask, ir.IntType(SIMD_WIDTH)), _LLVM_INT64)
    # Scalar instructions apply `lane_count` faster than a vector comparison does.
    shift = context.cast(builder, lane_count, argument_types[1], types.int64)
    shift = _call_llvm_intrinsic(builder, "smax.i64", _LLVM_INT64, shift, _LLVM_INT64(0))
    shift = _call_llvm_intrinsic(builder, "smin.i64", _LLVM_INT64, shift, _LLVM_INT64(SIMD_WIDTH))
    return builder.and_(bitmask, builder.not_(builder.shl(_LLVM_INT64(-1), shift)))


@_define_intrinsic(types.UniTuple(types.int64, 2))
def pop_lowest_bit(context: Any, builder: Any, argument_types: Any, bitmask: Any) -> Any:
    """`pop_lowest_bit(bitmask)`: return the index of the lowest set bit, and `bitmask` with it cleared."""
    remaining = builder.and_(bitmask, builder.sub(bitmask, bitmask.type(1)))
    return cgutils.pack_array(builder, [builder.cttz(bitmask, ir.IntType(1)(1)), remaining])
