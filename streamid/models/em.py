"""Trains a diagonal Gaussian mixture by expectation-maximisation."""

import numpy as np

from streamid.dsp.lanes import Floats, padded_rows
from streamid.models.gmm import Mixture, write_posteriors

MAX_ITERATIONS = 100
TOLERANCE = 1e-3  # gain in mean log-likelihood below which training stops
VARIANCE_FLOOR = 0.01  # of the overall variance; stops a Gaussian from collapsing onto repeated frames


def train_mixture(features: Floats, gaussians: int, seed: int = 0) -> Mixture:
    frames, rows = len(features), padded_rows(features)
    powers = np.hstack([np.ones((frames, 1), np.float32), features, features * features])
    spread = features.var(axis=0) + np.float32(1e-4)
    seeds = np.random.default_rng(seed).choice(frames, gaussians, replace=frames < gaussians)
    mixture = Mixture(np.full(gaussians, 1 / gaussians, np.float32), features[seeds], np.tile(spread, (gaussians, 1)))
    posteriors, previous = np.empty((frames, gaussians), np.float32), -np.inf
    for _ in range(MAX_ITERATIONS):
        likelihood = float(write_posteriors(mixture, rows, posteriors).mean())
        sums = posteriors.T @ powers
        counts = sums[:, :1] + np.float32(1e-6)
        means, squares = np.hsplit(sums[:, 1:] / counts, 2)
        mixture = Mixture(counts[:, 0] / counts.sum(), means, np.maximum(squares - means**2, VARIANCE_FLOOR * spread))
        if likelihood - previous < TOLERANCE:
            break
        previous = likelihood
    return mixture
