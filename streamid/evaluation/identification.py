"""Closed-set error. Each take is scored once for each training length, and every sweep reads those scores."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from streamid.dsp.lanes import Ints
from streamid.engine.engine import FUSED, RULES
from streamid.engine.gallery import Gallery
from streamid.engine.tally import NOBODY, PRODUCT, VOTE
from streamid.evaluation.corpus import Corpus, Take, Track
from streamid.evaluation.hearing import Heard, Listener
from streamid.evaluation.plan import Plan
from streamid.evaluation.segments import FrameScorer, Scored, Segments
from streamid.evaluation.statistics import Counts, Row
from streamid.evaluation.training import Trained

SWEEP = (2, 5, 10, 20, 30, 50, 100, 200, 500)  # values of N, and numbers of speakers
CURVE_SECONDS = (0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 7.0, 10.0)
DRAWS = 4  # of rivals for each take, when fewer than all the speakers are enrolled

Watcher = Callable[[Take, Scored], None]  # sees the frame scores under the longest training


class _Fused:
    """The fused rule follows a stream, so each of a take's segments is a stream of its own. It is heard once."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener, self._heard = listener, dict[tuple[bytes, int], Heard]()

    def scores(self, gallery: Gallery, scored: Scored, segments: Segments) -> np.ndarray | None:
        if not (self._listener and len(segments.stops)):
            return None
        if (key := (segments.stops.tobytes(), segments.frames)) not in self._heard:
            self._heard[key] = self._listener.hear(scored.audio(segments))
        return self._heard[key].scores(gallery)


