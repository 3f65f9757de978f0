"""WebSocket `/twilio`: Twilio Media Streams. Each track is a stream. Nothing is sent back, as Twilio expects."""

import asyncio
import logging
from typing import Annotated, Literal

import msgspec
from aiohttp import WSCloseCode, WSMessage, WSMsgType, web

from streamid.audio import TELEPHONE_RATE
from streamid.errors import StreamidError, decoding_problem
from streamid.service.connections import Connection, checked_info, leg_infos
from streamid.service.daemon import Daemon
from streamid.service.http.clients import Clients
from streamid.service.http.intake import read_messages, turn_away
from streamid.service.http.routes import Access, Route
from streamid.service.uploads import Upload

MAX_MESSAGE_BYTES = 1 << 20  # Twilio's own hold 20 ms, in 400 bytes
START_SECONDS = 5.0  # a client has shown no token until then
# A track's timestamps may skip ahead. The gap becomes silence, so that events keep the call's time.
MIN_GAP_SECONDS, MAX_GAP_SECONDS = 0.1, 600.0
MAX_LEAD_SECONDS = 30.0  # over real time, so that a wild timestamp cannot demand hours of decisions
SILENCE = b"\xff"

Track = Literal["inbound", "outbound"]

log = logging.getLogger(__name__)


class _MediaFormat(msgspec.Struct, rename="camel"):
    encoding: Literal["audio/x-mulaw"] = "audio/x-mulaw"
    sample_rate: Literal[8000] = 8000
    channels: Literal[1] = 1


class _Start(msgspec.Struct, rename="camel"):
    call_sid: str
    tracks: Annotated[tuple[Track, ...], msgspec.Meta(min_length=1)] = ("inbound",)
    custom_parameters: dict[str, str] = {}
    media_format: _MediaFormat | None = None


class _Media(msgspec.Struct, gc=False):
    payload: bytes
    track: Track | None = None
    timestamp: Annotated[int, msgspec.Meta(ge=0, le=1 << 53)] = 0  # milliseconds from the start


class _Message(msgspec.Struct, gc=False):
    event: str
    start: _Start | None = None
    media: _Media | None = None


_decoder = msgspec.json.Decoder(_Message, strict=False)  # Twilio writes numbers as text


def _decode(message: WSMessage) -> _Message:
    try:
        return _decoder.decode(message.data)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise StreamidError(f"not a message of Twilio's: {decoding_problem(error)}") from None


class Twilio:
    def __init__(self, daemon: Daemon, clients: Clients) -> None:
        self._daemon, self._clients = daemon, clients
        self._counters = {"twilio_refused_connections": 0.0}
        daemon.counters.append(lambda: self._counters)

    def routes(self) -> list[Route]:
        return [Route("GET", "/twilio", self._get, "Take Twilio Media Streams", access=Access.OWN, websocket=True)]

    async def _get(self, request: web.Request) -> web.StreamResponse:
        """The custom parameter `token` carries the token. The others are tags, and `claim` and `group` also apply."""
        opening = self._clients.websocket(request, batched=False, admitted=False, max_message_bytes=MAX_MESSAGE_BYTES)
        async with opening as (socket, outbox):
            try:
                start = await self._read_start(socket)
                self._clients.admit(outbox)
            except StreamidError as error:
                if not self._counters["twilio_refused_connections"]:  # so that nobody can fill the log
                    log.warning("Refused a connection to /twilio: %.200s. More are only counted", error)
                self._counters["twilio_refused_connections"] += 1
                turn_away(outbox, error, WSCloseCode.POLICY_VIOLATION)
                return socket
            connection, problem = Connection(self._daemon, request.transport, outbox.close), None
            try:
                await read_messages(socket, connection, _Call(self._daemon, connection, start).take, None)
            except StreamidError as error:
                problem = str(error)
                if not connection.uploads:
                    connection.open_empty("twilio", {"call_id": start.call_sid[:100]})
                turn_away(outbox, error)
            finally:
                connection.end(problem)
        return socket

    async def _read_start(self, socket: web.WebSocketResponse) -> _Start:
        try:
            async with asyncio.timeout(START_SECONDS):
                first = await _next(socket)
                start = (await _next(socket) if first.event == "connected" else first).start
        except TimeoutError:
            raise StreamidError(f"no `start` message came within {START_SECONDS:g} s") from None
        if not start:
            raise StreamidError("the `start` message must come first")
        if not self._clients.guard.admits(start.custom_parameters.pop("token", "")):
            raise StreamidError("the custom parameter `token` is missing or wrong")
        return start


async def _next(socket: web.WebSocketResponse) -> _Message:
    message = await socket.receive()
    if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
        raise StreamidError("the connection ended before its `start` message")
    return _decode(message)


class _Call:
    def __init__(self, daemon: Daemon, connection: Connection, start: _Start) -> None:
        self._connection, self._time = connection, daemon.loop.time
        self._began = self._time()
        given, tracks = start.custom_parameters, sorted(set(start.tracks))
        tags = given | {"call_id": start.call_sid}
        info = checked_info(
            daemon, "the custom parameters", tags, given.get("claim") or None, given.get("group") or None
        )
        # The inbound track is the other party's, whoever placed the call.
        streams = leg_infos(daemon.uploads.name("twilio"), tracks, info, given.get("claim_leg") or tracks[0])
        uploads = [
            connection.open(name, TELEPHONE_RATE, each, encoding="ULAW", raw=True) for name, each in streams.items()
        ]
        self._tracks: dict[str | None, Upload] = {None: uploads[0], **dict(zip(tracks, uploads, strict=True))}
        self._samples = dict.fromkeys(uploads, 0)  # so far

    def take(self, message: WSMessage) -> bool:
        decoded = _decode(message)
        if media := decoded.media:
            if not (upload := self._tracks.get(media.track)):
                raise StreamidError(f"the `start` message did not list the {media.track} track")
            audio, heard = media.payload, self._samples[upload] / TELEPHONE_RATE
            if media.timestamp / 1000 - heard > MIN_GAP_SECONDS and not upload.ended:
                until = min(media.timestamp / 1000, self._time() - self._began + MAX_LEAD_SECONDS)
                audio = SILENCE * round(min(until - heard, MAX_GAP_SECONDS) * TELEPHONE_RATE) + audio
            self._samples[upload] += len(audio)
            return self._connection.add(upload, audio)
        if decoded.event == "stop":
            self._connection.end()
        elif decoded.event in ("start", "media"):
            raise StreamidError("a second `start` came" if decoded.event == "start" else "a `media` message is empty")
        return True  # DTMF, marks, and whatever Twilio adds
