"""What the network services of `listen` share. They run on one thread, so that no client can hold up the engine."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

from streamid.config import Config
from streamid.service.loop import Events, Pipeline
from streamid.service.pipeline import SourcePipeline
from streamid.service.reloader import Reloader
from streamid.service.uploads import UploadSource

Counters = Callable[[], Mapping[str, float]]
Result = TypeVar("Result")


class Daemon:
    def __init__(self, pipeline: Pipeline, uploads: UploadSource, reloader: Reloader) -> None:
        self.pipeline, self.uploads, self.reloader = pipeline, uploads, reloader
        self.local: list[SourcePipeline] = []  # the parts of `pipeline` that run in this process
        self.counters: list[Counters] = [reloader.counters]
        self.loop = asyncio.new_event_loop()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self.loop.run_forever, name="network", daemon=True).start()
        try:
            yield
        finally:
            self.loop.call_soon_threadsafe(self.loop.stop)

    def run(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        """From any thread but the loop's."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()


class Service:
    """A way in or out. It is made before the voices load, so that bad settings are refused at once."""

    address = ""  # where clients reach it, once it is serving

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        yield

    def publish(self, events: Events) -> None:
        """Called on an engine's thread, one at a time, before a stream's own client is answered. Must not block."""

    def prepare(self, config: Config) -> Callable[[], None]:
        """Raise if `config` will not do. Otherwise return what puts it into effect."""
        return lambda: None

    def counters(self) -> Mapping[str, float]:
        return {}
