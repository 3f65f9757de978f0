"""Diagonal Gaussian mixture models (GMMs): the one place where their density is computed, for training and for scoring.

A Gaussian's log density is a dot product with [x, x * x], so a bank of mixtures is one matrix. Kernels work in
base 2, where exp and log are cheapest; scores leave in natural logarithms.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamid.dsp.lanes import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    aligned,
    broadcast,
    exp2,
    fma,
    load,
    log2,
    maximum,
    padded,
    splat,
    sqrt,
    store,
)
from streamid.dsp.pairs import LONGEST, add_products, as_floats, as_pairs, pair
from streamid.dsp.tiles import PANEL, gather, multiply, pack, pick, scatter
from streamid.jit import inlined, kernel

LN2 = math.log(2)


class Mixture(NamedTuple):
    weights: Floats  # [gaussian], a multiple of 16 of them
    means: Floats  # [gaussian, dimension]
    variances: Floats


def _terms(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Each Gaussian's weights on [x, x * x], and its offset."""
    weights, means, variances = (part.astype(np.float64) for part in mixture)
    offsets = np.log(weights) - 0.5 * (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=1)
    return np.hstack([means / variances, -0.5 / variances]) / LN2, offsets / LN2


def _joined(mixtures: Sequence[Mixture]) -> Mixture:
    return Mixture._make(np.concatenate(part, dtype=np.float64) for part in zip(*mixtures, strict=True))


def pack_mixtures(mixtures: Sequence[Mixture]) -> Floats:
    return pack(*_terms(_joined(mixtures)))


def write_posteriors(mixture: Mixture, features: Floats, out: Floats) -> Floats:
    """Write each frame's posteriors, in full precision, and return the frames' log-likelihoods."""
    likelihoods, (gaussians, dimensions) = np.empty(padded(len(features)), np.float32), mixture.means.shape
    tiles = aligned(2 * padded(dimensions) * WIDTH), aligned(gaussians * WIDTH)
    _posteriors(pack_mixtures([mixture]), features, np.arange(len(features)), out, likelihoods, *tiles)
    return likelihoods[: len(features)]


