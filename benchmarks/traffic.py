"""RTP calls of real speech, sent in real time. When one hangs up, the next begins on the same line."""

import ctypes
import os
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from streamid.audio import TELEPHONE_RATE
from streamid.rtp.sender import Sender
from streamid.sources.files import read_audio

PACKETS_PER_SECOND = 50
PHASES = 10  # calls are spread evenly over a packet's duration, as unrelated calls are
CALL_SECONDS, CALL_SPREAD = 60, 1 / 6  # calls last that long, give or take that share
G729_TYPE, G729_SAMPLES, G729_BYTES = 18, 80, 10  # of a frame, which is half a packet

HEADER = np.dtype([("flags", ">u2"), ("sequence", ">u2"), ("timestamp", ">u4"), ("ssrc", ">u4")])
MMSGHDR = np.dtype({"names": ["iov", "iov_length"], "formats": ["u8", "u8"], "offsets": [16, 24], "itemsize": 64})
libc = ctypes.CDLL(None, use_errno=True)


class Speech(NamedTuple):
    """Some files' packets in one codec, end to end."""

    packets: np.ndarray  # [packet, byte], padded to the longest
    lengths: np.ndarray
    clock: int
    bounds: np.ndarray  # of each file's packets

    @classmethod
    def encode(cls, files: Sequence[str | Path], codec: str) -> Speech:
        recordings, (rate, *_) = zip(*map(read_audio, files), strict=True)
        samples, bounds = np.concatenate(recordings), np.cumsum([0, *map(len, recordings)]) * PACKETS_PER_SECOND // rate
        if codec == "g729":
            packets = _g729_packets(soxr.resample(samples, rate, TELEPHONE_RATE))
            lengths, clock = np.full(len(packets), packets.shape[1]), TELEPHONE_RATE
        else:
            sender = Sender(codec, rate, 1000 // PACKETS_PER_SECOND, ssrc=0)
            (data, table), clock = sender.send(samples), sender.clock
            lengths = table["length"]
            packets = data.take(table["start"][:, None] + np.arange(lengths.max()), mode="clip")
        return cls(packets, lengths, clock, bounds.clip(max=len(packets)))


def _g729_packets(samples: np.ndarray) -> np.ndarray:
    """FFmpeg has no encoder. This is Debian's libbcg729-0."""
    library, address = ctypes.CDLL("libbcg729.so.0"), ctypes.c_void_p
    library.initBcg729EncoderChannel.restype = address
    encoder, length = address(library.initBcg729EncoderChannel(0)), ctypes.c_uint8()
    count = len(samples) // (2 * G729_SAMPLES)
    frames = (samples[: count * 2 * G729_SAMPLES].clip(-1, 1) * 32767).astype(np.int16).reshape(-1, G729_SAMPLES)
    coded = np.zeros((len(frames), G729_BYTES), np.uint8)
    for frame, out in zip(frames, coded, strict=True):
        library.bcg729Encoder(encoder, address(frame.ctypes.data), address(out.ctypes.data), ctypes.byref(length))
    library.closeBcg729EncoderChannel(encoder)
    headers = np.zeros((count, HEADER.itemsize), np.uint8)
    headers[:, :2] = 0x80, G729_TYPE
    return np.hstack([headers, coded.reshape(count, -1)])


class Call(NamedTuple):
    phase: int
    first_tick: int  # a tick is a packet's duration
    file: int


class _Lines:
    """Those of one phase. One system call sends a packet on each."""

    def __init__(self, first_ticks: np.ndarray, width: int) -> None:
        count = len(first_ticks)
        self.ends, self.busy = first_ticks, 0  # lines come into use in order
        self.ssrcs, self.starts, self.offsets, self.bases = np.zeros((4, count), np.int64)
        self.sizes = np.ones(count, np.int64)
        self._packets, self._messages = np.zeros((count, width), np.uint8), np.zeros(count, MMSGHDR)
        self._headers = self._packets[:, : HEADER.itemsize].view(HEADER)[:, 0]
        addresses = self._packets.ctypes.data + width * np.arange(count)
        self._iovecs = np.stack([addresses, np.zeros_like(addresses)], axis=1)
        self._messages["iov"], self._messages["iov_length"] = self._iovecs.ctypes.data + 16 * np.arange(count), 1

    def send(self, sock: socket.socket, speech: Speech, tick: int) -> int:
        numbers, headers, sent = tick - self.starts, self._headers, 0
        chosen = self.bases + (self.offsets + numbers) % self.sizes
        self._packets[:], self._iovecs[:, 1] = speech.packets.take(chosen, axis=0), speech.lengths[chosen]
        headers["sequence"], headers["ssrc"] = numbers, self.ssrcs
        headers["timestamp"] = numbers * (speech.clock // PACKETS_PER_SECOND)
        while sent < self.busy:
            first = ctypes.c_void_p(self._messages.ctypes.data + sent * MMSGHDR.itemsize)
            if (result := libc.sendmmsg(sock.fileno(), first, self.busy - sent, 0)) < 0:
                raise OSError(ctypes.get_errno(), f"{os.strerror(ctypes.get_errno())}: is listen still running?")
            sent += result
        return sent


class Traffic:
    """`lines` calls at once, reached evenly over `ramp_seconds`. Each plays one file, round and round from anywhere."""

    def __init__(
        self,
        sock: socket.socket,
        lines: int,
        speech: Speech,
        ramp_seconds: float = 1,
        call_seconds: float = CALL_SECONDS,
        first_ssrc: int = 0,
    ) -> None:
        self._socket, self._speech, self._call_seconds, self._first_ssrc = sock, speech, call_seconds, first_ssrc
        first_ticks = np.arange(lines) * round(ramp_seconds * PACKETS_PER_SECOND) // lines
        self._phases = [_Lines(first_ticks[phase::PHASES], speech.packets.shape[1]) for phase in range(PHASES)]
        self._rng = np.random.default_rng(0)
        self.calls: list[Call] = []  # by SSRC, counting from the first
        self.sent_at: list[float] = []  # by step
        self.packets, self.late_seconds = 0, 0.0

    def run(self, seconds: float) -> Iterator[float]:
        """Yields the seconds so far after each step, for the caller to do something brief."""
        began, steps_per_second = time.monotonic(), PACKETS_PER_SECOND * PHASES
        for step in range(round(seconds * PACKETS_PER_SECOND) * PHASES):
            early = began + step / steps_per_second - time.monotonic()
            if early > 0:
                time.sleep(early)
            self.late_seconds = max(self.late_seconds, -early)
            self.sent_at.append(time.monotonic())
            tick, phase = divmod(step, PHASES)
            for line in np.flatnonzero(self._phases[phase].ends == tick).tolist():
                self._dial(phase, line, tick)
            self.packets += self._phases[phase].send(self._socket, self._speech, tick)
            yield (step + 1) / steps_per_second

    def sent_time(self, call: Call, call_seconds: float) -> float:
        """When the packet that completes that much of a call was sent."""
        tick = call.first_tick + int((call_seconds - 1e-6) * PACKETS_PER_SECOND)
        return self.sent_at[tick * PHASES + call.phase]

    def _dial(self, phase: int, line: int, tick: int) -> None:
        lines, bounds = self._phases[phase], self._speech.bounds
        if line < lines.busy:  # hang up: an empty receiver report, then RTCP's BYE
            ssrc = int(lines.ssrcs[line])
            self._socket.send(struct.pack(">BBHIBBHI", 0x80, 201, 1, ssrc, 0x81, 203, 1, ssrc))
        file, seconds = len(self.calls) % (len(bounds) - 1), self._call_seconds
        lines.busy, lines.ssrcs[line] = max(lines.busy, line + 1), self._first_ssrc + len(self.calls)
        lines.bases[line], lines.sizes[line] = bounds[file], bounds[file + 1] - bounds[file]
        lines.starts[line], lines.offsets[line] = tick, self._rng.integers(lines.sizes[line])
        lines.ends[line] = tick + round(seconds * (1 + CALL_SPREAD * self._rng.uniform(-1, 1)) * PACKETS_PER_SECOND)
        self.calls.append(Call(phase, tick, file))
