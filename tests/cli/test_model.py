"""Switching a folder's model, and the offer of the larger one. Calibrating itself is tested with `calibrating`."""

import hashlib
import io
import json
import os
import subprocess
import sys

import huggingface_hub
import msgspec
import onnx
import pytest
from files_rig import WITHOUT_FORK
from rigs import STREAMID, streamid, unavailable
from voice_rig import enrol, speech, unheard, wav

from streamid.voices import models
from streamid.voices.models import LARGE, SHIPPED, load_model
from streamid.voices.store import VoiceStore

SEGMENTATION = "hf:onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"


@pytest.fixture
def other(tmp_path, monkeypatch):
    """The built-in network under another digest, so that the shipped calibration can stand in for fitting one."""
    network = onnx.load(SHIPPED.embedding)
    network.doc_string = "another model"
    onnx.save(network, path := tmp_path / "other.onnx")
    wav(tmp_path / "john.wav", unheard("John", 8))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return path


@pytest.fixture(autouse=True)
def calibrated(monkeypatch):
    shipped, digests = load_model(SHIPPED).calibration, []

    def calibrate(extractor):
        digests.append(extractor.digest)
        return msgspec.structs.replace(shipped, model=extractor.digest)

    monkeypatch.setattr(models, "_calibrate", calibrate)
    return digests


@pytest.fixture
def downloads(other, monkeypatch):
    """A hub that serves `other` as the larger model."""
    asked = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *parts: asked.append("/".join(parts)) or other)
    monkeypatch.setitem(models.CHECKSUMS, LARGE, hashlib.sha256(other.read_bytes()).hexdigest())
    return asked


def test_a_switch_rebuilds_the_voices_is_calibrated_once_and_can_be_undone(cli, other, calibrated, tmp_path):
    enrol(tmp_path / "models", ["John", "Cori"], seconds=8)
    assert "built-in" in cli("model").out
    before = set(tmp_path.rglob("voice-*"))
    assert cli("model", other).code == cli("model", other, "--models", "second").code == 0
    assert len(calibrated) == 1 and len(set(tmp_path.rglob("voice-*")) - before) == 2
    other.unlink()
    assert "embedding-" in cli("model").out
    alone = cli("identify", "john.wav", "john.wav", "--json").out
    assert [(end["speaker"], end["basis"]) for end in map(json.loads, alone.splitlines())] == [
        ("John", "embedding")
    ] * 2
    for command in (STREAMID, [sys.executable, "-c", WITHOUT_FORK]):
        jobs = [*command, "identify", "john.wav", "john.wav", "--json", "--jobs=2", "--models=models"]
        assert subprocess.run(jobs, capture_output=True, text=True, timeout=600).stdout == alone
    assert cli("model", "built-in").code == 0
    assert set(tmp_path.rglob("voice-*")) == before and not list(tmp_path.glob("models/*.onnx"))


def test_a_trained_folder_goes_as_a_whole_but_a_users_background_stays(cli, other, tmp_path):
    (trained := tmp_path / "trained").mkdir()
    for source, target in zip(SHIPPED._replace(embedding=other), models.ModelFiles.inside(trained), strict=True):
        target.write_bytes(source.read_bytes())
    assert "own background and its own VAD" in cli("model", trained).err
    assert "uses the built-in model." in cli("model", "built-in").err
    VoiceStore(tmp_path / "models").configure(background=SHIPPED.background.read_bytes())
    assert cli("model", other).code == 0
    assert "uses the built-in model and its own background." in cli("model", "built-in").err


def test_large_is_downloaded_and_checked(cli, other, downloads, tmp_path):
    assert cli("model", "large").code == 0
    assert downloads == [LARGE.removeprefix("hf:")] and "CAM++" in cli("model").out
    other.write_bytes(SHIPPED.embedding.read_bytes())
    refused = cli("model", "large", "--models", "second")
    assert (refused.code, "SHA-256" in refused.err, (tmp_path / "second").exists()) == (2, True, False)


def test_a_real_download_that_is_not_an_embedder_changes_nothing(tmp_path):
    environment = os.environ | {"HF_HOME": str(tmp_path / "hub")}
    result = streamid("model", SEGMENTATION, "--models", tmp_path / "models", env=environment)
    if "could not be downloaded" in result.stderr:
        unavailable("Hugging Face cannot be reached")
    assert (result.returncode, "filterbanks" in result.stderr) == (2, True)
    assert next(tmp_path.rglob("model.onnx")).stat().st_size > 10**6 and not (tmp_path / "models").exists()


def test_enroll_switches_only_once_someone_is_enrolled(cli, other, tmp_path):
    assert cli("enroll", "John", "missing.wav", "--embedding", other).code == 2
    assert not (tmp_path / "models").exists()
    assert cli("enroll", "John", "john.wav", "--embedding", other).code == 0
    assert "embedding-" in cli("model").out


@pytest.fixture
def at_the_microphone(cli, monkeypatch):
    def enroll(name, answer, terminal=True):
        monkeypatch.setattr("streamid.terminal.recording.record_speech", lambda *_: (speech(name, 0, 8), 16000))
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: terminal)
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        result = cli("enroll", name, "--mic")
        assert result.code == 0 and name in cli("speakers").out
        return result.err

    return enroll


@pytest.mark.parametrize(("answer", "large"), [("\n", True), ("Yes\n", True), ("n\n", False), ("", False)])
def test_the_first_enrolment_at_a_terminal_offers_the_larger_model(cli, at_the_microphone, downloads, answer, large):
    assert "28 MB" in at_the_microphone("John", answer)
    assert (bool(downloads), "CAM++" in cli("model").out) == (large, large)
    assert "28 MB" not in at_the_microphone("Cori", "\n")


def test_a_script_is_never_asked(at_the_microphone, downloads):
    assert "28 MB" not in at_the_microphone("John", "y\n", terminal=False) and not downloads


def test_a_failed_download_loses_nothing(cli, at_the_microphone, monkeypatch):
    def fail(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    messages = at_the_microphone("John", "\n")
    assert "no network" in messages and "streamid model large" in messages and "built-in" in cli("model").out


def test_a_fresh_home_gains_only_our_own_files(other, tmp_path):
    (home := tmp_path / "home").mkdir()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "ORT_"))}
    for command in (("enroll", "John"), ("identify",)):
        result = streamid(
            *command, tmp_path / "john.wav", "--models", home / "streamid", env=environment | {"HOME": str(home)}
        )
        assert result.returncode == 0, result.stderr
    assert [path for path in home.rglob("*") if path.is_file() and "streamid" not in path.relative_to(home).parts] == []
