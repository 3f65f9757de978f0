"""Live calls on one core: RTP streams of real speech go over loopback to `streamid listen`, pinned to another core.

Linux only. A decision's latency runs from when its last packet was sent to when its line was read from the pipe.
"""

import contextlib
import ctypes
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from fcntl import F_SETPIPE_SZ, fcntl
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import psutil

from benchmarks.traffic import CALL_SECONDS, PACKETS_PER_SECOND, Speech, Traffic, libc
from streamid.audio import PacketCounts

MAX_CALLS, MAX_SECONDS = 20_000, 3600
WARM_UP_CALLS, WARM_UP_SSRC = 4, 1 << 30


class Plan(NamedTuple):
    calls: int  # at once
    seconds: float  # at full load
    codec: str = "pcmu"
    ramp_seconds: float = 1  # before that, over which the first calls begin
    call_seconds: float = CALL_SECONDS


class Answers(NamedTuple):
    """Of the calls that began at full load and ran for at least half of their time, by their live decisions."""

    calls: int
    embedded: float  # a share, as are the others
    members_named: float  # rightly, at some time
    seconds_to_name: float  # the median, from the start of the call; one that is never named counts as endless
    strangers_named: float


class Load(NamedTuple):
    packets_sent: int
    packets_dropped: int  # sent, and not counted as received by any stream's `end`
    sender_late_ms: float  # the furthest that the sender fell behind; much above 20 means that it distorted the load
    decisions: int
    latency_ms: dict[str, float]  # by percentile
    core_share: float  # at full load
    cpu_ms_per_call_second: float  # over the whole run
    memory_kb_per_call: float
    answers: Answers


class Event(msgspec.Struct, gc=False):
    event: str
    stream: str
    time: float = 0.0
    speaker: str | None = None
    score: float | None = None
    packets: PacketCounts | None = None


def cpu_seconds(pid: int) -> float:
    """From the process's own CPU clock: the ticks that psutil counts are too coarse for a short run."""
    clock = ctypes.c_int()
    if error := libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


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

    def wait_until_ready(self) -> None:
        log = b""
        while b"Listening" not in log:
            if not (line := self.process.stderr.readline()):
                raise RuntimeError(f"listen did not start: {log.decode()}")
            log += line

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
        messages = self.process.communicate()[1].decode().splitlines(keepends=True)
        sys.stderr.writelines(dict.fromkeys(messages))
        self._output.close()


class _Log:
    """What became of each call."""

    def __init__(self, events: Iterator[tuple[float, Event]], traffic: Traffic) -> None:
        self.latencies, self.received, self._calls = array("d"), 0, traffic.calls
        self._embedded, self._named_at = set[int](), [dict[str, float]() for _ in traffic.calls]
        for read_at, event in events:
            if (ssrc := int(event.stream[:8], 16)) >= WARM_UP_SSRC:
                continue
            if event.event == "decision":
                self.latencies.append(read_at - traffic.sent_time(traffic.calls[ssrc], event.time))
                if event.score is not None:
                    self._embedded.add(ssrc)
                if event.speaker:
                    self._named_at[ssrc].setdefault(event.speaker, event.time)
            self.received += event.packets.received if event.packets else 0

    def answers(self, plan: Plan, speakers: Sequence[str | None]) -> Answers:
        """`speakers` has each file's, or None for a stranger."""
        first, last = plan.ramp_seconds, plan.ramp_seconds + plan.seconds - plan.call_seconds / 2
        judged = {
            ssrc: speakers[call.file]
            for ssrc, call in enumerate(self._calls)
            if first <= call.first_tick / PACKETS_PER_SECOND <= last
        }
        waits = [self._named_at[ssrc].get(speaker, math.inf) for ssrc, speaker in judged.items() if speaker]
        return Answers(
            len(judged),
            _share([ssrc in self._embedded for ssrc in judged]),
            _share([wait < math.inf for wait in waits]),
            float(np.median(waits)) if waits else math.nan,
            _share([bool(self._named_at[ssrc]) for ssrc, speaker in judged.items() if not speaker]),
        )


def _share(hits: Sequence[bool]) -> float:
    return sum(hits) / len(hits) if hits else math.nan


def measure(
    models: str | Path,
    files: Sequence[str],
    plan: Plan,
    strangers: Sequence[str] = (),
    options: Sequence[str] = (),
    meanwhile: Callable[[Listener], contextlib.AbstractContextManager] = contextlib.nullcontext,
) -> Load:
    """Send calls to a new listen. Each of `files` is in a folder that is named for its speaker.

    `options` are more flags for listen. The context that `meanwhile` makes lasts as long as the calls.
    """
    if not (1 <= plan.calls <= MAX_CALLS and 2 <= plan.seconds <= MAX_SECONDS):
        raise ValueError(f"choose 1 to {MAX_CALLS} calls, and 2 to {MAX_SECONDS} seconds")
    speech, cores = Speech.encode([*files, *strangers], plan.codec), sorted(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(contextlib.closing(Listener(models, cores[-1], options)))
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, cores[:1])
        listener.wait_until_ready()
        sock = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        sock.connect(listener.address)
        for _ in Traffic(sock, WARM_UP_CALLS, speech, first_ssrc=WARM_UP_SSRC).run(1):
            listener.collect()
        listener.collect_for(0.3)

        traffic = Traffic(sock, plan.calls, speech, plan.ramp_seconds, plan.call_seconds)
        (cpu_before, memory_before), cpu_at_full_load = listener.usage(), None
        with meanwhile(listener):
            for seconds in traffic.run(plan.ramp_seconds + plan.seconds):
                listener.collect()
                if cpu_at_full_load is None and seconds >= plan.ramp_seconds:
                    cpu_at_full_load = cpu_seconds(listener.process.pid)
            core_share = (cpu_seconds(listener.process.pid) - cpu_at_full_load) / plan.seconds
            listener.collect_for(0.3)
            cpu_after, memory_after = listener.usage()
        log = _Log(listener.stop(), traffic)
    return Load(
        packets_sent=traffic.packets,
        packets_dropped=traffic.packets - log.received,
        sender_late_ms=1000 * traffic.late_seconds,
        decisions=len(log.latencies),
        latency_ms={f"p{share}": 1000 * float(np.percentile(log.latencies, share)) for share in (50, 99, 100)},
        core_share=core_share,
        cpu_ms_per_call_second=1000 * (cpu_after - cpu_before) / (traffic.packets / PACKETS_PER_SECOND),
        memory_kb_per_call=(memory_after - memory_before) / plan.calls / 1000,
        answers=log.answers(plan, [*(Path(file).parent.name for file in files), *[None] * len(strangers)]),
    )
