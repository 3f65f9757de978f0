"""Scores every frame against enrolled voices, for the paper's three rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamid.config.engine import Preset
from streamid.dsp.frontend import Framed
from streamid.dsp.lanes import Floats, Ints, aligned, padded
from streamid.dsp.presets import BANDS, TELEPHONE, WIDE
from streamid.models.alignment import Alignment, GaussianMaps
from streamid.models.arrays import Arrays
from streamid.models.gmm import Mixture, MixtureBank
from streamid.models.model import Model
from streamid.models.space import OFFSET_STEP

OUT_OF_THE_RUNNING = -1e4  # a frame's score for a voice that must not win


class Aligned(NamedTuple):
    """The frames that are scored in one band."""

    features: Floats
    chosen: Ints
    alignment: Alignment


class AdaptedBank:
    """Log-likelihood ratios of MAP-adapted UBMs, which compare across bands."""

    def __init__(self, model: Model, voices: Sequence[Arrays]) -> None:
        self.width, self._model, self._voices = padded(len(voices)), model, voices
        self._narrow = np.array([row for row, voice in enumerate(voices) if BANDS[WIDE] not in voice], np.int64)
        self._maps: dict[int, GaussianMaps] = {}

    def score(self, frames: int, bands: Sequence[Aligned | None], as_telephone: Aligned | None) -> Floats:
        """`as_telephone` has the wideband frames again, for voices that have only the telephone band."""
        scores = aligned(frames, self.width)
        for band, each in enumerate(bands):
            if each:
                self._band(band).apply(*each, scores)
        if as_telephone and len(self._narrow):
            self._band(TELEPHONE).apply(*as_telephone, others := aligned(frames, self.width))
            cells = np.ix_(as_telephone.chosen, self._narrow)
            scores[cells] = others[cells]
        return scores

    def _band(self, band: int) -> GaussianMaps:
        if band not in self._maps:
            ubm, name = self._model.extractor.ubms[band], BANDS[band]
            offsets = np.zeros((len(self._voices), *ubm["means"].shape), np.float32)
            for row, voice in enumerate(self._voices):
                if name in voice:
                    offsets[row] = self._model.space.unpack(voice[name], band)["offsets"][0] * OFFSET_STEP
            self._maps[band] = GaussianMaps(ubm.ratio_weights(offsets), logarithmic=True)
        return self._maps[band]


class PaperBank:
    """Log-likelihoods of each voice's own GMM. They compare only within a band, so all use one that they share."""

    def __init__(self, voices: Sequence[Arrays]) -> None:
        self.width = padded(len(voices))
        self.band = None if all(BANDS[WIDE] in voice for voice in voices) else TELEPHONE
        self._banks = {
            band: MixtureBank(
                [Mixture(*(voice[f"{BANDS[band]}/{part}"] for part in Mixture._fields)) for voice in voices]
            )
            for band in ((WIDE, TELEPHONE) if self.band is None else (TELEPHONE,))
        }

    def score(self, framed: Framed) -> Floats:
        scores = aligned(len(framed.frames), self.width)
        for band, bank in self._banks.items():
            if len(chosen := framed.scored(band)):
                bank.score(framed.features, chosen, scores)
        return scores


Bank = AdaptedBank | PaperBank


def build_bank(model: Model, preset: Preset, voices: Sequence[Arrays]) -> Bank:
    return PaperBank(voices) if preset == "paper" else AdaptedBank(model, voices)
