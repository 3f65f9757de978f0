"""The power spectrum of a tile of frames.

With one frame in each lane, an FFT needs no shuffles and never leaves the first-level cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamid.dsp.lanes import WIDTH, Floats, Ints, Lanes, broadcast, fma, load, store
from streamid.jit import inlined


class FftPlan(NamedTuple):
    taper: Floats
    twiddles: Floats  # [size, 2]: exp(-2 pi i k / size)
    order: Ints  # [size / 2 + 1]: where the half-size complex transform leaves each bin

    @classmethod
    def of(cls, taper: NDArray[np.floating], size: int) -> FftPlan:
        angles = -2 * np.pi * np.arange(size) / size
        bits = size.bit_length() - 2
        order = [int(f"{k % (size // 2):0{bits}b}"[::-1], 2) for k in range(size // 2 + 1)]
        twiddles = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return cls(taper.astype(np.float32), twiddles.astype(np.float32), np.array(order, np.int64))


@inlined
def _get(tile: Floats, point: int) -> tuple[Lanes, Lanes]:
    return load(tile, 2 * point * WIDTH), load(tile, (2 * point + 1) * WIDTH)


@inlined
def _put(tile: Floats, point: int, real: Lanes, imag: Lanes) -> None:
    store(tile, 2 * point * WIDTH, real)
    store(tile, (2 * point + 1) * WIDTH, imag)


@inlined
def _rotate(real: Lanes, imag: Lanes, twiddles: Floats, k: int) -> tuple[Lanes, Lanes]:
    cos, sin = broadcast(twiddles, 2 * k), broadcast(twiddles, 2 * k + 1)
    return real * cos - imag * sin, fma(real, sin, imag * cos)


@inlined
def _transform(tile: Floats, points: int, twiddles: Floats) -> None:
    """Complex, in place, by decimation in frequency, two radix-2 stages a pass. The result is in bit-reversed order."""
    span = points
    while span >= 4:
        quarter, step = span // 4, 2 * points // span
        for start in range(0, points, span):
            for k in range(quarter):
                at = start + k
                ar, ai = _get(tile, at)
                br, bi = _get(tile, at + quarter)
                cr, ci = _get(tile, at + 2 * quarter)
                dr, di = _get(tile, at + 3 * quarter)
                ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
                br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
                _put(tile, at, ar + br, ai + bi)
                real, imag = _rotate(ar - br, ai - bi, twiddles, 2 * k * step)
                _put(tile, at + quarter, real, imag)
                real, imag = _rotate(cr + di, ci - dr, twiddles, k * step)
                _put(tile, at + 2 * quarter, real, imag)
                real, imag = _rotate(cr - di, ci + dr, twiddles, 3 * k * step)
                _put(tile, at + 3 * quarter, real, imag)
        span = quarter
    if span == 2:
        for at in range(0, points, 2):
            ar, ai = _get(tile, at)
            br, bi = _get(tile, at + 1)
            _put(tile, at, ar + br, ai + bi)
            _put(tile, at + 1, ar - br, ai - bi)


@inlined
def power_spectrum(plan: FftPlan, tile: Floats, power: Floats) -> None:
    """Taper the tile's samples, pad them with zeros and write size / 2 + 1 rows of `power`. The tile is used up."""
    taper, twiddles, order = plan
    points = len(twiddles) // 2
    for row in range(len(taper)):
        store(tile, row * WIDTH, load(tile, row * WIDTH) * broadcast(taper, row))
    for row in range(len(taper), 2 * points):
        store(tile, row * WIDTH, 0.0)
    _transform(tile, points, twiddles)
    # Even samples went in as real parts and odd ones as imaginary parts: separate their spectra, and join them.
    for k in range(points // 2 + 1):
        ar, ai = _get(tile, order[k])
        br, bi = _get(tile, order[points - k])
        even_real, even_imag = ar + br, ai - bi
        odd_real, odd_imag = _rotate(ai + bi, br - ar, twiddles, k)
        real, imag = even_real + odd_real, even_imag + odd_imag
        store(power, k * WIDTH, fma(real, real, imag * imag) * 0.25)
        real, imag = even_real - odd_real, even_imag - odd_imag
        store(power, (points - k) * WIDTH, fma(real, real, imag * imag) * 0.25)
