"""Audio from every connected client, as one source, so that one session scores it in batches."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from streamid.audio import AudioBatch, Block, PacketCounts, SlotPool
from streamid.config.engine import StreamInfo
from streamid.events import End, Event
from streamid.service.loop import Events
from streamid.sources import SourceStats
from streamid.sources.bytestream import ByteStream

BATCH_SECONDS = 60.0  # of audio, shared out among the clients: enough to amortise a step, few enough to keep it short
SHARE_SECONDS = (0.5, 10.0)  # the least and the most that one client adds to a batch
GATHER_SECONDS = 0.05  # between batches, unless a client is waiting for room or for its end
IDLE_SECONDS = 0.1


@dataclass(eq=False)
class Upload:
    """One client's stream. The callbacks run on the engine's thread."""

    name: str
    rate: int
    info: StreamInfo
    on_room: Callable[[], object]
    on_events: Callable[[list[Event]], object]  # the last of all is an `End`
    audio: ByteStream = field(init=False)
    waiting_since: float = 0.0
    held: bool = False  # the client is not being read until there is room
    ended: bool = False
    slot: int | None = None

    def __post_init__(self) -> None:
        self.audio = ByteStream(self.rate)


class UploadSource:
    """`open`, `add` and `end` belong to the server's thread, and the rest to the engine's."""

    finished = False

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._arrived = threading.Event()
        self._urgent = threading.Event()
        self._uploads: dict[str, Upload] = {}  # until its `end` has been answered
        self._changed: dict[Upload, None] = {}  # an ordered set
        self._slots = SlotPool()
        self._read_at = 0.0
        self._lag_seconds = 0.0
        self._received_bytes = 0

    def open(self, upload: Upload) -> None:
        with self._lock:
            self._uploads[upload.name] = upload
            self._touch(upload)

    def add(self, upload: Upload, data: bytes, last: bool = False) -> bool:
        """Take a message of any length. False means: add no more until `on_room` is called.

        Raises AudioError if the client is not sending PCM or a WAV.
        """
        with self._lock:
            if upload.ended:
                return True
            upload.audio.add(data, last)
            self._received_bytes += len(data)
            self._touch(upload)
            upload.held = upload.audio.seconds >= self._share_seconds()
            if upload.held:
                self._urgent.set()
            return not upload.held

    def end(self, upload: Upload) -> None:
        with self._lock:
            if not upload.ended:
                upload.ended = True
                self._touch(upload)
                self._urgent.set()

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

    def publish(self, events: Events) -> None:
        """Return each stream's events to its client."""
        by_stream: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            by_stream[event.stream].append(event)
        for name, own in by_stream.items():
            last = isinstance(own[-1], End)
            with self._lock:
                upload = self._uploads.pop(name) if last else self._uploads[name]
            upload.on_events(own)

    def _touch(self, upload: Upload) -> None:
        if upload not in self._changed:
            upload.waiting_since = time.monotonic()
            self._changed[upload] = None
            self._arrived.set()

    def _share_seconds(self) -> float:
        least, most = SHARE_SECONDS
        return min(max(BATCH_SECONDS / len(self._uploads), least), most)

    def _take(self, everything: bool) -> AudioBatch:
        with self._lock:
            self._arrived.clear()
            self._urgent.clear()
            changed, self._changed = self._changed, {}
            self._read_at = time.monotonic()
            self._lag_seconds = max((self._read_at - upload.waiting_since for upload in changed), default=0.0)
            pieces = [(upload, *self._cut(upload, everything)) for upload in changed]
        blocks: list[Block] = []
        opened: dict[int, str] = {}
        described: dict[int, StreamInfo] = {}
        closed: dict[int, PacketCounts | None] = {}
        for upload, data, last in pieces:
            if upload.slot is None:
                upload.slot = self._slots.take()
                opened[upload.slot], described[upload.slot] = upload.name, upload.info
            blocks.append(upload.audio.block(upload.slot, data, last))
            if last:
                closed[upload.slot] = None
        batch = AudioBatch.of(blocks, opened, closed)
        batch.described = described
        return self._slots.recycle(batch)

    def _cut(self, upload: Upload, everything: bool) -> tuple[bytearray, bool]:
        """This batch's samples, and whether they are the last."""
        share = self._share_seconds()
        data = upload.audio.cut(None if everything else share)
        if remaining := upload.audio.seconds:
            self._touch(upload)
            self._urgent.set()
        if upload.held and remaining < share:
            upload.held = False
            upload.on_room()
        return data, upload.ended and not remaining
