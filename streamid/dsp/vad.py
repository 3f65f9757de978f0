"""Voice activity detection: a small recurrent network that hears the telephone band, at any volume."""

import math
from typing import NamedTuple

import numpy as np

from streamid.audio import TICKS_PER_SECOND
from streamid.dsp.lanes import (
    WIDTH,
    Floats,
    Lanes,
    aligned,
    broadcast,
    exp2,
    fma,
    load,
    maximum,
    padded,
    padded_rows,
    splat,
    store,
    total,
)
from streamid.dsp.mfcc import ENERGY_DB, PITCH, ROW, VAD_FILTERS, VOICING
from streamid.dsp.slots import Slots
from streamid.dsp.tiles import gather, multiply, pack, pick, scatter
from streamid.jit import inlined, kernel

INPUTS, HIDDEN = 2 * VAD_FILTERS + 5, 48
GATES = 3 * HIDDEN
DIGITAL_SILENCE_DB = -150.0
DRIFT_DB_PER_SECOND = 3.0  # at which the peak and the floor close in on each other
MEAN_FRAMES = 100  # behind each filter's running mean
HANGOVER_FRAMES = 10  # kept after speech
# Near speech, anything that may be speech counts: weak consonants and breaths tell a lot about a voice.
FAINT_PROBABILITY, FAINT_FRAMES = 0.02, 45
_DB_PER_DOUBLING = 10 * math.log10(2)

_STREAM = np.dtype(
    [(name, "i8") for name in ("end", "frames", "pause")]
    + [(name, "f8") for name in ("peak", "floor", "level", "last", "before_last")]
)


class VadWeights(NamedTuple):
    """Each is [1 + input, output], with the biases first. A GRU's outputs are its reset, update and new gates."""

    first: Floats
    gru_input: Floats
    gru_hidden: Floats
    last: Floats


class _Network(NamedTuple):
    """The same weights, laid out for this CPU."""

    first: Floats
    gru_input: Floats
    gru_hidden: Floats
    last: Floats

    @classmethod
    def of(cls, weights: VadWeights) -> _Network:
        first, gru_input = (pack(layer[1:].T, layer[0]) for layer in (weights.first, weights.gru_input))
        return cls(first, gru_input, padded_rows(weights.gru_hidden), weights.last[:, 0].copy())


class _State(NamedTuple):
    streams: np.ndarray
    means: Floats
    hidden: Floats


class Vad(Slots[_State]):
    def __init__(self, weights: VadWeights | None) -> None:
        """Without weights, only `inputs` can be used."""
        means, hidden = (np.zeros((1, size), np.float32) for size in (VAD_FILTERS, HIDDEN))
        super().__init__(_State(np.zeros(1, _STREAM), means, hidden))
        self._network = weights and _Network.of(weights)
        self._tiles = aligned(GATES * WIDTH), aligned(HIDDEN * WIDTH)

    def inputs(self, frames: np.ndarray, rows: Floats) -> Floats:
        """What the network sees of each frame, as [frame, INPUTS]. It also sets each frame's `peak_db`."""
        return self._padded_inputs(frames, rows)[:, :INPUTS]

    def _padded_inputs(self, frames: np.ndarray, rows: Floats) -> Floats:
        inputs = aligned(len(frames), padded(INPUTS))
        _describe(self.arrays.streams, self.arrays.means, frames, rows, inputs)
        return inputs

    def detect(self, frames: np.ndarray, rows: Floats) -> None:
        """Set each frame's `probability`, `speech`, `faint` and `kept`."""
        assert self._network
        _feed(self._network, self._padded_inputs(frames, rows), fed := aligned(len(frames), GATES), *self._tiles)
        _detect(self._network, self.arrays.streams, self.arrays.hidden, frames, rows, fed, self._tiles[0])

    def level_db(self, slot: int) -> tuple[float, int]:
        """A level that falls slowly, for a meter, and the position at which it was measured."""
        stream = self.arrays.streams[slot]
        return float(stream["level"]), int(stream["end"])


@inlined
def _follow_level(stream: np.void, energy: float, end: int) -> None:
    stream["level"] = max(energy, stream["level"] - 1) if stream["end"] else energy
    if not stream["end"]:
        stream["peak"] = stream["floor"] = stream["last"] = stream["before_last"] = DIGITAL_SILENCE_DB
    drift = DRIFT_DB_PER_SECOND * (end - stream["end"]) / TICKS_PER_SECOND
    stream["end"] = end
    sustained = min(energy, stream["last"], stream["before_last"])  # so that a click does not deafen the stream
    stream["peak"] = max(sustained, stream["peak"] - drift)
    stream["last"], stream["before_last"] = energy, stream["last"]
    if energy > DIGITAL_SILENCE_DB:  # which says nothing of the noise floor
        stream["floor"] = min(energy, stream["floor"] + drift) if stream["frames"] else energy
        stream["frames"] += 1


