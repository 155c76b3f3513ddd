"""A vector type of 16 float32 lanes for numba kernels.

Sentences are too short for the compiler's auto-vectorized loops to pay off. LLVM lowers these operations to the
instructions that the processor has. Indices are flat and unchecked. Arrays are contiguous, and either float32, or
uint16 holding bfloat16. Vectors support `+`, `-`, `*` and `/`, and a scalar operand is broadcast to all lanes.

A numba intrinsic is called at compile time with the types of its arguments, after a typing context. It returns its
signature and a `codegen` function, which emits LLVM IR.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32_VECTOR = ir.VectorType(ir.IntType(32), LANES)
_INT16_VECTOR = ir.VectorType(ir.IntType(16), LANES)
_FIRST_LANE = ir.IntType(32)(0)

_BFLOAT16_SHIFT = 16  # A bfloat16 is the upper half of a float32.
_FLOAT32_EXPONENT_BIAS = 127
_FLOAT32_MANTISSA_BITS = 23
_MIN_EXP2_EXPONENT = -100  # Keeps `exp` away from denormals, which are slow.
_HASH_ROUNDS = ((16, 0x7FEB352D), (15, 0x846CA68B))  # (shift, multiplier), from Chris Wellons's lowbias32.
_UNIFORM_BITS = 24  # As many as a float32 holds exactly.

# The decorator for functions that allocate nothing. Reference counting of their arrays would cost more than their work.
kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)


class _VectorType(types.Type):
    pass


_vector_type = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLOAT32_VECTOR)


def _build_int_vector(values: Iterable[int]) -> ir.Constant:
    return ir.Constant(_INT32_VECTOR, list(values))


def _splat_int(value: int) -> ir.Constant:
    return _build_int_vector([value] * LANES)


def _emit_broadcast(builder: Any, llvm_vector_type: ir.VectorType, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    vector = builder.insert_element(llvm_vector_type(ir.Undefined), scalar, _FIRST_LANE)
    return builder.shuffle_vector(vector, vector, _splat_int(0))


def _emit_cast_to_vector(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    """Return `value`, of the numba type `value_type`, as a float32 vector."""
    if value_type == _vector_type:
        return value
    return _emit_broadcast(builder, _FLOAT32_VECTOR, context.cast(builder, value, value_type, types.float32))


def _emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Return a pointer to the `LANES` elements of `array` that start at `index`."""
    element_pointer = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    llvm_vector_type = _FLOAT32_VECTOR if array_type.dtype == types.float32 else _INT16_VECTOR
    return builder.bitcast(element_pointer, llvm_vector_type.as_pointer())


def _emit_round_to_bfloat16(builder: Any, vector: Any) -> Any:
    """Return the bits of the bfloat16 nearest to each lane of `vector`, with ties to even."""
    bits = builder.bitcast(vector, _INT32_VECTOR)
    is_odd = builder.and_(builder.lshr(bits, _splat_int(_BFLOAT16_SHIFT)), _splat_int(1))
    rounded_bits = builder.add(builder.add(bits, _splat_int(0x7FFF)), is_odd)
    return builder.trunc(builder.lshr(rounded_bits, _splat_int(_BFLOAT16_SHIFT)), _INT16_VECTOR)


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the vector of the `LANES` elements of `array` that start at `index`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_emit_vector_pointer(context, builder, array, *args), align=1)
        if array.dtype == types.float32:
            return vector
        bits = builder.shl(builder.zext(vector, _INT32_VECTOR), _splat_int(_BFLOAT16_SHIFT))
        return builder.bitcast(bits, _FLOAT32_VECTOR)

    return _vector_type(array, types.int64), codegen


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to the `LANES` elements of `array` that start at `index`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = _emit_cast_to_vector(context, builder, vector, args[2])
        if array.dtype != types.float32:
            value = _emit_round_to_bfloat16(builder, value)
        builder.store(value, _emit_vector_pointer(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.int64, vector), codegen


@intrinsic
def transpose_block(
    typing_context: Any,
    source: Any,
    source_start: Any,
    source_stride: Any,
    target: Any,
    target_start: Any,
    target_stride: Any,
) -> Any:
    """Copy a `LANES` x `LANES` float32 block from `source` to `target`, transposed. Strides count elements."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def emit_row_pointer(row: int, array_type: Any, array: Any, start: Any, stride: Any) -> Any:
            index = builder.add(start, builder.mul(stride, stride.type(row)))
            return _emit_vector_pointer(context, builder, array_type, array, index)

        half = LANES // 2
        # These shuffles interleave the lower halves, or the upper halves, of two vectors.
        masks = [
            _build_int_vector(offset + lane // 2 + lane % 2 * LANES for lane in range(LANES)) for offset in (0, half)
        ]
        rows = [builder.load(emit_row_pointer(row, source, *args[:3]), align=1) for row in range(LANES)]
        for _ in range(half.bit_length()):  # log2(LANES) rounds of interleaving transpose the block.
            rows = [builder.shuffle_vector(rows[row], rows[row + half], mask) for row in range(half) for mask in masks]
        for row in range(LANES):
            builder.store(rows[row], emit_row_pointer(row, target, *args[3:]), align=1)

    return types.void(source, types.int64, types.int64, target, types.int64, types.int64), codegen


@intrinsic
def hash_to_uniform(typing_context: Any, counter: Any) -> Any:
    """Return a vector of pseudorandom numbers in [0, 1). Each is a hash of the uint32 `counter` plus its lane index."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.add(_emit_broadcast(builder, _INT32_VECTOR, args[0]), _build_int_vector(range(LANES)))
        for shift, multiplier in _HASH_ROUNDS:
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _splat_int(shift))), _splat_int(multiplier))
        high_bits = builder.lshr(bits, _splat_int(32 - _UNIFORM_BITS))
        scale = ir.Constant(_FLOAT32_VECTOR, [2.0**-_UNIFORM_BITS] * LANES)
        return builder.fmul(builder.sitofp(high_bits, _FLOAT32_VECTOR), scale)

    return _vector_type(types.uint32), codegen


