"""Joins one source's batches to the engine, and turns its answers into events with names."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

import numpy as np
import soundfile

from streamid.audio import TELEPHONE_RATE, TICKS_PER_SECOND, WIDE_RATE, AudioBatch, Block, Samples
from streamid.budget import CpuBudget
from streamid.config import Config
from streamid.config.engine import NO_INFO, NO_WATCH, Rule, StreamInfo, WatchSettings
from streamid.engine.diarizer import FinishedTurn
from streamid.engine.engine import RULES, Decisions, Engine
from streamid.engine.gallery import Gallery
from streamid.engine.summary import Summary, with_hindsight
from streamid.engine.tally import NOBODY
from streamid.engine.verdict import CLAIM_STATES, OPEN, SILENCE, SPEAKER, STATES, Opinion
from streamid.errors import StreamidError
from streamid.events import Claim, Decision, End, Event, Leaders, Start, TalkTime, Turn, Watch, wall_clock
from streamid.names import clean_name, numbered, shown
from streamid.notices import Notices
from streamid.voices.models import DATA, is_built_in

_shown, _numbered = functools.lru_cache(4096)(shown), functools.lru_cache(4096)(numbered)


@dataclass(frozen=True)
class Standings:
    """How a stream stood at its latest decision."""

    level_db: float  # relative to full scale
    band: Literal["wide", "telephone"]
    # Best first. product: mean log-likelihood; vote, combo: share of frames; fused: deviations above a stranger.
    ranks: dict[Rule, list[tuple[str, float]]]


class Session:
    """One for each source, used from one thread."""

    def __init__(
        self,
        gallery: Gallery,
        config: Config,
        *,
        decisions: bool = True,
        turns: bool = True,
        hindsight: bool = False,
        budgeted: bool = False,
        dated: bool = False,
        thorough: bool = False,
    ) -> None:
        """With `hindsight`, a stream's turns wait for its end. Live audio is `budgeted`, and its events are `dated`."""
        self.gallery, self.config, self.streams = gallery, config, dict[int, str]()
        self._turns, self._hindsight, self._dated = turns, hindsight, dated
        self._budget = CpuBudget(config.embedding.cpu_budget) if budgeted else None
        self._new_engine = functools.partial(
            Engine, decisions=decisions, turns=turns, budget=self._budget, thorough=thorough
        )
        self.engine = self._new_engine(gallery, config.decision, config.watch)
        self.infos: dict[int, StreamInfo] = {}  # of the streams that have any
        self._waiting: dict[int, list[FinishedTurn]] = defaultdict(list)
        self._pending: list[Event] = []
        self._notices = Notices()
        self._totals = dict.fromkeys(("audio_seconds", "embeddings", "embedding_fallbacks"), 0.0)

    def replace(self, gallery: Gallery, config: Config) -> None:
        """Open streams go on with all that they have heard, unless the model or the window has changed."""
        slots, old = list(self.streams), self.engine
        if (gallery.fingerprint, config.decision, config.watch) != (
            self.gallery.fingerprint,
            self.config.decision,
            self.config.watch,
        ):
            if not old.adopt(gallery, config.decision, config.watch):
                old.end_turns(slots)
                for turn in old.take_turns():
                    if turn.opinion.state != SPEAKER or self.gallery.names[turn.opinion.best] in gallery.rows:
                        self._pending += self._finished(turn)
                self.engine = self._new_engine(gallery, config.decision, config.watch)
                self.engine.resume(slots, old.frontend.framer.positions(slots))
                for slot, info in self.infos.items():
                    self.engine.describe(slot, info)
            self.gallery = gallery
        self.config = config
        if self._budget:
            self._budget.share = config.embedding.cpu_budget

    def describe(self, slot: int, info: StreamInfo) -> None:
        """From now on."""
        before = self.infos.pop(slot, NO_INFO)
        if info != NO_INFO:
            self.infos[slot] = info = info.cleaned()
        self.engine.describe(slot, info)
        if info.claim != before.claim:
            time = int(self.engine.frontend.framer.positions([slot])[0]) / TICKS_PER_SECOND
            claim = Claim(info.claim, CLAIM_STATES[OPEN]) if info.claim else None
            self._pending += self._notices.claim(self.streams[slot], time, claim, info.tags or None)

    def process(self, batch: AudioBatch) -> list[Event]:
        self.streams.update(batch.opened)
        self.engine.open(list(batch.opened))
        defaults = self.config.stream
        for slot, info in (dict.fromkeys(batch.opened, NO_INFO) | batch.described).items():
            self.describe(
                slot, StreamInfo(defaults.tags | info.tags, info.claim or defaults.claim, info.group or defaults.group)
            )
        events: list[Event] = [
            Start(name, 0.0, tags=self.infos.get(slot, NO_INFO).tags or None) for slot, name in batch.opened.items()
        ]
        events, self._pending = events + self._pending, []
        self._totals["audio_seconds"] += float((np.diff(batch.bounds) / batch.rates).sum())
        for decisions, finished in self.engine.process(batch):
            events += self._interleaved(decisions, finished)
        if batch.closed:
            events += self._close(batch)
        if self._dated:
            now = wall_clock()
            for event in events:
                event.at = now
        return events

    def _interleaved(self, decisions: Decisions, finished: list[tuple[int, FinishedTurn]]) -> list[Event]:
        """Each turn goes before the first decision that came after it was known, however the audio was cut."""
        events, verdicts = self._events(decisions, Decision), decisions.verdicts
        others: list[tuple[int, Event]] = []
        for index in np.flatnonzero(verdicts["watched"]).tolist():
            heard = int(verdicts["watched"][index]) - 1, float(verdicts["watched_score"][index])
            others += [(index + 1, notice) for notice in self._watch(events[index], *heard)]
        for index, event in enumerate(events) if self.infos else ():
            if event.claim:
                changes = self._notices.claim(event.stream, event.time, event.claim, event.tags)
                others += [(index + 1, change) for change in changes]
        others += [(mark, event) for mark, turn in finished for event in self._finished(turn)]
        for index, event in sorted(others, key=itemgetter(0))[::-1]:
            events.insert(index, event)
        return events

    def _finished(self, turn: FinishedTurn) -> list[Event]:
        if self._turns and self._hindsight:
            self._waiting[turn.slot].append(turn)
        if self._hindsight or not self._turns:
            return []
        event = self._turn(turn)
        return [event, *self._watch(event, turn.opinion.watched, turn.opinion.watched_score)]

    def _watch(self, cause: Decision | Turn, row: int, score: float) -> list[Watch]:
        return [] if row == NOBODY else self._notices.watch(cause, self.gallery.entries[row], score, self.config.watch)

    def _close(self, batch: AudioBatch) -> list[Event]:
        decisions, summaries = self.engine.close(list(batch.closed))
        events = [event for turn in self.engine.take_turns() for event in self._finished(turn)]
        for end, summary, (slot, packets) in zip(
            self._events(decisions, End), summaries, batch.closed.items(), strict=True
        ):
            end.packets, end.heard = packets, self._heard(summary)
            events += map(self._turn, with_hindsight(self._waiting.pop(slot, []), summary))
            for person in summary.people:
                events += self._watch(end, person.opinion.watched, person.opinion.watched_score)
            events += [*self._notices.claim(end.stream, end.time, end.claim, end.tags), end]
            self._notices.forget(self.streams.pop(slot))
            self.infos.pop(slot, None)
        return events

    def _events(self, decisions: Decisions, kind: type[Decision]) -> list:
        names, streams, verdicts = self.gallery.name_array, self.streams, decisions.verdicts
        columns = (
            slots := decisions.slots.tolist(),
            (decisions.positions / TICKS_PER_SECOND).tolist(),
            verdicts["state"].tolist(),
            names[decisions.best].tolist(),
            decisions.confidence.round(3).tolist(),
            names[decisions.leaders].tolist(),
            verdicts["label"].tolist(),
            decisions.scores.round(2).tolist(),
        )
        events = [
            kind(
                streams[slot],
                time,
                STATES[state],
                best if state == SPEAKER else None,
                best,
                confidence,
                Leaders(*leaders),
                _shown(best) if state == SPEAKER else None if state == SILENCE else _numbered(label),
                score if score == score else None,
            )
            for slot, time, state, best, confidence, leaders, label, score in zip(*columns, strict=True)
        ]
        for event, slot, claim in zip(events, slots, verdicts["claim"].tolist(), strict=True) if self.infos else ():
            self._annotate(event, slot, claim)
        if not is_built_in(self.gallery.model):
            for event, embedded in zip(events, (verdicts["rows"][:, 0] > 0).tolist(), strict=True):
                event.basis = "embedding" if embedded else "gmm"
        if self._budget:
            self._totals["embedding_fallbacks"] += int(verdicts["late"].sum())
        return events

    def _annotate(self, event: Decision | Turn, slot: int, claim: int) -> None:
        if info := self.infos.get(slot):
            event.tags, event.claim = info.tags or None, Claim(info.claim, CLAIM_STATES[claim]) if info.claim else None

    def _named(self, opinion: Opinion, number: int) -> tuple[str | None, str]:
        """The speaker, and the label."""
        speaker = self.gallery.names[opinion.best] if opinion.state == SPEAKER else None
        return speaker, _shown(speaker) if speaker else _numbered(number)

    def _turn(self, turn: FinishedTurn) -> Turn:
        opinion, (speaker, label) = turn.opinion, self._named(turn.opinion, turn.label)
        confidence, score = (
            (round(float(opinion.confidence[0]), 3), round(float(opinion.scores[0]), 2))
            if len(opinion.rows)
            else (0.0, None)
        )
        times, best = (
            (turn.start / TICKS_PER_SECOND, turn.end / TICKS_PER_SECOND),
            self.gallery.name_array[opinion.best],
        )
        event = Turn(self.streams[turn.slot], *times, STATES[opinion.state], speaker, best, confidence, label, score)
        self._annotate(event, turn.slot, opinion.claim)
        return event

    def _heard(self, summary: Summary) -> tuple[TalkTime, ...]:
        named = ((*self._named(person.opinion, min(person.labels)), person.seconds) for person in summary.people)
        return tuple(TalkTime(label, speaker, round(seconds, 2)) for speaker, label, seconds in named)

    def standings(self, slot: int, top: int = 5) -> Standings:
        names, verdict, (rows, table) = (
            self.gallery.name_array,
            self.engine.verdict(slot),
            self.engine.rules.standings(slot),
        )
        ranks: dict[Rule, list[tuple[str, float]]] = {rule: [] for rule in RULES}
        for rule, scores in zip(RULES, table, strict=False):
            if scores.any():
                order = np.lexsort((-table[0], -scores))[:top]
                ranks[rule] = list(zip(names[rows[order]].tolist(), scores[order].tolist(), strict=True))
        ranks["fused"] = [
            (names[row - 1], float(score)) for row, score in zip(verdict["rows"], verdict["scores"], strict=True) if row
        ][:top]
        frontend = self.engine.frontend
        return Standings(frontend.level_db(slot), "telephone" if frontend.band(slot) else "wide", ranks)

    def counters(self) -> dict[str, float]:
        self._totals["embeddings"] += self.engine.embeddings
        self.engine.embeddings = 0
        return self._totals | {"embedding_cpu_seconds": self._budget.spent_seconds if self._budget else 0.0}


