"""Scores each stream's frames against a few voices of its own choosing, when there are too many to score them all."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamid.dsp.lanes import (
    WIDTH,
    Floats,
    Ints,
    aligned,
    exp2,
    fma,
    load,
    load_bytes,
    log2,
    padded,
    padded_rows,
    prefetch,
    splat,
    store,
    total,
)
from streamid.dsp.slots import Slots
from streamid.engine.banks import Aligned
from streamid.engine.gallery import Gallery
from streamid.engine.tally import NOBODY
from streamid.jit import kernel
from streamid.models.alignment import TOP
from streamid.models.gmm import LN2
from streamid.models.space import OFFSET_STEP
from streamid.models.ubm import Ubm

CANDIDATES = 8
_EMPTY = 0  # a pool's place for no voice
_LOOKAHEAD = 3  # frames


class _Pool:
    """One band's MAP offsets of the voices that are candidates now, each held once however many streams have it."""

    def __init__(self, ubm: Ubm) -> None:
        self.means, self.scales = padded_rows(ubm["means"]), padded_rows(OFFSET_STEP / ubm["deviations"])
        self.offsets = np.zeros((1, *self.means.shape), np.int8)  # [place, gaussian, padded dimension]
        self._places: dict[tuple[str, str], int] = {}  # by id and version
        self._voices: dict[int, tuple[str, str]] = {}
        self._users, self._free = Counter[int](), list[int]()

    def take(self, gallery: Gallery, row: int, band: int) -> int:
        voice = gallery.entries[row].id, gallery.entries[row].version
        if voice not in self._places:
            if (record := gallery.record(row, band)) is None:
                return _EMPTY
            place, offsets = self._free.pop() if self._free else self._new_place(), record["offsets"][0]
            self._places[voice], self._voices[place], self.offsets[place, :, : offsets.shape[1]] = place, voice, offsets
        self._users[self._places[voice]] += 1
        return self._places[voice]

    def release(self, place: int) -> None:
        if place != _EMPTY:
            self._users[place] -= 1
            if not self._users[place]:
                del self._places[self._voices.pop(place)]
                self._free.append(place)

    def _new_place(self) -> int:
        if (place := len(self._places) + 1) == len(self.offsets):
            # Untouched zeros take no memory, so growing far ahead is free.
            held, self.offsets = self.offsets, np.zeros((min(16 * place, place + 16384), *self.means.shape), np.int8)
            self.offsets[:place] = held
        return place


class _Candidates(NamedTuple):
    rows: Ints  # [slot, candidate], plus one
    places: Ints  # in the band's pool
    bands: Ints


class CandidateBank(Slots[_Candidates]):
    """The same ratios as an `AdaptedBank`."""

    width = padded(CANDIDATES)

    def __init__(self, ubms: tuple[Ubm, ...]) -> None:
        rows, places = np.zeros((2, 1, CANDIDATES), np.int64)
        super().__init__(_Candidates(rows, places, np.zeros(1, np.int64)))
        self._pools = list(map(_Pool, ubms))
        self._work = aligned(2, max(pool.means.shape[1] for pool in self._pools))

    def open(self, slots: list[int]) -> None:
        for slot in slots:
            for column in range(CANDIDATES) if slot < self.capacity else ():
                self._drop(slot, column)
        super().open(slots)

    def rows(self, slots: Ints | int) -> Ints:
        return self.arrays.rows[slots] - 1

    def hold(self, slot: int, band: int, rows: list[int], gallery: Gallery) -> list[int]:
        """Those who stay keep their columns. Returns the others, unless there is no newcomer."""
        state = self.arrays
        held = self.rows(slot).tolist() if state.bands[slot] == band else [NOBODY] * CANDIDATES
        if not (newcomers := [row for row in rows if row not in held]):
            return []
        freed = [column for column, row in enumerate(held) if row not in rows]
        for column in freed:
            self._drop(slot, column)
        state.bands[slot] = band
        for column, row in zip(freed, newcomers, strict=False):
            state.rows[slot, column], state.places[slot, column] = row + 1, self._pools[band].take(gallery, row, band)
        return freed

    def renumber(self, moved: Ints) -> None:
        """`moved` has each old row's new one, or NOBODY."""
        state = self.arrays
        state.rows[:] = moved[state.rows - 1] + 1
        for slot, column in np.argwhere((state.rows == 0) & (state.places != _EMPTY)).tolist():
            self._drop(slot, column)

    def _drop(self, slot: int, column: int) -> None:
        state = self.arrays
        self._pools[state.bands[slot]].release(int(state.places[slot, column]))
        state.rows[slot, column], state.places[slot, column] = 0, _EMPTY

    def score(self, band: int, frames: Aligned, slots: Ints, part: range, scores: Floats) -> None:
        """Only the frames in `part`. Streams whose candidates are for the other band are left with zeros."""
        pool, (first, last) = self._pools[band], frames.chosen.searchsorted((part.start, part.stop))
        model = pool.offsets, pool.means, pool.scales
        aligned_part = (array[first:last] for array in (frames.chosen, *frames.alignment))
        held = self.arrays.places, self.arrays.bands
        _score(model, held, band, frames.features, tuple(aligned_part), slots, scores, self._work)


@kernel
def _score(
    model: tuple[np.ndarray, ...],
    held: tuple[Ints, Ints],
    band: int,
    features: Floats,
    aligned_part: tuple[np.ndarray, ...],
    slots: Ints,
    scores: Floats,
    work: Floats,
) -> None:
    (offsets, means, scales), (places, bands), (chosen, gaussians, posteriors) = model, held, aligned_part
    residual, ratios, width = work[0], work[1], means.shape[1]
    for index in range(len(chosen)):
        ahead = min(index + _LOOKAHEAD, len(chosen) - 1)
        for rank in range(TOP):
            for candidate in range(CANDIDATES):
                first = places[slots[chosen[ahead]], candidate] * means.size + gaussians[ahead, rank] * width
                prefetch(offsets, first)
                prefetch(offsets, first + width - 1)
        frame, slot, mixed = chosen[index], slots[chosen[index]], splat(0.0)
        if bands[slot] != band:
            continue
        for rank in range(TOP):
            first = gaussians[index, rank] * width
            for at in range(0, width, WIDTH):
                centred = load(features, frame * features.shape[1] + at) - load(means, first + at)
                store(residual, at, centred * load(scales, first + at))
            for candidate in range(CANDIDATES):
                place, ratio = places[slot, candidate], splat(0.0)
                for at in range(0, width, WIDTH):
                    offset = load_bytes(offsets, place * means.size + first + at)
                    ratio = fma(offset, fma(offset, -0.5 * OFFSET_STEP**2, load(residual, at)), ratio)
                ratios[candidate] = min(total(ratio), 60.0) if place != _EMPTY else -np.inf
            mixed = fma(exp2(load(ratios, 0) * (1 / LN2)), posteriors[index, rank], mixed)
        store(scores, frame * scores.shape[1], log2(mixed) * LN2)
