"""One piece of speech against a gallery. A voice is judged far more often than it changes, so scores are remembered."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamid.dsp.lanes import Ints
from streamid.engine.gallery import SHORTLIST, Gallery, Prints
from streamid.models.space import Probe
from streamid.models.voiceprint import Voiceprint

Memory = WeakKeyDictionary[Voiceprint, dict[Hashable, Any]]  # of one gallery's scores


class Ranking(NamedTuple):
    """The best few voices, best first."""

    rows: Ints
    scores: np.ndarray


class Search:
    """It lasts for one judgement, since probes are too large to keep for every stream."""

    def __init__(self, gallery: Gallery, prints: Prints, band: int, memory: Memory) -> None:
        self._gallery, self._prints, self._band = gallery, prints, band
        self._known, self.seconds = memory.setdefault(prints[band], {}), prints[band].seconds

    @cached_property
    def _probes(self) -> list[Probe]:
        return self._gallery.probes(self._prints, self._band)

    def best(self, members: Ints | None, name: Hashable) -> Ranking:
        """Among some rows, or everyone. Equal names stand for equal members."""
        if (key := ("best", name)) not in self._known:
            rows = self._gallery.shortlist(self._probes, members) if len(self._gallery) else np.zeros(0, np.int64)
            scores = self._gallery.score(self._probes, rows) if len(rows) else np.zeros(0)
            order = (-scores).argsort(kind="stable")[:SHORTLIST]
            order = order[scores[order] > -np.inf]
            self._known[key] = Ranking(rows[order], scores[order])
        return self._known[key]

    def score(self, row: int, with_peers: bool = True) -> float:
        """Of one voice, as a claim gets it."""
        if (key := (row, with_peers)) not in self._known:
            self._known[key] = float(self._gallery.score(self._probes, np.array([row]), with_peers)[0])
        return self._known[key]
