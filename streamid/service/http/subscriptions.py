"""`/events`: every stream's events, to those who ask."""

import msgspec
from aiohttp import web

from streamid.service.daemon import Daemon
from streamid.service.http.clients import Clients
from streamid.service.http.outbox import Outbox
from streamid.service.http.queries import parse
from streamid.service.loop import Events


class EventsQuery(msgspec.Struct):
    batch: bool = False


class Subscriptions:
    def __init__(self, daemon: Daemon, clients: Clients) -> None:
        self._loop, self._clients = daemon.loop, clients
        self._subscribers: set[Outbox] = set()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/events", self._get_events)]

    def publish(self, events: Events) -> None:
        if events and self._subscribers:
            self._loop.call_soon_threadsafe(self._broadcast, events.lines)

    async def _get_events(self, request: web.Request) -> web.StreamResponse:
        batched = parse(request.query, EventsQuery).batch
        async with self._clients.websocket(request, batched=batched) as (socket, outbox):
            self._subscribers.add(outbox)
            try:
                async for _ in socket:  # reading is what answers pings and notices a close
                    pass
            finally:
                self._subscribers.discard(outbox)
        return socket

    def _broadcast(self, lines: bytes) -> None:
        for outbox in self._subscribers:
            outbox.put(lines)
