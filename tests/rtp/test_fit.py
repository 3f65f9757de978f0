"""Senders whose payloads are not what their type says are read rightly, or told what does not fit."""

import numpy as np
import pytest
import soxr
from rtp_rig import Sent, encode, encoded, likeness, receive, rtp, stream, tones
from voice_rig import NAMES, unheard


def speech(rate, name="John"):
    return soxr.resample(unheard(name), 16000, rate)


def linear(rate, order=">", channels=1, frames=None):
    pcm, frames = (speech(rate)[:, None] * np.full(channels, 32000)).astype(f"{order}i2"), frames or rate // 50
    return [pcm[start : start + frames].tobytes() for start in range(0, len(pcm), frames)]


def test_g722_on_a_16_khz_clock(caplog):
    payloads = encoded("g722", 2)
    sent = stream(payloads, 9, 320)
    (heard,) = receive(sent[:50] + sent[55:])
    assert heard.spans == [(0, 1000), (1100, 2000)] and likeness(heard.runs[0][2], tones(1, 16000)) > 0.95
    assert caplog.text.count("read as G722 with a clock of 16000 Hz") == 1


@pytest.mark.parametrize(
    ("payload_type", "rate", "order", "step", "named"),
    [
        (10, 8000, ">", 160, None),
        (11, 8000, ">", 160, None),
        (11, 16000, ">", 320, None),
        (11, 8000, "<", 320, None),
        (118, 16000, "<", 320, None),
        (118, 16000, ">", 640, None),
        (118, 16000, "<", 640, None),
        (96, 48000, "<", 960, "L16/48000"),
        (96, 8000, ">", 320, "L16/8000"),
    ],
)
def test_linear_audio_as_it_is_really_sent(payload_type, rate, order, step, named):
    sent, settings = stream(linear(rate, order), payload_type, step), {"payload_types": {96: named} if named else {}}
    (heard,) = receive(sent, **settings)
    assert heard.spans == [(0, pytest.approx(5000, abs=1))]
    assert likeness(heard.samples, speech(min(rate, 16000))) > 0.99
    assert receive(sent, 1000, **settings)[0].contents == heard.contents


@pytest.mark.parametrize(("payload_type", "rate", "frames"), [(118, 8000, 160), (11, 8000, 1024), (11, 44100, 160)])
def test_arrival_times_settle_the_rate(payload_type, rate, frames):
    payloads = enumerate(linear(rate, frames=frames))
    (heard,) = receive([Sent(i * frames / rate, rtp(i, i * frames, each, payload_type)) for i, each in payloads])
    engine_rate, _, samples = heard.runs[-1]
    assert engine_rate == min(rate, 16000)
    assert likeness(samples[-20_000:], speech(engine_rate)[-20_000:]) > 0.99


@pytest.mark.parametrize(("codec", "payload_type"), [("pcma", 0), ("pcmu", 8)])
def test_g711_under_the_other_law(caplog, codec, payload_type):
    (heard,) = receive(stream(encode(codec, speech(8000), 8000), payload_type, 160))
    assert likeness(heard.samples[8000:], speech(8000)[8000:]) > 0.99 and f"read as {codec.upper()}" in caplog.text


@pytest.mark.parametrize("level", [1, 0.1, 0.01, 0.001])
def test_senders_that_follow_the_standard_are_left_alone(caplog, level):
    rng = np.random.default_rng(0)
    for samples in [*(speech(8000, name) for name in NAMES), rng.normal(0, 0.2, 8000).astype(np.float32)]:
        for codec, payload_type in (("pcmu", 0), ("pcma", 8)):
            sent = stream(encode(codec, samples * np.float32(level), 8000), payload_type, 160)
            assert receive(sent, 50)[0].contents == receive(sent, 50, payload_types={payload_type: codec})[0].contents
        for mask in (-1, -256):  # the second was once 8-bit
            pcm = ((samples * level * 32000).astype(np.int16) & mask).astype(">i2")
            sent = stream([row.tobytes() for row in pcm.reshape(-1, 320)], 118, 320)
            assert np.array_equal(receive(sent, 50)[0].samples * 32768, pcm)
    assert not caplog.text


def amr(first_byte):
    rng = np.random.default_rng(0)
    return [bytes([first_byte]) + rng.bytes(32) for _ in range(150)]


@pytest.mark.parametrize(
    ("payloads", "payload_type", "step", "message"),
    [
        (lambda: encoded("opus", 3), 101, 960, "does not fit telephone-event"),
        (lambda: encoded("opus", 3), 118, 960, "does not fit L16/16000"),
        (lambda: encoded("opus", 3), 0, 960, "does not fit PCMU"),
        (lambda: encoded("l16", 3), 101, 320, "does not fit telephone-event"),
        (lambda: encoded("l16", 3), 107, 320, "opus"),
        (lambda: amr(0xF0), 107, 320, "does not fit opus"),
        (lambda: amr(0xF1), 107, 320, "does not fit opus"),
        (lambda: amr(0xF0), 118, 320, "does not fit L16/16000"),
        (lambda: encoded("g722", 3), 118, 160, "runs at 8000 timestamp units a second"),
        (lambda: linear(48000), 118, 960, "118: L16/48000"),
    ],
)
def test_another_encoding_is_reported_with_the_setting_that_mends_it(caplog, payloads, payload_type, step, message):
    (heard,) = receive(stream(payloads(), payload_type, step))
    (report,) = (line for line in caplog.messages if "rtp.payload_types" in line)
    assert message in report and f"payload type {payload_type}" in report
    assert "does not fit" not in report or len(heard.samples) < 1600


def test_naming_the_type_mends_it(caplog):
    (heard,) = receive(stream(encoded("opus", 3), 101, 960), payload_types={101: "opus"})
    assert likeness(heard.samples, tones(3, 16000)) > 0.9 and not caplog.text


def test_video_that_shares_the_audios_type_is_not_heard(caplog):
    sent = [Sent(i / 90, rtp(i, 3000 * (i // 3), b"\x7c" + bytes(999), 96)) for i in range(200)]
    assert len(receive(sent, payload_types={96: "opus"})[0].samples) < 1600 and "does not fit opus" in caplog.text
