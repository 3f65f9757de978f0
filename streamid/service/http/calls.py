"""The routes by which audio comes in."""

import asyncio
import itertools

from aiohttp import WSCloseCode, WSMsgType, web

from streamid.errors import AudioError
from streamid.events import End, Event, Failure, to_json_lines
from streamid.service.daemon import Daemon
from streamid.service.http.clients import Clients
from streamid.service.http.queries import parse_audio
from streamid.service.uploads import Upload

MAX_REASON_BYTES = 123  # what a close frame holds


class Calls:
    def __init__(self, daemon: Daemon, clients: Clients) -> None:
        self.uploads, self._loop, self._reloader, self._clients = daemon.uploads, daemon.loop, daemon.reloader, clients
        self._serials = itertools.count(1)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/audio", self._get_audio)]

    async def _get_audio(self, request: web.Request) -> web.StreamResponse:
        query, info = parse_audio(request.query, self._reloader.config.stream, self._reloader.gallery)
        async with self._clients.websocket(request, batched=False) as (socket, outbox):
            room = asyncio.Event()

            def deliver(events: list[Event]) -> None:
                outbox.put(to_json_lines(events))
                if isinstance(events[-1], End):
                    outbox.close()

            upload = Upload(
                f"{query.name}#{next(self._serials)}",
                query.rate,
                info,
                on_room=lambda: self._loop.call_soon_threadsafe(room.set),
                on_events=lambda events: self._loop.call_soon_threadsafe(deliver, events),
            )
            self.uploads.open(upload)
            try:
                async for message in socket:
                    if message.type is WSMsgType.BINARY:
                        if not self.uploads.add(upload, message.data):
                            await room.wait()  # meanwhile TCP holds the client back
                            room.clear()
                    elif message.type is WSMsgType.TEXT and message.data.strip() == "end":
                        self.uploads.add(upload, b"", last=True)
                        self.uploads.end(upload)
                    else:
                        outbox.close(WSCloseCode.UNSUPPORTED_DATA, 'send PCM as binary messages, then the text "end"')
            except AudioError as error:
                outbox.put(to_json_lines([Failure(upload.name, str(error))]))
                outbox.close(WSCloseCode.UNSUPPORTED_DATA, str(error).partition(";")[0][:MAX_REASON_BYTES])
            finally:
                self.uploads.end(upload)
        return socket
