import json
import time
import tracemalloc

import msgspec
import numpy as np
import pytest
import soundfile
from rigs import streamid
from rtp_rig import drain, likeness, tones

from streamid.audio import BlockMaker, PacketCounts
from streamid.config import Config
from streamid.errors import StreamidError
from streamid.rtp.network import loss_pattern
from streamid.sources.replay import ReplaySource

ROUGH = {"loss": 0.3, "burst": 3, "jitter_seconds": 0.1, "reorder": 0.1, "duplicate": 0.1}


def config(conceal="skip", **replay):
    return msgspec.convert({"replay": replay, "rtp": {"conceal": conceal}}, Config)


def replay(*paths, fast=True, **settings):
    return drain(ReplaySource(paths, config(**settings), fast=fast))


@pytest.fixture
def wav(tmp_path):
    def write(seconds, rate=16000):
        soundfile.write(tmp_path / f"{seconds}.wav", tones(seconds, rate), rate)
        return str(tmp_path / f"{seconds}.wav")

    return write


@pytest.mark.parametrize(("loss", "burst", "run"), [(0.2, 1, 1.25), (0.3, 3, 3), (0.05, 10, 10), (0.9, 2, 10)])
def test_loss_has_the_stated_share_and_run_length(loss, burst, run):
    lost = loss_pattern(400_000, loss, burst, np.random.default_rng(0))
    assert lost.mean() == pytest.approx(loss, rel=0.06)
    assert lost.sum() / (lost[1:] & ~lost[:-1]).sum() == pytest.approx(run, rel=0.06)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_without_loss_a_file_arrives_bit_for_bit(wav, rate):
    path = wav(20.005, rate)
    (heard,) = replay(path, loss=0, burst=3)
    assert (heard.name, heard.counts, heard.runs[0][:2]) == (path, PacketCounts(1001), (rate, 0))
    assert np.array_equal(heard.samples, soundfile.read(path, dtype="float32")[0])


@pytest.mark.parametrize(("codec", "rate"), [("pcmu", 8000), ("pcma", 8000), ("g722", 16000), ("opus", 16000)])
@pytest.mark.parametrize("packet_ms", [20, 60])
def test_codecs(wav, codec, rate, packet_ms):
    (heard,) = replay(wav(2, 48000), loss=0, codec=codec, packet_ms=packet_ms)
    assert [run[0] for run in heard.runs] == [rate] and likeness(heard.samples, tones(2, rate)) > 0.95


def test_the_default_loses_some_and_the_seed_says_which(wav):
    first, again, other = (replay(wav(20), seed=seed)[0] for seed in (1, 1, 2))
    assert first.contents == again.contents != other.contents
    assert 25 < first.counts.lost < 75 and first.counts.received + first.counts.lost == 1000


def test_a_stream_keeps_the_files_clock_when_both_ends_are_lost(wav, tmp_path):
    (tmp_path / "trace").write_text("# lost, lost, then six arrive\r\n1,1\r\n000 000\r\n1\r\n1\r\n", "utf-8-sig")
    (heard,) = replay(wav(0.4), trace=str(tmp_path / "trace"))
    assert (heard.spans, heard.ticks, heard.counts) == ([(40, 160), (240, 360)], 6400, PacketCounts(12, lost=8))
    assert replay(wav(0.4), trace=str(tmp_path / "trace"), conceal="zeros")[0].spans == [(0, 400)]


def test_an_outage_longer_than_the_sequence_numbers(wav, tmp_path):
    (tmp_path / "trace").write_text("0" * 100 + "1" * 40_000 + "0" * 900)
    (heard,) = replay(wav(410, 8000), trace=str(tmp_path / "trace"), packet_ms=10)
    assert heard.counts == PacketCounts(1000, lost=40_000)
    assert heard.spans == [(0, 1000), (401_010, 410_000)]  # it takes a second packet to believe such a jump


def test_total_loss_still_ends(wav):
    (heard,) = replay(wav(1), loss=1)
    assert (heard.runs, heard.ticks, heard.counts) == ([], 16000, PacketCounts(lost=50))


@pytest.mark.parametrize(("text", "message"), [("0 1\n0 2\n", "line 2"), ("# nothing\n", "empty")])
def test_a_bad_trace(tmp_path, text, message):
    (tmp_path / "trace").write_text(text)
    with pytest.raises(StreamidError, match=message):
        replay(trace=str(tmp_path / "trace"))


@pytest.mark.parametrize("codec", ["l16", "pcmu", "g722"])
def test_a_file_does_not_depend_on_the_others(wav, codec):
    path, others = wav(20), [wav(1 + i / 10) for i in range(20)]
    (alone,) = replay(path, codec=codec, **ROUGH)
    assert alone.counts.late and alone.counts.duplicate
    assert replay(*others, path, codec=codec, **ROUGH)[-1].contents == alone.contents


def test_real_time_is_paced_and_agrees_with_fast_and_with_an_array(wav):
    path, began = wav(2.5), time.monotonic()
    (paced,) = replay(path, fast=False, **ROUGH)
    assert time.monotonic() - began >= 2.5
    samples, rate = soundfile.read(path, dtype="float32")
    source = ReplaySource([[BlockMaker(0, rate).push(samples, last=True)]], config(**ROUGH), fast=True, names=["array"])
    assert paced.contents == replay(path, **ROUGH)[0].contents == drain(source)[0].contents


def test_hundreds_of_files_take_no_more_memory_than_tens(wav):
    def peak(count):
        source, ended = ReplaySource([path] * count, config(), fast=True), 0
        tracemalloc.start()
        while not source.finished:
            ended += len(source.read().closed)
        assert ended == count
        return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    path = wav(10)
    assert peak(40) * 1.2 > peak(400)


def test_the_command_names_speakers_and_goes_on_past_a_bad_file(shared, models48, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    good = [str(shared / f"speech/test-same/{name}/same.flac") for name in ("116", "1255")]
    flags = ["--loss", 0.3, "--burst", 3, "--fast", "--models", models48]
    result = streamid("replay", good[0], tmp_path / "bad.wav", good[1], tmp_path / "missing.wav", *flags)
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 1 and "30% packet loss in bursts of 3" in result.stderr
    assert [event["stream"] for event in events if event["event"] == "error"] == [
        str(tmp_path / name) for name in ("bad.wav", "missing.wav")
    ]
    ends = [(event["stream"], event["best"], event["time"]) for event in events if event["event"] == "end"]
    assert sorted(ends) == [(good[0], "116", 15), (good[1], "1255", 15)]
