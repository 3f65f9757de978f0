"""The SIP in handmade captures. test_sip_calls.py has real programs' calls."""

import ipaddress
import json
import random

import dpkt
import pytest
from capture_rig import ETHERNET, read, write
from rigs import streamid
from rtp_rig import Sent, call, encoded, likeness, stream, tones

from streamid.config.rtp import RtpSettings
from streamid.rtp.receiver import Receiver
from streamid.rtp.sip import SipReader

ADA, PBX, BOB = "192.0.2.1", "192.0.2.9", "192.0.2.2"
PARTIES = {"from": "sip:ada@a.example", "to": "sip:100@b.example"}


def message(first_line, call_id, host=None, port=4000, types="", method="INVITE", tags=(";tag=f", "")):
    body = f"v=0\r\nc=IN IP4 {host}\r\nm=audio {port} RTP/AVP 0\r\n{types}m=video 9000 RTP/AVP 96\r\n" if host else ""
    headers = [
        first_line,
        f'From: "Ada <x>;tag=no" <{PARTIES["from"]}>{tags[0]}',
        f"To: {PARTIES['to']}{tags[1]}",
        f"Call-ID: {call_id}",
        f"CSeq: 1 {method}",
        f"Content-Length: {len(body)}",
    ]
    return "\r\n".join([*headers, "", body]).encode()


def invite(*arguments, **options):
    return message("INVITE sip:100@b.example SIP/2.0", *arguments, **options)


def ok(*arguments, tags=(";tag=f", ";tag=t"), **options):
    return message("SIP/2.0 200 OK", *arguments, tags=tags, **options)


def setup(call_id, phone, seconds=0.0, port=4000, pbx_port=5004, types=""):
    messages = invite(call_id, phone, port, types), ok(call_id, PBX, pbx_port, types)
    return [Sent(seconds + index / 100, data, port=5060, to_port=5060) for index, data in enumerate(messages)]


def media(phone, count, seconds=0.1, port=4000, pbx_port=5004):
    """The phone sends `count` packets, and gets one more."""
    up = call(count, seconds=seconds, host=phone, port=port, to_host=PBX, to_port=pbx_port)
    return up + call(count + 1, seconds=seconds, ssrc=count, host=PBX, port=pbx_port, to_host=phone, to_port=port)


def legs(path):
    return {each.counts.received: (each.tags.get("call_id"), each.tags.get("leg")) for each in read(path)}


def test_calls_that_share_ports_are_told_apart(tmp_path):
    sent = setup("a", ADA) + setup("b", BOB, 0.05) + media(ADA, 10) + media(BOB, 20)
    sent += call(30, host="192.0.2.77", to_host="192.0.2.78", port=4000, to_port=5004)
    assert legs(path := write(tmp_path / "a.pcap", sent)) == {
        **{10: ("a", "caller"), 11: ("a", "callee"), 20: ("b", "caller"), 21: ("b", "callee")},
        30: (None, None),
    }
    assert {"call_id": "a", "leg": "caller", **PARTIES} in [each.tags for each in read(path)]


def test_behind_nat_one_end_is_enough(tmp_path):
    sent = setup("a", "10.0.0.5") + media(ADA, 10, port=61000)
    assert legs(write(tmp_path / "a.pcap", sent)) == {10: ("a", "caller"), 11: ("a", "callee")}


def test_a_bye_or_a_new_call_frees_the_ports(tmp_path):
    sent = setup("a", ADA) + media(ADA, 10) + setup("b", ADA, 2) + media(ADA, 20, 2.1)
    sent += [Sent(3, ok("b", method="BYE")), *media(ADA, 30, 5)]
    found = legs(write(tmp_path / "a.pcap", sent))
    assert [found[count][0] for count in (10, 20, 30)] == ["a", "b", None]


def test_the_callee_can_move_the_call(tmp_path):
    moved = Sent(1, invite("a", PBX, 6000, tags=(";tag=t", ";tag=f")))
    found = legs(write(tmp_path / "a.pcap", [*setup("a", ADA), moved, *media(ADA, 20, 1.1, pbx_port=6000)]))
    assert found == {20: ("a", "caller"), 21: ("a", "callee")}


