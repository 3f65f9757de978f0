"""Vectors of float32 for kernels, so that they read as ordinary arithmetic.

A `Lanes` value is LLVM's portable vector of WIDTH floats. A tile is WIDTH frames side by side: row i of a tile holds
element i of each frame. Arrays are C-contiguous float32, indexed flat and unchecked. Lanes never mix, which is why
a frame's result does not depend on its neighbours in a batch.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from streamid.jit import inlined, shared

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = llvmlite.binding.get_host_cpu_features().flatten()
WIDTH = 16 if "+avx512f" in _FEATURES else 8  # eight accumulators of this width must fit the registers

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Lanes = Any  # exists only in compiled code

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INT, WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _FLOATS)


LANES = _LanesType()


@shared
def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line: a vector that straddles two costs double."""
    raw = np.zeros(math.prod(shape) + 16, np.float32)
    start = -raw.__array_interface__["data"][0] % 64 // 4
    return raw[start : start + len(raw) - 16].reshape(shape)


def padded_rows(matrix: Floats) -> Floats:
    rows = aligned(len(matrix), padded(matrix.shape[1]))
    rows[:, : matrix.shape[1]] = matrix
    return rows


def _vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == LANES:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, value_type, types.float32), _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _call(builder: Any, name: str, *values: Any, result: Any = _FLOATS) -> Any:
    function_type = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=("reassoc", "nnan") if "reduce" in name else ())


def lanewise(emit: Callable[..., Any], *operands: Any, result: Any = LANES) -> Any:
    """The signature and code of an operation on vectors. A scalar operand stands for itself in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_vector(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    return result(*operands), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    assert array_type.dtype == types.float32 and array_type.layout == "C"
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4, typ=_FLOATS)

    return LANES(array, types.intp), generate


@intrinsic
def load_bytes(_: Any, array: Any, index: Any) -> Any:
    """From an array of int8."""
    assert array.dtype == types.int8 and array.layout == "C"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, vector = context.make_array(array)(context, builder, values[0]).data, ir.VectorType(ir.IntType(8), WIDTH)
        address = builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())
        return builder.sitofp(builder.load(address, align=1, typ=vector), _FLOATS)

    return LANES(array, types.intp), generate


@intrinsic
def broadcast(_: Any, array: Any, index: Any) -> Any:
    """One element, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), ir.FloatType().as_pointer())
        return _vector(context, builder, builder.load(address, typ=ir.FloatType()), types.float32)

    return LANES(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(_vector(context, builder, values[2], value), address, align=4)

    return types.void(array, types.intp, value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element of any C-contiguous array into the cache. An index beyond it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        arguments = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), _INT(0), _INT(3), _INT(1)
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"), arguments)

    return types.void(array, types.intp), generate


@intrinsic
def transpose(
    _: Any, source: Any, sources: Any, source_shift: Any, target: Any, targets: Any, target_shift: Any
) -> Any:
    """Transpose a square whose rows start at `sources + source_shift` into rows at `targets + target_shift`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows(side: slice) -> list[Any]:
            (array_type, starts_type, _), (array, starts, shift) = signature.args[side], values[side]
            data = context.make_array(starts_type)(context, builder, starts).data
            indices = (builder.add(builder.load(cgutils.gep(builder, data, row)), shift) for row in range(WIDTH))
            return [_address(context, builder, array_type, array, index) for index in indices]

        half = WIDTH // 2
        zips = [_INTS([start + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)]) for start in (0, half)]
        square = [builder.load(address, align=4, typ=_FLOATS) for address in rows(slice(0, 3))]
        for _ in range(half.bit_length()):  # log2(WIDTH) perfect shuffles make a transpose
            square = [builder.shuffle_vector(square[i], square[i + half], mask) for i in range(half) for mask in zips]
        for row, address in zip(square, rows(slice(3, 6)), strict=True):
            builder.store(row, address, align=4)

    return types.void(source, sources, types.intp, target, targets, types.intp), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return lanewise(lambda builder, vector: vector, value)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return lanewise(lambda builder, *values: _call(builder, "fmuladd", *values), a, b, c)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return lanewise(lambda builder, value: _call(builder, "sqrt", value), a)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return lanewise(emit, a, b, then, otherwise)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """b where a is not a number."""
    return lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), a, b)


@intrinsic
def largest(_: Any, a: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", value, result=ir.FloatType())

    return lanewise(emit, a, result=types.float32)


@intrinsic
def total(_: Any, a: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", ir.FloatType()(0), value, result=ir.FloatType())

    return lanewise(emit, a, result=types.float32)


@intrinsic
def first_equal(_: Any, a: Any, b: Any) -> Any:
    """The first lane in which a equals b, or WIDTH."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(WIDTH))
        return builder.zext(builder.cttz(mask, ir.IntType(1)(0)), ir.IntType(64))

    return lanewise(emit, a, b, result=types.int64)


@intrinsic
def _scale(_: Any, value: Any, exponent: Any) -> Any:
    """value * 2**n, for the whole number n in the lowest bits of `exponent`."""

    def emit(builder: Any, value: Any, exponent: Any) -> Any:
        shifted = builder.shl(builder.bitcast(exponent, _INTS), _INTS([23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(value, _INTS), shifted), _FLOATS)

    return lanewise(emit, value, exponent)


@intrinsic
def _exponent(_: Any, value: Any) -> Any:
    """floor(log2(value))"""

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, _INTS), _INTS([23] * WIDTH))
        return builder.sitofp(builder.sub(biased, _INTS([127] * WIDTH)), _FLOATS)

    return lanewise(emit, value)


def _define(operators: tuple[Any, Any], instruction: str) -> None:
    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), a, b)

    for python_operator in operators:
        overload(python_operator)(lambda a, b: (lambda a, b: operation(a, b)) if LANES in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")

_ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, which lands in the lowest bits


@inlined
def exp2(x: Lanes) -> Lanes:
    """2**x for x below 127, to 4e-6. Results stop at 2**-60, clear of slow denormal numbers."""
    x = maximum(x, -60.0)
    whole = x + _ROUNDER
    rest = x - (whole - _ROUNDER)
    power = fma(fma(fma(fma(rest, 0.00958285, 0.05590643), rest, 0.24024099), rest, 0.69312419), rest, 1.0)
    return _scale(power, whole)


@inlined
def log2(x: Lanes) -> Lanes:
    """For positive x, to 1e-7 plus rounding."""
    exponent = _exponent(x * math.sqrt(2))
    mantissa = _scale(x, _ROUNDER - exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    artanh = ratio * fma(fma(fma(square, 1 / 7, 1 / 5), square, 1 / 3), square, 1.0)
    return fma(artanh, 2 / math.log(2), exponent)
