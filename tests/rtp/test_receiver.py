"""Order, counts, time and the life of a stream."""

import struct

import numpy as np
import pytest
from rtp_rig import SSRC, Ear, Sent, bye, call, pack, receive, rtp

from streamid.audio import PacketCounts
from streamid.config.rtp import RtpSettings
from streamid.rtp.datagrams import SECOND
from streamid.rtp.receiver import Receiver

MS = SECOND // 1000


def delayed(sent, index, seconds):
    return [*sent[:index], sent[index]._replace(seconds=sent[index].seconds + seconds), *sent[index + 1 :]]


def test_sequence_numbers_and_timestamps_wrap():
    (wrapped,), (plain,) = receive(call(20, sequence=65530, timestamp=2**32 - 800)), receive(call(20))
    assert wrapped.name == "1234abcd@192.0.2.1:4000>5004"
    assert wrapped.contents == plain.contents
    assert (plain.spans, plain.counts) == ([(0, 400)], PacketCounts(20))


def test_packets_in_order_never_wait_and_a_hole_waits_for_the_reorder_delay():
    receiver, ear, sent = Receiver(RtpSettings(), {}), Ear(), call(10)

    def spans(packets, now_ms):
        return ear.hear(receiver.receive(pack(packets), now_ms * MS)).streams[0].spans

    assert spans(sent[:6], 100) == [(0, 120)]
    assert spans([sent[6]], 120) == [(0, 140)]
    assert spans([sent[8]], 160) == spans([], 220) == [(0, 140)]
    assert spans([], 221) == [(0, 140), (160, 180)]


@pytest.mark.parametrize("index", [0, 7])
def test_a_packet_within_the_reorder_delay_is_put_back(index):
    assert receive(delayed(call(20), index, 0.07))[0].contents == receive(call(20))[0].contents


def test_lost_late_and_duplicate_packets_are_told_apart():
    sent = delayed(call(300), 5, 0.2)
    sent = delayed(sent, 20, 4)
    (heard,) = receive([*sent[:10], *sent[12:], sent[15], sent[5], sent[30]._replace(seconds=5)])
    assert heard.counts == PacketCounts(received=301, lost=2, late=2, duplicate=3)
    assert heard.spans == [(0, 100), (120, 200), (240, 400), (420, 6000)]


@pytest.mark.parametrize("conceal", ["skip", "zeros", "repeat"])
@pytest.mark.parametrize("seed", range(4))
def test_random_networks_match_a_recount_however_they_are_batched(seed, conceal):
    rng = np.random.default_rng(seed)
    numbers = np.repeat(np.arange(400), rng.choice(3, 400, p=[0.2, 0.7, 0.1]))
    arrivals = numbers / 50 + rng.random(len(numbers)) * 0.15
    clean = call(400, sequence=65400)
    sent = [clean[number]._replace(seconds=seconds) for number, seconds in zip(numbers, arrivals, strict=True)]

    first = {number: arrivals[numbers == number].min() for number in numbers}
    late = {n for n in first if any(m > n and first[m] + 0.06 < first[n] for m in first)}
    lost = np.ptp(numbers) + 1 - len(first)
    (heard,) = receive(sent, at_once=1, conceal=conceal)
    assert heard.counts == PacketCounts(len(sent), lost, len(late), len(sent) - len(first))
    played = sorted(first.keys() - late)
    if conceal == "skip":
        assert np.array_equal(heard.samples, receive(clean)[0].samples.reshape(-1, 160)[played].ravel())
    else:
        assert heard.spans == [(0, 20 * (np.ptp(played) + 1))]
    for at_once in (7, 10_000):
        streams = receive(sent + call(400, ssrc=5), at_once, conceal=conceal)
        assert next(stream for stream in streams if stream.name == heard.name).contents == heard.contents


@pytest.mark.parametrize("conceal", ["zeros", "repeat"])
def test_concealment_fills_loss_but_not_silence(conceal):
    sent = call(10)
    (heard,) = receive(sent[:4] + sent[6:] + call(5, 10, 9600, 1.2), conceal=conceal)
    packets = heard.samples.reshape(-1, 160)
    assert heard.spans == [(0, 200), (1200, 1300)]
    assert (packets[4:6] == (packets[3] if conceal == "repeat" else 0)).all() and packets[3].any()


