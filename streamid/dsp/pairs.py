"""Dot products of 16-bit integers, which x86 multiplies twice as fast as floats.

Integers travel in `Lanes` and float32 arrays as bare bits. Each lane holds a pair of int16, or one int32 sum.
"""

import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from streamid.dsp.lanes import WIDTH, Floats, lanewise

LONGEST = 32767  # vectors no longer than this fit int16, and their dot products fit int32

_FLOATS, _SUMS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_SHORTS, _PRODUCTS = ir.VectorType(ir.IntType(16), 2 * WIDTH), ir.VectorType(ir.IntType(32), 2 * WIDTH)


def as_pairs(rows: np.ndarray) -> tuple[Floats, Floats]:
    """Rows of even length, each scaled to the length LONGEST and rounded; and the step of each."""
    steps = np.sqrt((rows * rows).sum(axis=-1, keepdims=True)) / LONGEST + 1e-30
    return np.rint(rows / steps).astype(np.int16).view(np.float32), steps[..., 0].astype(np.float32)


@intrinsic
def pair(_: Any, first: Any, second: Any) -> Any:
    """Both rounded to int16."""

    def emit(builder: Any, first: Any, second: Any) -> Any:
        rounder = _FLOATS([1.5 * 2**23] * WIDTH)  # leaves the nearest whole number in the lowest bits
        low, high = (builder.bitcast(builder.fadd(each, rounder), _SHORTS) for each in (first, second))
        order = _PRODUCTS([lane // 2 * 2 + lane % 2 * 2 * WIDTH for lane in range(2 * WIDTH)])
        return builder.bitcast(builder.shuffle_vector(low, high, order), _FLOATS)

    return lanewise(emit, first, second)


def _multiply_then_split(builder: Any, a: Any, b: Any) -> list[Any]:
    """LLVM knows the sum of these as x86's pmaddwd."""
    products = builder.mul(*(builder.sext(builder.bitcast(each, _SHORTS), _PRODUCTS) for each in (a, b)))
    return [builder.shuffle_vector(products, products, _SUMS([*range(at, 2 * WIDTH, 2)])) for at in (0, 1)]


def _split_then_multiply(builder: Any, a: Any, b: Any) -> list[Any]:
    """The same products, which become Arm's smlal. Each form takes far more instructions on the other."""

    def half(pairs: Any, first: int) -> Any:
        shorts = builder.bitcast(pairs, _SHORTS)
        return builder.sext(builder.shuffle_vector(shorts, shorts, _SUMS([*range(first, 2 * WIDTH, 2)])), _SUMS)

    return [builder.mul(half(a, first), half(b, first)) for first in (0, 1)]


_products = _multiply_then_split if platform.machine().lower() in ("x86_64", "amd64") else _split_then_multiply


@intrinsic
def add_products(_: Any, a: Any, b: Any, sums: Any) -> Any:
    """Adds both products of each lane's pairs to its sum."""

    def emit(builder: Any, a: Any, b: Any, sums: Any) -> Any:
        return builder.bitcast(
            builder.add(builder.add(*_products(builder, a, b)), builder.bitcast(sums, _SUMS)), _FLOATS
        )

    return lanewise(emit, a, b, sums)


@intrinsic
def as_floats(_: Any, sums: Any) -> Any:
    return lanewise(lambda builder, sums: builder.sitofp(builder.bitcast(sums, _SUMS), _FLOATS), sums)
