"""Audio from every connected client, as one source, so that one session scores it in batches."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import KW_ONLY, InitVar, dataclass, field

from streamid.audio import AudioBatch, Block, PacketCounts, SlotPool
from streamid.config.engine import StreamInfo
from streamid.errors import AudioError
from streamid.events import End, Event
from streamid.sources import SourceStats
from streamid.sources.bytestream import ByteStream

BATCH_SECONDS = 60.0  # of audio, shared out among the clients: enough to amortise a step, few enough to keep it short
SHARE_SECONDS = (0.5, 10.0)  # the least and the most that one client adds to a batch
GATHER_SECONDS = 0.06  # between batches, unless a client is waiting for room or for its end
IDLE_SECONDS = 0.1


@dataclass(eq=False)
class Upload:
    """One client's audio. Its channels are mixed into one stream, unless `legs` names a stream for each."""

    name: str
    rate: InitVar[int]
    info: StreamInfo
    on_room: Callable[[], object]
    on_events: Callable[[list[Event]], object]  # of one stream at a time, whose last is an `End`
    _: KW_ONLY
    channels: InitVar[int] = 1
    encoding: InitVar[str] = "PCM_16"
    raw: InitVar[bool] = False  # it cannot be a WAV, nor any other kind of file
    legs: dict[str, StreamInfo] = field(default_factory=dict)
    audio: ByteStream = field(init=False)
    held: bool = False  # the client is not being read until there is room
    ended: bool = False
    problem: str | None = None
    slots: list[int] = field(default_factory=list)

    def __post_init__(self, rate: int, channels: int, encoding: str, raw: bool) -> None:
        self.audio = ByteStream(rate, channels, encoding, raw)
        self.legs = self.legs or {self.name: self.info}


class UploadSource:
    """`name`, `open`, `add`, `hurry` and `end` belong to the network thread, and the rest to the engine's."""

    finished = False

    def __init__(self, post: Callable[..., object] = lambda function, *arguments: function(*arguments)) -> None:
        """`post` has a function called on the network thread, as the uploads' callbacks are."""
        self._post = post
        self._lock = threading.RLock()
        self._arrived = threading.Event()
        self._urgent = threading.Event()
        self._uploads: dict[str, Upload] = {}  # by stream, until its `end` has been answered
        self._changed: dict[Upload, float] = {}  # since when each has waited to be read
        self._serials = itertools.count(1)
        self._slots = SlotPool()
        self._share_seconds = SHARE_SECONDS[1]
        self._read_at = 0.0
        self._lag_seconds = 0.0
        self._received_bytes = 0

    def __len__(self) -> int:
        return len(self._uploads)

    def name(self, stem: str) -> str:
        """A stream's name that no other has had."""
        return f"{stem}#{next(self._serials)}"

    def open(self, upload: Upload) -> None:
        with self._lock:
            self._uploads |= dict.fromkeys(upload.legs, upload)
            self._share_out()
            self._touch(upload)

    def add(self, upload: Upload, data: bytes, last: bool = False) -> None:
        """Take a message of any length. If that leaves the upload `held`, add no more until `on_room` is called.

        Raises AudioError if the client is not sending PCM or a WAV.
        """
        with self._lock:
            if upload.ended:
                return
            audio = upload.audio
            audio.add(data, last)
            if (channels := audio.format.channels) != len(upload.legs) > 1:
                audio.pending.clear()
                raise AudioError(f"the WAV does not have {len(upload.legs)} channels, but {channels}")
            self._received_bytes += len(data)
            if upload not in self._changed:
                self._touch(upload)
            if audio.settled and len(audio.pending) >= self._share_seconds * audio.bytes_per_second:
                upload.held = True
                self._urgent.set()

    def end(self, upload: Upload, problem: str | None = None) -> None:
        """What has been added is still scored. A `problem` becomes an `error` event, just before the `end`."""
        with self._lock:
            if not upload.ended:
                upload.ended, upload.problem = True, problem
                self._touch(upload)
                self._urgent.set()

    def hurry(self) -> None:
        """What has been added has gathered long enough elsewhere."""
        if not self._urgent.is_set():
            self._urgent.set()

    def end_stream(self, slot: int) -> None:
        """The other legs of its upload end with it."""
        with self._lock:
            for upload in self._uploads.values():
                if slot in upload.slots:
                    self.end(upload)

    def read(self) -> AudioBatch:
        self._urgent.wait(self._read_at + GATHER_SECONDS - time.monotonic())
        self._arrived.wait(IDLE_SECONDS)
        return self._take(everything=False)

    def close(self) -> AudioBatch:
        with self._lock:
            for upload in self._uploads.values():
                self.end(upload)
            return self._take(everything=True)

    def stats(self) -> SourceStats:
        return SourceStats(self._lag_seconds, {"websocket_audio_bytes": self._received_bytes})

    def packets(self, slot: int) -> PacketCounts | None:
        return None

    def publish(self, events: list[Event]) -> None:
        """Return each stream's events to its client."""
        by_stream: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            by_stream[event.stream].append(event)
        with self._lock:
            answers = [(upload, own) for name, own in by_stream.items() if (upload := self._uploads.get(name))]
            for _, own in answers:
                if type(own[-1]) is End:
                    del self._uploads[own[-1].stream]
                    self._share_out()
        if answers:
            self._post(_answer, answers)

    def _touch(self, upload: Upload) -> None:
        if not self._changed:
            self._arrived.set()
        self._changed.setdefault(upload, time.monotonic())

    def _share_out(self) -> None:
        least, most = SHARE_SECONDS
        self._share_seconds = min(max(BATCH_SECONDS / (len(self._uploads) or 1), least), most)

    def _take(self, everything: bool) -> AudioBatch:
        with self._lock:
            self._arrived.clear()
            self._urgent.clear()
            changed, self._changed = self._changed, {}
            self._read_at = time.monotonic()
            self._lag_seconds = self._read_at - next(iter(changed.values()), self._read_at)
            pieces = [(upload, *self._cut(upload, everything)) for upload in changed]
        blocks: list[Block] = []
        opened: dict[int, str] = {}
        described: dict[int, StreamInfo] = {}
        closed: dict[int, PacketCounts | None] = {}
        problems: dict[int, str] = {}
        for upload, data, last in pieces:
            for name, info in () if upload.slots else upload.legs.items():
                upload.slots.append(slot := self._slots.take())
                opened[slot], described[slot] = name, info
            blocks += upload.audio.blocks(upload.slots, data, last)
            if last:
                closed |= dict.fromkeys(upload.slots)
                problems |= dict.fromkeys(upload.slots, upload.problem) if upload.problem else {}
        batch = AudioBatch.of(blocks, opened, closed)
        batch.described, batch.problems = described, problems
        return self._slots.recycle(batch)

    def _cut(self, upload: Upload, everything: bool) -> tuple[bytearray, bool]:
        """This batch's samples, and whether they are the last."""
        data = upload.audio.cut(None if everything else self._share_seconds)
        if remaining := upload.audio.seconds:
            self._touch(upload)
            self._urgent.set()
        if upload.held and remaining < self._share_seconds:
            upload.held = False
            self._post(upload.on_room)
        return data, upload.ended and not remaining


def _answer(answers: list[tuple[Upload, list[Event]]]) -> None:
    for upload, events in answers:
        upload.on_events(events)
