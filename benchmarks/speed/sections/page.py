"""The web page's feed under 2,000 live PCMU calls, polled four times a second as the page does, with recent turns being
kept. The wait is wall time. It is set beside `GET /streams`, which lists every call."""

import statistics
import threading
import time
from collections.abc import Iterator

from benchmarks.speed.api_client import Client, during_calls
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, dearer, figure

STREAMS, POLL_SECONDS, RAMP_SECONDS = 2000, 0.25, 2
PATHS = {"The page": "/overview", "The page, searching": "/overview?search=speaker"}


def run(inputs: Inputs) -> Iterator[Row]:
    waits: dict[str, list[float]] = {case: [] for case in PATHS}
    sizes: dict[str, int] = {}

    def watch(client: Client, over: threading.Event) -> None:
        client("PUT", "/recent", b'{"keeping": true}')
        over.wait(RAMP_SECONDS)
        while not over.is_set():
            for case, path in PATHS.items():
                began = time.monotonic()
                sizes[path] = len(client("GET", path))
                waits[case].append(time.monotonic() - began)
                over.wait(POLL_SECONDS)
        sizes["/streams"] = len(client("GET", "/streams"))

    seconds = inputs.size(60, 10)
    watched, alone = (during_calls(inputs, STREAMS, seconds, work) for work in (watch, lambda client, over: None))
    for case, own in waits.items():
        yield figure(f"{case}: wait for an answer, median", 1000 * statistics.median(own), "ms")
    yield dearer("Size of an answer", sizes["/overview"] / 1000, sizes["/streams"] / 1000, "KB", "`/streams`")
    yield dearer("The daemon's share of the core", 100 * watched.core_share, 100 * alone.core_share, "%", "unwatched")
    yield figure("Packets dropped", watched.packets_dropped, "", ("at most", 0))
    yield figure("Latency of decisions, 99th percentile", watched.latency_ms["p99"], "ms", ("at most", 160))
