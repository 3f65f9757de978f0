"""WebSocket /audio, as phone systems use it."""

import asyncio
import contextlib

import numpy as np
import pytest
from call_rig import TOKEN, new_id, pieces
from service_rig import pcm, pcmu

from streamid.service.connections import CROWD
from streamid.service.http.clients import MAX_MESSAGE_BYTES


def stereo(people, rate):
    left, right = (np.frombuffer(pcm(person.speech, rate), "<i2")[: 12 * rate] for person in people[:2])
    return np.stack([left, right], 1).tobytes()


def ends(events):
    return {event["tags"].get("leg"): event for event in events if event["event"] == "end"}


@pytest.mark.parametrize("law", ["mulaw", "alaw"])
def test_g711(exchange, people, law):
    audio = pcmu(people[0].speech, f"pcm_{law}")
    events, code, _ = exchange.talk(f"/audio?encoding={law}&claim=ada", [*pieces(audio, 160), "end"])
    end = events[-1]
    assert (code, end["speaker"], end["claim"]["state"]) == (1000, "ada", "accepted")
    assert end["time"] == len(audio) / 8000


@pytest.mark.parametrize("rate", [8000, 24000])
def test_two_channels_are_two_streams(exchange, people, rate):
    call_id, messages = new_id(), [*pieces(stereo(people, rate), 1001), "end"]
    events, code, _ = exchange.talk(f"/audio?rate={rate}&channels=2&claim=ada&tag.call_id={call_id}", messages)
    found = {leg: (end["speaker"], end["claim"]["state"], end["time"]) for leg, end in ends(events).items()}
    assert (code, found) == (1000, {"1": ("ada", "accepted", 12), "2": (people[1].name, "rejected", 12)})
    assert len({event["stream"] for event in events}) == 2
    assert {event["tags"]["call_id"] for event in events} == {call_id}


def test_legs_can_be_named_and_one_can_have_the_claim(exchange):
    events, *_ = exchange.talk("/audio?channels=2&legs=caller,agent&claim=ada&claim_leg=caller", [bytes(6400), "end"])
    assert {leg: "claim" in end for leg, end in ends(events).items()} == {"caller": True, "agent": False}


def test_jambonz(exchange, people):
    call_id = new_id()
    first = {"sampleRate": 8000, "mixType": "stereo", "callSid": call_id, "callId": "sip-1", "from": "+15550100"}
    first |= {"sipStatus": 200, "accountSid": "a", "token": "secret", "claim": "ada", "queue": 7, "sip": {"a": 1}}
    audio = pieces(stereo(people, 8000), 640)
    messages = [first, *audio[:99], {"event": "dtmf", "dtmf": "5", "duration": "1600"}, *audio[99:]]

    async def client(session):
        async with session.ws_connect("/audio", protocols=["audio.jambonz.org"]) as ws:
            assert ws.protocol == "audio.jambonz.org"
            for message in messages:
                await (ws.send_json if isinstance(message, dict) else ws.send_bytes)(message)

    exchange.run(client)
    caller, other = (exchange.awaited(call_id, "end", leg) for leg in ("inbound", "outbound"))
    assert caller["tags"] == {
        "call_id": call_id,
        "leg": "inbound",
        "callId": "sip-1",
        "from": "+15550100",
        "queue": "7",
    }
    assert (caller["claim"]["state"], caller["time"], other["speaker"]) == ("accepted", 12, people[1].name)
    assert "claim" not in other and not exchange.heard(call_id, "error")


@pytest.mark.parametrize("protocol", ["audio.drachtio.org", "audiostream.drachtio.org"])
@pytest.mark.parametrize("first", [[], ["any text"], [{"uuid": "u", "metadata": {"desk": "4"}}]])
def test_freeswitch_may_send_any_metadata_or_none(exchange, protocol, first):
    events, code, _ = exchange.talk("/audio?rate=8000", [*first, bytes(16000), "end"], protocols=[protocol])
    assert (code, events[-1]["time"]) == (1000, 1)
    assert events[-1].get("tags") == (
        {"uuid": "u", "call_id": "u", "desk": "4"} if {*map(type, first)} == {dict} else None
    )


