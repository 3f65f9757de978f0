"""What the network services of `listen` share. They run on one thread, so that no client can hold up the engine."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any

from streamid.config import Config
from streamid.config.addresses import show_address
from streamid.errors import StreamidError
from streamid.events import Event
from streamid.service.gathering import Gatherer
from streamid.service.loop import Events, Order, Pipeline, SharedSinks
from streamid.service.pipeline import SideBySide, SourcePipeline
from streamid.service.reloader import Reloader
from streamid.service.uploads import UploadSource

Counters = Callable[[], Mapping[str, float]]


class Daemon:
    def __init__(self, reloader: Reloader, source: Pipeline | None, has_clients: bool) -> None:
        """It scores what `source` hears, or what clients send, or both."""
        self.reloader = reloader
        self.loop = asyncio.new_event_loop()
        self.uploads = UploadSource(self.loop.call_soon_threadsafe)
        self.gatherer = Gatherer(self.loop, self.uploads)
        self.sinks = SharedSinks()  # they get the events of every pipeline
        self.counters: list[Counters] = [reloader.counters]
        self.local = [source] if isinstance(source, SourcePipeline) else []  # the pipelines that run in this process
        self.pipeline: Pipeline
        if source and not has_clients:
            self.pipeline = source
            return
        clients = SourcePipeline(self.uploads, reloader.gallery, reloader.config, budgeted=True, dated=True)
        self.local.append(clients)
        self.pipeline = SideBySide(source, clients, [self.sinks, self.uploads]) if source else clients

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self.loop.run_forever, name="network", daemon=True).start()
        try:
            yield
        finally:
            self.loop.call_soon_threadsafe(self.loop.stop)

    def run[Result](self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        """From any thread but the loop's."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def open_port(
        self, what: str, host: str, starting: Coroutine[Any, Any, asyncio.Server]
    ) -> tuple[asyncio.Server, str]:
        """A TCP server, and its HOST:PORT. From any thread but the loop's."""
        try:
            server = self.run(starting)
        except OSError as error:
            raise StreamidError(f"cannot serve {what} on {host}: {error.strerror or error}") from None
        return server, show_address(host, server.sockets[0].getsockname()[1])

    def submit(self, order: Order) -> asyncio.Future[list[Any]]:
        """On the loop. Have every pipeline, in every process, carry out an order, and gather what they return."""
        return asyncio.gather(*map(asyncio.wrap_future, self.pipeline.submit(order)))

    def publish(self, events: Iterable[Event]) -> None:
        """Send events that no pipeline made to every output. From any thread."""
        events = Events(events)
        self.sinks.publish(events)
        self.uploads.publish(events)


class Service:
    """A way in or out. It is made before the voices load, so that bad settings are refused at once."""

    address = ""  # where clients reach it, once it is serving

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        yield

    def publish(self, events: Events) -> None:
        """Called on any thread, one at a time, before a stream's own client is answered. Must not block."""

    def prepare(self, config: Config) -> Callable[[], None]:
        """Raise if `config` will not do. Otherwise return what puts it into effect."""
        return lambda: None

    def counters(self) -> Mapping[str, float]:
        return {}
