"""Fills the gaps that loss leaves, as other receivers do. The default leaves them, and never comes here."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from streamid.audio import TICKS_PER_SECOND, AudioBatch, Samples
from streamid.jit import kernel

REPEAT_TICKS = TICKS_PER_SECOND // 50  # 20 ms, the usual packet
MAX_FILL_TICKS = 60 * TICKS_PER_SECOND  # the rest of a longer outage stays a gap


class Concealer:
    def __init__(self) -> None:
        self._recent = np.zeros((0, REPEAT_TICKS), np.float32)  # each slot's last audio, a value a tick
        self._ends = np.zeros(0, np.int64)

    def fill(self, batch: AudioBatch, missing_ticks: NDArray[np.int64], repeat: bool) -> AudioBatch:
        """Begin each block earlier, by what was lost before it: with zeros, or with the last audio over again."""
        more = max([*batch.opened, int(batch.slots.max(initial=-1))]) + 1 - len(self._ends)
        if more > 0:
            self._recent, self._ends = np.pad(self._recent, ((0, more), (0, 0))), np.pad(self._ends, (0, more))
        self._recent[list(batch.opened)] = self._ends[list(batch.opened)] = 0
        steps = TICKS_PER_SECOND // batch.rates
        fills = np.minimum(missing_ticks, MAX_FILL_TICKS) // steps
        _limit(batch.slots, steps, batch.positions, batch.bounds, fills, self._ends)
        bounds = batch.bounds + np.concatenate([[0], np.cumsum(fills)])
        samples = np.zeros(bounds[-1], np.float32)
        _fill(batch.slots, steps, batch.bounds, batch.samples, bounds, samples, self._recent, repeat)
        return dataclasses.replace(batch, positions=batch.positions - fills * steps, bounds=bounds, samples=samples)


@kernel
def _limit(slots: NDArray, steps: NDArray, positions: NDArray, bounds: NDArray, fills: NDArray, ends: NDArray) -> None:
    """Rounding must not carry a fill back into the block before."""
    for i in range(len(slots)):
        fills[i] = min(fills[i], (positions[i] - ends[slots[i]]) // steps[i])
        ends[slots[i]] = positions[i] + (bounds[i + 1] - bounds[i]) * steps[i]


@kernel
def _fill(
    slots: NDArray,
    steps: NDArray,
    bounds: NDArray,
    samples: Samples,
    filled_bounds: NDArray,
    filled: Samples,
    recent: NDArray,
    repeat: bool,
) -> None:
    for block in range(len(slots)):
        slot, step, count = slots[block], steps[block], bounds[block + 1] - bounds[block]
        first = filled_bounds[block + 1] - count
        for i in range(count):
            filled[first + i] = samples[bounds[block] + i]
        if repeat:
            for i in range(first - filled_bounds[block]):
                filled[filled_bounds[block] + i] = recent[slot, i * step % REPEAT_TICKS]
            for tick in range(REPEAT_TICKS):
                own = count * step - REPEAT_TICKS + tick
                recent[slot, tick] = filled[first + own // step] if own >= 0 else recent[slot, tick + count * step]
