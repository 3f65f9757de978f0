"""The default models on real speech.

Limits on wrong names are the product's promises. Where docs/accuracy.md lists a target as missed, the limit here is
just past the measured figure, to catch a fall.
"""

import functools
import itertools
import json

import numpy as np
import pytest
import soundfile
import soxr
from rigs import streamid

from benchmarks import diarization, trials
from benchmarks.accuracy import households
from benchmarks.conditions import CONDITIONS, measure
from benchmarks.folders import Folders
from benchmarks.trials import error, percent, truth
from streamid import AudioError, Identifier
from streamid.audio import Block
from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.evaluation.hearing import Listener
from streamid.sources.files import find_files, find_speakers, read_audio
from streamid.voices.loading import Loader


@pytest.fixture(scope="module")
def make(shared):
    return functools.partial(trials.make, shared)


@pytest.fixture(scope="module")
def identifier(models48):
    return Identifier(models48)


def test_every_rule_knows_the_same_recording(identifier, make):
    ends = list(identifier.identify_files(make("test-same")))
    for rule in ("product", "vote", "combo", "fused"):
        assert percent(getattr(end.leaders, rule) != truth(end.stream) for end in ends) <= 1


@pytest.mark.parametrize(
    ("condition", "seconds", "limit"),
    [("clean", 5, 11), ("clean", 2, 18), ("room", 5, 22), ("phone", 5, 22), ("voip", 5, 20)],
)
def test_error_on_another_day(identifier, make, condition, seconds, limit):
    assert error(identifier.identify_files(make("test", condition, seconds))) <= limit


def test_names_can_be_trusted(identifier, make):
    ends = list(identifier.identify_files(make()))
    assert percent(end.speaker == truth(end.stream) for end in ends) >= 65
    assert percent(end.speaker not in (None, truth(end.stream)) for end in ends) <= 1
    near = [end for end in ends + list(identifier.identify_files(make(seconds=2))) if abs(end.confidence - 0.9) < 0.05]
    assert len(near) > 50 and error(near) <= 10


@pytest.mark.parametrize("enrolled", [1, 4, 48])
def test_strangers_are_not_named(models48, make, tmp_path, enrolled):
    ends = [end for each in households(models48, enrolled, tmp_path) for end in each.identify_files(make("strangers"))]
    assert percent(end.speaker is not None for end in ends) <= 5
    assert percent(end.state == "unknown" for end in ends) >= 80


def test_a_shared_room_does_not_name_strangers(shared, tmp_path):
    """Two people on one microphone: with either enrolled alone, the other is a stranger."""
    known, heard = trials.meeting(shared, "dev00")[2], trials.meeting(shared, "dev01")[2]
    for name, samples in known.items():
        identifier = Identifier(tmp_path / name)
        identifier.enroll(name, samples)
        assert [identifier.identify(audio).speaker for other, audio in heard.items() if other != name] == [None]


def test_packet_loss_costs_little(models48, make):
    def replayed(loss):
        options = "--fast", "--json", "--models", models48, "--loss", loss, "--burst", 3, "--seed", 1
        events = map(json.loads, streamid("replay", *make(), *options).stdout.splitlines())
        return percent(event["best"] != truth(event["stream"]) for event in events if event["event"] == "end")

    assert replayed(0.3) <= replayed(0) + 3


def test_conversations_are_followed_live(identifier, shared):
    wrong, changes, turns = [], 0, 0
    for path, spans in trials.conversations(shared):
        decisions = trials.follow(identifier, path)
        wrong += trials.misattributions(decisions, spans)
        changes += sum(before[1] != after[1] for before, after in itertools.pairwise(decisions))
        turns += len(spans)
    assert percent(wrong) <= 20
    assert changes <= 2 * turns


def test_rttm_says_who_spoke_when(models48, shared, tmp_path):
    talks = dict(trials.conversations(shared))
    result = streamid("identify", *talks, "--models", models48, "--rttm", tmp_path / "out.rttm", "--timeline")
    right = wrong = 0
    for path, spans in talks.items():
        found = trials.read_spans(tmp_path / "out.rttm", path[-6:-4])
        assert all(before.end <= after.start + 0.011 for before, after in itertools.pairwise(found))
        assert all(span.speaker.replace("_", " ") in result.stdout for span in found)
        for true, named in itertools.product(spans, found):
            share = max(min(true.end, named.end) - max(true.start, named.start), 0) / spans[-1].end / len(talks)
            right += share * (named.speaker == true.speaker)
            wrong += share * (named.speaker != true.speaker and not named.speaker.startswith("Speaker_"))
    assert right >= 0.68 and wrong <= 0.07


