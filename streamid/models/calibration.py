"""Every constant on a score's scale. They are fitted on simulated trials, and kept in one file that says how."""

import math
from typing import Self

import msgspec
import numpy as np

from streamid.errors import StreamidError
from streamid.jit import shared

FEW_PEERS, MANY_PEERS, MAX_PEERS = 3, 20, 31  # other voices, whose scores show what anyone would get


class Tail(msgspec.Struct, frozen=True):
    """A stranger's score for one voice passes offset + slope * sqrt(-ln p) with probability p."""

    offset: float
    slope: float

    @classmethod
    def fit(cls, scores: np.ndarray) -> Self:
        chances = np.geomspace(0.1, min(max(20 / len(scores), 2e-3), 0.05), 20)
        slope, offset = np.polyfit(np.sqrt(-np.log(chances)), np.quantile(scores, 1 - chances), 1)
        return cls(round(float(offset), 4), round(float(slope), 4))

    def quantile(self, chance: float) -> float:
        return self.offset + self.slope * math.sqrt(-math.log(chance))


class Gaussian(msgspec.Struct, frozen=True):
    """A stranger's similarity, as weights on some inputs. The last of the spread's is on the mean."""

    mean: tuple[float, ...]
    log_spread: tuple[float, ...]


class Normalisation(msgspec.Struct, frozen=True):
    """From similarities to a score: how many deviations they lie above a stranger's in the same conditions."""

    weights: tuple[float, float]  # of the embedding's and the supervector's
    alone: Gaussian  # from the conditions
    among_peers: Gaussian  # from those, and from what a few other voices get


class Thresholds(msgspec.Struct, frozen=True):
    """From scores to answers. `evaluate --calibrate` fits these alone."""

    alone: Tail  # with one voice enrolled
    among_few: Tail
    among_many: Tail
    # The log odds of a speaker against a stranger are gain * (score - centre - growth * the share of full evidence).
    gain: float
    centre: float
    growth: float

    def threshold(self, voices: int, stranger_rate: float, peers: int | None = None) -> float:
        """The score that so many of strangers reach for any one of so many voices."""
        return self.tail(voices - 1 if peers is None else peers).quantile(stranger_rate / voices)

    def tail(self, peers: int) -> Tail:
        few, many = peer_shares(peers)
        parts = (1 - few, self.alone), (few * (1 - many), self.among_few), (many, self.among_many)
        return Tail(sum(share * tail.offset for share, tail in parts), sum(share * tail.slope for share, tail in parts))

    def log_odds(self, scores: np.ndarray, seconds: float | np.ndarray) -> np.ndarray:
        return self.gain * (scores - self.centre - self.growth * evidence(seconds) ** 2)


class Calibration(msgspec.Struct, frozen=True):
    model: str  # the digest of the embedder and UBM that it fits
    origin: dict[str, object]  # its data, seed and command
    normalisation: Normalisation
    thresholds: Thresholds
    link: tuple[float, ...]  # from `scoring.link_inputs` to the log odds that two parts of a stream are one voice
    sentence_score: float  # of a short sentence against another from the same sitting
    arrays: bytes  # an npz file: the embedding's whitening and channel directions, and each band's change model

    @classmethod
    def decode(cls, content: bytes, label: object) -> Self:
        try:
            return msgspec.json.decode(content, type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise StreamidError(f"{label} is damaged: {error}") from None

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


@shared
def peer_shares(peers: int) -> tuple[float, float]:
    """How far so many peers count as a few, and as many."""
    return min(max(peers, 0) / FEW_PEERS, 1.0), min(max(peers - FEW_PEERS, 0) / (MANY_PEERS - FEW_PEERS), 1.0)


@shared
def evidence(seconds: float | np.ndarray) -> np.ndarray:
    """The cosine of so much speech to an endless amount from the same recording. It halves its square at 3 s."""
    return np.sqrt(seconds / (seconds + 3))
