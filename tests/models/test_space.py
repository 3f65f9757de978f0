"""The kernels between speech and a score, against plain NumPy."""

import numpy as np
import pytest
from scipy.special import softmax
from voice_rig import NAMES, speech

from streamid.dsp.fbank import STEPS_PER_DOUBLING
from streamid.models.arrays import ArrayFile
from streamid.models.calibration import evidence
from streamid.models.scoring import MAX_PEER_GAIN, expected_alone, fuse, normalise
from streamid.models.space import CHANNEL_SOFTNESS
from streamid.models.ubm import RELEVANCE
from streamid.models.voiceprint import SPECTRUM_POINTS
from streamid.voices.models import SHIPPED, load_model

pytestmark = pytest.mark.parametrize("band", [0, 1])


@pytest.fixture(scope="module")
def model():
    return load_model(SHIPPED)


def heard(model, band, name="Cori", start=0):
    frames = model.extractor.speech(speech(name, start, 4), 16000, band)
    return frames, model.extractor.voiceprint([frames], band)


def test_long_term_spectra(model, band):
    frames, voiceprint = heard(model, band)
    logs = frames.fbanks[:, : model.extractor.embedder.fbank.filters_in_band(band)] / STEPS_PER_DOUBLING
    ordered = logs[logs[:, : logs.shape[1] // 2].sum(axis=1).argsort(kind="stable")]
    edges = np.arange(1, SPECTRUM_POINTS) * logs.shape[1] // SPECTRUM_POINTS
    sides = ordered[len(logs) // 2 :], ordered[: len(logs) // 5 + 1]
    expected = [[part.mean() for part in np.hsplit(side, edges)] for side in sides]
    np.testing.assert_allclose(voiceprint.spectra / voiceprint.seconds, expected, atol=1e-3)


def test_a_probe(model, band):
    voiceprint, arrays, ubm = heard(model, band)[1], ArrayFile(model.calibration.arrays), model.extractor.ubms[band]
    probe = model.space.probe(voiceprint, band)

    centred = np.pad(voiceprint.embedding / voiceprint.seconds, (0, model.space.dimensions - len(voiceprint.embedding)))
    centred = centred.astype(float) - arrays["centres"][band]
    channel = arrays["channels"] @ centred * arrays["channel_steps"]
    shares = softmax(-((arrays["kinds"][band] - channel) ** 2).sum(axis=1) / CHANNEL_SOFTNESS)
    whitened = centred - (arrays["axes"] @ centred * arrays["shrinkage"]) @ arrays["axes"]
    embedding = whitened - (shares * arrays["pull_steps"][band]) @ arrays["pulls"][band]
    np.testing.assert_allclose(probe.embedding, embedding / np.linalg.norm(embedding), atol=1e-5)
    assert probe.conditions["norm"][0] == pytest.approx(np.linalg.norm(whitened), rel=1e-4)

    offsets = voiceprint.statistics[:, 1:] / (voiceprint.statistics[:, :1] + RELEVANCE)
    supervector = (np.sign(offsets) * (abs(offsets) * ubm["coarse_weights"][:, None]) ** 0.5).ravel() - ubm["centre"]
    response = (ubm["cohort"] * ubm["cohort_steps"]) @ supervector
    np.testing.assert_allclose(probe.supervector, supervector / np.linalg.norm(response), rtol=1e-3, atol=1e-4)


def test_pairs_and_their_scores(model, band):
    space, fitted = model.space, model.calibration.normalisation
    voices = [heard(model, band, name, start)[1] for start in range(8) for name in NAMES[:3]]
    records = np.concatenate([space.record(voice, [], band) for voice in voices])
    probe, chosen = space.probe(heard(model, band, NAMES[3])[1], band), np.arange(len(voices))[::-1].copy()
    pairs = space.pairs(probe, records, chosen)

    full = evidence(records["conditions"]["seconds"]) * evidence(probe.conditions["seconds"])
    cosines = [space.describe(voice, band)[0] @ probe.embedding for voice in voices]
    expected = np.array([cosines, records["direction"] @ probe.supervector * records["step"]]) / full
    np.testing.assert_allclose(pairs.similarities, expected.T[chosen], rtol=1e-3, atol=5e-3)

    similarities, (means, spreads) = fuse(pairs, fitted.weights), expected_alone(pairs, fitted)
    best, wanted = similarities.argmax(), np.append(chosen, 99)
    alone, among = (normalise(pairs, fitted, chosen, wanted, peers) for peers in (0, len(voices)))
    np.testing.assert_allclose(alone, [*(similarities - means[best]) / spreads[best], -np.inf])
    assert among.argsort().tolist() == alone.argsort().tolist() and among[best] <= alone[best] + MAX_PEER_GAIN + 1e-9