@kernel
def _describe(streams: np.ndarray, means: Floats, frames: np.ndarray, rows: Floats, inputs: Floats) -> None:
    for index in range(len(frames)):
        frame, row, out = frames[index], rows[index], inputs[index]
        stream, mean, energy = streams[frame["slot"]], means[frame["slot"]], row[ENERGY_DB]
        _follow_level(stream, energy, frame["end"])
        frame["peak_db"] = stream["peak"]
        if energy <= DIGITAL_SILENCE_DB:
            continue
        step = 1 / min(stream["frames"], MEAN_FRAMES)
        for at in range(0, VAD_FILTERS, WIDTH):
            shape = maximum(load(row, ROW + at) * _DB_PER_DOUBLING - energy, -60.0)
            store(mean, at, fma(shape + energy - load(mean, at), step, load(mean, at)))
            store(out, at, (shape + 22.0) * 0.1)
            store(out, VAD_FILTERS + at, (shape + energy - load(mean, at)) * 0.1)
        out[INPUTS - 5], out[INPUTS - 4] = (
            min(max(energy - stream["peak"], -60), 10) * 0.1,
            min(energy - stream["floor"], 50) * 0.1,
        )
        out[INPUTS - 3], out[INPUTS - 2] = (row[PITCH] - 5) * 2, row[VOICING] * 4
        out[INPUTS - 1] = min(stream["frames"] / 25, 1)


@inlined
def _recur(weights: Floats, hidden: Floats, out: Floats) -> None:
    """One vector of each gate at a time, and two rows, so that no sum waits for its own last result."""
    for first in range(0, HIDDEN, WIDTH):
        a, b, c = load(weights, first), load(weights, first + HIDDEN), load(weights, first + 2 * HIDDEN)
        d = e = f = splat(0.0)
        for unit in range(0, HIDDEN, 2):
            even, odd, at = broadcast(hidden, unit), broadcast(hidden, unit + 1), (1 + unit) * GATES + first
            a, d = fma(even, load(weights, at), a), fma(odd, load(weights, at + GATES), d)
            b, e = fma(even, load(weights, at + HIDDEN), b), fma(odd, load(weights, at + GATES + HIDDEN), e)
            c, f = fma(even, load(weights, at + 2 * HIDDEN), c), fma(odd, load(weights, at + GATES + 2 * HIDDEN), f)
        store(out, first, a + d)
        store(out, first + HIDDEN, b + e)
        store(out, first + 2 * HIDDEN, c + f)


@inlined
def _sigmoid(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp2(maximum(x, -40.0) * -math.log2(math.e)))


@kernel
def _feed(network: _Network, inputs: Floats, fed: Floats, tile: Floats, first_layer: Floats) -> None:
    """The layers that need no earlier frame, a tile at a time."""
    rows, starts = np.arange(len(inputs)), np.empty(WIDTH, np.int64)
    for first in range(0, len(inputs), WIDTH):
        pick(rows, first, inputs.shape[1], starts)
        gather(inputs, starts, INPUTS, tile)
        multiply(network.first, 0, len(network.first), tile, first_layer)
        for at in range(0, HIDDEN * WIDTH, WIDTH):
            store(first_layer, at, maximum(load(first_layer, at), 0.0))
        multiply(network.gru_input, 0, len(network.gru_input), first_layer, tile)
        pick(rows, first, GATES, starts)
        scatter(tile, GATES, fed, starts)


@inlined
def _step(network: _Network, fed: Floats, hidden: Floats, kept: Floats) -> float:
    _recur(network.gru_hidden, hidden, kept)
    logit = splat(0.0)
    for at in range(0, HIDDEN, WIDTH):
        reset = _sigmoid(load(fed, at) + load(kept, at))
        update = _sigmoid(load(fed, HIDDEN + at) + load(kept, HIDDEN + at))
        new = _sigmoid(fma(reset, load(kept, 2 * HIDDEN + at), load(fed, 2 * HIDDEN + at)) * 2.0) * 2.0 - 1.0
        state = fma(update, load(hidden, at) - new, new)
        store(hidden, at, state)
        logit = fma(state, load(network.last, 1 + at), logit)
    return 1 / (1 + math.exp(-network.last[0] - total(logit)))


@kernel
def _detect(
    network: _Network,
    streams: np.ndarray,
    hidden: Floats,
    frames: np.ndarray,
    rows: Floats,
    fed: Floats,
    work: Floats,
) -> None:
    for index in range(len(frames)):
        frame = frames[index]
        stream, audible = streams[frame["slot"]], rows[index, ENERGY_DB] > DIGITAL_SILENCE_DB
        frame["probability"] = _step(network, fed[index], hidden[frame["slot"]], work) if audible else 0.0
        frame["speech"] = frame["probability"] > 0.5
        stream["pause"] = 1 if frame["speech"] else stream["pause"] + (stream["pause"] > 0)
        frame["faint"] = 0 < stream["pause"] <= FAINT_FRAMES and frame["probability"] > FAINT_PROBABILITY
        frame["kept"] = frame["faint"] or (audible and 0 < stream["pause"] <= 1 + HANGOVER_FRAMES)
