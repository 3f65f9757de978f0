import hashlib
import itertools
import json
import re
import select
import signal
import socket
import subprocess
import time

import pytest
from mqtt_rig import mosquitto
from rigs import require
from service_rig import Listener, free_port, until

from streamid.config import load_config
from streamid.errors import StreamidError
from streamid.events import Claim, ClaimChange, Decision, End, Enrolment, Failure, Leaders, Turn, Watch
from streamid.service.mqtt.broker import node_id
from streamid.service.mqtt.last_speaker import HOLD_SECONDS, LastSpeaker
from streamid.service.mqtt.sensor import Sensor
from streamid.service.mqtt.sink import MqttSink

SPEAKER, AVAILABILITY, EVENTS = (f"streamid/hall/{leaf}" for leaf in ("speaker", "availability", "events"))
LAST, TURN = "streamid/hall/last_speaker", "streamid/hall/turn"
DISCOVERY = "homeassistant/sensor/hall/speaker/config"


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def settings(broker):
    return {"host": "127.0.0.1", "port": broker.port, "name": "hall"}


def test_the_sensor_follows_the_speaker_and_events_are_carried(broker, settings, listen, configure, people, port, call):
    broker.start()
    seen = broker.watch()
    configure(mqtt=settings)
    listener = listen("--rtp", port)
    seen.becomes(AVAILABILITY, "online")
    discovery = json.loads(seen[DISCOVERY][0])
    assert (discovery["state_topic"], discovery["availability_topic"]) == (SPEAKER, AVAILABILITY)

    speaker = call(people[1])
    until(lambda: speaker.speak(0.5) or people[1].name in seen[SPEAKER])
    speaker.speak(15)
    seen.becomes(SPEAKER, "silence")  # the call has just stopped sending
    assert len(seen[SPEAKER]) < len(seen[EVENTS]) / 3

    seen.client.publish("homeassistant/status", "online")
    until(lambda: len(seen[DISCOVERY]) == 2)
    listener.hears(speaker, speaker=people[1].name)
    assert listener.stop() == 0
    seen.becomes(AVAILABILITY, "offline")
    assert seen[SPEAKER][-1] == "silence"
    assert [*map(json.loads, seen[EVENTS])] == listener.events
    turns, told = listener.of(speaker, "turn"), [*map(json.loads, seen[TURN])]
    assert [each["time"] for each in told] == [turn["at"] for turn in turns]
    assert {"event_type": "speaker", "speaker": people[1].name}.items() <= told[0].items()
    assert json.loads(seen[LAST][0])["speaker"] is None
    held = json.loads(seen[LAST][-1])
    assert [held[key] for key in ("speaker", "stream")] == [told[-1][key] for key in ("speaker", "stream")]


def test_no_name_outlives_a_broker_restart_or_a_crash(broker, settings, listen, configure, people, port, call):
    configure(mqtt=settings)
    listener = listen("--rtp", port)
    listener.logs("cannot be reached")
    broker.start()
    broker.watch().becomes(AVAILABILITY, "online")
    broker.kill()
    listener.logs("closed the connection")
    listener.hears(call(people[0]), speaker="ada")
    time.sleep(3)  # long enough for the name to go stale while the broker is away

    listener.process.send_signal(signal.SIGSTOP)  # so that the watcher is back first
    broker.start()
    seen = broker.watch()
    listener.process.send_signal(signal.SIGCONT)
    seen.becomes(AVAILABILITY, "online")
    assert set(seen[SPEAKER]) == {"silence"}
    assert seen[DISCOVERY]
    assert not [event for event in seen[EVENTS] if '"decision"' in event]

    speaker = call(people[0])
    until(lambda: speaker.speak(0.5) or seen[SPEAKER][-1] == "ada")
    listener.stop(signal.SIGKILL)
    seen.becomes(AVAILABILITY, "offline")
    late = broker.watch()
    assert (late[AVAILABILITY], late[SPEAKER], late[LAST], late[TURN]) == (["offline"], [], [], [])


def test_tls_and_credentials_come_from_the_config(broker, settings, listen, configure, people, port, call, tmp_path):
    require("openssl", "mosquitto_passwd")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    subject = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *subject], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", "passwords", "pi", "0123"], cwd=tmp_path, check=True)
    secure_port = free_port(socket.SOCK_STREAM)
    broker.start(
        f"listener {secure_port} 127.0.0.1\npassword_file {tmp_path}/passwords\nrequire_certificate true\n"
        f"cafile {tmp_path}/cert.pem\ncertfile {tmp_path}/cert.pem\nkeyfile {tmp_path}/key.pem\n"
    )
    seen = broker.watch()
    listener = listen("--rtp", port)
    settings |= {"port": secure_port, "username": "pi", "cert_file": "cert.pem", "key_file": "key.pem"}
    attempts = (
        ({"password": "0123"}, "certificate verify failed"),
        ({"password": "123", "ca_file": "cert.pem"}, "Not authorized"),
        ({"password": "0123", "ca_file": "cert.pem", "events": "changes"}, "Connected to the MQTT broker"),
    )
    for more, outcome in attempts:
        assert not seen[AVAILABILITY]
        configure(mqtt=settings | more)
        listener.reload()
        listener.logs(outcome)
    seen.becomes(AVAILABILITY, "online")
    call(people[0]).speak(15)
    assert listener.stop() == 0
    seen.becomes(AVAILABILITY, "offline")
    events = [*map(json.loads, seen[EVENTS])]
    assert (events[0]["event"], events[-1]["event"]) == ("start", "end")
    said = [(event["state"], event["label"]) for event in events if event["event"] == "decision"]
    assert said and all(one != other for one, other in itertools.pairwise(said))
    assert (
        [event for event in events if event["event"] == "turn"]
        == [event for event in listener.events if event["event"] == "turn"]
        != []
    )


