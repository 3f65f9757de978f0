"""From a voice's scores to a state, a confidence and the answer to a claim. This is the one rule for all of them."""

from typing import Final, NamedTuple

import numpy as np

from streamid.config.engine import NO_WATCH, StreamInfo, WatchSettings
from streamid.dsp.lanes import Ints
from streamid.engine.gallery import MAX_BANK_VOICES, SHORTLIST, Gallery, Prints
from streamid.engine.search import Memory, Ranking, Search
from streamid.engine.tally import NOBODY
from streamid.names import clean_name

STATES: Final = ("speaker", "unknown", "undecided", "silence")
SPEAKER, UNKNOWN, UNDECIDED, SILENCE = range(4)
CLAIM_STATES: Final = ("undecided", "accepted", "rejected")
OPEN, ACCEPTED, REJECTED = range(3)

MIN_NAMED_SECONDS, MIN_UNKNOWN_SECONDS, SETTLED_SECONDS = 0.5, 1.0, 8.0  # of speech
MIN_LEAD = 0.85  # of the enrolled voices' odds: two of them may both pass the threshold
STRANGER_ODDS = 0.15  # assumed by the confidence

# How the stranger rate is spent, as multiples of it. A live stream is looked at again and again, and each look is
# another chance. A claim is judged on less: its stream is embedded throughout, and more may rest on it.
WHOLE_SHARE, LOOK_SHARE, CLAIM_SHARE = 1.0, 0.6, 0.5
ALONE_SHARE = 0.7  # with no other voice to show what anyone would get, conditions scatter more about the prediction
FULL_LOOK_SECONDS = 1.25  # shorter speech gets far less: it is looked at more often, and its scores stray further
OWN_SHARE, SURE_OWN_SHARE = 0.75, 4.0  # for a turn's own speech against that one voice, to take its cluster's name
LIKE_THE_NAMED = 0.1  # of strangers, are as like a voice by the conditions alone as such a turn must be
HOLD_SHARE = 8.0  # a name that has been given survives a dip
WATCH_SHARE, MIN_WATCHED_SECONDS = 0.5, 1.5  # of the false-alarm rate, for each look; and of speech
DOUBT_SECONDS = 12.0  # short speech must be further under the threshold to be called unknown

# What stands for a stream until its next look.
VERDICT = np.dtype(
    [
        ("state", "i8"),
        ("claim", "i8"),
        ("label", "i8"),  # the number of its voice within the stream
        ("late", "i8"),  # a look was due, and the CPU budget could not pay for it
        ("watched", "i8"),  # the row, plus one, of someone on a watch list
        ("watched_score", "f8"),
        ("rows", "i8", SHORTLIST),  # plus one, best first
        ("scores", "f4", SHORTLIST),
        ("confidence", "f4", SHORTLIST),
    ]
)


class Evidence(NamedTuple):
    band: int
    pooled: Prints  # of all that the voice has said in the stream
    own: Prints | None  # of this turn alone, if the voice has spoken before
    surely_speech: bool
    sure: bool = False  # that the turn is that voice's
    chances: float = 1  # divides the stranger rate for this turn alone, if it is one of a run
    ordinal: int = 1  # of the voice, among the stream's: each is another chance of a false alarm


class Opinion(NamedTuple):
    state: int
    rows: Ints  # best first
    scores: np.ndarray
    confidence: np.ndarray
    claim: int
    claim_score: float
    watched: int = NOBODY
    watched_score: float = 0.0

    @property
    def best(self) -> int:
        return int(self.rows[0]) if len(self.rows) else NOBODY

    def write(self, verdict: np.void) -> None:
        count = min(len(self.rows), SHORTLIST)
        verdict["state"], verdict["claim"], verdict["rows"] = self.state, self.claim, 0
        verdict["rows"][:count], verdict["scores"][:count] = self.rows[:count] + 1, self.scores[:count]
        verdict["watched"], verdict["watched_score"] = self.watched + 1, self.watched_score
        verdict["confidence"][:count] = self.confidence[:count]


NO_OPINION = Opinion(UNDECIDED, np.zeros(0, np.int64), np.zeros(0), np.zeros(0), OPEN, -np.inf)


