"""Live calls on one core: RTP streams of real speech go over loopback to `streamid listen`, pinned to another core.

    python benchmarks/rtp_load.py SPEECH_FOLDER --models DIR --streams 2000 --seconds 300

Linux only. A decision's latency runs from when its last packet was sent to when its line was read from the pipe.
"""

import argparse
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from fcntl import F_SETPIPE_SZ, fcntl
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import psutil

from streamid.audio import PacketCounts
from streamid.rtp.sender import Sender
from streamid.sources.files import find_files, read_audio

PACKET_SECONDS = 0.02
CODECS = "pcmu", "pcma", "l16", "g722", "g729", "opus"
PHASES = 10  # calls are spread evenly over a packet's duration, as unrelated calls are
RAMP_PACKETS = 50  # and begin over one second, so that their decisions do not all fall due together
MAX_STREAMS, MAX_SECONDS = 20_000, 3600
WARM_UP_STREAMS = 4

HEADER = np.dtype([("flags", ">u2"), ("sequence", ">u2"), ("timestamp", ">u4"), ("ssrc", ">u4")])
MMSGHDR = np.dtype({"names": ["iov", "iov_length"], "formats": ["u8", "u8"], "offsets": [16, 24], "itemsize": 64})
libc = ctypes.CDLL(None, use_errno=True)


class Load(msgspec.Struct):
    streams: int
    seconds: float
    packets_sent: int
    packets_dropped: int  # sent, and not counted as received by any stream's `end`
    sender_late_ms: float  # the furthest that the sender fell behind; much above 20 means that it distorted the load
    decisions: int
    latency_ms: dict[str, float]  # by percentile
    core_share: float
    cpu_ms_per_stream_second: float
    memory_kb_per_stream: float


class Event(msgspec.Struct, gc=False):
    event: str
    stream: str
    time: float
    packets: PacketCounts | None = None


def cpu_seconds(pid: int) -> float:
    """From the process's own CPU clock: the ticks that psutil counts are too coarse for a short run."""
    clock = ctypes.c_int()
    if error := libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


class Speech(NamedTuple):
    """Packets of one codec, end to end."""

    packets: np.ndarray  # [packet, byte], padded to the longest
    lengths: np.ndarray
    clock: int

    @classmethod
    def encode(cls, files: Sequence[str | Path], codec: str) -> "Speech":
        if codec == "g729":  # FFmpeg has no encoder, but any bits are a frame that costs the same to decode
            packets = np.random.default_rng(0).integers(256, size=(5000, HEADER.itemsize + 20), dtype=np.uint8)
            packets[:, :2] = 0x80, 18
            return cls(packets, np.full(len(packets), packets.shape[1]), 8000)
        samples, rates = zip(*map(read_audio, files), strict=True)
        sender = Sender(codec, rates[0], 20, ssrc=0)
        data, table = sender.send(np.concatenate(samples))
        packets = data.take(table["start"][:, None] + np.arange(table["length"].max()), mode="clip")
        return cls(packets, table["length"], sender.clock)


