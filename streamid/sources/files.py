"""Audio files, read in blocks, so that any ordinary recording works in bounded memory."""

import math
import os
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Literal

import numpy as np
import soxr

from streamid.audio import Block, BlockMaker, Mixer, Samples, engine_rate
from streamid.errors import AudioError
from streamid.sources.capture import PathLike
from streamid.sources.folders import expand_folders, find_files, find_speakers, holds_recordings

__all__ = ["expand_folders", "find_files", "find_speakers", "read_audio", "read_blocks", "read_channels", "read_chunks"]

Channels = Literal["mix", "split"] | int  # a number picks one channel, from 1

CHUNK_SAMPLES = 1 << 17
_SHORTS, _FLOATS = ("int16", 2**-15), ("float32", 1.0)
_PLAIN = dict.fromkeys(("PCM_16", "ULAW", "ALAW", "VOX_ADPCM"), _SHORTS) | dict.fromkeys(("PCM_24", "FLOAT"), _FLOATS)


def read_chunks(path: PathLike, channels: Channels = "mix") -> Iterator[tuple[Samples, int]]:
    """Samples as [channel, time], with the file's own rate."""
    empty, mixer = True, Mixer()
    for chunk, rate in _decode(os.fspath(path)):
        empty = False
        engine_rate(rate, path)
        yield _choose(chunk, channels, mixer, path), rate
    if empty:
        raise AudioError(f"{path}: holds no audio")


def read_channels(path: PathLike, channels: Channels = "mix") -> Iterator[list[Block]]:
    """Blocks at the engine's rate, one for each channel that is kept, in slots from 0."""
    makers: list[BlockMaker] = []
    shape, previous = None, None
    for chunk, rate in read_chunks(path, channels):
        changed = shape != (len(chunk), rate)  # joined MP3s can change midway
        if previous is not None:
            yield [maker.push(row, last=changed) for maker, row in zip(makers, previous, strict=True)]
        if changed:
            if shape and shape[0] != len(chunk):
                raise AudioError(f"{path}: the number of channels changes midway, so they can only be mixed")
            position = makers[0].position if makers else 0
            makers = [BlockMaker(slot, rate, position) for slot in range(len(chunk))]
        shape, previous = (len(chunk), rate), chunk
    if previous is not None:
        yield [maker.push(row, last=True) for maker, row in zip(makers, previous, strict=True)]


def read_blocks(path: PathLike) -> Iterator[Block]:
    """Mixed to mono, at the engine's rate."""
    return (blocks[0] for blocks in read_channels(path))


def read_whole(path: PathLike, channels: Channels = "mix", max_seconds: float = math.inf) -> tuple[Samples, int]:
    """One channel, or their mix, at the file's own rate. Joined files may have several, and get the highest."""
    runs: list[tuple[int, list[Samples]]] = []
    seconds = 0.0
    for chunk, rate in read_chunks(path, channels):
        if not runs or runs[-1][0] != rate:
            runs.append((rate, []))
        runs[-1][1].append(chunk[0])
        if (seconds := seconds + chunk.shape[1] / rate) > max_seconds:
            raise AudioError(f"{path}: longer than the limit of {max_seconds / 60:g} minutes; a few are plenty")
    highest, pieces = max(rate for rate, _ in runs), list[Samples]()
    for rate, chunks in runs:
        pieces += chunks if rate == highest else [soxr.resample(np.concatenate(chunks), rate, highest)]
    return np.concatenate(pieces), highest


def read_audio(path: PathLike) -> tuple[Samples, int]:
    """A whole file, mixed to mono, at the engine's rate."""
    samples, rate = read_whole(path)
    block = BlockMaker(0, rate).push(samples, last=True)
    return block.samples, block.rate


def _decode(path: str) -> Iterator[tuple[Samples, int]]:
    """PyAV reads everything but Dialogic's VOX, and takes longer to open a short WAV than the engine to judge it."""
    if path.lower().endswith((".wav", ".vox")) and os.path.isfile(path):  # noqa: PTH113 (a Path costs as much)
        import soundfile

        file = None
        with suppress(soundfile.SoundFileError):
            file = soundfile.SoundFile(os.fsencode(path))
        with file or nullcontext():
            # An unfinished header says that there are no frames. A misnamed FLAC could be damaged.
            if file and file.subtype in _PLAIN and file.frames and file.format != "FLAC":
                kind, scale = _PLAIN[file.subtype]
                for start in range(0, file.frames, CHUNK_SAMPLES):
                    chunk = np.frombuffer(file.buffer_read(min(CHUNK_SAMPLES, file.frames - start), kind), kind)
                    yield np.multiply(chunk.reshape(-1, file.channels).T, np.float32(scale), order="C"), file.samplerate
                return
    if os.path.isdir(path):  # noqa: PTH112
        problem = (
            "is a folder, not one recording" if holds_recordings(path) else "is a folder with no audio files in it"
        )
        raise AudioError(f"{path}: {problem}")
    from streamid.sources.containers import decode

    yield from decode(path, CHUNK_SAMPLES)


def _choose(samples: Samples, channels: Channels, mixer: Mixer, path: PathLike) -> Samples:
    if isinstance(channels, int):
        if not 1 <= channels <= len(samples):
            raise AudioError(f"{path}: has no channel {channels}, only {len(samples)}")
        return samples[channels - 1 : channels]
    return mixer.mix(samples.T)[None] if channels == "mix" and len(samples) > 1 else samples
