import json
import os

from rigs import streamid

from streamid.cli.demo import AUDIO


def test_the_demo_is_right_for_half_of_each_turn_and_never_wrong_and_touches_nothing(tmp_path):
    (tmp_path / "temporary").mkdir()
    environment = {**os.environ, "TMPDIR": str(tmp_path / "temporary")}
    result = streamid("demo", "--fast", "--json", "--models", tmp_path / "mine", env=environment)
    assert result.returncode == 0, result.stderr
    assert "synthetic" in result.stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["temporary"]

    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert events[-1]["event"] == "end" and events[-1]["packets"]["lost"] > 50
    decisions = [event for event in events if event["event"] == "decision"]
    enrolled = {file.stem for file in (AUDIO / "voices").iterdir()}
    for turn in json.loads((AUDIO / "turns.json").read_text()):
        during = (event for event in decisions if turn["start"] < event["time"] <= turn["end"])
        said = [event["speaker"] or event["state"] for event in during]
        expected = turn["voice"] if turn["voice"] in enrolled else "unknown"
        assert said.count(expected) >= len(said) / 2, (turn, said)
        assert not set(said[4:]) & (enrolled - {expected}), (turn, said)  # a change takes a moment to notice


def test_the_demo_is_small():
    assert sum(path.stat().st_size for path in AUDIO.rglob("*")) < 1_000_000


def test_the_demo_reads_no_settings_file(cli, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("embedding: {model: missing.onnx}")
    monkeypatch.setattr("streamid.config.default_config_file", lambda: tmp_path / "config.yaml")
    result = cli("demo", "--fast", "--json")
    assert result.code == 0, result.err
