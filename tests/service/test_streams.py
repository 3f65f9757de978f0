"""Registering RTP, and acting on calls while they go on. The listener has workers."""

import itertools
import json

import pytest
import soundfile
from call_rig import audiosocket_call, new_id, stream_path
from rigs import streamid
from service_rig import Call, pcm, pcmu

_ssrcs = itertools.count(0xC0001)


@pytest.fixture
def leg(exchange):
    """Makes a sender, and registers it by its address."""

    def make(person, call_id, name="caller", codec="pcm_mulaw", payload_type=0, **registration):
        call = Call(exchange.rtp_port, pcmu(person.speech, codec), next(_ssrcs), payload_type)
        body = {"source": call.source, "tags": {"call_id": call_id, "leg": name}, **registration}
        status, answer = exchange.ask("POST", "/rtp", body)
        assert status == 201, answer
        call.registration = f"/rtp/{answer['id']}"
        return call

    return make


def claim(state, speaker="ada"):
    return {"speaker": speaker, "state": state}


def test_a_registered_stream_has_its_tags_claim_and_payload_types_and_ends_on_request(exchange, people, leg):
    call_id = new_id()
    caller = leg(people[0], call_id, claim="ada", codec="pcm_alaw", payload_type=101, payload_types={101: "PCMA/8000"})
    agent = leg(people[1], call_id, "agent", claim="ada")
    exchange.hears(caller, claim=claim("accepted"))
    exchange.hears(agent, claim=claim("rejected"))
    assert exchange.of(caller, "start")[0]["tags"] == {"call_id": call_id, "leg": "caller"}

    assert exchange.ask("DELETE", caller.registration)[0] == 204
    caller.speak(0.5)  # what trails a hang-up is no new call
    assert exchange.awaited(call_id, "end", "caller")["speaker"] == "ada"
    assert exchange.ask("DELETE", caller.registration)[0] == 404
    assert [each["tags"]["leg"] for each in exchange.ask("GET", f"/calls/{call_id}")[1]] == ["agent"]
    assert exchange.ask("DELETE", f"/calls/{call_id}")[0] == 204
    exchange.awaited(call_id, "end", "agent")


def test_a_hang_up_leaves_no_registration_for_the_next_call_to_inherit(exchange, people, leg):
    call_id = new_id()
    caller, agent = leg(people[0], call_id, claim="ada"), leg(people[1], call_id, "agent")
    assert exchange.ask("DELETE", f"/calls/{call_id}?leg=caller")[0] == 204
    exchange.hears(caller)
    exchange.hears(agent)
    assert "tags" not in exchange.of(caller, "start")[0]
    assert exchange.of(agent, "start")[0]["tags"] == {"call_id": call_id, "leg": "agent"}
    assert exchange.ask("DELETE", f"/calls/{call_id}")[0] == 204
    assert exchange.ask("DELETE", agent.registration)[0] == 404


def test_a_stream_can_be_registered_after_it_has_begun(exchange, people):
    call_id, call = new_id(), Call(exchange.rtp_port, pcmu(people[0].speech), ssrc := next(_ssrcs))
    exchange.hears(call, speaker="ada")
    assert exchange.ask("POST", "/rtp", {"ssrc": ssrc, "tags": {"call_id": call_id}, "claim": "ada"})[0] == 201
    exchange.hears(call, claim=claim("accepted"), tags={"call_id": call_id})
    assert len(exchange.of(call, "start")) == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({}, "give `port`, `source` or `ssrc`"),
        ({"port": 1}, "not one that --rtp listens on"),
        ({"source": "pbx.example:4000"}, "IP address"),
        ({"source": "192.0.2.7:4000-4001"}, "IP address"),
        ({"ssrc": -1}, "ssrc"),
        ({"ssrc": 1, "claim": "adaa"}, "not enrolled"),
        ({"ssrc": 1, "payload_types": {96: "AMR/8000"}}, "not an encoding"),
        ({"ssrc": 1, "payload_types": {128: "PCMU"}}, "payload_types"),
        ({"ssrc": 1, "tag": {}}, "unknown field"),
    ],
)
def test_a_bad_registration_is_refused(exchange, body, reason):
    status, answer = exchange.ask("POST", "/rtp", body)
    assert status == 400 and reason in answer["message"]


