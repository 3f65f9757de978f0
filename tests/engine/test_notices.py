"""Events that come once: a claim's changes, and someone on a watch list."""

import itertools

import numpy as np
import pytest
from engine_rig import KINDS, Listener, gallery, stranger, talk
from voice_rig import unheard

from streamid.audio import AudioBatch
from streamid.config import Config
from streamid.config.engine import StreamInfo, WatchSettings
from streamid.errors import StreamidError
from streamid.events import ClaimChange, Watch
from streamid.session import check_info

GROUPS = {"fraud": ("John", "Norman"), "staff": ("Cori",)}
WATCHING = Config(watch=WatchSettings(("fraud",)))


def of_kind(listener, kind):
    return [event for event in listener.events if type(event) is kind]


def test_each_change_of_a_claim_has_one_event():
    samples = np.append(unheard("John", 8), stranger())
    listener = Listener(info=StreamInfo({"call_id": "7"}, "John")).play_samples(samples)
    changes, answers = of_kind(listener, ClaimChange), [event.claim for event in (*listener.decisions, listener.end)]
    assert [change.claim for change in changes] == [claim for claim, _ in itertools.groupby(answers)]
    assert [change.claim.state for change in changes[:2]] == ["undecided", "accepted"]
    assert changes[-1].claim.state == "rejected" and 8 < changes[2].time < 11
    assert all(change.tags == {"call_id": "7"} for change in changes)


def test_a_claim_that_is_set_during_a_call_starts_undecided():
    listener, samples = Listener(), unheard("John", 8)
    listener.push(samples[:96_000])
    listener.session.describe(0, StreamInfo(claim="John"))
    listener.push(samples[96_000:])
    changes = [(change.time, change.claim.state) for change in of_kind(listener, ClaimChange)]
    assert changes == [(6.0, "undecided"), (6.25, "accepted")]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_each_listed_voice_raises_one_event_whatever_the_claim_and_group(kind):
    listener = Listener(gallery(groups=GROUPS, **kind), WATCHING, StreamInfo(claim="Cori", group="staff"))
    alerts = of_kind(listener.play_samples(talk("John", "Cori", None, "John", "Norman")), Watch)
    assert [(each.speaker, each.group, each.time // 7.5) for each in alerts] == [
        ("John", "fraud", 0),
        ("Norman", "fraud", 4),
    ]
    assert all(each.claim.speaker == "Cori" for each in alerts)


def test_a_file_is_watched_too():
    listener = Listener(gallery(groups=GROUPS), WATCHING, decisions=False, turns=False)
    assert [each.speaker for each in of_kind(listener.play_samples(talk("Cori", "Norman")), Watch)] == ["Norman"]


def test_a_voice_that_joins_the_list_is_noticed_in_an_open_call():
    listener, samples = Listener(config=WATCHING), unheard("John", 8)
    listener.push(samples[:96_000])
    assert not of_kind(listener, Watch)
    listener.change(gallery(groups=GROUPS))
    listener.push(samples[96_000:])
    assert [each.speaker for each in of_kind(listener, Watch)] == ["John"]


def test_a_mistyped_list_is_refused():
    with pytest.raises(StreamidError, match="nobody is in the group frod"):
        check_info(StreamInfo(), gallery(groups=GROUPS), WatchSettings(("frod",)))


def test_a_source_adds_to_the_default_tags():
    listener = Listener(config=Config(stream=StreamInfo({"site": "north"}, "John")))
    start, change = listener.hear(AudioBatch(opened={0: "it"}, described={0: StreamInfo({"leg": "caller"})}))
    assert start.tags == {"site": "north", "leg": "caller"} and change.claim.speaker == "John"