class Calls:
    """One group of streams, each reading from its own place in the speech. One system call sends a packet of each."""

    def __init__(self, sock: socket.socket, ssrcs: np.ndarray, speech: Speech) -> None:
        self._socket, self._ssrcs, self._speech = sock, ssrcs, speech
        self._first_ticks = np.arange(len(ssrcs)) * RAMP_PACKETS // max(1, len(ssrcs))
        self._offsets = np.random.default_rng(ssrcs).integers(len(speech.packets), size=len(ssrcs))
        self._packets = np.zeros((len(ssrcs), speech.packets.shape[1]), np.uint8)
        self._headers = self._packets[:, : HEADER.itemsize].view(HEADER)[:, 0]
        addresses = self._packets.ctypes.data + self._packets.shape[1] * np.arange(len(ssrcs))
        self._iovecs = np.stack([addresses, np.zeros_like(addresses)], axis=1)
        self._messages = np.zeros(len(ssrcs), MMSGHDR)
        self._messages["iov"], self._messages["iov_length"] = self._iovecs.ctypes.data + 16 * np.arange(len(ssrcs)), 1
        self.first_tick = dict(zip(ssrcs.tolist(), self._first_ticks.tolist(), strict=True))

    def send(self, tick: int) -> int:
        numbers, headers = tick - self._first_ticks, self._headers
        chosen = (self._offsets + numbers) % len(self._speech.packets)
        self._packets[:], self._iovecs[:, 1] = self._speech.packets[chosen], self._speech.lengths[chosen]
        headers["sequence"], headers["ssrc"] = numbers, self._ssrcs
        headers["timestamp"] = numbers * round(self._speech.clock * PACKET_SECONDS)
        count, sent = int(np.count_nonzero(numbers >= 0)), 0
        while sent < count:
            first = ctypes.c_void_p(self._messages.ctypes.data + sent * MMSGHDR.itemsize)
            if (result := libc.sendmmsg(self._socket.fileno(), first, count - sent, 0)) < 0:
                raise OSError(ctypes.get_errno(), "sending failed: is listen still running?")
            sent += result
        return count


