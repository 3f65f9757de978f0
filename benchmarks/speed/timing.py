"""How everything is timed: CPU seconds on one core, the best of a few runs, with the rivals taking turns."""

import os
import resource
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CORES = sorted(os.sched_getaffinity(0))


def cpu_seconds() -> float:
    """Of this process and its finished children, in the kernel and out of it."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best(*jobs: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = cpu_seconds) -> list[float]:
    """Each job's least seconds. Taking turns spreads the machine's changes of pace over all of them."""

    def seconds(job: Callable[[], object]) -> float:
        began = clock()
        job()
        return clock() - began

    return [min(runs) for runs in zip(*([seconds(job) for job in jobs] for _ in range(repeats)), strict=True)]


def module(name: str, *arguments: object, **variables: str) -> Callable[[], bytes]:
    """A job that runs a whole command, with more environment `variables`, and returns its output."""

    def job() -> bytes:
        command = [sys.executable, "-m", name, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=os.environ | variables)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command[2:6])} exited with {done.returncode}: {done.stderr.decode()}")
        return done.stdout

    return job


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Children inherit the choice."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
