"""Gaussian mixtures, alignment and EM against slow, obvious references."""

import numpy as np
import pytest
from kernel_rig import GUARD, random_floats, spoilt_padding
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from streamid.dsp.lanes import aligned, padded, padded_rows
from streamid.models.alignment import SOFTNESS, TOP, Aligner, GaussianMaps
from streamid.models.em import train_mixture
from streamid.models.gmm import Mixture, MixtureBank, write_posteriors


def random_mixture(rng, gaussians, dimensions):
    variances = rng.uniform(0.3, 3, (gaussians, dimensions)).astype(np.float32)
    return Mixture(np.float32(rng.dirichlet([2] * gaussians)), random_floats(rng, gaussians, dimensions), variances)


def log_densities(mixture, features):
    """[frame, gaussian], weights included."""
    each = norm.logpdf(features[:, None].astype(float), mixture.means, np.sqrt(mixture.variances.astype(float)))
    return each.sum(axis=2) + np.log(mixture.weights)


@pytest.mark.parametrize(
    ("speakers", "gaussians", "dimensions", "frames"),
    [(1, 16, 1, 1), (3, 32, 20, 37), (16, 32, 16, 16), (17, 48, 33, 15), (49, 32, 20, 100)],
)
def test_mixture_scores(speakers, gaussians, dimensions, frames):
    rng = np.random.default_rng(speakers)
    mixtures = [random_mixture(rng, gaussians, dimensions) for _ in range(speakers)]
    features = random_floats(rng, 2 * frames + 1, dimensions, scale=2)
    features[1] *= 100  # so far from every Gaussian that a plain sum of densities is zero
    scores = np.full((len(features), padded(speakers)), GUARD, np.float32)
    MixtureBank(mixtures).score(spoilt_padding(features), np.arange(1, 2 * frames, 2), scores)
    expected = np.column_stack([logsumexp(log_densities(mixture, features[1::2]), axis=1) for mixture in mixtures])
    np.testing.assert_allclose(scores[1::2, :speakers], expected, rtol=3e-4, atol=2e-3)  # 16-bit products
    assert (scores[::2] == GUARD).all()


def test_scores_keep_their_precision_whatever_the_features_offset_and_scale():
    rng = np.random.default_rng(0)
    offset, scale = rng.uniform(-100, 100, 20), np.geomspace(0.1, 30, 20)
    plain = [random_mixture(rng, 32, 20) for _ in range(16)]
    mixtures = [Mixture(each.weights, each.means * scale + offset, each.variances * scale**2) for each in plain]
    features, scores = np.concatenate([draw(each, rng, 100) for each in mixtures]), aligned(1600, 16)
    MixtureBank(mixtures).score(padded_rows(features), np.arange(len(features)), scores)
    expected = np.column_stack([logsumexp(log_densities(mixture, features), axis=1) for mixture in mixtures])
    assert abs(scores - expected).max() < 0.02 and abs(scores - expected).mean() < 0.001
    assert (scores.argmax(axis=1) == expected.argmax(axis=1)).mean() > 0.998


def test_posteriors():
    rng = np.random.default_rng(0)
    mixture, features = random_mixture(rng, 32, 20), random_floats(rng, 37, 20)
    posteriors, densities = np.full((38, 32), GUARD, np.float32), log_densities(mixture, features)
    likelihoods = write_posteriors(mixture, padded_rows(features), posteriors[:-1])
    np.testing.assert_allclose(likelihoods, logsumexp(densities, axis=1), atol=1e-4)
    np.testing.assert_allclose(posteriors[:-1], softmax(densities, axis=1), atol=1e-4)
    assert (posteriors[-1] == GUARD).all()


def reference_alignment(mixture, coarse):
    densities = log_densities(mixture, coarse)
    top = np.argsort(-densities, axis=1)[:, :TOP]
    return top, softmax(np.take_along_axis(densities, top, axis=1) * SOFTNESS, axis=1)


