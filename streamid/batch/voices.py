"""The voices heard in a recording, in the form in which they leave a worker to be compared with other recordings'."""

from collections import deque

import msgspec
import numpy as np

from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.engine.summary import Summary
from streamid.events import End, TalkTime
from streamid.models.space import Probe
from streamid.session import Session

MIN_SECONDS = 3.0  # of speech. Less seldom matches anything, and is often a cough or a scrap of the other speaker


class Voice(msgspec.Struct):
    """One person in one stream."""

    stream: str
    label: str  # as in the stream's timeline
    speaker: str | None
    seconds: float
    tags: dict[str, str] | None
    sides: dict[int, tuple[Probe, np.ndarray]]  # of a comparison, by band: as speech that is heard, and as a record
    file: str = ""  # filled in by the file's result

    @property
    def recording(self) -> str:
        """A file, whatever its channels; or in a capture, a call, or a stream whose call is not known."""
        if self.tags and "call_id" in self.tags:
            return f"{self.file}#{self.tags['call_id']}"
        return self.file if self.stream[len(self.file) + 1 :].isdecimal() else self.stream


class VoiceSession(Session):
    """A session that keeps each stream's voiceprints until they are taken."""

    def __init__(self, gallery: Gallery, config: Config, **options: bool) -> None:
        gallery = gallery.among(range(len(gallery)))
        gallery.mixed_bands = True  # wideband speech then gets a voiceprint that telephone calls can be compared with
        super().__init__(gallery, config, thorough=True, **options)
        self._summaries: deque[Summary] = deque()

    def _heard(self, summary: Summary) -> tuple[TalkTime, ...]:
        self._summaries.append(summary)
        return super()._heard(summary)

    def take_voices(self, end: End) -> list[Voice]:
        """Call it for every `end`, in order."""
        space, voices = self.gallery.model.space, []
        for heard, person in zip(end.heard, self._summaries.popleft().people, strict=True):
            sides = {
                band: (_halved(space.probe(voiceprint, band)), space.record(voiceprint, [], band))
                for band, voiceprint in person.evidence.pooled.items()
                if voiceprint.seconds >= MIN_SECONDS
            }
            if sides and person.evidence.surely_speech:
                voices.append(Voice(end.stream, heard.label, heard.speaker, heard.seconds, end.tags, sides))
        return voices


def _halved(probe: Probe) -> Probe:
    """Supervectors are most of an archive's memory."""
    return probe._replace(supervector=probe.supervector.astype(np.float16))
