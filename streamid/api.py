"""The Python interface."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamid.allocator import keep_freed_memory
from streamid.audio import TICKS_PER_SECOND, AudioBatch, Block, BlockMaker, Mixer, Samples, from_pcm16
from streamid.batch.excerpts import label_spans
from streamid.batch.identifier import FileIdentifier, Result
from streamid.config import Config, load_config, stream_info
from streamid.config.engine import StreamInfo
from streamid.engine.gallery import Gallery
from streamid.errors import AudioError, StreamidError
from streamid.events import Decision, End, Failure, Turn, Watch
from streamid.session import Session, check_info
from streamid.sources.files import PathLike, expand_folders
from streamid.verification.verifier import Verification, Verifier, stored_audio
from streamid.voices import upkeep
from streamid.voices.enrolment import Enroller, Enrolment
from streamid.voices.loading import Loader, require_folder
from streamid.voices.profile import StoredRecording
from streamid.voices.recording import Recording

Audio = bytes | ArrayLike  # 16-bit little-endian PCM; or samples as [time] or [time, channel], floats or integers
MAX_CHANNELS = 32
MAX_WAITING_TURNS = 10_000  # that a stream keeps until they are taken


class Identifier:
    """A models folder, to enrol into and identify against. Use one for each thread."""

    def __init__(self, models: PathLike | None = None, config: PathLike | Config | None = None) -> None:
        self.config = config if isinstance(config, Config) else load_config(config)
        if models is not None:
            self.config = self.config.with_models(models)
        keep_freed_memory()
        self._loader = Loader(self.config)
        self._store = self._loader.store
        self._loaded: tuple[object, Gallery, FileIdentifier] | None = None
        self._enroller: Enroller | None = None
        self._verifier: Verifier | None = None

    @property
    def speakers(self) -> list[str]:
        return sorted(self._store.listings())

    def enroll(
        self,
        name: str,
        *audio: PathLike | Audio,
        rate: int = 16000,
        force: bool = False,
        spans: Iterable[tuple[float, float]] | None = None,
        label: str | None = None,
        groups: Iterable[str] = (),
    ) -> Enrolment:
        """Add files, folders, or audio at `rate`, to a new or known speaker. The audio is kept in the models folder.

        Of a conversation, take only some `spans` of seconds, or the turns that have a `label` in its timeline.
        `force` stores audio that seems to hold another person.
        """
        parts = (expand_folders([each]) if isinstance(each, str | os.PathLike) else [each] for each in audio)
        recordings, seconds = [], 0.0
        for each in chain.from_iterable(parts):
            recordings.append(_recording(each, rate).within_limit())
            if (seconds := seconds + recordings[-1].seconds) > upkeep.MAX_ENROLLED_SECONDS:  # before memory runs out
                raise upkeep.too_much_audio(name)
        if spans is not None or label is not None:
            if len(recordings) != 1 or (spans is not None and label is not None):
                raise StreamidError("give one recording, and either spans or a label")
            if label is not None:
                spans = label_spans(recordings[0], label, self._loader.load(allow_empty=True), self.config)
            recordings = [recordings[0].excerpt(spans or ())]
        return self._current_enroller().enrol(name, recordings, force, [groups] if isinstance(groups, str) else groups)

    def remove(self, name: str) -> None:
        """Delete a speaker's audio and models."""
        upkeep.remove(self._store, name)

    def rename(self, old: str, new: str) -> None:
        upkeep.rename(self._store, old, new)

    def merge(self, name: str, into: str) -> None:
        """Move a speaker's recordings and groups to another speaker, and remove the first."""
        upkeep.merge(self._store, name, into)

    def recordings(self, name: str) -> list[StoredRecording]:
        return list(self._store.speaker(name).profile.recordings)

    def remove_recording(self, name: str, recording_id: str) -> None:
        upkeep.remove_recording(self._store, name, recording_id)

    def group(self, group: str, *names: str, member: bool = True) -> None:
        """Put speakers in a group or, with `member=False`, take them out."""
        upkeep.set_membership(self._store, group, names, member)

    def identify(self, audio: PathLike | Audio, rate: int = 16000) -> End:
        """Judge a file, or audio at `rate`, as a whole."""
        events = _judge(self._current()[1], audio, rate).events
        if len(events) > 1:
            raise AudioError(f"{audio!s} holds {len(events)} streams; use identify_files")
        assert isinstance(events[0], End)
        return events[0]

    def identify_files(self, paths: PathLike | Iterable[PathLike]) -> Iterator[End | Failure]:
        """Files, folders and captures. Faster for many files, and goes on after a bad one."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        identifier = FileIdentifier(self._current()[0], self.config)  # its own: streams stay open between results
        for result in identifier.identify(expand_folders(paths, captures=True)):
            yield from result.events

    def verify(self, name: str, audio: PathLike | Audio, rate: int = 16000) -> Verification:
        """Is this the named speaker? The result is true only if the claim is accepted."""
        return self._current_verifier().verify(name, _recording(audio, rate))

    def timeline(self, audio: PathLike | Audio, rate: int = 16000) -> list[Turn]:
        """Who spoke when. Voices that are not enrolled get labels."""
        return _judge(FileIdentifier(self._current(allow_empty=True)[0], self.config, turns=True), audio, rate).turns

    def stream(
        self,
        rate: int = 16000,
        name: str = "stream",
        *,
        tags: Mapping[str, str] | None = None,
        claim: str | None = None,
        group: str | None = None,
    ) -> Stream:
        """`tags` come back on its events, `claim` is who it is said to be, and `group` limits who can be named."""
        gallery = self._current(allow_empty=True)[0]
        info = stream_info(self.config.stream, "stream()", tags=tags, claim=claim, group=group)
        check_info(info, gallery, self.config.watch)
        return Stream(Session(gallery, self.config), info, rate, name)

    def _current_enroller(self) -> Enroller:
        if not self._enroller or self._enroller.recipe != self._loader.recipe():
            self._enroller = Enroller(self._loader)
        return self._enroller

    def _current_verifier(self) -> Verifier:
        gallery = self._current()[0]
        self._verifier = self._verifier or Verifier(self.config, gallery, stored_audio(self._store))
        return self._verifier

    def _current(self, allow_empty: bool = False) -> tuple[Gallery, FileIdentifier]:
        """Follows changes to the folder, whoever made them."""
        revision = self._store.revision()
        if not self._loaded or self._loaded[0] != revision or not len(self._loaded[1]):
            require_folder(self.config)
            gallery = self._loader.load(allow_empty)
            self._loaded, self._verifier = (revision, gallery, FileIdentifier(gallery, self.config)), None
        return self._loaded[1:]


class Stream:
    """Live audio, pushed in pieces of any size."""

    def __init__(self, session: Session, info: StreamInfo, rate: int, name: str) -> None:
        self._session, self._maker, self._mixer, self._name = session, BlockMaker(0, _whole(rate)), Mixer(), name
        self._interval = round(session.config.decision.interval_seconds * TICKS_PER_SECOND)
        self._rate, self._frames, self._due = int(rate), 0, self._interval
        self._waiting: list[Block] = []
        self._turns: deque[Turn] = deque(maxlen=MAX_WAITING_TURNS)
        self.alerts: list[Watch] = []  # who on a watch list has been heard so far
        self._pcm = bytearray()
        self._end: End | None = None
        session.process(AudioBatch(opened={0: name}, described={0: info}))

    def push(self, audio: Audio) -> list[Decision]:
        """Returns the decisions that fall within this audio."""
        if self._end:
            raise StreamidError(f"{self._name} is closed")
        # Audio waits until a decision is due: the answers are the same, for a fraction of the calls.
        if isinstance(audio, bytes | bytearray):
            self._pcm += audio
            if (self._frames + len(self._pcm) // 2) * TICKS_PER_SECOND >= self._due * self._rate:
                self._decode_pcm()
        else:
            self._decode_pcm()
            self._add(_mono(audio, self._mixer).copy())  # the caller may reuse its buffer
        return self._process() if self._maker.position >= self._due else []

    def turns(self) -> list[Turn]:
        """The turns that have finished since the last call. Closing finishes the last one."""
        turns = list(self._turns)
        self._turns.clear()
        return turns

    def close(self) -> End:
        """Returns the decision over the whole stream."""
        if not self._end:
            self._decode_pcm()
            self._add(np.zeros(0, np.float32), last=True)
            end = self._process(closing=True)[-1]
            assert isinstance(end, End)
            self._end = end
        return self._end

    def _decode_pcm(self) -> None:
        if even := len(self._pcm) // 2 * 2:  # a socket may cut a sample in two
            self._add(from_pcm16(self._pcm[:even]))
            del self._pcm[:even]

    def _add(self, samples: Samples, last: bool = False) -> None:
        self._frames += len(samples)
        self._waiting.append(self._maker.push(samples, last))

    def _process(self, closing: bool = False) -> list[Decision]:
        joined = self._waiting[0]._replace(samples=np.concatenate([block.samples for block in self._waiting]))
        self._waiting, self._due = [], (self._maker.position // self._interval + 1) * self._interval
        events = self._session.process(AudioBatch.of([joined], closed={0: None} if closing else None))
        self._turns.extend(event for event in events if isinstance(event, Turn))
        self.alerts += [event for event in events if isinstance(event, Watch)]
        return [event for event in events if isinstance(event, Decision)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()


def _recording(audio: PathLike | Audio, rate: int) -> Recording:
    if isinstance(audio, str | os.PathLike):
        return Recording.read(audio)
    return Recording(_mono(audio), _whole(rate), "the audio")


def _whole(rate: float) -> int:
    """Audio libraries report rates as floats, and as NumPy's own numbers."""
    if not float(rate).is_integer():
        raise AudioError(f"a sample rate must be a whole number of hertz, not {rate}")
    return int(rate)


