"""Takes a batch of audio from any number of streams, and returns decisions. It has no files, threads or clock."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from streamid.audio import TICKS_PER_SECOND, AudioBatch
from streamid.config.engine import NO_WATCH, DecisionSettings, Rule, StreamInfo, WatchSettings
from streamid.dsp.frontend import PIECE_SAMPLES, Framed
from streamid.dsp.lanes import Ints, aligned
from streamid.dsp.presets import BANDS, TELEPHONE, WIDE
from streamid.engine.banks import Aligned
from streamid.engine.diarizer import Diarizer, FinishedTurn
from streamid.engine.gallery import Gallery, Prints
from streamid.engine.ring import CAPACITY, SpeechRing
from streamid.engine.rules import Nomination, Rules
from streamid.engine.schedule import CHECKING, LOOKING, OVERDRAWN_FRAMES, Schedule
from streamid.engine.summary import Summary, summarise
from streamid.engine.tally import NOBODY, PRODUCT
from streamid.engine.tracker import MIN_TURN_FRAMES, Heard, Stretch, Tracker
from streamid.engine.verdict import OPEN, SILENCE, SPEAKER, UNDECIDED, VERDICT, Evidence, Judge, Opinion
from streamid.jit import kernel
from streamid.models.changes import DIMENSIONS
from streamid.models.voiceprint import SEGMENT_FRAMES

RULES: tuple[Rule, ...] = ("product", "vote", "combo", "fused")
FUSED = RULES.index("fused")


class Budget(Protocol):
    """Limits the CPU that embeddings take from live audio."""

    def spare(self) -> float:
        """The share of its savings that is left. It is negative while they are overdrawn."""

    def start(self) -> None:
        """An embedding begins. It is charged with the judgements that follow, which would not be made without it."""

    def stop(self) -> None: ...


class Decisions(NamedTuple):
    slots: Ints
    positions: Ints
    verdicts: np.ndarray  # of VERDICT, with the state under the configured rule
    leaders: Ints  # [decision, rule], as rows of the gallery or NOBODY
    best: Ints
    confidence: np.ndarray
    scores: np.ndarray  # of `best`; not a number if it has none


class Engine:
    def __init__(
        self,
        gallery: Gallery,
        settings: DecisionSettings,
        watch: WatchSettings = NO_WATCH,
        *,
        decisions: bool,
        turns: bool,
        budget: Budget | None = None,
        thorough: bool = False,
    ) -> None:
        """A `thorough` one embeds all speech, rather than only what is likely to change an answer."""
        self.gallery, self.settings, self.embeddings = gallery, settings, 0
        self.interval_ticks = round(settings.interval_seconds * TICKS_PER_SECOND) if decisions else 0
        self._model, self._budget = gallery.model, budget
        self.frontend, self.rules = self._model.extractor.frontend(), Rules(gallery, settings)
        self._ring = SpeechRing(self._model.extractor.embedder.fbank.width)
        self._tracker = Tracker(self._model.change_models, self._ring)
        self._schedule = Schedule(Judge(gallery, settings.stranger_rate, watch), thorough)
        self._diarizer = Diarizer(self._tracker, self._schedule, self._embed)
        self._wanted = decisions, turns
        self._plan()

    def _plan(self) -> None:
        """A stream's candidates come from its opinions, so those are formed even if nobody asked for them."""
        decisions, turns = self._wanted
        self._schedule.reports_verdicts = decisions or self.rules.wants_candidates
        self._schedule.reports_turns = decisions or turns or self.rules.wants_candidates
        if self.gallery.mixed_bands:
            self._ring.keep_telephone()

    @property
    def judge(self) -> Judge:
        return self._schedule.judge

    def open(self, slots: list[int]) -> None:
        for stage in (self.frontend, self.rules, self._ring, self._tracker) if slots else ():
            stage.open(slots)
        for slot in slots:
            self._diarizer.open(slot)

    def resume(self, slots: list[int], positions: Ints) -> None:
        """Continue another engine's streams from their positions."""
        self.open(slots)
        self.frontend.framer.resume(slots, positions, self.interval_ticks)
        self.rules.resume(slots, positions, self.interval_ticks)

    def describe(self, slot: int, info: StreamInfo) -> None:
        conversation = self._diarizer.conversations[slot]
        before, conversation.info = conversation.info, info
        if (info.claim, info.group) != (before.claim, before.group):
            self.rules.limit(slot, info.group)
            self._reconsider(slot, keep=False)

    def adopt(self, gallery: Gallery, settings: DecisionSettings, watch: WatchSettings) -> bool:
        """Go on with another gallery, keeping all that streams have heard. False if it needs another engine."""
        shape, old_shape = (
            (each.window_seconds, each.interval_seconds, each.combo_n) for each in (settings, self.settings)
        )
        if (gallery.model.key, gallery.preset, shape) != (self._model.key, self.gallery.preset, old_shape):
            return False
        rows, slots = gallery.rows_by_id, list(self._diarizer.conversations)
        moved = np.array([*(rows.get(entry.id, NOBODY) for entry in self.gallery.entries), NOBODY])
        self.gallery, self.settings, self._schedule.judge = (
            gallery,
            settings,
            Judge(gallery, settings.stranger_rate, watch),
        )
        self.rules.adopt(gallery, moved, slots, self.frontend.framer.positions(slots), self.interval_ticks)
        self._plan()
        verdicts = self._tracker.arrays.streams["verdict"]
        verdicts["rows"][slots] = moved[verdicts["rows"][slots] - 1] + 1
        verdicts["watched"][slots] = 0
        for slot in slots:
            conversation = self._diarizer.conversations[slot]
            for holder in (*conversation.turns, *conversation.clusters):
                holder.held = holder.held and holder.held._replace(rows=moved[holder.held.rows])
            claim = conversation.info.claim
            self._reconsider(slot, keep=bool(verdicts["rows"][slot, 0]) and (not claim or claim in gallery.rows))
        return True

    def _reconsider(self, slot: int, keep: bool) -> None:
        """Look again at the next decision. Unless its answer may be kept until then, it is withdrawn now."""
        stream, conversation = self._tracker.arrays.streams[slot], self._diarizer.conversations[slot]
        conversation.stale = True
        stream["look_at"] = min(stream["look_at"], MIN_TURN_FRAMES)
        stream["reserve"] = CHECKING if keep else LOOKING  # a new gallery is not to take the whole budget at once
        for turn in conversation.turns:
            turn.judged = False
        if not keep:
            stream["verdict"]["state"], stream["verdict"]["claim"], stream["verdict"]["rows"] = UNDECIDED, OPEN, 0
            for holder in (*conversation.turns, *conversation.clusters):
                holder.held = None

    def process(self, batch: AudioBatch) -> Iterator[tuple[Decisions, list[tuple[int, FinishedTurn]]]]:
        """The streams must be open. Each finished turn comes with the index of the decision that it precedes."""
        for piece in batch.pieces(PIECE_SAMPLES) if len(batch.slots) else ():
            framed = self.frontend.process(piece, self.interval_ticks)
            bands = [self._align(framed, framed.scored(band), band) for band in range(len(BANDS))]
            telephone = self.frontend.as_telephone(framed) if self.gallery.mixed_bands else None
            marks, verdicts, nominations, turns = framed.cut.marks, np.zeros(len(framed.cut.marks), VERDICT), [], []
            self._tracker.spare = self._spare()
            for reason, slot, frame, mark in self._tracker.follow(self._heard(framed, bands, telephone), verdicts):
                nominations += self._nomination(frame, mark, slot, self._diarizer.serve(reason, slot))
                turns += [(mark, turn) for turn in self.take_turns()]
                self._tracker.spare = self._spare()
            as_telephone = None
            if telephone:
                chosen = np.flatnonzero(telephone.frames["scored"] & (framed.frames["band"] == WIDE))
                as_telephone = self._align(telephone, chosen, TELEPHONE)
            leaders = self.rules.update(piece, self.interval_ticks, framed, bands, as_telephone, nominations)
            yield self._decide(marks["slot"].copy(), marks["position"], verdicts, leaders), turns

    def take_turns(self) -> list[FinishedTurn]:
        turns, self._diarizer.finished = self._diarizer.finished, []
        return turns

    def end_turns(self, slots: list[int]) -> None:
        for slot in slots:
            for nomination in self._nomination(0, 0, slot, self._diarizer.end_turn(slot, closing=True)):
                self.rules.nominate(nomination)

    def close(self, slots: list[int]) -> tuple[Decisions, list[Summary]]:
        """Judge streams as a whole, and forget their voices."""
        self.end_turns(slots)
        verdicts, summaries, conversations = np.zeros(len(slots), VERDICT), [], self._diarizer.conversations
        for verdict, slot in zip(verdicts, slots, strict=True):
            conversation = conversations.pop(slot)
            summaries.append(summary := summarise(conversation, self._tracker.arrays.voices[slot], self.judge))
            summary.opinion.write(verdict)
            if not summary.people:
                self._guess(slot, conversation.info)._replace(state=SILENCE, claim=summary.opinion.claim).write(verdict)
            verdict["label"] = summary.people[0].labels[0] if summary.people else 0
        self._tracker.spare, positions = self._spare(), self.frontend.framer.positions(slots)
        return self._decide(np.array(slots), positions, verdicts, self.rules.whole(slots)), summaries

    def _guess(self, slot: int, info: StreamInfo) -> Opinion:
        """Who is nearest to the scraps of a stream that had too little speech for a turn."""
        written, band = self._ring.written(slot), int(self._tracker.arrays.streams[slot]["band"])
        frames = range(max(written - SEGMENT_FRAMES, 0), written)
        prints = self._embed(slot, frames, self._schedule.bands(band), CHECKING) if frames and self.gallery else {}
        return self.judge(Evidence(band, prints, None, surely_speech=False), info, whole=True)

    def verdict(self, slot: int) -> np.void:
        return self._tracker.arrays.streams[slot]["verdict"]

    def _spare(self) -> float:
        """Once what has been spent is paid."""
        if not self._budget:
            return np.inf
        self._budget.stop()
        return self._budget.spare()

    def _align(self, framed: Framed, chosen: Ints, band: int) -> Aligned | None:
        if not len(chosen):
            return None
        return Aligned(framed.features, chosen, self._model.extractor.ubms[band].aligner.align(framed.features, chosen))

    def _heard(self, framed: Framed, bands: list[Aligned | None], telephone: Framed | None) -> Heard:
        frames, coordinates = framed.frames, aligned(len(framed.frames), DIMENSIONS)
        for band, each in enumerate(bands):
            if each:
                self._model.coordinate_maps(band).apply(*each, coordinates)
        fbanks = self._model.extractor.embedder.fbank.analyse(framed.cut, np.flatnonzero(frames["kept"]))
        again = (telephone.features, telephone.frames) if telephone else (framed.features[:0], frames[:0])
        return Heard(frames, framed.features, coordinates, fbanks, *again, framed.cut.marks)

    def _embed(self, slot: int, frames: range, bands: list[int], reserve: float) -> Prints:
        if (spare := self._spare()) <= reserve:
            return {}
        frames = frames if spare > 0 else frames[-OVERDRAWN_FRAMES:]
        self.embeddings += len(bands)
        if self._budget:
            self._budget.start()
        return {band: self._model.extractor.voiceprint([self._ring.speech(slot, frames, band)], band) for band in bands}

    def _nomination(self, frame: int, mark: int, slot: int, served: tuple[Opinion, Stretch] | None) -> list[Nomination]:
        if not (served and self.rules.takes(slot, served[0].rows, served[1].band)):
            return []
        band, written = served[1].band, self._ring.written(slot)
        speech = self._ring.speech(slot, range(max(written - CAPACITY, 0), written), band)
        return [Nomination(frame, mark, slot, served[0].rows, band, speech)]

    def _decide(self, slots: Ints, positions: Ints, verdicts: np.ndarray, tallied: Ints) -> Decisions:
        count, rule = len(slots), RULES.index(self.settings.rule)
        columns = np.empty((count, len(RULES)), np.int64), np.empty(count, np.int64), np.zeros(count), np.empty(count)
        _apply_rule(verdicts, tallied, rule, *columns)
        return Decisions(slots, positions, verdicts, *columns)


@kernel
def _apply_rule(
    verdicts: np.ndarray,
    tallied: Ints,
    rule: int,
    leaders: Ints,
    best: Ints,
    confidence: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Until a voice has been embedded, product stands in for fused. Any rule's name needs the fused verdict."""
    for index in range(len(verdicts)):
        verdict, fused = verdicts[index], verdicts[index]["rows"][0] - 1
        for paper_rule in range(FUSED):
            leaders[index, paper_rule] = tallied[index, paper_rule]
        leaders[index, FUSED] = fused if fused != NOBODY else tallied[index, PRODUCT]
        best[index] = leaders[index, rule] if leaders[index, rule] != NOBODY else leaders[index, FUSED]
        if verdict["state"] == SPEAKER and best[index] != fused:
            verdict["state"] = UNDECIDED
        scores[index] = np.nan
        for place in range(len(verdict["rows"])):
            if verdict["rows"][place] - 1 == best[index] != NOBODY and verdict["state"] != SILENCE:
                confidence[index], scores[index] = verdict["confidence"][place], verdict["scores"][place]
