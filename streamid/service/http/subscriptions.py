"""`/events`: every stream's events, or some of them, to those who ask."""

from typing import Annotated

import msgspec
from aiohttp import web

from streamid.config.engine import MAX_TAGS
from streamid.errors import StreamidError
from streamid.events import Event, to_json_lines
from streamid.service.daemon import Daemon
from streamid.service.filters import EVERYTHING, KINDS, EventFilter, EventIndex
from streamid.service.http.clients import Clients
from streamid.service.http.outbox import Outbox
from streamid.service.http.queries import TAG_PREFIX, parse
from streamid.service.http.routes import Route
from streamid.service.loop import Events


class EventsQuery(msgspec.Struct):
    batch: Annotated[bool, msgspec.Meta(description="Send many events in a message, one a line")] = False
    kind: Annotated[str, msgspec.Meta(description=f"Only these, with commas between: {', '.join(KINDS)}")] = ""


class Subscriptions:
    def __init__(self, daemon: Daemon, clients: Clients) -> None:
        self._loop, self._clients = daemon.loop, clients
        self._subscribers: dict[EventFilter, set[Outbox]] = {}

    def routes(self) -> list[Route]:
        summary = "Follow the events of every stream"
        return [Route("GET", "/events", self._get_events, summary, websocket=True, query=EventsQuery, messages=Event)]

    def publish(self, events: Events) -> None:
        if events and self._subscribers:
            self._loop.call_soon_threadsafe(self._broadcast, events)

    async def _get_events(self, request: web.Request) -> web.StreamResponse:
        """Each `tag.KEY=VALUE` in the query keeps only the events that have that tag."""
        batched, wanted = parse(request.query, EventsQuery).batch, _filter(request)
        async with self._clients.websocket(request, batched=batched) as (socket, outbox):
            self._subscribers.setdefault(wanted, set()).add(outbox)
            try:
                async for _ in socket:  # reading is what answers pings and notices a close
                    pass
            finally:
                self._subscribers[wanted].remove(outbox)
                if not self._subscribers[wanted]:
                    del self._subscribers[wanted]
        return socket

    def _broadcast(self, events: Events) -> None:
        index = EventIndex(events)
        for wanted, outboxes in self._subscribers.items():
            if lines := events.lines if wanted == EVERYTHING else to_json_lines(index.select(wanted)):
                for outbox in outboxes:
                    outbox.put(lines)


def _filter(request: web.Request) -> EventFilter:
    pairs = [
        (key.removeprefix(TAG_PREFIX), value) for key, value in request.query.items() if key.startswith(TAG_PREFIX)
    ]
    if len(tags := dict(pairs)) < len(set(pairs)) or len(tags) > MAX_TAGS:
        raise StreamidError(f"no event could pass: a stream has at most {MAX_TAGS} tags, each with one value")
    return EventFilter.of(",".join(request.query.getall("kind", [])).replace(",", " ").split(), tags)
