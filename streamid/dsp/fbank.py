"""Log mel filterbanks (fbank), which speaker embedders take, for the frames that the engine has cut.

An engine frame yields one fbank frame for each of a model's hops that fit its own, the last of them ending with it.
"""

import math
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamid.audio import TELEPHONE_RATE, WIDE_RATE, Samples
from streamid.dsp.fft import FftPlan, power_spectrum
from streamid.dsp.filterbank import BIN_HZ, FFT_SIZE, Filterbank, apply_filters
from streamid.dsp.framing import FRAME_TICKS, HISTORY_TICKS, Cut
from streamid.dsp.lanes import (
    WIDTH,
    Floats,
    Ints,
    aligned,
    exp2,
    fma,
    largest,
    load,
    log2,
    maximum,
    splat,
    store,
    total,
)
from streamid.dsp.presets import HOP_TICKS
from streamid.dsp.tiles import gather, pick, scatter
from streamid.jit import kernel

STEPS_PER_DOUBLING = 256  # log energies are kept as 16-bit integers, to halve a stream's memory
TELEPHONE_TOP_HZ = 3800  # filters that peak above it hold nothing in the telephone band
Fbanks = NDArray[np.int16]  # [engine frame, hop * filter], in those steps


class FbankSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A model's front end. Lengths are in samples at 16 kHz."""

    filters: Annotated[int, msgspec.Meta(ge=48, le=128, multiple_of=16)] = 80
    low_hz: float = 20
    high_hz: float = 7600
    length: Annotated[int, msgspec.Meta(ge=160, le=FRAME_TICKS, multiple_of=2)] = 400
    hop: Literal[160, 320] = 160
    window: Literal["povey", "hamming", "hann"] = "povey"
    pre_emphasis: float = 0.97
    floor_db: float = 75  # below a clip's mean energy
    level_db: float = 0  # what that mean energy is brought to
    subtract_mean: bool = True  # of each filter, over the clip

    def __post_init__(self) -> None:
        if self.length + HOP_TICKS - self.hop > FRAME_TICKS + HISTORY_TICKS:
            raise ValueError(f"frames of {self.length} samples, {self.hop} apart, do not fit the engine's")


class _Plan(NamedTuple):
    fft: FftPlan
    filters: Filterbank
    offsets: Ints  # of each fbank frame from the start of the engine's
    pre_emphasis: float


