"""`listen --http`, taking 16 kHz audio on WebSockets and answering with events. The clients are on the other core. The
peer has no sockets."""

import asyncio
from collections.abc import Iterator

import aiohttp

from benchmarks.speed.clients import MESSAGE_SECONDS, client_cost, in_real_time, pcm, pieces
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.peers import WIDE
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import KALDI, live_peer_cost

BYTES_PER_SECOND = 2 * WIDE.rate


async def _client(session: aiohttp.ClientSession, port: int, call_id: str, file: str) -> None:
    async with session.ws_connect(f"http://127.0.0.1:{port}/audio?rate={WIDE.rate}&tag.call_id={call_id}") as socket:

        async def send() -> None:
            await in_real_time(socket.send_bytes, pieces(pcm(file), round(MESSAGE_SECONDS * BYTES_PER_SECOND)))
            await socket.send_str("end")

        sending = asyncio.create_task(send())
        async for _ in socket:
            pass
        await sending


def run(inputs: Inputs) -> Iterator[Row]:
    cost = client_cost(inputs, "--http", _client, WIDE)
    yield faster("WebSocket, 16 kHz", cost, live_peer_cost(inputs, WIDE), "ms/s", KALDI)
