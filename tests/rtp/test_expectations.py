from rtp_rig import SSRC, Ear, Sent, call, encoded, likeness, pack, rtp, stream, tones

from streamid.config.engine import StreamInfo
from streamid.config.rtp import RtpSettings
from streamid.rtp.datagrams import SECOND
from streamid.rtp.expectations import Expectation, Match
from streamid.rtp.receiver import Receiver


class Line:
    def __init__(self):
        self.receiver, self.ear = Receiver(RtpSettings(), {}), Ear()

    def expect(self, call_id, seconds=0, types=None, **match):
        expectation = Expectation(Match(**match), StreamInfo({"call_id": call_id}), types or {})
        self.receiver.announce(expectation, round(seconds * SECOND))

    def hear(self, sent):
        sent = sorted(sent, key=lambda packet: packet.seconds)
        self.ear.hear(self.receiver.receive(pack(sent), round(sent[-1].seconds * SECOND)))

    def finish(self):
        streams = self.ear.finish(self.receiver.finish())
        return [(each.tags.get("call_id"), each.counts.received) for each in streams]


def test_the_most_telling_match_wins():
    line = Line()
    line.expect("ssrc", ssrc=3)
    line.expect("source", source="2001:db8::1", source_port=4000)
    line.expect("port", port=5004)
    line.hear(call(3, ssrc=3) + call(4, host="2001:db8::1") + call(5, host="2001:db8::2") + call(6, to_port=5006))
    assert line.finish() == [("ssrc", 3), ("source", 4), ("port", 5), (None, 6)]


def test_each_stream_has_its_own_payload_types():
    line, sent = Line(), []
    for port, (codec, name, step) in enumerate([("opus", "opus/48000/2", 960), ("l16", "L16/16000", 320)], 4000):
        line.expect(codec, source_port=port, types={96: name})
        sent += [packet._replace(port=port) for packet in stream(encoded(codec), 96, step)]
    line.expect("amr", source_port=4002, types={0: "AMR/8000"})
    line.hear(sent + call(50, port=4002))
    line.finish()
    heard = {each.tags["call_id"]: each.samples for each in line.ear.streams}
    assert min(likeness(heard[codec], tones(1, 16000)) for codec in ("opus", "l16")) > 0.9
    assert not len(heard["amr"])


def test_a_port_that_is_used_again_belongs_to_the_new_call():
    line = Line()
    line.hear(call(3, ssrc=1))  # it fell silent before anything was registered
    line.expect("first", 1, port=5004)
    line.hear(call(4, seconds=1))
    line.expect("second", 2, port=5004)
    line.hear(call(5, sequence=4, timestamp=640, seconds=2.01))
    assert line.finish() == [(None, 3), ("first", 4), ("second", 5)]


def test_what_trails_a_dismissed_stream_is_ignored_until_it_pauses_or_is_expected_again():
    line = Line()
    line.expect("first", ssrc=SSRC)
    line.hear(call(10))
    line.receiver.forget(Match(ssrc=SSRC), SECOND // 5, end_streams=True)
    line.hear([Sent(0.21, b"")])
    assert not line.ear.open
    line.hear(call(100, sequence=10, seconds=0.22))
    line.expect("second", 2.21, ssrc=SSRC)
    line.hear(call(20, sequence=110, seconds=2.22))
    line.receiver.forget(Match(ssrc=SSRC), 3 * SECOND, end_streams=True)
    line.hear([Sent(3, b"")])
    line.hear(call(30, sequence=130, seconds=5))
    assert line.finish() == [("first", 10), ("second", 20), (None, 30)]


def test_those_that_are_over_are_dropped():
    line = Line()
    for second in range(500):
        line.expect(str(second), second, port=5004)
        line.hear(
            [Sent(second + 0.1 + index / 50, rtp(index, 160 * index, bytes(160), ssrc=second)) for index in (0, 1)]
        )
    assert len(line.receiver._expectations.infos) < 100
    assert line.finish() == [(str(second), 2) for second in range(500)]