@pytest.mark.parametrize(
    ("timestamp", "seconds", "resumes_ms"),
    [
        (1600 + 80_000, 10.2, 10_200),  # hold
        (1600 + 3200, 0.2, 600),  # silence suppression, sent faster than real time
        (1600 + 2**30, 0.2, 200),  # a new timestamp base
        (1600 + 2**30, 5.2, 5200),  # after a pause
        (-50_000, 0.2, 200),
        (-50_000, 5.2, 5200),
        (1601, 0.2, 200),
    ],
)
def test_a_timestamp_jump_is_not_loss(timestamp, seconds, resumes_ms):
    (heard,) = receive(call(10) + call(10, 10, timestamp, seconds))
    assert (heard.counts, len(heard.samples)) == (PacketCounts(20), 3200)
    assert heard.ticks == 16 * (resumes_ms + 200)


def test_wild_timestamps_cannot_run_the_clock_away():
    (heard,) = receive([Sent(i / 50, rtp(i, 200_000 * i, bytes(160))) for i in range(500)])
    assert len(heard.samples) == 500 * 160 and heard.ticks < 100 * 16000


@pytest.mark.parametrize("sequence", [40_000, 10_000, 0])
def test_a_sender_that_starts_again_is_heard_again(sequence):
    (heard,) = receive(call(200) + call(50, sequence, 0, 4))
    assert heard.counts == PacketCounts(250)
    assert len(heard.samples) == 249 * 160


def test_a_long_outage_is_loss():
    sent = call(1200)
    (heard,) = receive(sent[:10] + sent[1190:])
    assert (heard.counts, heard.spans) == (PacketCounts(20, lost=1180), [(0, 200), (23_800, 24_000)])


@pytest.mark.parametrize("sequence", [500, 30_000, 60_000])
def test_one_wild_sequence_number_harms_nothing(sequence):
    (heard,) = receive([*call(50), Sent(0.51, rtp(sequence, 4000, bytes(160)))])
    assert (heard.counts, heard.spans) == (PacketCounts(51, late=1), [(0, 1000)])


def test_dtmf_and_comfort_noise_are_received_and_not_heard(caplog):
    events = [Sent(0.2 + i / 50, rtp(10 + i, 1600, b"\x01\x0a\0\xa0", 101 if i % 2 else 96)) for i in range(5)]
    noise = [Sent(0.5, rtp(15, 4000, b"\x40", 13)), Sent(2, rtp(26, 16_000, b"\x40", 19))]
    (heard,) = receive(call(10) + events + noise + call(10, 16, 8000, 1))
    assert (heard.counts, heard.spans, heard.ticks) == (PacketCounts(27), [(0, 200), (1000, 1200)], 32_000)
    assert not caplog.text


def test_extensions_csrcs_and_padding_stay_out_of_the_audio():
    extras = struct.pack(">II", 1, 2) + struct.pack(">HH", 0xBEDE, 2) + bytes(8)
    dressed = [
        Sent(i / 50, rtp(i, 160 * i, extras + bytes([i]) * 160 + b"\0\0\3", 0x80, flags=0x32)) for i in range(10)
    ]
    assert receive(dressed)[0].contents == receive(call(10))[0].contents


def test_any_packet_length():
    ends = np.cumsum([0, 1, 80, 1024, 0, 240, 7, 60_000, 160])
    sent = [Sent(i / 50, rtp(i, int(ends[i]), bytes(ends[i + 1] - ends[i]))) for i in range(8)]
    assert receive(sent)[0].spans == [(0, ends[-1] / 8)]


def test_each_sender_and_ssrc_is_a_stream_and_none_ends_another():
    senders = [{}, {"ssrc": 7}, {"port": 4002}, {"to_port": 5006}, {"host": "192.0.2.2"}, {"host": "2001:db8::1"}]
    streams = receive([packet for sender in senders for packet in call(10, **sender)])
    assert [stream.counts for stream in streams] == [PacketCounts(10)] * 6
    assert len({stream.name for stream in streams}) == 6
    assert streams[-1].name == "1234abcd@[2001:db8::1]:4000>5004"


@pytest.mark.parametrize(
    ("sender", "ends"),
    [
        ({}, [4000]),
        ({"port": 4003, "to_port": 5005}, [4002]),
        ({"port": 999, "to_port": 5005}, []),  # it could be either
        ({"host": "192.0.2.9"}, []),
    ],
)
def test_bye_ends_its_own_stream_after_the_packets_that_it_overtook(sender, ends):
    receiver = Receiver(RtpSettings(), {})
    sent = sorted([*call(10), *call(10, port=4002), Sent(0.17, bye(), **sender)])
    ear = Ear().hear(receiver.receive(pack(sent), SECOND))
    ended = [stream for stream in ear.streams if stream.counts]
    assert [(stream.name, stream.counts) for stream in ended] == [
        (f"{SSRC:08x}@192.0.2.1:{port}>5004", PacketCounts(10)) for port in ends
    ]


