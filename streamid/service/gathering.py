"""Reads many clients' sockets together, just before a batch: waking for each message costs more than scoring it."""

import asyncio
import math
from collections.abc import Callable

from streamid.service.uploads import GATHER_SECONDS, UploadSource

Callback = Callable[[], None]


class Gatherer:
    """Used only on the network thread. Callbacks share the loop's handles and timers, to save CPU."""

    def __init__(self, loop: asyncio.AbstractEventLoop, source: UploadSource) -> None:
        self._loop, self._source = loop, source
        self._after_reads: list[Callback] = []
        self._ticks: dict[int, list[Callback]] = {}
        self._ticked = False

    def after_reading(self, callback: Callback) -> None:
        """Once every socket that is ready now has been read."""
        if not self._after_reads:
            self._loop.call_soon(self._finish_reading)
        self._after_reads.append(callback)

    def at_tick(self, seconds: float, callback: Callback) -> None:
        """At the first tick that is at least that far off. What is then read is scored at once."""
        tick = math.ceil((self._loop.time() + seconds) / GATHER_SECONDS)
        if tick not in self._ticks:
            self._ticks[tick] = []
            self._loop.call_at(tick * GATHER_SECONDS, self._tick, tick)
        self._ticks[tick].append(callback)

    def _tick(self, tick: int) -> None:
        self._ticked = True
        for callback in self._ticks.pop(tick):
            callback()

    def _finish_reading(self) -> None:
        callbacks, self._after_reads = self._after_reads, []
        for callback in callbacks:
            callback()
        if self._ticked:
            self._ticked = False
            self._source.hurry()
