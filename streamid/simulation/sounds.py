"""Synthetic rooms, equalisers, noises and babble, at 16 kHz."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import fft

from streamid.audio import WIDE_RATE, Samples

CURVE_HZ = 500 * (17 ** np.linspace(0, 1, 256) - 1)  # evenly spaced to the ear, up to 8 kHz
DECAY_SECONDS, DIRECT_TO_REVERB_DB = (0.15, 1.3), (-10, 12)
MAX_ROOM_SAMPLES = WIDE_RATE
NOISE_SAMPLES = 1 << 17


def choose[Item](items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def unit_rms(samples: np.ndarray) -> Samples:
    return (samples / max(samples.std(), 1e-12)).astype(np.float32)


def excerpt(samples: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """From a random place. Audio that is too short is looped."""
    if len(samples) < length:
        return np.resize(np.roll(samples, rng.integers(len(samples))), length)
    start = rng.integers(len(samples) - length + 1)
    return samples[start : start + length]


def curve(deviation_db: float, ripples: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth random gains, at CURVE_HZ."""
    orders = np.arange(1, ripples + 1)
    heights = rng.standard_normal(ripples) * deviation_db * np.sqrt(2 / orders / (1 / orders).sum())
    return 10 ** (heights @ _cosines(ripples) / 20)


@functools.cache
def _cosines(ripples: int) -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(1, ripples + 1), np.linspace(0, 1, len(CURVE_HZ))))


def handset(low_hz: float, high_hz: float) -> np.ndarray:
    """A telephone's passband, at CURVE_HZ."""
    return ((1 + (low_hz / (CURVE_HZ + 1)) ** 8) * (1 + (CURVE_HZ / high_hz) ** 16)) ** -0.5


def gains(curve: np.ndarray, bins: int) -> Samples:
    """A curve at each bin of a real transform. Its points are too close for the steps to matter."""
    return curve.astype(np.float32).repeat(_bins_per_point(bins))


@functools.lru_cache(256)
def _bins_per_point(bins: int) -> np.ndarray:
    edges = np.rint((CURVE_HZ[1:] + CURVE_HZ[:-1]) / WIDE_RATE * bins).astype(np.int64)
    return np.diff(edges, prepend=0, append=bins)


def room(rng: np.random.Generator) -> Samples:
    """The direct sound, a few early reflections, and a tail in which high frequencies die away first."""
    decay = rng.uniform(*DECAY_SECONDS)
    length = 1024 * int(min(decay * WIDE_RATE, MAX_ROOM_SAMPLES) // 1024)
    time, hertz = np.arange(length) / WIDE_RATE, fft.rfftfreq(length, 1 / WIDE_RATE)
    noise, bright = fft.rfft(rng.standard_normal(length)), 1 / (1 + (2000 / (hertz + 1)) ** 2)
    noise *= gains(curve(3, 6, rng), len(hertz))
    tail = sum(
        fft.irfft(noise * share, length) * 10 ** (-3 * time / seconds)
        for share, seconds in ((1 - bright, decay), (bright, decay * rng.uniform(0.4, 1)))
    )
    response = tail * (time > 0.003) / np.linalg.norm(tail) * 10 ** (-rng.uniform(*DIRECT_TO_REVERB_DB) / 20)
    response[rng.integers(8, WIDE_RATE // 50, 4)] += rng.uniform(-0.6, 0.6, 4) * rng.random()
    response[0] = 1
    return response.astype(np.float32)


def coloured_noise(rng: np.random.Generator) -> Samples:
    spectrum = rng.standard_normal(NOISE_SAMPLES + 2).view(np.complex128)
    colour = curve(5, 6, rng) * (CURVE_HZ + 100) ** -rng.uniform(0, 1.25)
    return unit_rms(fft.irfft(spectrum * gains(colour, len(spectrum))))


def babble(voices: Sequence[np.ndarray], response: Samples, rng: np.random.Generator) -> Samples:
    """Several people talking at once, across a room."""
    mixed = sum(unit_rms(excerpt(voice, NOISE_SAMPLES, rng)) * rng.uniform(0.5, 1) for voice in voices)
    return unit_rms(fft.irfft(fft.rfft(mixed) * fft.rfft(response, NOISE_SAMPLES)))


def tones(rng: np.random.Generator) -> Samples:
    """Beeps, hum or notes: chords of steady or vibrating harmonics."""
    time, mixed = np.arange(NOISE_SAMPLES, dtype=np.float32) / WIDE_RATE, np.zeros(NOISE_SAMPLES, np.float32)
    harmonics, vibrato, fading = choose((1, 4, 12), rng), rng.uniform(0, 0.015), choose((0, 0, 2, 6), rng)
    for _ in range(rng.integers(1, 4)):
        lengths = rng.uniform(0.5, 1.5, 200) * choose((0.1, 0.3, 1, 8), rng)
        note = np.searchsorted(lengths.cumsum(), time)
        since, loudness = time - (lengths.cumsum() - lengths)[note], rng.random(200) < rng.uniform(0.5, 1)
        hertz = (2 ** rng.uniform(5.7, 9.3 + 1.5 * (harmonics == 1), 200))[note] * (1 + vibrato * np.sin(35 * time))
        phase = (2 * np.pi * (hertz.cumsum() / WIDE_RATE % 1)).astype(np.float32)
        wave = sum(np.sin(phase * order) * np.float32(rng.random() / order) for order in range(1, harmonics + 1))
        mixed += wave * loudness[note] * np.exp(-fading * since)
    return unit_rms(mixed + 1e-3 * rng.standard_normal(NOISE_SAMPLES, np.float32))
