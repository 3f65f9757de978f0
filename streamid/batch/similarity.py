"""Scores between the voices of an archive, in deviations above a stranger from the same archive.

The calibration predicts what strangers score from the lengths and channels of two recordings, but must allow for any
population. A cohort of the archive's own voices shows what they score here. So a score is normalised against that
cohort (S-norm), and by the calibration where the archive has too few people to show anything.
"""

from collections.abc import Sequence

import numpy as np

from streamid.batch.voices import Voice
from streamid.dsp.lanes import Floats
from streamid.models.calibration import Tail, peer_shares
from streamid.models.conditions import ODDITY
from streamid.models.model import Model
from streamid.models.scoring import expected_alone, fuse

MAX_COHORT = 200
MAX_CANDIDATES = 2000  # for the cohort
# A voice that is more like a member than all but this share of strangers are may be that member. It stays out of the
# cohort, so an agent who is on every call counts as one person or a few.
LIKE_A_MEMBER = 0.01
MAX_COMMON_LIKENESS = 1.0  # more than that comes of an archive that is mostly one person
TAIL_SHARES = np.array([0.2, 0.02])


class Similarity:
    """Voices are known by their places in the sequence, and all have the band."""

    def __init__(self, voices: Sequence[Voice], band: int, model: Model) -> None:
        self._model = model
        self._probes, self._records = zip(*(voice.sides[band] for voice in voices), strict=True)
        self.embeddings: Floats = np.array([probe.embedding for probe in self._probes])
        like_a_member = model.calibration.thresholds.alone.quantile(LIKE_A_MEMBER) + self._common_likeness()
        cohort, self.people = self._choose_cohort(like_a_member)
        self._share = peer_shares(len(cohort) - 1)[1]
        if not self._share:
            return
        records, tail = self._joined(cohort), model.calibration.thresholds.among_many
        similarities, calibrated = np.array(
            [np.array(self._compare(voice, records), np.float32) for voice in range(len(voices))]
        ).swapaxes(0, 1)
        # The likest member may be the voice's own person, as it is for each member.
        likest = np.arange(len(voices)), calibrated.argmax(axis=1)
        strangers = np.ones(calibrated.shape, bool)
        strangers[likest] = calibrated[likest] < like_a_member
        strangers[cohort, range(len(cohort))] = False
        self._centres, spreads = _centre_and_spread(np.where(strangers, similarities, np.nan), tail, axis=1)
        self._spreads = np.sqrt(spreads * np.median(spreads))  # one voice's alone is a rough estimate
        normalised = self._s_norm(np.arange(len(voices))[:, None], cohort, similarities)
        self._overall = _centre_and_spread(normalised[strangers], tail)

    def __call__(self, voice: int, others: Sequence[int]) -> np.ndarray:
        similarities, calibrated = self._compare(voice, self._joined(others))
        if not self._share:
            return calibrated
        scores = _standardised(self._s_norm(voice, others, similarities), *self._overall)
        return calibrated + self._share * (scores - calibrated)

    def _s_norm(self, voice: int | np.ndarray, others: Sequence[int], similarities: np.ndarray) -> np.ndarray:
        first, second = (_standardised(similarities, self._centres[at], self._spreads[at]) for at in (voice, [*others]))
        return (first + second) / 2

    def _common_likeness(self) -> float:
        """How far everyone here is more alike than the calibration expects, as on one line or reading one script."""
        sample = np.random.default_rng(0).permutation(len(self._probes))[:MAX_COHORT].tolist()
        records = self._joined(sample)
        scores = [self._compare(voice, records)[1] for voice in sample]
        return float(np.clip(np.median(scores), 0, MAX_COMMON_LIKENESS))

    def _choose_cohort(self, like_a_member: float) -> tuple[list[int], int]:
        """Voices that are unlike each other, and how many of those the whole archive might have."""
        first, *others = np.random.default_rng(0).permutation(len(self._probes))[:MAX_CANDIDATES].tolist()
        cohort, records, tried = [first], self._records[first], 1
        for voice in others:
            tried += 1
            if self._compare(voice, records)[1].max() < like_a_member:
                records = self._joined(cohort := [*cohort, voice])
                if len(cohort) == MAX_COHORT:
                    break
        return cohort, round(len(cohort) / tried * len(self._probes))

    def _joined(self, voices: Sequence[int]) -> np.ndarray:
        """As bytes, which NumPy joins far more quickly than fields."""
        return np.concatenate([self._records[voice].view(np.uint8) for voice in voices]).view(self._records[0].dtype)

    def _compare(self, voice: int, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The similarities, and their scores by the calibration."""
        probe, fitted = self._probes[voice], self._model.calibration.normalisation
        pairs = self._model.space.pairs(probe._replace(supervector=probe.supervector.astype(np.float32)), records)
        pairs.conditions[:, ODDITY] = 0  # an archive mostly shares one channel, whose effect its cohort shows better
        similarities = fuse(pairs, fitted.weights)
        return similarities, _standardised(similarities, *expected_alone(pairs, fitted))


def _centre_and_spread(values: np.ndarray, tail: Tail, axis: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Those that put two upper quantiles where the tail has them. A few true matches hardly move them.

    The lower half says little of the tail: it is mostly the other sex.
    """
    (low, high), (near, far) = np.nanquantile(values, 1 - TAIL_SHARES, axis=axis), map(tail.quantile, TAIL_SHARES)
    spread = (high - low) / (far - near)
    return low - spread * near, spread


def _standardised(values: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return (values - centre) / spread
