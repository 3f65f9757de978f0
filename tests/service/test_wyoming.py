import asyncio
import hashlib
import json
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from mqtt_rig import mosquitto
from service_rig import Listener, free_port, pcm, until
from wyoming.asr import Transcript, TranscriptChunk
from wyoming.error import Error
from wyoming.event import Event, read_event, write_event
from wyoming.info import Describe
from wyoming_rig import INFO, WORDS, Client, ask, command, recogniser

from streamid.config import load_config
from streamid.errors import StreamidError
from streamid.events import Decision, Leaders
from streamid.service.mqtt.sink import MqttSink
from streamid.service.uploads import UploadSource
from streamid.service.wyoming import relay
from streamid.service.wyoming.command import verdict_so_far
from streamid.service.wyoming.messages import read_message
from streamid.service.wyoming.proxy import WyomingProxy

LAST = "streamid/hall/last_speaker"
SECOND = 32000  # bytes
SILENCE = bytes(SECOND)


def digest(words):
    return hashlib.sha256(words.strip().encode()).hexdigest()


class Home(SimpleNamespace):
    def configure(self, **wyoming):
        # These tests are about order, not speed, so a busy machine is given all the time that it needs.
        wyoming = {"asr": self.recogniser.uri, "wait_seconds": 30} | wyoming
        mqtt = {"host": "127.0.0.1", "port": self.broker.port, "name": "hall"}
        self.config.write_text(yaml.safe_dump({"mqtt": mqtt, "wyoming": wyoming}))

    def reload(self, **wyoming):
        self.configure(**wyoming)
        self.listener.reload()

    def last(self):
        """What the broker has by now. It sends a subscriber its messages in the order that it got them."""
        markers = len(self.seen["marker"])
        self.seen.client.publish("marker", "")
        until(lambda: len(self.seen["marker"]) > markers)
        return json.loads(self.seen[LAST][-1])

    def settled(self):
        until(lambda: not self.last()["pending"])
        return self.last()["speaker"]


@pytest.fixture(scope="module")
def _home(_two_voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with mosquitto(folder) as broker, recogniser() as stand_in:
        broker.start()
        port = free_port(socket.SOCK_STREAM)
        home = Home(broker=broker, recogniser=stand_in, seen=broker.watch(), port=port, config=folder / "config.yaml")
        home.configure()
        home.listener = Listener("--models", _two_voices, "--config", home.config, "--wyoming", port)
        try:
            home.listener.logs("Listening to")
            home.seen.becomes("streamid/hall/availability", "online")
            yield home
        finally:
            with Client(port):  # an open connection does not hold up the exit
                assert home.listener.stop() == 0
        assert "Traceback" not in home.listener.log


@pytest.fixture
def home(_home):
    _home.recogniser.reset()
    _home.reload()
    return _home


@pytest.fixture(scope="module")
def speech(people):
    """Of two members and a guest, who says enough to leave no doubt."""
    return [pcm(person.speech)[: seconds * SECOND] for person, seconds in zip(people, (6, 6, 15), strict=True)]


def test_everything_passes_through_unchanged(home, speech):
    answers = [TranscriptChunk("Spiel").event(), Event("transcript", {"text": "Spiel Müsik", "new": [1]})]
    home.recogniser.answer = lambda events: answers
    assert ask(home.port, [Describe().event()]) == INFO.event()
    sent = [Event("yet-to-be-invented", {"a": 1}, b"\n\0"), *command(speech[0], chunk_bytes=1001)]
    with Client(home.port) as client:
        client.send(*sent)
        client.socket.shutdown(socket.SHUT_WR)
        assert list(iter(client.receive, None)) == answers
    assert home.recogniser.heard == [sent]


def test_every_command_overwrites_the_last_speaker_before_its_transcript(home, people, speech):
    ada, zoe, guest = speech
    with Client(home.port) as client:
        for audio, speaker in (ada, "ada"), (guest, "stranger"), (zoe, people[1].name), (SILENCE, "undecided"):
            client.send(*command(audio))
            assert client.receive().data["text"] == WORDS
            last = home.last()
            assert (last["speaker"], last["commands"], last["pending"]) == (speaker, {digest(WORDS): speaker}, 0)
            assert (last["confidence"] is None) == (speaker in ("stranger", "undecided"))
    home.listener.until(lambda: home.listener.events[-1]["event"] == "end")
    assert home.listener.events[-1]["stream"] == last["stream"]
    assert "music" not in str(home.seen)


def test_the_name_is_held_but_the_words_are_soon_nobodys(home, speech):
    ask(home.port, command(speech[0]))
    stream = home.last()["stream"]
    until(lambda: not home.last()["commands"])
    assert home.last()["speaker"] == "ada"
    assert {"start", "turn", "end"} <= {event["event"] for event in home.listener.events if event["stream"] == stream}


def test_the_transcript_waits_for_the_broker_but_not_for_ever(home, speech):
    with ThreadPoolExecutor() as pool:
        with home.broker.frozen():
            answer = pool.submit(ask, home.port, command(speech[0]))
            until(lambda: home.recogniser.heard)
            with pytest.raises(TimeoutError):
                answer.result(1)
        assert answer.result().data["text"] == WORDS
    home.reload(wait_seconds=0.05)
    with home.broker.frozen():
        assert ask(home.port, command(speech[0])).data["text"] == WORDS


def test_two_commands_at_once_keep_their_own_speakers(home, people, speech):
    both = threading.Barrier(2)
    home.recogniser.answer = lambda events: [both.wait(), Transcript(str(len(events))).event()][1:]
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda audio: ask(home.port, command(audio)), (speech[0], speech[1] + SILENCE))
        ada, zoe = (digest(answer.data["text"]) for answer in answers)
    assert home.last()["commands"] == {ada: "ada", zoe: people[1].name}


