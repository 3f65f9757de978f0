"""Any format that FFmpeg knows, decoded in chunks through PyAV."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from streamid.audio import Samples
from streamid.errors import AudioError
from streamid.sources.damage import Track
from streamid.sources.headerless import AMBIGUOUS, ASK_FOR_FORMAT, HEADERLESS
from streamid.sources.probe import HEAD_BYTES, PLAYLISTS, probe

_OPTIONS = {
    "max_probe_packets": "0",  # probing decodes audio only to throw it away
    "protocol_whitelist": "none",  # FFmpeg is handed the open file, and may open no other file or address
}
_RESYNCING = ("aac", "ac3", "eac3", "mp3", "mpeg", "mpegts")  # a piece cut from a stream starts in mid-frame
_UNKNOWN = "not audio in a known format, or damaged"
_SCALES = {"u8": 2.0**-7, "s16": 2.0**-15, "s32": 2.0**-31, "flt": 1.0, "dbl": 1.0}


class _File(io.BufferedReader):
    def seek(self, offset: int, whence: int = 0) -> int:
        """A damaged index can point anywhere. FFmpeg expects -1, where PyAV would print a traceback."""
        try:
            return super().seek(offset, whence)
        except OSError, ValueError:
            return -1


def decode(path: str, size: int) -> Iterator[tuple[Samples, int]]:
    """Chunks of about `size` samples as [channel, time], with their rate."""
    with _open(path) as container:
        if not container.streams.audio:
            raise AudioError(f"{path}: has no audio track")
        if not container.streams.audio[0].codec_context:
            raise AudioError(f"{path}: its audio is in a codec that cannot be decoded")
        yield from _chunks(Track(container, path), size)


def holds_audio(path: str) -> bool:
    """Also true of a recording that cannot be opened, so that reading it reports why."""
    guess = None
    try:
        with Path(path).open("rb") as file:
            guess = probe(file.read(HEAD_BYTES), Path(path).suffix)
        picture = guess.format.endswith("_pipe") or guess.format == "image2"  # opening one would decode it
        if not guess.plausible or picture or guess.format in PLAYLISTS:
            return False
        with _open(path) as container:
            return bool(container.streams.audio)
    except AudioError, OSError:
        return guess is None or guess.certain


@contextmanager
def _open(path: str) -> Iterator[Any]:
    """The contents decide the format. The suffix counts only where they cannot."""
    suffix = Path(path).suffix.lower()
    try:
        with _File(io.FileIO(path), HEAD_BYTES) as file:
            guess, demuxer, options = probe(file.peek()), None, _OPTIONS
            if guess.format in PLAYLISTS:
                raise AudioError(f"{path}: is a playlist ({guess.format}), not audio; name the recordings themselves")
            if not guess.certain and suffix in AMBIGUOUS:
                raise AudioError(f"{path}: {ASK_FOR_FORMAT}")
            if not guess.certain and suffix in HEADERLESS:
                demuxer, options = HEADERLESS[suffix].demuxer, _OPTIONS | HEADERLESS[suffix].options
            if guess.format == "aac":  # its parser would hide the bytes that the demuxer passes over
                options = options | {"fflags": "+noparse+nofillin"}
            with av.open(file, "r", demuxer, container_options=options) as container:
                found = container.format
                likely = suffix[1:] in found.extensions or (guess.plausible and found.name in _RESYNCING)
                if not (guess.certain or demuxer or likely) and file.seekable():  # a pipe's head may be only a scrap
                    raise AudioError(f"{path}: {_UNKNOWN}")
                yield container
    except av.InvalidDataError, av.EOFError:
        raise AudioError(f"{path}: {_UNKNOWN}") from None
    except (av.FFmpegError, OSError) as error:
        raise AudioError(f"{path}: {error.strerror}") from None


def _chunks(parts: Iterable[av.AudioFrame | float], size: int) -> Iterator[tuple[Samples, int]]:
    """Join the small frames of compressed formats before they reach NumPy. A number is seconds of silence."""
    queue, queued_form, silence_seconds = av.AudioFifo(), None, 0.0
    for part in parts:
        if isinstance(part, float):
            silence_seconds += part
            continue
        form = _, channels, rate = part.format.name, part.layout.nb_channels, part.sample_rate
        if form != queued_form or queue.samples >= size or silence_seconds:
            if queued := queue.read():
                yield _samples(queued), queued.sample_rate
            for remaining in range(round(silence_seconds * rate), 0, -size):
                yield np.zeros((channels, min(remaining, size)), np.float32), rate
            queue, queued_form, silence_seconds = av.AudioFifo(), form, 0.0
        if part.samples:
            part.pts = None  # or the queue insists on gapless timestamps
            queue.write(part)
    if queued := queue.read():
        yield _samples(queued), queued.sample_rate


def _samples(frame: av.AudioFrame) -> Samples:
    if frame.format.packed.name not in _SCALES:  # PyAV does not hand 64-bit integers to NumPy
        (frame,) = av.AudioResampler("flt").resample(frame)
    kind, planar = frame.format.packed.name, frame.format.is_planar
    raw = frame.to_ndarray()
    raw = raw if planar else raw.reshape(frame.samples, -1).T
    samples = np.multiply(raw, np.float32(_SCALES[kind]), dtype=np.float32, order="C")
    return samples - 1 if kind == "u8" else samples
