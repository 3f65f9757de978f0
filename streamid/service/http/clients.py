"""The open WebSockets."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence

from aiohttp import WSCloseCode, web

from streamid.service.http.guard import Guard
from streamid.service.http.outbox import Outbox

MAX_MESSAGE_BYTES = 4 << 20  # two minutes at 16 kHz; longer audio comes in several messages
PING_SECONDS = 60.0  # finds clients that vanished without closing
FAREWELL_SECONDS = 2.0  # at shutdown, for clients to take their last events


class Clients:
    """Used only on the network thread."""

    def __init__(self, guard: Guard, limit: int, counters: dict[str, float]) -> None:
        self.guard, self.limit, self._counters = guard, limit, counters
        self._clients: set[Outbox] = set()

    def __len__(self) -> int:
        return len(self._clients)

    @contextlib.asynccontextmanager
    async def websocket(
        self,
        request: web.Request,
        *,
        batched: bool,
        protocols: Sequence[str] = (),
        max_message_bytes: int = MAX_MESSAGE_BYTES,
    ) -> AsyncIterator[tuple[web.WebSocketResponse, Outbox]]:
        if len(self._clients) >= self.limit or not request.transport:
            self._counters["http_refused_requests"] += 1
            raise web.HTTPServiceUnavailable(text=f"{self.limit} WebSockets are open (`http.max_clients`)")
        # aiohttp refuses a message of exactly its limit.
        socket = web.WebSocketResponse(
            compress=False, max_msg_size=max_message_bytes + 1, heartbeat=PING_SECONDS, protocols=protocols
        )
        outbox = Outbox(socket, request.transport, batched=batched)
        self._clients.add(outbox)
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
            self._counters["websocket_slow_clients"] += outbox.overflowed

    def dismiss(self, code: WSCloseCode, reason: str) -> None:
        for outbox in self._clients:
            outbox.close(code, reason)

    async def close(self) -> None:
        self.dismiss(WSCloseCode.GOING_AWAY, "streamid is stopping")
        deadline = time.monotonic() + FAREWELL_SECONDS
        while self._clients and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        for outbox in self._clients:
            outbox.abort()
