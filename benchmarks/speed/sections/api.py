"""The voice API, in wall time. First on an idle daemon, beside the Python interface in the caller's own process. Then
under 500 live PCMU calls, enrolling and removing without a pause, with the daemon and its worker on one core."""

import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle
from pathlib import Path

from benchmarks import rtp_load
from benchmarks.speed.api_client import Client, during_calls, temporary_client
from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.report import Row, dearer, figure
from benchmarks.speed.timing import CORES, best
from streamid import Identifier

STREAMS, ALLOWED_MS = 500, 160


def _idle(inputs: Inputs) -> Iterator[Row]:
    clip, minute = Path(inputs.clips(SPEAKERS)[0]), Path(inputs.clips(1, seconds=60)[0])
    with (
        temporary_client(inputs) as client,
        temporary_client(inputs) as other,
        closing(rtp_load.Listener(client.models, CORES[-1], client.options)) as listener,
    ):
        listener.wait_until_ready()
        local, name = Identifier(other.models), clip.parent.name
        cases = {
            "Identify 5 s": (lambda: client("POST", "/identify", clip.read_bytes()), lambda: local.identify(clip)),
            "Verify 5 s": (
                lambda: client("POST", f"/verify/{name}", clip.read_bytes()),
                lambda: local.verify(name, clip),
            ),
            "Enrol a minute, until streams can name it, and remove it": (
                lambda: (
                    client("POST", "/speakers/new?force=true", minute.read_bytes()),
                    client("DELETE", "/speakers/new"),
                ),
                lambda: (local.enroll("new", minute, force=True), local.remove("new")),
            ),
        }
        for case, jobs in cases.items():
            ours, direct = best(*jobs, repeats=inputs.size(10, 3), clock=time.monotonic)
            yield dearer(case, 1000 * ours, 1000 * direct, "ms", "in Python")


def _under_load(inputs: Inputs) -> Iterator[Row]:
    recordings, waits = [Path(file).read_bytes() for file in inputs.clips(8, seconds=30)], []

    def enrol(client: Client, over: threading.Event) -> None:
        for recording in cycle(recordings):
            began = time.monotonic()
            client("POST", "/speakers/new?force=true", recording)
            if over.is_set():
                return
            waits.append(time.monotonic() - began)
            client("DELETE", "/speakers/new")

    load = during_calls(inputs, STREAMS, inputs.size(120, 30), enrol)
    if not waits:
        raise RuntimeError("no enrolment finished while the calls lasted")
    yield figure(f"Under {STREAMS} calls: {len(waits)} enrolments of 30 s, median", statistics.median(waits), "s")
    yield figure(f"Packets dropped, of {load.packets_sent:,}", load.packets_dropped, "", ("at most", 0))
    yield figure("Latency of decisions, 99th percentile", load.latency_ms["p99"], "ms", ("at most", ALLOWED_MS))
    yield figure("Latency, worst", load.latency_ms["p100"], "ms")


def run(inputs: Inputs) -> Iterator[Row]:
    yield from _idle(inputs)
    yield from _under_load(inputs)
