import asyncio
import base64
import contextlib
import itertools
import json
import os
import subprocess
from pathlib import Path

import aiohttp
import pytest
from call_rig import TOKEN, TWILIO_STOP, new_id, twilio_media, twilio_start
from rigs import unavailable
from service_rig import pcm, pcmu

from streamid.service.http.twilio import MAX_LEAD_SECONDS, MAX_MESSAGE_BYTES

# As Twilio comes: by a public name, and with no token of ours in its headers.
AS_TWILIO = {"headers": {"Authorization": "", "Host": "calls.example"}}


def test_both_tracks_with_parameters_as_tags(exchange, people):
    call_id, tracks = new_id(), ("inbound", "outbound")
    media = (twilio_media(pcmu(person.speech), track, 5) for person, track in zip(people, tracks, strict=False))
    others = [{"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "1"}}, {"event": "mark", "mark": {}}]
    start = twilio_start(call_id, tracks, token=TOKEN, claim="ada", account="Zoë 7")
    messages = [*start, *others, *itertools.chain(*zip(*media, strict=False)), TWILIO_STOP]
    assert exchange.talk("/twilio", messages, **AS_TWILIO)[:2] == ([], 1000)
    caller, agent = (exchange.awaited(call_id, "end", track) for track in tracks)
    assert caller["tags"] == {"call_id": call_id, "leg": "inbound", "claim": "ada", "account": "Zoë 7"}
    assert (caller["claim"]["state"], agent["speaker"], "claim" in agent) == ("accepted", people[1].name, False)
    assert TOKEN not in json.dumps(exchange.events) + exchange.log


def test_pipecat_and_streamid_agree_on_the_messages(exchange, people):
    if not (python := os.environ.get("PIPECAT_PYTHON")):
        unavailable("set PIPECAT_PYTHON to the Python of an environment that has pipecat-ai")
    ours, theirs = new_id(), new_id()
    messages = [*twilio_start(ours, token=TOKEN, desk="4"), *twilio_media(pcmu(people[0].speech)), TWILIO_STOP]
    job = {"messages": [*map(json.dumps, messages)], "pcm": base64.b64encode(pcm(people[1].speech, 8000)).decode()}
    script = Path(__file__).with_name("in_pipecat.py")
    done = subprocess.run([python, script], input=json.dumps(job), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    pipecat = json.loads(done.stdout)

    # What Pipecat reads in our messages is what streamid reads in them.
    assert (pipecat["provider"], pipecat["call_id"], pipecat["parameters"]["desk"]) == ("twilio", ours, "4")
    exchange.talk("/twilio", messages, **AS_TWILIO)
    as_pcm = exchange.talk("/audio?rate=8000", [base64.b64decode(pipecat["pcm"]), "end"])[0][-1]
    end, keys = exchange.awaited(ours, "end"), ("time", "speaker", "leaders")
    assert [*map(end.get, keys)] == [*map(as_pcm.get, keys)] and end["speaker"] == "ada"

    exchange.talk("/twilio", [*twilio_start(theirs, token=TOKEN), *pipecat["written"], TWILIO_STOP], **AS_TWILIO)
    assert exchange.awaited(theirs, "end")["speaker"] == people[1].name


def test_a_gap_in_the_timestamps_keeps_the_calls_time_within_reason(exchange):
    paused, wild, second = new_id(), new_id(), b"\xff" * 8000
    for call_id, later in (paused, twilio_media(second, first_ms=4000)), (wild, twilio_media(b"\xff", first_ms=10**12)):
        exchange.talk("/twilio", [*twilio_start(call_id, token=TOKEN), *twilio_media(second), *later, TWILIO_STOP])
    assert exchange.awaited(paused, "end")["time"] == 5
    assert MAX_LEAD_SECONDS <= exchange.awaited(wild, "end")["time"] < MAX_LEAD_SECONDS + 120


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (twilio_start("intruder"), "`token` is missing or wrong"),
        (twilio_start("intruder", token="gü3ss"), "`token` is missing or wrong"),
        (twilio_media(b"\xff"), "must come first"),
        (["hello"], "not a message of Twilio's"),
        ([{"event": "start", "start": {"callSid": "intruder", "mediaFormat": {"sampleRate": 16000}}}], "sampleRate"),
        ([], "no `start` message came"),
    ],
)
def test_nothing_begins_without_a_start_and_the_token(exchange, messages, reason):
    _, code, said = exchange.talk("/twilio", messages, **AS_TWILIO)
    assert code == 1008 and reason in said
    assert not exchange.heard("intruder")


@pytest.mark.parametrize(
    ("parameters", "message", "reason"),
    [
        ({"claim": "adaa"}, None, "adaa is not enrolled"),
        ({"note": "x" * 1001}, None, "tags"),
        ({}, '{"event": "media", "media": {"payload": "***"}}', "base64"),
        ({}, '{"event": "media"', "truncated"),
        ({}, '{"event": "mark", "mark": ' + "[" * 100_000, "not a message"),
        ({}, b"\xff\xfe", "not a message"),
        ({}, {"event": "media"}, "is empty"),
        ({}, twilio_media(b"\xff", "outbound")[0], "did not list the outbound track"),
        ({}, twilio_start("again")[1], "second `start`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_ends_its_call_with_a_reason(exchange, parameters, message, reason):
    call_id = new_id()
    _, code, said = exchange.talk(
        "/twilio", [*twilio_start(call_id, token=TOKEN, **parameters), *filter(None, [message])]
    )
    assert code == 1003 and reason in said
    assert reason in exchange.failure(call_id)


def test_an_oversized_message(exchange):
    call_id = new_id()
    with contextlib.suppress(ConnectionError, aiohttp.ClientError):
        exchange.talk("/twilio", [*twilio_start(call_id, token=TOKEN), " " * (MAX_MESSAGE_BYTES + 2)])
    assert "exceeds limit" in exchange.failure(call_id)


def test_clients_without_the_token_do_not_keep_a_call_out(listen, configure):
    configure(http={"token": TOKEN, "max_clients": 2})
    listener = listen("--no-microphone", "--http", 0)

    async def call(ws, call_id):
        for message in twilio_start(call_id, token=TOKEN):
            await ws.send_json(message)

    async def client():
        async with aiohttp.ClientSession(listener.url) as session:
            silent = [await session.ws_connect("/twilio") for _ in range(3)]
            assert (await silent[0].receive()).type in (aiohttp.WSMsgType.CLOSED, aiohttp.WSMsgType.ERROR)
            first = await session.ws_connect("/twilio")
            await call(first, "CA1")
            await asyncio.to_thread(listener.until, lambda: listener.events)
            second = await session.ws_connect("/twilio")
            await call(second, "CA2")
            await asyncio.to_thread(listener.until, lambda: len(listener.events) == 2)
            await call(silent[2], "CA3")  # too late: the token does not get it past the limit
            return await silent[2].receive()

    assert "http.max_clients" in asyncio.run(client()).extra
    assert [event["tags"]["call_id"] for event in listener.events if event["event"] == "start"] == ["CA1", "CA2"]


def test_on_loopback_with_no_token_set_none_is_needed(listen):
    listener = listen("--no-microphone", "--http", 0)

    async def client():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{listener.url}/twilio") as ws:
            for message in twilio_start("CA1", token="unused"):
                await ws.send_json(message)

    asyncio.run(client())
    listener.until(lambda: len(listener.events) == 2)
    assert listener.events[1]["tags"] == {"call_id": "CA1", "leg": "inbound"}
