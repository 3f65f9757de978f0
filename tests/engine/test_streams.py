"""A stream's answers depend on its own audio so far, and on nothing else."""

import itertools

import numpy as np
import pytest
import soxr
from engine_rig import KINDS, Listener, gallery, named, talk
from msgspec.structs import replace
from voice_rig import NAMES, unheard

from streamid.audio import AudioBatch, Block
from streamid.config import Config
from streamid.config.engine import DecisionSettings
from streamid.events import to_json

NOTHING = np.zeros(0, np.float32)


@pytest.fixture(params=[*KINDS, "two bands"])
def voices(request):
    return gallery(**KINDS.get(request.param, {"narrow": ["Norman"]}))


def eventful(name, slot=0):
    """Speech with lost packets, a long hold, empty blocks, and a change of rate and back, and then other people."""
    wide, blocks, position = unheard(name, 7), [], 0
    lossy = [(1.3, 16000, 0), (0.02, 16000, 320), (1.2, 16000, 2), (0, 8000, 0), (0.5, 16000, 0)]
    narrow = [(1.5, 8000, 0), (0, 8000, 700), (0.9, 8000, 50_000)]
    for seconds, rate, gap in [*lossy, *narrow, (1.4, 16000, 0), (0, 16000, 9000)]:
        taken, wide = np.split(wide, [round(seconds * 16000)])
        blocks.append(Block(slot, rate, position + gap, soxr.resample(taken, 16000, rate) if seconds else NOTHING))
        position += gap + len(taken)
    others = talk(None, NAMES[NAMES.index(name) - 1], name, seconds=3, pause=0)
    return [*blocks, Block(slot, 16000, position, others)]


