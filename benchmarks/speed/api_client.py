"""A client of a daemon's HTTP interface, and calls that go on while it works."""

import http.client
import json
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks import rtp_load
from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.report import Row, figure
from benchmarks.speed.timing import free_port, on_cores

RAMP_SECONDS = 5


class Client:
    """`options` make `listen` serve it from `models`, with room for that many calls and those that are ending."""

    def __init__(self, folder: Path, models: Path, calls: int = 2000) -> None:
        port, self._token, self.models = free_port(), secrets.token_hex(16), models
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        settings = {"http": {"listen": str(port), "token": self._token}, "rtp": {"max_streams": 2 * calls + 100}}
        (folder / "config.yaml").write_text(json.dumps(settings))
        self.options = "--config", str(folder / "config.yaml")

    def __call__(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self._connection.request(method, path, body, {"Authorization": f"Bearer {self._token}"})
        answer = (response := self._connection.getresponse()).read()
        if response.status >= 400:
            raise RuntimeError(f"{method} {path}: {answer.decode()}")
        return answer

    def close(self) -> None:
        self._connection.close()


@contextmanager
def temporary_client(inputs: Inputs) -> Iterator[Client]:
    """With a copy of the models, which it may change."""
    with tempfile.TemporaryDirectory() as folder:
        models = shutil.copytree(inputs.models(), Path(folder, "models"))
        with closing(Client(Path(folder), models)) as client:
            yield client


def during_calls(
    inputs: Inputs, streams: int, seconds: float, work: Callable[[Client, threading.Event], None]
) -> rtp_load.Load:
    """`work` runs on the sender's core. It must return once the event is set, when the calls are over."""
    over = threading.Event()

    @contextmanager
    def working(_: rtp_load.Listener) -> Iterator[None]:
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(work, client, over)
            try:
                yield
            finally:
                over.set()
            outcome.result()

    files, plan = inputs.clips(SPEAKERS, seconds=60), rtp_load.Plan(streams, seconds, ramp_seconds=RAMP_SECONDS)
    with temporary_client(inputs) as client, on_cores(2):
        return rtp_load.measure(client.models, files, plan, options=client.options, meanwhile=working)


def latency_row(load: rtp_load.Load) -> Row:
    return figure(f"Those calls' latency, p99; {load.packets_dropped:,} packets dropped", load.latency_ms["p99"], "ms")
