"""Fits the embedding's space: its centre, its whitening, and what channels do to it."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import linalg
from scipy.cluster.vq import kmeans2

from streamid.calibrating.trials import World
from streamid.dsp.presets import BANDS
from streamid.models.arrays import quantise
from streamid.models.space import Whitening, memberships, whiten, widened

CHANNEL_DIRECTIONS, COHORT_DIRECTIONS = 32, 128
MAX_AXES, MAX_KINDS, WORLDS_PER_KIND = 256, 96, 12
WORLD_WEIGHT = 1.0  # of what speakers in one channel share, beside how one speaker varies
RIDGE = 0.15  # of the mean variance: smaller ones are not blown up
# The same, for whitening. An embedding of no more than HEAD_SIZE comes from a trained head, which leaves little to do.
POOLED_RIDGE, HEAD_RIDGE, HEAD_SIZE = 0.4, 5.0, 512
PULL_PRIOR = 20  # clips. A kind of channel with fewer is taken to do little


def fit_space(worlds: Sequence[World]) -> dict[str, np.ndarray]:
    worlds = [world for world in worlds if len(world.speakers) > 1]
    bands = np.concatenate([np.full(len(world.speakers), world.band) for world in worlds])
    embeddings = widened(np.concatenate([world.embeddings for world in worlds]))
    rows = embeddings.astype(np.float64)
    in_band = [(bands == band) | (band not in bands) for band in range(len(BANDS))]
    centres = np.array([rows[chosen].mean(axis=0) for chosen in in_band])
    rows -= centres[bands]
    within, _ = _scatter(rows, np.concatenate([world.speakers for world in worlds]) * len(BANDS) + bands)
    in_world = np.repeat(np.arange(len(worlds)), [len(world.speakers) for world in worlds])
    inside, between = _scatter(rows, in_world)
    ridge, floor = (
        share * within.trace() / len(within)
        for share in (RIDGE, POOLED_RIDGE if len(within) > HEAD_SIZE else HEAD_RIDGE)
    )

    variances, axes = (each[..., : -MAX_AXES - 1 : -1] for each in linalg.eigh(within + WORLD_WEIGHT * between))
    shrinkage = 1 - np.sqrt((variances[-1] + floor) / (variances + floor))
    ratios, found = (
        each[..., : -CHANNEL_DIRECTIONS - 1 : -1] for each in linalg.eigh(between, inside + ridge * np.eye(len(within)))
    )
    channels = (found * np.sqrt(ratios.clip(0) / (1 + ratios))).T
    whitened, count = (
        rows - (rows @ axes * shrinkage) @ axes.T,
        int(np.clip(len(worlds) // WORLDS_PER_KIND, 1, MAX_KINDS)),
    )
    kinds, pulls = zip(
        *(_fit_kinds((rows @ channels.T)[chosen], whitened[chosen], in_world[chosen], count) for chosen in in_band),
        strict=True,
    )
    (codes, steps), (pull_codes, pull_steps), (channel_codes, channel_steps) = (
        quantise(np.ascontiguousarray(each)) for each in (axes.T, pulls, channels)
    )
    whitening = Whitening(
        centres.astype(np.float32),
        codes,
        (shrinkage * steps[:, 0] ** 2).astype(np.float32),
        channel_codes,
        channel_steps[:, 0],
        np.array(kinds),
        pull_codes,
        pull_steps[..., 0],
    )
    cohorts = (
        np.array([whiten(whitening, band, each, 1.0)[0] for each in embeddings[chosen]])
        for band, chosen in enumerate(in_band)
    )
    cohort, cohort_steps = quantise(np.array([_principal_deviations(each) for each in cohorts]))
    return whitening._asdict() | {"cohort": cohort, "cohort_steps": cohort_steps[..., 0]}


def _principal_deviations(cohort: np.ndarray) -> np.ndarray:
    """Rows whose products with a voice have about the same sum of squares as the cohort's have a mean."""
    variances, axes = (each[..., -COHORT_DIRECTIONS:] for each in linalg.eigh(cohort.T @ cohort / len(cohort)))
    return np.ascontiguousarray((axes * np.sqrt(variances.clip(1e-12))).T)


def _fit_kinds(
    channels: np.ndarray, whitened: np.ndarray, worlds: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Clusters of worlds, and how each pulls everyone's embedding. Whitening alone misses the rare and strong ones."""
    means = np.array([channels[worlds == world].mean(axis=0) for world in np.unique(worlds)])
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which do no harm
        kinds = kmeans2(means, np.resize(means, (count, means.shape[1])), 20, minit="matrix")[0]
    kinds = kinds.astype(np.float32)
    shares = np.array([memberships(channel, kinds) for channel in channels.astype(np.float32)], np.float64)
    return kinds, np.linalg.solve(shares.T @ shares + PULL_PRIOR * np.eye(count), shares.T @ whitened)


def _scatter(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance within classes, and that of their means."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), rows.shape[1]))
    np.add.at(means, classes, rows / counts[classes, None])
    residuals = rows - means[classes]
    return residuals.T @ residuals / max(len(rows) - len(counts), 1), means.T @ means / len(means)
