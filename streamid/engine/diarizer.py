"""Serves the tracker's stops: embeds a turn's speech, gives it to a cluster, and asks the judge who that is.

A commit takes a segment from the ring for good. A look only peeks at what is there, to answer sooner. So the clusters,
and a stream's end, are the same whether or not anyone asked for decisions along the way.
"""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamid.config.engine import NO_INFO, StreamInfo
from streamid.dsp.presets import TELEPHONE, WIDE
from streamid.engine.clusters import Cluster, Clusters, add_prints
from streamid.engine.gallery import Prints
from streamid.engine.tally import NOBODY
from streamid.engine.tracker import CHANGE, FULL, LOOK, MIN_TURN_FRAMES, NEVER, Stretch, Tracker
from streamid.engine.verdict import OPEN, SPEAKER, UNKNOWN, Evidence, Judge, Opinion
from streamid.models.changes import PROBABILITY, SPEECH
from streamid.models.voiceprint import SEGMENT_FRAMES

LOOK_FRAMES = (MIN_TURN_FRAMES + 1, 25, 45, 70, 100, 140, 190)  # of speech into a turn, while it has no answer
PATIENT_FRAMES = 100  # after which a turn that is unknown waits for its commit
CONFIRMING_SECONDS, ENOUGH_CONFIDENCE = 1.0, 0.95  # of speech after a change; and of a name, for the looks to stop
SURE_ODDS = 200  # that a turn is a cluster's voice, for the cluster's name to pass to it
ENOUGH_SECONDS, RECHECK_EVERY = 12, 3  # once so much of a voice is embedded, only one segment in so many is
SPEECH_PROBABILITY, NAMED_PROBABILITY = 0.75, 0.85  # the VAD's mean output over a turn, for it to count and to be named


class FinishedTurn(NamedTuple):
    slot: int
    start: int
    end: int
    label: int
    sure: bool  # that it is that label's voice
    opinion: Opinion


@dataclass
class _Turn:
    prints: Prints = field(default_factory=dict)  # of its committed speech
    cluster: Cluster | None = None  # from its first commit on
    sure: bool = False
    unchecked: int = 0  # segments since the last that was embedded
    start: int | None = None  # earlier than the tracker's, if the change that began it was a false alarm
    held: Opinion | None = None
    held_as: Cluster | None = None  # the voice that it was taken for then


class _Match(NamedTuple):
    cluster: Cluster | None  # None for a new voice
    sure: bool  # enough for the cluster's name to pass to the turn
    continues: _Turn | None


@dataclass
class Conversation:
    clusters: Clusters
    info: StreamInfo = NO_INFO
    turn: _Turn = field(default_factory=_Turn)
    previous: tuple[_Turn, Stretch] | None = None  # ended by a change that is not yet confirmed
    stale: bool = False  # its verdict is from another gallery or claim


def mean_probability(sums: np.ndarray) -> float:
    return float(sums[PROBABILITY] / max(sums[SPEECH], 1))


