"""Payloads: what is decoded, and what is refused."""

import ctypes
import sys

import av
import numpy as np
import pytest
from rtp_rig import call, encoded, likeness, receive, stream, tones

from streamid.config import load_config
from streamid.config.rtp import RtpSettings
from streamid.errors import StreamidError
from streamid.rtp.receiver import warm_up
from streamid.sources.sdp import payload_types


def ffmpeg_decodes(name, data):
    decoder = av.CodecContext.create(name, "r")
    decoder.sample_rate, decoder.layout = 8000, "mono"
    return np.concatenate([frame.to_ndarray()[0] for frame in decoder.decode(av.Packet(data))]) / 32768


@pytest.mark.parametrize(("payload_type", "name"), [(0, "pcm_mulaw"), (8, "pcm_alaw")])
def test_g711_tables_match_ffmpeg(payload_type, name):
    (heard,) = receive(stream([bytes(range(128)), bytes(range(128, 256))], payload_type, 128))
    assert np.array_equal(heard.samples, ffmpeg_decodes(name, bytes(range(256))))


def test_asterisks_slin16_needs_no_settings():
    pcm = np.random.default_rng(0).integers(-32768, 32768, (10, 320)).astype(">i2")
    ((rate, _, samples),) = receive(stream([row.tobytes() for row in pcm], 118, 320))[0].runs
    assert rate == 16000 and np.array_equal(samples * 32768, pcm.ravel())


@pytest.mark.parametrize("conceal", ["skip", "repeat"])
def test_stereo_l16_at_44100_keeps_time_across_gaps(conceal):
    pcm = (np.stack([tones(2, 44100), np.zeros(88200)], 1) * 32767).astype(">i2")
    sent = stream([pcm[i : i + 350].tobytes() for i in range(0, 88200, 350)], 10, 350)
    sent = [packet for i, packet in enumerate(sent) if i < 150 or i % 10]
    (heard,) = receive(sent, conceal=conceal)
    assert likeness(heard.runs[0][2][:16000], tones(1, 16000)) > 0.999
    assert heard.ticks == pytest.approx(32000, abs=16)
    assert receive(sent, 1000, conceal=conceal)[0].contents == heard.contents


@pytest.mark.parametrize(("codec", "payload_type", "step"), [("g722", 9, 160), ("opus", 107, 960)])
def test_wideband_codecs(codec, payload_type, step):
    sent = stream(encoded(codec), payload_type, step)
    (heard,) = receive(sent)
    assert [rate for rate, *_ in heard.runs] == [16000] and likeness(heard.samples, tones(1, 16000)) > 0.95
    assert receive(sent, 1000)[0].contents == heard.contents
    assert receive(sent[:20] + sent[25:])[0].spans == [(0, 400), (500, 20 * len(sent))]


def test_narrowband_opus_is_telephone_audio():
    (heard,) = receive(stream(encoded("opus", rate=8000), 107, 960))
    assert [rate for rate, *_ in heard.runs] == [8000] and likeness(heard.samples, tones(1, 8000)) > 0.9


def test_opus_silence_packets_are_a_gap_and_not_the_end():
    payloads = encoded("opus")
    payloads[10:20] = [payloads[0][:1], b""] * 5
    assert receive(stream(payloads, 107, 960))[0].spans == [(0, 200), (400, 20 * len(payloads))]


def test_g729_with_silence_frames():
    frames = np.random.default_rng(0).bytes(90)  # any 80 bits are a frame
    payloads = [frames[:20], frames[20:40], frames[40:50] + b"\1\2", b"\3\4", frames[50:70], frames[70:]]
    (heard,) = receive(stream(payloads, 18, 160))
    assert heard.spans == [(0, 50), (80, 120)]
    assert np.array_equal(heard.samples, ffmpeg_decodes("g729", frames)) and heard.samples.any()


@pytest.mark.parametrize("at_once", [1, 1000])
def test_a_stream_can_change_codec(at_once):
    parts = [("pcmu", 0, 160), ("g722", 9, 160), ("opus", 107, 960), ("l16", 118, 320), ("pcma", 8, 160)]
    sent = [p for i, (codec, *form) in enumerate(parts) for p in stream(encoded(codec)[:50], *form, first=50 * i)]
    (heard,) = receive(sent, at_once)
    assert heard.spans == [(0, 1000), (1000, 4000), (4000, 5000)]
    assert likeness(heard.runs[2][2], tones(1, 8000)) > 0.99


