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
from streamid.models.arrays import ArrayFile
from streamid.models.embedder import Embedder
from streamid.models.ubm import Ubm

VERSION = 3  # raise it with any change to features, voiceprints or calibration, so that all that is derived is rebuilt
SEGMENT_FRAMES = 200  # embedded at once. Longer speech is an average of segments
SPECTRUM_POINTS = 24
LOUD_SHARE, QUIET_SHARE = 0.5, 0.2  # of frames, behind each long-term spectrum


class Speech(NamedTuple):
    """The frames that the VAD kept."""

    fbanks: Fbanks
    features: Floats  # [frame, dimension], valid where scored
    scored: NDArray[np.bool_]
    speech: NDArray[np.bool_]  # rather than the start of a pause

    def part(self, start: int, stop: int) -> "Speech":
        return Speech._make(array[start:stop] for array in self)

    def segments(self) -> list["Speech"]:
        edges = np.linspace(0, len(self.fbanks), max(round(len(self.fbanks) / SEGMENT_FRAMES), 1) + 1).astype(int)
        return list(map(self.part, edges, edges[1:]))


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """Sums, so that two add up to that of all their speech."""

    seconds: float
    embedding: Floats  # unit vectors, times their seconds
    statistics: Floats  # Baum-Welch
    spectra: Floats  # [2, SPECTRUM_POINTS]: the mean log energies of loud frames and of quiet ones, times their seconds

    def __add__(self, other: Self) -> "Voiceprint":
        statistics = self.statistics + other.statistics
        return Voiceprint(
            self.seconds + other.seconds, self.embedding + other.embedding, statistics, self.spectra + other.spectra
        )

    def at_most(self, seconds: float) -> "Voiceprint":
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
        first, *rest = self.voiceprints(segments, band)
        return sum(rest, first)

    def voiceprints(self, clips: Sequence[Speech], band: int) -> list[Voiceprint]:
        """One for each clip, none of which may be empty."""
        fbanks = [self.embedder.fbank.normalise(clip.fbanks, band == TELEPHONE) for clip in clips]
        prints = []
        for clip, embedding in zip(clips, self.embedder.embed(fbanks), strict=True):
            seconds = max(int(np.count_nonzero(clip.speech)), 1) / FRAMES_PER_SECOND
            statistics = self.ubms[band].statistics(clip.features[clip.scored])
            spectra = _long_term_spectra(self.embedder.fbank.in_band(clip.fbanks, band == TELEPHONE))
            prints.append(
                Voiceprint(seconds, embedding * np.float32(seconds), statistics, spectra * np.float32(seconds))
            )
        return prints


def _long_term_spectra(fbanks: Fbanks) -> Floats:
    order = fbanks[:, : fbanks.shape[1] // 2].sum(axis=1, dtype=np.int32).argsort(kind="stable")
    weights = np.zeros((2, len(order)), np.float32)
    for row, chosen in enumerate(
        (order[int(len(order) * (1 - LOUD_SHARE)) :], order[: int(len(order) * QUIET_SHARE) + 1])
    ):
        weights[row, chosen] = 1 / len(chosen)
    return weights @ fbanks.astype(np.float32) @ _pooling(fbanks.shape[1])


@functools.cache
def _pooling(filters: int) -> Floats:
    """From each filter's steps to each point's doublings."""
    edges = np.arange(SPECTRUM_POINTS + 1) * filters // SPECTRUM_POINTS
    return (
        (np.eye(SPECTRUM_POINTS) / np.diff(edges) / STEPS_PER_DOUBLING)
        .repeat(np.diff(edges), axis=0)
        .astype(np.float32)
    )
