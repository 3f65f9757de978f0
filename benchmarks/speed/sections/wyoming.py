"""How much later a transcript comes through the Wyoming proxy, on the wall clock, for 3 s commands spoken in real time.
The speaker goes to a real Mosquitto. The recogniser is a stand-in that answers at once, which is the worst case: a
real one's work hides ours."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import soundfile

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, figure
from benchmarks.speed.timing import CORES, free_port

sys.path.append(str(Path(__file__).parents[3] / "tests"))

from mqtt_rig import mosquitto
from service_rig import Listener, until
from wyoming.asr import Transcript
from wyoming_rig import Client, command, recogniser

COMMAND_SECONDS, CHUNK_SECONDS = 3, 0.032  # as a satellite sends


def _speak(port: int, pcm: bytes) -> float:
    """Milliseconds from the end of the audio to the transcript."""
    *events, stop = command(pcm, chunk_bytes=round(CHUNK_SECONDS * 32000))
    with Client(port) as client:
        for event in events:
            time.sleep(CHUNK_SECONDS)
            client.send(event)
        began = time.monotonic()
        client.send(stop)
        if not Transcript.is_type(client.receive().type):
            raise RuntimeError("the proxy gave no transcript")
        return 1000 * (time.monotonic() - began)


def run(inputs: Inputs) -> Iterator[Row]:
    files = inputs.clips(inputs.size(10, 2), seconds=COMMAND_SECONDS)
    commands, port = [soundfile.read(file, dtype="int16")[0].tobytes() for file in files], free_port()
    with ExitStack() as stack:
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "config.yaml"
        broker, stand_in = stack.enter_context(mosquitto(config.parent)), stack.enter_context(recogniser())
        broker.start()
        seen = broker.watch()
        config.write_text(f"mqtt: {{host: 127.0.0.1, port: {broker.port}, name: hall}}")
        options = "--models", inputs.models(), "--config", config, "--wyoming", port, "--wyoming-asr", stand_in.uri
        stack.callback((listener := Listener(*options, "--quiet")).stop)
        listener.logs("Connected to the MQTT broker")
        listener.logs("Listening to")
        os.sched_setaffinity(0, CORES[:1])

        def speaker() -> str:
            def answered() -> dict | None:
                return None if (last := json.loads(seen["streamid/hall/last_speaker"][-1]))["pending"] else last

            return until(answered)["speaker"]

        stand_in.answer = lambda events: [Transcript("words").event()]
        direct = min(_speak(stand_in.port, b"") for _ in range(3))
        delays, speakers = zip(*((_speak(port, pcm) - direct, speaker()) for pcm in commands), strict=True)
    if not any(speaker == Path(file).parent.name for speaker, file in zip(speakers, files, strict=True)):
        raise RuntimeError("no command was given its speaker's name")
    yield figure(f"Wyoming: the longest of {len(delays)} waits added to a transcript", max(delays), "ms")
