"""Each stream's latest few seconds of speech, as features. No audio is kept."""

from typing import NamedTuple

import numpy as np

from streamid.dsp.fbank import Fbanks
from streamid.dsp.lanes import Floats, padded
from streamid.dsp.presets import FRONTENDS, TELEPHONE, WIDE
from streamid.dsp.slots import Slots
from streamid.jit import inlined, kernel
from streamid.models.voiceprint import Speech

CAPACITY = 256  # frames: a segment, and the second in which a change of voice may yet be noticed
STEPS_PER_UNIT = 128  # features are kept as 16-bit integers, to halve a stream's memory

_COUNTS = np.dtype([("written", "i8"), ("taken", "i8")])  # frames since the stream opened
_FLAGS = np.dtype([("speech", "?"), ("band", "i1"), ("scored", "u1", 2)])
_DIMENSIONS = [band.dimensions for band in FRONTENDS["default"].bands]


class Ring(NamedTuple):
    counts: np.ndarray
    flags: np.ndarray  # [slot, frame]
    fbanks: Fbanks
    features: np.ndarray  # in the frame's own band
    telephone: np.ndarray  # of wideband frames; it has no columns until they are needed


class SpeechRing(Slots[Ring]):
    def __init__(self, fbank_width: int) -> None:
        parts = (np.zeros((1, CAPACITY, width), np.int16) for width in (fbank_width, _DIMENSIONS[WIDE], 0))
        super().__init__(Ring(np.zeros(1, _COUNTS), np.zeros((1, CAPACITY), _FLAGS), *parts))

    def keep_telephone(self) -> None:
        if not self.arrays.telephone.size:
            room = np.zeros((self.capacity, CAPACITY, _DIMENSIONS[TELEPHONE]), np.int16)
            self.arrays = self.arrays._replace(telephone=room)

    def written(self, slot: int) -> int:
        return int(self.arrays.counts[slot]["written"])

    def untaken(self, slot: int, stop: int) -> range:
        return range(self.arrays.counts[slot]["taken"], stop)

    def take(self, slot: int, frames: range) -> None:
        """They make room for new ones."""
        self.arrays.counts[slot]["taken"] += len(frames)

    def speech(self, slot: int, frames: range, band: int) -> Speech:
        return Speech(*_recall(*self.arrays[1:], slot, frames.start, len(frames), band, _DIMENSIONS[band]))


@kernel
def _recall(
    flags: np.ndarray,
    fbanks: Fbanks,
    features: np.ndarray,
    telephone: np.ndarray,
    slot: int,
    first: int,
    count: int,
    band: int,
    dimensions: int,
) -> tuple[Fbanks, Floats, np.ndarray, np.ndarray]:
    logs, rows = (
        np.empty((count, fbanks.shape[2]), np.int16),
        np.zeros((count, padded(dimensions)), np.float32),
    )
    scored, speech = np.empty(count, np.bool_), np.empty(count, np.bool_)
    for index in range(count):
        at = (first + index) % CAPACITY
        flag, log, row = flags[slot, at], logs[index], rows[index]
        scored[index], speech[index] = flag["scored"][band], flag["speech"]
        again = band == TELEPHONE and flag["band"] == WIDE and telephone.size > 0
        kept_log, kept_row = fbanks[slot, at], telephone[slot, at] if again else features[slot, at]
        for column in range(len(log)):
            log[column] = kept_log[column]
        for column in range(dimensions):
            row[column] = kept_row[column] * np.float32(1 / STEPS_PER_UNIT)
    return logs, rows, scored, speech


@inlined
def _narrow(features: Floats, out: np.ndarray) -> None:
    for column in range(len(out)):
        out[column] = min(max(np.rint(features[column] * np.float32(STEPS_PER_UNIT)), -32767), 32767)


@inlined
def keep(ring: Ring, frame: np.void, features: Floats, fbank: Fbanks, telephone: Floats) -> None:
    """`telephone` has a row if the frame was scored in that band too."""
    slot = frame["slot"]
    at = ring.counts[slot]["written"] % CAPACITY
    ring.counts[slot]["written"] += 1
    flags, kept = ring.flags[slot, at], ring.fbanks[slot, at]
    flags["speech"], flags["band"] = frame["speech"], frame["band"]
    flags["scored"][WIDE], flags["scored"][TELEPHONE] = False, len(telephone) > 0
    flags["scored"][frame["band"]] = frame["scored"]
    for column in range(len(kept)):
        kept[column] = fbank[column]
    _narrow(features, ring.features[slot, at])
    if len(telephone):
        _narrow(telephone[0], ring.telephone[slot, at])
