"""One input on its way through the bad network: an audio file cut into packets, or a capture's own packets."""

import itertools
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soxr

from streamid.audio import TELEPHONE_RATE, Block, Samples, SlotPool
from streamid.config import Config
from streamid.errors import StreamidError
from streamid.rtp.datagrams import SECOND, Datagrams
from streamid.rtp.network import Network, Pattern
from streamid.rtp.sender import Sender
from streamid.sources.capture import PathLike, open_capture

MAX_TRACE_BYTES = 64 << 20  # a week of packets, one to a line
KEY_SAMPLES = TELEPHONE_RATE  # how much of a recording seeds its network


def read_trace(path: str) -> Pattern:
    """0 for a packet delivered and 1 for one lost. White space and commas may part them; # begins a comment."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_TRACE_BYTES + 1)
    except OSError as error:
        raise StreamidError(f"{path}: {error.strerror}") from None
    if len(text) > MAX_TRACE_BYTES:
        raise StreamidError(f"{path}: a trace may hold at most {MAX_TRACE_BYTES >> 20} MB")
    lines = ["".join(line.partition("#")[0].replace(",", " ").split()) for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if wrong := line.strip("01"):
            raise StreamidError(f"{path}, line {number}: expected 0 (delivered) or 1 (lost), not {wrong[:20]!r}")
    if not any(lines):
        raise StreamidError(f"{path}: the trace is empty")
    return np.frombuffer("".join(lines).encode(), np.uint8) == ord("1")


class AudioTransmission:
    """The network is seeded by the audio itself, so a result depends neither on its name nor on other inputs."""

    def __init__(self, blocks: Iterable[Block], config: Config, trace: Pattern | None, ssrc: int, start: int) -> None:
        self._blocks = iter(blocks)
        first = next(self._blocks)
        self._rate, self._samples = first.rate, first.samples
        self._exhausted = False
        self._read(KEY_SAMPLES)
        self._network = Network(config.replay, zlib.crc32(self._samples[:KEY_SAMPLES].tobytes()), trace)
        self.sender = Sender(config.replay.codec, first.rate, config.replay.packet_ms, ssrc, start)
        self.sent = False

    def send(self, until: int) -> Iterator[Datagrams]:
        """At least the packets due by then."""
        while not self.sent and self.sender.sent_until <= until:
            count = (until - self.sender.sent_until) * self._rate // SECOND + self._rate // 4
            self._read(count)
            samples, self._samples = self._samples[:count], self._samples[count:]
            self.sent = self._exhausted and not len(self._samples)
            yield self._network.carry(self.sender.send(samples, last=self.sent))

    def _read(self, count: int) -> None:
        while not self._exhausted and len(self._samples) <= count:
            block = next(self._blocks, None)
            self._exhausted = block is None
            if block:
                self._samples = np.concatenate([self._samples, self._conform(block)])

    def _conform(self, block: Block) -> Samples:
        """Joined recordings can change rate midway, which one RTP stream should not."""
        return block.samples if block.rate == self._rate else soxr.resample(block.samples, block.rate, self._rate)


class CaptureTransmission:
    """A capture has its own receiver, since its addresses and SSRCs may recur in another."""

    def __init__(
        self, path: PathLike, name: str, config: Config, trace: Pattern | None, slots: SlotPool, start: int
    ) -> None:
        self.receiver, chunks = open_capture(path, name, config.rtp, slots, start)
        first = next(chunks, Datagrams.empty())
        self._chunks = itertools.chain([first], chunks)
        self._network = Network(config.replay, zlib.crc32(first.data.data), trace)
        self._sent_until = start
        self.sent = False

    def send(self, until: int) -> Iterator[Datagrams]:
        while not self.sent and self._sent_until <= until:
            datagrams = next(self._chunks, None)
            self.sent = datagrams is None
            if datagrams and len(datagrams.table):
                self._sent_until = int(datagrams.table["arrival"][-1])
                yield self._network.carry(datagrams)


class InFlight:
    """Datagrams that have been sent and have yet to arrive."""

    def __init__(self) -> None:
        self._waiting = Datagrams.empty()

    def __bool__(self) -> bool:
        return len(self._waiting.table) > 0

    def add(self, parts: list[Datagrams]) -> None:
        if parts:
            data, table = Datagrams.join([self._waiting.select(np.arange(len(self._waiting.table))), *parts])
            self._waiting = Datagrams(data, table.take(np.argsort(table["arrival"], kind="stable")))

    def take(self, now: int) -> Datagrams:
        data, table = self._waiting
        count = int(np.count_nonzero(table["arrival"] <= now))
        self._waiting = Datagrams(data, table[count:])
        arrived = Datagrams(data, table[:count])
        return arrived if 2 * count > len(table) else arrived.select(np.arange(count))  # the receiver may copy `data`
