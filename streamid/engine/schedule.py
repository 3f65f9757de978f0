"""Which speech is embedded: only what can change an answer, and under a CPU budget the most needed first."""

import bisect
from typing import NamedTuple

from streamid.config.engine import NO_INFO
from streamid.dsp.presets import FRAMES_PER_SECOND, TELEPHONE
from streamid.engine.clusters import Cluster
from streamid.engine.conversation import Conversation
from streamid.engine.tally import NOBODY
from streamid.engine.tracker import MIN_TURN_FRAMES, NEVER, Stretch
from streamid.engine.verdict import OPEN, SPEAKER, UNKNOWN, Evidence, Judge, Opinion
from streamid.models.changes import SPEECH

# The share of the CPU budget's savings that each kind of embedding must leave. A look can wait its turn, but a commit
# comes once, so those that a name needs may overdraw.
MUST, FIRST, LEARNING, LOOKING, FOLLOWING, CHECKING = -float("inf"), -1.25, -0.4, 0.25, 0.5, 0.75
OVERDRAWN_FRAMES = 120  # the most that is embedded at once then

# A voice is settled once so much of it is embedded, or sooner if its score is so far above the threshold.
ENOUGH_SECONDS, MIN_SETTLED_SECONDS, SETTLED_MARGIN = 10, 3, 0.5
SAMPLE_FRAMES = 75  # of a settled voice's segment, to check that it is still that voice
UNCHECKED_SHARE = 0.4  # of a lone voice's speech may go by between samples, so a long call needs few
DOUBTFUL_RATIO = -12.0  # the change model's log-likelihood ratio for a segment, under which it is sampled anyway

LOOK_FRAMES = (MIN_TURN_FRAMES + 1, 22, 33, 47, 70, 105, 150)  # of speech into a turn, while it has no answer
PATIENT_FRAMES, LONE_PATIENT_FRAMES = 100, 40  # after which an unknown turn waits for its commit; or a lone voice's
CONFIRMING_SECONDS, ENOUGH_CONFIDENCE = 1.0, 0.95  # of speech after a change; and of a name, for the looks to stop


class Commit(NamedTuple):
    frames: range  # to embed
    reserve: float
    scheduled: bool  # whether or not anyone wants turns or decisions. Only such speech adds to a cluster


class Look(NamedTuple):
    """When a turn is next looked at, in frames of its speech."""

    at: float
    if_quiet: float
    reserve: float


class Schedule:
    def __init__(self, judge: Judge, thorough: bool) -> None:
        """A `thorough` one embeds every segment, as every one does for a stream that has a claim."""
        self.judge, self._thorough = judge, thorough
        self.reports_turns = self.reports_verdicts = True

    def is_settled(self, cluster: Cluster, band: int) -> bool:
        bands = {band, TELEPHONE if self.judge.gallery.mixed_bands else band}
        seconds = min(cluster.prints[each].seconds if each in cluster.prints else 0 for each in bands)
        if not MIN_SETTLED_SECONDS <= seconds < ENOUGH_SECONDS or not len(self.judge.gallery):
            return seconds >= ENOUGH_SECONDS
        if cluster.weighed is not cluster.prints:
            opinion = self.judge(Evidence(band, cluster.prints, None, True), NO_INFO, whole=True)
            bar = self.judge.threshold(len(self.judge.gallery)) + SETTLED_MARGIN
            cluster.weighed, cluster.clear = cluster.prints, opinion.state == SPEAKER and opinion.scores[0] >= bar
        return cluster.clear

    def commit(
        self, conversation: Conversation, expected: Cluster | None, segment: Stretch, frames: range, ratio: float
    ) -> Commit:
        """The segment is `expected`'s unless an embedding says otherwise. `ratio` says how like them it is."""
        turn, lone = conversation.turn, conversation.clusters.lone_voice()
        if turn.prints and len(frames) <= 2 * MIN_TURN_FRAMES:
            return Commit(frames[:0], CHECKING, False)
        if not (expected and self.is_settled(expected, segment.band)) or self._thorough or conversation.info.claim:
            return Commit(frames, LEARNING if any(each.prints for each in conversation.clusters) else FIRST, True)
        sample = frames[-SAMPLE_FRAMES:]
        alarmed = not turn.cluster and (conversation.previous or (turn.held and turn.held_as is not expected))
        overdue = conversation.unchecked_seconds >= UNCHECKED_SHARE * conversation.seconds
        if alarmed or overdue or expected is not lone or ratio < DOUBTFUL_RATIO:
            return Commit(sample, FOLLOWING, True)
        if self.reports_turns and not (turn.held and turn.held.state in (SPEAKER, UNKNOWN)):
            return Commit(frames, FOLLOWING, False)
        return Commit(sample if self.reports_verdicts and turn.cluster else frames[:0], CHECKING, False)

    def first_look(self, conversation: Conversation) -> Look:
        """Of the turn after a pause."""
        return Look(MIN_TURN_FRAMES, NEVER, _reserve(conversation))

    def next_look(self, conversation: Conversation, stretch: Stretch, opinion: Opinion) -> Look:
        turn, spoken = conversation.turn, float(stretch.sums[SPEECH])
        answered = opinion.state == SPEAKER and opinion.confidence[0] >= ENOUGH_CONFIDENCE
        answered &= not (conversation.info.claim and opinion.claim == OPEN)
        confirming = answered and conversation.previous and stretch.seconds < CONFIRMING_SECONDS
        alone = not (conversation.clusters or len(self.judge.gallery))
        usual = turn.held_as and turn.held_as is conversation.clusters.lone_voice() and spoken >= LONE_PATIENT_FRAMES
        patient = opinion.state == UNKNOWN and (spoken >= PATIENT_FRAMES or alone or usual)
        later = () if answered or patient else LOOK_FRAMES[bisect.bisect(LOOK_FRAMES, spoken * 1.15) :]
        later = (round(CONFIRMING_SECONDS * FRAMES_PER_SECOND),) if confirming else later
        unpaid = turn.cluster and not turn.prints  # the budget did not cover its commit
        starved = unpaid and opinion.best == NOBODY and opinion.state != UNKNOWN
        return Look(
            later[0] if later else spoken + 1 if starved else NEVER,
            NEVER if answered or turn.cluster else spoken * 1.2 + 1,
            FIRST if starved and not any(each.prints for each in conversation.clusters) else _reserve(conversation),
        )


def _reserve(conversation: Conversation) -> float:
    return (
        FOLLOWING
        if any(each.held and each.held.state in (SPEAKER, UNKNOWN) for each in conversation.clusters)
        else LOOKING
    )
