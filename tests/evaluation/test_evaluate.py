"""The evaluate command, on small corpora made from real speech."""

import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
from folder_rig import files_in
from rigs import streamid

from streamid import Identifier
from streamid.config import Config
from streamid.errors import StreamidError
from streamid.evaluation.corpus import read_corpus
from streamid.evaluation.outputs import REPORT, SCORES, prepare_folder
from streamid.evaluation.statistics import equal_error_rate
from streamid.voices.loading import load_gallery
from streamid.voices.models import SHIPPED, load_model

NAMES = ["007", "=1+1", "[bold]李$_$", "ada"]
QUICK = ("--train-seconds", "10", "--segment-seconds", "2")


def speech(shared, part, number, start, stop):
    path = sorted((shared / "speech" / part).glob("*/*.flac"))[number]
    return soundfile.read(path, start=int(start * 16000), stop=int(stop * 16000))[0]


def save(path, samples, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)


def evaluate(*arguments, code=0):
    result = streamid("evaluate", *arguments, "--json")
    assert result.returncode == code, result.stderr
    return json.loads(result.stdout)


def split(folder, train_seconds=None, train_files=2):
    quiet = (lambda items, description: items), (lambda message: None)
    return read_corpus(folder, load_model(SHIPPED), train_seconds, train_files, 2, *quiet)


