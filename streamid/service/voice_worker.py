"""A child process for a daemon's slow work on voices. A thread would compete with live audio for the GIL."""

import asyncio
import logging
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Concatenate

from streamid.config import Config
from streamid.errors import StreamidError
from streamid.processes import Child
from streamid.service.voice_jobs import VoiceJobs

NICENESS = 15
IDLE_SECONDS = 600.0  # then the child ends, and its memory is returned


class WorkerError(StreamidError):
    """The child died, or met a fault of ours."""


class VoiceWorker:
    """Runs one job at a time. The child starts with the first. Used only on the network thread."""

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._thread = ThreadPoolExecutor(1, "voices")
        self._child: Child | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def run[**Arguments, Result](
        self,
        job: Callable[Concatenate[VoiceJobs, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._thread, self._call, (self._config(), job, arguments, options))
        finally:
            if self._idle:
                self._idle.cancel()
            self._idle = loop.call_later(IDLE_SECONDS, self._thread.submit, self._end)

    def close(self) -> None:
        """A job under way is abandoned; the store's writes are atomic."""
        if self._idle:
            self._idle.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._end()

    def _call(self, request: object) -> Any:
        if self._child and self._child.pipes[0].poll():  # it says nothing between jobs, unless it has died
            self._end()
        child = self._child = self._child or Child(_serve)
        try:
            _send(child.pipes[0], request)
            outcome = _receive(child.pipes[0])
        except EOFError, OSError, pickle.UnpicklingError:
            self._child = None
            raise WorkerError(f"the process that works on voices {child.end(patience_seconds=1)}") from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _end(self) -> None:
        child, self._child = self._child, None
        if child:
            child.terminate()
            child.end(patience_seconds=1)


def _serve(pipe: Connection) -> None:
    with suppress(PermissionError):  # a sandbox may forbid it
        os.nice(NICENESS)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a job under way deletes its temporary audio
    logging.basicConfig(format="%(message)s")
    jobs = None
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError):  # the daemon has gone
        while True:
            config, job, arguments, options = _receive(pipe)
            try:
                jobs = jobs if jobs and jobs.config == config else VoiceJobs(config=config)
                outcome = job(jobs, *arguments, **options)
            except StreamidError as error:
                outcome = error
            except Exception as error:
                traceback.print_exc()
                outcome = WorkerError(f"the work on voices failed: {error!r}")
            _send(pipe, outcome)
            del arguments, outcome  # someone's audio


def _send(pipe: Connection, value: object) -> None:
    """Unlike `Connection.send`, this never copies a whole recording while it holds the GIL."""
    with open(pipe.fileno(), "wb", closefd=False) as file:
        pickle.dump(value, file)


def _receive(pipe: Connection) -> Any:
    with open(pipe.fileno(), "rb", closefd=False) as file:
        return pickle.load(file)
