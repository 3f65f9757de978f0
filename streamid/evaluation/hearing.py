"""Embedding is most of an experiment's cost. These let one trial meet many galleries and be embedded once."""

import copy
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from streamid.audio import Block
from streamid.config import Config
from streamid.dsp.lanes import Floats
from streamid.engine.gallery import Gallery
from streamid.engine.trials import TrialJudge
from streamid.engine.verdict import Evidence
from streamid.models.embedder import Embedder
from streamid.models.model import Model

MAX_REMEMBERED = 30_000  # embeddings, of 9 KB each with the built-in network


class Heard(NamedTuple):
    trials: list[Evidence | None]  # of whoever spoke most in each

    def scores(self, gallery: Gallery) -> np.ndarray:
        """As [trial, voice], on the scale of each trial's best; minus infinity where nothing was embedded."""
        scores = np.full((len(self.trials), len(gallery)), -np.inf)
        for row, heard in zip(scores, self.trials, strict=True):
            if heard:
                row[:] = gallery.score(gallery.probes(heard.pooled, heard.band), np.arange(len(gallery)))
        return scores


class Listener:
    def __init__(self, gallery: Gallery, config: Config) -> None:
        self._judge = TrialJudge(gallery, config.decision)

    def hear(self, trials: Sequence[Block]) -> Heard:
        found = (each.people[0].evidence if each.people else None for each in self._judge.trials(trials).summaries)
        return Heard([heard if heard and heard.band in heard.pooled else None for heard in found])


class _RememberingEmbedder:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self._known = embedder, dict[bytes, Floats]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._embedder, name)

    def embed(self, fbank: Floats) -> Floats:
        if (embedding := self._known.get(key := hashlib.sha256(fbank.tobytes()).digest())) is None:
            embedding = self._embedder.embed(fbank)
            if len(self._known) < MAX_REMEMBERED:
                self._known[key] = embedding
        return embedding


def remembering(gallery: Gallery) -> Gallery:
    """The same voices and answers, with a network that is not run twice on the same speech."""
    extractor = copy.copy(gallery.model.extractor)
    extractor.embedder = cast(Embedder, _RememberingEmbedder(extractor.embedder))
    model = Model(extractor, gallery.model.calibration)
    return Gallery(model, gallery.preset, gallery.entries, gallery.fetch, gallery.thresholds)