def _define_operation(emit: Callable, result_type: Any = _vector_type) -> Any:
    """Return an intrinsic of up to four operands, whose code `emit(builder, *vectors)` generates."""
    operand_count = emit.__code__.co_argcount - 1

    @intrinsic
    def operation(typing_context: Any, a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = list(zip(signature.args, args, strict=True))[:operand_count]
            return emit(builder, *(_emit_cast_to_vector(context, builder, *operand) for operand in operands))

        operand_types = [types.none if operand_type is None else operand_type for operand_type in (a, b, c, d)]
        return result_type(*operand_types), codegen

    return operation


def _emit_count_from(builder: Any, start: Any) -> Any:
    """Return `start` plus each lane's index."""
    return builder.fadd(start, ir.Constant(_FLOAT32_VECTOR, [float(lane) for lane in range(LANES)]))


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_select_if_less(builder: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less` in the lanes where `a < b`, and `otherwise` in the others."""
    return builder.select(builder.fcmp_ordered("<", a, b), if_less, otherwise)


def _emit_greater_mask(builder: Any, a: Any, b: Any) -> Any:
    """Return an int64 whose bit k is set if `a > b` in lane k."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES)), ir.IntType(64))


def _emit_reduction(builder: Any, vector: Any, emit_combine: Callable) -> Any:
    """Return the scalar that results from combining all lanes of `vector` pairwise with `emit_combine`."""
    distance = LANES // 2
    while distance:
        swapped = builder.shuffle_vector(vector, vector, _build_int_vector(lane ^ distance for lane in range(LANES)))
        vector = emit_combine(builder, vector, swapped)
        distance //= 2
    return builder.extract_element(vector, _FIRST_LANE)


def _emit_round(builder: Any, vector: Any) -> Any:
    """Return the integer nearest to each lane, as a float."""
    function_type = ir.FunctionType(_FLOAT32_VECTOR, [_FLOAT32_VECTOR])
    return builder.call(get_or_insert_function(builder.module, function_type, f"llvm.rint.v{LANES}f32"), [vector])


def _emit_power_of_two(builder: Any, exponents: Any) -> Any:
    """Return 2 to the power of the integral `exponents`, by writing the exponent field."""
    biased_exponents = builder.add(builder.fptosi(exponents, _INT32_VECTOR), _splat_int(_FLOAT32_EXPONENT_BIAS))
    return builder.bitcast(builder.shl(biased_exponents, _splat_int(_FLOAT32_MANTISSA_BITS)), _FLOAT32_VECTOR)


splat = _define_operation(lambda builder, vector: vector)  # Broadcasts a scalar.
count_from = _define_operation(_emit_count_from)
maximum = _define_operation(_emit_maximum)
select_if_less = _define_operation(_emit_select_if_less)
compare_lanes_greater = _define_operation(_emit_greater_mask, types.int64)
reduce_sum = _define_operation(
    lambda builder, vector: _emit_reduction(builder, vector, ir.IRBuilder.fadd), types.float32
)
reduce_max = _define_operation(lambda builder, vector: _emit_reduction(builder, vector, _emit_maximum), types.float32)
_round = _define_operation(_emit_round)
_power_of_two = _define_operation(_emit_power_of_two)


def _overload_operator(python_operator: Callable, instruction: str) -> None:
    """Implement `python_operator` on vectors by the LLVM `instruction`, which may be fused into a multiply-add."""
    operation = _define_operation(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    @overload(python_operator)
    def select_implementation(a, b):  # type: ignore[no-untyped-def]  # numba requires the lambda's exact signature.
        if _vector_type in (a, b):
            return lambda a, b: operation(a, b)
        return None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.iadd, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")


@njit(inline="always")
def exp(x: Any) -> Any:
    """Return e^x for a vector `x` of up to 88, with a relative error of about 1e-6. The result is at least 2^-100."""
    exponent = maximum(_MIN_EXP2_EXPONENT, x * np.log2(np.e))
    integer_exponent = _round(exponent)
    r = (exponent - integer_exponent) * np.log(2)  # The remainder: x = integer_exponent * ln 2 + r.
    taylor_series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return taylor_series * _power_of_two(integer_exponent)


@njit(inline="always")
def round_up_to_lanes(size: int) -> int:
    """Return the smallest multiple of `LANES` that is at least `size`."""
    return (size + LANES - 1) // LANES * LANES