class MixtureBank:
    """Scores frames against mixtures of one size, fused from the matrix product to the log-sum-exp.

    The product is in 16-bit integers, which pair each feature with its square. Features are first standardised, and
    every frame and Gaussian has its own scale, so 99% of scores are within about 0.005.
    """

    def __init__(self, mixtures: Sequence[Mixture]) -> None:
        self.width = padded(len(mixtures))
        self._gaussians, dimensions = mixtures[0].means.shape
        if self._gaussians % 16 or any(each.means.shape != mixtures[0].means.shape for each in mixtures):
            raise ValueError("a bank's mixtures must share one size, with a multiple of 16 Gaussians")
        weights, means, variances = _joined(mixtures)
        centre, spread = means.mean(axis=0), np.sqrt(means.var(axis=0) + variances.mean(axis=0))
        self._standardiser = np.array([1 / spread, -centre / spread], np.float32)
        terms, offsets = _terms(Mixture(weights, (means - centre) / spread, variances / spread**2))
        pairs, steps = as_pairs(np.stack(np.hsplit(terms, 2), axis=-1).reshape(len(terms), -1))
        rows = np.column_stack([pairs, steps, (offsets - np.log2(spread).sum()).astype(np.float32)])
        self._panels = aligned(len(rows) // PANEL, dimensions + 2, PANEL)
        self._panels[:] = rows.reshape(-1, PANEL, dimensions + 2).transpose(0, 2, 1)

    def score(self, features: Floats, chosen: Ints, scores: Floats) -> None:
        """Write the log-likelihoods of the chosen rows of `features` to the same rows of `scores`.

        The rows of both are padded to a multiple of WIDTH.
        """
        tiles = (aligned(rows * WIDTH) for rows in (features.shape[1], self._gaussians, self.width))
        _score(self._panels, self._standardiser, features, chosen, scores, *tiles)


@inlined
def append_squares(tile: Floats, dimensions: int) -> None:
    for row in range(dimensions):
        x = load(tile, row * WIDTH)
        store(tile, (dimensions + row) * WIDTH, x * x)


@inlined
def _pair_with_squares(standardiser: Floats, tile: Floats) -> Lanes:
    """In place. Returns each frame's step."""
    dimensions, length = standardiser.shape[1], splat(1e-6)
    for row in range(dimensions):
        x = fma(load(tile, row * WIDTH), standardiser[0, row], standardiser[1, row])
        store(tile, row * WIDTH, x)
        length = fma(x * x, fma(x, x, 1.0), length)
    step = sqrt(length) * (1 / LONGEST)
    scale = 1.0 / step
    for row in range(dimensions):
        x = load(tile, row * WIDTH)
        store(tile, row * WIDTH, pair(x * scale, x * scale * x))
    return step


@inlined
def _densities(panels: Floats, first: int, tile: Floats, step: Lanes, out: Floats) -> None:
    """Fill `out` from the panels that begin at `first`. Each holds pairs, then steps, then offsets."""
    for panel in range(len(out) // (PANEL * WIDTH)):
        at = (first + panel) * panels.shape[1] * PANEL
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = splat(0.0)
        for row in range(panels.shape[1] - 2):
            x = load(tile, row * WIDTH)
            sum0 = add_products(x, broadcast(panels, at), sum0)
            sum1 = add_products(x, broadcast(panels, at + 1), sum1)
            sum2 = add_products(x, broadcast(panels, at + 2), sum2)
            sum3 = add_products(x, broadcast(panels, at + 3), sum3)
            sum4 = add_products(x, broadcast(panels, at + 4), sum4)
            sum5 = add_products(x, broadcast(panels, at + 5), sum5)
            sum6 = add_products(x, broadcast(panels, at + 6), sum6)
            sum7 = add_products(x, broadcast(panels, at + 7), sum7)
            at += PANEL
        sums = sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7
        for row in range(PANEL):
            density = fma(as_floats(sums[row]) * step, broadcast(panels, at + row), broadcast(panels, at + PANEL + row))
            store(out, (panel * PANEL + row) * WIDTH, density)


@inlined
def _log_sum_exp(densities: Floats) -> Lanes:
    # Two chains of each, since one would wait on its own last result.
    even, odd = load(densities, 0), load(densities, WIDTH)
    for at in range(2 * WIDTH, len(densities), 2 * WIDTH):
        even, odd = maximum(even, load(densities, at)), maximum(odd, load(densities, at + WIDTH))
    peak = maximum(even, odd)
    even, odd = splat(0.0), splat(0.0)
    for at in range(0, len(densities), 2 * WIDTH):
        even, odd = even + exp2(load(densities, at) - peak), odd + exp2(load(densities, at + WIDTH) - peak)
    return peak + log2(even + odd)


@kernel
def _score(
    panels: Floats,
    standardiser: Floats,
    features: Floats,
    chosen: Ints,
    scores: Floats,
    tile: Floats,
    densities: Floats,
    score_tile: Floats,
) -> None:
    starts = np.empty(WIDTH, np.int64)
    panels_each = len(densities) // WIDTH // PANEL
    for first in range(0, len(chosen), WIDTH):
        pick(chosen, first, features.shape[1], starts)
        gather(features, starts, standardiser.shape[1], tile)
        step = _pair_with_squares(standardiser, tile)
        for mixture in range(len(panels) // panels_each):
            _densities(panels, mixture * panels_each, tile, step, densities)
            store(score_tile, mixture * WIDTH, _log_sum_exp(densities) * LN2)
        pick(chosen, first, scores.shape[1], starts)
        scatter(score_tile, scores.shape[1], scores, starts)


@kernel
def _posteriors(
    panels: Floats,
    features: Floats,
    chosen: Ints,
    posteriors: Floats,
    likelihoods: Floats,
    tile: Floats,
    densities: Floats,
) -> None:
    starts, dimensions = np.empty(WIDTH, np.int64), (panels.shape[1] - 1) // 2
    for first in range(0, len(chosen), WIDTH):
        pick(chosen, first, features.shape[1], starts)
        gather(features, starts, dimensions, tile)
        append_squares(tile, dimensions)
        multiply(panels, 0, len(panels), tile, densities)
        likelihood = _log_sum_exp(densities)
        store(likelihoods, first, likelihood * LN2)
        for at in range(0, len(densities), WIDTH):
            store(densities, at, exp2(load(densities, at) - likelihood))
        pick(chosen, first, posteriors.shape[1], starts)
        scatter(densities, posteriors.shape[1], posteriors, starts)
