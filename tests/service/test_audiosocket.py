import socket

import pytest
from call_rig import TOKEN, audiosocket_call, audiosocket_message, new_id, pieces
from service_rig import metrics, pcm

from streamid.config import Config
from streamid.config.addresses import is_allowed
from streamid.config.audiosocket import AudioSocketSettings
from streamid.errors import StreamidError
from streamid.service.audiosocket import AudioSocketServer


@pytest.mark.parametrize(("kind", "rate"), [(0x10, 8000), (0x12, 16000), (0x16, 48000)])
def test_a_call_is_named_by_its_uuid_and_ends_at_hang_up(exchange, people, kind, rate):
    call_id, audio = new_id(), pcm(people[0].speech, rate) * 2  # more than is taken at once
    messages = audiosocket_call(call_id, audio, kind) + audiosocket_message(0x03, b"5") + audiosocket_message(0x00)
    with exchange.audiosocket() as connection:
        for piece in pieces(messages, 7001):
            connection.sendall(piece)
        end = exchange.awaited(call_id, "end")
        assert connection.recv(1) == b""
    assert (end["speaker"], end["time"]) == ("ada", pytest.approx(len(audio) / 2 / rate, abs=0.001))
    assert not exchange.heard(call_id, "error")


def test_a_claim_is_set_by_the_uuid_and_closing_the_socket_hangs_up(exchange, people):
    call_id = new_id()
    with exchange.audiosocket() as connection:
        messages = audiosocket_call(call_id, pcm(people[0].speech, 8000))
        connection.sendall(messages[:19])
        exchange.awaited(call_id, "start")
        assert exchange.ask("PATCH", f"/calls/{call_id}", {"claim": "ada"})[0] == 200
        connection.sendall(messages[19:])
    assert exchange.awaited(call_id, "end")["claim"] == {"speaker": "ada", "state": "accepted"}
    assert not exchange.heard(call_id, "error")


def test_bad_and_abandoned_messages_end_their_own_call_with_a_reason(exchange):
    faults = {
        "0x42 is no kind": audiosocket_message(0x42, b"?"),
        "second UUID": audiosocket_call(new_id()),
        "changed to 16000 Hz": audiosocket_message(0x12, bytes(640)),
        "error 0x04": audiosocket_message(0xFF, b"\x04"),
        "left unfinished": b"\x10\xff\xff\0",
        "closed in the middle": b"\x10\x01",
        "": b"",
    }
    calls = {reason: (new_id(), exchange.audiosocket()) for reason in faults}
    for reason, (call_id, connection) in calls.items():
        connection.sendall(audiosocket_call(call_id, bytes(16000)) + faults[reason])
    calls["closed in the middle"][1].close()
    with exchange.audiosocket() as stranger, exchange.audiosocket() as mute:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert stranger.recv(1) == mute.recv(1) == b""
    good, connection = calls.pop("")
    for reason, (call_id, faulty) in calls.items():
        assert reason in exchange.failure(call_id)
        assert exchange.awaited(call_id, "end")["time"] == 1
        faulty.close()
    assert not exchange.heard(good, "end")
    connection.close()
    exchange.logs("did not begin with a UUID")
    exchange.logs("no UUID within")
    figures = metrics(exchange.url, Authorization=f"Bearer {TOKEN}")
    assert figures["streamid_audiosocket_refused_connections_total"] == 2


def test_by_itself_with_limits_and_an_allow_list(listen, configure):
    configure(audiosocket={"idle_seconds": 0.5, "max_streams": 1})
    listener = listen("--audiosocket", 0)
    address = "127.0.0.1", int(listener.log.rpartition(":")[2])
    with socket.create_connection(address) as first, socket.create_connection(address) as second:
        first.sendall(audiosocket_call(new_id()))
        assert first.recv(1) == second.recv(1) == b""
    listener.until(lambda: len(listener.events) == 3)
    assert "nothing came for 0.5 s" in listener.events[1]["message"]
    listener.logs("audiosocket.max_streams")
    configure(audiosocket={"allow": ["192.0.2.0/24"]})
    listener.reload()
    with socket.create_connection(address) as outsider:
        assert outsider.recv(1) == b""
    listener.logs("`audiosocket.allow` does not list it")
    assert listener.stop() == 0


def test_beyond_loopback_it_needs_an_allow_list():
    with pytest.raises(StreamidError, match="--audiosocket-allow"):
        AudioSocketServer(Config(audiosocket=AudioSocketSettings("0.0.0.0:0")))  # never started
    hosts = "127.0.0.1", "::1", "192.0.2.7", "::ffff:192.0.2.7"
    assert [is_allowed(host, ()) for host in hosts] == [True, True, False, False]
    assert [is_allowed(host, ["192.0.2.0/24"]) for host in hosts] == [False, False, True, True]
