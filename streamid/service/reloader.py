"""Brings new voices and settings to a running pipeline. The slow work happens here, off the engine's thread."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Protocol

from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.errors import StreamidError
from streamid.service.follower import GalleryFollower
from streamid.service.loop import Pipeline
from streamid.voices.store import VoiceStore

POLL_SECONDS = 0.25
RETRY_SECONDS = 10.0  # a disk may recover without any change to what is on it
# Sockets and devices stay open through a reload.
FIXED_SETTINGS = (
    "rtp.listen",
    "http.listen",
    "wyoming.listen",
    "audiosocket.listen",
    "microphone",
)

log = logging.getLogger(__name__)


class Reconfigurable(Protocol):
    def prepare(self, config: Config) -> Callable[[], None]:
        """Raise if `config` will not do. Otherwise return what puts it into effect."""


def count_voices(gallery: Gallery) -> str:
    return "1 voice" if len(gallery) == 1 else f"{len(gallery)} voices"


class Reloader:
    """Any thread may read `config` and `gallery`, which are those in use, and `problem`."""

    def __init__(self, config: Config, *, read_config: Callable[[], Config], requests: Callable[[], int]) -> None:
        """Loads the first gallery. `requests` counts the reloads asked for."""
        self._first_config = self.config = config
        self._revision = _revision(config)  # before loading, so that a change meanwhile is not missed
        self._follower = GalleryFollower(config)
        self.gallery = self._follower.load(config)
        self.problem: str | None = None  # why the voices in use may not be those in the folder
        self._read_config = read_config
        self._requests = requests
        self._counters: dict[str, float] = {"reloads": 0, "reload_failures": 0}
        self._closed = self._held = False
        self._waiters: queue.SimpleQueue[Future[str | None]] = queue.SimpleQueue()

    @contextmanager
    def watching(self, pipeline: Pipeline, parts: Sequence[Reconfigurable]) -> Iterator[None]:
        self._pipeline, self._parts = pipeline, parts
        threading.Thread(target=self._watch, name="reloader", daemon=True).start()
        try:
            yield
        finally:
            self._closed = True  # a rebuild under way is abandoned; the store's writes are atomic

    def counters(self) -> dict[str, float]:
        return self._counters

    @contextmanager
    def held(self) -> Iterator[None]:
        """Meanwhile, changes to the folder are not followed."""
        self._held = True
        try:
            yield
        finally:
            self._held = False

    def catch_up(self) -> Future[str | None]:
        """Done once streams have the voices that are in the folder now. Its result is the `problem`, if any."""
        self._waiters.put(waiter := Future[str | None]())
        return waiter

    def _watch(self) -> None:
        answered, retry_at = 0, 0.0
        while True:
            waiter = None
            with suppress(queue.Empty):
                waiter = self._waiters.get(timeout=POLL_SECONDS)
            if self._closed:
                return
            if answered != (requests := self._requests()):
                answered = requests
                self._attempt(self._reload_config, "settings")
            revision = _revision(self.config)
            retry = self.problem and (waiter or time.monotonic() >= retry_at)
            if (self._revision != revision or retry) and (waiter or not self._held):
                known = self.problem if self._revision == revision else None
                self._revision = revision
                self.problem = self._attempt(lambda: self._reload(self.config), "voices", known)
                retry_at = time.monotonic() + RETRY_SECONDS
            if waiter and waiter.set_running_or_notify_cancel():
                waiter.set_result(self.problem)

    def _attempt(self, reload: Callable[[], None], what: str, known: str | None = None) -> str | None:
        """Returns what went wrong. That is logged and counted, unless it is the `known` problem."""
        try:
            reload()
        except Exception as error:  # whatever is wrong with the new state, the running one is still good
            if (problem := str(error) or repr(error)) != known:
                self._counters["reload_failures"] += 1
                expected = isinstance(error, StreamidError | OSError)
                log.error("Keeping the running %s: %s", what, problem, exc_info=not expected)
            return problem
        self._counters["reloads"] += 1
        log.info("Reloaded the %s: listening for %s", what, count_voices(self.gallery))
        return None

    def _reload(self, config: Config) -> None:
        revision, gallery = _revision(config), self._follower.load(config)
        self._pipeline.replace(gallery, config)
        self.config, self.gallery, self._revision, self.problem = config, gallery, revision, None

    def _reload_config(self) -> None:
        config = self._read_config()
        changes = [part.prepare(config) for part in self._parts]
        self._reload(config)
        for change in changes:
            change()
        for key in FIXED_SETTINGS:
            if attrgetter(key)(config) != attrgetter(key)(self._first_config):
                log.warning("The change to `%s` takes effect at the next start", key)


def _revision(config: Config) -> Hashable:
    return VoiceStore(config.models_folder).revision()
