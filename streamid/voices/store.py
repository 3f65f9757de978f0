"""The models folder. Enrolment audio is the stored truth; models are derived from it.

    streamid.json                     format version, preset, and the folder's own models
    speakers/<id>/speaker.json        the name, the groups and the list of recordings
    speakers/<id>/<digest>.flac       a recording
    speakers/<id>/voice-<key>.npz     the voice's records; the key changes with anything that they are derived from

Every change becomes visible by one rename, after its content is on the disk, so readers never see half of one.
"""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from streamid.errors import StreamidError
from streamid.names import as_field, clean_name, is_reserved
from streamid.voices import disk
from streamid.voices.erasure import erase
from streamid.voices.index import Index
from streamid.voices.profile import (
    FORMAT,
    FolderSettings,
    NotEnrolled,
    Profile,
    Speaker,
    Version,
    encode,
    read_document,
)
from streamid.voices.roster import RECORDING, Listing, Roster

_STAGING = ".staging-"  # what an interrupted writer leaves starts with this, and the next command clears it
_SUFFIXES = {"embedding": ".onnx", "background": ".npz", "calibration": ".json", "vad": ".npz"}
_OURS = re.compile(r"speakers|streamid\.json|\.lock|\.gitkeep|index\.sqlite.*|[a-z]+-[0-9a-f]{16}\.(onnx|npz|json)")


class WriteError(StreamidError):
    """The folder cannot be changed: it is read-only, say, or its disk is full."""


