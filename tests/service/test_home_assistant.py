"""A real Home Assistant Core, with Mosquitto, running the documented automation.

HOME_ASSISTANT_PYTHON names a Python 3.14 that has tests/home_assistant_requirements.txt installed.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from mqtt_rig import mosquitto
from rigs import unavailable
from service_rig import PATIENCE_SECONDS, free_port, pcm, until
from wyoming.asr import Transcript
from wyoming_rig import recogniser

ROOT = Path(__file__).resolve().parents[2]
SPEAKER, LAST, TURN = "sensor.streamid_hall_speaker", "sensor.streamid_hall_last_speaker", "event.streamid_hall_turn"
REFUSAL = "Sorry, I could not tell who you are."


@contextmanager
def home_assistant(folder, broker_port, proxy_port):
    """Yields a function that gives it commands, all at once: files of audio, or text to type."""
    shutil.copytree(ROOT / "blueprints", folder / "blueprints/automation/streamid")
    automation = re.search(r"```yaml\n(automation .*?)```", (ROOT / "docs/home-assistant.md").read_text(), re.S)[1]
    http = f"http: {{server_host: 127.0.0.1, server_port: {free_port(socket.SOCK_STREAM)}}}"
    (folder / "configuration.yaml").write_text(f"{http}\nautomation: []\n{automation}")
    script, log = Path(__file__).with_name("in_home_assistant.py"), folder / "log"
    command = [os.environ["HOME_ASSISTANT_PYTHON"], "-I", script, folder, str(broker_port), str(proxy_port)]

    def give(*commands):
        print(
            json.dumps([{"audio" if isinstance(each, Path) else "text": str(each)} for each in commands]),
            file=process.stdin,
        )
        process.stdin.flush()
        line = process.stdout.readline()
        assert line, log.read_text()
        return json.loads(line)

    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        (watchdog := threading.Timer(3 * PATIENCE_SECONDS, process.kill)).start()
        try:
            yield give
        finally:
            watchdog.cancel()
            process.kill()
    assert not re.search(r"(WARNING|ERROR):homeassistant\.(components\.(mqtt|automation)|helpers)", log.read_text())


def test_a_members_command_fires_the_automation_and_a_guests_does_not(listen, configure, people, tmp_path):
    if not os.environ.get("HOME_ASSISTANT_PYTHON"):
        unavailable("HOME_ASSISTANT_PYTHON does not name a Python that has Home Assistant")
    ada, zoe, guest, silence = (tmp_path / name for name in ("ada", "zoe", "guest", "silence"))
    for path, person, seconds in zip((ada, zoe, guest), people, (5, 6, 15), strict=True):
        path.write_bytes(pcm(person.speech)[: seconds * 32000])
    silence.write_bytes(bytes(32000))

    def played(result):
        return [call["media_content_id"] for call in result["played"]]

    with mosquitto(tmp_path) as broker, recogniser() as stand_in:
        broker.start()
        # A busy machine is given all the time that it needs.
        configure(mqtt={"host": "127.0.0.1", "port": broker.port, "name": "hall"}, wyoming={"wait_seconds": 30})
        port = free_port(socket.SOCK_STREAM)
        listener = listen("--wyoming", port, "--wyoming-asr", stand_in.uri)
        with home_assistant(tmp_path / "home", broker.port, port) as give:

            def state(entity):
                return give()["states"].get(entity, {})

            until(lambda: state(SPEAKER).get("state") == "silence" and "pending" in state(LAST))
            assert (state(LAST)["state"], state(TURN)["state"]) == ("unknown", "unknown")

            result = give(ada)
            assert (result["answers"], played(result)) == (["Playing ada's music."], ["ada"])
            last = result["states"][LAST]
            assert last["state"] == "ada" and last["confidence"] > 0.5 and last["time"]
            until(lambda: state(TURN).get("stream") == last["stream"])
            assert (state(TURN)["event_type"], state(TURN)["speaker"]) == ("speaker", "ada")

            for command, speaker in (guest, "stranger"), (silence, "undecided"):
                assert played(give(ada)) == ["ada"]
                result = give(command)
                assert (result["answers"], played(result), result["states"][LAST]["state"]) == ([REFUSAL], [], speaker)

            assert played(give(zoe)) == [people[1].name]
            until(lambda: not state(LAST)["commands"])
            result = give("Play my music.")
            assert (result["answers"], result["states"][LAST]["state"]) == ([REFUSAL], people[1].name)

            together, words = threading.Barrier(2), ["Play my music", "play my music!"]
            stand_in.answer = lambda events: [Transcript(words[together.wait()]).event()]
            assert give(ada, zoe)["answers"] == [f"Playing {person.name}'s music." for person in people[:2]]

            stand_in.answer = lambda events: []
            assert give(ada)["answers"] == ["stt-stream-failed"]
            assert listener.stop() == 0
            until(lambda: {state(entity)["state"] for entity in (SPEAKER, LAST, TURN)} == {"unavailable"})
