"""The live dashboard. The engine's thread only leaves snapshots; a thread of its own draws the latest."""

import contextlib
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from streamid.config import Config
from streamid.events import Event
from streamid.sources import Source
from streamid.terminal.board import MAX_ENDED, Board
from streamid.terminal.ink import WARNING, Line
from streamid.terminal.screen import Screen
from streamid.terminal.text import printable
from streamid.terminal.views import Views

if TYPE_CHECKING:
    from streamid.session import Session

MIN_FRAME_SECONDS = 0.1
IDLE_FRAME_SECONDS = 0.5  # without decisions, and for the table
MESSAGE_SECONDS = 15.0
MAX_MESSAGES = 50
EXIT_SECONDS = 3.0  # how long a blocked terminal may delay the exit


class _Messages(logging.Handler):
    """Holds the log while the dashboard has the screen."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: deque[tuple[float, str]] = deque(maxlen=MAX_MESSAGES)

    def emit(self, record: logging.LogRecord) -> None:
        self.kept.append((time.monotonic(), self.format(record)))

    def current(self) -> str:
        logged, text = self.kept[-1] if self.kept else (0.0, "")
        return text if time.monotonic() - logged < MESSAGE_SECONDS else ""

    def lines(self) -> list[Line]:
        return [[(printable(line), WARNING)] for _, text in self.kept.copy() for line in text.splitlines()]


class Dashboard:
    """A Sink, to be used as a context manager. On leaving, it prints the result and the messages logged meanwhile."""

    def __init__(self, session: Session, source: Source, config: Config, title: str) -> None:
        self._board = Board(session, source)
        self._views = Views(title)
        self._screen = Screen()
        self._messages = _Messages()
        self._displaced: list[logging.Handler] = []
        self._rows = self._screen.size()[1]
        self._snapshot = self._board.snapshot(self._rows)
        self._taken = 0.0
        # Somewhat under the time between decisions, which arrive unevenly, so that each is shown.
        self._frame_seconds = max(0.7 * config.decision.interval_seconds, MIN_FRAME_SECONDS)
        self._fresh = threading.Event()
        self._closing = False
        self._painter = threading.Thread(target=self._paint_until_closed, name="dashboard", daemon=True)

    def __enter__(self) -> Self:
        root = logging.getLogger()
        if sys.stderr.isatty():
            self._displaced = [handler for handler in root.handlers if getattr(handler, "stream", None) is sys.stderr]
        for handler in self._displaced:
            root.removeHandler(handler)
        root.addHandler(self._messages)
        self._fresh.set()
        self._painter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._snapshot = self._board.snapshot(MAX_ENDED)
        finally:
            self._closing = True
            self._fresh.set()
            self._painter.join(EXIT_SECONDS)
            logging.getLogger().removeHandler(self._messages)
            for handler in self._displaced:
                logging.getLogger().addHandler(handler)

    def publish(self, events: Sequence[Event]) -> None:
        self._board.record(events)
        now = time.monotonic()
        if now - self._taken >= (self._frame_seconds if events and not self._snapshot.several else IDLE_FRAME_SECONDS):
            self._snapshot, self._taken = self._board.snapshot(self._rows), now
            self._fresh.set()

    def _paint_until_closed(self) -> None:
        with contextlib.suppress(OSError):  # the terminal has gone, which is no reason to stop the engine
            result: list[Line] = []
            self._screen.enter()
            try:
                while self._fresh.wait():
                    self._fresh.clear()
                    if self._closing:
                        break
                    width, self._rows = self._screen.size()
                    message = self._messages.current()
                    self._screen.paint(self._views.live(self._snapshot, message, width, self._rows))
                result = self._views.result(self._snapshot, self._screen.size()[0])
            finally:
                self._screen.leave((self._messages.lines() if self._displaced else []) + result)