def test_a_description_that_comes_after_the_start_still_counts(exchange):
    async def client(session):
        async with session.ws_connect("/audio") as ws:
            assert (await ws.receive_json())["event"] == "start"
            await ws.send_json({"sampleRate": 8000, "call_id": "late"})
            await ws.send_bytes(bytes(16000))
            await ws.send_str("end")
            return [message.json() async for message in ws][-1]

    end = exchange.run(client)
    assert (end["time"], end["tags"]) == (1, {"call_id": "late"})


@pytest.mark.parametrize(
    ("query", "messages", "reason"),
    [
        ("", [bytes(320)], "sample rate is not stated"),
        ("", ['{"sampleRate": 8000'], "first message"),
        ("", [{"sampleRate": 1}], "sampleRate"),
        ("", [{"sampleRate": 8000, "mixType": "quad"}], "mixType"),
        ("", ['{"a":' * 10_000], "first message"),
        ("rate=8000", [{"note": "x" * 70_000}], "longer than"),
        ("rate=8000", [{str(number): "" for number in range(40)}], "tags"),
        ("rate=8000", [{"claim": "李" * 99}], "李"),
        ("rate=8000&channels=2&legs=a,a", [b""], "different names"),
        ("rate=8000&channels=2&claim=ada&claim_leg=3", [b""], "the legs are: 1, 2"),
    ],
)
def test_a_bad_start_is_explained_to_the_client_and_on_every_output(exchange, query, messages, reason):
    call_id = new_id()
    _, code, said = exchange.talk(f"/audio?tag.call_id={call_id}&{query}", messages, protocols=["audio.drachtio.org"])
    assert code == 1003 and reason in said
    assert reason in exchange.failure(call_id)


def test_an_oversized_message_and_a_lost_connection_end_only_their_own_streams(exchange, people):
    large, lost, good = new_id(), new_id(), new_id()

    async def client(session):
        sockets = [await session.ws_connect(f"/audio?tag.call_id={call_id}") for call_id in (large, lost, good)]
        with contextlib.suppress(ConnectionError):
            await sockets[0].send_bytes(bytes(MAX_MESSAGE_BYTES + 2))
        await sockets[1].send_bytes(bytes(32000))
        await sockets[1].receive()
        sockets[1].get_extra_info("socket").shutdown(2)
        await asyncio.to_thread(exchange.awaited, lost, "end")
        await sockets[2].send_bytes(pcm(people[0].speech))
        await sockets[2].close()

    exchange.run(client)
    assert "exceeds limit" in exchange.failure(large)
    assert "connection was lost" in exchange.failure(lost)
    assert exchange.awaited(good, "end")["speaker"] == "ada" and not exchange.heard(good, "error")


def test_audio_that_is_read_together_with_a_late_description_keeps_its_stream(exchange):
    messages = [b"\xff" * 160, b"\xff" * 160, {"sampleRate": 16000}]
    call_id = new_id()
    _, code, reason = exchange.talk(f"/audio?encoding=mulaw&tag.call_id={call_id}", messages)
    assert code == 1003 and "binary messages" in reason
    assert exchange.awaited(call_id, "end")["time"] == 0.04


def test_in_a_crowd_each_decision_comes_without_further_audio(exchange):
    """Audio then gathers in the sockets, and must not be left there."""

    async def call(session, message_bytes):
        async with session.ws_connect(f"/audio?token={TOKEN}") as ws:
            await ws.receive()
            await everyone.wait()
            sent = 0
            for quarter in range(1, 7):
                while sent < quarter * 8000:
                    await ws.send_bytes(bytes(message_bytes))
                    sent += message_bytes
                    await asyncio.sleep(0.002)
                assert (await ws.receive_json())["time"] == quarter / 4
            await ws.send_str("end")
            return (await ws.receive_json())["time"] * 32000 - sent

    everyone = asyncio.Barrier(CROWD + 4)
    sizes = [(640, 322, 3000)[index % 3] for index in range(everyone.parties)]
    shortfalls = exchange.run(lambda session: asyncio.gather(*(call(session, size) for size in sizes)))
    assert shortfalls == pytest.approx([0] * len(sizes), abs=0.1)
