"""Time on the clock from starting `listen --rtp` on one core, with a call that begins as soon as it listens."""

import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest import mock

from benchmarks.rtp_load import Listener
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, figure
from benchmarks.speed.timing import CORES
from benchmarks.traffic import Speech, Traffic


def _first_decision(models: Path, speech: Speech) -> float:
    began = time.monotonic()
    with closing(Listener(models, CORES[-1])) as listener, socket.socket(type=socket.SOCK_DGRAM) as sock:
        listener.wait_until_ready()
        sock.connect(listener.address)
        for _ in Traffic(sock, 1, speech).run(60):
            listener.collect()
            if listener.has_decided():
                return time.monotonic() - began
    raise RuntimeError("listen made no decision")


def run(inputs: Inputs) -> Iterator[Row]:
    models, speech = inputs.models(), Speech.encode(inputs.clips(1, seconds=60), "pcmu")
    yield figure("From starting `listen` to a decision", min(_first_decision(models, speech) for _ in range(3)), "s")
    if not inputs.quick:
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            yield figure("The same on a first run, which compiles", _first_decision(models, speech), "s")