def test_an_unknown_type_is_reported_once_and_never_heard(caplog):
    sent = stream(encoded("l16"), 97, 320)
    streams = receive(sent + [packet._replace(port=4002) for packet in sent])
    assert [(heard.counts.received, heard.runs) for heard in streams] == [(50, [])] * 2
    assert caplog.text.count("unknown payload type 97") == 1 and "--sdp" in caplog.text
    assert receive(sent, payload_types={97: "L16/16000"})[0].spans == [(0, 1000)]


@pytest.mark.parametrize("tag_bytes", [4, 10, 16])
@pytest.mark.parametrize(
    ("payload_type", "size", "step"), [(0, 160, 160), (9, 160, 160), (18, 20, 160), (107, 60, 960)]
)
def test_srtp_is_reported_once_and_never_heard(caplog, payload_type, size, step, tag_bytes):
    rng = np.random.default_rng(tag_bytes)
    sent = stream([rng.bytes(size + tag_bytes) for _ in range(100)], payload_type, step)
    for kept in (sent, sent[::2]):
        caplog.clear()
        (heard,) = receive(kept, at_once=1)
        assert (heard.runs, heard.counts.received, caplog.text.count("SRTP")) == ([], len(kept), 1)


def test_one_odd_packet_is_not_srtp(caplog):
    sent = call(20)
    sent[10] = sent[10]._replace(data=sent[10].data + bytes(10))
    assert len(receive(sent)[0].samples) == 20 * 160 + 10 and not caplog.text


def test_an_sdp_file_as_windows_saves_it(tmp_path):
    lines = [
        "m=audio 5004 RTP/AVP 96 97 107",
        "a=rtpmap:96 OPUS/48000/2",
        "a=rtpmap:97 L16/8000",
        "a=rtpmap:107 AMR/8000",
    ]
    (tmp_path / "call.sdp").write_text("\r\n".join(lines), encoding="utf-8-sig")
    types = payload_types(RtpSettings(sdp=str(tmp_path / "call.sdp"), payload_types={97: "L16/16000"}))
    assert types == {96: "OPUS/48000/2", 97: "L16/16000", 107: "AMR/8000"}


@pytest.mark.parametrize("order", [1, -1])
def test_an_rtpmap_belongs_to_its_section(tmp_path, order):
    audio = "m=audio 5004 RTP/AVP 96\na=rtpmap:96 opus/48000/2\n"
    video = "m=video 5006 RTP/AVP 96 0\na=rtpmap:96 H264/90000\na=rtpmap:0 VP8/90000\n"
    (tmp_path / "call.sdp").write_text("".join([audio, video][::order]) + audio.replace("/2", ""))
    assert payload_types(RtpSettings(sdp=str(tmp_path / "call.sdp"))) == {96: "opus/48000/2"}


def test_the_config_settles_a_type_that_two_sections_disagree_on(tmp_path):
    (tmp_path / "call.sdp").write_text("m=audio 1\na=rtpmap:96 L16/8000\nm=audio 2\na=rtpmap:96 opus/48000")
    assert payload_types(RtpSettings(sdp=str(tmp_path / "call.sdp"), payload_types={96: "opus"})) == {96: "opus"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("hello", "m=audio"), ("m=audio 1\na=rtpmap:96 L16/8000\na=rtpmap:96 opus/48000", "both L16/8000 and opus")],
)
def test_a_bad_sdp_file(tmp_path, text, message):
    (tmp_path / "call.sdp").write_text(text)
    with pytest.raises(StreamidError, match=f"call.sdp: .*{message}"):
        payload_types(RtpSettings(sdp=str(tmp_path / "call.sdp")))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("payload_types: {96: L16}", "needs its sample rate"),
        ("payload_types: {96: speex/8000}", "the names are"),
        ("payload_types: {200: PCMU}", "127"),
        ("allow: [pbx.example]", "allow"),
        ("listen: ['::1:5004']", r"\[::1\]:5004"),
        ("listen: ['6000-5000']", "lower one first"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, line, message):
    (tmp_path / "config.yaml").write_text(f"rtp:\n  {line}\n")
    with pytest.raises(StreamidError, match=f"config.yaml: .*{message}"):
        load_config(tmp_path / "config.yaml")


def test_a_pyav_without_the_decoders_is_reported_and_spares_g711(monkeypatch, caplog):
    opus, g711 = stream(encoded("opus"), 107, 960), call(10)
    expected = receive(g711)[0].contents
    monkeypatch.delitem(sys.modules, "streamid.rtp.decoders", raising=False)
    monkeypatch.setattr(ctypes, "CDLL", lambda _, load=ctypes.CDLL: load(None))  # Python's own symbols
    (heard,) = receive(opus)
    assert len(heard.samples) == 320 * len(opus) and not heard.samples.any()
    assert caplog.text.count("this build of PyAV lacks opus_decoder_init") == 1
    warm_up()
    assert receive(g711)[0].contents == expected
