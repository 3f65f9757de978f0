import asyncio
import contextlib
import json
import random
import shutil
import socket
from pathlib import Path
from urllib.parse import quote

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from rigs import convert, streamid
from service_rig import ONLY_HTTP, get, metrics, pcm, until

from streamid.audio import MAX_RATE, MIN_RATE, AudioBatch
from streamid.config import Config
from streamid.config.addresses import listen_address
from streamid.config.http import HttpSettings
from streamid.events import Start, Turn
from streamid.service.http.clients import MAX_MESSAGE_BYTES
from streamid.service.http.guard import Guard
from streamid.service.http.metrics import StreamTable
from streamid.service.http.routes import Access
from streamid.service.http.tokens import made_token
from streamid.service.uploads import SHARE_SECONDS, Upload, UploadSource

PATHS = ("/healthz", "/streams", "/metrics", "/events", "/audio")


def run(client):
    async def main():
        async with aiohttp.ClientSession() as session, asyncio.timeout(120):
            return await client(session)

    return asyncio.run(main())


async def upload(session, url, audio, sizes=lambda: 32000):
    """Send everything before reading anything, as the simplest client does."""
    async with session.ws_connect(url) as ws:
        start = 0
        while start < len(audio):
            size = sizes()
            await ws.send_bytes(audio[start : start + size])
            start += size
        await ws.send_str("end")
        events = [message.json() async for message in ws]
        assert ws.close_code == 1000
        return events


def test_audio_in_odd_pieces_gets_the_answers_of_stdin(listen, models, people):
    audio, generator = pcm(people[0].speech), random.Random(1)
    piped = streamid("listen", "--stdin", "--models", models, input=audio, text=False)
    expected = [json.loads(line) for line in piped.stdout.splitlines()]
    listener = listen(*ONLY_HTTP)
    url = f"{listener.url}/audio?name=kitchen"
    events = run(lambda session: upload(session, url, audio, lambda: generator.choice([0, 1, 333, 4097])))
    assert {event["stream"] for event in events} == {"kitchen#1"}
    assert events[-1]["speaker"] == "ada"
    keys = ("event", "time", "state", "best")
    assert [[*map(event.get, keys)] for event in events] == [[*map(event.get, keys)] for event in expected]
    assert listener.stop() == 0
    assert listener.events == events


def test_each_client_has_its_own_claim_group_and_tags(listen, configure, models, people):
    assert streamid("speakers", "group", "staff", people[1].name, "--models", models).returncode == 0
    configure(stream={"tags": {"site": "north", "room": "any"}})
    listener, audio = listen(*ONLY_HTTP), pcm(people[0].speech)
    queries = "claim=ada&tag.room=k%C3%BCche", f"claim={quote(people[1].name)}", "group=staff", ""
    true, false, grouped, plain = [
        run(lambda session, query=query: upload(session, f"{listener.url}/audio?{query}", audio)) for query in queries
    ]
    assert all(event["tags"] == {"site": "north", "room": "küche"} for event in true)
    assert [events[-1]["claim"]["state"] for events in (true, false)] == ["accepted", "rejected"]
    assert "ada" not in {event.get("best") for event in grouped}
    assert (plain[-1]["speaker"], plain[-1]["tags"]["room"], "claim" in plain[-1]) == ("ada", "any", False)


def test_a_turn_leaves_its_stream_in_the_table(listen, people, port, call):
    listener, speaker = listen("--rtp", port, "--http", 0), call(people[0])
    speaker.speak(8)
    speaker.pause(3)
    listener.until(lambda: any(turn["speaker"] for turn in listener.of(speaker, "turn")))
    assert metrics(listener.url)['streamid_turns_total{state="speaker"}'] >= 1
    table, start = StreamTable(), Start("a", 0)
    table.publish([start, Turn("a", 0, 1, "unknown", None, None, 0, "Speaker 1", None)])
    assert table.latest == {"a": start}


def test_clients_at_full_speed_lose_nothing_beside_rtp(listen, people, port, call):
    listener = listen("--rtp", port, "--http", 0)
    jobs = [(people[index % 2], rate) for index, rate in enumerate((8000, 11025, 16000, 44100, 48000))]
    audios = [pcm(person.speech, rate) * 10 for person, rate in jobs]

    async def client(session):
        urls = [f"{listener.url}/audio?rate={rate}" for _, rate in jobs]
        uploads = [
            upload(session, url, audio, lambda: MAX_MESSAGE_BYTES) for url, audio in zip(urls, audios, strict=True)
        ]
        return await asyncio.gather(*uploads, asyncio.to_thread(listener.hears, call(people[0]), speaker="ada"))

    for (person, rate), audio, events in zip(jobs, audios, run(client), strict=False):
        seconds = len(audio) / 2 / rate
        assert (events[-1]["event"], events[-1]["speaker"]) == ("end", person.name)
        assert events[-1]["time"] == pytest.approx(seconds, abs=0.02)
        assert sum(event["event"] == "decision" for event in events) == pytest.approx(seconds * 4, abs=1)
        assert len({event["stream"] for event in events}) == 1