class Diarizer:
    def __init__(self, tracker: Tracker, judge: Judge, embed: Callable[[int, range, list[int], bool], Prints]) -> None:
        """`embed` takes a slot, frames of its ring, bands, and whether it must; otherwise it may give no prints."""
        self.judge, self._tracker, self._embed = judge, tracker, embed
        self.conversations: dict[int, Conversation] = {}
        self.finished: list[FinishedTurn] = []
        self.reports_turns = self.reports_verdicts = True

    def open(self, slot: int) -> None:
        self.conversations[slot] = Conversation(Clusters(self.judge.gallery.model))

    def serve(self, reason: int, slot: int) -> tuple[Opinion, Stretch] | None:
        """Returns the stream's new opinion, if it has one, and of what speech."""
        if reason not in (LOOK, FULL):
            return self.end_turn(slot, changed=reason == CHANGE)
        stretch = self._tracker.current(slot)
        assert stretch
        if reason == FULL:
            self._commit(slot, stretch, self._tracker.ring.untaken(slot, stretch.stop)[:SEGMENT_FRAMES])
            cluster = self.conversations[slot].turn.cluster
            self._tracker.arrays.streams[slot]["voice"] = cluster.index + 1 if cluster else 0
        return (self._look(slot, stretch, peek=reason == LOOK), stretch) if self.reports_verdicts else None

    def end_turn(self, slot: int, changed: bool = False, closing: bool = False) -> tuple[Opinion, Stretch] | None:
        conversation, ring = self.conversations[slot], self._tracker.ring
        if not (stretch := self._tracker.split(slot) if changed else self._tracker.finish(slot)):
            return None
        turn, frames = conversation.turn, ring.untaken(slot, stretch.stop)
        counts = stretch.sums[SPEECH] >= MIN_TURN_FRAMES and mean_probability(stretch.sums) >= SPEECH_PROBABILITY
        if counts or turn.cluster:
            self._commit(slot, stretch, frames, must=closing and not conversation.clusters)
            assert turn.cluster
            conversation.clusters.credit(turn.cluster, stretch, self._tracker.arrays.voices[slot])
            self._report_previous(slot)
            conversation.previous = turn, stretch
        else:
            ring.take(slot, frames)
        conversation.turn = _Turn()
        return None if changed else self._report_previous(slot)

    def _prints(self, slot: int, stretch: Stretch, frames: range, must: bool = False) -> Prints:
        both = stretch.band == WIDE and self.judge.gallery.mixed_bands
        return self._embed(slot, frames, [WIDE, TELEPHONE] if both else [stretch.band], must) if len(frames) else {}

    def _commit(self, slot: int, stretch: Stretch, frames: range, must: bool = False) -> None:
        conversation = self.conversations[slot]
        turn, bands = conversation.turn, {stretch.band, TELEPHONE if self.judge.gallery.mixed_bands else stretch.band}
        known = turn.cluster.prints if turn.cluster and turn.prints else {}
        enough = all(band in known and known[band].seconds >= ENOUGH_SECONDS for band in bands)
        turn.unchecked += 1
        wanted = not known or (len(frames) > 2 * MIN_TURN_FRAMES and (not enough or turn.unchecked >= RECHECK_EVERY))
        if prints := self._prints(slot, stretch, frames, must) if wanted else {}:
            turn.unchecked = 0
        self._tracker.ring.take(slot, frames)
        if not turn.cluster:
            self._assign(slot, self._match(slot, stretch, prints))
        assert turn.cluster
        shared = turn.prints is turn.cluster.prints or not turn.cluster.prints  # one copy, for a voice's first turn
        turn.prints = add_prints(turn.prints, prints)
        turn.cluster.prints = turn.prints if shared else add_prints(turn.cluster.prints, prints)

    def _match(self, slot: int, stretch: Stretch, prints: Prints) -> _Match:
        conversation = self.conversations[slot]
        cluster, odds = conversation.clusters.match(stretch, prints, self._tracker.arrays.voices[slot])
        previous = conversation.previous[0] if conversation.previous else None
        if previous and previous.cluster is cluster and odds > 0:  # the change was a false alarm
            return _Match(cluster, previous.sure, previous)
        return _Match(cluster, odds >= np.log(SURE_ODDS), None)

    def _assign(self, slot: int, match: _Match) -> None:
        conversation = self.conversations[slot]
        turn = conversation.turn
        turn.sure = match.sure
        if match.continues and conversation.previous:
            turn.prints = match.continues.prints
            turn.start, conversation.previous = match.continues.start or conversation.previous[1].start, None
        self._report_previous(slot)
        turn.cluster = match.cluster or conversation.clusters.found(self._tracker.arrays.voices[slot])
        if turn.held_as is match.cluster:
            turn.held_as = turn.cluster

    def _report_previous(self, slot: int) -> tuple[Opinion, Stretch] | None:
        conversation = self.conversations[slot]
        previous, conversation.previous = conversation.previous, None
        if not (previous and self.reports_turns):
            return None
        turn, stretch = previous
        assert turn.cluster
        opinion = self._opinion(conversation.info, turn, _Match(turn.cluster, turn.sure, None), {}, stretch)
        start = stretch.start if turn.start is None else turn.start
        self.finished.append(FinishedTurn(slot, start, stretch.end, turn.cluster.number, turn.sure, opinion))
        if not self._tracker.arrays.streams[slot]["open"]:
            self._write(slot, opinion, turn.cluster.number)
        return opinion, stretch

    def _opinion(self, info: StreamInfo, turn: _Turn, match: _Match, more: Prints, stretch: Stretch) -> Opinion:
        """`more` is of speech that is not committed yet."""
        cluster, sure, continues = match
        pooled = add_prints(cluster.prints, more) if cluster else more
        own = add_prints((continues or turn).prints, more)
        if stretch.band not in own:  # nothing that it said has been embedded
            pooled = {}
        elif not cluster or pooled[stretch.band].seconds <= own[stretch.band].seconds:
            own = {}
        speech = mean_probability(stretch.sums) >= NAMED_PROBABILITY
        chances = (1 + cluster.turns_before(stretch)) ** 2 if cluster else 1  # so that their sum is bounded
        evidence = Evidence(stretch.band, pooled, own, speech, sure, chances, cluster.number if cluster else 1)
        held = turn.held if turn.held_as is cluster else None
        held = held or (continues.held if continues else None)
        if not held and cluster and cluster.held and (sure or cluster.held.state == UNKNOWN):
            held = cluster.held
        turn.held, turn.held_as = self.judge(evidence, info, whole=False, held=held), cluster
        if turn.cluster and (sure or turn.held.state == SPEAKER):
            turn.cluster.held = turn.held
        return turn.held

    def _look(self, slot: int, stretch: Stretch, peek: bool) -> Opinion:
        conversation = self.conversations[slot]
        turn, previous = conversation.turn, conversation.previous
        peek, conversation.stale = peek and not (conversation.stale and turn.prints), False
        more = self._prints(slot, stretch, self._tracker.ring.untaken(slot, stretch.stop), must=True) if peek else {}
        match = _Match(turn.cluster, turn.sure, None) if turn.cluster else self._match(slot, stretch, more)
        if previous and previous[0].cluster is not match.cluster and stretch.seconds >= CONFIRMING_SECONDS:
            self._report_previous(slot)
        opinion = self._opinion(conversation.info, turn, match, more, stretch)
        self._write(slot, opinion, match.cluster.number if match.cluster else conversation.clusters.numbered + 1)
        self._plan_look(slot, stretch, opinion, doubted=bool(conversation.previous))
        return opinion

    def _plan_look(self, slot: int, stretch: Stretch, opinion: Opinion, doubted: bool) -> None:
        """Only speech that can change the answer is embedded before its commit. Each look waits for more speech."""
        conversation, spoken = self.conversations[slot], stretch.sums[SPEECH]
        answered = opinion.state == SPEAKER and opinion.confidence[0] >= ENOUGH_CONFIDENCE
        answered &= not (conversation.info.claim and opinion.claim == OPEN)
        answered &= not doubted or stretch.seconds >= CONFIRMING_SECONDS
        alone = not (conversation.clusters or len(self.judge.gallery))
        patient = opinion.state == UNKNOWN and (spoken >= PATIENT_FRAMES or alone)
        later = () if answered or patient else LOOK_FRAMES[bisect.bisect(LOOK_FRAMES, spoken * 1.15) :]
        unpaid = conversation.turn.cluster and not conversation.turn.prints  # the budget did not cover its commit
        starved = unpaid and opinion.best == NOBODY and opinion.state != UNKNOWN
        stream = self._tracker.arrays.streams[slot]
        stream["look_at"] = later[0] if later else spoken + 1 if starved else NEVER
        stream["look_if_quiet"] = NEVER if answered or conversation.turn.cluster else spoken * 1.2 + 1

    def _write(self, slot: int, opinion: Opinion, label: int) -> None:
        verdict = self._tracker.arrays.streams[slot]["verdict"]
        opinion.write(verdict)
        verdict["label"] = label
