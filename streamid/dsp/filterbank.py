"""Triangular filters over a tile of spectra."""

import functools
from typing import NamedTuple

import numpy as np

from streamid.audio import WIDE_RATE
from streamid.dsp.lanes import WIDTH, Floats, Ints, Lanes, broadcast, fma, load, log2, store
from streamid.jit import inlined

FFT_SIZE = 512  # at the wide rate
BIN_HZ = WIDE_RATE / FFT_SIZE
MEL_KNEE_HZ = 700


class Filterbank(NamedTuple):
    bins: Ints  # [filter, 2]: the first, and one past the last
    weights: Floats  # [filter, bin]

    @classmethod
    @functools.cache
    def of(cls, low_hz: float, high_hz: float, count: int, knee_hz: float = MEL_KNEE_HZ) -> Filterbank:
        """Evenly spaced in log(1 + hertz / knee_hz), each from one neighbour's peak to the other's."""
        edges = np.linspace(np.log1p(low_hz / knee_hz), np.log1p(high_hz / knee_hz), count + 2)
        warped = np.log1p(np.arange(FFT_SIZE // 2 + 1) * BIN_HZ / knee_hz)
        weights = np.array([np.interp(warped, edges[i : i + 3], (0, 1, 0)) for i in range(count)], np.float32)
        return cls(np.array([np.flatnonzero(row)[[0, -1]] + (0, 1) for row in weights]), weights)


@inlined
def apply_filters(filters: Filterbank, spectrum: Floats, floor: Lanes, out: Floats) -> None:
    """Write log2 of each filter's output."""
    bins, weights = filters
    for row in range(len(bins)):
        output = floor
        for k in range(bins[row, 0], bins[row, 1]):
            output = fma(load(spectrum, k * WIDTH), broadcast(weights, row * weights.shape[1] + k), output)
        store(out, row * WIDTH, log2(output))