def test_stereo_at_another_rate_is_identified(home, people):
    stereo = np.frombuffer(pcm(people[0].speech, 48000), "<i2")[: 6 * 48000].repeat(2).tobytes()
    ask(home.port, command(stereo, rate=48000, channels=2))
    assert home.last()["speaker"] == "ada"


def test_a_recogniser_may_end_the_command_itself(home, speech):
    home.recogniser.answer_at = "enough"
    with Client(home.port) as client:
        client.send(*command(speech[0])[:-1], Event("enough"))
        assert client.receive().data["text"] == WORDS
        assert home.last()["speaker"] == "ada"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda audio: command(audio, rate=1),
        lambda audio: command(audio, width=7),
        lambda audio: command(audio, channels="many"),
        lambda audio: command(b""),
        lambda audio: command(audio)[:-1] + command(audio, rate=8000)[2:],
        lambda audio: command(audio)[:-1] + command(audio),
        lambda audio: command(audio + bytes(8 << 20), rate=192000, channels=8, chunk_bytes=1 << 20),
    ],
)
def test_a_command_that_cannot_be_identified_is_transcribed_and_inherits_no_name(home, speech, spoil):
    ask(home.port, command(speech[0]))
    assert home.last()["speaker"] == "ada"
    assert ask(home.port, spoil(speech[0])).data["text"] == WORDS
    assert home.last()["commands"] == {digest(WORDS): "undecided"}


def test_an_abandoned_command_ends_with_a_reason(home, speech):
    ask(home.port, command(speech[0]))
    with Client(home.port) as client:
        client.send(*command(speech[0])[:-1])
        until(lambda: home.last()["pending"])
        assert home.last()["speaker"] == "undecided"
    assert home.settled() == "undecided"
    home.listener.until(lambda: home.listener.events[-1]["event"] == "end")
    assert any("hung up" in event.get("message", "") for event in home.listener.events[-3:])


@pytest.mark.parametrize(("drop", "passed"), [("strangers", [True, False, True]), ("unnamed", [True, False, False])])
def test_commands_can_be_dropped(home, speech, drop, passed):
    home.reload(drop=drop)
    home.recogniser.answer = lambda events: [TranscriptChunk("Play").event(), Transcript(WORDS).event()]
    answers = [ask(home.port, command(audio)) for audio in (speech[0], speech[2], SILENCE)]
    assert answers == [Transcript(WORDS * each).event() for each in passed]


