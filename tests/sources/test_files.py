"""Recordings as people really have them, made by ffmpeg."""

import json
import os
import shutil
import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
from rigs import convert, streamid
from rtp_rig import likeness
from voice_rig import enrol, unheard, wav

from streamid import AudioError
from streamid.sources.files import find_files, read_audio, read_blocks, read_channels

PICTURE = "-f lavfi -i color=size=32x32:duration=1"


@pytest.fixture(scope="module")
def identifier(tmp_path_factory):
    return enrol(tmp_path_factory.mktemp("models"))


def identify(identifier, *arguments):
    result = streamid("identify", "--json", "--models", identifier.config.models, *arguments)
    assert "Traceback" not in result.stderr
    return result.returncode, [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("memo.m4a", "-ar 44100"),
        ("a.aac", ""),
        ("a.mp3", "-ar 44100 -ac 2"),
        ("a.webm", "-c:a libopus"),
        ("a.ogg", "-c:a libvorbis"),
        ("a.opus", "-ac 2"),
        ("a.flac", "-ar 96000 -sample_fmt s32"),
        ("a.aiff", "-ar 22050"),
        ("stereo.wav", "-ar 48000 -ac 2"),
        ("surround.m4a", "-ac 8"),
        ("cover.mp3", ""),  # the test makes its picture, and its options
        ("film.mkv", f"{PICTURE} -map 1 -map 0 -c:v mpeg4 -c:a flac"),
        ("mp3 in disguise: 100%d?.wav", "-f mp3"),
        *((f"{kind}.wav", f"-c:a pcm_{kind}") for kind in ("u8", "s24le", "s32le", "s64le", "f32le", "f64le")),
    ],
)
def test_any_ordinary_recording_is_the_same_speech(identifier, john, name, options):
    if name.startswith("cover"):
        options = f"-i {convert(john, 'cover.png', PICTURE + ' -frames:v 1')} -map 0 -map 1 -c:v copy"
    samples, rate = read_audio(file := convert(john, name, options))
    assert rate == 16000 and len(samples) / rate == pytest.approx(5, abs=0.15)
    assert likeness(samples, unheard("John"), 1200) > 0.95
    if "-ac" not in options:  # ffmpeg turns a channel down as it spreads it
        assert samples.std() == pytest.approx(unheard("John").std(), rel=0.1)
    assert identifier.identify(file).best == "John"


