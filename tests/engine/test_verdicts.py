"""Who may be named: groups, claims, bands, and a CPU budget that runs out."""

import numpy as np
import pytest
import soxr
from engine_rig import KINDS, Listener, gallery, named, stranger, talk
from voice_rig import NAMES, unheard

from streamid.audio import AudioBatch, Block
from streamid.config.engine import NO_INFO, StreamInfo
from streamid.events import to_json

kinds = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
GROUPS = {"home": ("Cori", "John"), "work": ("John", "Kristin", "Norman")}


def mentioned(events):
    return {name for name in (*NAMES, "extra") for event in events if name.encode() in to_json(event)}


@kinds
def test_a_group_limits_who_is_named_in_its_own_streams(kind):
    listener, samples = Listener(gallery(groups=GROUPS, **kind)), talk(*NAMES)
    groups = dict(enumerate([*GROUPS, "empty", None]))
    batch = AudioBatch.of([Block(slot, 16000, 0, samples) for slot in groups], closed=dict.fromkeys(groups))
    infos = {slot: StreamInfo(group=group) for slot, group in groups.items()}
    listener.hear(AudioBatch(opened={slot: str(group) for slot, group in groups.items()}, described=infos))
    listener.hear(batch)
    for group, members in (GROUPS | {"empty": ()}).items():
        assert named(listener.streams[group]) == mentioned(listener.streams[group]) == set(members)
    assert named(listener.streams["None"]) == set(NAMES)


@kinds
@pytest.mark.parametrize("seconds", [4.1, 6.6])
def test_a_group_can_be_set_and_lifted_during_a_call(kind, seconds):
    listener, samples = Listener(gallery(groups=GROUPS, **kind)), talk("Norman")
    assert named(listener.push(samples[: round(seconds * 16000)])) == {"Norman"}
    listener.session.describe(0, StreamInfo(group="home"))
    assert "Norman" not in mentioned(listener.push(samples[round(seconds * 16000) :]) + listener.push(samples[:48_000]))
    listener.session.describe(0, NO_INFO)
    assert named(listener.push(samples[48_000:])) == {"Norman"}


@kinds
@pytest.mark.parametrize(("voice", "answer"), [("John", "accepted"), ("Cori", "rejected"), (None, "rejected")])
def test_a_claim_is_answered_once_there_is_evidence(kind, voice, answer):
    info = StreamInfo({"room": "hall"}, "John")
    listener = Listener(gallery(**kind), info=info).play_samples(talk(voice, pause=0))
    states = [decision.claim.state for decision in listener.decisions]
    assert states[0] == "undecided" and set(states) == {"undecided", answer}
    assert states[-1] == listener.end.claim.state == listener.turns[-1].claim.state == answer
    assert all(event.tags == info.tags for event in listener.events) and listener.end.speaker == voice


def test_an_accepted_claim_does_not_pass_to_the_next_voice():
    listener = Listener(info=StreamInfo(claim="John")).play_samples(talk("John", None))
    assert listener.decisions[22].claim.state == "accepted" and listener.end.claim.state == "rejected"
    assert "accepted" not in {each.claim.state for each in listener.decisions if each.time > 9}
    assert [turn.claim.state for turn in listener.turns] == ["accepted", "rejected"]


def test_an_accepted_claim_lasts_through_the_callers_pauses():
    listener = Listener(info=StreamInfo(claim="John")).play_samples(talk("John", "John", "John", seconds=4))
    states = [decision.claim.state for decision in listener.decisions]
    assert set(states[states.index("accepted") :]) == {"accepted"}


def test_a_claim_can_change_during_a_call():
    listener, samples = Listener(info=StreamInfo(claim="John")), unheard("John", 8)
    assert listener.push(samples[:96_000])[-1].claim.state == "accepted"
    listener.session.describe(0, StreamInfo(claim="Cori"))
    assert {event.claim.state for event in listener.push(samples[96_000:])[1:] + listener.close()} == {"rejected"}


def test_a_name_does_not_linger_into_a_guests_turn():
    listener = Listener().play_samples(np.append(unheard("John", 8), stranger()))
    assert listener.decisions[30].speaker == "John"
    assert not named(each for each in listener.decisions if each.time > 9.5)


def test_a_telephone_only_voice_leaves_the_others_wideband_scores_alone():
    scores = []
    for narrow in ((), ("Norman",)):
        voices = gallery(narrow=narrow)
        (listener := Listener(voices)).push(unheard("John"))
        standings, evidence = listener.session.standings(0), listener.session.engine.close([0])[1][0].people[0].evidence
        fused = voices.score(voices.probes(evidence.pooled, evidence.band), np.arange(3), with_peers=False)
        scores.append([*fused, *(dict(standings.ranks["product"])[name] for name in NAMES[:3])])
        assert standings.band == "wide"
    np.testing.assert_allclose(*scores, rtol=1e-5)


@kinds
@pytest.mark.parametrize("rate", [16000, 8000])
@pytest.mark.parametrize("name", ["John", "Norman"])
def test_voices_of_either_band_are_named_in_either(kind, rate, name):
    samples = soxr.resample(unheard(name, 8), 16000, rate)
    listener = Listener(gallery(narrow=["Norman"], **kind)).play_samples(samples, rate)
    assert named(listener.events) == {listener.end.speaker} == {name}
    if (kind, rate, name) != (KINDS["large"], 16000, "Norman"):  # a stream's candidates are scored in its own band
        assert listener.decisions[-1].leaders.product == name


class Lottery:
    """A budget that can pay only some of the time."""

    spent_seconds = 0.0

    def __init__(self, chance, seed):
        self._chance, self._rng = chance, np.random.default_rng(seed)

    def spare(self):
        return self._rng.random() if self._rng.random() < self._chance else -10.0

    def start(self):
        pass

    stop = start


def starved(monkeypatch, voices, samples, chance, seed=0):
    monkeypatch.setattr("streamid.session.CpuBudget", lambda _: Lottery(chance, seed))
    return Listener(voices, budgeted=True).play(AudioBatch.of([Block(0, 16000, 0, samples)]).pieces(4000))


@kinds
def test_with_no_budget_speech_is_undecided(monkeypatch, kind):
    listener = starved(monkeypatch, gallery(**kind), talk("John", None, "Cori"), chance=0)
    assert {event.state for event in listener.decisions + listener.turns} == {"undecided", "silence"}
    assert listener.session.counters()["embedding_fallbacks"] > 0


@kinds
@pytest.mark.parametrize(("chance", "seed"), [(0.1, 0), (0.1, 1), (0.3, 2), (0.6, 3)])
def test_a_starved_budget_never_gives_a_wrong_name(monkeypatch, kind, chance, seed):
    order = ("John", None, "Cori", "John", "Norman", None)
    listener = starved(monkeypatch, gallery(**kind), talk(*order), chance, seed)
    assert named(listener.events)
    for event in listener.decisions + listener.turns:
        assert event.speaker in (None, order[int((event.time - 0.01) // 7.5)])
