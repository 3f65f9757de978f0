"""Judges a stream as a whole: who was heard, for how long, and whether that is one person."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from streamid.audio import TICKS_PER_SECOND
from streamid.config.engine import NO_INFO, StreamInfo
from streamid.dsp.lanes import Floats
from streamid.dsp.presets import TELEPHONE, WIDE
from streamid.engine.clusters import Cluster, add_prints
from streamid.engine.conversation import Conversation
from streamid.engine.diarizer import NAMED_PROBABILITY, FinishedTurn, mean_probability
from streamid.engine.gallery import Prints
from streamid.engine.verdict import (
    ACCEPTED,
    NO_OPINION,
    REJECTED,
    SILENCE,
    SPEAKER,
    UNDECIDED,
    UNKNOWN,
    Evidence,
    Judge,
    Opinion,
)

LONGEST_PAUSE_TICKS = 3 * TICKS_PER_SECOND // 2  # within a turn of a timeline
MINOR_SHARE, MINOR_SECONDS = 0.2, 1.2  # other people who say less than either do not take a stream's name away
LIKE_STRANGERS = 0.03  # two clusters are one person if they are more alike than all but this share of strangers
SHORT_SECONDS = 3.0  # less speech can show less likeness, and is more often a false split, so the share grows
# Or if one is named, and the other is more like both it and that voice than all but this share.
LIKE_THE_SAME_VOICE = 0.1


class Person(NamedTuple):
    """One or more clusters: a voice that moves to another microphone starts a new one."""

    labels: tuple[int, ...]
    seconds: float
    evidence: Evidence
    opinion: Opinion


class Summary(NamedTuple):
    opinion: Opinion  # of the person who spoke most, without a name if others spoke much
    people: list[Person]  # by how long they spoke
    several: bool
    clusters: list[Person]  # before any were joined

    @property
    def seconds(self) -> float:
        return sum(person.seconds for person in self.people)

    def rejudged(self, judge: Judge, claim: str) -> Summary:
        """The same speech, against one voice of another gallery."""
        info, judge = StreamInfo(claim=claim), judge.only(claim)
        return _summarise(
            [person._replace(opinion=judge(person.evidence, info, whole=True)) for person in self.clusters], judge, info
        )


def summarise(conversation: Conversation, voices: Floats, judge: Judge) -> Summary:
    """`voices` are the tracker's."""
    clusters = [
        _person(
            (cluster.number,), cluster.seconds, cluster.prints, _is_speech(cluster, voices), conversation.info, judge
        )
        for cluster in conversation.clusters
    ]
    return _summarise(clusters, judge, conversation.info)


def _summarise(parts: list[Person], judge: Judge, info: StreamInfo) -> Summary:
    if not (people := gather_people(parts, judge, LIKE_STRANGERS, info)):
        return Summary(NO_OPINION._replace(state=SILENCE, claim=REJECTED), [], False, [])
    opinion, others = people[0].opinion, sum(person.seconds for person in people[1:])
    several = others >= max(MINOR_SECONDS, MINOR_SHARE * (others + people[0].seconds))
    if others and people[0].seconds < 2 * SHORT_SECONDS and not any(each.opinion.state == SPEAKER for each in people):
        opinion = pool(people, judge, info).opinion  # they may be one voice, of which each part is too short to tell
    if several:
        opinion = opinion._replace(
            state=UNKNOWN if all(each.opinion.state == UNKNOWN for each in people) else UNDECIDED
        )
    return Summary(
        opinion._replace(claim=ACCEPTED if opinion.claim == ACCEPTED and not several else REJECTED),
        people,
        several,
        parts,
    )


def with_hindsight(turns: Sequence[FinishedTurn], summary: Summary) -> list[FinishedTurn]:
    """A turn that was too short to name takes its person's name, and one person's clusters share a label.

    Consecutive turns with one label are joined over short pauses.
    """
    people, joined = {label: person for person in summary.people for label in person.labels}, list[FinishedTurn]()
    for turn in turns:
        if person := people.get(turn.label):
            inherits = person.opinion.state == SPEAKER and turn.sure and turn.opinion.state != SPEAKER
            turn = turn._replace(label=min(person.labels), opinion=person.opinion if inherits else turn.opinion)
        if joined and _who(joined[-1]) == _who(turn) and turn.start - joined[-1].end < LONGEST_PAUSE_TICKS:
            longer = max(joined[-1], turn, key=lambda each: each.end - each.start)
            joined[-1] = longer._replace(start=joined[-1].start, end=turn.end)
        else:
            joined.append(turn)
    return joined


def _who(turn: FinishedTurn) -> tuple[bool, int]:
    return (True, turn.opinion.best) if turn.opinion.state == SPEAKER else (False, turn.label)


def gather_people(
    parts: Sequence[Person], judge: Judge, like_strangers: float, info: StreamInfo = NO_INFO
) -> list[Person]:
    """Join the parts that are more alike than all but that share of strangers. Those who spoke longest come first."""
    people: list[Person] = []
    for new in sorted(parts, key=lambda part: -part.seconds):
        same = next(
            (index for index, known in enumerate(people) if _same_person(known, new, judge, like_strangers)), None
        )
        if same is None:
            people.append(new)
        else:
            people[same] = pool([people[same], new], judge, info)
    return sorted(people, key=lambda person: -person.seconds)


def pool(parts: Sequence[Person], judge: Judge, info: StreamInfo = NO_INFO) -> Person:
    labels, seconds = tuple(label for part in parts for label in part.labels), sum(part.seconds for part in parts)
    prints = functools.reduce(add_prints, (part.evidence.pooled for part in parts))
    return _person(labels, seconds, prints, parts[0].evidence.surely_speech, info, judge)


def _is_speech(cluster: Cluster, voices: Floats) -> bool:
    return mean_probability(voices[:, cluster.index].sum(axis=0)) >= NAMED_PROBABILITY


def _person(
    labels: tuple[int, ...], seconds: float, prints: Prints, speech: bool, info: StreamInfo, judge: Judge
) -> Person:
    wide, telephone = (prints[band].seconds if band in prints else 0 for band in (WIDE, TELEPHONE))
    evidence = Evidence(
        WIDE if 2 * wide >= telephone else TELEPHONE, prints, None, speech, ordinal=min(labels, default=1) or 1
    )
    return Person(labels, seconds, evidence, judge(evidence, info, whole=True))


def _same_person(known: Person, new: Person, judge: Judge, like_strangers: float) -> bool:
    first, second, tail = known.opinion, new.opinion, judge.gallery.thresholds.alone
    if first.state == second.state == SPEAKER:
        return first.best == second.best
    model, (mine, theirs) = judge.gallery.model, (each.evidence.pooled for each in (known, new))
    if not (bands := mine.keys() & theirs):
        return not (mine and theirs)  # with no embedding, nothing says that they differ
    share = like_strangers * max(SHORT_SECONDS / max(new.seconds, 0.1), 1) ** 2
    for named, other in ((first, second), (second, first)):
        if (
            named.state == SPEAKER
            and other.best == named.best
            and other.scores[0] >= tail.quantile(LIKE_THE_SAME_VOICE / len(other.rows))
        ):
            share = max(share, LIKE_THE_SAME_VOICE)
    return model.similarity(mine[min(bands)], theirs[min(bands)], min(bands)) >= tail.quantile(
        min(share, max(like_strangers, 0.5))
    )