class Identification:
    def __init__(self, corpus: Corpus, plan: Plan) -> None:
        self._corpus, self._plan, self._speakers = corpus, plan, len(corpus.names)
        self._combo_n = plan.combo_n(self._speakers)
        self._fewer = [count for count in SWEEP if count < self._speakers]
        self._ns = sorted({1, *self._fewer, self._combo_n, self._speakers})
        self._errors, self._sweep, self._right, self._lists = (Counts(self._speakers, plan.seed) for _ in range(4))
        self._confusion = np.zeros((len(plan.rules), self._speakers, self._speakers), np.int64)

    def run(self, models: list[Trained], track: Track, watchers: list[Watcher]) -> None:
        scorers, longest = [FrameScorer(trained.gallery) for trained in models], models[-1]
        listener = Listener(longest.gallery, self._plan.config) if len(self._plan.rules) > FUSED else None
        for number, take in enumerate(track(self._corpus.tests, description="Scoring")):
            samples, groups, fused = take.read(), self._draw_groups(take.speaker, number), _Fused(listener)
            for trained, scorer in zip(models, scorers, strict=True):
                scored = scorer(samples, take.rate)
                self._count_errors(take.speaker, trained, scored, fused, groups, trained is longest)
            self._count_recognition(take, longest.gallery, scored, fused)
            self._count_lists(take.speaker, scored)
            for watch in watchers:
                watch(take, scored)

    def _draw_groups(self, speaker: int, number: int) -> list[Ints]:
        """The speaker with random rivals, in the corpus's order so that ties do not favour them."""
        rng, others = np.random.default_rng([self._plan.seed, number]), np.delete(np.arange(self._speakers), speaker)
        orders = [rng.permutation(others) for _ in range(DRAWS)]  # a larger group holds the smaller: a paired sweep
        return [np.sort(np.append(order[: count - 1], speaker)) for order in orders for count in self._fewer]

    def _count_errors(
        self, speaker: int, trained: Trained, scored: Scored, fused: _Fused, groups: list[Ints], longest: bool
    ) -> None:
        cuts = {seconds: scored.segments(seconds, self._plan.hop_frames) for seconds in self._plan.segment_seconds}
        train, gallery = trained
        scores = {seconds: fused.scores(gallery, scored, segments) for seconds, segments in cuts.items()}
        for group in (*groups, np.arange(self._speakers)):
            among = scored.among(group)
            for seconds, segments in cuts.items():
                chosen = _leaders(among, segments, self._plan.combo_n(len(group)), scores[seconds], group)
                for index, rule in enumerate(self._plan.rules):
                    self._errors.add((train, seconds, len(group), rule), speaker, chosen[:, index] != speaker)
                    if longest and seconds == self._plan.trial_seconds and len(group) == self._speakers:
                        np.add.at(self._confusion[index, speaker], chosen[:, index], 1)
        for seconds, segments in cuts.items():
            for n in self._ns:
                self._sweep.add((train, seconds, n), speaker, scored.leaders(segments, n)[:, -1] != speaker)

    def _count_recognition(self, take: Take, gallery: Gallery, scored: Scored, fused: _Fused) -> None:
        def count(level: str, seconds: float | None, segments: Segments) -> None:
            scores = fused.scores(gallery, scored, segments)
            chosen = _leaders(scored, segments, self._combo_n, scores, np.arange(self._speakers))
            for index, rule in enumerate(self._plan.rules):
                self._right.add((level, seconds, rule), take.speaker, chosen[:, index] == take.speaker)

        frames = scored.scores[scored.frames["scored"], : self._speakers]
        self._right.add(("frame", None, None), take.speaker, frames.argmax(axis=1) == take.speaker)
        for seconds in sorted({*CURVE_SECONDS, *self._plan.segment_seconds}):
            count("segment", seconds, scored.segments(seconds, self._plan.hop_frames))
        for start, stop in take.spans():
            count("utterance", None, scored.between(start, stop))

    def _count_lists(self, speaker: int, scored: Scored) -> None:
        segments = scored.segments(self._plan.trial_seconds, self._plan.hop_frames)
        if len(segments.stops):
            standings = np.array(list(scored.standings(segments, 1)))
            ranks = (-standings).argsort(axis=2, kind="stable").argsort(axis=2)
            for n in self._ns[:-1]:
                product, vote = ranks[:, PRODUCT] < n, ranks[:, VOTE] < n
                self._lists.add((n, "overlap"), speaker, vote[product])
                self._lists.add((n, "speaker_in_product"), speaker, product[:, speaker])
                self._lists.add((n, "speaker_in_vote"), speaker, vote[:, speaker])

    def tables(self) -> dict[str, list[Row]]:
        names, rules = self._corpus.names, self._plan.rules
        errors, sweep, right, lists = self._errors, self._sweep, self._right, self._lists
        shares: dict[int, Row] = defaultdict(dict)
        for n, name in lists:
            shares[n] |= lists.rate((n, name), name)
        return {
            "errors": [
                dict(zip(("train_seconds", "segment_seconds", "speakers", "rule"), key, strict=True))
                | {"segments": errors.trials(key)}
                | errors.rate(key, "error")
                | errors.improvement(key, (*key[:3], "product"))
                for key in sorted(errors, key=lambda key: key[:3])
            ],
            "combo_sweep": [
                dict(zip(("train_seconds", "segment_seconds", "n"), key, strict=True))
                | sweep.rate(key, "error")
                | sweep.improvement(key, (*key[:2], 1))
                for key in sorted(sweep)
            ],
            "list_overlap": [{"n": n, "chance": round(n / len(names), 5)} | row for n, row in shares.items()],
            "recognition": [
                dict(zip(("level", "segment_seconds", "rule"), key, strict=True))
                | {"trials": right.trials(key)}
                | right.rate(key, "rate")
                for key in sorted(right, key=lambda key: (key[0], key[1] or 0))
            ],
            "confusion": [
                {"rule": rules[rule], "speaker": names[true], "named": names[named], "segments": int(segments)}
                for (rule, true, named), segments in np.ndenumerate(self._confusion)
                if segments
            ],
        }


def _leaders(scored: Scored, segments: Segments, combo_n: int, fused: np.ndarray | None, group: Ints) -> Ints:
    """As [segment, rule], by the corpus's numbers for the speakers."""
    leaders = np.full((len(segments.stops), len(RULES)), NOBODY)
    leaders[:, :FUSED] = scored.leaders(segments, combo_n)
    if fused is not None:
        embedded = np.isfinite(fused[:, group]).any(axis=1)  # as in the engine, product stands in until then
        leaders[:, FUSED] = np.where(embedded, fused[:, group].argmax(axis=1), leaders[:, PRODUCT])
    return group[leaders]
