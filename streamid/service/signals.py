"""Turns signals into requests that the loop picks up between steps."""

import os
import signal
import time
from types import FrameType
from typing import Any, Self

# Wrappers such as timeout pass one signal on twice, so only a later one means "stop waiting".
INSIST_SECONDS = 2.0


class Signals:
    """SIGINT and SIGTERM ask to stop. With `reload`, SIGHUP asks to reload, unless the terminal has really gone."""

    def __init__(self, *, reload: bool = False, starting: bool = False) -> None:
        self.starting = starting  # while true there is no stream to end, and a stop need not wait for the compiler
        self.reloads = 0  # requests so far
        self._reload = reload
        self._stopped_at: float | None = None
        self._terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        handlers = {signal.SIGINT: self._stop, signal.SIGTERM: self._stop}
        if self._reload:
            handlers[signal.SIGHUP] = self._hang_up
        self._previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            # A repeat of the signal must not spoil the exit that is under way.
            signal.signal(number, signal.SIG_IGN if self.stopped() else handler)

    def stopped(self) -> bool:
        return self._stopped_at is not None

    def _stop(self, number: int, frame: FrameType | None) -> None:
        if self.starting:
            os._exit(0)  # an exception could be lost in one of the compiler's callbacks
        if self._stopped_at is None:
            self._stopped_at = time.monotonic()
        elif time.monotonic() - self._stopped_at > INSIST_SECONDS:
            raise KeyboardInterrupt

    def _hang_up(self, number: int, frame: FrameType | None) -> None:
        if all(map(os.isatty, self._terminals)):
            self.reloads += 1
        else:
            self._stop(number, frame)
