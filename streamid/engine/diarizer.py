"""Serves the tracker's stops: embeds a turn's speech, gives it to a cluster, and asks the judge who that is.

A commit takes a segment from the ring for good. A look only peeks at what is there, to answer sooner. So the clusters,
and a stream's end, are the same whether or not anyone asked for decisions, unless a look finds a voice that the
scheduled embeddings would have missed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamid.config.engine import StreamInfo
from streamid.engine.clusters import Cluster, Clusters, add_prints
from streamid.engine.conversation import Conversation, OpenTurn
from streamid.engine.gallery import Prints
from streamid.engine.schedule import CONFIRMING_SECONDS, MUST, Schedule
from streamid.engine.tracker import CHANGE, FULL, LOOK, MIN_TURN_FRAMES, Stretch, Tracker
from streamid.engine.verdict import OPEN, SPEAKER, UNKNOWN, Evidence, Opinion
from streamid.models.changes import PROBABILITY, SPEECH

SURE_ODDS = 20  # for each cluster, that a turn is one of them, for that one's name to pass to it
SPEECH_PROBABILITY, NAMED_PROBABILITY = 0.75, 0.85  # the VAD's mean output over a turn, for it to count and to be named
CLAIM_GRACE_SECONDS = 2.0  # of a turn that sounds like the same voice, through which the answer to a claim stands

# From a slot, frames of its ring, bands and the budget's reserve. It gives no prints if the budget cannot pay.
Embed = Callable[[int, range, list[int], float], Prints]


class FinishedTurn(NamedTuple):
    slot: int
    start: int
    end: int
    label: int
    sure: bool  # that it is that label's voice
    opinion: Opinion


class _Match(NamedTuple):
    cluster: Cluster | None  # None for a new voice
    sure: bool  # enough for the cluster's name to pass to the turn
    continues: OpenTurn | None


def mean_probability(sums: np.ndarray) -> float:
    return float(sums[PROBABILITY] / max(sums[SPEECH], 1))


class Diarizer:
    def __init__(self, tracker: Tracker, schedule: Schedule, embed: Embed) -> None:
        self._tracker, self._schedule, self._embed = tracker, schedule, embed
        self.conversations: dict[int, Conversation] = {}
        self.finished: list[FinishedTurn] = []

    def open(self, slot: int) -> None:
        self.conversations[slot] = conversation = Conversation(Clusters(self._schedule.judge.gallery.model))
        self._tracker.plan_look(slot, *self._schedule.first_look(conversation))

    def serve(self, reason: int, slot: int) -> tuple[Opinion, Stretch] | None:
        """Returns the stream's new opinion, if it has one, and of what speech."""
        conversation, tracker = self.conversations[slot], self._tracker
        if reason not in (LOOK, FULL):
            return self.end_turn(slot, changed=reason == CHANGE)
        if reason == FULL:
            kept = self._commit(slot, older := tracker.older(slot))
            assert conversation.turn.cluster
            tracker.attribute(slot, older, kept, conversation.turn.cluster.index)
        if not self._schedule.reports_verdicts or (reason == FULL and conversation.turn.judged):
            return None
        stretch = tracker.current(slot)
        assert stretch
        return self._look(slot, stretch, peek=reason == LOOK), stretch

    def end_turn(self, slot: int, changed: bool = False, closing: bool = False) -> tuple[Opinion, Stretch] | None:
        conversation, ring = self.conversations[slot], self._tracker.ring
        if not (stretch := self._tracker.split(slot) if changed else self._tracker.finish(slot)):
            return None
        counts = stretch.sums[SPEECH] >= MIN_TURN_FRAMES and mean_probability(stretch.sums) >= SPEECH_PROBABILITY
        if counts or conversation.turn.cluster:
            self._retire(slot, self._commit(slot, stretch, must=closing and not conversation.clusters))
        else:
            ring.take(slot, ring.untaken(slot, stretch.stop))
            conversation.turn = OpenTurn()
        if changed:
            return None
        reported = self._report_previous(slot)
        self._tracker.plan_look(slot, *self._schedule.first_look(conversation))
        return reported

    def _retire(self, slot: int, stretch: Stretch) -> None:
        """The turn is over, unless the next one turns out to go on with it."""
        conversation = self.conversations[slot]
        assert conversation.turn.cluster
        conversation.clusters.credit(conversation.turn.cluster, stretch, self._tracker.arrays.voices[slot])
        self._report_previous(slot)
        conversation.previous, conversation.turn = (conversation.turn, stretch), OpenTurn()

    def _prints(self, slot: int, band: int, frames: range, reserve: float) -> Prints:
        return self._embed(slot, frames, self._schedule.bands(band), reserve) if len(frames) else {}

    def _commit(self, slot: int, stretch: Stretch, must: bool = False) -> Stretch:
        """Take the turn's speech up to the end of `stretch`. Returns that, or the part that is another voice."""
        conversation, voices = self.conversations[slot], self._tracker.arrays.voices[slot]
        clusters, turn, frames = (
            conversation.clusters,
            conversation.turn,
            self._tracker.ring.untaken(slot, stretch.stop),
        )
        segment, expected = stretch.after(turn.committed), turn.cluster or clusters.lone_voice()
        ratio = clusters.ratio(expected, turn.committed, segment, voices) if expected else 0.0
        conversation.seconds += segment.seconds
        conversation.unchecked_seconds += segment.seconds
        chosen, reserve, scheduled = self._schedule.commit(conversation, expected, segment, frames, ratio)
        prints = self._prints(slot, stretch.band, chosen, MUST if must else reserve)
        if turn.cluster and turn.committed and clusters.differs(turn.cluster, segment, prints, ratio):
            self._retire(slot, turn.committed)
            turn, stretch = conversation.turn, segment
        if not turn.cluster:
            unheard = expected and not (prints or scheduled or turn.peeked)
            match = _Match(expected, False, None) if unheard else self._match(slot, stretch, prints or turn.peeked)
            if match.cluster is not expected and len(chosen) < len(frames):  # a sample is too little of a newcomer
                prints = self._prints(slot, stretch.band, frames, reserve) or prints
                match = self._match(slot, stretch, prints or turn.peeked)
            scheduled |= match.cluster is not expected
            self._assign(slot, match)
        self._tracker.ring.take(slot, frames)
        self._add(conversation, prints, scheduled)
        turn.committed = stretch
        return stretch

    @staticmethod
    def _add(conversation: Conversation, prints: Prints, scheduled: bool) -> None:
        turn, cluster = conversation.turn, conversation.turn.cluster
        assert cluster
        if prints and scheduled:
            shared = turn.prints is cluster.prints or not cluster.prints  # one copy, for a voice's first turn
            turn.prints = add_prints(turn.prints, prints)
            cluster.prints = turn.prints if shared else add_prints(cluster.prints, prints)
            turn.judged, conversation.unchecked_seconds = False, 0.0
        elif turn.prints is not cluster.prints and not (turn.prints and turn.held and turn.held.state == SPEAKER):
            turn.prints, turn.judged = add_prints(turn.prints, prints or turn.peeked), turn.judged and not prints
        turn.peeked = {}

    def _match(self, slot: int, stretch: Stretch, prints: Prints, over: bool = True) -> _Match:
        """Unless the speech is `over`, more of it is to come."""
        conversation = self.conversations[slot]
        previous = conversation.previous[0] if conversation.previous else None
        likely = previous.cluster if previous and over and stretch.seconds < CONFIRMING_SECONDS else None
        cluster, odds = conversation.clusters.match(stretch, prints, self._tracker.arrays.voices[slot], likely)
        if previous and previous.cluster is cluster and odds > 0:  # the change was a false alarm
            return _Match(cluster, previous.sure, previous)
        return _Match(cluster, odds >= math.log(SURE_ODDS * max(len(conversation.clusters), 1)), None)

    def _assign(self, slot: int, match: _Match) -> None:
        conversation = self.conversations[slot]
        turn = conversation.turn
        turn.sure = match.sure
        if conversation.previous:
            self._tracker.learn(slot, false_alarm=bool(match.continues))
        if match.continues and conversation.previous:
            turn.prints = match.continues.prints
            turn.start, conversation.previous = match.continues.start or conversation.previous[1].start, None
        self._report_previous(slot)
        turn.cluster = match.cluster or conversation.clusters.found(self._tracker.arrays.voices[slot])
        self._tracker.count_voices(slot, len(conversation.clusters))
        if turn.held_as is match.cluster:
            turn.held_as = turn.cluster
        else:
            turn.judged = False

    def _report_previous(self, slot: int) -> tuple[Opinion, Stretch] | None:
        conversation = self.conversations[slot]
        previous, conversation.previous = conversation.previous, None
        if not (previous and self._schedule.reports_turns):
            return None
        turn, stretch = previous
        assert turn.cluster
        match = _Match(turn.cluster, turn.sure, None)
        opinion = (turn.judged and turn.held) or self._opinion(conversation.info, turn, match, {}, stretch)
        start = stretch.start if turn.start is None else turn.start
        self.finished.append(FinishedTurn(slot, start, stretch.end, turn.cluster.number, turn.sure, opinion))
        if not self._tracker.arrays.streams[slot]["open"]:
            self._write(slot, opinion, turn.cluster, stretch)
        return opinion, stretch

    def _opinion(self, info: StreamInfo, turn: OpenTurn, match: _Match, more: Prints, stretch: Stretch) -> Opinion:
        """`more` is of speech that is not committed yet."""
        cluster, sure, continues = match
        earlier = (continues or turn).prints
        pooled, own = add_prints(earlier, more), None
        if stretch.band not in pooled:  # nothing that it said has been embedded
            pooled = {}
        elif cluster and stretch.band in cluster.prints and earlier is not cluster.prints:
            enough = self._schedule.is_settled(cluster, stretch.band)
            pooled, own = cluster.prints if enough else add_prints(cluster.prints, more), pooled
        speech = mean_probability(stretch.sums) >= NAMED_PROBABILITY
        chances = (1 + cluster.turns_before(stretch)) ** 2 if cluster else 1  # so that their sum is bounded
        evidence = Evidence(stretch.band, pooled, own, speech, sure, chances, cluster.number if cluster else 1)
        held = turn.held if turn.held_as is cluster else None
        held = held or (continues.held if continues else None)
        if not held and cluster and cluster.held and (sure or cluster.held.state == UNKNOWN):
            held = cluster.held
        turn.held, turn.held_as, turn.judged = self._schedule.judge(evidence, info, False, held), cluster, bool(pooled)
        if turn.cluster and turn.cluster is cluster and (sure or turn.held.state == SPEAKER):
            turn.cluster.held = turn.held
        return turn.held

    def _look(self, slot: int, stretch: Stretch, peek: bool) -> Opinion:
        conversation = self.conversations[slot]
        turn, previous = conversation.turn, conversation.previous
        peek, conversation.stale = peek and not (conversation.stale and turn.prints), False
        if peek:
            turn.peeked = self._prints(slot, stretch.band, self._tracker.ring.untaken(slot, stretch.stop), MUST)
        match = (
            _Match(turn.cluster, turn.sure, None)
            if turn.cluster and (turn.prints or not turn.peeked)  # given to a voice unheard, it was only a guess
            else self._match(slot, stretch, turn.peeked, over=False)
        )
        if previous and previous[0].cluster is not match.cluster and stretch.seconds >= CONFIRMING_SECONDS:
            self._report_previous(slot)
        opinion = self._opinion(conversation.info, turn, match, turn.peeked, stretch)
        self._write(slot, opinion, match.cluster, stretch)
        self._tracker.plan_look(slot, *self._schedule.next_look(conversation, stretch, opinion, match.sure))
        return opinion

    def _write(self, slot: int, opinion: Opinion, cluster: Cluster | None, stretch: Stretch) -> None:
        verdict = self._tracker.arrays.streams[slot]["verdict"]
        before = verdict["claim"]
        opinion.write(verdict)
        verdict["label"] = cluster.number if cluster else self.conversations[slot].clusters.numbered + 1
        same_voice = cluster and cluster.held and cluster.held.claim == before
        if opinion.claim == OPEN and same_voice and stretch.seconds < CLAIM_GRACE_SECONDS:
            verdict["claim"] = before
