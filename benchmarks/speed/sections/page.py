"""The web page's feed under 2,000 live PCMU calls, polled four times a second as the page does, with recent turns being
kept."""

import statistics
import threading
import time
from collections.abc import Iterator

from benchmarks.speed.api_client import RAMP_SECONDS, Client, during_calls, latency_row
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, figure

STREAMS, POLL_SECONDS = 2000, 0.25


def run(inputs: Inputs) -> Iterator[Row]:
    waits = []

    def watch(client: Client, over: threading.Event) -> None:
        client("PUT", "/recent", b'{"keeping": true}')
        over.wait(RAMP_SECONDS)
        while not over.wait(POLL_SECONDS):
            began = time.monotonic()
            client("GET", "/overview")
            waits.append(time.monotonic() - began)

    load = during_calls(inputs, calls := inputs.size(STREAMS, 20), inputs.size(20, 3), watch)
    yield figure(f"The page's feed under {calls:,} calls, wait", 1000 * statistics.median(waits), "ms")
    yield latency_row(load)
