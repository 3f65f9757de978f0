"""`listen --http`, taking 16 kHz audio on WebSockets and answering with events. The clients are on the other core. The
peer has no sockets."""

import asyncio
from collections.abc import Iterator
from functools import partial

import aiohttp

from benchmarks.speed.clients import CALL_SECONDS, MESSAGE_SECONDS, client_cost, in_real_time, pcm, pieces
from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.peers import WIDE
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import KALDI, live_peer_cost

BYTES_PER_SECOND = 2 * WIDE.rate


async def _client(session: aiohttp.ClientSession, port: int, call_id: str, file: str, live: bool = True) -> None:
    async with session.ws_connect(f"http://127.0.0.1:{port}/audio?rate={WIDE.rate}&tag.call_id={call_id}") as socket:

        async def send() -> None:
            if live:
                await in_real_time(socket.send_bytes, pieces(pcm(file), round(MESSAGE_SECONDS * BYTES_PER_SECOND)))
            for second in () if live else pieces(pcm(file), BYTES_PER_SECOND):
                await socket.send_bytes(second)
            await socket.send_str("end")

        sending = asyncio.create_task(send())
        async for _ in socket:
            pass
        await sending


def run(inputs: Inputs) -> Iterator[Row]:
    peer = live_peer_cost(inputs, WIDE)
    for count in (SPEAKERS,) if inputs.quick else (SPEAKERS, 200):
        cost = client_cost(inputs, "--http", _client, inputs.clips(count, seconds=CALL_SECONDS))
        yield faster(f"{count} live clients, 20 ms messages", cost, peer, "ms/s", KALDI, ("at least", 2))
    cost = client_cost(inputs, "--http", partial(_client, live=False), inputs.clips(16, seconds=60))
    yield faster("16 clients sending a minute at full speed, 1 s messages", cost, peer, "ms/s", KALDI)