class Fbank:
    def __init__(self, spec: FbankSpec) -> None:
        self.spec, self.width = spec, HOP_TICKS // spec.hop * spec.filters
        filters = Filterbank.of(spec.low_hz, spec.high_hz, spec.filters)
        self._telephone_filters = int((filters.weights.argmax(axis=1) * BIN_HZ <= TELEPHONE_TOP_HZ).sum())
        self._in_band = [
            (np.arange(spec.filters) < count).astype(np.float32) for count in (spec.filters, self._telephone_filters)
        ]
        self._plans = {rate: _plan(spec, filters, WIDE_RATE // rate) for rate in (WIDE_RATE, TELEPHONE_RATE)}

    def analyse(self, cut: Cut, chosen: Ints) -> Fbanks:
        """A row for each chosen frame."""
        out, rates = np.empty((len(chosen), self.width), np.int16), cut.frames["rate"][chosen]
        for rate in self._plans:
            if len(rows := np.flatnonzero(rates == rate)):
                out[rows] = self.at(cut.samples, cut.frames["start"][chosen[rows]], rate)
        return out

    def at(self, samples: Samples, starts: Ints, rate: int = WIDE_RATE) -> Fbanks:
        """For engine frames that begin at these samples. Nothing is checked: their history must lie in `samples`."""
        plan = self._plans[rate]
        firsts = (starts[:, None] + plan.offsets).ravel()
        out = np.empty((len(firsts), self.spec.filters), np.float32)
        _filter(plan, samples, firsts, out, aligned(FFT_SIZE * WIDTH), aligned(FFT_SIZE * WIDTH))
        return out.astype(np.int16).reshape(len(starts), self.width)

    def filters_in_band(self, telephone: bool) -> int:
        """The band leaves the higher ones empty."""
        return self._telephone_filters if telephone else self.spec.filters

    def normalise(self, fbanks: Fbanks, telephone: bool) -> Floats:
        """One clip as its model takes it: [fbank frame, filter], in natural logarithms, whatever its volume."""
        spec, logs = self.spec, fbanks.reshape(-1, self.spec.filters).astype(np.float32)
        _level(logs, self._in_band[bool(telephone)], 10 ** (spec.level_db / 10), 10 ** (-spec.floor_db / 10))
        return logs - logs.mean(axis=0) if spec.subtract_mean else logs


@kernel
def _level(logs: Floats, in_band: Floats, level: float, floor: float) -> None:
    """In place, from steps to natural logarithms. The mean energy becomes `level`, and `floor` times that is added."""
    peaks, energy = splat(-np.inf), splat(0.0)
    for at in range(0, logs.size, WIDTH):
        peaks = maximum(load(logs, at), peaks)
    peak = largest(peaks)
    for row in range(0, logs.size, len(in_band)):
        for at in range(0, len(in_band), WIDTH):
            energies = exp2((load(logs, row + at) - peak) * (1 / STEPS_PER_DOUBLING)) * load(in_band, at)
            store(logs, row + at, energies)
            energy += energies
    gain = level * logs.size / total(energy)
    for at in range(0, logs.size, WIDTH):
        store(logs, at, log2(fma(load(logs, at), gain, level * floor)) * math.log(2))


def _plan(spec: FbankSpec, filters: Filterbank, ticks: int) -> _Plan:
    """`ticks` is 2 for telephone audio, which gives the same energies below 4 kHz as if it had been upsampled."""
    length = spec.length // ticks
    taper = np.hamming(length) if spec.window == "hamming" else np.hanning(length)
    taper = taper**0.85 if spec.window == "povey" else taper
    angles = np.linspace(0, np.pi, FFT_SIZE // 2 + 1)
    wanted, applied = (abs(1 - spec.pre_emphasis * np.exp(1j * angles * step)) ** 2 for step in (1, ticks))
    weights = (filters.weights * wanted / applied).astype(np.float32)
    bins = np.minimum(filters.bins, FFT_SIZE // 2 // ticks + 1)
    offsets = FRAME_TICKS - spec.length - np.arange(0, HOP_TICKS, spec.hop)[::-1]
    fft = FftPlan.of(taper * ticks, FFT_SIZE // ticks)
    return _Plan(fft, Filterbank(bins, weights), offsets // ticks, float(spec.pre_emphasis))


@kernel
def _filter(plan: _Plan, samples: Floats, firsts: Ints, out: Floats, tile: Floats, power: Floats) -> None:
    """As Kaldi does it: remove each frame's mean, pre-emphasise, taper, and filter the power spectrum."""
    starts, rows, length = np.empty(WIDTH, np.int64), np.arange(len(firsts)), len(plan.fft.taper)
    for first in range(0, len(firsts), WIDTH):
        pick(firsts, first, 1, starts)
        gather(samples, starts, length, tile)
        offset = splat(0.0)
        for row in range(length):
            offset += load(tile, row * WIDTH)
        offset *= (1 - plan.pre_emphasis) / length  # what is left of the frame's mean after pre-emphasis
        previous = load(tile, 0)
        for row in range(length):
            sample = load(tile, row * WIDTH)
            store(tile, row * WIDTH, sample - previous * plan.pre_emphasis - offset)
            previous = sample
        power_spectrum(plan.fft, tile, power)
        apply_filters(plan.filters, power, splat(1e-25), tile)
        for row in range(out.shape[1]):
            store(tile, row * WIDTH, load(tile, row * WIDTH) * STEPS_PER_DOUBLING)
        pick(rows, first, out.shape[1], starts)
        scatter(tile, out.shape[1], out, starts)
