"""Events on their way to one WebSocket client, who may be slow."""

import asyncio
import contextlib
from collections import deque

from aiohttp import WSCloseCode, WSMsgType, web

MAX_BACKLOG_BYTES = 8 << 20  # about 4 s of 2,000 calls, or 2 hours of one stream


class Outbox:
    """Used only on the server's thread. A client that falls too far behind is cut off, never left with holes."""

    def __init__(self, socket: web.WebSocketResponse, transport: asyncio.Transport, *, batched: bool) -> None:
        self.overflowed = False
        self._socket = socket
        self._transport = transport
        self._batched = batched
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._farewell: tuple[WSCloseCode, bytes] | None = None
        self._loop = asyncio.get_running_loop()
        self._changed = self._loop.create_future()  # cheaper than an Event

    def put(self, lines: bytes) -> None:
        if self._farewell:
            return
        if self._backlog_bytes > MAX_BACKLOG_BYTES:
            self.overflowed = True
            self.abort()
            return
        self._backlog.append(lines)
        self._backlog_bytes += len(lines)
        self._wake()

    def close(self, code: WSCloseCode = WSCloseCode.OK, reason: str = "") -> None:
        """Close once the backlog has been sent. The first reason given stands."""
        self._farewell = self._farewell or (code, reason.encode())
        self._wake()

    def abort(self) -> None:
        self._backlog.clear()
        self.close(WSCloseCode.GOING_AWAY)
        self._transport.abort()

    async def send(self) -> None:
        """Run until the socket is closed."""
        with contextlib.suppress(ConnectionError):
            while self._backlog or not self._farewell:
                if not self._backlog:
                    self._changed = self._loop.create_future()
                    await self._changed
                    continue
                lines = self._backlog.popleft()
                for message in [lines] if self._batched else lines.splitlines():
                    await self._socket.send_frame(message, WSMsgType.TEXT)
                self._backlog_bytes -= len(lines)
            await self._socket.close(code=self._farewell[0], message=self._farewell[1])

    def _wake(self) -> None:
        if not self._changed.done():
            self._changed.set_result(None)