def test_the_client_is_told_when_the_recogniser_fails(home, speech):
    home.recogniser.answer = lambda events: [Error("out of memory").event()]
    assert ask(home.port, command(speech[0])).data["text"] == "out of memory"
    home.recogniser.answer = lambda events: []
    assert "hung up" in Error.from_event(ask(home.port, command(speech[0]))).text
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        home.reload(asr=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        for events in [Describe().event()], command(speech[0]):
            assert "cannot reach the recogniser" in Error.from_event(ask(home.port, events)).text
    assert home.settled() == "undecided"


def test_a_client_that_breaks_the_protocol_is_told_and_harms_no_other(home, speech):
    with Client(home.port) as good, Client(home.port) as bad:
        good.send(*command(speech[0])[:-1])
        bad.socket.sendall(b"GET / HTTP/1.1\r\n")
        assert "not a Wyoming message" in Error.from_event(bad.receive()).text
        good.send(command(b"")[-1])
        assert good.receive().data["text"] == WORDS
    assert home.last()["speaker"] == "ada"


def test_only_allowed_addresses_are_served(home):
    home.reload(allow=["127.0.0.2"])
    with Client(home.port, source="127.0.0.2") as client:
        client.send(Describe().event())
        assert client.receive() == INFO.event()
    with Client(home.port, source="127.0.0.3") as client:
        assert "127.0.0.3 is not in `wyoming.allow`" in Error.from_event(client.receive()).text


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        *((raw, "not a Wyoming") for raw in (b"[]\n", b"{}\n", b'{"type":1}\n', b"\xff\n", b"[" * 50_000 + b"\n")),
        (b'{"type":"a","data":[]}\n', "not a Wyoming"),
        (b'{"type":"a","payload_length":"1"}\n', "not a Wyoming"),
        (b'{"type":"a","data_length":1}\n1', "not a Wyoming"),
        (b"x" * 100_000, "over 64 KB"),
        (b'{"type":"a","payload_length":9}\nshort', "middle of a message"),
        (b'{"type":"a","payload_length":1000000000000}\n', "over 4 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_malformed_messages_are_refused_with_the_cause(raw, cause):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(raw)
        reader.feed_eof()
        await read_message(reader, "the client")

    with pytest.raises(StreamidError, match=cause):
        asyncio.run(read())


def test_a_stuck_engine_holds_up_no_transcript_and_an_idle_client_is_let_go(configure, monkeypatch):
    monkeypatch.setattr(relay, "IDLE_SECONDS", 2.0)
    counters = Counter()

    def converse(connection):
        with connection, connection.makefile("rwb") as file:
            for event in command(SILENCE[:3200]):
                write_event(event, file)
            return [read_event(file).data["text"] for _ in range(2)]

    async def serve(config):
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)
        unread = UploadSource()
        with closing(writer):
            running = relay.Relay(writer, config, unread, MqttSink(config), counters).run(reader)
            return (await asyncio.gather(running, asyncio.to_thread(converse, theirs)))[1]

    with recogniser() as stand_in:
        transcript, error = asyncio.run(serve(load_config(configure(wyoming={"asr": stand_in.uri}))))
    assert transcript == WORDS and "neither side sent anything" in error
    assert counters == {"wyoming_commands": 1, "wyoming_unidentified_commands": 1, "wyoming_errors": 1}


def test_a_late_engine_gives_a_name_only_for_one_voice_heard_nearly_to_the_end():
    def speaker(*answers, seconds=None):
        leaders = Leaders(None, None, None, None)
        states = [
            (each, None) if each in ("unknown", "undecided", "silence") else ("speaker", each) for each in answers
        ]
        decisions = [Decision("", time + 1, *state, None, 1, leaders, None, None) for time, state in enumerate(states)]
        verdict = verdict_so_far(decisions, seconds or len(answers))
        return verdict and verdict.speaker

    assert speaker("undecided", "ada", "silence") == "ada"
    assert speaker("undecided", "ada", seconds=5) is None
    assert speaker("unknown", "ada") is speaker("bo", "ada") is speaker("ada", "undecided") is speaker() is None


@pytest.mark.parametrize(
    ("wyoming", "message"),
    [
        ({}, "needs a recogniser"),
        ({"asr": "http://whisper:10300"}, "tcp://HOST:PORT"),
        ({"asr": "tcp://localhost:10301"}, "this proxy itself"),
        ({"asr": "whisper:10300", "listen": "0.0.0.0:10301"}, "wyoming.allow"),
        ({"asr": "whisper:10300", "allow": "the kitchen"}, "the kitchen"),
    ],
)
def test_bad_settings_are_explained(configure, wyoming, message):
    with pytest.raises(StreamidError, match=message):
        config = load_config(configure(wyoming={"listen": "10301"} | wyoming))
        WyomingProxy(config, MqttSink(config))