def _judge(identifier: FileIdentifier, audio: PathLike | Audio, rate: int) -> Result:
    if not isinstance(audio, str | os.PathLike):
        return identifier.identify_blocks("audio", [BlockMaker(0, _whole(rate)).push(_mono(audio), last=True)])
    (result,) = identifier.identify([os.fspath(audio)])
    if isinstance(failure := result.events[0], Failure):
        raise AudioError(f"{failure.stream}: {failure.message}")
    return result


def _mono(audio: Audio, mixer: Mixer | None = None) -> Samples:
    if isinstance(audio, bytes | bytearray):
        if len(audio) % 2:
            raise AudioError("16-bit PCM needs an even number of bytes")
        return from_pcm16(audio)
    array = np.asarray(audio)
    if array.dtype.kind == "i" and array.itemsize <= 4:
        array = array / np.float32(-np.iinfo(array.dtype).min)
    elif array.dtype.kind != "f":
        raise AudioError(f"samples must be floats, int16 or int32, not {array.dtype}")
    if array.ndim == 2 and 0 < array.shape[1] <= MAX_CHANNELS:
        array = (mixer or Mixer()).mix(array)
    if array.ndim != 1:
        raise AudioError(f"samples must be shaped [time] or [time, channel], not {list(array.shape)}")
    return np.ascontiguousarray(array, np.float32)
