"""Runs the paper's three rules over a gallery: over everyone or, in a large one, over each stream's candidates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamid.audio import TICKS_PER_SECOND, AudioBatch
from streamid.config.engine import DecisionSettings
from streamid.dsp.frontend import Framed, Frontend
from streamid.dsp.lanes import Floats, Ints, aligned, padded_rows
from streamid.dsp.presets import FRONTENDS
from streamid.engine.banks import OUT_OF_THE_RUNNING, AdaptedBank, Aligned, PaperBank
from streamid.engine.candidates import CANDIDATES, CandidateBank
from streamid.engine.gallery import Gallery
from streamid.engine.tally import NOBODY, Tally
from streamid.models.voiceprint import Speech


class Nomination(NamedTuple):
    """A stream's new candidates, from one frame of a batch on."""

    frame: int
    mark: int
    slot: int
    rows: Ints  # best first
    band: int
    speech: Speech  # the stream's latest, on which newcomers are scored to catch up


class Rules:
    def __init__(self, gallery: Gallery, settings: DecisionSettings) -> None:
        self._settings, self._spec, self._gallery = settings, FRONTENDS[gallery.preset], gallery
        self._groups: dict[int, str] = {}  # by slot
        self._nominated: dict[int, tuple[int, list[int]]] = {}  # each slot's latest band and rows
        self._tally, self._candidates = self._new_tally(gallery)
        self._paper = self._paper_frontend(gallery)

    @property
    def wants_candidates(self) -> bool:
        return self._candidates is not None

    def takes(self, slot: int, rows: Ints, band: int) -> bool:
        """Whether to nominate these, which must then be done.

        The tail of a shortlist changes at every look, so candidates stay for as long as the best voice is among them.
        """
        held_band, held = self._nominated.get(slot, (None, []))
        if not self._candidates or not len(rows) or (band == held_band and rows[0] in held):
            return False
        self._nominated[slot] = band, rows[:CANDIDATES].tolist()
        return True

    def _new_tally(self, gallery: Gallery) -> tuple[Tally, CandidateBank | None]:
        candidates = CandidateBank(gallery.model.extractor.ubms) if len(gallery) and not gallery.bank else None
        columns, seconds = CANDIDATES if candidates else len(gallery), self._settings.window_seconds
        capacity = math.ceil(seconds * self._spec.frames_per_second * 1.01) + 2  # hops are rounded
        combo_n = self._settings.combo_n or max(columns // 2, 1)
        return Tally(columns, round(seconds * TICKS_PER_SECOND), capacity, combo_n), candidates

    def _paper_frontend(self, gallery: Gallery) -> Frontend | None:
        return Frontend(self._spec, band=gallery.bank.band) if isinstance(gallery.bank, PaperBank) else None

    def open(self, slots: list[int]) -> None:
        for stage in (self._tally, self._candidates, self._paper):
            if stage:
                stage.open(slots)
        for slot in slots:
            self.limit(slot, None)

    def resume(self, slots: list[int], positions: Ints, interval_ticks: int) -> None:
        if self._paper:
            self._paper.framer.resume(slots, positions, interval_ticks)

    def limit(self, slot: int, group: str | None) -> None:
        self._groups.pop(slot, None)
        self._nominated.pop(slot, None)
        if group is not None:
            self._groups[slot] = group

    def adopt(self, gallery: Gallery, moved: Ints, slots: list[int], positions: Ints, interval_ticks: int) -> None:
        """`moved` has each old row's new one, or NOBODY. Those who stay keep their scores."""
        old, old_gallery, self._gallery = self._tally, self._gallery, gallery
        self._nominated.clear()
        if self._candidates and len(gallery) and not gallery.bank:
            self._candidates.renumber(moved)
            return
        had_everyone = old_gallery.bank is not None
        self._tally, self._candidates = self._new_tally(gallery)
        same_band = (
            isinstance(old_gallery.bank, PaperBank)
            and isinstance(gallery.bank, PaperBank)
            and old_gallery.bank.band == gallery.bank.band
        )
        if not same_band:
            self._paper = self._paper_frontend(gallery)
        if not slots:
            return
        for stage in (self._tally, self._candidates, None if same_band else self._paper):
            if stage:
                stage.open(slots)
        if not same_band:
            self.resume(slots, positions, interval_ticks)
        if had_everyone and gallery.bank and (same_band or not self._paper):
            sources = np.full(len(gallery) + 1, NOBODY)
            sources[moved[:-1]] = np.arange(len(moved) - 1)
            self._tally.carry_over(old, slots, sources[:-1])

    def update(
        self,
        piece: AudioBatch,
        interval_ticks: int,
        framed: Framed,
        bands: Sequence[Aligned | None],
        as_telephone: Aligned | None,
        nominations: Sequence[Nomination],
    ) -> Ints:
        """The gallery's rows that lead at each mark, as [mark, rule]."""
        bank, frames, marks = self._gallery.bank, framed.frames, framed.cut.marks
        if self._candidates:
            return self._update_candidates(self._candidates, frames, marks, bands, nominations)
        if isinstance(bank, AdaptedBank):
            scores = bank.score(len(frames), bands, as_telephone)
        elif bank and self._paper:
            framed = self._paper.process(piece, interval_ticks)
            frames, marks, scores = framed.frames, framed.cut.marks, bank.score(framed)
        else:
            return np.full((len(marks), 3), NOBODY)
        if self._groups:
            self._bar_outsiders(frames["slot"], scores)
        return self._within_groups(marks["slot"], self._tally.update(frames, scores, marks))

    def whole(self, slots: list[int]) -> Ints:
        return self._within_groups(np.array(slots), self._rows(np.array(slots), self._tally.whole(slots)))

    def standings(self, slot: int) -> tuple[Ints, np.ndarray]:
        """The gallery's rows, and their standing in the window as [rule, row]."""
        table = self._tally.standings(slot)
        rows = self._candidates.rows(slot) if self._candidates else np.arange(table.shape[1])
        if (members := self._gallery.members(self._groups.get(slot))) is not None:
            rows = np.where(np.isin(rows, members), rows, NOBODY)
        return rows[rows != NOBODY], table[:, rows != NOBODY]

    def _by_group(self, slots: Ints) -> list[tuple[Ints, np.ndarray]]:
        """For each group in use, which of `slots` it limits, and whether each row, or NOBODY, is outside it."""
        found = []
        for group in set(self._groups.values()):
            outside = np.ones(len(self._gallery) + 1, np.bool_)
            outside[self._gallery.members(group)] = False
            limited = [slot for slot, each in self._groups.items() if each == group]
            found.append((np.flatnonzero(np.isin(slots, limited)), outside))
        return found

    def _bar_outsiders(self, slots: Ints, scores: Floats) -> None:
        for frames, outside in self._by_group(slots):
            scores[np.ix_(frames, np.flatnonzero(outside[:-1]))] = OUT_OF_THE_RUNNING

    def _within_groups(self, slots: Ints, leaders: Ints) -> Ints:
        for marks, outside in self._by_group(slots) if self._groups else ():
            leaders[marks] = np.where(outside[leaders[marks]], NOBODY, leaders[marks])
        return leaders

    def _rows(self, slots: Ints, columns: Ints) -> Ints:
        if not self._candidates:
            return columns
        return np.where(columns == NOBODY, NOBODY, np.take_along_axis(self._candidates.rows(slots), columns, axis=1))

    def _update_candidates(
        self,
        bank: CandidateBank,
        frames: np.ndarray,
        marks: np.ndarray,
        bands: Sequence[Aligned | None],
        nominations: Sequence[Nomination],
    ) -> Ints:
        scores, leaders, first, first_mark = aligned(len(frames), bank.width), [], 0, 0
        slots = frames["slot"].astype(np.int64)
        for nomination in (*nominations, None):
            last, last_mark = nomination[:2] if nomination else (len(frames), len(marks))
            for band, each in enumerate(bands):
                if each:
                    bank.score(band, each, slots, range(first, last), scores)
            due = marks[first_mark:last_mark].copy()
            due["frames_before"] -= first
            leaders.append(self._rows(due["slot"], self._tally.update(frames[first:last], scores[first:last], due)))
            if nomination:
                self.nominate(nomination)
            first, first_mark = last, last_mark
        return self._within_groups(marks["slot"], np.concatenate(leaders))

    def nominate(self, nomination: Nomination) -> None:
        """Candidates who stay keep their columns."""
        _, _, slot, rows, band, speech = nomination
        bank = self._candidates
        assert bank
        changed = bank.hold(slot, band, rows[:CANDIDATES].tolist(), self._gallery)
        if not changed:
            return
        features = padded_rows(speech.features[speech.scored])
        frames, scores = np.arange(len(features)), aligned(len(features), bank.width)
        alignment = self._gallery.model.extractor.ubms[band].aligner.align(features, frames)
        bank.score(band, Aligned(features, frames, alignment), np.full(len(frames), slot), range(len(frames)), scores)
        self._tally.replace(slot, np.array(changed), scores)
