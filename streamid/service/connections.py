"""One client's streams, whatever its protocol: opening and ending them, holding it back, and reading it cheaply."""

import asyncio
import contextlib
import math
import socket
import sys
from collections.abc import Callable, Sequence
from typing import Any

from streamid.audio import TELEPHONE_RATE, WIDE_RATE
from streamid.config import stream_info
from streamid.config.engine import NO_INFO, StreamInfo
from streamid.errors import StreamidError
from streamid.events import End, Event
from streamid.service.daemon import Daemon
from streamid.service.uploads import Upload
from streamid.session import check_info

CROWD = 8  # streams; fewer cost so little that every message is read as it comes
MAX_GATHER_SECONDS = 0.25
JITTER_SECONDS, ROUNDING_SECONDS = 0.03, 1e-6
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

    Waking for each 20 ms message costs more than scoring it. So in a crowd, Linux is told to report the socket only
    once it holds the audio that the next decision needs. That delays no decision, and a last message by at most
    MAX_GATHER_SECONDS. A socket that closes is reported at once.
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
        self._daemon, self._source, self._loop = daemon, daemon.uploads, daemon.loop
        self._on_finished, self._on_events = on_finished, on_events
        self._open_streams = 0
        self._room = asyncio.Event()
        self._socket = transport.get_extra_info("socket") if transport and sys.platform == "linux" else None
        self._latest: tuple[int, int] | None = None  # a message's bytes of audio, and its bytes in all
        self._low_water = 1
        self._overdue: asyncio.TimerHandle | None = None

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
        for upload in self.uploads:
            upload.on_events = lambda _: None
            self._source.end(upload)
        self.uploads, self._open_streams = [], 0

    def add(self, upload: Upload, data: bytes, wire_bytes: int) -> bool:
        """False means: await `room` before reading on. `wire_bytes` is the size of the message that held `data`."""
        if not self._latest:
            self._loop.call_soon(self._gather)  # by then, all that has been read has been added
        self._latest = len(data), wire_bytes
        return self._source.add(upload, data)

    async def room(self) -> None:
        """Meanwhile TCP holds the client back."""
        while any(upload.held for upload in self.uploads):
            self._room.clear()
            await self._room.wait()

    def end(self, problem: str | None = None) -> None:
        for upload in self.uploads:
            self._source.end(upload, problem and problem[:MAX_PROBLEM_LENGTH])
        self._wait_for(1)
        self._socket = None

    def _deliver(self, events: list[Event]) -> None:
        if self._on_events:
            self._on_events(events)
        if type(events[-1]) is End:
            self._open_streams -= 1
            if not self._open_streams:
                self._on_finished()

    def _gather(self) -> None:
        (audio_bytes, wire_bytes), self._latest = self._latest or (0, 0), None
        audio, interval = self.uploads[0].audio, self._daemon.reloader.config.decision.interval_seconds
        # A resampler holds audio back, so that its decisions fall elsewhere.
        if len(self._source) <= CROWD or not audio_bytes or audio.format.rate not in (TELEPHONE_RATE, WIDE_RATE):
            self._wait_for(1)
            return
        since_decision = max((upload.audio.total_seconds + ROUNDING_SECONDS) % interval for upload in self.uploads)
        seconds = min(interval - since_decision, MAX_GATHER_SECONDS)
        messages = math.ceil(seconds * audio.bytes_per_second / audio_bytes)
        self._wait_for((messages - 1) * len(self.uploads) * wire_bytes + wire_bytes // 2 if messages > 1 else 1)
        if self._low_water > 1:
            self._overdue = self._loop.call_later(seconds + JITTER_SECONDS, self._wait_for, 1)

    def _wait_for(self, count: int) -> None:
        if self._overdue:
            self._overdue.cancel()
            self._overdue = None
        if self._socket and count != self._low_water:
            with contextlib.suppress(OSError):  # it has been closed
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, count)
                self._low_water = count
