"""Live calls to `/twilio`, in Twilio's 20 ms JSON messages. The peer has no sockets, JSON or decoding."""

import base64
import io
import json
from collections.abc import Iterator

import aiohttp
import soundfile

from benchmarks.speed.clients import client_cost, in_real_time, pieces
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.peers import TELEPHONE
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import KALDI, live_peer_cost

STREAM_SID = "MZ" + "0" * 32


def _media(number: int, mulaw: bytes) -> str:
    media = {"track": "inbound", "chunk": str(number + 1), "timestamp": str(20 * number)}
    media["payload"] = base64.b64encode(mulaw).decode()
    return json.dumps({"event": "media", "sequenceNumber": str(number + 2), "media": media, "streamSid": STREAM_SID})


async def _client(session: aiohttp.ClientSession, port: int, call_id: str, file: str) -> None:
    soundfile.write(mulaw := io.BytesIO(), *soundfile.read(file), "ULAW", format="RAW")
    messages = [_media(*each) for each in enumerate(pieces(mulaw.getvalue(), 160))]
    async with session.ws_connect(f"http://127.0.0.1:{port}/twilio") as socket:
        await socket.send_json({"event": "start", "start": {"callSid": call_id, "tracks": ["inbound"]}})
        await in_real_time(socket.send_str, messages)
        await socket.send_json({"event": "stop"})
        await socket.receive()


def run(inputs: Inputs) -> Iterator[Row]:
    cost = client_cost(inputs, "--http", _client, TELEPHONE)
    yield faster("Twilio", cost, live_peer_cost(inputs, TELEPHONE), "ms/s", KALDI)
