# ruff: noqa: F811 (fixtures are imported)
"""Turns, labels, claims, groups and tags in `identify`, `replay` and `verify`."""

import re
import shutil

import numpy as np
import pytest
from files_rig import events, models  # noqa: F401
from voice_rig import enrol, speech, unheard, wav

from streamid.batch.rttm import read_rttm


@pytest.fixture(autouse=True)
def _files(tmp_path):
    pause = np.zeros(8000, np.float32)
    wav(
        tmp_path / "talk.wav",
        np.concatenate([unheard("Cori", 8), pause, unheard("John", 8), pause, speech("Cori", 0, 8)]),
    )
    wav(tmp_path / "john.wav", unheard("John", 8))


def label_at(turns, time):
    (label,) = (turn["label"] for turn in turns if turn["event"] == "turn" and turn["start"] <= time < turn["time"])
    return label


def test_with_nobody_enrolled_voices_get_labels_but_the_folder_must_exist(cli, tmp_path):
    for command in (["identify", "--timeline"], ["identify", "--rttm", "out"], ["replay", "--fast"]):
        result = cli(*command, "talk.wav")
        assert (result.code, "does not exist" in result.err) == (2, True)
    (tmp_path / "models").mkdir()
    assert cli("identify", "talk.wav").code == 2
    turns = events(cli("identify", "talk.wav", "--timeline", "--json", "--rttm", "out").out)
    first, second, third = (label_at(turns, time) for time in (4, 12.5, 21))
    assert first == third == "Speaker 1" and second != first
    assert [turn.label for turn in read_rttm("out")] == [turn["label"].replace(" ", "_") for turn in turns[:-1]]
    replayed = events(cli("replay", "talk.wav", "--fast", "--loss", 0).out)
    assert {"Speaker 1", second} <= {event["label"] for event in replayed if event["event"] == "turn"}
    assert not any("at" in event for event in turns + replayed)


def test_each_streams_turns_come_before_its_end_and_only_with_a_timeline(cli, models):
    arguments = "identify", "talk.wav", "john.wav", "--json", "--models", models
    printed = "".join(
        f"{event['stream'][0]}{event['event'][0]} " for event in events(cli(*arguments, "--timeline").out)
    )
    assert re.fullmatch("(tt ){3,}te (jt )+je ", printed)
    assert [event["event"] for event in events(cli(*arguments, "--rttm", "out").out)] == ["end", "end"]


def test_two_people_get_no_name_but_are_listed_with_their_talk_time(cli, models):
    assert re.fullmatch(
        r"talk.wav +undecided +\(heard: Cori, John.*\)\n", cli("identify", "talk.wav", "--models", models).out
    )
    talk = cli("identify", "talk.wav", "--timeline", "--models", models).out.partition("Talk time\n")[2]
    (cori, first), (john, second) = re.findall(r"0:([\d.]+) +\d+% +(.+)", talk)[:2]
    assert (first, second, float(cori), float(john)) == (
        "Cori",
        "John",
        pytest.approx(15, abs=2),
        pytest.approx(7.5, abs=1.5),
    )
    rejected = cli("verify", "Cori", "talk.wav", "--models", models)
    assert (rejected.code, "more than one person" in rejected.out) == (1, True)


@pytest.mark.parametrize("command", [["identify", "--timeline"], ["replay", "--fast", "--loss=0"]], ids=lambda c: c[0])
def test_claims_groups_and_tags(cli, models, tmp_path, command):
    shutil.copytree(models, tmp_path / "models")
    (tmp_path / "config.yaml").write_text("stream: {tags: {site: north, line: 1}}")

    def run(*options):
        return events(cli(*command, "john.wav", "--json", "--config", "config.yaml", *options).out)

    claimed = run("--claim", "John", "--tag", "line=a=b", "--tag", "note=")
    assert all(event["tags"] == {"site": "north", "line": "a=b", "note": ""} for event in claimed)
    assert claimed[-1]["claim"] == {"speaker": "John", "state": "accepted"}
    assert run("--claim", "Cori")[-1]["claim"]["state"] == "rejected"
    assert cli("speakers", "group", "staff", "Cori", "Norman").code == 0
    grouped = run("--group", "staff")
    assert {event.get("speaker") for event in grouped} == {None} and grouped[-1]["best"] in ("Cori", "Norman")
    assert cli(*command, "john.wav", "--claim", "Jon").code == cli(*command, "john.wav", "--group", "staf").code == 2


def test_a_stored_name_that_clashes_is_never_shown_bare(cli, tmp_path):
    enrol(tmp_path / "models", ["John"])
    (profile,) = tmp_path.rglob("speaker.json")
    profile.write_text(profile.read_text().replace('"John"', '"unknown"'))  # as release 0.1 allowed
    text = cli("identify", "john.wav", "--timeline", "--rttm", "out").out
    assert text.count("unknown (enrolled)") == text.count("unknown") >= 3
    assert "unknown_(enrolled)" in {turn.label for turn in read_rttm("out")}
    assert events(cli("identify", "john.wav", "--json").out)[0]["speaker"] == "unknown"


@pytest.mark.parametrize("command", [["identify"], ["replay", "--fast"]], ids=lambda c: c[0])
def test_a_mistyped_watch_list_is_refused(cli, models, command):
    result = cli(*command, "john.wav", "--models", models, "--watch", "frod")
    assert (result.code, result.out, "nobody is in the group frod" in result.err) == (2, "", True)
