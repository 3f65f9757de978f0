"""The documents of a models folder."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypedDict

import msgspec

from streamid.config.engine import Preset
from streamid.errors import StreamidError

FORMAT = 1
MIN_ENROLLED_SECONDS = 3.0  # of speech, over all of a speaker's recordings, so a few short phrases will do

FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]


class NotEnrolled(StreamidError):
    """There is no such speaker, or no such recording."""


class RecordingSummary(TypedDict):
    id: str
    seconds: float
    speech_seconds: float
    band: Literal["wide", "telephone"]


class SpeakerSummary(TypedDict):
    name: str
    recordings: int
    seconds: float
    speech_seconds: float
    band: Literal["wide", "telephone"]
    groups: list[str]


class Version(msgspec.Struct, frozen=True):
    format: int


class FolderSettings(Version, frozen=True):
    """Each file is used instead of the shipped one."""

    format: int = FORMAT
    preset: Preset = "default"
    embedding: FileName | None = None
    background: FileName | None = None  # the UBMs
    calibration: FileName | None = None  # thresholds, from `evaluate --calibrate`
    vad: FileName | None = None


class StoredRecording(msgspec.Struct, frozen=True):
    file: FileName
    seconds: float
    speech_seconds: float
    telephone_band: bool

    @property
    def id(self) -> str:
        return self.file[:8]

    def summary(self) -> RecordingSummary:
        return {
            "id": self.id,
            "seconds": round(self.seconds, 1),
            "speech_seconds": round(self.speech_seconds, 1),
            "band": "telephone" if self.telephone_band else "wide",
        }


class Profile(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    recordings: Annotated[tuple[StoredRecording, ...], msgspec.Meta(min_length=1)]
    groups: tuple[str, ...] = ()

    @property
    def version(self) -> str:
        """Changes with the recordings."""
        return digest(" ".join(recording.file for recording in self.recordings))

    @property
    def speech_seconds(self) -> float:
        return sum(recording.speech_seconds for recording in self.recordings)

    @property
    def telephone_only(self) -> bool:
        return all(self.telephone_bands)

    @property
    def telephone_bands(self) -> list[bool]:
        """Which recordings count in the telephone band alone. A scrap of wideband speech cannot stand for the voice."""
        narrow = [recording.telephone_band for recording in self.recordings]
        wide_seconds = sum(recording.speech_seconds for recording in self.recordings if not recording.telephone_band)
        return [True] * len(narrow) if any(narrow) and wide_seconds < MIN_ENROLLED_SECONDS else narrow

    def recording(self, recording_id: str) -> StoredRecording:
        known = {each.id: each for each in self.recordings}
        if recording_id not in known:
            raise NotEnrolled(f"{self.name} has no recording {recording_id}, only {', '.join(known)}")
        return known[recording_id]

    def summary(self) -> SpeakerSummary:
        return {
            "name": self.name,
            "recordings": len(self.recordings),
            "seconds": round(sum(recording.seconds for recording in self.recordings), 1),
            "speech_seconds": round(self.speech_seconds, 1),
            "band": "telephone" if self.telephone_only else "wide",
            "groups": list(self.groups),
        }


class Speaker(NamedTuple):
    folder: Path  # its name is the speaker's stable id
    profile: Profile

    @classmethod
    def read(cls, folder: Path) -> Speaker:
        return cls(folder, read_document(folder / "speaker.json", Profile))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def encode(document: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def read_document[Document](path: Path, kind: type[Document]) -> Document:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise StreamidError(f"{path} is damaged: {error}") from None