def test_a_claim_group_and_tags_are_set_during_a_call(exchange, people, leg):
    call_id = new_id()
    caller, agent = leg(people[0], call_id), leg(people[1], call_id, "agent")
    exchange.hears(caller, speaker="ada")
    exchange.hears(agent, speaker=people[1].name)
    name = exchange.of(caller)[0]["stream"]
    tags = {"call_id": call_id, "leg": "caller", "account": "7"}
    answer = exchange.ask("PATCH", stream_path(name), {"claim": "ada", "tags": {"account": "7"}})
    assert answer == (200, {"stream": name, "tags": tags, "claim": "ada", "group": None})
    exchange.hears(caller, claim=claim("accepted"), tags=tags)
    assert [exchange.heard(call_id, "claim")[at]["claim"] for at in (0, -1)] == [claim("undecided"), claim("accepted")]

    status, (changed,) = exchange.ask("PATCH", f"/calls/{call_id}?leg=agent", {"claim": "ada"})
    assert (status, changed["tags"]["leg"]) == (200, "agent")
    exchange.hears(agent, claim=claim("rejected"))

    assert len(exchange.ask("PATCH", f"/calls/{call_id}", {"claim": None, "tags": {"account": None}})[1]) == 2
    exchange.hears(caller, tags={"call_id": call_id, "leg": "caller"})
    assert "claim" not in exchange.of(caller)[-1]

    reloads = exchange.log.count("Reloaded the voices")
    assert streamid("speakers", "group", "staff", people[1].name, "--models", exchange.models).returncode == 0
    exchange.logs("Reloaded the voices", reloads + 1)
    assert exchange.ask("PATCH", stream_path(name), {"group": "staff"})[0] == 200
    exchange.hears(caller, state="unknown")

    for body, reason in (
        ({"claim": "adaa"}, "not enrolled"),
        ({"claim": ""}, "claim"),
        ({"group": "nobody"}, "nobody is in"),
        ({"tags": {str(number): "" for number in range(31)}}, "tags"),
        ({"name": "x"}, "unknown field"),
    ):
        status, answer = exchange.ask("PATCH", stream_path(name), body)
        assert status == 400 and reason in answer["message"]
    assert exchange.ask("PATCH", stream_path(name + "x"), {})[0] == 404
    assert exchange.ask("PATCH", stream_path(name), {}, headers={"Authorization": "Bearer wrong"})[0] == 401


def test_enrolling_from_a_call_then_verifying_the_next(exchange, people, leg):
    call_id, cy = new_id(), people[2]._replace(speech=people[2].enrolment[0])
    caller, agent = leg(cy, call_id), leg(people[0], call_id, "agent")
    for each in caller, agent:
        exchange.hears(each)
    path, body = f"/calls/{call_id}/enrolment", {"speaker": "cy", "seconds": 12, "groups": ["customers"]}
    assert exchange.ask("POST", path, body)[0] == 409
    assert exchange.ask("POST", f"{path}?leg=caller", body | {"speaker": "unknown"})[0] == 400
    assert exchange.ask("POST", f"{path}?leg=caller", body)[0] == 202
    assert exchange.ask("POST", f"{path}?leg=caller", body)[0] == 409
    caller.pause(10)
    exchange.until(lambda: caller.speak(1) or any(e["seconds"] >= 12 for e in exchange.heard(call_id, "enrolment")))
    stored = exchange.awaited(call_id, "enrolment", state="stored")
    *progress, _ = exchange.heard(call_id, "enrolment")
    assert len(progress) > 3 and {each["state"] for each in progress} == {"listening"}
    assert (seconds := [each["seconds"] for each in progress]) == sorted(seconds)
    assert (stored["speaker"], stored["tags"]["leg"]) == ("cy", "caller")

    speakers = json.loads(streamid("speakers", "--json", "--models", exchange.models).stdout)
    assert [each["groups"] for each in speakers if each["name"] == "cy"] == [["customers"]]
    (recording,) = [
        info for path in exchange.models.rglob("*.flac") if (info := soundfile.info(path)).samplerate == 8000
    ]
    assert 12 <= recording.duration < 22, "the pause is left out"
    exchange.hears(leg(people[2], new_id(), claim="cy"), claim=claim("accepted", "cy"))


def test_an_enrolment_that_is_cancelled_cut_short_or_of_another_person_stores_nothing(exchange, people):
    def files():
        return sorted(exchange.models.rglob("*.flac"))

    before = files()
    for seconds, speaker, reason in (
        (1, "dee", "cancelled"),
        (1, "dee", "before the stream ended"),
        (15, "ada", "different"),
    ):
        messages = audiosocket_call(call_id := new_id(), pcm(people[1].speech, 8000)[: 16000 * seconds])
        with exchange.audiosocket() as connection:
            connection.sendall(messages[:19])
            path = stream_path(exchange.awaited(call_id, "start")["stream"]) + "/enrolment"
            assert exchange.ask("DELETE", path)[0] == 404
            assert exchange.ask("POST", path, {"speaker": speaker, "seconds": 10})[0] == 202
            connection.sendall(messages[19:])
            if reason == "cancelled":
                assert exchange.ask("DELETE", path)[0] == 204
        assert reason in exchange.awaited(call_id, "enrolment", state="refused")["message"]
    assert files() == before


def test_ending_a_clients_stream_closes_its_connection(exchange):
    with exchange.audiosocket() as connection:
        connection.sendall(audiosocket_call(call_id := new_id(), bytes(16000)))
        assert exchange.ask("DELETE", stream_path(exchange.awaited(call_id, "start")["stream"]))[0] == 204
        assert connection.recv(1) == b""
    exchange.awaited(call_id, "end")