def test_a_client_ahead_of_the_engine_is_held_until_there_is_room():
    source, rooms = UploadSource(), []
    client = Upload("a", 16000, Config().stream, on_room=lambda: rooms.append(True), on_events=print)
    source.open(client)
    share = int(SHARE_SECONDS[1] * 16000)
    source.add(client, bytes(3))
    assert not client.held
    source.add(client, bytes(share * 5))
    assert client.held
    batches: list[AudioBatch] = [source.read()]
    assert not rooms
    batches += [source.read(), source.close()]
    assert rooms == [True]
    assert [len(batch.samples) for batch in batches] == [share, share, share // 2 + 1]
    assert [list(batch.closed) for batch in batches] == [[], [], [0]]


def test_events_streams_and_metrics_agree_with_stdout(listen, people, port, call):
    listener = listen("--rtp", port, "--http", 0)
    speaker = call(people[1])

    async def client(session):
        single = await session.ws_connect(f"{listener.url}/events")
        batched = await session.ws_connect(f"{listener.url}/events?batch=true")
        talker = await session.ws_connect(f"{listener.url}/audio")
        await talker.receive()
        await asyncio.to_thread(listener.hears, speaker, speaker=people[1].name)
        streams = json.loads(get(f"{listener.url}/streams")[1])
        assert sorted(speaker.label in event["stream"].lower() for event in streams) == [False, True]
        assert json.loads(get(f"{listener.url}/healthz")[1]) == {"status": "ok", "voices": 2, "streams": 2}
        until(lambda: metrics(listener.url)["streamid_audio_seconds_total"])
        figures = metrics(listener.url)
        assert figures['streamid_decisions_total{state="speaker"}'] > 0
        assert figures["streamid_websocket_clients"] == 3
        assert any("packets" in name and value > 0 for name, value in figures.items())
        assert not any(speaker.label in name or "Zo" in name for name in figures)
        listener.process.terminate()
        assert [message.json()["event"] async for message in talker] == ["end"]
        lines = "".join([message.data async for message in batched]).splitlines()
        return [message.json() async for message in single], [*map(json.loads, lines)]

    single, batched = run(client)
    assert listener.wait() == 0
    assert single == batched == listener.events


def test_readers_that_take_nothing_hold_up_nobody(listen, configure, people):
    configure(decision={"interval_seconds": 0.05})
    listener = listen(*ONLY_HTTP, read_output=False)
    with socket.socket() as idle:
        idle.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        idle.connect(listen_address(listener.url.removeprefix("http://"), "HTTP"))
        idle.sendall(
            b"GET /events HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert b" 101 " in idle.recv(999)
        url, audio = f"{listener.url}/audio?rate=8000&name={'語' * 100}", pcm(people[0].speech, 8000) * 10

        def cut_off():
            assert run(lambda session: upload(session, url, audio))[-1]["speaker"] == "ada"
            return metrics(listener.url)["streamid_websocket_slow_clients_total"] == 1

        until(cut_off)
    assert listener.stop() == 0
    assert "Nothing is reading standard output" in listener.log


def test_bad_clients_are_told_why(listen, configure):
    configure(http={"max_clients": 2})
    listener = listen(*ONLY_HTTP)
    for query, word in (
        ("rate=0", "rate"),
        ("rate=fast", "rate"),
        ("sample_rate=8000", "sample_rate"),
        ("claim=adaa", "not enrolled"),
        ("claim=%00", "control character"),
        ("group=staff", "nobody is in"),
        ("tag.=x", "tags"),
        (f"tag.a={'x' * 1001}", "tags"),
    ):
        status, text = get(f"{listener.url}/audio?{query}")
        assert status == 400
        assert word in text
    with socket.create_connection(listen_address(listener.url.removeprefix("http://"), "HTTP")) as confused:
        confused.sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
        assert b" 400 " in confused.recv(999)

    async def client(session):
        wordy, large = [await session.ws_connect(f"{listener.url}/audio") for _ in range(2)]
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await session.ws_connect(f"{listener.url}/events")
        await wordy.send_str("hello")
        assert [message.json()["event"] async for message in wordy] in ([], ["start"])
        assert wordy.close_code == aiohttp.WSCloseCode.UNSUPPORTED_DATA
        with contextlib.suppress(ConnectionError):
            await large.send_bytes(bytes(MAX_MESSAGE_BYTES + 2))
        async for _ in large:
            pass

    run(client)
    ends = listener.until(lambda: len(ends := [e for e in listener.events if e["event"] == "end"]) == 2 and ends)
    assert [end["time"] for end in ends] == [0, 0]
    until(lambda: metrics(listener.url)["streamid_websocket_clients"] == 0)


def test_web_pages_reach_nothing_unless_listed(listen, configure):
    configure(http={"origins": ["https://app.example"]})
    listener = listen(*ONLY_HTTP)
    foreign = (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example", "Origin": "http://localhost.rebound.example"},
    )
    assert {get(listener.url + path, **headers)[0] for path in PATHS for headers in foreign} == {403}
    for headers in ({"Origin": listener.url}, {"Origin": "https://app.example"}, {"Host": "localhost:80"}):
        assert get(f"{listener.url}/streams", **headers) == (200, "[]")


def test_a_token_guards_everything_and_can_be_changed(listen, configure):
    configure(http={"token": "first", "hosts": ["pbx.example"]})
    listener = listen(*ONLY_HTTP)
    assert {get(listener.url + path + query)[0] for path in PATHS for query in ("", "?token=%C3%A9")} == {401}
    assert get(f"{listener.url}/healthz", Authorization="Bearer first", Host="pbx.example")[0] == 200
    assert get(f"{listener.url}/healthz", Authorization="Bearer first", Host="other.example")[0] == 403

    async def client(session):
        ws = await session.ws_connect(f"{listener.url}/events?token=first")
        configure(http={"token": "second"})
        await asyncio.to_thread(listener.reload)
        return (await ws.receive()).data

    assert run(client) == aiohttp.WSCloseCode.POLICY_VIOLATION
    assert [get(f"{listener.url}/healthz?token={token}")[0] for token in ("first", "second")] == [401, 200]


def test_a_public_address_with_no_token_set_is_guarded_by_the_made_one():
    guard = Guard("0.0.0.0", HttpSettings())  # never served
    with pytest.raises(web.HTTPUnauthorized):
        guard.check(make_mocked_request("GET", "/streams", {"Host": "localhost"}), Access.STREAMS)
    assert [guard.admits(token) for token in ("", "wrong", made_token())] == [False, False, True]


def test_a_port_in_use_is_an_error(listen, models):
    address = listen(*ONLY_HTTP).url.removeprefix("http://")
    result = streamid("listen", "--no-microphone", "--http", address, "--models", models)
    assert result.returncode == 2
    assert "already in use" in result.stderr


def test_addresses():
    texts = ("80", ":80", "localhost:80", "[::1]:80")
    assert [listen_address(text, "HTTP")[0] for text in texts] == ["127.0.0.1", "127.0.0.1", "localhost", "::1"]
    for text in ("localhost", "::1", "host:", "host:99999", "http://host:80", "host:80/path", "me@host:80", "a..b:80"):
        with pytest.raises(ValueError, match="HOST:PORT"):
            listen_address(text, "HTTP")


def test_a_wav_is_read_at_its_own_rate_and_other_files_are_refused_by_name(listen, people, tmp_path):
    url = f"{listen(*ONLY_HTTP).url}/audio"
    source = Path(shutil.copy(people[0].speech, tmp_path))
    wav = convert(source, "a.wav", "-ar 48000 -ac 2").read_bytes()
    sizes = iter([3, 20, *[50_001] * 999])
    end = run(lambda session: upload(session, url, wav, sizes.__next__))[-1]
    assert (end["speaker"], end["time"]) == ("ada", pytest.approx(15, abs=0.01))

    async def refused(session):
        async with session.ws_connect(url) as ws:
            await ws.send_bytes(convert(source, "a.aac").read_bytes())
            return [message.json() async for message in ws], ws.close_code

    events, code = run(refused)
    assert code == 1003 and "this is AAC" in events[-1]["message"]
    assert {event["event"] for event in events} <= {"start", "error"}


def test_the_manual_gives_the_rates_that_are_taken():
    assert f"from {MIN_RATE} to {MAX_RATE} " in (Path(__file__).parents[2] / "docs/http.md").read_text()
