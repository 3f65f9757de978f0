"""The one processing loop: a pipeline makes events, and sinks take them."""

import gc
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

from streamid.config import Config
from streamid.events import End, Event, to_json_lines

if TYPE_CHECKING:
    from streamid.engine.gallery import Gallery
    from streamid.service.pipeline import SourcePipeline

# Runs on a pipeline's own thread, between batches, perhaps in another process: it and its result must pickle.
# One that takes longer returns a future, and its result is that future's.
Order = Callable[["SourcePipeline"], Any]


def promise() -> Future[Any]:
    """A future that cannot be cancelled, so that setting it never fails."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


class Events(list[Event]):
    """One step's events. However many sinks want them as JSON, they are encoded once."""

    @cached_property
    def lines(self) -> bytes:
        return to_json_lines(self)

    def insert_before_end(self, event: Event) -> None:
        """Or last, if its stream goes on. Only before `lines` is used."""
        ends = (at for at in reversed(range(len(self))) if type(self[at]) is End and self[at].stream == event.stream)
        self.insert(next(ends, len(self)), event)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        events = cls(itertools.chain.from_iterable(parts))
        events.lines = b"".join(part.lines for part in parts)
        return events


@dataclass(frozen=True)
class Status:
    """A snapshot of a pipeline, safe to read on any thread."""

    taken_at: float  # on the monotonic clock; it ages when any part of the pipeline is stuck
    voices: int = 0
    lag_seconds: float = 0.0
    counters: dict[str, float] = field(default_factory=dict)

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        counters: Counter[str] = Counter()
        for part in parts:
            counters.update(part.counters)
        oldest = min(parts, key=lambda part: part.taken_at)
        return cls(oldest.taken_at, oldest.voices, max(part.lag_seconds for part in parts), dict(counters))


class Pipeline(Protocol):
    @property
    def finished(self) -> bool: ...

    @property
    def status(self) -> Status: ...

    def step(self) -> Events:
        """The events of the audio that has arrived. Waits no more than about 0.1 s."""

    def finish(self) -> Events:
        """Stop, and end every open stream."""

    def replace(self, gallery: Gallery, config: Config) -> None:
        """Called from another thread. Returns once the change is made, or raises and changes nothing."""

    def submit(self, order: Order) -> list[Future[Any]]:
        """Called from another thread. Each part of the pipeline carries out its orders in turn, and has a future."""


class Sink(Protocol):
    def publish(self, events: Events) -> None:
        """Called on the loop's thread after every step, even one without events. Must not block live audio."""


class SharedSinks(list[Sink]):
    """Sinks that several loops publish to, one at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def publish(self, events: Events) -> None:
        with self._lock:
            for sink in self:
                sink.publish(events)


def run_loop(pipeline: Pipeline, sinks: Iterable[Sink], stopped: Callable[[], bool]) -> None:
    """Run until the pipeline has finished or `stopped()` is true. Streams get their `end` even after a failure."""
    publishers = [sink.publish for sink in sinks]
    gc.freeze()  # a full collection would otherwise walk all of Numba's objects while audio waits
    try:
        while not (stopped() or pipeline.finished):
            events = pipeline.step()
            for publish in publishers:
                publish(events)
    finally:
        events = pipeline.finish()
        for publish in publishers:
            publish(events)
