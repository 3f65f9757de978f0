"""Dot products with rows of 8-bit integers, which take a quarter of the memory and of the time to fetch."""

import math

import numpy as np
from numpy.typing import NDArray

from streamid.dsp.lanes import WIDTH, Floats, fma, load, load_bytes, splat, store, total
from streamid.jit import inlined, kernel

Bytes = NDArray[np.int8]
BLOCK = 64  # the length of every row and vector is a multiple of it


@inlined
def dot(rows: Bytes, first: int, vector: Floats) -> float:
    """With the bytes from `first` on, counting through all rows. Four sums, so that none waits for its last result."""
    a = b = c = d = splat(0.0)
    for at in range(0, len(vector), 4 * WIDTH):
        a = fma(load_bytes(rows, first + at), load(vector, at), a)
        b = fma(load_bytes(rows, first + at + WIDTH), load(vector, at + WIDTH), b)
        c = fma(load_bytes(rows, first + at + 2 * WIDTH), load(vector, at + 2 * WIDTH), c)
        d = fma(load_bytes(rows, first + at + 3 * WIDTH), load(vector, at + 3 * WIDTH), d)
    return total((a + b) + (c + d))


@kernel
def project(rows: Bytes, steps: Floats, vector: Floats) -> Floats:
    """(rows @ vector) * steps"""
    out = np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        out[row] = dot(rows, row * rows.shape[1], vector) * steps[row]
    return out


@kernel
def subtract_rows(vector: Floats, amounts: Floats, rows: Bytes) -> None:
    """vector -= amounts @ rows, two rows at a time."""
    for row in range(0, len(rows), 2):
        other = min(row + 1, len(rows) - 1)
        one, two = splat(-amounts[row]), splat(-amounts[other] * (other - row))
        for at in range(0, len(vector), WIDTH):
            rest = fma(load_bytes(rows, row * len(vector) + at), one, load(vector, at))
            store(vector, at, fma(load_bytes(rows, other * len(vector) + at), two, rest))


@inlined
def rescale(values: Floats, factor: float) -> None:
    for at in range(len(values)):
        values[at] *= np.float32(factor)


@inlined
def length(values: Floats) -> float:
    """Never quite zero."""
    squares = 1e-24
    for value in values:
        squares += value * value
    return math.sqrt(squares)
