"""A source joined to its session, and a way to run a second such pair beside the first."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from streamid.audio import AudioBatch
from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.errors import StreamidError
from streamid.events import End, Failure
from streamid.service.loop import Events, Order, Pipeline, Sink, Status, promise, run_loop
from streamid.service.recorders import Recorders
from streamid.session import Session
from streamid.sources import Source

STATUS_SECONDS = 0.25

Tap = Callable[[AudioBatch, Events], None]  # sees each batch, and the events that came of it, on the engine's thread


class SourcePipeline:
    def __init__(
        self,
        source: Source,
        gallery: Gallery,
        config: Config,
        *,
        budgeted: bool = False,
        dated: bool = False,
        reconfigure: Callable[[Config], None] | None = None,
    ) -> None:
        """`reconfigure` passes new settings to the source."""
        self.source = source
        self.session = Session(gallery, config, budgeted=budgeted, dated=dated)
        self.status = self._take_status()
        self._reconfigure = reconfigure
        self.taps: list[Tap] = []
        self.recorders = Recorders(self.session)
        self._orders: queue.SimpleQueue[tuple[Order, Future[Any]]] = queue.SimpleQueue()

    @property
    def finished(self) -> bool:
        return self.source.finished

    def step(self) -> Events:
        for _ in range(self._orders.qsize()):
            self._carry_out(*self._orders.get())
        return self._process(self.source.read())

    def finish(self) -> Events:
        for slot in self.recorders:
            self.recorders.cancel(slot, "streamid is stopping")
        return self._process(self.source.close())

    def replace(self, gallery: Gallery, config: Config) -> None:
        self.submit(lambda _: self._change(gallery, config))[0].result()

    def submit(self, order: Order) -> list[Future[Any]]:
        self._orders.put((order, done := promise()))
        return [done]

    def _carry_out(self, order: Order, done: Future[Any]) -> None:
        try:
            result = order(self)
        except (StreamidError, OSError) as error:
            done.set_exception(error)
            return
        if isinstance(result, Future):
            result.add_done_callback(lambda later: done.set_result(later.result()))
        else:
            done.set_result(result)

    def _change(self, gallery: Gallery, config: Config) -> None:
        if self._reconfigure:
            self._reconfigure(config)
        self.session.replace(gallery, config)
        self.status = self._take_status()

    def _process(self, batch: AudioBatch) -> Events:
        names = self.session.streams | batch.opened if batch.problems else {}
        events = Events(self.session.process(batch))
        if self.recorders:
            self.recorders.hear(batch, events)
        if batch.problems:
            events = _explained(events, {names[slot]: problem for slot, problem in batch.problems.items()})
        if batch.closed or time.monotonic() - self.status.taken_at >= STATUS_SECONDS:
            self.status = self._take_status()
        for tap in self.taps:
            tap(batch, events)
        return events

    def _take_status(self) -> Status:
        stats = self.source.stats()
        counters = stats.counters | self.session.counters()
        return Status(time.monotonic(), len(self.session.gallery), stats.lag_seconds, counters)


def _explained(events: Events, problems: dict[str, str]) -> Events:
    """With an `error` before the `end` of each stream that was cut off."""
    explained = Events()
    for event in events:
        if type(event) is End and event.stream in problems:
            explained.append(Failure(event.stream, problems[event.stream], event.at, event.tags))
        explained.append(event)
    return explained


def rtp_pipeline(gallery: Gallery, config: Config, worker: int = 0, workers: int = 1) -> SourcePipeline:
    from streamid.sources.udp import UdpSource

    source = UdpSource(config.rtp.listen, config.rtp, worker=worker, workers=workers)
    return SourcePipeline(
        source, gallery, config, budgeted=True, dated=True, reconfigure=lambda new: source.reconfigure(new.rtp)
    )


class SideBySide:
    """Two pipelines as one. The side one has its own thread and sinks, so that neither waits for the other's source."""

    def __init__(self, main: Pipeline, side: Pipeline, side_sinks: Sequence[Sink]) -> None:
        self._main = main
        self._side = side
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=run_loop, args=(side, side_sinks, self._stopping.is_set), name="side pipeline", daemon=True
        )

    @property
    def finished(self) -> bool:
        return self._main.finished

    @property
    def status(self) -> Status:
        return Status.total([self._main.status, self._side.status])

    def step(self) -> Events:
        if not self._thread.ident:
            self._thread.start()
        elif not self._thread.is_alive():
            raise StreamidError("processing of clients' audio has failed")
        return self._main.step()

    def finish(self) -> Events:
        self._stopping.set()
        if self._thread.ident:
            self._thread.join()
        return self._main.finish()

    def replace(self, gallery: Gallery, config: Config) -> None:
        self._main.replace(gallery, config)
        self._side.replace(gallery, config)

    def submit(self, order: Order) -> list[Future[Any]]:
        return self._main.submit(order) + self._side.submit(order)