@pytest.mark.parametrize("options", ["-ar 8000 -c:a pcm_mulaw", "-ar 8000 -c:a pcm_alaw", "-ar 11025"])
def test_narrow_recordings_are_read_at_the_telephone_rate(identifier, john, options):
    samples, rate = read_audio(file := convert(john, "call.wav", options))
    assert rate == 8000 and abs(len(samples) - 40_000) < 10
    assert identifier.identify(file).best == "John"


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (2**31 - 1, 2**31 - 37)])
def test_an_unfinished_header(john, riff, data):
    content = john.read_bytes()
    john.write_bytes(content[:4] + struct.pack("<I", riff) + content[8:40] + struct.pack("<I", data) + content[44:])
    np.testing.assert_array_equal(read_audio(john)[0], unheard("John"))


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.webm", "a.m4a"])
def test_a_file_cut_short_gives_what_it_holds(john, name):
    file = convert(john, name, "-movflags +faststart" if name == "a.m4a" else "")
    os.truncate(file, file.stat().st_size * 7 // 10 | 1)
    samples, rate = read_audio(file)
    assert 1.9 < len(samples) / rate < 4 and likeness(samples, unheard("John")) > 0.95


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.webm", "a.m4a"])
def test_damage_gives_audio_or_an_error_that_names_the_file(john, name):
    file, rng = convert(john, name, "-t 1"), np.random.default_rng(0)
    content = np.fromfile(file, np.uint8)
    for _ in range(60):
        damaged = content.copy()
        damaged[rng.integers(rng.choice([100, len(content)]), size=4)] = rng.integers(256, size=4)
        damaged.tofile(file)
        try:
            assert list(read_blocks(file))
        except AudioError as error:
            assert str(error).startswith(f"{file}: ")


def test_joined_files_may_change_rate_and_channels(john):
    parts = [convert(john, f"{i}.mp2", options) for i, options in enumerate(["-ar 48000 -ac 2", "-ar 22050"])]
    parts[0].write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(read_audio(parts[0])[0]) / 16000 == pytest.approx(10, abs=0.2)
    with pytest.raises(AudioError, match="number of channels changes"):
        list(read_channels(parts[0], "split"))


def test_each_bad_input_is_reported_and_the_rest_go_on(identifier, john, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.mp3").write_text("not audio\n" * 500)
    (tmp_path / "folder").mkdir()
    unfinished = convert(john, "unfinished.m4a")
    os.truncate(unfinished, unfinished.stat().st_size // 2)
    causes = {
        tmp_path / "missing.wav": "No such file",
        tmp_path / "empty.wav": "not audio",
        tmp_path / "notes.mp3": "not audio",
        tmp_path / "folder": "no audio files",
        unfinished: "damaged",
        wav(tmp_path / "header.wav", []): "holds no audio",
        wav(tmp_path / "slow.wav", unheard("John"), 2000): "2000 Hz",
        convert(john, "silent film.mp4", f"{PICTURE} -map 1 -c:v mpeg4"): "no audio track",
    }
    paths = [path for bad in causes for path in (bad, john)]
    code, events = identify(identifier, *paths)
    assert code == 1 and [event["stream"] for event in events] == list(map(str, paths))
    for failure, end, cause in zip(events[::2], events[1::2], causes.values(), strict=True):
        assert failure["event"] == "error" and cause in failure["message"]
        assert end == events[1] and end["best"] == "John"


def test_a_name_that_is_not_utf8(identifier, john, tmp_path):
    shutil.copy(john, tmp_path / os.fsdecode(b"caf\xe9.wav"))
    (tmp_path / os.fsdecode(b"vid\xe9.wav")).touch()
    code, events = identify(identifier, tmp_path, "--rttm", tmp_path / "turns.rttm")
    assert code == 1 and [event.get("best") for event in events] == ["John", "John", None]


def test_channels_are_mixed_picked_or_split(identifier, tmp_path):
    file = wav(tmp_path / "call.wav", both := np.column_stack([unheard("Cori"), unheard("Norman")]))
    np.testing.assert_array_equal(read_audio(file)[0], both.mean(axis=1))
    _, split = identify(identifier, file, "--channels", "split")
    assert [(event["stream"], event["best"]) for event in split] == [(f"{file}#1", "Cori"), (f"{file}#2", "Norman")]
    assert identify(identifier, file, "--channels", "2") == (0, [{**split[1], "stream": str(file)}])
    for channel in (0, 3):
        with pytest.raises(AudioError, match=f"no channel {channel}, only 2"):
            list(read_channels(file, channel))


def test_a_long_file_takes_no_more_memory_than_a_short_one(identifier, tmp_path):
    peaks, piece = [], unheard("John")
    identifier.identify(piece)
    for minutes in (2, 20):
        with soundfile.SoundFile(tmp_path / "long.wav", "w", 16000, 1) as file:
            for _ in range(12 * minutes):
                file.write(piece)
        tracemalloc.start()
        try:
            assert identifier.identify(tmp_path / "long.wav").time == 60 * minutes
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_folders_give_their_audio_files_once(tmp_path):
    for name in ("b/2.WAV", "b/._2.wav", "a.mp3", "notes.txt", ".trash/3.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert find_files(tmp_path) == [f"{tmp_path}/a.mp3", f"{tmp_path}/b/2.WAV"]
    assert find_files(tmp_path / "unlistable") == [f"{tmp_path}/unlistable"]
