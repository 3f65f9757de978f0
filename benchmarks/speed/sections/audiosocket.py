"""Live calls to `listen --audiosocket`, at 8 kHz in 20 ms messages. The peer has no sockets."""

import asyncio
import uuid
from collections.abc import Iterator

from benchmarks.speed.clients import client_cost, in_real_time, pcm, pieces
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.peers import TELEPHONE
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import KALDI, live_peer_cost


async def _client(_: object, port: int, call_id: str, file: str) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def send(payload: bytes, kind: bytes = b"\x10") -> None:
        writer.write(kind + len(payload).to_bytes(2) + payload)

    await send(uuid.UUID(call_id).bytes, b"\x01")
    await in_real_time(send, pieces(pcm(file), 320))
    await send(b"", b"\x00")
    await reader.read()
    writer.close()


def run(inputs: Inputs) -> Iterator[Row]:
    cost = client_cost(inputs, "--audiosocket", _client, TELEPHONE)
    yield faster("AudioSocket", cost, live_peer_cost(inputs, TELEPHONE), "ms/s", KALDI)
