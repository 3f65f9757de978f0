"""Aligns frames to a UBM, and applies linear maps that depend on that alignment.

The UBM picks the few Gaussians that explain a frame. Given those, a MAP-adapted speaker's likelihood ratio is one dot
product for each Gaussian, and so is a frame's share of a supervector's projection.
"""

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
    if_greater,
    load,
    log2,
    maximum,
    padded,
    padded_rows,
    splat,
    store,
)
from streamid.dsp.tiles import PANEL, gather, multiply, pick, store_panel
from streamid.jit import inlined, kernel
from streamid.models.gmm import LN2, Mixture, append_squares, pack_mixtures

TOP = 3
SOFTNESS = 0.7  # scales log densities; sharing frames more evenly helps when there are few of them


class Alignment(NamedTuple):
    gaussians: Ints  # [frame, TOP]
    posteriors: Floats


class Aligner:
    """Only coarse features choose the Gaussians, so that the choice follows the sound rather than the speaker."""

    def __init__(self, mixture: Mixture, columns: Ints) -> None:
        self.gaussians, self._columns = len(mixture.weights), columns.astype(np.int64)
        self._panels = pack_mixtures([mixture])

    def align(self, features: Floats, chosen: Ints) -> Alignment:
        alignment = Alignment(np.empty((len(chosen), TOP), np.int64), np.empty((len(chosen), TOP), np.float32))
        tiles = (aligned(rows * WIDTH) for rows in (max(features.shape[1], self.gaussians), 2 * len(self._columns)))
        _align(self._panels, self._columns, features, chosen, *alignment, *tiles)
        return alignment

    def statistics(self, features: Floats) -> Floats:
        """Baum-Welch statistics: each Gaussian's occupancy and weighted sum, as [gaussian, 1 + padded dimension]."""
        rows = padded_rows(features) if features.shape[1] % WIDTH else np.ascontiguousarray(features, np.float32)
        sums = np.zeros((self.gaussians, 1 + rows.shape[1]), np.float32)
        _accumulate(rows, *self.align(rows, np.arange(len(rows))), sums)
        return sums