@pytest.mark.parametrize(
    ("mqtt", "message"),
    [
        ({"host": "mqtt://broker"}, "only a name"),
        ({"host": "broker:1883"}, "only a name"),
        ({"password": "x"}, "needs `username`"),
        ({"tls": False, "ca_file": "ca.pem"}, "need TLS"),
        ({"topic_prefix": "home/#"}, "topic_prefix"),
        ({"host": "127.0.0.1", "ca_file": "missing.pem"}, "missing.pem"),
    ],
)
def test_bad_settings_are_explained(configure, mqtt, message):
    with pytest.raises(StreamidError, match=message):
        MqttSink(load_config(configure(mqtt=mqtt)))


def test_any_name_makes_a_distinct_plain_topic():
    names = ["hall", "a/b", "a+b", "a_b", "厨房", "客厅", "x" * 99, "x" * 100]
    nodes = {node_id(name) for name in names}
    assert len(nodes) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]+", node) for node in nodes)


def said(stream, state, speaker=None, kind=Decision):
    return kind(stream, 0, state, speaker, speaker, 1, Leaders(None, None, None, None), speaker, None)


def test_the_sensor_picks_one_of_several_streams():
    sensor = Sensor()
    steps = [
        (said("a", "unknown"), "stranger"),
        (said("b", "speaker", "bo"), "bo"),
        (said("a", "speaker", "al"), "bo"),
        (said("b", "speaker", "bo", End), "al"),
        (Turn("a", 0, 1, "unknown", None, None, 0, "Speaker 1", None), "al"),
        (said("a", "speaker", "silence"), "silence (enrolled)"),
        (said("a", "undecided"), "undecided"),
    ]
    for event, value in steps:
        sensor.update([event], now=1)
        assert sensor.value(since=0) == value
    assert sensor.value(since=2) == "silence"


def test_claims_watch_lists_and_enrolments_are_news_that_leave_the_sensor_alone():
    sensor, decision = Sensor(), said("a", "speaker", "al")
    others = [
        ClaimChange("a", 1, Claim("bo", "rejected")),
        Watch("a", 1, "cy", "fraud", 9),
        Enrolment("a", 1, "di", "listening", 1, 10),
        Failure("a", "cut off"),
    ]
    assert sensor.update([decision, *others], now=1) == [decision, *others]
    assert sensor.value(since=0) == "al"
    assert sensor.update([decision], now=2) == []


def test_commands_that_overlap_are_told_apart_by_their_words():
    last = LastSpeaker()

    def speakers(now=0):
        return json.loads(last.payload(now))["commands"]

    for stream in "abcd":
        last.command_started(stream)
    last.command_finished("a", said("a", "speaker", "al"), " Lights. ", now=0)
    last.command_finished("b", said("b", "speaker", "bo"), "Music", now=0)
    last.command_finished("c", said("c", "speaker", "bo"), "Music", now=0)  # a second satellite heard it
    lights, music = (hashlib.sha256(words).hexdigest() for words in (b"Lights.", b"Music"))
    assert speakers() == {lights: "al", music: "bo"}
    last.command_finished("d", said("d", "unknown"), "Music", now=0)
    assert speakers() == {lights: "al", music: "undecided"}
    assert speakers(now=HOLD_SECONDS) == {}


def test_a_turn_elsewhere_waits_until_a_command_has_been_read():
    last = LastSpeaker()

    def speaker(now):
        return json.loads(last.payload(now))["speaker"]

    last.command_started("command")
    last.turn_finished(Turn("microphone", 0, 1, "speaker", "bo", "bo", 1, "bo", 9))
    assert speaker(now=0) == "undecided"
    last.command_finished("command", said("command", "unknown"), "Music", now=0)
    last.turn_finished(Turn("microphone", 2, 3, "speaker", "cy", "cy", 1, "cy", 9))
    last.turn_finished(Turn("command", 0, 1, "speaker", "al", "al", 1, "al", 9))
    assert (speaker(now=1), speaker(now=HOLD_SECONDS), speaker(now=1e6)) == ("stranger", "cy", "cy")


def test_a_start_that_fails_on_a_taken_port_leaves_the_broker_alone(models, configure, tmp_path):
    """It has the same client id as whichever streamid holds the port, and would displace that one."""
    with socket.create_server(("127.0.0.1", 0)) as broker, socket.create_server(("127.0.0.1", 0)) as taken:
        configure(mqtt={"host": "127.0.0.1", "port": broker.getsockname()[1]})
        options = "--models", models, "--config", tmp_path / "config.yaml"
        listener = Listener(*options, "--no-microphone", "--http", taken.getsockname()[1])
        assert listener.wait() == 2 and "already in use" in listener.log
        assert not select.select([broker], [], [], 0)[0]
