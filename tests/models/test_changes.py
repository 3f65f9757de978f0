"""The change model against the joint Gaussians that it stands for."""

import numba
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from streamid.models.changes import (
    DIMENSIONS,
    DRIFT_FRAMES,
    ROW,
    SCORED,
    STEPS,
    ChangeModel,
    change_odds,
    same_voice_ratios,
)

_RANGES = (0.02, 0.3), (0.001, 0.02), (0, 0.9)
MODEL = ChangeModel(*(np.float32(np.random.default_rng(0).uniform(*each, DIMENSIONS)) for each in _RANGES), 0.0)


@numba.njit
def odds_of(model, steps, turn, others):
    return change_odds(model, steps, turn, others, 1.0, np.zeros((2, ROW), np.float32))


def new_voices(rng, count):
    return rng.normal(0, np.sqrt(MODEL.between), (count, DIMENSIONS))


def row(rng, voice, frames):
    sums = np.zeros(ROW, np.float32)
    sums[:DIMENSIONS], sums[SCORED] = rng.normal(voice * frames, np.sqrt(frames)), frames
    return sums


def likelihood(heard, known, correlation):
    """Of one row's mean given another's, when their voices are so correlated."""
    means = np.array([each[:DIMENSIONS] / each[SCORED] for each in (heard, known)], float)
    own, theirs = (
        MODEL.between + MODEL.drift * min(DRIFT_FRAMES / each[SCORED], 1) + 1 / each[SCORED] for each in (heard, known)
    )
    covariances = np.array([[own, MODEL.between * correlation], [MODEL.between * correlation, theirs]], float)
    joint = sum(multivariate_normal.logpdf(means[:, at], cov=covariances[..., at]) for at in range(DIMENSIONS))
    return joint - norm.logpdf(means[1], scale=np.sqrt(theirs)).sum()


def new_voice(heard, known):
    return logsumexp([likelihood(heard, known, MODEL.shared), likelihood(heard, known, 0)], b=0.5)


@pytest.mark.parametrize("frames", [10, 100, 2000])
def test_same_voice_ratios(frames):
    rng = np.random.default_rng(frames)
    voices = new_voices(rng, 2)
    heard, known = row(rng, voices[0], frames), [row(rng, voice, length) for voice in voices for length in (30, 900)]
    *ratios, unheard = same_voice_ratios(MODEL, heard, np.array([*known, np.zeros(ROW, np.float32)]), 1.0)
    expected = [likelihood(heard, each, 1) - new_voice(heard, each) for each in known]
    np.testing.assert_allclose(ratios, expected, rtol=1e-3, atol=0.01)
    assert unheard == 0 and ratios[1] > 0 > ratios[3]


@pytest.mark.parametrize(("changed", "others"), [(0, 0), (0, 2), (3, 0), (5, 2)])
def test_change_odds(changed, others):
    rng = np.random.default_rng(changed)
    old, *voices = new_voices(rng, 3)
    steps = np.array([row(rng, voices[0] if step < changed else old, 12) for step in range(STEPS - 1)])
    turn = steps.sum(axis=0) + row(rng, old, 300)
    known = np.float32([row(rng, voice, 200) for voice in voices[:others]]).reshape(others, ROW)
    terms = []
    for after in steps.cumsum(axis=0):
        returns = [likelihood(after, each, 1) - np.log(others) for each in known]
        terms.append(logsumexp([new_voice(after, turn - after), *returns]) - likelihood(after, turn - after, 1))
    odds, length = odds_of(MODEL, steps, turn, known)
    assert odds == pytest.approx(logsumexp(terms), rel=1e-3, abs=0.01) and length == np.argmax(terms) + 1
    assert (odds > 0 and length == changed) if changed else odds < 0