def check_info(info: StreamInfo, gallery: Gallery, watch: WatchSettings = NO_WATCH) -> None:
    """A mistyped claim or group would quietly reject or hide everyone."""
    if info.claim and info.cleaned().claim not in gallery.rows:
        raise StreamidError(f"{info.claim} is not enrolled, so cannot be claimed")
    for group in filter(None, (info.group, *watch.groups)):
        if clean_name(group) not in gallery.groups:
            raise StreamidError(f"nobody is in the group {group}. Try: streamid speakers group {group} NAME")


def sample_speech() -> Samples:
    return soundfile.read(DATA / "demo/voices/Cori.opus", 3 * WIDE_RATE, dtype="float32")[0]


def warm_up(gallery: Gallery, config: Config) -> None:
    """Compile or load every kernel now, rather than under the first live audio."""
    speech = sample_speech()[:WIDE_RATE]
    session, turns = Session(gallery, config), (0, 4 * TICKS_PER_SECOND)  # the second is compared with the first
    blocks = [Block(0, WIDE_RATE, at, speech) for at in turns] + [Block(1, TELEPHONE_RATE, 0, speech[::2])]
    session.process(AudioBatch.of(blocks, opened={0: "", 1: ""}))
    session.standings(0)
    session.engine.adopt(gallery, config.decision, config.watch)
    session.process(AudioBatch(closed={0: None, 1: None}))
