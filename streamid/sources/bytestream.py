"""Audio that arrives as bytes, cut anywhere: raw PCM, or a WAV. Other formats are refused by name."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soundfile

from streamid.audio import Block, BlockMaker, Mixer, Samples, engine_rate, from_pcm16
from streamid.errors import AudioError
from streamid.rtp.pcm import G711_LEVELS
from streamid.sources.probe import FIRST_BYTES, HEAD_BYTES, probe

MAX_HEADER_BYTES = 1 << 24  # tags can hold a picture
MAX_CHANNELS = 256
REMEDY = "convert it with `ffmpeg -i INPUT -f s16le -ac 1 -ar 16000 -`, or give the file to `streamid identify`"

_SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_WAV = re.compile(rb"(RIFF|RF64)....WAVE", re.DOTALL)
_SIGNATURE_BYTES = 12
_LAWS = dict(zip(("ULAW", "ALAW"), G711_LEVELS, strict=True))


class _Format(NamedTuple):
    rate: int
    channels: int
    encoding: str = "PCM_16"

    @property
    def stride(self) -> int:
        """Bytes from one sample to the next of the same channel."""
        return self.channels * _SAMPLE_BYTES[self.encoding]

    def decode(self, data: bytearray) -> Samples:
        """The channels stay interleaved."""
        if self.encoding == "PCM_16":
            return from_pcm16(data)
        if self.encoding in _LAWS:
            return _LAWS[self.encoding].take(np.frombuffer(data, np.uint8))
        layout = {"format": "RAW", "subtype": self.encoding, "endian": "LITTLE", "channels": 1}
        return np.nan_to_num(soundfile.read(io.BytesIO(data), dtype="float32", samplerate=self.rate, **layout)[0])


def _wav_header_bytes(data: bytearray) -> int | None:
    """Where the samples start, if the whole header is here. Its length field is ignored: a pipe's is a guess."""
    offset = _SIGNATURE_BYTES
    while offset + 8 <= len(data):
        if data[offset : offset + 4] == b"data":
            return offset + 8
        size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + size + size % 2
        if offset > MAX_HEADER_BYTES:
            raise AudioError(f"the WAV header is damaged, or longer than {MAX_HEADER_BYTES >> 20} MB")
    return None


def _wav_format(header: bytearray) -> _Format:
    try:
        info = soundfile.info(io.BytesIO(header))
    except soundfile.LibsndfileError as error:
        raise AudioError(f"cannot read the WAV header ({error.error_string}); {REMEDY}") from None
    if info.subtype not in _SAMPLE_BYTES:
        raise AudioError(f"the WAV holds {info.subtype_info}, not PCM; {REMEDY}")
    engine_rate(info.samplerate)
    return _Format(info.samplerate, info.channels, info.subtype)


class ByteStream:
    """Little-endian PCM or G.711. Unless it is `raw`, a WAV header in front overrides the format given here."""

    def __init__(self, rate: int, channels: int = 1, encoding: str = "PCM_16", raw: bool = False) -> None:
        """`encoding` is one of libsndfile's names."""
        if not 1 <= channels <= MAX_CHANNELS:
            raise AudioError(f"{channels} channels is outside 1 to {MAX_CHANNELS}")
        engine_rate(rate)
        self.settled = raw  # the format is known, and any header has been taken off
        self.checking = not raw  # it may yet turn out to be something else
        self.pending = bytearray()
        self._adopt(_Format(rate, channels, encoding))
        self._cut_bytes = 0
        self._head: bytes | None = None if raw else b""  # None once it has been judged
        self._next_probe = _SIGNATURE_BYTES
        self._mixer = Mixer()
        self._makers: list[BlockMaker] = []

    @property
    def seconds(self) -> float:
        """Of the whole samples that wait to be cut."""
        return len(self.pending) // self._stride / self.format.rate if self.settled else 0.0

    @property
    def total_seconds(self) -> float:
        return (self._cut_bytes + len(self.pending)) / self.bytes_per_second

    def add(self, data: bytes, last: bool = False) -> None:
        """Raises AudioError, and drops what waits, if the bytes turn out to be something else."""
        self.pending += data
        if not self.checking:
            return
        try:
            self.settled = self.settled or self._read_header(last)
            self._probe(data, last)
        except AudioError:
            self.pending.clear()
            raise
        self.checking = not self.settled or self._head is not None

    def cut(self, seconds: float | None = None) -> bytearray:
        """Take whole samples, up to `seconds` of them. Part of a sample waits for the rest."""
        count = len(self.pending) // self._stride if self.settled else 0
        size = (count if seconds is None else min(count, int(seconds * self.format.rate))) * self._stride
        data = self.pending[:size]
        del self.pending[:size]
        self._cut_bytes += size
        return data

    def blocks(self, slots: Sequence[int], data: bytearray, last: bool) -> list[Block]:
        """Decode what `cut` gave, mixed for one slot or a channel for each. Another thread may be adding meanwhile."""
        if not (self._makers or data):  # a header may yet change the rate
            return [Block(slot, engine_rate(self.format.rate), 0, np.zeros(0, np.float32)) for slot in slots]
        self._makers = self._makers or [BlockMaker(slot, self.format.rate) for slot in slots]
        samples = self.format.decode(data)
        if self.format.channels == 1:
            return [self._makers[0].push(samples, last)]
        frames = samples.reshape(-1, self.format.channels)
        channels = np.ascontiguousarray(frames.T) if len(slots) > 1 else [self._mixer.mix(frames)]
        return [maker.push(samples, last) for maker, samples in zip(self._makers, channels, strict=False)]

    def _adopt(self, form: _Format) -> None:
        self.format, self._stride, self.bytes_per_second = form, form.stride, form.stride * form.rate

    def _read_header(self, last: bool) -> bool:
        if len(self.pending) < _SIGNATURE_BYTES:
            return last or not (b"RIFF".startswith(self.pending[:4]) or b"RF64".startswith(self.pending[:4]))
        if not _WAV.match(self.pending):
            return True
        self._head = None
        header_bytes = _wav_header_bytes(self.pending)
        if header_bytes is None:
            if last:
                raise AudioError("the input ended inside its WAV header")
            return False
        self._adopt(_wav_format(self.pending[:header_bytes]))
        del self.pending[:header_bytes]
        return True

    def _probe(self, data: bytes, last: bool) -> None:
        """MP3 and its like are known only by several frames. Live PCM cannot wait for that, so it flows meanwhile."""
        if self._head is None:
            return
        head = self._head = self._head + data[: HEAD_BYTES - len(self._head)]
        if len(head) >= self._next_probe or last:
            self._next_probe = FIRST_BYTES if len(head) < FIRST_BYTES else HEAD_BYTES  # each probe is slow
            if (guess := probe(head)).certain:
                raise AudioError(f"this is {guess.format.split(',')[0].upper()}, not raw PCM or WAV; {REMEDY}")
        if len(head) == HEAD_BYTES:
            self._head = None