def test_a_bye_that_overtook_its_whole_stream_ends_it_but_not_a_later_one():
    sent = [Sent(0, bye()), Sent(0, bye(7)), *call(3), *call(3, seconds=0.5, ssrc=7)]
    ear = Ear().hear(Receiver(RtpSettings(), {}).receive(pack(sent), SECOND))
    assert [stream.counts for stream in ear.streams] == [PacketCounts(3), None]


@pytest.mark.parametrize("at_once", [1, 100])
def test_idle_streams_expire(at_once):
    streams = receive(call(10) + call(10, 10, 1600, 2.1) + call(5, 20, 3200, 4.4), at_once, idle_seconds=2)
    assert [stream.counts.received for stream in streams] == [20, 5]


def test_stun_rtcp_and_lone_datagrams_open_no_stream():
    receiver = Receiver(RtpSettings(), {})
    stray = [b"", b"\0\1\0\0\x21\x12\xa4\x42" + bytes(12), b"\x16\xfe\xfd", bye(), rtp(1, 1, bytes(160)), b"\x80\0\0"]
    assert receive([Sent(0, data) for data in stray], receiver=receiver) == []
    counters = receiver.counters()
    assert (counters["packets_not_rtp"], counters["packets_rtcp"], counters["packets_malformed"]) == (3, 1, 1)


def test_a_stream_with_heavy_loss_opens_late_and_misses_nothing():
    assert receive(call(20)[::5]) == []
    (heard,) = receive(call(100)[::5], at_once=1)
    assert (heard.counts, len(heard.runs)) == (PacketCounts(20, lost=76), 20)


def test_only_permitted_senders_are_heard(caplog):
    hosts = ["10.1.2.3", "11.0.0.1", "192.0.2.1", "192.0.2.2", "2001:db8::5", "2001:db9::5"]
    sent = [packet for host in hosts for packet in call(5, host=host)]
    streams = receive(sent, allow=("10.0.0.0/8", "192.0.2.1", "2001:db8::/32"))
    assert [stream.name[9:-10] for stream in streams] == ["10.1.2.3", "192.0.2.1", "[2001:db8::5]"]
    assert caplog.text.count("rtp.allow") == 1


def test_streams_past_the_limit_are_refused_until_there_is_room(caplog):
    receiver = Receiver(RtpSettings(max_streams=2), {})
    sent = [*call(100, ssrc=1), *call(20, ssrc=2), Sent(0.4, bye(2)), *call(90, seconds=0.2, ssrc=3)]
    first, second, third = receive(sent + call(5, seconds=1.5, ssrc=4), 1, receiver)
    assert (first.counts, second.counts) == (PacketCounts(100), PacketCounts(20))
    assert third.name.startswith("00000003") and third.counts.lost == 0
    counters = receiver.counters()
    assert counters["streams_refused"] == 2 and counters["packets_refused"] == 95 - third.counts.received
    assert caplog.text.count("rtp.max_streams") == 1


def test_thousands_of_streams_from_one_port_by_default():
    streams = receive([packet for ssrc in range(3000) for packet in call(3, ssrc=ssrc)], 1000)
    assert [stream.counts for stream in streams] == [PacketCounts(3)] * 3000


def test_by_default_there_is_room_for_4000_calls_of_a_minute_that_end_without_a_bye():
    held = round(4000 * (60 + RtpSettings().idle_seconds) / 60)
    assert len(receive([packet for ssrc in range(held) for packet in call(2, ssrc=ssrc)], 4000)) == held


def test_new_settings_keep_streams_unless_their_sender_is_forbidden():
    receiver, kept, other = Receiver(RtpSettings(max_streams=2), {}), call(20), call(20, host="192.0.2.2")
    ear = Ear().hear(receiver.receive(pack(sorted(kept[:10] + other[:10])), 200 * MS))
    receiver.configure(RtpSettings(max_streams=9000, allow=("192.0.2.1",)), {})
    streams = ear.finish(receiver.finish(pack(sorted(kept[10:] + other[10:]))))
    assert [stream.spans for stream in streams] == [[(0, 400)], [(0, 200)]]
