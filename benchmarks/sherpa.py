"""sherpa-onnx on one core, as a peer for naming and for diarization."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import sherpa_onnx
import soxr

from benchmarks.trials import Span, percent
from streamid.audio import TELEPHONE_RATE, WIDE_RATE, Samples
from streamid.sources.files import read_audio

SEGMENTATION = "onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx"
# What sherpa-onnx's own export of that model declares.
SEGMENTATION_METADATA = {
    "sample_rate": WIDE_RATE,
    "window_size": 10 * WIDE_RATE,
    "receptive_field_size": 991,
    "receptive_field_shift": 270,
    "num_speakers": 3,
    "powerset_max_classes": 2,
    "num_classes": 7,
}


def _embedder(model: Path) -> sherpa_onnx.SpeakerEmbeddingExtractorConfig:
    return sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(model), num_threads=1)


class Peer:
    """Enrols each speaker twice: as recorded, and at 8 kHz. For telephone audio it is credited with the better."""

    def __init__(self, model: Path, speakers: Mapping[str, Samples]) -> None:
        self._extractor, self.names = sherpa_onnx.SpeakerEmbeddingExtractor(_embedder(model)), np.array(list(speakers))
        self.wide = self.embed_all((samples, WIDE_RATE) for samples in speakers.values())
        self._speakers, self._narrow = speakers, None

    def embed(self, samples: Samples, rate: int) -> np.ndarray:
        stream = self._extractor.create_stream()
        stream.accept_waveform(rate, samples)
        stream.input_finished()
        vector = np.array(self._extractor.compute(stream))
        return vector / np.linalg.norm(vector)

    def embed_all(self, clips: Iterable[tuple[Samples, int]]) -> np.ndarray:
        return np.array([self.embed(*clip) for clip in clips])

    def error(self, truths: Sequence[str], embeddings: np.ndarray, telephone: bool = False) -> float:
        if telephone and self._narrow is None:
            narrowed = (soxr.resample(samples, WIDE_RATE, TELEPHONE_RATE) for samples in self._speakers.values())
            self._narrow = self.embed_all((samples, TELEPHONE_RATE) for samples in narrowed)
        voices = (self.wide, self._narrow) if telephone else (self.wide,)
        return min(percent(self.names[(embeddings @ each.T).argmax(axis=1)] != np.array(truths)) for each in voices)


class Diarizer:
    def __init__(self, model: Path, threshold: float) -> None:
        import onnx
        from huggingface_hub import hf_hub_download

        segmentation = onnx.load(hf_hub_download(*SEGMENTATION))
        onnx.helper.set_model_props(segmentation, {key: str(value) for key, value in SEGMENTATION_METADATA.items()})
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            onnx.save(segmentation, file.name)
            pyannote = sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(model=file.name)
            config = sherpa_onnx.OfflineSpeakerDiarizationConfig(
                sherpa_onnx.OfflineSpeakerSegmentationModelConfig(pyannote, num_threads=1),
                _embedder(model),
                sherpa_onnx.FastClusteringConfig(threshold=threshold),
            )
            self._diarizer = sherpa_onnx.OfflineSpeakerDiarization(config)

    def __call__(self, path: str | Path) -> list[Span]:
        segments = self._diarizer.process(read_audio(path)[0]).sort_by_start_time()
        return [Span(each.start, each.end, str(each.speaker)) for each in segments]