def test_a_call_that_began_before_the_capture_has_only_its_id(tmp_path):
    refresh = Sent(0.5, invite("a", ADA, tags=(";tag=f", ";tag=t")))
    assert [each.tags for each in read(write(tmp_path / "a.pcap", [refresh, *media(ADA, 50)]))] == [
        {"call_id": "a"}
    ] * 2


def test_each_call_has_its_own_payload_types(tmp_path, caplog):
    sent = []
    for phone, codec, name, step in (ADA, "opus", "opus/48000/2", 960), (BOB, "l16", "L16/16000", 320):
        sent += setup(codec, phone, types=f"a=rtpmap:96 {name}\r\n")
        sent += [each._replace(host=phone, to_host=PBX) for each in stream(encoded(codec), 96, step, first=5)]
    streams = read(write(tmp_path / "a.pcap", sent))
    assert [likeness(each.samples, tones(1, 16000)) > 0.9 for each in streams] == [True, True] and not caplog.text


def test_compact_and_folded_headers(tmp_path):
    terse = invite("a", ADA).replace(b"Call-ID:", b"i :").replace(b"From: ", b"f:\r\n\t").replace(b"To:", b"T:")
    sent = [Sent(0, terse.replace(b"Content-Length", b"X-Length").replace(b"\r\n", b"\n")), *media(ADA, 10)]
    assert {"call_id": "a", "leg": "caller", **PARTIES} in [
        each.tags for each in read(write(tmp_path / "a.pcap", sent))
    ]


@pytest.mark.parametrize("carrier", ["tcp", "fragments"])
def test_a_message_in_pieces(tmp_path, carrier):
    data, addresses = invite("a", ADA), {"src": ipaddress.ip_address(ADA).packed, "dst": bytes(4), "id": 7}
    if carrier == "tcp":
        data = message("OPTIONS sip:x SIP/2.0", "o", method="OPTIONS") + data
        cuts = data[:200], data[200:-20], data[200:-20], b"", data[-20:]
        packets = [dpkt.ip.IP(p=6, data=dpkt.tcp.TCP(sport=5060, dport=5060, data=cut), **addresses) for cut in cuts]
    else:
        data = bytes(dpkt.udp.UDP(sport=5060, dport=5060, ulen=8 + len(data), data=data))
        starts = range(0, len(data), 96)
        packets = [
            dpkt.ip.IP(p=17, offset=start // 8, mf=start != starts[-1], data=data[start : start + 96], **addresses)
            for start in starts
        ]
    with write(tmp_path / "media.pcap", media(ADA, 10)).open("rb") as audio, (tmp_path / "a.pcap").open("wb") as file:
        capture = dpkt.pcap.Writer(file)
        capture.writepkts([(1.7e9, ETHERNET + bytes(packet) + bytes(4)) for packet in packets])
        capture.writepkts(dpkt.pcap.Reader(audio))
    assert legs(tmp_path / "a.pcap") == {10: ("a", "caller"), 11: ("a", "callee")}


def test_damaged_messages_raise_nothing():
    generator, receiver = random.Random(0), Receiver(RtpSettings(), {})
    reader, whole = SipReader(receiver, ()), [invite("a", ADA, types="a=rtpmap:96 L16/16000\r\n"), ok("a", PBX)]
    for index in range(5000):
        data = bytearray(generator.choice([*whole, ok("a", method="BYE")]))
        for _ in range(generator.randrange(4)):
            at = generator.randrange(len(data))
            data[at : at + generator.randrange(9)] = generator.choice([b"", b"\xff", b" ", b"9" * 5000, b'"', b"\r\n"])
        reader.take(bytes(data), index, generator.choice([None, 1]))
    assert receiver._expectations.latest > 100


@pytest.mark.parametrize("command", ["identify", "replay --fast --loss 0"])
def test_commands_put_the_call_on_their_events(tmp_path, models48, command):
    path = write(tmp_path / "a.pcap", setup("a", ADA) + media(ADA, 10))
    result = streamid(*command.split(), path, "--json", "--tag", "site=north", "--models", models48)
    tags = [event["tags"] for event in map(json.loads, result.stdout.splitlines()) if event["event"] == "end"]
    assert [(each["call_id"], each["site"]) for each in tags] == [("a", "north")] * 2
