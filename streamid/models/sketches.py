"""Embeddings as strings of bits, to search a large gallery: the fewer bits differ, the more alike they are."""

import functools
from statistics import NormalDist
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamid.dsp.lanes import Ints
from streamid.jit import kernel

BITS = 4608  # at least. Their error is then under half of how far strangers' cosines spread

Sketches = NDArray[np.uint64]


def sketch(embedding: np.ndarray) -> bytes:
    """For each element and each of some levels, whether it lies above. Its length must be a multiple of 64."""
    values = embedding.astype(np.float32)
    levels = _levels(-(-BITS // len(values))) * np.sqrt(values @ values / len(values))
    return np.packbits(values > levels).tobytes()


@functools.cache
def _levels(count: int) -> np.ndarray:
    """They cut a normal distribution into equal shares."""
    return np.array([[NormalDist().inv_cdf((level + 1) / (count + 1))] for level in range(count)], np.float32)


def nearest(sketches: Sketches, chosen: Ints, wanted: bytes, count: int) -> Ints:
    """Up to `count` of the chosen rows, the nearest first."""
    best = np.empty(min(count, len(chosen)), np.int64)
    _nearest(sketches, chosen, np.frombuffer(wanted, np.uint64), best, np.full(len(best), 8 * len(wanted) + 1))
    return best


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def _nearest(sketches: Sketches, chosen: Ints, wanted: Sketches, best: Ints, distances: Ints) -> None:
    for row in chosen:
        words, distance, place = sketches[row], 0, len(best) - 1
        for at in range(len(wanted)):
            distance += _ones(words[at] ^ wanted[at])
        if distance < distances[place]:
            while place and distance < distances[place - 1]:
                best[place], distances[place], place = best[place - 1], distances[place - 1], place - 1
            best[place], distances[place] = row, distance
