"""What a recording holds, and whether it will do for enrolment."""

from dataclasses import dataclass

import numpy as np

from streamid.audio import AudioBatch
from streamid.config.engine import DecisionSettings
from streamid.dsp.presets import FRAMES_PER_SECOND, TELEPHONE
from streamid.engine.gallery import Gallery
from streamid.engine.summary import Person
from streamid.engine.trials import TrialJudge
from streamid.errors import AudioError
from streamid.models.model import Model
from streamid.voices.recording import Recording

SILENT_PEAK = 1e-4  # -80 dB: three steps of 16-bit audio
STRAY_SECONDS, STRAY_SHARE = 1.0, 0.1  # less speech than both is the VAD taking a note for a vowel


@dataclass(frozen=True)
class Content:
    people: list[Person]  # by how long they speak
    clipped_share: float

    @property
    def speech_seconds(self) -> float:
        return round(sum(person.seconds for person in self.people), 2)

    @property
    def telephone_band(self) -> bool:
        return self.people[0].evidence.band == TELEPHONE


class SpeechCounter:
    """Adds up the speech in a stream's batches."""

    def __init__(self, model: Model) -> None:
        self._frontend, self._frames = model.extractor.frontend(), 0

    def __call__(self, batch: AudioBatch) -> float:
        self._frames += int(self._frontend.process(batch).frames["speech"].sum())
        return self._frames / FRAMES_PER_SECOND


class Inspector:
    """It listens as the engine does, with nobody enrolled."""

    def __init__(self, model: Model) -> None:
        nobody = Gallery(model, "default", [], lambda _: None)
        nobody.mixed_bands = True  # so that it can be compared with any voice, and any other recording
        self._trials = TrialJudge(nobody, DecisionSettings(), thorough=True)
        self.judge = self._trials.engine.judge

    def inspect(self, recording: Recording) -> Content:
        """Raises AudioError if there is nothing to learn from."""
        sizes = np.abs(recording.samples)
        if (peak := sizes.max(initial=0)) < SILENT_PEAK:
            raise AudioError(f"{recording.label}: is silent; check that the microphone was not muted")
        (summary,) = self._trials.trials([recording.block]).summaries
        people = [person for person in summary.people if person.evidence.surely_speech]
        if sum(person.seconds for person in people) <= min(STRAY_SECONDS, STRAY_SHARE * recording.seconds):
            cause = "is too short" if recording.seconds < 1 else "holds no speech, only silence, noise or music"
            raise AudioError(f"{recording.label}: {cause} ({recording.seconds:.1f} s)")
        # Against its own peak, since clipped audio is often turned down afterwards.
        return Content(people, np.count_nonzero(sizes >= 0.995 * peak) / len(sizes))
