"""Runs in Pipecat's own environment. Takes a job as JSON, and gives what Pipecat makes of Twilio's messages."""

import asyncio
import base64
import json
import sys
from types import SimpleNamespace

from pipecat.frames.frames import InputAudioRawFrame, OutputAudioRawFrame
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.twilio import TwilioFrameSerializer


class Socket:
    def __init__(self, messages):
        self._messages = messages

    async def iter_text(self):
        for message in self._messages:
            yield message


async def main(job):
    parameters = TwilioFrameSerializer.InputParams(auto_hang_up=False)
    serializer = TwilioFrameSerializer("MZ0", params=parameters)
    await serializer.setup(SimpleNamespace(audio_in_sample_rate=8000))
    pcm = base64.b64decode(job["pcm"])
    frames = (OutputAudioRawFrame(pcm[start : start + 320], 8000, 1) for start in range(0, len(pcm), 320))
    written = [await serializer.serialize(frame) for frame in frames]
    provider, call = await parse_telephony_websocket(Socket(job["messages"]))
    read = [await serializer.deserialize(message) for message in job["messages"]]
    audio = b"".join(frame.audio for frame in read if isinstance(frame, InputAudioRawFrame))
    return {
        "written": written,
        "provider": provider,
        "call_id": call["call_id"],
        "parameters": call["body"],
        "pcm": base64.b64encode(audio).decode(),
    }


print(json.dumps(asyncio.run(main(json.load(sys.stdin)))))
