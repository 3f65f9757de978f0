"""What the WebSockets that bring audio have in common: the loop that reads one, and how its streams end."""

import asyncio
from collections.abc import Callable

from aiohttp import WSCloseCode, WSMessage, WSMsgType, web

from streamid.errors import StreamidError
from streamid.service.connections import Connection
from streamid.service.http.outbox import Outbox

MAX_REASON_BYTES = 123  # what a close frame holds

_DATA = (WSMsgType.BINARY, WSMsgType.TEXT)


async def first_message(socket: web.WebSocketResponse, seconds: float) -> WSMessage | None:
    try:
        async with asyncio.timeout(seconds):
            return await socket.receive()
    except TimeoutError:
        return None


async def read_messages(
    socket: web.WebSocketResponse, connection: Connection, take: Callable[[WSMessage], bool], message: WSMessage | None
) -> None:
    """From `message` on, until the socket closes. `take` returns False to wait for room, or raises StreamidError."""
    message, receive = message or await socket.receive(), socket.receive
    while message.type in _DATA:
        if not take(message):
            await connection.room()
        message = await receive()
    if message.type is WSMsgType.ERROR:
        connection.end(f"the WebSocket failed: {str(message.data) or 'the connection was lost'}")
    elif message.type is WSMsgType.CLOSED:
        connection.end("the connection was lost")


def turn_away(outbox: Outbox, error: StreamidError, code: WSCloseCode = WSCloseCode.UNSUPPORTED_DATA) -> None:
    """Close with the cause, and leave out the remedy that may follow it."""
    outbox.close(code, str(error).partition(";")[0].encode()[:MAX_REASON_BYTES].decode(errors="ignore"))
