from types import SimpleNamespace

import numpy as np
import pytest

from streamid.audio import WIDE_RATE, AudioBatch, Block
from streamid.events import Turn
from streamid.service.recent import KEPT_SECONDS, MAX_STREAMS, MAX_TURN_SECONDS, MAX_TURNS, RecentTurns


@pytest.fixture
def pipeline():
    return SimpleNamespace(taps=[], session=SimpleNamespace(streams={0: "0"}))


@pytest.fixture
def recent(pipeline):
    turns = RecentTurns([pipeline])
    turns.keep(True)
    return turns


def turn(start, end, stream="0", speaker=None):
    return Turn(stream, start, end, "speaker" if speaker else "unknown", speaker, speaker, 0, speaker or "Speaker 1", 0)


def hear(pipeline, second, *events, slots=(0,), rate=WIDE_RATE, **changes):
    """One second of audio, whose samples all say which second it is."""
    blocks = [Block(slot, rate, second * WIDE_RATE, np.full(rate, second / 32768, np.float32)) for slot in slots]
    pipeline.taps[0](AudioBatch.of(blocks, **changes), list(events))


@pytest.mark.parametrize("rate", [8000, 16000])
def test_a_long_turn_keeps_its_end_without_its_gaps(pipeline, recent, rate):
    heard = [second for second in range(100) if second != 80]
    for second in heard:
        hear(pipeline, second, rate=rate)
    hear(pipeline, 100, turn(3, 98), rate=rate)
    (clip,) = recent.clips()
    assert np.array_equal(clip.pcm, np.repeat([each for each in heard if 98 - MAX_TURN_SECONDS <= each < 98], rate))


def test_nothing_from_before_it_was_turned_on_or_from_a_slots_last_stream_is_kept(pipeline, recent):
    hear(pipeline, 0)
    recent.keep(False)
    hear(pipeline, 1, turn(0, 1))
    recent.keep(True)
    hear(pipeline, 2, turn(0, 2), closed={0: None})
    assert recent.clips() == []
    pipeline.session.streams = {}
    hear(pipeline, 3, turn(2, 4, "next"), opened={0: "next"}, closed={0: None})
    assert set(recent.clips()[0].pcm) == {3}


def test_it_is_bounded_in_streams_turns_and_time(pipeline, recent, monkeypatch):
    pipeline.session.streams = streams = {slot: str(slot) for slot in range(2000)}
    hear(pipeline, 0, *(turn(0, 1, name) for name in streams.values()), slots=list(streams))
    assert len(recent.clips()) == MAX_STREAMS
    recent.mark([corrected := recent.clips()[-1]], "ada")
    hear(pipeline, 1, *[turn(0, 1, "1999")] * 2 * MAX_TURNS)
    assert len(recent.clips()) == MAX_TURNS and corrected in recent.clips()
    later = recent.clips()[0].kept_at + KEPT_SECONDS + 1
    monkeypatch.setattr("time.monotonic", lambda: later)
    pipeline.taps[0](AudioBatch(), [])
    assert recent.clips() == []


def test_a_person_who_is_renamed_and_then_removed_leaves_no_turn(pipeline, recent):
    hear(pipeline, 0, turn(0, 1, speaker="ada"), turn(0, 1), turn(0, 1, speaker="bo"))
    recent.mark([recent.clips()[1]], "ada")
    recent.rename("ada", "Ada")
    recent.forget_speaker("Ada")
    assert [clip.turn.speaker for clip in recent.clips()] == ["bo"]
