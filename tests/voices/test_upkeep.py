"""Recordings, merging and groups."""

import pytest
from folder_rig import files_in
from voice_rig import speech, unheard

from streamid import Identifier, StreamidError
from streamid.config import Config
from streamid.voices.loading import load_gallery
from streamid.voices.store import VoiceStore


def groups(identifier):
    return {entry.name: entry.groups for entry in load_gallery(identifier.config).entries}


def test_removing_a_recording_undoes_adding_it(identifier, folder):
    before, expected = files_in(folder), identifier.identify(unheard("John"))
    identifier.enroll("John", unheard("John", 6))
    first, second = identifier.recordings("John")
    assert (first.seconds, second.seconds) == (8, 6) and identifier.identify(unheard("John")).score > expected.score
    identifier.remove_recording("John", second.id)
    assert set(files_in(folder)) < set(before)  # nothing that was derived from it is left either
    assert identifier.identify(unheard("John")) == expected and files_in(folder) == before


def test_an_unknown_or_last_recording_is_not_removed(identifier, folder):
    before, (only,) = files_in(folder), identifier.recordings("John")
    for wanted, cause in (("", f"only {only.id}"), (only.id, "too little of John's speech")):
        with pytest.raises(StreamidError, match=cause):
            identifier.remove_recording("John", wanted)
    assert files_in(folder) == before


def test_merging_is_like_enrolling_under_one_name(identifier, folder, tmp_path):
    identifier.enroll("Jack", speech("John", 0, 8), speech("John", 8, 6), groups=["work"])
    identifier.group("home", "John")
    identifier.merge("Jack", into="John")
    assert groups(identifier) == {"Cori": (), "John": ("home", "work")} and len(list(folder.rglob("*.flac"))) == 3
    direct = Identifier(tmp_path / "direct", Config())
    direct.enroll("Cori", speech("Cori", 0, 8))
    direct.enroll("John", speech("John", 0, 8), speech("John", 8, 6))
    assert identifier.identify(unheard("John")) == direct.identify(unheard("John"))


@pytest.mark.parametrize(
    ("names", "cause"), [(("John", " John"), "two different"), (("John", "Jo"), "Jo is not"), (("Jo", "John"), "Jo is")]
)
def test_a_bad_merge_changes_nothing(identifier, folder, names, cause):
    before = files_in(folder)
    with pytest.raises(StreamidError, match=cause):
        identifier.merge(*names)
    assert files_in(folder) == before


def test_groups_outlast_other_changes_and_rebuild_nothing(identifier, folder):
    models, speaker = set(folder.rglob("*.npz")), VoiceStore(folder).speaker("John").folder
    identifier.group("家", "Cori", "John")
    identifier.group("work", "John")
    identifier.group("家", "Cori", member=False)
    identifier.rename("John", "Jack")
    assert groups(identifier) == {"Cori": (), "Jack": ("work", "家")} and set(folder.rglob("*.npz")) == models
    identifier.enroll("Jack", speech("John", 8, 6), groups="choir")
    assert (
        groups(identifier)["Jack"] == ("choir", "work", "家") and VoiceStore(folder).speaker("Jack").folder == speaker
    )
    assert identifier.stream(group="work").push(unheard("Cori"))[-1].best == "Jack"


@pytest.mark.parametrize("arguments", [("home", "Cori", "Nobody"), ("", "Cori"), ("a\nb", "Cori")])
def test_a_bad_group_or_member_changes_nobody(identifier, arguments):
    with pytest.raises(StreamidError, match=r"name|not enrolled"):
        identifier.group(*arguments)
    assert groups(identifier) == {"Cori": (), "John": ()}
