"""Scores cepstra against every speaker with NumPy."""

from pathlib import Path

import numpy as np

from benchmarks.speed.peers import CEPSTRA, GAUSSIANS, Band

TERMS = 2 * CEPSTRA + 1
CHUNK_BYTES, CHUNK_SPEAKERS = 768 << 10, 48  # the fastest of the sizes tried, with 1 MB of L2 cache


def _read(models: Path, band: Band) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    with np.load(models) as file:
        return file["names"].tolist(), *(file[f"{band.name}/{key}"] for key in ("weights", "means", "variances"))


def _terms(models: Path, band: Band) -> tuple[list[str], np.ndarray]:
    """A log density is a dot product with [x, x * x, 1]. Returns its terms as [speaker, gaussian, term]."""
    names, weights, means, variances = _read(models, band)
    offsets = np.log(weights) - 0.5 * (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=2)
    return names, np.concatenate([means / variances, -0.5 / variances, offsets[..., None]], axis=2, dtype=np.float32)


class NumpyScorer:
    """One matrix product and a log-sum-exp in place, for as many speakers and frames as stay in cache.

    Gaussians lie along the first axis, so that NumPy reduces whole rows. Along the last, it is several times slower.
    """

    def __init__(self, models: Path, band: Band) -> None:
        self.names, terms = _terms(models, band)
        groups = np.split(terms, range(CHUNK_SPEAKERS, len(terms), CHUNK_SPEAKERS))
        self._matrices = [group.swapaxes(0, 1).reshape(-1, TERMS) for group in groups]
        self._densities = np.empty(CHUNK_BYTES // 4, np.float32)
        self._frames = len(self._densities) // len(self._matrices[0])

    def totals(self, cepstra: np.ndarray) -> np.ndarray:
        """Each speaker's log-likelihood of [cepstrum, frame]."""
        expanded = np.ones((TERMS, cepstra.shape[1]), np.float32)
        expanded[:CEPSTRA] = cepstra
        np.square(cepstra, out=expanded[CEPSTRA:-1])
        totals = np.zeros(len(self.names))
        for start in range(0, cepstra.shape[1], self._frames):
            chunk = expanded[:, start : start + self._frames]
            for number, matrix in enumerate(self._matrices):
                totals[number * CHUNK_SPEAKERS : (number + 1) * CHUNK_SPEAKERS] += self._score(matrix, chunk)
        return totals

    def _score(self, matrix: np.ndarray, chunk: np.ndarray) -> np.ndarray:
        out = self._densities[: len(matrix) * chunk.shape[1]].reshape(len(matrix), -1)
        densities = np.matmul(matrix, chunk, out=out).reshape(GAUSSIANS, -1)
        peaks = densities.max(axis=0)
        densities -= peaks
        sums = np.exp(densities, out=densities).sum(axis=0)
        peaks += np.log(sums, out=sums)
        return peaks.reshape(-1, chunk.shape[1]).sum(axis=1)
