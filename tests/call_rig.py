"""One `streamid listen` with every way in, and clients that behave as phone systems do."""

import asyncio
import base64
import json
import re
import socket
import struct
import uuid
from urllib.parse import quote

import aiohttp
from service_rig import Listener

TOKEN = "a-token-for-tests"


class Exchange(Listener):
    def __init__(self, models, config, rtp_port, *arguments, **settings):
        self.rtp_port, self.models = rtp_port, models
        config.write_text(json.dumps({"http": {"token": TOKEN}, "embedding": {"cpu_budget": 1}, **settings}))
        ways_in = "--rtp", rtp_port, "--http", 0, "--audiosocket", 0
        super().__init__("--models", models, "--config", config, *ways_in, *arguments)
        self.logs("Listening to")

    def run(self, client):
        """`client` gets a session that sends the token."""

        async def main():
            headers = {"Authorization": f"Bearer {TOKEN}"}
            async with aiohttp.ClientSession(self.url, headers=headers) as session, asyncio.timeout(120):
                return await client(session)

        return asyncio.run(main())

    def ask(self, method, path, body=None, **options):
        async def client(session):
            async with session.request(method, path, json=body, **options) as response:
                return response.status, json.loads(await response.text() or "null")

        return self.run(client)

    def talk(self, path, messages, **options):
        """Send them all, then read until the server closes. Gives what it said, and its close code and reason."""

        async def client(session):
            async with session.ws_connect(path, **options) as ws:
                for message in messages:
                    await (ws.send_bytes if isinstance(message, bytes) else ws.send_str)(as_message(message))
                events = []
                while (answer := await ws.receive()).type is aiohttp.WSMsgType.TEXT:
                    events.append(answer.json())
                return events, answer.data, answer.extra

        return self.run(client)

    def heard(self, call_id, kind=None, leg=None):
        return [
            event
            for event in self.events
            if (tags := event.get("tags", {})).get("call_id") == call_id
            and kind in (None, event["event"])
            and leg in (None, tags.get("leg"))
        ]

    def awaited(self, call_id, kind, leg=None, **expected):
        """The first such event."""
        return self.until(lambda: [e for e in self.heard(call_id, kind, leg) if expected.items() <= e.items()])[0]

    def failure(self, call_id):
        """Why a stream was cut off. It must have ended too."""
        self.awaited(call_id, "end")
        error, end = self.heard(call_id)[-2:]
        assert (error["event"], error["stream"]) == ("error", end["stream"])
        return error["message"]

    def audiosocket(self):
        return socket.create_connection(("127.0.0.1", re.search(r"audiosocket://\S+:(\d+)", self.log)[1]), 60)


def as_message(message):
    return json.dumps(message) if isinstance(message, dict) else message


def new_id():
    return str(uuid.uuid4())


def stream_path(name):
    return f"/streams/{quote(name, safe='')}"


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def audiosocket_message(kind, payload=b""):
    return struct.pack(">BH", kind, len(payload)) + payload


def audiosocket_call(call_id, pcm=b"", kind=0x10, size=320):
    audio = (audiosocket_message(kind, piece) for piece in pieces(pcm, size))
    return b"".join([audiosocket_message(0x01, uuid.UUID(call_id).bytes), *audio])


def twilio_start(call_id, tracks=("inbound",), **parameters):
    start = {
        "accountSid": "AC0",
        "streamSid": "MZ0",
        "callSid": call_id,
        "tracks": list(tracks),
        "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        "customParameters": parameters,
    }
    connected = {"event": "connected", "protocol": "Call", "version": "1.0.0"}
    return [connected, {"event": "start", "sequenceNumber": "1", "start": start, "streamSid": "MZ0"}]


def twilio_media(mulaw, track="inbound", first_ms=0):
    return [
        {
            "event": "media",
            "sequenceNumber": str(index + 2),
            "media": {
                "track": track,
                "chunk": str(index + 1),
                "timestamp": str(first_ms + 20 * index),
                "payload": base64.b64encode(piece).decode(),
            },
            "streamSid": "MZ0",
        }
        for index, piece in enumerate(pieces(mulaw, 160))
    ]


TWILIO_STOP = {"event": "stop", "sequenceNumber": "0", "stop": {"accountSid": "AC0"}, "streamSid": "MZ0"}
