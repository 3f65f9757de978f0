"""The shape in which every source hands audio to the engine."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec
import numpy as np
import soxr
from numpy.typing import NDArray

from streamid.errors import AudioError

if TYPE_CHECKING:
    from streamid.config.engine import StreamInfo

WIDE_RATE = 16000
TELEPHONE_RATE = 8000
TICKS_PER_SECOND = WIDE_RATE  # positions share one clock, so that a stream can change rate midway
MIN_RATE, MAX_RATE = 4000, 384000

Samples = NDArray[np.float32]  # mono, full scale is 1


class PacketCounts(msgspec.Struct):
    received: int = 0
    lost: int = 0
    late: int = 0
    duplicate: int = 0


class Block(NamedTuple):
    slot: int
    rate: int
    position: int
    samples: Samples


@dataclass
class AudioBatch:
    """Blocks from any number of streams. Streams open, then their blocks count, then they close.

    A source numbers its own slots from 0 and reuses the free ones, though never in the batch that frees them.
    The blocks of one stream come in order and never overlap. A jump in position is a gap, whatever caused it;
    an empty block only moves its stream's clock.
    """

    slots: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    rates: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # WIDE_RATE or TELEPHONE_RATE
    positions: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # ticks from the stream's start
    bounds: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))  # block i is bounds[i]:bounds[i+1]
    samples: Samples = field(default_factory=lambda: np.zeros(0, np.float32))
    opened: dict[int, str] = field(default_factory=dict)  # slot: the stream's name
    closed: dict[int, PacketCounts | None] = field(default_factory=dict)
    described: dict[int, StreamInfo] = field(default_factory=dict)  # from this batch on
    problems: dict[int, str] = field(default_factory=dict)  # why some of the closed streams were cut off

    @classmethod
    def of(
        cls,
        blocks: Sequence[Block],
        opened: dict[int, str] | None = None,
        closed: dict[int, PacketCounts | None] | None = None,
    ) -> Self:
        if not blocks:
            return cls(opened=opened or {}, closed=closed or {})
        slots, rates, positions = np.array([block[:3] for block in blocks], np.int64).T.copy()
        bounds = np.cumsum([0, *(len(block.samples) for block in blocks)], dtype=np.int64)
        arrays = [block.samples for block in blocks]
        samples = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
        samples = np.require(samples, np.float32, ["C", "W"])  # kernels are compiled for this one kind of array
        return cls(slots, rates, positions, bounds, samples, opened or {}, closed or {})

    def pieces(self, size: int) -> Iterator[AudioBatch]:
        """The same blocks, in batches of at most `size` samples."""
        if len(self.samples) <= size:
            yield self
            return
        for start in range(0, len(self.samples) + 1, size):
            first = int(np.searchsorted(self.bounds[1:], start, "left"))
            last = int(np.searchsorted(self.bounds[:-1], start + size, "left"))
            bounds = self.bounds[first : last + 1].clip(start, start + size)
            rates = self.rates[first:last]
            positions = self.positions[first:last] + (bounds - self.bounds[first : last + 1])[:-1] * (
                WIDE_RATE // rates
            )
            yield AudioBatch(
                self.slots[first:last], rates, positions, bounds - start, self.samples[start : start + size]
            )


class SlotPool:
    """Hands out a source's slots, the lowest free one first, which keeps the engine's arrays small."""

    def __init__(self) -> None:
        self._free: list[int] = []
        self._count = 0

    def take(self) -> int:
        if self._free:
            return heapq.heappop(self._free)
        self._count += 1
        return self._count - 1

    def recycle(self, batch: AudioBatch) -> AudioBatch:
        """Free the slots that a finished batch closes."""
        for slot in batch.closed:
            heapq.heappush(self._free, slot)
        return batch


def engine_rate(rate: int, label: object = None) -> int:
    """The rate at which the engine takes audio recorded at `rate`."""
    if not MIN_RATE <= rate <= MAX_RATE:
        problem = f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz"
        raise AudioError(f"{label}: {problem}" if label else problem)
    return WIDE_RATE if rate >= WIDE_RATE else TELEPHONE_RATE


class BlockMaker:
    """Turns one stream's successive samples, at any rate, into blocks at the engine's."""

    def __init__(self, slot: int, rate: int, position: int = 0) -> None:
        self.slot = slot
        self.rate = engine_rate(rate)
        self.position = position
        self._resampler = soxr.ResampleStream(rate, self.rate, 1, quality="MQ") if rate != self.rate else None

    def push(self, samples: Samples, last: bool = False) -> Block:
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        block = Block(self.slot, self.rate, self.position, samples)
        self.position += len(samples) * (TICKS_PER_SECOND // self.rate)
        return block

    def skip(self, seconds: float) -> None:
        """Leave a gap for audio that was dropped."""
        self.position += round(seconds * TELEPHONE_RATE) * (TICKS_PER_SECOND // TELEPHONE_RATE)


class Mixer:
    """Averages one stream's channels. One that is wired with its polarity inverted is turned over first.

    It remembers the pieces before, since a short one cannot show how the channels are related.
    """

    ALIKE = 0.5  # the correlation from which two channels carry the same sound
    MIN_FRAMES, MEMORY_FRAMES, SAMPLED_FRAMES = 64, 1 << 17, 2048

    def __init__(self) -> None:
        self._products = np.zeros((0, 0))  # of each pair of channels, and of each with a constant 1

    def mix(self, frames: NDArray[np.floating]) -> Samples:
        """[time, channel] to [time]."""
        count, channels = frames.shape
        if channels == 1 or not count:
            return np.ascontiguousarray(frames[:, 0], np.float32)
        with np.errstate(all="ignore"):  # a float file can hold anything
            self._observe(frames)
            return np.asarray(frames, np.float32) @ (self._polarities() / np.float32(channels))

    def _observe(self, frames: NDArray[np.floating]) -> None:
        sampled = frames[:: len(frames) // self.SAMPLED_FRAMES | 1]
        rows = np.ones((frames.shape[1] + 1, len(sampled)))
        rows[:-1] = sampled.T
        products = np.nan_to_num(rows @ rows.T, posinf=0, neginf=0) * (len(frames) / len(sampled))
        if self._products.shape == products.shape:
            products += self._products * 0.5 ** (len(frames) / self.MEMORY_FRAMES)
        self._products = products

    def _polarities(self) -> NDArray[np.float32]:
        """Each channel follows the earlier one that it is most like."""
        sums, count = self._products[-1, :-1], self._products[-1, -1]
        covariance = self._products[:-1, :-1] - np.outer(sums, sums / count)
        levels = np.sqrt(covariance.diagonal().clip(1e-12 * count))
        correlation, signs = covariance / np.outer(levels, levels), np.ones(len(sums), np.float32)
        for channel in range(1, len(signs) if count >= self.MIN_FRAMES else 0):
            other = np.abs(correlation[channel, :channel]).argmax()
            if abs(correlation[channel, other]) > self.ALIKE:
                signs[channel] = signs[other] * np.sign(correlation[channel, other])
        return signs


def from_pcm16(data: bytes | bytearray | memoryview) -> Samples:
    return np.frombuffer(data, "<i2") * np.float32(1 / 32768)


def to_pcm16(samples: Samples) -> NDArray[np.int16]:
    scaled = np.nan_to_num(samples * np.float32(32768), copy=False)
    return np.rint(scaled, out=scaled).clip(-32768, 32767, out=scaled).astype(np.int16)
