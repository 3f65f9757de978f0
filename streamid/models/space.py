"""The space in which voiceprints are compared, and the conditions that say how far strangers' similarities spread.

Conditions describe each side alone, or how far apart their channels are. Measures that also hold the voice, such as the
fine detail of a spectrum, would cancel the very score that they are meant to normalise.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamid.dsp.lanes import Floats
from streamid.jit import inlined, kernel
from streamid.models.arrays import Arrays, quantise
from streamid.models.calibration import evidence
from streamid.models.products import combine, project
from streamid.models.ubm import Ubm
from streamid.models.voiceprint import SPECTRUM_POINTS, Voiceprint

CHANNEL_DIRECTIONS, MAIN_CHANNEL_DIRECTIONS = 32, 4
CHANNEL_SOFTNESS = 3.0  # a squared distance: within it, speech belongs to several kinds of channel
OFFSET_STEP = 1 / 32  # of MAP offsets, in deviations
EMBEDDING_RANGE = 6.0  # deviations of an element that fit its 8 bits
USUAL_FLOOR = 2.0 * SPECTRUM_POINTS  # a squared distance, within which a noise floor is nothing unusual
_LOW_POINTS = SPECTRUM_POINTS * 2 // 3

CONDITIONS = np.dtype(
    [
        ("seconds", "f4"),
        ("norm", "f4"),  # of the whitened embedding: an unusual voice, or an unusual channel
        ("dynamics", "f4"),  # doublings of energy between its quiet frames and its loud ones
        ("channel", "f4", MAIN_CHANNEL_DIRECTIONS),
        ("floor", "f4", SPECTRUM_POINTS),  # how its `noise_floor` differs from the usual one
    ]
)


class Probe(NamedTuple):
    """Speech that was heard, ready to compare."""

    band: int
    embedding: Floats
    supervector: Floats
    conditions: np.ndarray  # one of CONDITIONS


class Pairs(NamedTuple):
    """One probe against some voices, as [voice, measure]."""

    similarities: np.ndarray  # of the embeddings and the supervectors, as if both sides were endless
    conditions: np.ndarray  # the first `MEAN_CONDITIONS` move a stranger's mean, and all of them the spread
    enrolled: np.ndarray  # each voice's own CONDITIONS

    @classmethod
    def join(cls, parts: Sequence["Pairs"]) -> "Pairs":
        similarities, conditions, enrolled = zip(*parts, strict=True)
        joined = np.concatenate([each.view(np.float32) for each in enrolled])  # far quicker than as records
        return cls(np.concatenate(similarities), np.concatenate(conditions), joined.view(CONDITIONS))


MEAN_CONDITIONS, PAIR_CONDITIONS = 3, 11
ODDITY = 2  # the condition that says how far both sides share an unusual noise floor


class Space:
    def __init__(self, arrays: Arrays, ubms: tuple[Ubm, ...]) -> None:
        self._ubms = ubms
        self._centres, self._axes, self._shrinkage, self._channels, self._kinds, self._pulls, self._pull_steps = (
            arrays[name] for name in ("centres", "axes", "shrinkage", "channels", "kinds", "pulls", "pull_steps")
        )
        self._floors, self.dimensions = arrays["floors"], self._axes.shape[1]
        self._scale = np.float32(127 * self.dimensions**0.5 / EMBEDDING_RANGE)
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
        supervector = self._ubms[band].probe(heard.statistics)
        embedding, conditions = self.describe(heard, band)
        return Probe(band, embedding, supervector, conditions)

    def record(self, own: Voiceprint, copies: list[Floats], band: int) -> np.ndarray:
        """`copies` are the voice's statistics through other channels. Returns an array of one."""
        ubm, record = self._ubms[band], np.zeros(1, self.records[band])
        statistics = np.array([own.statistics, *copies], np.float32)
        embedding, record["conditions"] = self.describe(own, band)
        record["embedding"] = np.rint(embedding * self._scale).clip(-127, 127)
        record["direction"], record["step"] = quantise(ubm.direction(ubm.supervectors(statistics).mean(axis=0)))
        # The paper's rules shrink no nuisances, so too much made-up variation would only blur them.
        offsets = ubm.ratio_offsets((statistics[0] + statistics.mean(axis=0)) / 2)
        record["offsets"] = np.rint(offsets / OFFSET_STEP).clip(-127, 127)
        return record

    def unpack(self, packed: np.ndarray, band: int) -> np.ndarray:
        """Records are stored as plain bytes, which are far quicker to read."""
        return packed.view(self.records[band])

    def pairs(self, probe: Probe, records: np.ndarray) -> Pairs:
        assert records.dtype.fields
        rows, fields, theirs = (
            records.view(np.int8).reshape(len(records), -1),
            records.dtype.fields,
            records["conditions"],
        )
        similarities = np.empty((len(records), 2))
        similarities[:, 0] = project(rows, probe.embedding, fields["embedding"][1]) / self._scale
        similarities[:, 1] = project(rows, probe.supervector, fields["direction"][1]) * records["step"]
        pairs = Pairs(similarities, np.empty((len(records), PAIR_CONDITIONS)), np.ascontiguousarray(theirs))
        _condition(probe.conditions.reshape(1), probe.band, *pairs)
        return pairs

    def describe(self, heard: Voiceprint, band: int) -> tuple[Floats, np.ndarray]:
        """Its whitened unit embedding, less what its kind of channel does to everyone, and its conditions."""
        if not (known := self._described[band].get(heard)):
            known = self._described[band][heard] = self._describe(heard, band)
        return known

    def _describe(self, heard: Voiceprint, band: int) -> tuple[Floats, np.ndarray]:
        centred = widened(heard.embedding) / np.float32(heard.seconds) - self._centres[band]
        channel = self._channels @ centred
        whitened = centred - combine(project(self._axes, centred, 0) * self._shrinkage, self._axes)
        shares = memberships(channel, self._kinds[band])
        embedding = whitened - combine(shares * self._pull_steps[band], self._pulls[band])
        loud, quiet = heard.spectra / np.float32(heard.seconds)
        floor = noise_floor(heard) - self._floors[band]
        norm, dynamics = math.sqrt(whitened @ whitened) + 1e-12, (loud - quiet)[:_LOW_POINTS].sum() / _LOW_POINTS
        conditions = heard.seconds, norm, dynamics, channel[:MAIN_CHANNEL_DIRECTIONS], floor
        return embedding / np.float32(math.sqrt(embedding @ embedding) + 1e-12), np.array(conditions, CONDITIONS)


