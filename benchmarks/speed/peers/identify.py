"""Names the speaker of each file, by the product rule alone."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import soundfile

from benchmarks.speed.peers import TELEPHONE, WIDE
from benchmarks.speed.peers.mfcc import Mfcc
from benchmarks.speed.peers.scoring import NumpyScorer


class FilePeer:
    def __init__(self, models: Path, frames_per_second: int) -> None:
        self._stages = cache(lambda band: (Mfcc(band, frames_per_second), NumpyScorer(models, band)))

    def identify(self, paths: Iterable[str]) -> list[str]:
        return [self._identify(path) for path in paths]

    def _identify(self, path: str) -> str:
        with soundfile.SoundFile(path) as file:
            mfcc, scorer = self._stages(WIDE if file.samplerate >= WIDE.rate else TELEPHONE)
            return scorer.names[sum(map(scorer.totals, mfcc.read(file))).argmax()]