class GaussianMaps:
    """For each output and Gaussian, weights on [1, features]. A frame mixes its Gaussians' by their posteriors."""

    def __init__(self, weights: Floats, logarithmic: bool) -> None:
        """`weights` is [output, gaussian, 1 + dimension]. Logarithmic outputs are mixed as likelihoods."""
        outputs, gaussians, rows = weights.shape
        self.width, self._logarithmic = padded(outputs), logarithmic
        self._weights = aligned(gaussians, self.width // WIDTH, rows, WIDTH)
        for first in range(0, outputs, WIDTH):
            group = weights[first : first + WIDTH].transpose(1, 2, 0)
            self._weights[:, first // WIDTH, :, : group.shape[-1]] = group / (LN2 if logarithmic else 1)

    def apply(self, features: Floats, chosen: Ints, alignment: Alignment, out: Floats) -> None:
        """The chosen rows of `out` must start as zeros."""
        pairs = alignment.gaussians.ravel(), alignment.posteriors.ravel()
        _apply(self._weights, self._logarithmic, features, chosen, *pairs, out, aligned(PANEL * WIDTH))


@kernel
def _align(
    panels: Floats,
    columns: Ints,
    features: Floats,
    chosen: Ints,
    gaussians: Ints,
    posteriors: Floats,
    tile: Floats,
    coarse: Floats,
) -> None:
    starts = np.empty(WIDTH, np.int64)
    for first in range(0, len(chosen), WIDTH):
        pick(chosen, first, features.shape[1], starts)
        gather(features, starts, features.shape[1], tile)
        for row in range(len(columns)):
            store(coarse, row * WIDTH, load(tile, columns[row] * WIDTH))
        append_squares(coarse, len(columns))
        multiply(panels, 0, len(panels), coarse, tile)
        best = second = third = splat(-np.inf)
        best_at = second_at = third_at = splat(0.0)
        for gaussian in range(len(panels) * PANEL):
            density = load(tile, gaussian * WIDTH)
            third_at = if_greater(density, second, second_at, if_greater(density, third, gaussian, third_at))
            third = if_greater(density, second, second, maximum(density, third))
            second_at = if_greater(density, best, best_at, if_greater(density, second, gaussian, second_at))
            second = if_greater(density, best, best, maximum(density, second))
            best_at, best = if_greater(density, best, gaussian, best_at), maximum(density, best)
        second, third = exp2((second - best) * SOFTNESS), exp2((third - best) * SOFTNESS)
        best = 1.0 / (1.0 + second + third)
        for row, values in enumerate((best_at, second_at, third_at, best, second * best, third * best)):
            store(tile, row * WIDTH, values)
        for lane in range(min(WIDTH, len(chosen) - first)):
            for rank in range(TOP):
                gaussians[first + lane, rank] = tile[rank * WIDTH + lane]
                posteriors[first + lane, rank] = tile[(TOP + rank) * WIDTH + lane]


@kernel
def _accumulate(features: Floats, gaussians: Ints, posteriors: Floats, sums: Floats) -> None:
    for frame in range(len(features)):
        for rank in range(TOP):
            posterior, row = posteriors[frame, rank], sums[gaussians[frame, rank]]
            row[0] += posterior
            for at in range(0, features.shape[1], WIDTH):
                store(row, 1 + at, fma(load(features[frame], at), posterior, load(row, 1 + at)))


@inlined
def _sort_by_gaussian(gaussians: Ints, ends: Ints, order: Ints) -> None:
    for gaussian in gaussians:
        ends[gaussian] += 1
    start = 0
    for gaussian in range(len(ends)):
        start, ends[gaussian] = start + ends[gaussian], start
    for pair in range(len(gaussians)):
        order[ends[gaussians[pair]]] = pair
        ends[gaussians[pair]] += 1


@inlined
def _mix(term: Lanes, logarithmic: bool, posterior: float, out: Floats, at: int) -> None:
    if logarithmic:
        term = exp2(if_greater(term, 100.0, 100.0, term))
    store(out, at, fma(term, posterior, load(out, at)))


@inlined
def _products(weights: Floats, features: Floats, starts: Ints, products: Floats) -> None:
    """Of one block of outputs, for the PANEL frames that begin at `starts`."""
    at0, at1, at2, at3 = starts[0], starts[1], starts[2], starts[3]
    at4, at5, at6, at7 = starts[4], starts[5], starts[6], starts[7]
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = load(weights, 0)
    for column in range(len(weights) - 1):
        x = load(weights, (1 + column) * WIDTH)
        sum0, sum1 = fma(x, broadcast(features, at0 + column), sum0), fma(x, broadcast(features, at1 + column), sum1)
        sum2, sum3 = fma(x, broadcast(features, at2 + column), sum2), fma(x, broadcast(features, at3 + column), sum3)
        sum4, sum5 = fma(x, broadcast(features, at4 + column), sum4), fma(x, broadcast(features, at5 + column), sum5)
        sum6, sum7 = fma(x, broadcast(features, at6 + column), sum6), fma(x, broadcast(features, at7 + column), sum7)
    store_panel(products, 0, (sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7))


@kernel
def _apply(
    weights: Floats,
    logarithmic: bool,
    features: Floats,
    chosen: Ints,
    gaussians: Ints,
    posteriors: Floats,
    out: Floats,
    products: Floats,
) -> None:
    """Frames that share a Gaussian go together, so its weights are fetched once. Here the outputs take the lanes."""
    ends, order = np.zeros(len(weights), np.int64), np.empty(len(gaussians), np.int64)
    _sort_by_gaussian(gaussians, ends, order)
    starts, rows = np.empty(PANEL, np.int64), np.empty(PANEL, np.int64)
    for gaussian in range(len(weights)):
        for first in range(ends[gaussian - 1] if gaussian else 0, ends[gaussian], PANEL):
            count = min(PANEL, ends[gaussian] - first)
            for member in range(PANEL):
                rows[member] = chosen[order[first + min(member, count - 1)] // TOP]
                starts[member] = rows[member] * features.shape[1]
            for block in range(weights.shape[1]):
                _products(weights[gaussian, block], features, starts, products)
                for member in range(count):
                    at = rows[member] * out.shape[1] + block * WIDTH
                    _mix(load(products, member * WIDTH), logarithmic, posteriors[order[first + member]], out, at)
    for row in chosen[: len(chosen) * logarithmic]:
        for at in range(row * out.shape[1], row * out.shape[1] + weights.shape[1] * WIDTH, WIDTH):
            store(out, at, log2(load(out, at)) * LN2)