def split(blocks, sizes):
    for slot, rate, position, samples in blocks:
        start = 0
        for size in sizes:
            yield Block(slot, rate, position + start * 16000 // rate, samples[start : start + size])
            if (start := start + size) >= len(samples):
                break


def random_sizes(rng):
    while True:
        yield int(rng.choice([0, 1, 159, 160, 479, 480, 481, rng.integers(9000)]))


def one_each(blocks):
    return (AudioBatch.of([block]) for block in blocks)


def test_chunking_does_not_matter(voices):
    blocks, rng = eventful("John"), np.random.default_rng(0)
    whole = Listener(voices).play([AudioBatch.of(blocks)])
    assert "John" in named(whole.events) and len(whole.turns) >= 3
    assert [event.time for event in whole.decisions] == [(i + 1) / 4 for i in range(78)]
    for _ in range(3):
        pieces = list(split(blocks, random_sizes(rng)))
        assert Listener(voices).play(one_each(pieces)).events == whole.events
        assert Listener(voices).play([AudioBatch.of(pieces)]).events == whole.events
    for size in (160, 20_800, len(AudioBatch.of(blocks).samples) // 2):
        assert Listener(voices).play(AudioBatch.of(blocks).pieces(size)).events == whole.events


def test_a_sample_at_a_time(voices):
    blocks = [Block(0, 16000, 0, unheard("Cori")[8000:12_100])]
    by_sample = Listener(voices).play(one_each(split(blocks, itertools.repeat(1))))
    assert by_sample.events == Listener(voices).play(one_each(blocks)).events


def test_other_streams_do_not_matter(voices):
    """Enough of them that the arrays grow under open streams, in both bands, and in slots used before."""
    rng, crowd = np.random.default_rng(1), Listener(voices)
    waiting, playing = [f"{name} {take}" for take in range(4) for name in NAMES], {}
    while waiting or playing:
        opened, blocks = {}, []
        if waiting and len(playing) < 10 and rng.random() < 0.5:
            slot = int(rng.choice([slot for slot in range(len(playing) + 2) if slot not in playing]))
            opened[slot] = waiting.pop()
            playing[slot] = list(split(eventful(opened[slot].split()[0], slot), random_sizes(rng)))
        for slot in rng.choice(list(playing), 3 * len(playing)).tolist():
            blocks += [playing[slot].pop(0)] if playing[slot] else []
        closed = dict.fromkeys(slot for slot, left in playing.items() if not left)
        crowd.hear(AudioBatch.of(blocks, opened, closed))
        playing = {slot: left for slot, left in playing.items() if left}
    alone = {name: Listener(voices).play(one_each(eventful(name))).events for name in NAMES}
    for label, events in crowd.streams.items():
        assert [replace(event, stream="it") for event in events] == alone[label.split()[0]]


def test_a_decision_uses_nothing_later(voices):
    one, other = (
        Listener(voices).play_samples(np.append(unheard("Cori", 3), rest))
        for rest in (unheard("Cori", 2), 30 * unheard("Norman", 2))
    )
    assert one.decisions[11].time == 3 and one.decisions[:12] == other.decisions[:12]
    assert one.decisions[12:] != other.decisions[12:]


@pytest.mark.parametrize("name", NAMES)
def test_the_end_is_the_same_with_decisions_off(voices, name):
    on, turns, off = (
        Listener(voices, **wanted).play(one_each(eventful(name)))
        for wanted in ({}, {"decisions": False}, {"decisions": False, "turns": False})
    )
    assert off.events == [on.events[0], turns.end] and turns.end.leaders.fused == on.end.leaders.fused
    # In a large gallery, the paper's rules get their candidates sooner when there are decisions.
    assert on.end == (turns.end if voices.bank else replace(turns.end, leaders=on.end.leaders))
    assert [(turn.start, turn.end) for turn in turns.turns] == [(turn.start, turn.end) for turn in on.turns]


def test_turns_follow_one_another_and_labels_hold(voices):
    order = ("Cori", None, "John", None, "Cori")
    listener = Listener(voices).play_samples(talk(*order))
    assert all(one.start < one.end <= other.start for one, other in itertools.pairwise(listener.turns))
    turns = [[turn for turn in listener.turns if turn.end // 7.5 == index] for index in range(len(order))]
    assert max(map(len, turns)) <= 2
    longest = [max(each, key=lambda turn: turn.end - turn.start) for each in turns]
    assert tuple(turn.speaker for turn in longest) == order and longest[1].label == longest[3].label
    assert all(each.speaker in (None, order[int(each.time // 7.5) % len(order)]) for each in listener.decisions)
    assert listener.end.speaker is None and {each.speaker for each in listener.end.heard} == set(order)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 3e38, 1e6, 1e-44])
def test_wild_samples_spoil_nothing(voices, wild):
    samples = unheard("Kristin", 8)
    samples[8000:12_000], samples[20_000:24_000:97] = wild, wild
    last = Listener(voices).play_samples(samples).decisions[-1]
    assert last.best == last.leaders.product == "Kristin" and np.isfinite([last.score, last.confidence]).all()


def test_the_loudest_samples_keep_every_sum_finite(voices):
    noise = np.random.default_rng(0).choice(np.float32([-1e5, 0, 1e5]), 32_000) * (np.arange(32_000) % 4000 > 2000)
    listener = Listener(voices)
    listener.push(np.append(noise, unheard("Cori") * np.float32(1e5)))
    scores = [score for ranks in listener.session.standings(0).ranks.values() for _, score in ranks]
    assert scores and np.isfinite([*scores, *(event.confidence for event in listener.decisions)]).all()


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("rule", ["fused", "product", "vote", "combo"])
def test_with_nobody_enrolled_speech_is_unknown(preset, rule):
    listener = Listener(gallery((), preset), Config(decision=DecisionSettings(rule=rule)))
    listener.play(one_each(eventful("John")))
    assert {(event.speaker, event.best, event.leaders.vote) for event in listener.decisions} == {(None, None, None)}
    assert listener.end.state == "unknown" and len({turn.label for turn in listener.turns}) > 1
    assert not any(listener.session.standings(0).ranks.values())


def test_a_stream_with_no_audio_ends_in_silence(voices):
    _, end = Listener(voices).hear(AudioBatch(opened={5: "it"}, closed={5: None}))
    assert (end.time, end.state, end.best, end.confidence, end.label) == (0, "silence", None, 0, None)
    assert to_json(end).startswith(b'{"event":"end"')


def test_a_scrap_too_short_for_a_turn_has_a_best_voice_but_no_name():
    listener = Listener()
    listener.play_samples(unheard("John")[8000:11000])
    assert (listener.end.state, listener.end.speaker, listener.end.leaders.fused) == ("silence", None, "John")
    assert listener.session.counters()["embeddings"] == 1 and not listener.turns


def test_a_gap_of_years_gives_a_bounded_number_of_events():
    blocks = [Block(0, 16000, 0, unheard("John", 1)), Block(0, 16000, 16000 * 10**8, unheard("Cori"))]
    listener = Listener().play([AudioBatch.of(blocks)])
    assert len(listener.decisions) < 1000
    assert (listener.decisions[-1].time, listener.decisions[-1].best) == (10**8 + 5, "Cori")


def test_an_empty_window_names_nobody_on_another_speakers_score():
    """The window is shorter than the interval, so it can be empty while the fused rule still holds speech."""
    config = Config(decision=DecisionSettings(rule="vote", window_seconds=0.5, interval_seconds=4))
    last = unheard(NAMES[-1], 3.3)
    blocks = [
        Block(0, 16000, 0, unheard(NAMES[0], 4)),
        Block(0, 16000, 64_000, last),
        Block(0, 16000, 128_000, NOTHING),
    ]
    decision = Listener(config=config).play(one_each(blocks)).decisions[-1]
    assert decision.leaders.vote is None
    assert decision.state != "speaker" or decision.speaker == NAMES[-1]
