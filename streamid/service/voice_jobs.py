"""What the voice worker can be asked to do: the Python interface, with audio that came over the network."""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from streamid.api import Identifier
from streamid.audio import Samples
from streamid.errors import AudioError, StreamidError
from streamid.events import End
from streamid.verification.verifier import Method, Verification
from streamid.voices.choice import Choice, embedder_name
from streamid.voices.enrolment import Enrolment
from streamid.voices.profile import RecordingSummary, SpeakerSummary
from streamid.voices.recording import Recording


class AudioFile(NamedTuple):
    name: str  # for messages. Its suffix gives the format of a file that has no header
    pieces: Sequence[bytes]

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """In a private folder, since the readers take paths. Their errors are given the file's own name."""
        with tempfile.TemporaryDirectory(prefix="streamid-") as folder:
            path = Path(folder, f"audio{Path(self.name).suffix[:16]}")
            with path.open("wb") as file:
                file.writelines(self.pieces)
            try:
                yield path
            except AudioError as error:
                raise AudioError(str(error).replace(str(path), self.name)) from None

    def read(self) -> Recording:
        with self.on_disk() as path:
            return dataclasses.replace(Recording.read(path), label=self.name)


class VoiceJobs(Identifier):
    def summaries(self) -> list[SpeakerSummary]:
        return [speaker.profile.summary() for speaker in self._store.speakers().values()]

    def summary(self, name: str) -> SpeakerSummary:
        return self._store.speaker(name).profile.summary()

    def recording_summaries(self, name: str) -> list[RecordingSummary]:
        return [recording.summary() for recording in self.recordings(name)]

    def recording_file(self, name: str, recording_id: str) -> tuple[str, bytes]:
        """Its suffix and its content."""
        speaker = self._store.speaker(name)
        path = speaker.folder / speaker.profile.recording(recording_id).file
        Recording.stored(path)  # raises if it is damaged
        return path.suffix, path.read_bytes()

    def check_name(self, name: str) -> str:
        return self._store.enrollable(name)

    def enrol(self, name: str, audio: Recording | AudioFile, force: bool, groups: Sequence[str]) -> Enrolment:
        name = self.check_name(name)
        recording = audio.read() if isinstance(audio, AudioFile) else audio.within_limit()
        return self._current_enroller().enrol(name, [recording], force, groups)

    def speech_seconds(self, samples: Samples, rate: int) -> float:
        try:
            return self._current_enroller().inspect(Recording(samples, rate, "")).speech_seconds
        except AudioError:
            return 0.0

    def derive(self) -> None:
        """Builds the voices that a change has left stale, or the daemon would have to."""
        self._loader.load(allow_empty=True, thorough=False)

    def identify_file(self, audio: AudioFile) -> End:
        with audio.on_disk() as path:
            end = self.identify(path)
        end.stream = audio.name
        return end

    def verify_file(self, name: str, audio: AudioFile, method: Method) -> Verification:
        self._store.speaker(name)  # before the audio is decoded
        return self._current_verifier().verify(name, audio.read(), method)

    def model_name(self) -> str:
        return embedder_name(self._loader.files())

    def check_own_model(self) -> None:
        if self.config.embedding.model:
            raise StreamidError("the setting `embedding.model` chooses the model, so it cannot be switched here")

    def prepare_model(self, source: str) -> None:
        self._choice = Choice(self._loader, source)

    def adopt_model(self) -> None:
        self._choice.adopt()
