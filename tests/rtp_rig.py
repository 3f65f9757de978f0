"""Handmade RTP, and what a source makes of it."""

import ipaddress
import socket
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamid.audio import TICKS_PER_SECOND, PacketCounts
from streamid.config.rtp import RtpSettings
from streamid.rtp.datagrams import DATAGRAM, SECOND, Datagrams, split_address
from streamid.rtp.receiver import Receiver
from streamid.rtp.sender import Sender

SSRC = 0x1234ABCD


class Sent(NamedTuple):
    seconds: float
    data: bytes
    host: str = "192.0.2.1"
    port: int = 4000
    to_port: int = 5004
    to_host: str | None = None  # only in captures


def rtp(sequence, timestamp, payload, payload_type=0, ssrc=SSRC, flags=0):
    return struct.pack(">BBHII", 0x80 | flags, payload_type, sequence % 2**16, timestamp % 2**32, ssrc) + payload


def bye(ssrc=SSRC):
    return struct.pack(">BBHI", 0x80, 201, 1, ssrc) + struct.pack(">BBHI", 0x81, 203, 1, ssrc)


def call(count, sequence=0, timestamp=0, seconds=0.0, ssrc=SSRC, **sender):
    """PCMU in 20 ms packets, each filled with its own index."""
    return [
        Sent(seconds + i / 50, rtp(sequence + i, timestamp + 160 * i, bytes([i % 127]) * 160, ssrc=ssrc), **sender)
        for i in range(count)
    ]


def pack(sent):
    table, start = np.zeros(len(sent), DATAGRAM), 0
    for i, (seconds, data, host, port, to_port, _) in enumerate(sent):
        address = split_address(ipaddress.ip_address(host))
        table[i] = start, len(data), round(seconds * SECOND), *address, port << 16 | to_port, 0
        start += len(data)
    return Datagrams(np.frombuffer(bytearray().join(packet.data for packet in sent), np.uint8), table)


@dataclass
class Heard:
    """One stream, with adjoining blocks put together as (rate, position, samples)."""

    name: str
    runs: list = field(default_factory=list)
    ticks: int = 0
    counts: PacketCounts | None = None
    tags: dict = field(default_factory=dict)

    @property
    def samples(self):
        return np.concatenate([np.zeros(0, np.float32), *(samples for *_, samples in self.runs)])

    @property
    def spans(self):
        """The start and end of each run, in milliseconds."""
        return [(position / 16, position / 16 + 1000 * len(samples) / rate) for rate, position, samples in self.runs]

    @property
    def contents(self):
        return self.counts, self.ticks, [(rate, at, samples.tobytes()) for rate, at, samples in self.runs]

    def add(self, rate, position, samples):
        assert position >= self.ticks, "blocks overlap"
        assert np.isfinite(samples).all()
        last_rate, start, before = self.runs[-1] if self.runs else (0, 0, ())
        if last_rate == rate and start + len(before) * TICKS_PER_SECOND // rate == position:
            self.runs[-1] = rate, start, np.concatenate([before, samples])
        elif len(samples):
            self.runs.append((rate, position, samples))
        self.ticks = position + len(samples) * TICKS_PER_SECOND // rate


class Ear:
    """Follows batches, and checks that they keep AudioBatch's promises."""

    def __init__(self):
        self.streams, self.open = [], {}

    def hear(self, batch):
        for slot, name in batch.opened.items():
            assert slot not in self.open
            self.open[slot] = Heard(name)
            self.streams.append(self.open[slot])
        for slot, info in batch.described.items():
            self.open[slot].tags = info.tags
        for i, slot in enumerate(batch.slots.tolist()):
            samples = batch.samples[batch.bounds[i] : batch.bounds[i + 1]]
            self.open[slot].add(int(batch.rates[i]), int(batch.positions[i]), samples)
        for slot, counts in batch.closed.items():
            self.open.pop(slot).counts = counts
        return self

    def finish(self, batch):
        assert not self.hear(batch).open
        return self.streams


def receive(sent, at_once=3, receiver=None, **settings):
    receiver = receiver or Receiver(RtpSettings(**settings), settings.get("payload_types", {}))
    sent, ear = sorted(sent, key=lambda packet: packet.seconds), Ear()
    for first in range(0, len(sent), at_once):
        datagrams = pack(sent[first : first + at_once])
        ear.hear(receiver.receive(datagrams, int(datagrams.table["arrival"][-1])))
    return ear.finish(receiver.finish())


def drain(source):
    ear = Ear()
    while not source.finished:
        ear.hear(source.read())
    return ear.finish(source.close())


def tones(seconds, rate):
    """Telephone-band sound that never repeats, and that every codec carries."""
    time = np.arange(round(seconds * rate)) / rate
    pitch = 2 * np.pi * (300 * time + 40 * np.sin(1.7 * time) + 25 * np.sin(4.1 * time))
    return (0.3 * np.sin(pitch) + 0.1 * np.sin(3 * pitch)).astype(np.float32)


def encode(codec, samples, rate):
    """Payloads of 20 ms."""
    data, table = Sender(codec, rate, 20, ssrc=1).send(samples, last=True)
    return [data[start + 12 : start + length].tobytes() for start, length, *_ in table.tolist()]


def encoded(codec, seconds=1, rate=16000):
    return encode(codec, tones(seconds, rate), rate)


def stream(payloads, payload_type, step, first=0):
    return [Sent(i / 50, rtp(i, step * i, payload, payload_type)) for i, payload in enumerate(payloads, first)]


def likeness(samples, reference, max_delay=400):
    """The correlation at the best delay either way, since codecs add their own."""
    count = min(len(samples), len(reference)) - 2 * max_delay
    middle = reference[max_delay : max_delay + count]
    products = np.correlate(samples[: count + 2 * max_delay], middle)
    return products.max() / np.linalg.norm(middle) / np.linalg.norm(samples[max_delay : max_delay + count])


def free_ports(count=2):
    """The even first port of a free run, below those that the system hands out."""
    for first in 2 * np.random.default_rng().integers(10_000, 16_000, 100):
        probes = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(count)]
        try:
            for offset, probe in enumerate(probes):
                probe.bind(("127.0.0.1", first + offset))
            return int(first)
        except OSError:
            continue
        finally:
            for probe in probes:
                probe.close()
    raise AssertionError("no free ports")
