"""Nearest neighbours by an inverted file: vectors are sorted into cells, and each is compared with only a few cells.

Of 3,000 vectors each meets about a quarter, and of 100,000 a tenth.
"""

import numpy as np

from streamid.dsp.lanes import Floats, Ints

CELLS_PER_ROOT, VISITS_PER_ROOT = 2, 2.5  # of the number of vectors, and of cells
KMEANS_ROUNDS, KMEANS_SAMPLES_PER_CELL = 4, 32
ROWS_AT_ONCE = 1024  # which bounds the memory


def nearest(vectors: Floats, count: int) -> list[list[int]]:
    """For each unit vector, up to `count` others that are nearly always its nearest, in no order."""
    centres = _centres(vectors, min(round(CELLS_PER_ROOT * len(vectors) ** 0.5), len(vectors)))
    homes = _nearest_cells(vectors, centres, 1)
    visits = _nearest_cells(vectors, centres, round(VISITS_PER_ROOT * len(centres) ** 0.5))
    found, cosines = np.full((len(vectors), count), -1), np.full((len(vectors), count), -np.inf, np.float32)
    for members, visitors in zip(_by_cell(homes, len(centres)), _by_cell(visits, len(centres)), strict=True):
        for rows in _pieces(visitors):
            new = np.where(rows[:, None] == members, -np.inf, vectors[rows] @ vectors[members].T)
            all_cosines = np.hstack([cosines[rows], new])
            all_found = np.hstack([found[rows], np.broadcast_to(members, new.shape)])
            best = _largest(all_cosines, count)
            cosines[rows], found[rows] = (np.take_along_axis(each, best, 1) for each in (all_cosines, all_found))
    return [row[known].tolist() for row, known in zip(found, np.isfinite(cosines), strict=True)]


def unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))


def _centres(vectors: Floats, count: int) -> Floats:
    """By spherical k-means, on a sample."""
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: count * KMEANS_SAMPLES_PER_CELL]]
    centres = sample[:count]
    for _ in range(KMEANS_ROUNDS):
        sums = np.zeros_like(centres)
        np.add.at(sums, _nearest_cells(sample, centres, 1)[:, 0], sample)
        centres = unit(sums)
    return centres


def _nearest_cells(vectors: Floats, centres: Floats, count: int) -> Ints:
    return np.concatenate([_largest(piece @ centres.T, count).copy() for piece in _pieces(vectors)])


def _largest(values: Floats, count: int) -> Ints:
    """Their columns, for each row."""
    count = min(count, values.shape[1])
    return np.argpartition(values, -count)[:, -count:]


def _by_cell(cells: Ints, count: int) -> list[Ints]:
    """From each row's cells to each cell's rows."""
    rows = np.argsort(cells, axis=None, kind="stable") // cells.shape[1]
    return np.split(rows, np.bincount(cells.ravel(), minlength=count).cumsum()[:-1])


def _pieces(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
