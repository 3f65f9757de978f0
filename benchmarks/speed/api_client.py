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
from benchmarks.speed.timing import free_port, on_cores


class Client:
    """`options` make `listen` serve it, from `models`, which is a copy that it may change."""

    def __init__(self, folder: Path, models: Path) -> None:
        port, self._token = free_port(), secrets.token_hex(16)
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        self.models = shutil.copytree(models, folder / "models")
        (folder / "config.yaml").write_text(json.dumps({"http": {"listen": str(port), "token": self._token}}))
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
    with tempfile.TemporaryDirectory() as folder, closing(Client(Path(folder), inputs.models())) as client:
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

    files = inputs.clips(SPEAKERS, seconds=15)
    with temporary_client(inputs) as client, on_cores(2):
        return rtp_load.measure(client.models, files, streams, seconds, options=client.options, meanwhile=working)
