"""A pool made of a Dask cluster's workers.

Each worker is checked, and only then sent the job, as data that Dask forgets when this client goes. A worker
plugin would instead reach any worker that joined, and would stay on the cluster after a client was killed.
"""

import importlib.metadata
import logging
import pickle
import queue
import threading
import time
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from streamid.batch.dispatch import Share
from streamid.batch.identifier import FileIdentifier, Result
from streamid.batch.inputs import Input, inspect
from streamid.batch.job import Job
from streamid.batch.transport import require_private, scheduler_address
from streamid.errors import StreamidError

try:
    import distributed
except ImportError:
    raise StreamidError('--cluster needs an extra: pip install ".[cluster]" in the checkout') from None

log = logging.getLogger(__name__)

ROLL_CALL_SECONDS = 1.0
CONNECT_SECONDS, FETCH_SECONDS = 10, 60
_BUILDING = threading.Lock()


class TlsFiles(NamedTuple):
    """Any that is None comes from Dask's own configuration."""

    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None


class _Worker(NamedTuple):
    threads: int
    parcel: Any  # the future of its _Parcel


class ClusterPool:
    share_bytes = 48_000_000

    def __init__(self, job: Job, address: str, tls: TlsFiles) -> None:
        self._address = scheduler_address(address, any(tls))
        self._parcel = _Parcel(pickle.dumps(job))
        self._workers: dict[str, _Worker] = {}
        self._busy: dict[Any, tuple[Share, str]] = {}  # by future, with its worker
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._next_roll_call, self._said_waiting = 0.0, False
        for name in ("distributed", "distributed.client"):  # they log tracebacks for losses that are reported here
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._client = _connect(self._address, tls)

    @property
    def capacity(self) -> int:
        return sum(worker.threads for worker in self._workers.values())

    def submit(self, share: Share, inputs: list[Input]) -> None:
        load = Counter(address for _, address in self._busy.values())
        address = min(self._workers, key=lambda address: load[address] / self._workers[address].threads)
        folder = Path.cwd()
        files = _Files([file._replace(path=str(folder / file.path)) for file in inputs])
        self._require_scheduler()
        future = self._client.submit(_identify, self._workers[address].parcel, files, workers=[address], pure=False)
        self._busy[future] = share, address
        future.add_done_callback(self._done.put)

    def collect(self) -> list[tuple[Share, list[Result] | None]]:
        if time.monotonic() >= self._next_roll_call:
            self._call_roll()
        else:
            with suppress(queue.Empty):
                future = self._done.get(timeout=ROLL_CALL_SECONDS)
                if future in self._busy and (results := self._fetch(future)) is not None:
                    return [(self._busy.pop(future)[0], results)]
        lost = [future for future, (_, address) in self._busy.items() if address not in self._workers]
        return [(self._busy.pop(future)[0], None) for future in lost]

    def close(self) -> None:
        self._client.close()

    def _fetch(self, future: Any) -> list[Result] | None:
        address = self._busy[future][1]
        try:
            return future.result(timeout=FETCH_SECONDS)
        except CancelledError, distributed.KilledWorker, OSError:
            self._require_scheduler()
            self._drop(address)
            return None
        except Exception as error:  # whatever the worker raised
            raise StreamidError(f"the worker {address} failed: {type(error).__name__}: {error}") from None

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise StreamidError(f"lost the scheduler at {self._address}")

    def _drop(self, address: str) -> None:
        if self._workers.pop(address, None):
            log.warning("Lost the worker %s. Its files will be done again.", address)

    def _call_roll(self) -> None:
        self._require_scheduler()
        cluster = self._client.scheduler_info(n_workers=-1)
        present = cluster["workers"]
        require_private([self._address, cluster["address"], *present])
        for address, worker in list(self._workers.items()):
            if address not in present or worker.parcel.status != "finished":  # or it restarted at the same address
                self._drop(address)
        unsettled = {address for _, address in self._busy.values()}
        for address in present.keys() - self._workers.keys() - unsettled:
            with suppress(OSError, KeyError):  # it has left again
                self._workers[address] = _Worker(present[address]["nthreads"], self._equip(address))
        if not self._workers and not self._said_waiting:
            log.warning("Waiting for workers to join %s.", self._address)
        self._said_waiting = not self._workers
        self._next_roll_call = time.monotonic() + ROLL_CALL_SECONDS

    def _equip(self, address: str) -> Any:
        ours = importlib.metadata.version("streamid")
        theirs = self._client.run(importlib.metadata.version, "streamid", workers=[address], on_error="return")[address]
        if isinstance(theirs, OSError):
            raise theirs
        if theirs != ours:
            found = theirs if isinstance(theirs, str) else "none"
            raise StreamidError(f"the worker {address} needs streamid {ours} installed, and has {found}")
        return self._client.scatter(self._parcel, workers=[address], direct=False, hash=False, timeout=CONNECT_SECONDS)


def _connect(address: str, tls: TlsFiles) -> Any:
    security: Any = None
    if address.startswith("tls://"):
        given = {f"tls_{name}": file for name, file in tls._asdict().items() if file}
        security = distributed.Security(require_encryption=True, **given)
        if not (security.tls_ca_file and security.tls_client_cert):
            raise StreamidError(f"{address} needs --tls-ca, --tls-cert and --tls-key, or the same in Dask's config")
        for file in given.values():
            Path(file).open("rb").close()  # the ssl module would not say which one is missing
    try:
        return distributed.Client(
            address, security=security, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=False
        )
    except (OSError, RuntimeError) as error:
        raise StreamidError(f"cannot connect to the scheduler at {address}: {error.__cause__ or error}") from None


class _Parcel:
    """The job, as a worker keeps it. Its threads share one gallery, packed for that machine on first use."""

    def __init__(self, pickled_job: bytes) -> None:
        self._pickled_job = pickled_job
        self._job: Job | None = None

    def __reduce__(self) -> Any:
        return _Parcel, (self._pickled_job,)

    def identifier(self) -> FileIdentifier:
        with _BUILDING:
            self._job = self._job or pickle.loads(self._pickled_job)
            return self._job.identifier()


class _Files:
    """Hides a list from Dask, which would search every item of it for keys and futures."""

    def __init__(self, inputs: list[Input]) -> None:
        self.inputs = inputs


def _identify(parcel: _Parcel, files: _Files) -> list[Result]:
    """Runs on a worker. The size tells a shared file from another that only has the same path."""
    seen = {file: inspect(file.path).size for file in files.inputs}
    results = parcel.identifier().identify(file for file in files.inputs if seen[file] == file.size)
    return [next(results) if seen[file] == file.size else _not_shared(file, seen[file]) for file in files.inputs]


def _not_shared(file: Input, size: int | None) -> Result:
    problem = "cannot find" if size is None else "sees a file of another size at"
    where = f"the worker {distributed.get_worker().address} {problem} {file.path}"
    return Result.failed(file, f"{where}. Workers need the same files at the same paths, as on a shared file system")
