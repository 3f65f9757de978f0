"""The space in which voiceprints are compared: heard speech becomes a probe, and an enrolled voice a record."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamid.dsp.lanes import Floats, Ints
from streamid.jit import kernel
from streamid.models.arrays import Arrays, quantise
from streamid.models.conditions import (
    CONDITIONS,
    MAIN_CHANNEL_DIRECTIONS,
    PAIR_CONDITIONS,
    dynamics,
    noise_floor,
    pair_conditions,
)
from streamid.models.products import BLOCK, Bytes, dot, length, project, rescale, subtract_rows
from streamid.models.ubm import Ubm
from streamid.models.voiceprint import Voiceprint

CHANNEL_SOFTNESS = 3.0  # a squared distance: within it, speech belongs to several kinds of channel
OFFSET_STEP = 1 / 32  # of MAP offsets, in deviations
EMBEDDING_RANGE = 6.0  # deviations of an element that fit its 8 bits
_STEP_AT = CONDITIONS.itemsize  # bytes into a record
_EMBEDDING_AT = _STEP_AT + 4


class Probe(NamedTuple):
    """Speech that was heard, ready to compare."""

    band: int
    embedding: Floats
    supervector: Floats
    conditions: np.ndarray  # an array of one CONDITIONS


class Pairs(NamedTuple):
    """One probe against some voices, as [voice, measure]."""

    similarities: np.ndarray  # of the embeddings and the supervectors, as if both sides were endless
    conditions: np.ndarray  # as `pair_conditions` writes them
    enrolled: np.ndarray  # each voice's own CONDITIONS

    @classmethod
    def join(cls, parts: Sequence[Pairs]) -> Pairs:
        similarities, conditions, enrolled = zip(*parts, strict=True)
        joined = np.concatenate([each.view(np.float32) for each in enrolled])  # far quicker than as records
        return cls(np.concatenate(similarities), np.concatenate(conditions), joined.view(CONDITIONS))


class Whitening(NamedTuple):
    """Fitted by calibration. Those that differ by band have it as their first axis. Steps scale rows of bytes."""

    centres: Floats
    axes: Bytes  # along which one voice varies most
    shrinkage: Floats  # of each, times its step squared
    channels: Bytes  # the directions that channels move embeddings in
    channel_steps: Floats
    kinds: Floats  # of channel, as points in those directions
    pulls: Bytes  # what each kind does to everyone
    pull_steps: Floats


class Space:
    def __init__(self, arrays: Arrays, ubms: tuple[Ubm, ...]) -> None:
        self._ubms, self._arrays = ubms, arrays
        self._whitening = Whitening(*(arrays[name] for name in Whitening._fields))
        self._floors, self.dimensions = arrays["floors"], self._whitening.axes.shape[1]
        self._scale = 127 * math.sqrt(self.dimensions) / EMBEDDING_RANGE
        # A stream's voices are compared again and again, and change seldom.
        self._described = [WeakKeyDictionary[Voiceprint, tuple[Floats, np.ndarray]]() for _ in ubms]
        self.records = tuple(map(self._record_type, ubms))

    def _record_type(self, ubm: Ubm) -> np.dtype:
        """An enrolled voice in one band."""
        return np.dtype(
            [
                ("conditions", CONDITIONS),
                ("step", "f4"),
                ("embedding", "i1", self.dimensions),
                ("direction", "i1", ubm["means"].size),
                ("offsets", "i1", ubm["means"].shape),  # for the paper's rules
            ]
        )

    def probe(self, heard: Voiceprint, band: int) -> Probe:
        embedding, conditions = self.describe(heard, band)
        return Probe(band, embedding, self._ubms[band].probe(heard.statistics), conditions)

    def record(self, own: Voiceprint, copies: list[Floats], band: int) -> np.ndarray:
        """`copies` are the voice's statistics through other channels. Returns an array of one."""
        ubm, record = self._ubms[band], np.zeros(1, self.records[band])
        statistics = np.array([own.statistics, *copies], np.float32)
        embedding, record["conditions"] = self.describe(own, band)
        spread = project(self._arrays["cohort"][band], self._arrays["cohort_steps"][band], embedding)
        record["conditions"]["familiarity"] = math.log(spread @ spread * self.dimensions + 1e-6) / 2
        record["embedding"] = np.rint(embedding * self._scale).clip(-127, 127)
        record["direction"], record["step"] = quantise(ubm.direction(ubm.supervectors(statistics).mean(axis=0)))
        # The paper's rules shrink no nuisances, so too much made-up variation would only blur them.
        offsets = ubm.ratio_offsets((statistics[0] + statistics.mean(axis=0)) / 2)
        record["offsets"] = np.rint(offsets / OFFSET_STEP).clip(-127, 127)
        return record

    def unpack(self, packed: np.ndarray, band: int) -> np.ndarray:
        """Records are stored as plain bytes, which are far quicker to read."""
        return packed.view(self.records[band])

    def pairs(self, probe: Probe, records: np.ndarray, chosen: Ints | None = None) -> Pairs:
        """Against the chosen records, or all. They may be packed."""
        rows = records.view(np.int8).reshape(-1, self.records[probe.band].itemsize)
        chosen = np.arange(len(rows)) if chosen is None else chosen
        count = len(chosen)
        pairs = Pairs(np.empty((count, 2)), np.empty((count, PAIR_CONDITIONS)), np.empty(count, CONDITIONS))
        _compare(*probe, self._scale, rows, chosen, *pairs)
        return pairs

    def describe(self, heard: Voiceprint, band: int) -> tuple[Floats, np.ndarray]:
        """Its whitened unit embedding, and its conditions."""
        if not (known := self._described[band].get(heard)):
            conditions, floor = np.zeros(1, CONDITIONS), noise_floor(heard.spectra, heard.seconds) - self._floors[band]
            embedding, channel, norm = whiten(self._whitening, band, heard.embedding, heard.seconds)
            _describe(conditions, heard.seconds, norm, heard.spectra, channel, floor)
            known = self._described[band][heard] = embedding, conditions
        return known


