"""Enrolment protects the gallery."""

import numpy as np
import pytest
import soxr
from folder_rig import files_in
from voice_rig import speech, unheard, wav

from streamid import AudioError, Identifier, StreamidError
from streamid.config import Config
from streamid.voices.derived import stored_recordings
from streamid.voices.store import VoiceStore


def conversation():
    return np.concatenate([speech("Kristin", 0, 12), np.zeros(24_000, np.float32), speech("Norman", 0, 12)])


def stereo_call():
    return np.column_stack([conversation() * (np.arange(408_000) // 204_000 == side) for side in range(2)])


@pytest.mark.parametrize(
    ("name", "audio", "cause"),
    [
        ("Ada", lambda: [conversation()], "seems to hold 2 people"),
        ("Ada", lambda: [stereo_call()], "seems to hold 2 people"),
        ("Ada", lambda: [speech("Kristin", 0, 15), speech("Norman", 0, 12)], "a different person"),
        ("John", lambda: [speech("Kristin", 0, 15)], "a different person"),
        ("John", lambda: [speech("Kristin", 0, 5.5)], "a different person"),
    ],
    ids=["conversation", "stereo call", "two recordings", "known name", "short clip"],
)
def test_another_persons_speech_is_refused_unless_forced(identifier, folder, name, audio, cause):
    before = files_in(folder)
    with pytest.raises(AudioError, match=f"{cause}.*nothing was stored.*--channel.*--range.*--label.*--force"):
        identifier.enroll(name, *audio())
    assert files_in(folder) == before
    assert identifier.enroll(name, *audio(), force=True).added == len(audio())


def test_a_refused_first_enrolment_creates_no_folder(tmp_path):
    with pytest.raises(AudioError, match="2 people"):
        Identifier(tmp_path / "models", Config()).enroll("Ada", conversation())
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (np.zeros(80_000), "is silent"),
        (np.random.default_rng(0).normal(0, 0.1, 160_000), "holds no speech"),
        (speech("Norman", 1, 0.1), "is too short"),
        (speech("Norman", 1, 2.5), "too short, with"),
        (np.full(80_000, np.nan), "not finite"),
    ],
    ids=range(5),
)
def test_force_does_not_store_what_is_of_no_use(identifier, folder, audio, cause):
    before = files_in(folder)
    with pytest.raises(AudioError, match=cause):
        identifier.enroll("Ada", audio, force=True)
    assert files_in(folder) == before


def test_too_much_audio_is_refused_in_any_form(identifier, tmp_path, monkeypatch):
    monkeypatch.setattr("streamid.voices.recording.MAX_SECONDS", 6)
    monkeypatch.setattr("streamid.voices.upkeep.MAX_ENROLLED_SECONDS", 10)
    for audio in (unheard("Norman", 7), wav(tmp_path / "long.wav", unheard("Norman", 7))):
        with pytest.raises(AudioError, match=r"longer than the limit of 0\.1 minutes"):
            identifier.enroll("Norman", audio)
    for name, audio in (("Norman", [unheard("Norman", 6)] * 2 + ["never read.wav"]), ("John", [unheard("John")])):
        with pytest.raises(AudioError, match=f"{name}: over the limit"):
            identifier.enroll(name, *audio)


@pytest.mark.parametrize("pick", [{"spans": [(13.5, 20), (19, 99)]}, {"label": "Speaker 2"}, {"label": "Speaker_2"}])
def test_one_person_can_be_picked_from_a_conversation(identifier, folder, pick):
    identifier.enroll("Norman", conversation(), **pick)
    (stored,) = stored_recordings(VoiceStore(folder).speaker("Norman"))
    assert 10 < stored.seconds < 12.5 and identifier.identify(speech("Norman", 0, 8)).speaker == "Norman"


@pytest.mark.parametrize(
    ("pick", "cause"),
    [
        ({"spans": [(30, 40)]}, "nothing from 30 to 40 s"),
        ({"spans": [(5, 2)]}, "nothing from 5 to 2 s"),
        ({"label": "Speaker 9"}, "it has Speaker_1, Speaker_2"),
        ({"label": ""}, "has no label"),
        ({"label": "Speaker 1", "spans": [(0, 9)]}, "either spans or a label"),
    ],
)
def test_a_bad_pick_is_an_error(identifier, pick, cause):
    with pytest.raises(StreamidError, match=cause):
        identifier.enroll("Norman", conversation(), **pick)


def test_warnings(identifier):
    assert identifier.enroll("Kristin", speech("Kristin", 0, 32)).warnings == ()
    assert "already enrolled" in identifier.enroll("Kristin", speech("Kristin", 0, 32)).warnings[0]
    twin = identifier.enroll("Kris T", speech("Kristin", 2, 32))
    assert twin.added == 1 and twin.warnings[0].endswith("streamid speakers merge 'Kris T' Kristin")
    rough = soxr.resample(speech("Norman", 0, 8), 16000, 8000).clip(-0.1, 0.1)
    warnings = identifier.enroll("Norman", rough, rate=8000).warnings
    for expected in ("is clipped", "enrol more", "is telephone-band"):
        assert any(expected in warning for warning in warnings)


def test_the_checks_see_what_others_have_enrolled_meanwhile(identifier, folder):
    identifier.enroll("John", speech("John", 8, 6))
    Identifier(folder, Config()).enroll("Ada", speech("Kristin", 0, 15))
    with pytest.raises(AudioError, match="a different person"):
        identifier.enroll("Ada", speech("Norman", 0, 15))
