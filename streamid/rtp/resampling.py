"""Mixes and resamples, stream by stream, the PCM that is not mono at one of the engine's rates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import soxr

from streamid.audio import TICKS_PER_SECOND, WIDE_RATE, Block, Mixer, Samples

_NO_SAMPLES = np.zeros(0, np.float32)


class Resampler:
    """For one stream. It yields each block with the ticks lost just before it."""

    def __init__(self, slot: int) -> None:
        self._slot = slot
        self._source = (0, 0)  # rate, channels
        self._resampler: soxr.ResampleStream | None = None
        self._mixer = Mixer()
        self._rate = WIDE_RATE
        self._position = 0

    def push(self, samples: Samples, first: Any, form: Any) -> Iterator[tuple[Block, int]]:
        """The interleaved samples of packets that follow each other, with the first packet and their format."""
        source = (int(first["rate"] if form["direct"] else form["rate"]), int(form["channels"]))
        if first["ticks"] == 0 or not first["joined"] or source != self._source:
            yield from self.flush()
            self._rate, self._position = int(first["rate"]), max(self._position, int(first["position"]))
            self._source = source
            if len(samples) and source[0] != self._rate:
                self._resampler = soxr.ResampleStream(source[0], self._rate, 1)
        samples = self._mixer.mix(samples.reshape(-1, source[1]))
        if self._resampler:
            samples = self._resampler.resample_chunk(samples)
        yield self._block(samples), int(first["missing_ticks"])

    def flush(self) -> Iterator[tuple[Block, int]]:
        """Give up what the resampler holds back, before a gap or the end."""
        if self._resampler:
            yield self._block(self._resampler.resample_chunk(_NO_SAMPLES, last=True)), 0
            self._resampler = None

    def _block(self, samples: Samples) -> Block:
        block = Block(self._slot, self._rate, self._position, samples)
        self._position += len(samples) * (TICKS_PER_SECOND // self._rate)
        return block
