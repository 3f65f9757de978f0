"""Which speech is embedded: only what can change an answer, and under a CPU budget the most needed first."""

from typing import NamedTuple

from streamid.config.engine import NO_INFO
from streamid.dsp.presets import FRAMES_PER_SECOND, TELEPHONE, WIDE
from streamid.engine.clusters import Cluster
from streamid.engine.conversation import Conversation
from streamid.engine.tally import NOBODY
from streamid.engine.tracker import MIN_TURN_FRAMES, NEVER, Stretch
from streamid.engine.verdict import OPEN, SPEAKER, UNDECIDED, UNKNOWN, Evidence, Judge, Opinion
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

# Frames of speech into a turn, while it has no answer. One like a settled, lone voice gets every third look.
LOOK_FRAMES = (22, 30, 38, 46, 70, 105, 150)
PATIENT_FRAMES = 100  # after which an unknown turn waits for its commit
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

    def bands(self, band: int) -> list[int]:
        """Those that speech in this band is embedded in."""
        return [WIDE, TELEPHONE] if band == WIDE and self.judge.gallery.mixed_bands else [band]

    def is_settled(self, cluster: Cluster, band: int) -> bool:
        """More of its speech is unlikely to change its answer."""
        seconds = min(cluster.prints[each].seconds if each in cluster.prints else 0 for each in self.bands(band))
        if not MIN_SETTLED_SECONDS <= seconds < ENOUGH_SECONDS or not len(self.judge.gallery):
            return seconds >= ENOUGH_SECONDS
        opinion = self.judge(Evidence(band, cluster.prints, None, True), NO_INFO, whole=True)
        bar = self.judge.threshold(len(self.judge.gallery)) + SETTLED_MARGIN
        return bool(opinion.state == SPEAKER and opinion.scores[0] >= bar)

    def commit(
        self, conversation: Conversation, expected: Cluster | None, segment: Stretch, frames: range, ratio: float
    ) -> Commit:
        """The segment is `expected`'s unless an embedding says otherwise. `ratio` says how like them it is."""
        turn, lone = conversation.turn, conversation.clusters.lone_voice()
        if turn.prints and len(frames) <= 2 * MIN_TURN_FRAMES:
            return Commit(frames[:0], CHECKING, False)
        if not (expected and self.is_settled(expected, segment.band)) or self._thorough or conversation.info.claim:
            return Commit(frames, LEARNING if conversation.clusters.embedded else FIRST, True)
        sample, state = frames[-SAMPLE_FRAMES:], turn.held.state if turn.held else UNDECIDED
        alarmed = not turn.cluster and (conversation.previous or (turn.held and turn.held_as is not expected))
        overdue = conversation.unchecked_seconds >= UNCHECKED_SHARE * conversation.seconds
        if alarmed or overdue or expected is not lone or ratio < DOUBTFUL_RATIO:
            return Commit(sample, FOLLOWING, True)
        if self.reports_turns and state == UNDECIDED:
            return Commit(frames, FOLLOWING, False)
        # In one room the change model takes many people for one, so a name that is showing is checked all along.
        showing = self.reports_verdicts and turn.cluster and state == SPEAKER
        return Commit(sample if showing else frames[:0], CHECKING, False)

    def first_look(self, conversation: Conversation) -> Look:
        """Of a turn that begins in silence. Only a voice that has spoken before can be known by a word."""
        return Look(
            MIN_TURN_FRAMES if conversation.clusters else LOOK_FRAMES[0], MIN_TURN_FRAMES, _reserve(conversation)
        )

    def next_look(self, conversation: Conversation, stretch: Stretch, opinion: Opinion, sure: bool) -> Look:
        """`sure` that the turn is the voice that it is held as."""
        turn, spoken = conversation.turn, float(stretch.sums[SPEECH])
        settled = bool(turn.held_as and self.is_settled(turn.held_as, stretch.band))
        named = opinion.state == SPEAKER and (settled or opinion.confidence[0] >= ENOUGH_CONFIDENCE)
        usual = settled and turn.held_as is conversation.clusters.lone_voice()
        answered = named or (usual and sure and opinion.state == UNKNOWN)
        answered &= not (conversation.info.claim and opinion.claim == OPEN)
        alone = not (conversation.clusters or len(self.judge.gallery))
        patient = opinion.state == UNKNOWN and (spoken >= PATIENT_FRAMES or alone)
        later = [frames for frames in LOOK_FRAMES[:: 1 + 2 * usual] if frames > spoken * 1.1]
        if answered and conversation.previous and stretch.seconds < CONFIRMING_SECONDS:
            at: float = round(CONFIRMING_SECONDS * FRAMES_PER_SECOND)
        elif later and not (answered or patient):
            at = later[0]
        else:
            at = NEVER
        # The budget did not cover its commit.
        starved = turn.cluster and not turn.prints and opinion.best == NOBODY and opinion.state != UNKNOWN
        return Look(
            spoken + 1 if starved and at == NEVER else at,
            NEVER if answered or turn.cluster else spoken * 1.2 + 1,
            FIRST if starved and not conversation.clusters.embedded else _reserve(conversation),
        )


def _reserve(conversation: Conversation) -> float:
    return (
        FOLLOWING
        if any(each.held and each.held.state in (SPEAKER, UNKNOWN) for each in conversation.clusters)
        else LOOKING
    )
