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
from benchmarks.speed.api_client import Client, during_calls, latency_row, temporary_client
from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.report import Row, beside, figure
from benchmarks.speed.timing import CORES, best
from streamid import Identifier

STREAMS = 500


def _idle(inputs: Inputs) -> Iterator[Row]:
    clip = Path(inputs.clips(SPEAKERS)[0])
    with (
        temporary_client(inputs) as client,
        closing(rtp_load.Listener(client.models, CORES[-1], client.options)) as listener,
    ):
        listener.wait_until_ready()
        local, name = Identifier(inputs.models()), clip.parent.name
        cases = {
            "identify 5 s": (lambda: client("POST", "/identify", clip.read_bytes()), lambda: local.identify(clip)),
            "verify 5 s": (
                lambda: client("POST", f"/verify/{name}", clip.read_bytes()),
                lambda: local.verify(name, clip),
            ),
        }
        for case, jobs in cases.items():
            ours, direct = best(*jobs, repeats=inputs.size(10, 3), clock=time.monotonic)
            yield beside(f"HTTP: {case}, wait", 1000 * ours, 1000 * direct, "ms", "in Python")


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

    load = during_calls(inputs, calls := inputs.size(STREAMS, 20), inputs.size(30, 6), enrol)
    if not waits:
        raise RuntimeError("no enrolment finished while the calls lasted")
    yield figure(f"HTTP: enrol 30 s under {calls} calls, wait", statistics.median(waits), "s")
    yield latency_row(load)


def run(inputs: Inputs) -> Iterator[Row]:
    yield from _idle(inputs)
    yield from _under_load(inputs)
