"""The Python interface, as docs/python.md describes it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soxr
from msgspec.structs import replace
from voice_rig import NAMES, speech, unheard, wav

import streamid
from streamid import AudioError, Decision, End, Failure, Identifier, StreamidError, Turn
from streamid.config import Config


@pytest.fixture(scope="module")
def identifier(tmp_path_factory):
    """It has heard the test speech too, so that no answer is marginal."""
    identifier = Identifier(tmp_path_factory.mktemp("models"), Config())
    for name in NAMES:
        identifier.enroll(name, speech(name, 10, 20))
    return identifier


def pcm(samples):
    return (samples * 32768).astype("<i2")


def test_the_documented_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wav(tmp_path / "ada.wav", speech("Cori", 10, 20))
    wav(tmp_path / "meeting.wav", np.concatenate([unheard("Cori", 8), np.zeros(24_000), speech("John", 10, 20)]))
    for name in ("call.wav", "calls/1.wav"):
        wav(tmp_path / name, unheard("Cori"))
    page, names = (Path(__file__).parents[1] / "docs/python.md").read_text(), {"chunks": np.split(unheard("Cori"), 50)}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
        assert "Ada" in capsys.readouterr().out


def test_importing_is_light_and_every_public_name_exists():
    subprocess.run([sys.executable, "-c", "import streamid, sys; assert 'numpy' not in sys.modules"], check=True)
    assert all(getattr(streamid, name) for name in streamid.__all__)


def test_every_form_of_audio_gives_the_same_answer(identifier, tmp_path):
    samples = unheard("Kristin")
    expected = identifier.identify(samples)
    assert isinstance(expected, End) and (expected.speaker, expected.time) == ("Kristin", 5)
    frozen = np.frombuffer(samples.tobytes(), np.float32)
    stereo = np.column_stack([samples, samples])
    integers = pcm(samples), pcm(samples).astype(">i2"), pcm(samples).astype(np.int32) << 16, pcm(stereo)
    for audio in (
        samples.astype(float),
        samples.tolist(),
        frozen,
        stereo,
        stereo[:, 0],
        pcm(samples).tobytes(),
        *integers,
    ):
        assert identifier.identify(audio) == expected
    file = wav(tmp_path / "k.wav", samples)
    assert identifier.identify(file) == identifier.identify(str(file)) == replace(expected, stream=str(file))


@pytest.mark.parametrize("rate", [8000, 44100.0, np.int32(48000)])
def test_any_rate(identifier, tmp_path, rate):
    samples = soxr.resample(unheard("Norman", 6), 16000, rate)
    assert identifier.identify(samples, rate).best == "Norman"
    assert Identifier(tmp_path, Config()).enroll("Norman", samples, rate=rate).added == 1


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.zeros((2, 16000)), 16000, "shaped"),
        (np.zeros((100, 0)), 16000, "shaped"),
        (np.zeros(100, np.uint8), 16000, "uint8"),
        ([1, 2, 3], 16000, "int64"),
        (None, 16000, "must be floats"),
        (b"abc", 16000, "even number"),
        (np.zeros(100), 16, "16 Hz"),
        (np.zeros(100), 44.1, "whole number"),
        ("missing.wav", 16000, "missing.wav: No such file"),
    ],
)
def test_bad_audio_is_an_error_that_names_the_cause(identifier, audio, rate, cause):
    with pytest.raises(AudioError, match=cause):
        identifier.identify(audio, rate)
    with pytest.raises(AudioError, match=cause):
        identifier.enroll("Nobody", audio, rate=rate)
    assert identifier.speakers == list(NAMES)


@pytest.mark.parametrize("audio", [b"", np.zeros(0), np.zeros(16000), np.full(16000, np.nan)])
def test_no_sound_is_silence(identifier, audio):
    end = identifier.identify(audio)
    assert (end.state, end.speaker, end.best) == ("silence", None, None)
    assert identifier.timeline(audio) == []


def test_enrolment_takes_folders_and_adds_all_or_nothing(tmp_path):
    identifier = Identifier(tmp_path / "models", Config())
    for start in (0, 5):
        wav(tmp_path / "cori" / f"{start}.wav", speech("Cori", start, 5))
    with pytest.raises(AudioError, match="silent"):
        identifier.enroll("Cori", tmp_path / "cori", np.zeros(16000))
    assert identifier.speakers == []
    assert identifier.enroll("Cori", tmp_path / "cori", speech("Cori", 10, 5)).added == 3
    with pytest.raises(AudioError, match="is a folder, not one recording"):
        identifier.identify(tmp_path / "cori")


def test_it_follows_changes_that_others_make(tmp_path):
    identifier, other = (Identifier(tmp_path, Config()) for _ in range(2))
    identifier.enroll("Cori", unheard("Cori", 8))
    assert identifier.identify(unheard("John")).best == "Cori"
    first = identifier.verify("Cori", unheard("Cori"))
    assert not identifier.verify("Cori", unheard("John")) and identifier.verify("Cori", unheard("Cori")) == first
    other.enroll("John", unheard("John", 8))
    assert identifier.verify("John", unheard("John"))
    assert identifier.identify(unheard("John")).best == "John"
    other.remove("John")
    assert identifier.identify(unheard("John")).best == "Cori"


def test_many_files(identifier, tmp_path):
    files = [wav(tmp_path / f"{name}.wav", unheard(name)) for name in NAMES]
    failure, *ends = identifier.identify_files([tmp_path / "missing.wav", *files])
    assert isinstance(failure, Failure) and [end.best for end in ends] == list(NAMES)
    assert list(identifier.identify_files(str(tmp_path))) == ends == [identifier.identify(file) for file in files]


def test_two_listings_may_be_read_in_turn(identifier, tmp_path):
    files = [wav(tmp_path / f"{name}.wav", np.tile(unheard(name), 5)) for name in NAMES] * 2
    expected = [identifier.identify(file) for file in files]
    pairs = zip(identifier.identify_files(files), identifier.identify_files(files[::-1]), strict=True)
    assert list(pairs) == list(zip(expected, expected[::-1], strict=True))


def test_verify_and_timeline(identifier):
    assert identifier.verify("John", unheard("John")) and not identifier.verify("John", unheard("Cori"))
    assert identifier.verify("John", np.zeros(32000)).reason == "no speech"
    with pytest.raises(StreamidError, match="not enrolled"):
        identifier.verify("Nobody", unheard("John"))
    turns = identifier.timeline(np.concatenate([unheard("Cori", 8), unheard("John", 8)]))
    first, *_, last = (turn for turn in turns if turn.speaker)
    assert (first.speaker, last.speaker) == ("Cori", "John") and first.end <= last.start


@pytest.mark.parametrize("rate", [16000, 48000])
def test_a_stream_answers_the_same_in_pieces_of_any_size(identifier, rate):
    data, answers = pcm(soxr.resample(unheard("John", 5.1), 16000, rate)).tobytes(), []
    for size in (len(data), 640, 1001):
        buffer, decisions = bytearray(), []
        with identifier.stream(rate, "mine") as stream:
            for start in range(0, len(data), size):
                buffer[:] = data[start : start + size]
                decisions += stream.push(buffer)
        answers.append((decisions, stream.close()))
    assert answers[0] == answers[1] == answers[2]
    assert [decision.time for decision in decisions] == [(i + 1) / 4 for i in range(20)]
    assert stream.close() == replace(identifier.identify(data, rate), stream="mine")
    with pytest.raises(StreamidError, match="mine is closed"):
        stream.push(data)


def test_a_stream_gives_each_decision_as_soon_as_it_is_due_from_a_reused_buffer(identifier):
    buffer, stream, whole = np.empty(1000, np.float32), identifier.stream(), identifier.stream().push(unheard("John"))
    for index, piece in enumerate(np.split(unheard("John"), 80)):
        buffer[:] = piece
        assert stream.push(buffer) == ([whole[index // 4]] if index % 4 == 3 else [])


def test_a_stream_gives_each_decision_as_soon_as_it_is_due_from_bytes_and_arrays_in_turn(identifier):
    samples = pcm(unheard("John"))
    stream, whole = identifier.stream(), identifier.stream().push(samples)
    for index, piece in enumerate(np.split(samples, 80)):
        decisions = stream.push(piece.tobytes() if index % 3 else piece)
        assert decisions == ([whole[index // 4]] if index % 4 == 3 else [])


def test_a_stream_keeps_its_turns_until_they_are_taken(identifier):
    with identifier.stream(tags={"room": "hall"}, claim="John") as stream:
        decisions = stream.push(np.append(unheard("John"), np.zeros(32_000)))
        (first,), again = stream.turns(), stream.turns()
        decisions += stream.push(unheard("Cori"))
    (second,) = stream.turns()
    assert {type(each) for each in decisions} == {Decision} and again == [] and isinstance(first, Turn)
    assert [(turn.speaker, turn.claim.state) for turn in (first, second)] == [
        ("John", "accepted"),
        ("Cori", "rejected"),
    ]
    assert first.tags == decisions[0].tags == {"room": "hall"} and stream.close().speaker is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"claim": "Jon"}, "Jon is not enrolled"),
        ({"group": "hme"}, "nobody is in the group"),
        ({"tags": {"a": 1}}, "tags"),
    ],
)
def test_a_mistyped_claim_group_or_tag_is_refused(identifier, options, cause):
    with pytest.raises(StreamidError, match=cause):
        identifier.stream(**options)


def test_a_stream_keeps_the_voices_that_it_was_opened_with(tmp_path):
    identifier = Identifier(tmp_path, Config())
    identifier.enroll("John", unheard("John", 8))
    stream = identifier.stream()
    identifier.remove("John")
    assert stream.push(unheard("John"))[-1].speaker == "John"
    assert identifier.stream().push(unheard("John"))[-1].label == "Speaker 1"


def test_labels_need_nobody_enrolled_but_a_folder_that_exists(tmp_path):
    talk = np.concatenate([unheard("Cori", 8), np.zeros(32_000), unheard("John", 8)])
    assert [turn.label for turn in Identifier(tmp_path, Config()).timeline(talk)] == ["Speaker 1", "Speaker 2"]
    for action in (lambda missing: missing.timeline(talk), Identifier.stream):
        with pytest.raises(StreamidError, match="does not exist"):
            action(Identifier(tmp_path / "typo", Config()))
    with pytest.raises(StreamidError, match="nobody is enrolled"):
        Identifier(tmp_path, Config()).identify(talk)


def test_settings_come_from_a_file(identifier, tmp_path):
    (file := tmp_path / "c.yaml").write_text(f"models: {identifier.config.models}\ndecision: {{interval_seconds: 1}}")
    assert len(Identifier(config=file).stream().push(unheard("John"))) == 5
    assert Identifier(tmp_path / "other", file).speakers == []
