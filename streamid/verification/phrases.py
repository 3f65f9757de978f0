"""A second bar for speakers who enrolled by repeating a phrase.

Their models hold the words as well as the voice, so anyone who says those words scores high, and the usual threshold
would let many strangers in. The speaker scores far higher still. How their takes score against each other says by
how much.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from streamid.audio import Block
from streamid.dsp.presets import FRAMES_PER_SECOND, TELEPHONE, WIDE
from streamid.dsp.vad import HANGOVER_FRAMES
from streamid.engine.verdict import Evidence
from streamid.models.model import Model
from streamid.models.voiceprint import Speech, Voiceprint

MIN_PHRASE_SECONDS, MAX_PHRASE_SECONDS, MAX_TAKES = 0.6, 8.0, 16
MAX_ENROLLED_SECONDS = 300  # nobody repeats a phrase for longer, so more is not worth reading
PAUSE_FRAMES = 20
LENGTH_SPREAD = 0.15  # by which most repeats differ from their median length
SHARE = 0.75  # of the takes' similarity beyond that of different sentences, which a claim must reach


class PhraseBar:
    def __init__(self, model: Model, takes: dict[int, list[Voiceprint]], threshold: float) -> None:
        self._model, self.threshold = model, threshold
        self._own = {band: sum(rest, first) for band, (first, *rest) in takes.items()}

    @classmethod
    def of(cls, recordings: Sequence[Block], telephone_band: Sequence[bool], model: Model, usual: float) -> Self | None:
        """None unless the takes are so much more alike than different sentences that the bar is above the `usual`."""
        takes = {}
        for band in (TELEPHONE,) if any(telephone_band) else (WIDE, TELEPHONE):
            repeats = [_repeats(model, recording, band) for recording in recordings]
            if sum(map(len, repeats)) < 2 or not all(repeats):
                return None
            chosen = [take for found in repeats for take in found][:MAX_TAKES]
            takes[band] = [model.extractor.voiceprint([take], band) for take in chosen]
        prints = takes[band := min(takes)]
        others = ([other for other in prints if other is not own] for own in prints)
        scores = [
            model.similarity(sum(rest, first), own, band) for own, (first, *rest) in zip(prints, others, strict=True)
        ]
        threshold = SHARE * (float(np.median(scores)) - model.calibration.sentence_score)
        return cls(model, takes, threshold) if threshold > usual else None

    def score(self, heard: Evidence) -> float:
        bands = self._own.keys() & heard.pooled
        return self._model.similarity(self._own[min(bands)], heard.pooled[min(bands)], min(bands)) if bands else np.inf


def _repeats(model: Model, recording: Block, band: int) -> list[Speech]:
    """Cut at its pauses, if that gives pieces of much the same length. Failing that, a short one is one take."""
    extractor, seconds = model.extractor, len(recording.samples) / recording.rate
    frames = np.concatenate(
        [each.frames for each in extractor.frontend(band).recording(recording.samples, recording.rate)]
    )
    spoken, speech = np.flatnonzero(frames["speech"]), extractor.speech(recording.samples, recording.rate, band)
    runs = np.split(spoken, np.flatnonzero(np.diff(spoken) > PAUSE_FRAMES) + 1)
    runs = [run for run in runs if len(run) and np.ptp(run) >= MIN_PHRASE_SECONDS * FRAMES_PER_SECOND]
    if len(runs) > 1:
        lengths, kept = np.array(list(map(np.ptp, runs))) / FRAMES_PER_SECOND, frames["kept"].cumsum()
        usual = np.median(lengths)
        if usual <= MAX_PHRASE_SECONDS and np.median(abs(lengths - usual)) <= LENGTH_SPREAD * usual:
            return [speech.part(kept[run[0]] - 1, kept[run[-1]] + HANGOVER_FRAMES) for run in runs]
    return [speech] if len(spoken) and seconds <= MAX_PHRASE_SECONDS else []