class VoiceStore:
    """For one thread at a time. The `save_` and `delete_` methods must be called inside `locked()`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._speakers = self.folder / "speakers"
        self.index = Index(self.folder)
        self.roster = Roster(self._speakers, self.index)
        self._holds_lock = False

    def revision(self) -> Hashable:
        """Changes with every write, since each is renamed out of or into speakers/."""
        with suppress(OSError):
            status = self._speakers.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def settings(self) -> FolderSettings:
        path = self.folder / "streamid.json"
        if not path.exists():
            return FolderSettings()
        if (version := read_document(path, Version).format) > FORMAT:
            raise StreamidError(f"{self.folder} has format {version}, from a newer streamid; upgrade to open it")
        return read_document(path, FolderSettings)

    def listings(self, thorough: bool = True) -> dict[str, Listing]:
        """By name, in no order. Damaged speakers are reported and left out."""
        if not self._holds_lock:
            self.settings()
            if thorough and self._leftovers():
                with suppress(WriteError), self.locked(wait=False):
                    self._clear_staging()  # what a killed writer left may be someone's audio
            self.roster.refresh(self.revision(), thorough)
        return self.roster.by_name

    def speakers(self) -> dict[str, Speaker]:
        found = ((name, self.by_id(listing.id)) for name, listing in sorted(self.listings().items()))
        return {name: speaker for name, speaker in found if speaker}

    def by_id(self, speaker_id: str) -> Speaker | None:
        with suppress(FileNotFoundError):  # removed just now
            return Speaker.read(self._speakers / speaker_id)
        return None

    def find(self, name: str) -> Speaker | None:
        listing = self.listings(thorough=False).get(clean_name(name))
        return self.by_id(listing.id) if listing else None

    def speaker(self, name: str) -> Speaker:
        if found := self.find(name):
            return found
        raise NotEnrolled(f"{name} is not enrolled in {self.folder}")

    def enrollable(self, name: str) -> str:
        """The name as it is or would be stored. Raises if it could not be."""
        if not self.find(name := clean_name(name)):
            self.check_new_name(name)
        return name

    def check_new_name(self, name: str, old: str = "") -> None:
        if is_reserved(name):
            raise StreamidError(f"{name!r} cannot be a name: it would be taken for a state or a label. Choose another")
        spellings = {as_field(name), name.replace("_", " ")} - {name, old}
        if other := next(iter(spellings & self.listings(thorough=False).keys()), None):
            raise StreamidError(f"{name} could not be told from {other}, who is enrolled, in RTTM. Choose another name")

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Exclude other writers, creating the folder if need be."""
        from filelock import FileLock

        try:
            self.settings()  # a newer format is left untouched
            self._create()
            with FileLock(self.folder / ".lock", timeout=-1 if wait else 0, mode=0o600):
                disk.give_to_owner(self.folder / ".lock")
                if self.roster.refresh(self.revision(), thorough=False):
                    self._clear_staging()
                self._holds_lock = True
                try:
                    if not (self.folder / "streamid.json").exists():
                        self._save_settings(FolderSettings())
                    yield
                except BaseException:
                    self._clear_staging()
                    self.roster.settle(None)
                    raise
                finally:
                    self._holds_lock = False
                self.roster.settle(self._stamp())
        except OSError as error:
            raise WriteError(f"cannot write to {self.folder}: {error.strerror or error}") from error

    def _create(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        disk.make_folder(self._speakers)
        # Copying may have loosened these. A folder that holds other things too, such as a home, is not ours to close.
        dedicated = all(_OURS.fullmatch(path.name) for path in self.folder.iterdir())
        for folder in (self._speakers, self.folder) if dedicated else (self._speakers,):
            if folder.stat().st_mode & 0o077:
                with suppress(PermissionError):  # another user's folder, or a disk without modes
                    folder.chmod(folder.stat().st_mode & 0o700)

    def _stamp(self) -> Hashable:
        """File times move in ticks of milliseconds, so two writes could share a revision; an exact time cannot.

        Returns the new revision, or None on a disk that rounds it.
        """
        now = time.time_ns()
        with suppress(PermissionError):
            os.utime(self._speakers, ns=(now, now))
        status = self._speakers.stat()
        return (status.st_ino, now) if status.st_mtime_ns == now else None

    def _save_settings(self, settings: FolderSettings) -> None:
        self._replace(self.folder / "streamid.json", encode(settings))

    def configure(self, **settings: Any) -> None:
        """Bytes are kept as a file in the folder, so that they move with it, in the place of the setting's last one."""
        with self.locked():
            before = self.settings()
            for setting, content in settings.items():
                if isinstance(content, bytes):
                    settings[setting] = f"{setting}-{hashlib.sha256(content).hexdigest()[:16]}{_SUFFIXES[setting]}"
                    self._replace(self.folder / settings[setting], content)
            self._save_settings(msgspec.structs.replace(before, **settings))
            for setting in settings.keys() & _SUFFIXES:
                if (old := getattr(before, setting)) not in (None, settings[setting]):
                    (self.folder / old).unlink(missing_ok=True)

    def save_speaker(self, profile: Profile, files: Mapping[str, bytes], before: Speaker | None) -> str:
        """Add a speaker, or update one. `files` are the new recordings and models. Returns their id."""
        files = {**files, "speaker.json": encode(profile)}  # last, once all that it names is there
        target, remains = before.folder if before else self._speakers / secrets.token_hex(8), []
        staged = self._staging_path(target.name)
        disk.make_folder(staged)
        for name, content in files.items():
            disk.write(staged / name, content)
        disk.sync(staged)
        if before:
            disk.sync(self._speakers)
            for name in files:
                disk.rename(staged / name, target / name)
            remains = _drop_unlisted(target)
            if before.profile.version != profile.version:
                _drop_others(target, "*.npz", files)
            staged.rmdir()
        else:
            disk.rename(staged, target)
        self.roster.update([target.name])
        _admit(remains)
        return target.name

    def save_file(self, path: Path, content: bytes, replaces: str) -> None:
        """A derived file takes the place of those that match a pattern beside it."""
        self._replace(path, content)
        _drop_others(path.parent, replaces, [path.name])

    def delete_speaker(self, speaker_id: str) -> None:
        disk.rename(self._speakers / speaker_id, staged := self._staging_path())
        self.roster.update([speaker_id])
        _admit(erase(staged))

    def _staging_path(self, speaker_id: str | None = None) -> Path:
        return self._speakers / f"{_STAGING}{speaker_id or secrets.token_hex(8)}"

    def _leftovers(self) -> list[Path]:
        names = os.listdir(self._speakers) if self._speakers.is_dir() else []  # noqa: PTH208 (there may be 100,000)
        return [self._speakers / name for name in names if name.startswith(_STAGING)]

    def _clear_staging(self) -> None:
        for path in self._leftovers():
            if (updated := path.with_name(path.name.removeprefix(_STAGING))).is_dir():
                with suppress(StreamidError, FileNotFoundError):  # a damaged speaker keeps all their files
                    _drop_unlisted(updated)
            erase(path)

    def _replace(self, path: Path, content: bytes) -> None:
        staged = self._staging_path()
        disk.write(staged, content)
        disk.rename(staged, path)


def _drop_others(folder: Path, pattern: str, kept: Mapping[str, bytes] | list[str]) -> None:
    for other in folder.glob(pattern):
        if other.name not in kept:
            erase(other)


def _drop_unlisted(folder: Path) -> list[str]:
    """An interrupted update may have moved recordings in, and never listed them."""
    listed = {recording.file for recording in Speaker.read(folder).profile.recordings}
    unlisted = [path for path in folder.iterdir() if RECORDING.fullmatch(path.name) and path.name not in listed]
    return [left for path in unlisted for left in erase(path)]


def _admit(remains: list[str]) -> None:
    if remains:
        raise StreamidError(f"removed, but links led to files that remain. Delete them yourself: {', '.join(remains)}")
