"""Identifies files in order, in bounded memory. Short files share a batch, so they cost no more than long ones."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Self

import msgspec

from streamid.audio import AudioBatch, Block, PacketCounts, SlotPool
from streamid.batch.inputs import Input, as_text, inspect
from streamid.batch.voices import Voice, VoiceSession
from streamid.config import Config
from streamid.dsp.frontend import PIECE_SAMPLES
from streamid.engine.gallery import Gallery
from streamid.errors import StreamidError
from streamid.events import End, Event, Failure, Turn, Watch
from streamid.session import Session
from streamid.sources.capture import CaptureSource, is_capture
from streamid.sources.files import CHUNK_SAMPLES, Channels, read_channels

MAX_FILES_IN_BATCH = 64


def by_stream[Found: (Turn, Watch)](events: Iterable[Found]) -> dict[str, list[Found]]:
    streams: dict[str, list[Found]] = {}
    for event in events:
        streams.setdefault(event.stream, []).append(event)
    return streams


class Result(msgspec.Struct):
    """What one file gave: an `end` for each of its streams, or one failure."""

    path: str
    events: list[End | Failure] = []
    turns: list[Turn] = []
    watches: list[Watch] = []
    voices: list[Voice] = []

    @property
    def failure(self) -> Failure | None:
        return next((event for event in self.events if isinstance(event, Failure)), None)

    def add(self, events: Iterable[Event | Voice]) -> None:
        lists: dict[type, list] = {End: self.events, Turn: self.turns, Watch: self.watches, Voice: self.voices}
        for event in events:
            if isinstance(event, Voice):
                event.file = self.path
            lists.get(type(event), []).append(event)

    @classmethod
    def failed(cls, file: Input, reason: object) -> Self:
        return cls(file.name, [Failure(file.name, as_text(str(reason).removeprefix(f"{file.path}: ")))])


class FileIdentifier:
    def __init__(
        self, gallery: Gallery, config: Config, channels: Channels = "mix", turns: bool = False, voices: bool = False
    ) -> None:
        """With `voices`, results hold what it takes to compare their people with other files'."""
        kind = VoiceSession if voices else Session
        self._new_session = partial(kind, gallery, config, decisions=False, turns=turns, hindsight=True)
        self._config, self._channels = config, channels
        self._session, self._slots = self._new_session(), SlotPool()

    def identify(self, files: Iterable[str | Input]) -> Iterator[Result]:
        batch = _SharedBatch(self._session, self._slots)
        for each in files:
            file = inspect(each) if isinstance(each, str) else each
            capture = not file.path.endswith(".wav") and is_capture(file.path)
            if capture or file.size is None:  # a pipe may keep us waiting, and earlier results should not
                yield from batch.flush()
            if capture:
                yield self._identify_capture(file)
            else:
                yield from self._identify_audio(file, batch)
        yield from batch.flush()

    def identify_blocks(self, name: str, blocks: Iterable[Block]) -> Result:
        batch, result = _SharedBatch(self._session, self._slots), Result(name)
        slots = batch.open([name])
        for block in blocks:
            batch.add([block], slots)
        batch.close(result, slots)
        return batch.flush()[0]

    def _identify_audio(self, file: Input, batch: _SharedBatch) -> Iterator[Result]:
        result, slots = Result(file.name), list[int]()
        try:
            for blocks in read_channels(file.path, self._channels):
                if not slots:
                    numbered = [f"{file.name}#{channel + 1}" for channel in range(len(blocks))]
                    slots = batch.open(numbered if len(blocks) > 1 else [file.name])
                elif batch.full:
                    yield from batch.flush()
                batch.add(blocks, slots)
        except StreamidError as error:
            result = Result.failed(file, error)
        batch.close(result, slots)
        if batch.full:
            yield from batch.flush()

    def _identify_capture(self, file: Input) -> Result:
        result = Result(file.name)
        try:
            session, source = self._new_session(), CaptureSource(file.path, self._config.rtp)
            while not source.finished:
                batch = source.read()
                batch.opened = {slot: file.name + name[len(file.path) :] for slot, name in batch.opened.items()}
                for found in _closed_streams(session, batch).values():
                    result.add(found)
        except (StreamidError, OSError) as error:
            return Result.failed(file, error)
        return result


def _closed_streams(session: Session, batch: AudioBatch) -> dict[int, list[Event | Voice]]:
    """Process a batch. Returns what was found in each slot that it closes."""
    streams, slots, own = {}, iter(batch.closed), list[Event | Voice]()
    for event in session.process(batch):  # with hindsight, a stream's turns and watches come just before its end
        own.append(event)
        if isinstance(event, End):
            own += session.take_voices(event) if isinstance(session, VoiceSession) else ()
            streams[next(slots)], own = own, []
    return streams


class _SharedBatch:
    """Collects the blocks of successive files until there are enough to process."""

    def __init__(self, session: Session, slots: SlotPool) -> None:
        self._session, self._slots = session, slots
        self._reset()

    def _reset(self) -> None:
        self._blocks: list[Block] = []
        self._opened: dict[int, str] = {}
        self._finished: list[tuple[Result, list[int]]] = []
        self._samples = 0

    @property
    def full(self) -> bool:
        return self._samples > PIECE_SAMPLES - CHUNK_SAMPLES or len(self._finished) >= MAX_FILES_IN_BATCH

    def open(self, names: list[str]) -> list[int]:
        opened = {self._slots.take(): name for name in names}
        self._opened |= opened
        return list(opened)

    def add(self, blocks: list[Block], slots: list[int]) -> None:
        self._blocks += [Block(slot, *block[1:]) for slot, block in zip(slots, blocks, strict=True)]
        self._samples += sum(len(block.samples) for block in blocks)

    def close(self, result: Result, slots: list[int]) -> None:
        self._finished.append((result, slots))

    def flush(self) -> list[Result]:
        closed: dict[int, PacketCounts | None] = {slot: None for _, slots in self._finished for slot in slots}
        batch = self._slots.recycle(AudioBatch.of(self._blocks, self._opened, closed))
        streams = _closed_streams(self._session, batch)
        for result, slots in self._finished:
            if not result.failure:
                result.add(found for slot in slots for found in streams[slot])
        results = [result for result, _ in self._finished]
        self._reset()
        return results
