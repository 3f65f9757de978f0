"""The enrolled voices, by stable id. A gallery never changes: adding or removing someone makes a new one."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamid.config.engine import Preset
from streamid.dsp.lanes import Ints
from streamid.dsp.presets import BANDS, TELEPHONE, WIDE
from streamid.engine.banks import Bank, build_bank
from streamid.models.arrays import Arrays
from streamid.models.calibration import MAX_PEERS, Thresholds
from streamid.models.model import Model
from streamid.models.scoring import normalise
from streamid.models.sketches import Sketches, nearest, sketch
from streamid.models.space import Pairs, Probe
from streamid.models.voiceprint import Voiceprint

SHORTLIST = 8  # voices that are scored in full, of those whose sketches are nearest
MAX_SCORED = 64  # voices in a gallery, for all to be scored in full. Half of them are, as peers, in any case
MAX_BANK_VOICES = 256  # beyond that, the default's paper rules run over each stream's shortlist
NOT_RESIDENT = -1  # the place of a voice whose record is fetched each time: all but the peers, in such a gallery

Prints = dict[int, Voiceprint]  # of the same speech, by band


class Entry(NamedTuple):
    """What is held of every voice, however many there are."""

    id: str
    name: str
    groups: tuple[str, ...]
    version: str  # changes with its recordings
    sketches: tuple[bytes, ...]  # of its embeddings, by band; empty for a band that it has no audio in


class Gallery:
    def __init__(
        self,
        model: Model,
        preset: Preset,
        entries: Iterable[Entry],
        fetch: Callable[[Entry], Arrays | None],
        thresholds: Thresholds | None = None,
    ) -> None:
        """`fetch` gives a voice's records, or None if it has gone since. `thresholds` replace the model's."""
        self.model, self.preset, self.fetch = model, preset, fetch
        self.thresholds = thresholds or model.calibration.thresholds
        self.entries = sorted(entries, key=lambda entry: entry.name)
        self.names = tuple(entry.name for entry in self.entries)
        self.wide = np.array([bool(entry.sketches[WIDE]) for entry in self.entries], np.bool_)
        self.mixed_bands = not self.wide.all()
        self._sketches: dict[int, Sketches] = {}
        self._residents: dict[int, tuple[Ints, np.ndarray]] = {}

    def __reduce__(self) -> Any:
        """Whole, for a process that may not have the models folder, and without what is packed for this CPU."""
        voices = {entry: arrays for entry in self.entries if (arrays := self.fetch(entry))}
        return Gallery, (self.model, self.preset, list(voices), voices.get, self.thresholds)

    def __len__(self) -> int:
        return len(self.entries)

    def among(self, rows: Iterable[int]) -> Gallery:
        return Gallery(self.model, self.preset, [self.entries[row] for row in rows], self.fetch, self.thresholds)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for galleries that give equal answers."""
        parts = self.model.scale, self.model.calibration.link, self.preset, self.thresholds
        return hashlib.sha256(repr([parts, [entry[1:4] for entry in self.entries]]).encode()).hexdigest()[:16]

    @cached_property
    def rows(self) -> dict[str, int]:
        """By name."""
        return dict(zip(self.names, range(len(self)), strict=True))

    @cached_property
    def rows_by_id(self) -> dict[str, int]:
        return {entry.id: row for row, entry in enumerate(self.entries)}

    @cached_property
    def name_array(self) -> np.ndarray:
        """Indexed by row, or by NOBODY."""
        return np.array([*self.names, None], object)

    @cached_property
    def groups(self) -> dict[str, Ints]:
        members = defaultdict(list)
        for row, entry in enumerate(self.entries):
            for group in entry.groups:
                members[group].append(row)
        return {group: np.array(rows) for group, rows in members.items()}

    @cached_property
    def bank(self) -> Bank | None:
        """Everyone's frame models, unless there are too many."""
        if not self.entries or (self.preset != "paper" and len(self) > MAX_BANK_VOICES):
            return None
        return build_bank(self.model, self.preset, [self.fetch(entry) or {} for entry in self.entries])

    @property
    def peers(self) -> int:
        """The first so many voices are scored against all speech, to show what anyone would get."""
        return min(len(self), MAX_PEERS + 1)

    def rows_of(self, names: Iterable[str]) -> Ints:
        return np.array([self.rows[name] for name in names], np.int64)

    def members(self, group: str | None) -> Ints | None:
        """None stands for everyone. A group that nobody is in is empty."""
        return None if group is None else self.groups.get(group, np.zeros(0, np.int64))

    def record(self, row: int, band: int) -> np.ndarray | None:
        arrays = self.fetch(self.entries[row])
        return self.model.space.unpack(arrays[BANDS[band]], band) if arrays and BANDS[band] in arrays else None

    def probes(self, prints: Prints, band: int) -> list[Probe]:
        """A comparison is in the widest band that both sides have. The first probe is in the speech's own."""
        bands = (band, TELEPHONE) if band == WIDE and self.mixed_bands else (band,)
        return [self.model.space.probe(prints[each], each) for each in bands if each in prints]

    def shortlist(self, probes: Sequence[Probe], members: Ints | None = None) -> Ints:
        rows = np.arange(len(self)) if members is None else members
        if len(rows) <= SHORTLIST or len(self) <= MAX_SCORED:
            return rows
        found = []
        for probe in probes:
            served = rows[self._serves(probes, probe, rows)]
            found.append(nearest(self._matrix(probe.band), served, sketch(probe.embedding), SHORTLIST))
        return np.sort(np.concatenate(found))

    def score(self, probes: Sequence[Probe], rows: Ints, with_peers: bool = True) -> np.ndarray:
        """Deviations above a stranger, on the scale of the best of them. One that cannot be compared gets -inf.

        Strangers are more alike in one band than in the other, so each has its own scale, from peers in that band.
        """
        peers, scores = self.peers * with_peers, np.full(len(rows), -np.inf)
        for probe in probes:
            if len(served := rows[serves := self._serves(probes, probe, rows)]):
                voices, pairs = self._compare(probe, np.concatenate([np.arange(peers), served[served >= peers]]))
                scores[serves] = normalise(pairs, self.model.calibration.normalisation, voices, served, peers)
        return scores

    def _compare(self, probe: Probe, rows: Ints) -> tuple[Ints, Pairs]:
        """Those of the rows that have a record in the probe's band, and their pairs."""
        if probe.band not in self._residents:
            everyone = np.arange(len(self) if len(self) <= MAX_BANK_VOICES else self.peers)
            held, records = self._records(everyone, probe.band)
            places = np.full(len(self), NOT_RESIDENT)
            places[held] = np.arange(len(held))
            self._residents[probe.band] = places, records
        (places, records), space = self._residents[probe.band], self.model.space
        resident = places[rows] != NOT_RESIDENT
        pairs = space.pairs(probe, records, places[held := rows[resident]])
        if len(held) == len(rows):
            return held, pairs
        fetched, records = self._records(rows[~resident & (self.wide[rows] | (probe.band == TELEPHONE))], probe.band)
        return np.concatenate([held, fetched]), Pairs.join([pairs, space.pairs(probe, records)])

    def _records(self, rows: Ints, band: int) -> tuple[Ints, np.ndarray]:
        """The rows that have a record in the band, and those records, packed."""
        voices = ((row, self.fetch(self.entries[row])) for row in rows.tolist())
        found = {row: voice[BANDS[band]] for row, voice in voices if voice and BANDS[band] in voice}
        return np.array(list(found), np.int64), np.concatenate([np.zeros(0, np.uint8), *found.values()])

    def _serves(self, probes: Sequence[Probe], probe: Probe, rows: Ints) -> np.ndarray | slice:
        """Which of the rows are compared with that one of the probes."""
        if probes[0].band == TELEPHONE or not self.mixed_bands:
            return slice(None)
        return self.wide[rows] == (probe.band == WIDE)

    def _matrix(self, band: int) -> Sketches:
        if band not in self._sketches:
            absent = bytes(len(self.entries[0].sketches[TELEPHONE]))  # every voice has that band
            joined = bytearray().join(entry.sketches[band] or absent for entry in self.entries)
            self._sketches[band] = np.frombuffer(joined, np.uint64).reshape(len(self), -1)
        return self._sketches[band]
