"""A speaker embedder in ONNX: the built-in one, or one in sherpa-onnx's or WeSpeaker's format."""

import hashlib
import math
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from streamid.audio import WIDE_RATE
from streamid.dsp.fbank import Fbank, FbankSpec
from streamid.dsp.lanes import Floats
from streamid.errors import StreamidError

FBANK_KEY = "streamid_fbank"  # in the metadata of the models that `streamid train` makes
SHERPA = FbankSpec(floor_db=70, level_db=-10)
WESPEAKER = FbankSpec(high_hz=8000, window="hamming", floor_db=100)
MIN_FRAMES = 24  # shorter clips are repeated, since strided layers need some length


class Embedder:
    """Safe to call from any thread. It can be sent to another process, which loads it again."""

    def __init__(self, content: bytes, label: str) -> None:
        self.content, self.label = content, label
        self._session = _load(content, label)
        self.fbank = Fbank(_fbank_spec(self._session.get_modelmeta().custom_metadata_map, label))
        inputs, filters = self._session.get_inputs(), self.fbank.spec.filters
        if len(inputs) != 1 or len(inputs[0].shape) != 3 or inputs[0].shape[2] != filters:
            raise StreamidError(f"{label} is not a model that takes [batch, frames, {filters}] filterbanks")
        self._input, self._output = inputs[0].name, self._session.get_outputs()[0].name

    def __reduce__(self) -> Any:
        return Embedder, (self.content, self.label)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    def embed(self, clip: Floats) -> Floats:
        """A unit vector for one of `Fbank.normalise`'s clips. On one core, batches are faster only under a second."""
        clip = clip if len(clip) >= MIN_FRAMES else np.tile(clip, (-(-MIN_FRAMES // len(clip)), 1))
        vector = self._session.run([self._output], {self._input: clip[None]})[0].ravel()
        length = math.sqrt(vector @ vector)
        return vector / np.float32(length) if 0 < length < math.inf else np.zeros(len(vector), np.float32)


def _fbank_spec(metadata: Mapping[str, str], label: str) -> FbankSpec:
    if FBANK_KEY in metadata:
        try:
            return msgspec.json.decode(metadata[FBANK_KEY], type=FbankSpec)
        except msgspec.DecodeError as error:
            raise StreamidError(f"{label} has a front end that this release cannot make: {error}") from None
    if (rate := metadata.get("sample_rate", str(WIDE_RATE))) != str(WIDE_RATE):
        raise StreamidError(f"{label} is for {rate} Hz audio; only 16 kHz models are supported")
    # WeSpeaker's files take the features that they were trained on, even where sherpa-onnx has relabelled them.
    if metadata.get("framework", "wespeaker") == "wespeaker":
        return WESPEAKER
    return msgspec.structs.replace(
        SHERPA,
        level_db=SHERPA.level_db + 90 * (metadata.get("normalize_samples") == "0"),  # samples scaled like 16-bit ones
        subtract_mean=metadata.get("feature_normalize_type") == "global-mean",
    )


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import: otherwise it reports home, under a stored device id
    import onnxruntime

    return onnxruntime


def _load(content: bytes, label: str) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # so that the CPU budget sees all of the work
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it would keep a plan for every length of clip
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's failures share no base class
        raise StreamidError(f"{label} is not an ONNX model that can be loaded: {error}") from None