def test_noise_and_music_are_never_named(identifier, shared):
    hiss = np.random.default_rng(0).standard_normal(160_000) * 0.05
    sounds = [np.zeros(160_000), hiss, *(read_audio(path)[0] for path in (shared / "acoustics").glob("*.ogg"))]
    for sound in sounds:
        for samples, rate in ((sound, 16000), (soxr.resample(sound, 16000, 8000), 8000)):
            with identifier.stream(rate) as stream:
                assert {event.speaker for event in (*stream.push(samples), stream.close())} == {None}


def test_noise_and_music_cannot_be_enrolled(shared, tmp_path):
    result = streamid("enroll", "nobody", *(shared / "acoustics").glob("*.ogg"), "--models", tmp_path)
    assert result.returncode == 2 and result.stderr.count("holds no speech") == 3


def test_volume_does_not_matter(identifier, make):
    for path in make()[::40]:
        samples = read_audio(path)[0]
        usual = identifier.identify(samples)
        for gain in 1 / 128, 1 / 100:
            quiet = identifier.identify(samples * gain)
            assert (quiet.best, quiet.state) == (usual.best, usual.state)
            assert quiet.score == pytest.approx(usual.score, abs=0.06)  # the 8-bit network rounds differently


def test_a_click_does_not_deafen_a_stream(identifier, make):
    path = make("test-same")[0]
    samples = read_audio(path)[0] / 100
    samples[4000] = 1
    assert identifier.identify(samples).speaker == truth(path)


def test_telephone_audio_is_noticed_in_a_wideband_file(identifier, make, tmp_path):
    paths = make(condition="phone")[::4]
    for path in paths:
        (folder := tmp_path / truth(path)).mkdir(exist_ok=True)
        soundfile.write(folder / path[-7:], soxr.resample(read_audio(path)[0], 8000, 44100), 44100)
    assert error(identifier.identify_files(find_files(tmp_path))) <= error(identifier.identify_files(paths)) + 4


def test_a_speaker_enrolled_only_by_telephone(shared, tmp_path):
    identifier, speakers = Identifier(tmp_path), list(find_speakers(shared / "speech/enroll").items())[:4]
    for name, (path,) in speakers[1:]:
        identifier.enroll(name, path)
    caller, (path,) = speakers[0]
    narrow = soxr.resample(soxr.resample(read_audio(path)[0], 16000, 8000), 8000, 16000)
    assert any("telephone-band" in warning for warning in identifier.enroll(caller, narrow).warnings)
    for name, _ in speakers:
        assert identifier.identify(shared / "speech/test-same" / name / "same.flac").speaker == name


def test_a_scrap_of_wideband_speech_does_not_stand_for_a_voice_enrolled_by_telephone(shared, tmp_path):
    identifier, (name, (path,)) = Identifier(tmp_path), next(iter(find_speakers(shared / "speech/enroll").items()))
    samples = read_audio(path)[0]
    identifier.enroll(name, soxr.resample(soxr.resample(samples, 16000, 8000), 8000, 16000))
    added = identifier.enroll(name, samples[16000:36000], force=True)
    assert added.added == 1 and any("telephone-band" in warning for warning in added.warnings)
    assert identifier.identify(shared / "speech/test-same" / name / "same.flac").speaker == name


def test_a_voice_built_from_next_to_no_speech_is_not_like_everyone(shared, tmp_path):
    loader, strangers = Loader(Config(models=str(tmp_path))), trials.make(shared, "strangers")
    recipe, heard = loader.recipe(), [Block(0, 16000, 0, read_audio(path)[0]) for path in strangers]
    voices = {
        name: recipe.build([Block(0, 16000, 0, read_audio(path)[0][16000:26000])], [False])
        for name, (path,) in list(find_speakers(shared / "speech/enroll").items())[:4]
    }
    entries = [recipe.entry(name, name, (), "", voice) for name, voice in voices.items()]
    gallery = Gallery(recipe.model, "default", entries, lambda entry: voices[entry.id])
    scores = Listener(gallery, Config()).hear(heard).scores(gallery)
    assert percent(scores.max(axis=1) >= gallery.thresholds.threshold(4, 0.03)) <= 5


