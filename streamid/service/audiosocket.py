"""Asterisk's AudioSocket: one TCP connection for each call. A message is a kind, a 16-bit length and a payload."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator
from typing import cast

from streamid.audio import TELEPHONE_RATE
from streamid.config import Config
from streamid.config.addresses import is_allowed, is_loopback, listen_address
from streamid.config.audiosocket import AudioSocketSettings
from streamid.config.engine import StreamInfo
from streamid.errors import StreamidError
from streamid.service.connections import Connection
from streamid.service.daemon import Daemon, Service
from streamid.sources.bytestream import ByteStream
from streamid.sources.descriptors import allow_open_files

HANG_UP, UUID, DTMF, ERROR = 0x00, 0x01, 0x03, 0xFF
RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), 0x10))  # by kind of audio
HEADER_BYTES, UUID_BYTES = 3, 16
PATIENCE_SECONDS = 5.0  # for the UUID, and for the rest of a message

log = logging.getLogger(__name__)


class AudioSocketServer(Service):
    def __init__(self, config: Config) -> None:
        self._host, self._port = listen_address(config.audiosocket.listen or "", "AudioSocket")
        self.calls: set[_Call] = set()
        self._refused = 0
        self._told: set[str] = set()
        self.prepare(config)()

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        listening = daemon.loop.create_server(lambda: _Call(self, daemon), self._host, self._port, backlog=1024)
        server, address = daemon.open_port("AudioSocket", self._host, listening)
        self.address = f"audiosocket://{address}"
        try:
            yield
        finally:
            daemon.loop.call_soon_threadsafe(server.close)

    def prepare(self, config: Config) -> Callable[[], None]:
        if not (config.audiosocket.allow or is_loopback(self._host)):
            raise StreamidError(
                f"AudioSocket on {self._host} is open to other machines, and has no password: "
                "list your Asterisk servers with --audiosocket-allow, or under `audiosocket.allow`"
            )
        return lambda: self._adopt(config.audiosocket)

    def counters(self) -> dict[str, float]:
        return {"audiosocket_refused_connections": self._refused}

    def refuse(self, host: str, reason: str) -> None:
        """Each reason is logged once, so that nobody can fill the log."""
        self._refused += 1
        if reason not in self._told:
            self._told.add(reason)
            log.warning("Refused an AudioSocket connection from %s: %s. More like it are only counted", host, reason)

    def _adopt(self, settings: AudioSocketSettings) -> None:
        self.settings = settings
        allow_open_files("AudioSocket", settings.max_streams)


class _Call(asyncio.Protocol):
    def __init__(self, server: AudioSocketServer, daemon: Daemon) -> None:
        self._server, self._daemon, self._loop = server, daemon, daemon.loop
        self._unread = b""
        self._audio_kind: int | None = None
        self._heard_at = self._loop.time()  # when it last began or finished a message
        self._watch: asyncio.TimerHandle | None = None
        self._resuming: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._host, settings = (transport.get_extra_info("peername") or ("0.0.0.0",))[0], self._server.settings
        self._connection = Connection(self._daemon, transport, on_finished=transport.close)
        if not is_allowed(self._host, settings.allow):
            self._fail("`audiosocket.allow` does not list it")
        elif len(self._server.calls) >= settings.max_streams:
            self._fail("as many are open as `audiosocket.max_streams` permits")
        else:
            self._server.calls.add(self)
            self._check_silence()

    def data_received(self, data: bytes) -> None:
        data, at, room = self._unread + data, 0, True
        try:
            while len(data) - at >= HEADER_BYTES and not self._transport.is_closing():
                kind, end = data[at], at + HEADER_BYTES + (data[at + 1] << 8 | data[at + 2])
                if kind != self._audio_kind:
                    self._check_header(kind, end - at - HEADER_BYTES)
                if end > len(data):
                    break
                if kind == self._audio_kind:
                    room = self._connection.add(self._connection.uploads[0], data[at + HEADER_BYTES : end])
                else:
                    self._obey(kind, data[at + HEADER_BYTES : end])
                at = end
        except StreamidError as error:
            self._fail(str(error))
        if at or not self._unread:
            self._heard_at = self._loop.time()
        self._unread = data[at:]
        if not room:
            self._transport.pause_reading()
            self._resuming = self._loop.create_task(self._resume())

    def connection_lost(self, error: Exception | None) -> None:
        """Closing the socket is one way to hang up."""
        self._server.calls.discard(self)
        self._connection.end("the connection closed in the middle of a message" if self._unread else None)
        if self._watch:
            self._watch.cancel()

    def _check_header(self, kind: int, length: int) -> None:
        """Audio of a new kind is then the kind that the call has."""
        if not self._connection.uploads:
            if (kind, length) != (UUID, UUID_BYTES):
                raise StreamidError("it did not begin with a UUID")
        elif kind in RATES and self._audio_kind is None:
            self._audio_kind, self._connection.uploads[0].audio = kind, ByteStream(RATES[kind], raw=True)
        elif kind in RATES:
            raise StreamidError(f"the sample rate changed to {RATES[kind]} Hz during the call")
        elif kind not in (HANG_UP, DTMF, ERROR):
            raise StreamidError(
                "a second UUID came" if kind == UUID else f"0x{kind:02x} is no kind of AudioSocket message"
            )

    def _obey(self, kind: int, payload: bytes) -> None:
        if kind == UUID:
            info = StreamInfo({"call_id": str(uuid.UUID(bytes=payload))})
            self._connection.open(self._daemon.uploads.name("audiosocket"), TELEPHONE_RATE, info, raw=True)
        elif kind == ERROR:
            raise StreamidError(f"Asterisk reported the error 0x{payload[:8].hex() or '00'}")
        elif kind == HANG_UP:
            self._connection.end()
            self._transport.close()

    async def _resume(self) -> None:
        await self._connection.room()
        self._heard_at, self._resuming = self._loop.time(), None
        self._transport.resume_reading()

    def _check_silence(self) -> None:
        quiet_seconds = 0 if self._resuming else self._loop.time() - self._heard_at
        idle_seconds = self._server.settings.idle_seconds
        if not self._connection.uploads and quiet_seconds >= PATIENCE_SECONDS:
            self._fail(f"it sent no UUID within {PATIENCE_SECONDS:g} s")
        elif self._unread and quiet_seconds >= PATIENCE_SECONDS:
            self._fail(f"a message was left unfinished for {PATIENCE_SECONDS:g} s")
        elif quiet_seconds >= idle_seconds:
            self._fail(f"nothing came for {idle_seconds:g} s (`audiosocket.idle_seconds`)")
        else:
            self._watch = self._loop.call_later(min(PATIENCE_SECONDS, idle_seconds), self._check_silence)

    def _fail(self, problem: str) -> None:
        if not self._connection.uploads:
            self._server.refuse(self._host, problem)
        self._connection.end(problem)
        self._transport.close()
