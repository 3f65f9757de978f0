"""A source joined to its session, and a way to run a second such pair beside the first."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from streamid.audio import AudioBatch
from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.errors import StreamidError
from streamid.service.loop import Events, Pipeline, Sink, Status, run_loop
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
        self._changes: queue.SimpleQueue[tuple[Gallery, Config, Future[None]]] = queue.SimpleQueue()

    @property
    def finished(self) -> bool:
        return self.source.finished

    def step(self) -> Events:
        while not self._changes.empty():
            self._change(*self._changes.get())
        return self._process(self.source.read())

    def finish(self) -> Events:
        return self._process(self.source.close())

    def replace(self, gallery: Gallery, config: Config) -> None:
        done: Future[None] = Future()
        self._changes.put((gallery, config, done))
        done.result()

    def _change(self, gallery: Gallery, config: Config, done: Future[None]) -> None:
        try:
            if self._reconfigure:
                self._reconfigure(config)
            self.session.replace(gallery, config)
        except (StreamidError, OSError) as error:
            done.set_exception(error)
        else:
            self.status = self._take_status()
            done.set_result(None)

    def _process(self, batch: AudioBatch) -> Events:
        events = Events(self.session.process(batch))
        if batch.closed or time.monotonic() - self.status.taken_at >= STATUS_SECONDS:
            self.status = self._take_status()
        for tap in self.taps:
            tap(batch, events)
        return events

    def _take_status(self) -> Status:
        stats = self.source.stats()
        counters = stats.counters | self.session.counters()
        return Status(time.monotonic(), len(self.session.gallery), stats.lag_seconds, counters)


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