@pytest.fixture(scope="module")
def corpus(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for number, name in enumerate(NAMES):
        save(folder / "enroll" / name / "a.flac", speech(shared, "enroll", number, 0, 20))
        save(folder / "test" / name / "b.flac", speech(shared, "test-same", number, 0, 14))
    for number in range(8):
        save(folder / "strangers" / str(number) / "c.flac", speech(shared, "strangers", number, 0, 20))
    return folder


@pytest.fixture(scope="module")
def report(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    result = streamid("evaluate", corpus, *QUICK, "--report", folder, "--scores", folder / "scores")
    assert result.returncode == 0, result.stderr
    return folder, json.loads((folder / "results.json").read_text()), result.stdout


def test_every_table_and_plot_is_made(report):
    folder, results, printed = report
    tables = (
        "errors combo_sweep list_overlap recognition packet_loss noise_bursts verification det open_set reliability"
    )
    for name in tables.split():
        with (folder / f"{name}.csv").open(encoding="utf-8-sig") as file:
            assert len(list(csv.DictReader(file))) == len(results[name]) > 0
    plots = "confusion det dip errors noise_bursts packet_loss recognition reliability votes"
    assert sorted(path.stem for path in folder.glob("*.png")) == plots.split()
    assert all(name in printed for name in NAMES)


def test_easy_speech_is_recognised_and_strangers_are_not(report):
    _, results, _ = report
    errors = {row["rule"]: row for row in results["errors"] if row["speakers"] == 4}
    assert list(errors) == ["product", "vote", "combo", "fused"]
    assert all(row["segments"] == 4 * 7 and row["error"] < 0.15 for row in errors.values())
    background = results["verification"][0]
    assert background["true_accepted"] + background["true_rejected"] == 4 * 7
    assert background["false_accepted"] + background["false_rejected"] == 4 * 8 * 10
    assert background["equal_error_rate"] < 0.2
    for row in results["open_set"]:
        assert sum(row[name] for name in ("named_right", "named_wrong", "unknown", "undecided")) == pytest.approx(
            1, 1e-3
        )
        assert row["named_right"] > 0.5 > row["strangers_named"]
        assert row["stranger_calls"] >= 8 and row["strangers_named_per_call"] < 0.5


def test_names_stay_text_in_a_spreadsheet(report):
    with (report[0] / "confusion_fused.csv").open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header[1:] == [row[0] for row in rows] == ["'007", "'=1+1", "'[bold]李$_$", "ada"]
    assert sum(int(cell) for row in rows for cell in row[1:]) == 4 * 7


def test_exported_scores_give_the_reported_frame_rate(report):
    folder, results, _ = report
    files = [np.load(path) for path in sorted(folder.glob("scores/*.npz"))]
    assert [str(file["speaker"]) for file in files] == NAMES
    right = np.concatenate([file["speakers"][file["scores"].argmax(axis=1)] == file["speaker"] for file in files])
    assert right.mean() == pytest.approx(results["recognition"][0]["rate"], abs=1e-5)
    assert all(len(file["seconds"]) == len(file["scores"]) and 13 < file["seconds"][-1] <= 14 for file in files)


def test_trial_scores_are_those_of_verify_and_give_the_reported_figures(report, corpus, tmp_path):
    folder, results, _ = report
    trials, scores = (
        [line.split() for line in (folder / "scores" / name).read_text("utf-8").splitlines()]
        for name in ("trials", "scores")
    )
    assert [line[:2] for line in trials] == [line[:2] for line in scores]
    margins, true = np.array([float(line[2]) for line in scores]), np.array([line[2] == "target" for line in trials])
    row = results["verification"][0]
    assert equal_error_rate(margins[true], margins[~true]) == pytest.approx(row["equal_error_rate"], abs=0.005)
    costs = [np.mean(margins[true] < bar) + 99 * np.mean(margins[~true] >= bar) for bar in (*margins, np.inf)]
    assert min(costs) == pytest.approx(row["min_dcf"], abs=1e-4)

    identifier = Identifier(tmp_path)
    for name in NAMES:
        identifier.enroll(name, soundfile.read(corpus / "enroll" / name / "a.flac", 10 * 16000)[0])
    claim = identifier.verify("ada", soundfile.read(corpus / "test/ada/b.flac", start=32000, stop=64000)[0])
    assert float(next(line[2] for line in scores if line[1] == "ada-00003-0001")) == pytest.approx(claim.margin)


def test_outputs_replace_only_their_own_kind(report, corpus, tmp_path):
    prepare_folder(report[0], REPORT)
    prepare_folder(report[0] / "scores", SCORES)
    for kinds, written in ((REPORT, report[0].glob("*.*")), (SCORES, report[0].glob("scores/*"))):
        for path in written:
            (mine := tmp_path / path.name).write_text("my notes\n")
            with pytest.raises(StreamidError, match="would be lost"):
                prepare_folder(tmp_path, kinds)
            mine.unlink()
    (tmp_path / "scores").write_text("my notes\n")
    for option, target in (("--scores", tmp_path), ("--report", tmp_path / "scores")):
        assert streamid("evaluate", corpus, option, target).returncode == 2
    assert (tmp_path / "scores").read_text() == "my notes\n"


def test_a_seed_repeats_a_run(corpus):
    options = "--preset", "paper", "--only", "identification,loss,verification"
    first, again, other = (evaluate(corpus, *QUICK, *options, "--seed", seed) for seed in (1, 1, 2))
    assert first == again
    assert all(first[name] != other[name] for name in ("recognition", "packet_loss", "det"))
    zeros = [row["error"] for row in first["packet_loss"] if row["conceal"] == "zeros" and row["loss"] == 0.5]
    assert min(zeros) > first["packet_loss"][0]["error"] + 0.2


def test_a_plain_folder_is_split_without_overlap(shared, tmp_path):
    lengths = {"one": [30], "uneven": [3, 20, 10], "many": [3] * 8}
    for number, (name, seconds) in enumerate(lengths.items()):
        for index, stop in enumerate(np.cumsum(seconds)):
            save(tmp_path / name / f"{index}.wav", speech(shared, "enroll", number, stop - seconds[index], stop))
    shutil.copy(tmp_path / "uneven/1.wav", tmp_path / "uneven/copy.wav")
    corpus = split(tmp_path, [5, 10])
    assert corpus.left_out == [f"{tmp_path}/uneven/copy.wav holds the same audio as {tmp_path}/uneven/1.wav"]
    drawn = {name: [each.seconds for each in own] for name, own in zip(corpus.names, corpus.training, strict=True)}
    assert drawn == {"one": [10], "uneven": [3, 7], "many": [2.5] * 4}
    uses = {str(path): np.zeros(soundfile.info(path).frames) for path in tmp_path.glob("*/?.wav")}
    for excerpts in (*corpus.training, *(take.excerpts for take in corpus.tests)):
        for excerpt in excerpts:
            uses[excerpt.path][excerpt.start : excerpt.stop] += 1
    assert all((counts == 1).all() for counts in uses.values())


def test_enrolment_audio_is_never_tested_on(corpus, tmp_path):
    shutil.copytree(corpus, tmp_path, dirs_exist_ok=True)
    save(tmp_path / "test/ada/same.wav", soundfile.read(tmp_path / "enroll/ada/a.flac")[0])
    shutil.move(tmp_path / "strangers/0", tmp_path / "strangers/ada")
    found = split(tmp_path)
    assert found.train_seconds == (20,)
    assert [take.seconds for take in found.tests] == [14] * 4
    assert len(found.strangers) == 7
    assert "holds the same audio" in found.left_out[0] and "cannot also be a stranger" in found.left_out[1]


def test_stray_files_and_short_speakers_are_named_and_passed_over(shared, corpus, tmp_path):
    shutil.copytree(corpus / "enroll", tmp_path, dirs_exist_ok=True)
    for stray in ("README.txt", "ada/notes.txt", "ada/.DS_Store", "ada/._a.flac", "docs/index.html"):
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_text("not audio")
    save(tmp_path / "brief/a.wav", speech(shared, "enroll", 9, 0, 4))
    results = evaluate(tmp_path, *QUICK, "--only", "identification,verification")
    assert results["corpus"]["speakers"] == NAMES
    assert results["corpus"]["left_out"] == ["brief has too little audio: 4.0 s, and training takes 10 s"]
    assert results["verification"][0]["impostors"] == "other speakers"

    (tmp_path / "ada/broken.wav").write_text("not audio")
    results = evaluate(tmp_path, *QUICK, "--only", "noise", code=1)
    assert "broken.wav: not audio" in results["corpus"]["left_out"][0] and results["noise_bursts"]


def test_one_speaker_needs_strangers(corpus, tmp_path):
    for part in ("enroll", "test"):
        shutil.copytree(corpus / part / "ada", tmp_path / part / "ada")
    alone = streamid("evaluate", tmp_path)
    assert alone.returncode == 2 and "only one speaker, ada" in alone.stderr
    shutil.copytree(corpus / "strangers", tmp_path / "strangers")
    result = streamid("evaluate", tmp_path, "--report", tmp_path / "report")
    assert result.returncode == 0, result.stderr
    assert all(words in result.stdout for words in ("background", "anti-speaker", "Open set"))


def test_a_useless_corpus_says_why(corpus, tmp_path):
    with pytest.raises(StreamidError, match="no usable audio"):
        split(tmp_path)
    with pytest.raises(StreamidError, match="not a folder"):
        split(tmp_path / "missing")
    with pytest.raises(StreamidError, match="every speaker has too little audio"):
        split(corpus, [100])


def test_only_calibrate_changes_the_models_folder(corpus, tmp_path):
    arguments = corpus, *QUICK, "--only", "open-set", "--models", tmp_path
    assert "nobody enrolled" in streamid("evaluate", *arguments, "--calibrate").stderr
    assert streamid("enroll", "ada", corpus / "enroll/ada", "--models", tmp_path).returncode == 0
    config = Config().with_models(tmp_path)
    files, shipped = files_in(tmp_path), load_gallery(config).thresholds
    evaluate(*arguments)
    assert files_in(tmp_path) == files
    assert "holds default models" in streamid("evaluate", *arguments, "--calibrate", "--preset", "paper").stderr
    assert "calibration needs" in streamid("evaluate", *arguments, "--calibrate").stderr
    assert files_in(tmp_path) == files

    arguments += "--segment-seconds", "1"
    before, fitted = evaluate(*arguments), evaluate(*arguments, "--calibrate")
    assert fitted["reliability"] != before["reliability"]
    assert evaluate(*arguments) == fitted
    assert load_gallery(config).thresholds != shipped

    (saved,) = tmp_path.glob("calibration-*.json")
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"scores": "of another model"}))
    stale = streamid("evaluate", *arguments, "--json")
    assert json.loads(stale.stdout) == before and "is not used" in stale.stderr
