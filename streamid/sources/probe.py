"""What FFmpeg takes some bytes for, without opening them."""

import ctypes
import re
from typing import NamedTuple

import av

HEAD_BYTES = 1 << 15  # seven frames of the largest AC-3 or MP2, which is what FFmpeg wants to see
PLAYLISTS = frozenset({"concat", "dash", "hls", "imf", "sdp"})  # they hold no audio, only where to find some

FIRST_BYTES = 2048  # enough for a signature; the whole head takes longer to probe than a short file to decode
_CERTAIN = 51  # above AVPROBE_SCORE_EXTENSION: a signature, or a run of frames from the first byte
_PLAUSIBLE = 25  # AVPROBE_SCORE_RETRY, which raw speech reaches for a few obscure formats
_PADDING = bytes(64)  # probes may read this far past the end
_UNSIGNED = frozenset({"cdg", "gsm"})  # they have no signature, and silence in PCM or A-law scores highly as them
_ID3 = re.compile(rb"ID3[\2-\4]\0")  # a tag with a picture can hide all the frames


class _ProbeData(ctypes.Structure):
    _fields_ = (
        ("filename", ctypes.c_char_p),
        ("buf", ctypes.c_char_p),
        ("buf_size", ctypes.c_int),
        ("mime_type", ctypes.c_char_p),
    )


# PyAV does not give the score, and opens even a guess of 1 in 100. An AVInputFormat starts with its name.
_probe_input = ctypes.CDLL(av._core.__file__).av_probe_input_format3
_probe_input.restype = ctypes.POINTER(ctypes.c_char_p)


class Guess(NamedTuple):
    format: str  # FFmpeg's name for it; empty if nothing fits
    score: int

    @property
    def certain(self) -> bool:
        return self.score >= _CERTAIN or self.format in PLAYLISTS

    @property
    def plausible(self) -> bool:
        return self.score >= _PLAUSIBLE


def probe(head: bytes, suffix: str = "") -> Guess:
    """Judge the start of a file or stream. Some formats have nothing to be known by but their `suffix`."""
    if len(head) > FIRST_BYTES and (early := probe(head[:FIRST_BYTES], suffix)).certain:
        return early
    score = ctypes.c_int()
    data = _ProbeData(suffix.encode(errors="replace"), head + _PADDING, len(head), None)
    found = _probe_input(ctypes.byref(data), True, ctypes.byref(score))
    guess = Guess(found[0].decode(), score.value) if found else Guess("", 0)
    if head.startswith(b"#EXTM3U"):  # FFmpeg knows it only by its name
        return Guess("hls", _CERTAIN)
    if not guess.certain and _ID3.match(head):
        return Guess("mp3", _CERTAIN)
    return Guess("", 0) if guess.format in _UNSIGNED else guess
