"""Embedders in ONNX. CAM++ is only run here, never calibrated."""

import numpy as np
import onnx
import pytest
import sherpa_onnx
from kernel_rig import random_floats
from model_rig import tiny_onnx
from voice_rig import speech

from streamid.dsp.presets import HOP_TICKS
from streamid.errors import StreamidError
from streamid.models.embedder import FBANK_KEY, SHERPA, WESPEAKER, Embedder
from streamid.voices.models import SHIPPED


@pytest.mark.parametrize("seconds", [2, 4, 10])
def test_embeddings_match_sherpa_onnx(shared, seconds):
    """CAM++ pools over 2 s segments. onnxruntime releases differ on a partial one, and sherpa-onnx brings its own."""
    file, samples = shared / "embedding/campplus.onnx", speech("Norman", 1, seconds)
    samples += random_floats(np.random.default_rng(0), len(samples), scale=3e-4)  # over our floor, which they lack
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(file)))
    stream = extractor.create_stream()
    stream.accept_waveform(16000, samples)
    stream.input_finished()
    theirs, embedder = np.array(extractor.compute(stream)), Embedder(file.read_bytes(), "CAM++")
    fbanks = embedder.fbank.at(np.pad(samples, HOP_TICKS), np.arange(seconds * 50) * HOP_TICKS + HOP_TICKS - 40)
    ours = embedder.embed(embedder.fbank.normalise(fbanks, telephone=False))
    assert ours @ theirs / np.linalg.norm(theirs) >= 0.99


@pytest.mark.parametrize("frames", [1, 5, 30, 300])
def test_a_clip_of_any_length_gives_a_unit_vector(frames):
    embedder, rng = Embedder(SHIPPED.embedding.read_bytes(), "built in"), np.random.default_rng(0)
    vector = embedder.embed(random_floats(rng, frames, embedder.fbank.spec.filters))
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("metadata", "spec"),
    [
        ({}, WESPEAKER),
        ({"framework": "wespeaker", "normalize_samples": "0"}, WESPEAKER),
        ({"framework": "3d-speaker", "feature_normalize_type": "global-mean"}, SHERPA),
    ],
)
def test_the_metadata_picks_the_front_end(metadata, spec):
    assert Embedder(tiny_onnx(**metadata), "tiny").fbank.spec == spec


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a model", "is not an ONNX model"),
        (onnx.ModelProto().SerializeToString(), "is not an ONNX model"),
        (tiny_onnx(sample_rate="8000"), "is for 8000 Hz"),
        (tiny_onnx(filters=64), r"is not a model that takes \[batch, frames, 80\]"),
        (tiny_onnx(**{FBANK_KEY: '{"hop": 100}'}), "has a front end"),
    ],
    ids=range(5),
)
def test_other_files_are_refused(content, cause):
    with pytest.raises(StreamidError, match=f"it {cause}"):
        Embedder(content, "it")