@pytest.mark.parametrize(("gaussians", "dimensions", "frames"), [(16, 69, 1), (128, 69, 203), (64, 51, 16)])
def test_alignment_and_statistics(gaussians, dimensions, frames):
    rng = np.random.default_rng(gaussians)
    columns, features = rng.permutation(dimensions)[:21], random_floats(rng, frames, dimensions)
    mixture = random_mixture(rng, gaussians, len(columns))
    aligner, (top, posteriors) = Aligner(mixture, columns), reference_alignment(mixture, features[:, columns])
    alignment = aligner.align(spoilt_padding(features), np.arange(frames))
    np.testing.assert_array_equal(alignment.gaussians, top)
    np.testing.assert_allclose(alignment.posteriors, posteriors, atol=1e-4)

    statistics = np.zeros((gaussians, 1 + dimensions))
    for frame in range(frames):
        statistics[top[frame]] += np.outer(posteriors[frame], [1, *features[frame]])
    np.testing.assert_allclose(aligner.statistics(features)[:, : 1 + dimensions], statistics, atol=1e-3)


@pytest.mark.parametrize("logarithmic", [False, True])
@pytest.mark.parametrize("outputs", [0, 1, 3, 16, 17, 48])
def test_gaussian_maps(outputs, logarithmic):
    rng = np.random.default_rng(outputs)
    columns, features = np.arange(0, 40, 3), random_floats(rng, 301, 69)
    mixture, weights = random_mixture(rng, 32, len(columns)), random_floats(rng, outputs, 32, 70, scale=0.2)
    maps, rows, chosen = GaussianMaps(weights, logarithmic), spoilt_padding(features), np.arange(1, len(features), 2)
    out = aligned(len(features), maps.width)
    out[::2] = GUARD
    maps.apply(rows, chosen, Aligner(mixture, columns).align(rows, chosen), out)
    assert (out[::2] == GUARD).all()
    for row, frame, top, posteriors in zip(
        out[chosen], features[chosen], *reference_alignment(mixture, features[1::2, columns]), strict=True
    ):
        each = weights[:, top] @ np.append(1, frame)
        expected = np.log(np.exp(each) @ posteriors) if logarithmic else each @ posteriors
        np.testing.assert_allclose(row[:outputs], expected, atol=5e-4)


def draw(mixture, rng, frames):
    chosen = rng.choice(len(mixture.weights), frames, p=mixture.weights / mixture.weights.sum(dtype=float))
    return rng.normal(mixture.means[chosen], np.sqrt(mixture.variances[chosen])).astype(np.float32)


def mean_likelihood(mixture, features):
    return logsumexp(log_densities(mixture, features), axis=1).mean()


def test_em_raises_the_likelihood_with_every_iteration(monkeypatch):
    rng = np.random.default_rng(0)
    features, likelihoods = draw(random_mixture(rng, 16, 6), rng, 3000), []
    for iterations in range(8):
        monkeypatch.setattr("streamid.models.em.MAX_ITERATIONS", iterations)
        likelihoods.append(mean_likelihood(train_mixture(features, 16), features))
    assert (np.diff(likelihoods) > 0).all()


def test_em_recovers_a_known_mixture():
    rng = np.random.default_rng(1)
    truth = Mixture(np.array([0.5, 0.3, 0.2]), np.array([[-6, 0], [0, 6], [6, -3]]), np.array([[1, 2], [2, 1], [1, 1]]))
    found, fresh = train_mixture(draw(truth, rng, 20_000), 16), draw(truth, rng, 5000)
    assert mean_likelihood(found, fresh) > mean_likelihood(truth, fresh) - 0.02
    nearest = log_densities(truth, found.means).argmax(axis=1)
    for cluster, (weight, mean, _) in enumerate(zip(*truth, strict=True)):
        weights = found.weights * (nearest == cluster)
        assert weights.sum() == pytest.approx(weight, abs=0.02)
        np.testing.assert_allclose(weights @ found.means / weights.sum(), mean, atol=0.1)


@pytest.mark.parametrize(("frames", "distinct"), [(1, 1), (5, 5), (400, 1), (400, 3)])
def test_em_survives_too_few_or_repeated_frames(frames, distinct):
    features = np.resize(random_floats(np.random.default_rng(0), distinct, 20, scale=5), (frames, 20))
    mixture = train_mixture(features, 32)
    assert (mixture.weights > 0).all() and (mixture.variances > 0).all()
    assert np.isfinite(mean_likelihood(mixture, features))
