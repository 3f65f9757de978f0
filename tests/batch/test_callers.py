import json
import os

import numpy as np
import pytest
import soundfile
import soxr
from capture_rig import write
from rigs import streamid
from rtp_rig import stream
from service_rig import pcmu
from voice_rig import NAMES, enrol, speech, wav

from streamid.batch import callers
from streamid.batch.job import Job
from streamid.batch.neighbours import nearest, unit
from streamid.batch.similarity import Similarity
from streamid.cli import main
from streamid.config import Config
from streamid.sources.files import find_speakers, read_audio

CORI, JOHN, KRISTIN, NORMAN = NAMES


def telephone(samples):
    return soxr.resample(samples, 16000, 8000)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Cori rings three times, John answers twice, and Kristin rings once."""
    folder = tmp_path_factory.mktemp("archive")
    wav(folder / "wide.wav", speech(CORI, 0, 8))
    wav(folder / "stereo.wav", telephone(np.c_[speech(CORI, 8, 8), speech(JOHN, 0, 8)]), 8000, "ULAW")
    wav(
        folder / "[b]both\x1b.wav",
        telephone(np.r_[speech(JOHN, 8, 10), np.zeros(24000, "f4"), speech(CORI, 16, 9)]),
        8000,
    )
    wav(folder / "once.wav", telephone(speech(KRISTIN, 0, 10)), 8000)
    wav(folder / "brief.wav", speech(NORMAN, 0, 2))
    return folder


@pytest.fixture
def run(archive, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(archive)
    (tmp_path / "models").mkdir()

    def run(*arguments):
        code = main(["callers", "--models", str(tmp_path / "models"), *map(str, arguments)])
        return code, *capsys.readouterr()

    return run


def groups(output):
    found = json.loads(output)["callers"]
    return [{(each["stream"].removeprefix("./"), each["label"][-1]) for each in one["appearances"]} for one in found]


def test_voices_are_grouped_across_channels_conversations_and_rates(run):
    code, output, _ = run(".", "--json")
    assert code == 0
    assert groups(output) == [
        {("wide.wav", "1"), ("stereo.wav#1", "1"), ("[b]both\x1b.wav", "2")},
        {("stereo.wav#2", "1"), ("[b]both\x1b.wav", "1")},
        {("once.wav", "1")},
    ]
    document = json.loads(output)
    assert [(one["caller"], one["speaker"], one["recordings"]) for one in document["callers"]] == [
        (1, None, 3),
        (2, None, 2),
        (3, None, 1),
    ]
    assert [os.path.normpath(file) for file in document["too_little_speech"]] == ["brief.wav"]


def test_jobs_give_the_same_answer(run, archive, tmp_path):
    spread = streamid("callers", ".", "--json", "--jobs", 2, "--models", tmp_path / "models", cwd=archive)
    assert spread.stdout == run(".", "--json")[1]


def test_the_table_shows_repeat_callers_and_names_the_enrolled(run, tmp_path):
    enrol(tmp_path / "models", [JOHN, NORMAN])
    _, table, _ = run(".")
    assert "2: John" in table and "3 recordings" in table and "[b]both\\x1b.wav" in table and "once.wav" not in table
    assert table.endswith("2 repeat callers in 5 files; 1 other voice heard once; 1 file with too little speech.\n")


def test_one_recording_is_no_repeat_however_it_is_given(run, tmp_path):
    twice = wav(tmp_path / "twice.wav", speech(JOHN, 0, 8)[:, None] * [1, 1])
    (tmp_path / "link.wav").symlink_to(twice)
    assert run(twice, tmp_path / "link.wav", "once.wav", "./once.wav")[1].startswith("0 repeat callers in 2 files")


def test_a_bad_file_is_reported_and_the_rest_are_grouped(run, tmp_path):
    (broken := tmp_path / "broken.wav").write_text("not audio")
    code, output, errors = run("wide.wav", broken, "stereo.wav", "--json")
    assert (code, len(groups(output)[0]), json.loads(output)["errors"][0]["stream"]) == (1, 2, str(broken))
    assert "broken.wav" in errors
    assert run(broken, "brief.wav")[:2] == (
        1,
        "0 repeat callers in 1 file; 0 other voices heard once; 1 file with too little speech.\n",
    )


@pytest.mark.parametrize(("tags", "recordings"), [({}, [2]), ({"call_id": "one"}, [1, 1])])
def test_each_stream_of_a_capture_is_a_recording_unless_they_are_of_one_call(run, tmp_path, tags, recordings):
    sent = []
    for ssrc, start in (1, 0), (2, 10):
        audio = pcmu(wav(tmp_path / "call.wav", speech(JOHN, start, 10)))
        packets = stream([audio[at : at + 160] for at in range(0, len(audio), 160)], 0, 160)
        sent += [each._replace(data=each.data[:8] + ssrc.to_bytes(4) + each.data[12:]) for each in packets]
    write(tmp_path / "calls.pcap", sorted(sent, key=lambda each: each.seconds))
    (tmp_path / "config.yaml").write_text(json.dumps({"stream": {"tags": tags}}))
    found = json.loads(run(tmp_path / "calls.pcap", "--json", "--config", tmp_path / "config.yaml")[1])["callers"]
    assert [caller["recordings"] for caller in found] == recordings


def test_an_agent_on_every_call_joins_no_callers_and_few_pairs_are_scored(shared, tmp_path, monkeypatch):
    (_, files), *others = find_speakers(shared / "speech/enroll").items()
    answering, rng = telephone(read_audio(files[0])[0]), np.random.default_rng(0)
    for name, (path,) in others:
        for number, calling in enumerate(np.split(telephone(read_audio(path)[0])[: 36 * 8000], 3)):
            channels = np.c_[calling, np.roll(answering, rng.integers(len(answering)))[: len(calling)]]
            soundfile.write(tmp_path / f"{name}-{number}.wav", channels, 8000)
    job = Job.load(Config(models=str(tmp_path)), "split", voices=True)
    results = job.identifier().identify(map(str, sorted(tmp_path.glob("*.wav"))))
    voices, scored, score = [voice for result in results for voice in result.voices], [], Similarity.__call__
    monkeypatch.setattr(Similarity, "__call__", lambda *given: scored.extend(given[2]) or score(*given))

    first, *rest = callers.find_callers(voices, job.gallery.model, 0.03)
    assert first.recordings > 0.9 * 3 * len(others) and all(each.stream.endswith("#2") for each in first.appearances)
    people = [{each.stream[-1] + each.file.rpartition("-")[0] for each in one.appearances} for one in rest]
    assert sum(len(each) > 1 for each in people) <= 3
    assert sum(one.recordings == 3 for one in rest) > 0.75 * len(others)
    assert len(scored) < len(voices) ** 2 / 4


@pytest.mark.parametrize("people", [1, 2, 3000])
def test_the_neighbour_search_finds_nearly_every_match(people):
    rng = np.random.default_rng(0)
    vectors = unit(
        (rng.normal(size=(people, 1, 64)) + 0.7 * rng.normal(size=(people, 2, 64))).astype("f4").reshape(-1, 64)
    )
    found = nearest(vectors, 8)
    assert np.mean([number ^ 1 in others for number, others in enumerate(found)]) > 0.9
    assert all(number not in others and len(set(others)) == len(others) <= 8 for number, others in enumerate(found))
    assert nearest(vectors[:1], 8) == [[]]
