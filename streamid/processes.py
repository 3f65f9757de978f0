"""Worker processes: how they start, how they end, and what to say of one that died."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any


class Child:
    """Runs `work(*its_pipes, *arguments)`. Each of `pipes` leads to it, and reaches its end when it dies.

    Only `fork` while there is one thread: the child would inherit the locks that others hold.
    """

    def __init__(self, work: Callable[..., None], *arguments: object, pipes: int = 1, fork: bool = False) -> None:
        context: Any = multiprocessing.get_context("fork" if fork else "spawn")
        ours, theirs = zip(*(context.Pipe() for _ in range(pipes)), strict=True)
        self.pipes: tuple[Connection, ...] = ours
        self._process = context.Process(target=work, args=(*theirs, *arguments), daemon=True)
        # Ctrl-C reaches the whole process group. Children are born with it blocked, and their parent ends them.
        if not fork:
            resource_tracker.ensure_running()  # starting it would unblock the signal
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        for pipe in theirs:
            pipe.close()
        self.pid: int = self._process.pid

    def terminate(self) -> None:
        self._process.terminate()

    def end(self, patience_seconds: float = 0) -> str:
        """Kill it, unless it exits in time, and say how it ended."""
        self._process.join(patience_seconds)
        self._process.kill()
        self._process.join()
        code = self._process.exitcode
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
