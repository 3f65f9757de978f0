"""`streamid background`, with less simulated audio than it would use."""

import shutil
import subprocess
import sys

import pytest
import soxr
from model_rig import calibrate_quickly, write_speakers
from voice_rig import enrol, speech, unheard, wav

from streamid import Identifier
from streamid.cli import main
from streamid.config import Config
from streamid.training import background
from streamid.voices.models import SHIPPED
from streamid.voices.store import VoiceStore


def run(*arguments):
    return main(["background", *map(str, arguments)])


def test_it_needs_no_pytorch():
    check = "import sys, streamid.cli.background, streamid.training.background; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_folder_gets_its_own_calibrated_background(tmp_path, monkeypatch):
    fitted = calibrate_quickly(monkeypatch, tmp_path / "cache")
    monkeypatch.setattr("streamid.training.ubm.UBM_CLIPS", 30)
    monkeypatch.setattr("streamid.training.ubm.VOICES_PER_CORPUS", 50)
    speakers, folder, output = write_speakers(tmp_path / "people", seconds=6), tmp_path / "voices", tmp_path / "out"
    before = enrol(folder, ("Cori", "John"), 8).identify(unheard("John"))
    output.mkdir()
    shutil.copy(SHIPPED.background, output)  # an earlier one
    assert run(speakers, "--models", folder, "--output", output) == 0 and not VoiceStore(folder).settings().background
    assert run(speakers, "--models", folder) == 0
    own = folder / VoiceStore(folder).settings().background
    assert own.read_bytes() == (output / "ubm.npz").read_bytes() != SHIPPED.background.read_bytes()
    shutil.rmtree(tmp_path / "cache")
    after = Identifier(folder, Config()).identify(unheard("John"))
    assert after.best == "John" and (after.score, after.confidence) != (before.score, before.confidence)
    assert main(["model", str(output), "--models", str(tmp_path / "other")]) == 0 and len(fitted) == 1


def test_it_takes_20_seconds_each_of_so_many_speakers(tmp_path, monkeypatch, caplog):
    wav(tmp_path / "a/1.wav", speech("Cori", 0, 30))
    wav(tmp_path / "b/1.wav", speech("John", 0, 5))
    wav(tmp_path / "c/2.wav", soxr.resample(speech("John", 0, 8), 16000, 8000), 8000)
    (tmp_path / "c/1.wav").write_text("damaged")
    for name in ("d/1.wav", "d/2.wav", "e/1.wav", "e/2.wav"):
        wav(tmp_path / name, speech("Norman", 0, 3))
    monkeypatch.setattr(background, "MAX_SPEAKERS", 3)
    talkers = background.read_talkers(tmp_path)
    assert [(len(each.speech) / 16000, each.wideband) for each in talkers] == [(20, True), (8, False), (6, True)]
    assert "c/1.wav" in caplog.text


def test_too_few_speakers_change_nothing(tmp_path, capsys):
    assert run(write_speakers(tmp_path / "people", count=3), "--models", tmp_path / "voices") == 2
    assert "at least 50 speakers, each with 6 s of audio at 16 kHz or more; found 3" in capsys.readouterr().err
    assert not (tmp_path / "voices").exists()


@pytest.mark.parametrize("name", ["ubm.npz", "calibration.json", "embedder.onnx", "vad.npz"])
@pytest.mark.parametrize("content", [b'{"mine": 1}', b"PK\x05\x06" + bytes(18)], ids=["json", "zip"])
def test_the_output_replaces_only_its_own_kind_of_file(tmp_path, capsys, name, content):
    (tmp_path / name).write_bytes(content)
    assert run(tmp_path, "--output", tmp_path, "--models", tmp_path / "voices") == 2
    assert f"{name} holds something else" in capsys.readouterr().err and (tmp_path / name).read_bytes() == content
