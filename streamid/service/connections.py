"""One client's streams, whatever its protocol: opening and ending them, holding it back, and reading it cheaply."""

import asyncio
import math
import socket
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from streamid.audio import TELEPHONE_RATE, WIDE_RATE
from streamid.config import stream_info
from streamid.config.engine import NO_INFO, StreamInfo
from streamid.errors import StreamidError
from streamid.events import End, Event
from streamid.service.daemon import Daemon
from streamid.service.uploads import GATHER_SECONDS, Upload
from streamid.session import check_info

CROWD = 8  # streams; fewer cost so little that every message is read as it comes
MAX_GATHER_SECONDS = 0.25
ROUNDING_SECONDS = 1e-6
MAX_PROBLEM_LENGTH = 500  # it may quote the client


def checked_info(daemon: Daemon, origin: str, tags: dict[str, str], claim: str | None, group: str | None) -> StreamInfo:
    """Raises StreamidError for too many tags, or a claim or a group that is not enrolled."""
    stream_info(daemon.reloader.config.stream, origin, tags=tags)
    info = stream_info(NO_INFO, origin, tags=tags, claim=claim, group=group)
    check_info(info, daemon.reloader.gallery)
    return info


def leg_infos(name: str, legs: Sequence[str], info: StreamInfo, claim_leg: str | None) -> dict[str, StreamInfo]:
    """Each leg's stream, by its name. Without a `claim_leg`, they all have the claim."""
    if claim_leg and claim_leg not in legs:
        raise StreamidError(f"`claim_leg` is {claim_leg}, but the legs are: {', '.join(legs) or 'none'}")
    streams = {}
    for leg in legs:
        claim = info.claim if not claim_leg or leg == claim_leg else None
        streams[f"{name}:{leg}" if len(legs) > 1 else name] = StreamInfo(info.tags | {"leg": leg}, claim, info.group)
    return streams or {name: info}


class Connection:
    """Used only on the network thread.

    In a crowd, audio gathers in the socket until the stream's next decision is due, so a last message may wait as long.
    A socket that closes, or whose client is well ahead of real time, is read at once.
    """

    def __init__(
        self,
        daemon: Daemon,
        transport: asyncio.BaseTransport | None,
        on_finished: Callable[[], object],
        on_events: Callable[[list[Event]], object] | None = None,
    ) -> None:
        """`on_finished` is called once every stream has had its `end`."""
        self.uploads: list[Upload] = []
        self._daemon, self._source, self._gatherer = daemon, daemon.uploads, daemon.gatherer
        self._on_finished, self._on_events = on_finished, on_events
        self._open_streams = 0
        self._room = asyncio.Event()
        self._socket: Any = transport.get_extra_info("socket") if transport and sys.platform == "linux" else None
        self._messages: defaultdict[Upload, list[bytes]] = defaultdict(list)  # read, and not yet passed on
        self._message_seconds = 0.0  # of those that the socket is gathering
        self._gathering = self._awaits_tick = False

    def open(self, name: str, rate: int, info: StreamInfo, **layout: Any) -> Upload:
        """`layout` is as for an `Upload`."""
        self.uploads.append(upload := Upload(name, rate, info, self._room.set, self._deliver, **layout))
        self._open_streams += len(upload.legs)
        self._source.open(upload)
        return upload

    def open_empty(self, stem: str, tags: dict[str, str]) -> Upload:
        """For a call that is refused before it has a stream, so that the reason reaches every output."""
        return self.open(self._source.name(stem), TELEPHONE_RATE, StreamInfo(tags))

    def abandon(self) -> None:
        """End the streams so far, and go on without them. The client hears no more of them."""
        self._wake()
        for upload in self.uploads:
            upload.on_events = lambda _: None
            self._source.end(upload)
        self.uploads, self._open_streams = [], 0

    def add(self, upload: Upload, data: bytes) -> bool:
        """False means: await `room` before reading on."""
        if not self._messages:
            self._begin_reading(len(data) / upload.audio.bytes_per_second)
        self._messages[upload].append(data)
        if upload.audio.checking:  # its AudioError must reach the caller
            self.flush()
        return not upload.held

    def flush(self) -> None:
        """Pass on what has been added. Otherwise that waits for the rest of what has been read."""
        while self._messages:
            upload, messages = self._messages.popitem()
            self._source.add(upload, b"".join(messages))

    async def room(self) -> None:
        """Meanwhile TCP holds the client back."""
        while any(upload.held for upload in self.uploads):
            self._room.clear()
            await self._room.wait()

    def end(self, problem: str | None = None) -> None:
        self.flush()
        for upload in self.uploads:
            self._source.end(upload, problem and problem[:MAX_PROBLEM_LENGTH])
        self._wake()
        self._socket = None

    def _deliver(self, events: list[Event]) -> None:
        if self._on_events:
            self._on_events(events)
        if type(events[-1]) is End:
            self._open_streams -= 1
            if not self._open_streams:
                self._on_finished()

    def _begin_reading(self, message_seconds: float) -> None:
        self._gatherer.after_reading(self._finish_reading)
        if not self._gathering and self._socket and 0 < message_seconds <= GATHER_SECONDS and len(self._source) > CROWD:
            self._gathering, self._message_seconds = True, message_seconds
            self._report_from(self.uploads[0].audio.bytes_per_second * len(self.uploads))

    def _finish_reading(self) -> None:
        self.flush()
        if self._gathering and not self._awaits_tick:
            self._awaits_tick = True
            self._gatherer.at_tick(self._seconds_to_decision(), self._wake)

    def _seconds_to_decision(self) -> float:
        """Until the message that completes it should have come."""
        interval = self._daemon.reloader.config.decision.interval_seconds
        since_decision = max([(upload.audio.total_seconds + ROUNDING_SECONDS) % interval for upload in self.uploads])
        # A resampler holds some audio back, so that its decisions fall elsewhere.
        resampled = self.uploads[0].audio.format.rate not in (TELEPHONE_RATE, WIDE_RATE)
        seconds = min(interval - since_decision, GATHER_SECONDS if resampled else MAX_GATHER_SECONDS)
        return math.ceil(seconds / self._message_seconds) * self._message_seconds

    def _wake(self) -> None:
        if self._gathering:
            self._gathering = self._awaits_tick = False
            self._report_from(1)

    def _report_from(self, count: int) -> None:
        """The socket counts as readable once it holds this many bytes."""
        if self._socket.fileno() >= 0:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, count)