class Judge:
    def __init__(
        self, gallery: Gallery, stranger_rate: float, watch: WatchSettings = NO_WATCH, only: str | None = None
    ) -> None:
        self.gallery, self._rate, self._only = gallery, stranger_rate, only
        self._tail, self._memory = gallery.thresholds.tail(gallery.peers - 1), Memory()
        listed = [gallery.groups[group] for group in map(clean_name, watch.groups) if group in gallery.groups]
        self._watched, self._alarm_rate = np.unique(np.concatenate(listed)) if listed else None, watch.false_alarm_rate

    def only(self, name: str) -> Judge:
        """One that can name nobody else, and so searches for nobody."""
        return Judge(self.gallery, self._rate, only=name)

    def threshold(self, voices: int, share: float = WHOLE_SHARE) -> float:
        """A claim is a gallery of one."""
        share *= ALONE_SHARE if self.gallery.peers == 1 else 1
        return self._tail.quantile(min(self._rate * share, 0.5) / voices)

    def __call__(self, evidence: Evidence, info: StreamInfo, whole: bool, held: Opinion | None = None) -> Opinion:
        """`held` is the last opinion of the same voice, against this gallery."""
        if evidence.band not in evidence.pooled:
            return NO_OPINION
        pooled = Search(self.gallery, evidence.pooled, evidence.band, self._memory)
        opinion = self._of_turn(pooled, evidence, info, whole, held)
        return opinion if self._watched is None else self._watching(opinion, pooled, evidence, self._watched)

    def _watching(self, opinion: Opinion, heard: Search, evidence: Evidence, listed: Ints) -> Opinion:
        """The list is a gallery of its own, whoever else is enrolled, claimed or in the stream's group."""
        if not evidence.surely_speech or heard.seconds < MIN_WATCHED_SECONDS:
            return opinion
        rows, scores = heard.best(listed, WatchSettings)
        rate = self._alarm_rate * WATCH_SHARE / evidence.ordinal**2
        if not len(rows) or scores[0] < self._tail.quantile(rate / len(listed)):
            return opinion
        return opinion._replace(watched=int(rows[0]), watched_score=float(scores[0]))

    def _of_turn(
        self, heard: Search, evidence: Evidence, info: StreamInfo, whole: bool, held: Opinion | None
    ) -> Opinion:
        own = Search(self.gallery, evidence.own, evidence.band, self._memory) if evidence.own else None
        pooled = self._opinion(heard, own, evidence, info, whole, held)
        if pooled.state == SPEAKER or not own:
            return pooled
        # The turn may have been put with the wrong voice, so it has a chance of its own.
        near = np.sort(pooled.rows) if evidence.sure and len(self.gallery) > MAX_BANK_VOICES else None  # saves a search
        alone = self._opinion(own, None, evidence, info, whole, None, near)
        if alone.state == SPEAKER or (alone.claim == ACCEPTED != pooled.claim):
            return alone
        stays = evidence.sure or alone.state == UNKNOWN or (held and held.state == UNKNOWN)
        return pooled if stays else pooled._replace(state=UNDECIDED)

    def _is_own(self, own: Search, row: int, sure: bool) -> bool:
        """Whether a turn's own speech bears out its cluster's name. The peers may all be unlike both."""
        if not sure and own.score(row, with_peers=False) < self.gallery.thresholds.alone.quantile(LIKE_THE_NAMED):
            return False
        return own.score(row) >= self.threshold(1, SURE_OWN_SHARE if sure else OWN_SHARE * _fullness(own.seconds))

    def _rank(self, heard: Search, info: StreamInfo, near: Ints | None) -> tuple[Ranking, int]:
        """With how many voices may be named."""
        members = self.gallery.rows_of([self._only]) if self._only else self.gallery.members(info.group)
        ranking = heard.best(members, info.group) if near is None else heard.best(near, near.tobytes())
        return ranking, len(self.gallery if members is None else members)

    def _opinion(
        self,
        heard: Search,
        own: Search | None,
        evidence: Evidence,
        info: StreamInfo,
        whole: bool,
        held: Opinion | None,
        near: Ints | None = None,
    ) -> Opinion:
        gallery, seconds = self.gallery, heard.seconds
        nameable = evidence.surely_speech and seconds >= MIN_NAMED_SECONDS
        share = WHOLE_SHARE if whole else LOOK_SHARE * _fullness(seconds) ** 3
        share /= 1 if own or not evidence.own else evidence.chances
        doubt = WHOLE_SHARE * (1 + DOUBT_SECONDS / seconds)

        def answer(row: int, score: float, among: int, was_yes: bool, was_no: bool, part: float = 1) -> bool | None:
            if nameable and score >= self.threshold(among, HOLD_SHARE if was_yes else share * part):
                return True if not own or self._is_own(own, row, evidence.sure) else None
            settled = was_no or seconds >= SETTLED_SECONDS or score < self.threshold(among, doubt)
            return False if settled and seconds >= MIN_UNKNOWN_SECONDS else None

        claim, claim_score = REJECTED if info.claim else OPEN, -np.inf  # if they are not enrolled
        if info.claim and info.claim in gallery.rows:
            row, was = gallery.rows[info.claim], held.claim if held else OPEN
            claim_score = heard.score(row)
            accepted = answer(row, claim_score, 1, was == ACCEPTED, was == REJECTED, 1 if whole else CLAIM_SHARE)
            claim = OPEN if accepted is None else ACCEPTED if accepted else REJECTED
        (rows, scores), voices = self._rank(heard, info, near)
        if not len(rows):
            state = UNKNOWN if not voices and seconds >= MIN_NAMED_SECONDS else UNDECIDED
            return NO_OPINION._replace(state=state, claim=claim, claim_score=claim_score)
        odds, best = np.exp(np.minimum(gallery.thresholds.log_odds(scores, seconds), 200)), int(rows[0])
        was_named, all_odds = bool(held and held.state == SPEAKER and held.best == best), odds.sum()
        named = answer(best, scores[0], voices, was_named, bool(held and held.state == UNKNOWN))
        state = UNKNOWN if named is False else SPEAKER if named and odds[0] >= MIN_LEAD * all_odds else UNDECIDED
        return Opinion(state, rows, scores, odds / (all_odds + STRANGER_ODDS * voices), claim, claim_score)


def _fullness(seconds: float) -> float:
    return min(seconds / FULL_LOOK_SECONDS, 1)
