"""Dot products with rows of 8-bit integers, which take a quarter of the memory and of the time to fetch."""

import numpy as np
from numpy.typing import NDArray

from streamid.dsp.lanes import WIDTH, Floats, Ints, fma, load, load_bytes, prefetch, splat, store, total
from streamid.dsp.pairs import add_products, as_floats, as_pairs, load_byte_pairs
from streamid.jit import kernel

Bytes = NDArray[np.int8]
_LOOKAHEAD, _LINE = 16, 64  # rows, and bytes


@kernel
def project(rows: Bytes, vector: Floats, start: int) -> Floats:
    """rows[:, start:][:, : len(vector)] @ vector, for a vector whose length is a multiple of 32."""
    out = np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        even, odd, first = splat(0.0), splat(0.0), row * rows.shape[1] + start
        for at in range(0, len(vector), 2 * WIDTH):
            even = fma(load_bytes(rows, first + at), load(vector, at), even)
            odd = fma(load_bytes(rows, first + at + WIDTH), load(vector, at + WIDTH), odd)
        out[row] = total(even + odd)
    return out


@kernel
def combine(amounts: Floats, rows: Bytes) -> Floats:
    """amounts @ rows, likewise."""
    out, length = np.zeros(rows.shape[1], np.float32), rows.shape[1]
    for row in range(len(rows)):
        for at in range(0, length, WIDTH):
            store(out, at, fma(load_bytes(rows, row * length + at), amounts[row], load(out, at)))
    return out


def nearest(rows: Bytes, chosen: Ints, vector: Floats, count: int) -> Ints:
    """Up to `count` of the chosen rows, with the largest products. The vector is first rounded to 16 bits."""
    best = np.empty(min(count, len(chosen)), np.int64)
    _nearest(rows, chosen, as_pairs(vector)[0], best, np.full(len(best), -np.inf, np.float32))
    return best


@kernel
def _nearest(rows: Bytes, chosen: Ints, pairs: Floats, best: Ints, products: Floats) -> None:
    length = rows.shape[1]
    for index in range(len(chosen)):
        sums, first, ahead = splat(0.0), chosen[index] * length, chosen[min(index + _LOOKAHEAD, len(chosen) - 1)]
        for at in range(0, length, _LINE):
            prefetch(rows, ahead * length + at)
        for at in range(0, len(pairs), WIDTH):
            sums = add_products(load_byte_pairs(rows, first + 2 * at), load(pairs, at), sums)
        product, place = total(as_floats(sums)), len(best) - 1
        if product > products[place]:
            while place and product > products[place - 1]:
                best[place], products[place], place = best[place - 1], products[place - 1], place - 1
            best[place], products[place] = chosen[index], product