def widened(embeddings: Floats) -> Floats:
    """With zeros, to whole blocks."""
    return np.pad(embeddings, ((0, 0), (0, -embeddings.shape[1] % BLOCK)))


@kernel
def memberships(channel: Floats, kinds: Floats) -> Floats:
    """How far a point in the channel directions belongs to each kind of channel."""
    shares, nearest, everything = np.zeros(len(kinds), np.float32), np.inf, 0.0
    for kind in range(len(kinds)):
        for at in range(len(channel)):
            shares[kind] += (channel[at] - kinds[kind, at]) ** 2
        nearest = min(nearest, shares[kind])
    for kind in range(len(kinds)):
        shares[kind] = math.exp((nearest - shares[kind]) / CHANNEL_SOFTNESS)
        everything += shares[kind]
    rescale(shares, 1 / everything)
    return shares


@kernel
def whiten(whitening: Whitening, band: int, summed: Floats, seconds: float) -> tuple[Floats, Floats, float]:
    """A voiceprint's embedding, less what its kind of channel does to everyone, as a unit vector.

    With it come its place in the channel directions, and its norm before that channel's pull was undone.
    """
    embedding = np.zeros(whitening.axes.shape[1], np.float32)
    for at in range(len(summed)):
        embedding[at] = summed[at] / np.float32(seconds) - whitening.centres[band, at]
    channel = project(whitening.channels, whitening.channel_steps, embedding)
    subtract_rows(embedding, project(whitening.axes, whitening.shrinkage, embedding), whitening.axes)
    norm = length(embedding)
    shares = memberships(channel, whitening.kinds[band])
    for kind in range(len(shares)):
        shares[kind] *= whitening.pull_steps[band, kind]
    subtract_rows(embedding, shares, whitening.pulls[band])
    rescale(embedding, 1 / length(embedding))
    return embedding, channel, norm


@kernel
def _describe(
    conditions: np.ndarray, seconds: float, norm: float, spectra: Floats, channel: Floats, floor: Floats
) -> None:
    own = conditions[0]
    own["seconds"], own["norm"], own["dynamics"] = seconds, norm, dynamics(spectra, seconds)
    for at in range(MAIN_CHANNEL_DIRECTIONS):
        own["channel"][at] = channel[at]
    for at in range(len(floor)):
        own["floor"][at] = floor[at]


@kernel
def _compare(
    band: int,
    embedding: Floats,
    supervector: Floats,
    heard: np.ndarray,
    scale: float,
    records: Bytes,
    chosen: Ints,
    similarities: np.ndarray,
    conditions: np.ndarray,
    enrolled: np.ndarray,
) -> None:
    for voice in range(len(chosen)):
        record = records[chosen[voice]]
        enrolled[voice] = record[:_STEP_AT].view(CONDITIONS)[0]
        step = record[_STEP_AT:_EMBEDDING_AT].view(np.float32)[0]
        full = pair_conditions(heard[0], enrolled[voice], band, conditions[voice])
        similarities[voice, 0] = dot(record, _EMBEDDING_AT, embedding) / scale / full
        similarities[voice, 1] = dot(record, _EMBEDDING_AT + len(embedding), supervector) * step / full