def noise_floor(heard: Voiceprint) -> Floats:
    """The spectrum of its quiet frames, under its loud ones' level: noise, echo, and what a codec drops."""
    return (heard.spectra[1] - heard.spectra[0].sum() / SPECTRUM_POINTS) / np.float32(heard.seconds)


def memberships(channels: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """How far each point in the channel directions belongs to each kind of channel."""
    nearness = (2 * channels @ kinds.T - (kinds * kinds).sum(axis=1)) / CHANNEL_SOFTNESS
    shares = np.exp(nearness - nearness.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


def widened(embeddings: Floats) -> Floats:
    """With zeros, to the multiple of 32 that `project` needs."""
    spare = np.zeros((*embeddings.shape[:-1], -embeddings.shape[-1] % 32), np.float32)
    return np.concatenate([embeddings, spare], axis=-1) if spare.size else embeddings


@inlined
def channel_distances(own: np.void, theirs: np.void) -> tuple[float, float, float]:
    """By the embedding, by the noise floor, and by the dynamics."""
    channel = floor = 0.0
    for at in range(MAIN_CHANNEL_DIRECTIONS):
        channel += (theirs["channel"][at] - own["channel"][at]) ** 2 / MAIN_CHANNEL_DIRECTIONS
    for at in range(SPECTRUM_POINTS):
        floor += (theirs["floor"][at] - own["floor"][at]) ** 2 * (1 / SPECTRUM_POINTS)
    dynamics = abs(theirs["dynamics"] - own["dynamics"]) / 3
    return math.log1p(channel), math.log1p(2 * math.sqrt(floor)), math.log1p(dynamics)


@inlined
def _shared_oddity(own: np.void, theirs: np.void) -> float:
    """Near 1 if both noise floors are unusual in the same way. Such a channel makes everyone in it alike."""
    product, first, second = 0.0, USUAL_FLOOR, USUAL_FLOOR
    for at in range(SPECTRUM_POINTS):
        one, other = own["floor"][at], theirs["floor"][at]
        product, first, second = product + one * other, first + one * one, second + other * other
    return product / math.sqrt(first * second)


@kernel
def _condition(
    heard: np.ndarray, band: int, similarities: np.ndarray, conditions: np.ndarray, enrolled: np.ndarray
) -> None:
    own = heard[0]
    for voice in range(len(enrolled)):
        theirs, row = enrolled[voice], conditions[voice]
        known = evidence(theirs["seconds"])
        full = known * evidence(own["seconds"])
        similarities[voice, 0], similarities[voice, 1] = similarities[voice, 0] / full, similarities[voice, 1] / full
        row[0], row[1], row[ODDITY] = 1, band, _shared_oddity(own, theirs)
        row[3], row[4] = math.log(full), math.log(known)
        row[5], row[6], row[7] = math.log(own["seconds"]), math.log(own["norm"]), math.log(theirs["norm"])
        row[8], row[9], row[10] = channel_distances(own, theirs)