class Traffic:
    """Paced streams to a loopback port. Their SSRCs count up from `first_ssrc`."""

    def __init__(self, sock: socket.socket, streams: int, speech: Speech, first_ssrc: int = 0) -> None:
        ssrcs = first_ssrc + np.arange(streams)
        self.groups = [Calls(sock, ssrcs[phase::PHASES], speech) for phase in range(PHASES)]
        self.sent_at: list[float] = []  # by step
        self.packets, self.late_seconds = 0, 0.0

    def run(self, seconds: float) -> Iterator[None]:
        """Yields after each step, for the caller to do something brief."""
        began = time.monotonic()
        for step in range(round(seconds / PACKET_SECONDS) * PHASES):
            early = began + step * PACKET_SECONDS / PHASES - time.monotonic()
            time.sleep(max(0.0, early))
            self.late_seconds = max(self.late_seconds, -early)
            self.sent_at.append(time.monotonic())
            self.packets += self.groups[step % PHASES].send(step // PHASES)
            yield

    def sent_time(self, ssrc: int, stream_seconds: float) -> float:
        """When the packet that completes that much of a stream was sent. Only for SSRCs that count from 0."""
        phase = ssrc % PHASES
        tick = self.groups[phase].first_tick[ssrc] + int((stream_seconds - 1e-6) / PACKET_SECONDS)
        return self.sent_at[tick * PHASES + phase]


class Listener:
    """`streamid listen` on a core of its own. Its output is timed as it comes, and parsed afterwards."""

    def __init__(self, models: str | Path, core: int, options: Sequence[str] = ()) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = probe.getsockname()
        command = [sys.executable, "-m", "streamid", "listen", "--rtp", f"127.0.0.1:{self.address[1]}", "--json"]
        self.process = psutil.Popen(
            [*command, "--models", str(models), *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: os.sched_setaffinity(0, {core}),
        )
        self._pipe = self.process.stdout.fileno()
        fcntl(self._pipe, F_SETPIPE_SZ, 1 << 20)
        os.set_blocking(self._pipe, False)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._reads: list[tuple[float, int]] = []

    def wait_until_ready(self) -> str:
        """Returns its messages so far."""
        log = b""
        while b"Listening" not in log:
            if not (line := self.process.stderr.readline()):
                raise RuntimeError(f"listen did not start: {log.decode()}")
            log += line
        return log.decode()

    def collect(self) -> bool:
        """False once the output has ended."""
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._pipe, 1 << 20)
            self._reads.append((time.monotonic(), self._output.write(data)))
            return bool(data)
        return True

    def collect_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self.collect():
            time.sleep(0.001)

    def has_decided(self) -> bool:
        self._output.flush()
        return b'"decision"' in os.pread(self._output.fileno(), 4096, 0)

    def usage(self) -> tuple[float, int]:
        """CPU seconds and resident bytes, with any workers."""
        processes = [self.process, *self.process.children(recursive=True)]
        return sum(cpu_seconds(p.pid) for p in processes), sum(p.memory_info().rss for p in processes)

    def stop(self) -> Iterator[tuple[float, Event]]:
        """Every event, with the time at which it was read."""
        self.process.send_signal(signal.SIGINT)
        self.collect_for(60)
        self._output.seek(0)
        decoder, rest = msgspec.json.Decoder(Event), b""
        for read_at, size in self._reads:
            lines, _, rest = (rest + self._output.read(size)).rpartition(b"\n")
            yield from ((read_at, event) for event in decoder.decode_lines(lines))

    def close(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
        sys.stderr.write(self.process.communicate()[1].decode())
        self._output.close()


def measure(
    models: str | Path,
    files: Sequence[str | Path],
    streams: int,
    seconds: float,
    codec: str = "pcmu",
    settle_seconds: float = 0,
    options: Sequence[str] = (),
    meanwhile: Callable[[Listener], contextlib.AbstractContextManager] = contextlib.nullcontext,
) -> Load:
    """Send `streams` calls for `seconds` to a new listen. CPU is counted from `settle_seconds` on.

    `options` are more flags for listen. The context that `meanwhile` makes lasts as long as the calls.
    """
    if not (1 <= streams <= MAX_STREAMS and 2 <= seconds <= MAX_SECONDS):
        raise ValueError(f"choose 1 to {MAX_STREAMS} streams, and 2 to {MAX_SECONDS} seconds")
    speech, cores = Speech.encode(files, codec), sorted(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(contextlib.closing(Listener(models, cores[-1], options)))
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, cores[:1])
        listener.wait_until_ready()
        sock = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        sock.connect(listener.address)
        for _ in Traffic(sock, WARM_UP_STREAMS, speech, first_ssrc=MAX_STREAMS).run(1):
            listener.collect()
        listener.collect_for(0.3)

        traffic = Traffic(sock, streams, speech)
        cpu_before, memory_before = listener.usage()
        packets_before = 0
        with meanwhile(listener):
            for step, _ in enumerate(traffic.run(seconds), 1):
                listener.collect()
                if step == round(settle_seconds / PACKET_SECONDS) * PHASES:
                    cpu_before, packets_before = listener.usage()[0], traffic.packets
            listener.collect_for(0.3)
            cpu_after, memory_after = listener.usage()

        latencies, received = [], 0
        for read_at, event in listener.stop():
            if (ssrc := int(event.stream[:8], 16)) < streams:
                if event.event == "decision":
                    latencies.append(read_at - traffic.sent_time(ssrc, event.time))
                received += event.packets.received if event.packets else 0
    used, shares = cpu_after - cpu_before, (50, 90, 99, 100)
    return Load(
        streams=streams,
        seconds=seconds,
        packets_sent=traffic.packets,
        packets_dropped=traffic.packets - received,
        sender_late_ms=round(1000 * traffic.late_seconds, 1),
        decisions=len(latencies),
        latency_ms={f"p{share}": round(1000 * float(np.percentile(latencies, share)), 1) for share in shares},
        core_share=round(used / (seconds - settle_seconds), 3),
        cpu_ms_per_stream_second=round(1000 * used / ((traffic.packets - packets_before) * PACKET_SECONDS), 4),
        memory_kb_per_stream=round((memory_after - memory_before) / streams / 1000, 1),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech", help="a folder of recordings")
    parser.add_argument("--models", required=True, metavar="DIR")
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--codec", choices=CODECS, default="pcmu")
    args = parser.parse_args()
    load = measure(args.models, find_files(args.speech), args.streams, args.seconds, args.codec)
    print(msgspec.json.format(msgspec.json.encode(load)).decode())


if __name__ == "__main__":
    main()
