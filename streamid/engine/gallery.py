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
from streamid.models.products import nearest
from streamid.models.scoring import normalise
from streamid.models.space import Pairs, Probe
from streamid.models.voiceprint import Voiceprint

SHORTLIST = 8  # voices that are scored in full, of those whose embeddings are nearest
MAX_BANK_VOICES = 256  # beyond that, the default's paper rules run over each stream's shortlist

Prints = dict[int, Voiceprint]  # of the same speech, by band


class Entry(NamedTuple):
    """What is held of every voice, however many there are."""

    id: str
    name: str
    groups: tuple[str, ...]
    version: str  # changes with its recordings
    embeddings: tuple[bytes, ...]  # int8, by band; empty for a band that it has no audio in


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
        self.wide = np.array([bool(entry.embeddings[WIDE]) for entry in self.entries], np.bool_)
        self.mixed_bands = not self.wide.all()
        self._embeddings: dict[int, np.ndarray] = {}
        self._peers: dict[tuple[int, int], tuple[list[int], np.ndarray]] = {}

    def __reduce__(self) -> Any:
        """Whole, for a process that may not have the models folder, and without what is packed for this CPU."""
        voices = {entry: arrays for entry in self.entries if (arrays := self.fetch(entry))}
        return Gallery, (self.model, self.preset, list(voices), voices.get, self.thresholds)

    def __len__(self) -> int:
        return len(self.entries)

    def among(self, rows: Iterable[int]) -> "Gallery":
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
        if len(rows) <= SHORTLIST or len(self) == self.peers:  # those are scored anyway
            return rows
        found = [
            nearest(self._matrix(probe.band), self._served(probes, probe, rows), probe.embedding, SHORTLIST)
            for probe in probes
        ]
        return np.sort(np.concatenate(found))

    def score(self, probes: Sequence[Probe], rows: Ints, with_peers: bool = True) -> np.ndarray:
        """Deviations above a stranger, on the scale of the best of them. One that cannot be compared gets -inf."""
        space, peers, compared, parts = self.model.space, self.peers * with_peers, list[int](), []
        for probe in probes:
            found = [self._peer_records(probes, probe)] if peers else []
            if len(more := rows[rows >= peers]):
                found.append(self._records(self._served(probes, probe, more), probe.band))
            for held, records in found:
                parts += [space.pairs(probe, records)] if held else []
                compared += held
        places = dict(zip(compared, range(len(compared)), strict=True))
        chosen, scores = np.array([places.get(row, -1) for row in rows.tolist()], np.int64), np.full(len(rows), -np.inf)
        if len(known := np.flatnonzero(chosen >= 0)):
            pairs = parts[0] if len(parts) == 1 else Pairs.join(parts)
            fitted = self.model.calibration.normalisation
            scores[known] = normalise(pairs, fitted, chosen[known], np.flatnonzero(np.array(compared) < peers))
        return scores

    def _records(self, rows: Ints, band: int) -> tuple[list[int], np.ndarray]:
        """The rows that have a record in the band, and those records."""
        voices = ((row, self.fetch(self.entries[row])) for row in rows.tolist())
        found = {row: voice[BANDS[band]] for row, voice in voices if voice and BANDS[band] in voice}
        return list(found), self.model.space.unpack(np.concatenate([np.zeros(0, np.uint8), *found.values()]), band)

    def _peer_records(self, probes: Sequence[Probe], probe: Probe) -> tuple[list[int], np.ndarray]:
        if (key := (probes[0].band, probe.band)) not in self._peers:
            self._peers[key] = self._records(self._served(probes, probe, np.arange(self.peers)), probe.band)
        return self._peers[key]

    def _served(self, probes: Sequence[Probe], probe: Probe, rows: Ints) -> Ints:
        if probes[0].band == TELEPHONE or not self.mixed_bands:
            return rows
        return rows[self.wide[rows] == (probe.band == WIDE)]

    def _matrix(self, band: int) -> np.ndarray:
        if band not in self._embeddings:
            absent = bytes(self.model.space.dimensions)
            joined = bytearray().join(entry.embeddings[band] or absent for entry in self.entries)
            self._embeddings[band] = np.frombuffer(joined, np.int8).reshape(len(self), -1)
        return self._embeddings[band]
