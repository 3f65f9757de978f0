"""A piece of enrolment audio, and its lossless form on disk."""

import hashlib
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from streamid.audio import Block, BlockMaker, Samples, engine_rate
from streamid.errors import AudioError, StreamidError
from streamid.sources.files import Channels, PathLike, read_whole

MAX_SECONDS = 3600  # a recording is held in memory, and a few minutes teach all there is to learn


@dataclass(frozen=True, eq=False)
class Recording:
    samples: Samples  # mono, at the rate that it was recorded at
    rate: int
    label: str  # for messages

    def __post_init__(self) -> None:
        engine_rate(self.rate, self.label)
        if not np.isfinite(self.samples).all():
            raise AudioError(f"{self.label}: some samples are not finite numbers")

    @classmethod
    def read(cls, path: PathLike, channels: Channels = "mix") -> Self:
        return cls(*read_whole(path, channels, MAX_SECONDS), str(path))

    def within_limit(self) -> Self:
        """Files are checked while they are read."""
        if self.seconds > MAX_SECONDS:
            raise AudioError(f"{self.label}: longer than the limit of {MAX_SECONDS / 60:g} minutes; a few are plenty")
        return self

    def excerpt(self, spans: Iterable[tuple[float, float]]) -> Recording:
        """The audio between these times, in seconds. Where they overlap, it is taken once."""
        kept = np.zeros(len(self.samples), np.bool_)
        for start, end in spans:
            if not 0 <= start < min(end, self.seconds):
                raise AudioError(
                    f"{self.label}: lasts {self.seconds:.1f} s, so it has nothing from {start:g} to {end:g} s"
                )
            kept[round(start * self.rate) : round(min(end, self.seconds) * self.rate)] = True
        return Recording(self.samples[kept], self.rate, self.label)

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(str(self.rate).encode())
        digest.update((self.samples + np.float32(0)).data)  # adding 0 turns -0 into 0, as storage does
        return digest.hexdigest()[:24]

    @cached_property
    def block(self) -> Block:
        """At the engine's rate."""
        return BlockMaker(0, self.rate).push(self.samples, last=True)

    def encode(self) -> tuple[str, bytes]:
        """A file name and its content: FLAC if that holds the samples exactly, otherwise floating-point WAV."""
        import soundfile

        file = io.BytesIO()
        fits_flac = self.rate < 2**16 or self.rate % 10 == 0
        for bits in (16, 24) if fits_flac and np.abs(self.samples).max(initial=0) <= 1 else ():
            full_scale = 2 ** (bits - 1)
            whole = np.rint(self.samples * full_scale).clip(-full_scale, full_scale - 1)
            if np.array_equal(whole, self.samples * full_scale):
                aligned = whole.astype(np.int32) << (32 - bits)
                soundfile.write(file, aligned, self.rate, f"PCM_{bits}", format="FLAC", compression_level=0)
                return f"{self.digest}.flac", file.getvalue()
        soundfile.write(file, self.samples, self.rate, "FLOAT", format="WAV")
        return f"{self.digest}.wav", file.getvalue()

    @classmethod
    def stored(cls, path: Path) -> Self:
        """Read what `encode` made, checking it against the digest in its name."""
        import soundfile

        try:
            samples, rate = soundfile.read(io.BytesIO(path.read_bytes()), dtype="float32")
            if samples.ndim == 1 and (recording := cls(samples, rate, str(path))).digest == path.stem:
                return recording
        except FileNotFoundError, soundfile.SoundFileError, AudioError, ValueError, MemoryError:
            pass  # a damaged header may claim any rate or length
        raise StreamidError(f"{path} is missing or damaged; restore it, or remove that speaker and enrol them again")
