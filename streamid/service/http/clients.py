"""The open WebSockets."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence

from aiohttp import WSCloseCode, web

from streamid.errors import StreamidError
from streamid.service.http.guard import Guard
from streamid.service.http.outbox import Outbox
from streamid.sources.descriptors import allow_open_files

MAX_MESSAGE_BYTES = 4 << 20  # two minutes at 16 kHz; longer audio comes in several messages
PING_SECONDS = 60.0  # finds clients that vanished without closing
FAREWELL_SECONDS = 2.0  # at shutdown, for clients to take their last events


class Clients:
    """Used only on the network thread.

    Those who have yet to show a token wait apart, up to the same limit, so that they cannot keep the others out.
    """

    def __init__(self, guard: Guard, limit: int, counters: dict[str, float]) -> None:
        self._counters = counters
        self._clients: set[Outbox] = set()
        self._waiting: dict[Outbox, None] = {}  # the oldest first
        self.configure(guard, limit)

    def configure(self, guard: Guard, limit: int) -> None:
        self.guard, self._limit = guard, limit
        allow_open_files("WebSockets", 2 * limit)

    def __len__(self) -> int:
        return len(self._clients)

    @contextlib.asynccontextmanager
    async def websocket(
        self,
        request: web.Request,
        *,
        batched: bool,
        admitted: bool = True,
        protocols: Sequence[str] = (),
        max_message_bytes: int = MAX_MESSAGE_BYTES,
    ) -> AsyncIterator[tuple[web.WebSocketResponse, Outbox]]:
        """One that is not yet `admitted` may be cut off to make room, until `admit` is called."""
        if len(self._clients) >= self._limit or not request.transport:
            self._counters["http_refused_requests"] += 1
            raise web.HTTPServiceUnavailable(text=self._no_room)
        # aiohttp refuses a message of exactly its limit.
        socket = web.WebSocketResponse(
            compress=False, max_msg_size=max_message_bytes + 1, heartbeat=PING_SECONDS, protocols=protocols
        )
        outbox = Outbox(socket, request.transport, batched=batched)
        if admitted:
            self._clients.add(outbox)
        else:
            self._keep_waiting(outbox)
        try:
            await socket.prepare(request)
            sending = asyncio.create_task(outbox.send())
            try:
                yield socket, outbox
            finally:
                outbox.close()
                await asyncio.wait([sending], timeout=FAREWELL_SECONDS)
                if not sending.done():
                    outbox.abort()
        finally:
            self._clients.discard(outbox)
            self._waiting.pop(outbox, None)
            self._counters["websocket_slow_clients"] += outbox.overflowed

    def admit(self, outbox: Outbox) -> None:
        """Raises StreamidError if there is no longer room."""
        if len(self._clients) >= self._limit:
            raise StreamidError(self._no_room)
        self._waiting.pop(outbox, None)
        self._clients.add(outbox)

    def dismiss(self, code: WSCloseCode, reason: str) -> None:
        for outbox in (*self._clients, *self._waiting):
            outbox.close(code, reason)

    async def close(self) -> None:
        self.dismiss(WSCloseCode.GOING_AWAY, "streamid is stopping")
        deadline = time.monotonic() + FAREWELL_SECONDS
        while self._clients and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        for outbox in (*self._clients, *self._waiting):
            outbox.abort()

    @property
    def _no_room(self) -> str:
        return f"{self._limit} WebSockets are open (`http.max_clients`)"

    def _keep_waiting(self, outbox: Outbox) -> None:
        """The oldest makes way, since a real client shows its token at once."""
        self._waiting[outbox] = None
        if len(self._waiting) > self._limit:
            oldest = next(iter(self._waiting))
            del self._waiting[oldest]
            oldest.abort()
