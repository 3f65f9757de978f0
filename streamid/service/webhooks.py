"""Posts chosen events to URLs. All the work is done on the network thread, so no receiver can delay audio."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from streamid.config import Config
from streamid.config.webhooks import WebhookSettings
from streamid.errors import StreamidError
from streamid.service.daemon import Daemon, Service
from streamid.service.filters import EventFilter, EventIndex
from streamid.service.loop import Events

if TYPE_CHECKING:
    from streamid.service.deliveries import Endpoint

FAREWELL_SECONDS = 2.0  # for the last events, at shutdown or when a reload removes their URL

Hooks = Sequence[tuple[WebhookSettings, EventFilter]]


def _hooks(config: Config) -> Hooks:
    try:
        return [(settings, EventFilter.of(settings.events, settings.tags)) for settings in config.webhooks]
    except StreamidError as error:
        raise StreamidError(f"`webhooks`: {error}") from None


class Webhooks(Service):
    """Idle, and without an HTTP client loaded, until the settings name a URL. A reload may change the URLs."""

    def __init__(self, config: Config) -> None:
        self._first_hooks = _hooks(config)
        self._endpoints: list[tuple[Endpoint, EventFilter]] = []
        self._counts: Counter[str] = Counter(delivered=0, retries=0, failed=0, dropped=0)

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        self._daemon = daemon
        self._switch(self._first_hooks)
        try:
            yield
        finally:
            self._switch([])

    def prepare(self, config: Config) -> Callable[[], None]:
        hooks = _hooks(config)
        return lambda: self._switch(hooks)

    def publish(self, events: Events) -> None:
        if events and self._endpoints:
            self._daemon.loop.call_soon_threadsafe(self._offer, events)

    def counters(self) -> dict[str, float]:
        return {f"webhook_{name}": count for name, count in self._counts.items()}

    def _offer(self, events: Events) -> None:
        index = EventIndex(events)
        for endpoint, wanted in self._endpoints:
            for event in index.select(wanted):
                endpoint.put(event)

    def _switch(self, hooks: Hooks) -> None:
        if hooks or self._endpoints:
            from streamid.service.deliveries import Endpoint  # here, so that the network thread does not wait for it

            self._daemon.run(self._replace(hooks, Endpoint))

    async def _replace(self, hooks: Hooks, new_endpoint: type[Endpoint]) -> None:
        """A URL that stays keeps the events that wait for it, and they get its new secret."""
        spare, endpoints = [endpoint for endpoint, _ in self._endpoints], []
        for settings, wanted in hooks:
            if endpoint := next((each for each in spare if each.settings.url == settings.url), None):
                spare.remove(endpoint)
                endpoint.settings = settings
            endpoints.append((endpoint or new_endpoint(settings, self._counts), wanted))
        self._endpoints = endpoints
        await asyncio.gather(*(endpoint.close(FAREWELL_SECONDS) for endpoint in spare))
