"""Voiceprints: all that is kept of some speech in order to say whose it is. They do not depend on who is enrolled."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamid.audio import Samples
from streamid.dsp.fbank import STEPS_PER_DOUBLING, Fbanks
from streamid.dsp.frontend import Frontend
from streamid.dsp.lanes import Floats
from streamid.dsp.presets import BANDS, FRAMES_PER_SECOND, FRONTENDS, TELEPHONE
from streamid.dsp.vad import VadWeights
from streamid.jit import kernel
from streamid.models.arrays import ArrayFile
from streamid.models.embedder import Embedder
from streamid.models.ubm import Ubm

VERSION = 4  # raise it with any change to features, voiceprints or calibration, so that all that is derived is rebuilt
SEGMENT_FRAMES = 200  # embedded at once. Longer speech is an average of segments
SPECTRUM_POINTS = 24
LOUD_SHARE, QUIET_SHARE = 0.5, 0.2  # of frames, behind each long-term spectrum


class Speech(NamedTuple):
    """The frames that the VAD kept."""

    fbanks: Fbanks
    features: Floats  # [frame, dimension], valid where scored
    scored: NDArray[np.bool_]
    speech: NDArray[np.bool_]  # rather than the start of a pause

    def part(self, start: int, stop: int) -> Speech:
        return Speech._make(array[start:stop] for array in self)

    def segments(self) -> list[Speech]:
        edges = np.linspace(0, len(self.fbanks), max(round(len(self.fbanks) / SEGMENT_FRAMES), 1) + 1).astype(int)
        return list(map(self.part, edges, edges[1:], strict=False))


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """Sums, so that two add up to that of all their speech."""

    seconds: float
    embedding: Floats  # unit vectors, times their seconds
    statistics: Floats  # Baum-Welch
    spectra: Floats  # [2, SPECTRUM_POINTS]: the mean log energies of loud frames and of quiet ones, times their seconds

    def __add__(self, other: Self) -> Voiceprint:
        statistics = self.statistics + other.statistics
        return Voiceprint(
            self.seconds + other.seconds, self.embedding + other.embedding, statistics, self.spectra + other.spectra
        )

    def at_most(self, seconds: float) -> Voiceprint:
        if (share := seconds / self.seconds) >= 1:
            return self
        return Voiceprint(seconds, self.embedding * share, self.statistics * share, self.spectra * share)


class Extractor:
    """The trained parts of a model, which turn audio into voiceprints. Any thread may use it."""

    def __init__(self, embedder: Embedder, ubm_file: bytes, vad_file: bytes) -> None:
        """Raises ValueError if a file is damaged."""
        self.embedder, self._files = embedder, (ubm_file, vad_file)
        ubms, vad = map(ArrayFile, self._files)
        self.ubms = tuple(Ubm(ubms, band) for band in range(len(BANDS)))
        self.vad = VadWeights(*(vad[name] for name in VadWeights._fields))

    def __reduce__(self) -> Any:
        return Extractor, (self.embedder, *self._files)

    @functools.cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(f"{VERSION} {self.embedder.digest}".encode())
        for content in self._files:
            digest.update(content)
        return digest.hexdigest()[:16]

    def frontend(self, band: int | None = None) -> Frontend:
        return Frontend(FRONTENDS["default"], self.vad, tuple(ubm.cmn_prior for ubm in self.ubms), band)

    def speech(self, samples: Samples, rate: int, band: int) -> Speech:
        """Of a whole recording, in one band."""
        parts = []
        for framed in self.frontend(band).recording(samples, rate):
            kept = np.flatnonzero(framed.frames["kept"])
            frames, fbanks = framed.frames[kept], self.embedder.fbank.analyse(framed.cut, kept)
            parts.append((fbanks, framed.features[kept], frames["scored"], frames["speech"]))
        return Speech(*map(np.concatenate, zip(*parts, strict=True)))

    def voiceprint(self, segments: Sequence[Speech], band: int) -> Voiceprint:
        """None of them may be empty."""
        first, *rest = (self._segment_print(segment, band) for segment in segments)
        return sum(rest, first)

    def _segment_print(self, segment: Speech, band: int) -> Voiceprint:
        fbank, seconds = self.embedder.fbank, max(int(np.count_nonzero(segment.speech)), 1) / FRAMES_PER_SECOND
        embedding = self.embedder.embed(fbank.normalise(segment.fbanks, band == TELEPHONE))
        statistics = self.ubms[band].statistics(segment.features[segment.scored])
        logs = segment.fbanks.reshape(-1, fbank.spec.filters)
        spectra = _long_term_spectra(logs, fbank.filters_in_band(band == TELEPHONE), seconds)
        return Voiceprint(seconds, embedding * np.float32(seconds), statistics, spectra)


@kernel
def _long_term_spectra(fbanks: Fbanks, filters: int, seconds: float) -> Floats:
    """A voiceprint's, from so many of the lowest filters."""
    count = len(fbanks)
    levels, sums = np.zeros(count, np.int64), np.zeros((2, filters), np.int32)
    for frame in range(count):
        for at in range(filters // 2):
            levels[frame] += fbanks[frame, at]
        levels[frame] = levels[frame] * count + frame  # no two are equal
    sizes = count - int(count * (1 - LOUD_SHARE)), int(count * QUIET_SHARE) + 1
    for frame in range(count):
        rank = 0
        for other in range(count):
            rank += levels[other] < levels[frame]
        for side, belongs in enumerate((rank >= count - sizes[0], rank < sizes[1])):
            for at in range(filters * belongs):
                sums[side, at] += fbanks[frame, at]
    spectra = np.zeros((2, SPECTRUM_POINTS), np.float32)
    for side in range(2):
        for point in range(SPECTRUM_POINTS):
            first, last = point * filters // SPECTRUM_POINTS, (point + 1) * filters // SPECTRUM_POINTS
            for at in range(first, last):
                spectra[side, point] += sums[side, at] * seconds / (sizes[side] * (last - first) * STEPS_PER_DOUBLING)
    return spectra
