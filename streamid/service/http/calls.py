"""WebSocket `/audio`: PCM or G.711 in, from a program, a browser, jambonz or FreeSWITCH, and its events back."""

import asyncio
from typing import Annotated, Literal

import msgspec
from aiohttp import WSMessage, WSMsgType, web
from msgspec import Meta
from msgspec.structs import replace

from streamid.audio import MAX_RATE, MIN_RATE, TELEPHONE_RATE, WIDE_RATE
from streamid.config.engine import NO_INFO, StreamInfo
from streamid.errors import AudioError, StreamidError
from streamid.events import Event, Failure, to_json_lines
from streamid.service.connections import Connection, checked_info, leg_infos
from streamid.service.daemon import Daemon
from streamid.service.http import forks
from streamid.service.http.clients import Clients
from streamid.service.http.intake import first_message, read_messages, turn_away
from streamid.service.http.outbox import Outbox
from streamid.service.http.queries import TAG_PREFIX, parse
from streamid.service.http.routes import Route
from streamid.service.uploads import Upload

ENCODINGS = {"pcm16": "PCM_16", "mulaw": "ULAW", "alaw": "ALAW"}
# How long a stream's `start` waits for a message that describes it. A fork sends one as soon as it connects.
PREAMBLE_SECONDS, FORK_PREAMBLE_SECONDS = 0.25, 10.0

_Name = Annotated[str, Meta(min_length=1, max_length=100)]


# Unknown keys are refused: ignoring `sample_rate=8000` would give wrong names.
class AudioQuery(msgspec.Struct, forbid_unknown_fields=True):
    """Each `tag.KEY=VALUE` besides these puts a tag on the events."""

    rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE, description="In Hz; 16000, or 8000 for G.711")] | None = None
    encoding: Annotated[Literal["pcm16", "mulaw", "alaw"], Meta(description="`pcm16` is little-endian")] = "pcm16"
    channels: Annotated[int, Meta(ge=1, le=2, description="Two are interleaved, and become two streams")] | None = None
    legs: Annotated[str, Meta(max_length=200, description="Each channel's `leg` tag, as in `caller,agent`")] = ""
    name: Annotated[_Name, Meta(description="The stream is NAME#N, and a leg NAME#N:LEG")] = "websocket"
    claim: Annotated[str | None, Meta(description="Who it is said to be")] = None
    claim_leg: Annotated[str | None, Meta(description="The one leg that the claim is about")] = None
    group: Annotated[str | None, Meta(description="Only its members can be named")] = None
    token: str = ""


class Calls:
    def __init__(self, daemon: Daemon, clients: Clients) -> None:
        self._daemon, self._clients = daemon, clients

    def routes(self) -> list[Route]:
        summary = "Send audio, and get its events"
        return [Route("GET", "/audio", self._get_audio, summary, websocket=True, query=AudioQuery, messages=Event)]

    async def _get_audio(self, request: web.Request) -> web.StreamResponse:
        """Audio goes in binary messages of any length, perhaps after a JSON object that describes the call.

        The text `end` brings each stream's `end` event, and then the socket closes.
        """
        given = request.query.items()
        query = parse({key: value for key, value in given if not key.startswith(TAG_PREFIX)}, AudioQuery)
        tags = {key.removeprefix(TAG_PREFIX): value for key, value in given if key.startswith(TAG_PREFIX)}
        info = checked_info(self._daemon, "the query", tags, query.claim, query.group)
        async with self._clients.websocket(request, batched=False, protocols=forks.PROTOCOLS) as (socket, outbox):
            await _Client(self._daemon, request.transport, socket, outbox, query, info).serve()
        return socket


class _Client:
    def __init__(
        self,
        daemon: Daemon,
        transport: asyncio.Transport | None,
        socket: web.WebSocketResponse,
        outbox: Outbox,
        query: AudioQuery,
        info: StreamInfo,
    ) -> None:
        self._daemon, self._socket, self._outbox, self._query, self._info = daemon, socket, outbox, query, info
        self._connection = Connection(daemon, transport, outbox.close, lambda events: outbox.put(to_json_lines(events)))
        self._is_fork = bool(socket.ws_protocol)  # so it may send texts of its own, such as DTMF

    async def serve(self) -> None:
        connection, problem = self._connection, None
        try:
            first = await first_message(self._socket, FORK_PREAMBLE_SECONDS if self._is_fork else PREAMBLE_SECONDS)
            if first and _is_json(first):
                self._open_described(first.data)
            else:
                self._open(self._query, self._info)
            await read_messages(self._socket, connection, self._take, first)
        except StreamidError as error:
            problem = str(error)
            name = (connection.uploads or [connection.open_empty(self._query.name, self._info.tags)])[0].name
            if isinstance(error, AudioError):
                self._outbox.put(to_json_lines([Failure(name, problem)]))
            turn_away(self._outbox, error)
        finally:
            connection.end(problem)

    def _take(self, message: WSMessage) -> bool:
        if message.type is WSMsgType.BINARY:
            return self._connection.add(self._upload, message.data)
        self._connection.flush()
        if message.data.strip() == "end":
            self._daemon.uploads.add(self._upload, b"", last=True)
            self._connection.end()
        elif not self._is_fork and _is_json(message) and not self._upload.audio.total_seconds:
            self._connection.abandon()  # it came late, and the stream that has begun is the wrong one
            self._open_described(message.data)
        elif not self._is_fork:
            raise StreamidError('send audio as binary messages, then the text "end"')
        return True

    def _open_described(self, text: str) -> None:
        """The query's word stands over the message's, except about the format, which the sender knows best."""
        (preamble, tags), query = forks.read_preamble(text), self._query
        self._is_fork = True
        if preamble.mix_type:
            legs = forks.LEGS[preamble.mix_type]
            query = replace(query, channels=len(legs) or 1, legs=query.legs or ",".join(legs))
            if len(legs) > 1 and not query.claim_leg:  # the first channel is the caller's
                query = replace(query, claim_leg=query.legs.split(",")[0].strip())
        claim, group = query.claim or preamble.claim, query.group or preamble.group
        info = checked_info(self._daemon, "the first message", tags | self._info.tags, claim, group)
        self._open(replace(query, rate=preamble.sample_rate or query.rate), info)

    def _open(self, query: AudioQuery, info: StreamInfo) -> None:
        if self._socket.ws_protocol and not query.rate:
            raise StreamidError("the sample rate is not stated; put `rate` in the URL, or `sampleRate` in the metadata")
        channels, rate = query.channels or 1, query.rate or (WIDE_RATE if query.encoding == "pcm16" else TELEPHONE_RATE)
        legs = [leg.strip() for leg in query.legs.split(",")] if query.legs else ["1", "2"] if channels > 1 else []
        if legs and not len({*legs} - {""}) == len(legs) == channels:
            raise StreamidError(f"`legs` needs {channels} different names, one for each channel")
        name = self._daemon.uploads.name(query.name)
        streams = leg_infos(name, legs, info, query.claim_leg)
        layout = {"channels": channels, "encoding": ENCODINGS[query.encoding], "legs": streams}
        raw = bool(self._socket.ws_protocol) or query.encoding != "pcm16"  # so it is not some file, sent by mistake
        self._upload: Upload = self._connection.open(name, rate, NO_INFO, raw=raw, **layout)


def _is_json(message: WSMessage) -> bool:
    return message.type is WSMsgType.TEXT and message.data.lstrip().startswith("{")