def test_enrolment_warns_of_twins_and_refuses_mixed_people(shared, tmp_path):
    identifier, enrolled = Identifier(tmp_path), find_speakers(shared / "speech/enroll")
    (ada, bob), same = list(enrolled)[:2], find_speakers(shared / "speech/test-same")
    assert identifier.enroll("ada", *enrolled[ada]).warnings == ()
    assert identifier.enroll("bob", *enrolled[bob], *same[bob]).warnings == ()
    assert any("very like ada" in warning for warning in identifier.enroll("copy", *same[ada]).warnings)
    with pytest.raises(AudioError, match="different person"):
        identifier.enroll("ada", *same[bob])
    with pytest.raises(AudioError, match="seems to hold"):
        identifier.enroll("talk", trials.conversations(shared)[0][0])
    assert len(identifier.recordings("ada")) == 1 and "talk" not in identifier.speakers


def test_voices_that_are_not_enrolled_keep_their_labels(shared, tmp_path):
    def guess(path):
        return [trials.Span(turn.start, turn.end, turn.label) for turn in Identifier(tmp_path).timeline(path)]

    wrong, speech, *_ = sum(
        diarization.count_errors(spans, guess(path)) for path, spans in trials.conversations(shared)
    )
    assert wrong <= 0.08 * speech


def test_diarization_errors_are_counted_as_nist_counts_them():
    spoken = [trials.Span(0, 10, "ada"), trials.Span(10, 20, "bob")]
    guess = [trials.Span(1, 12, "1"), trials.Span(12, 23, "2")]
    assert diarization.count_errors(spoken, guess).tolist() == [300, 2000, 75, 275, 175, 1900]


@pytest.mark.parametrize(("row", "right"), [("children", 55), ("commands", 45)])
def test_strangers_are_not_named_in_other_conditions(shared, tmp_path, row, right):
    figures = measure(Folders(shared, tmp_path, tmp_path), CONDITIONS[row])
    assert figures["Strangers"] <= 5 and figures["Wrong"] <= 2 and figures["Right"] >= right


def test_a_call_of_one_person_holds_its_state(identifier, shared):
    calls = [trials.live(identifier, read_audio(path)[0]) for path in find_files(shared / "speech/test")[::4]]
    assert np.median([trials.state_changes(call, waits=False) for call in calls]) <= 4
    assert np.median([trials.state_changes(call) for call in calls]) <= 6


def test_two_people_are_not_one(identifier, shared):
    halves = {truth(path): read_audio(path)[0][:160_000] for path in find_files(shared / "speech/test-same")[::4]}
    for pair in itertools.pairwise(halves):
        end = identifier.identify(np.concatenate([halves[name] for name in pair]))
        assert end.speaker is None and {each.speaker for each in end.heard} >= set(pair)


def test_a_background_of_ones_own(shared, tmp_path):
    for folder in sorted((shared / "speech/background").iterdir())[:60]:
        (tmp_path / "voices").mkdir(exist_ok=True)
        (tmp_path / "voices" / folder.name).symlink_to(folder)
    identifier, speakers = Identifier(tmp_path / "models"), list(find_speakers(shared / "speech/enroll").items())[:3]
    for name, (path,) in speakers:
        identifier.enroll(name, path)
    before = set((tmp_path / "models").rglob("voice-*.npz"))
    assert streamid("background", tmp_path / "voices", "--models", tmp_path / "models").returncode == 0
    for name, _ in speakers:
        assert identifier.identify(shared / "speech/test-same" / name / "same.flac").speaker == name
    assert before and not before & set((tmp_path / "models").rglob("voice-*.npz"))
    strangers = list(identifier.identify_files(trials.make(shared, "strangers")))
    assert percent(end.speaker is not None for end in strangers) <= 10

    few = streamid("background", shared / "speech/strangers", "--models", tmp_path / "models")
    assert few.returncode == 2 and "at least 50 speakers" in few.stderr
