"""A whole model: the VAD, the UBMs, an embedder, and the calibration that fits them. It knows of nobody enrolled."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streamid.dsp.lanes import Floats
from streamid.dsp.presets import BANDS
from streamid.models.alignment import GaussianMaps
from streamid.models.arrays import ArrayFile
from streamid.models.calibration import Calibration
from streamid.models.changes import ChangeModel
from streamid.models.scoring import link_inputs, normalise
from streamid.models.space import Space
from streamid.models.voiceprint import Extractor, Voiceprint


@dataclass(frozen=True, eq=False)
class Model:
    extractor: Extractor
    calibration: Calibration

    def __reduce__(self) -> Any:
        return Model, (self.extractor, self.calibration)  # without what is packed for this CPU

    @cached_property
    def key(self) -> str:
        """Equal for models that derive the same records from the same audio."""
        return hashlib.sha256(self.extractor.digest.encode() + self.calibration.arrays).hexdigest()[:16]

    @cached_property
    def scale(self) -> str:
        """Equal for models that give the same scores."""
        return hashlib.sha256(f"{self.key} {self.calibration.normalisation}".encode()).hexdigest()[:16]

    @cached_property
    def _arrays(self) -> ArrayFile:
        return ArrayFile(self.calibration.arrays)

    @cached_property
    def space(self) -> Space:
        return Space(self._arrays, self.extractor.ubms)

    @cached_property
    def change_models(self) -> tuple[ChangeModel, ...]:
        parts = ([self._arrays[f"{band}/{name}"] for name in ChangeModel._fields] for band in BANDS)
        return tuple(
            ChangeModel(between, drift, shared, float(threshold)) for between, drift, shared, threshold in parts
        )

    def coordinate_maps(self, band: int) -> GaussianMaps:
        """From a frame to its coordinates in the change model."""
        if band not in self._maps:
            weights = self.extractor.ubms[band].eigenvoice_weights(self._arrays[f"{BANDS[band]}/mixing"])
            weights[..., 0] -= self._arrays[f"{BANDS[band]}/centre"][:, None]
            self._maps[band] = GaussianMaps(weights, logarithmic=False)
        return self._maps[band]

    @cached_property
    def _maps(self) -> dict[int, GaussianMaps]:
        return {}

    def similarity(self, known: Voiceprint, heard: Voiceprint, band: int) -> float:
        """The score that `heard` would get if `known` were all that is enrolled."""
        pairs, only = self.space.pairs(self.space.probe(heard, band), self.space.record(known, [], band)), np.arange(1)
        return float(normalise(pairs, self.calibration.normalisation, only, only, 0)[0])

    def link_inputs(
        self, heard: Voiceprint, band: int, others: Sequence[tuple[Voiceprint, int]], ratios: Floats
    ) -> np.ndarray:
        embedding, own = self.space.describe(heard, band)
        cosines, conditions = np.empty(len(others), np.float32), np.empty(len(others), own.dtype)
        for index, other in enumerate(others):
            theirs, conditions[index : index + 1] = self.space.describe(*other)
            cosines[index] = theirs @ embedding
        return link_inputs(cosines, own, conditions, ratios)
