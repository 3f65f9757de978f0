"""One scoring pass over a take, and the engine's own counters run over any segments and speakers of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamid.audio import TICKS_PER_SECOND, AudioBatch, Block, Samples
from streamid.dsp.framing import FRAME_TICKS, MARK
from streamid.dsp.frontend import Framed, Frontend
from streamid.dsp.lanes import Floats, Ints, padded_rows
from streamid.dsp.presets import BANDS, FRONTENDS, TELEPHONE, WIDE
from streamid.engine.banks import Aligned, PaperBank, build_bank
from streamid.engine.gallery import Gallery
from streamid.engine.tally import Tally


class Segments(NamedTuple):
    """Equal runs of frames."""

    stops: Ints  # the frame after each
    frames: int

    def rows(self, index: int) -> slice:
        return slice(self.stops[index] - self.frames, self.stops[index])


@dataclass(frozen=True)
class Scored:
    samples: Samples
    rate: int
    frames: np.ndarray  # of framing.FRAME, evenly spaced; with a VAD, only some are scored
    scores: Floats  # [frame, padded speaker]
    speakers: int
    frames_per_second: float

    def among(self, speakers: Ints) -> Scored:
        """As if only these were enrolled."""
        scores = padded_rows(self.scores[:, speakers])
        return Scored(self.samples, self.rate, self.frames, scores, len(speakers), self.frames_per_second)

    def segments(self, seconds: float, hop_frames: int | None) -> Segments:
        """Back to back if there is no hop. Pauses, in which no frame is scored, are left out."""
        frames = round(seconds * self.frames_per_second)
        if hop_frames is None:  # the last few frames would reach into the next segment
            hop_frames, frames = frames, frames - int(FRAME_TICKS / TICKS_PER_SECOND * self.frames_per_second)
        return self._keep_speech(np.arange(frames, len(self.frames) + 1, hop_frames), frames)

    def between(self, start: int, stop: int) -> Segments:
        """The one segment that lies between two samples."""
        ticks = TICKS_PER_SECOND // self.rate
        first, last = np.searchsorted(self.frames["end"], (start * ticks + FRAME_TICKS, stop * ticks + 1))
        return self._keep_speech(np.array([last]), max(int(last - first), 0))

    def audio(self, segments: Segments) -> list[Block]:
        ends, ticks = self.frames["end"], TICKS_PER_SECOND // self.rate
        spans = zip(ends[segments.stops - segments.frames] - FRAME_TICKS, ends[segments.stops - 1], strict=True)
        return [Block(0, self.rate, 0, self.samples[start // ticks : stop // ticks]) for start, stop in spans]

    def leaders(self, segments: Segments, combo_n: int) -> Ints:
        """As [segment, rule]."""
        return self._tally(segments, combo_n).update(self.frames, self.scores, self._marks(segments))

    def standings(self, segments: Segments, combo_n: int) -> Iterator[np.ndarray]:
        """For each segment, [rule, speaker]: the mean log-likelihood, and the shares of the votes."""
        tally, start = self._tally(segments, combo_n), 0
        for stop, mark in zip(segments.stops, self._marks(segments)[:, None], strict=True):
            mark["frames_before"] -= start
            tally.update(self.frames[start:stop], self.scores[start:stop], mark)
            yield tally.standings(0)
            start = stop

    def _keep_speech(self, stops: Ints, frames: int) -> Segments:
        scored = np.concatenate([[0], np.cumsum(self.frames["scored"])])
        return Segments(stops[scored[stops] > scored[stops - frames]], frames)

    def _tally(self, segments: Segments, combo_n: int) -> Tally:
        hop_ticks = int(np.diff(self.frames["end"][:2]).max(initial=1))
        return Tally(self.speakers, segments.frames * hop_ticks, segments.frames + 1, combo_n)

    def _marks(self, segments: Segments) -> np.ndarray:
        marks = np.zeros(len(segments.stops), MARK)
        marks["position"], marks["frames_before"] = self.frames["end"][segments.stops - 1], segments.stops
        return marks


class FrameScorer:
    """Scores a take's frames against everyone, in a gallery of any size."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery, self._spec, extractor = gallery, FRONTENDS[gallery.preset], gallery.model.extractor
        voices = [gallery.fetch(entry) or {} for entry in gallery.entries]
        self._bank = bank = build_bank(gallery.model, gallery.preset, voices)
        self._frontend = Frontend(self._spec, band=bank.band) if isinstance(bank, PaperBank) else extractor.frontend()

    def __call__(self, samples: Samples, rate: int) -> Scored:
        self._frontend.open([0])
        framed = self._frontend.process(AudioBatch.of([Block(0, rate, 0, samples)]))
        if isinstance(self._bank, PaperBank):
            scores = self._bank.score(framed)
        else:
            bands, again = [self._align(framed, framed.scored(band), band) for band in range(len(BANDS))], None
            if self._gallery.mixed_bands:
                telephone = self._frontend.as_telephone(framed)
                chosen = np.flatnonzero(telephone.frames["scored"] & (framed.frames["band"] == WIDE))
                again = self._align(telephone, chosen, TELEPHONE)
            scores = self._bank.score(len(framed.frames), bands, again)
        return Scored(samples, rate, framed.frames, scores, len(self._gallery), self._spec.frames_per_second)

    def _align(self, framed: Framed, chosen: Ints, band: int) -> Aligned | None:
        aligner = self._gallery.model.extractor.ubms[band].aligner
        return Aligned(framed.features, chosen, aligner.align(framed.features, chosen)) if len(chosen) else None
