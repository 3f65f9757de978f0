"""`listen --http`, taking 16 kHz audio on WebSockets and answering with events. The clients are on the other core. The
peer has no sockets."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial

import aiohttp
import msgspec
import numpy as np

from benchmarks.rtp_load import Event
from benchmarks.speed.clients import MESSAGE_SECONDS, client_cost, in_real_time, pcm, pieces
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.peers import WIDE
from benchmarks.speed.report import Row, faster, figure
from benchmarks.speed.rivals import KALDI, live_peer_cost

BYTES_PER_SECOND = 2 * WIDE.rate


async def _client(latencies: list[float], session: aiohttp.ClientSession, port: int, call_id: str, file: str) -> None:
    """A decision's latency runs from when the message that completes it was sent."""
    async with session.ws_connect(f"http://127.0.0.1:{port}/audio?rate={WIDE.rate}&tag.call_id={call_id}") as socket:
        sent_at = []

        async def send(message: bytes) -> None:
            sent_at.append(time.monotonic())
            await socket.send_bytes(message)

        async def speak() -> None:
            await in_real_time(send, pieces(pcm(file), round(MESSAGE_SECONDS * BYTES_PER_SECOND)))
            await socket.send_str("end")

        speaking = asyncio.create_task(speak())
        async for message in socket:
            if (event := msgspec.json.decode(message.data, type=Event)).event == "decision":
                latencies.append(time.monotonic() - sent_at[int((event.time - 1e-6) / MESSAGE_SECONDS)])
        await speaking


def run(inputs: Inputs) -> Iterator[Row]:
    latencies: list[float] = []
    cost = client_cost(inputs, "--http", partial(_client, latencies), WIDE)
    yield faster("WebSocket, 16 kHz", cost, live_peer_cost(inputs, WIDE), "ms/s", KALDI)
    yield figure("Its decisions' latency, p99", 1000 * np.percentile(latencies, 99), "ms")
