"""Listens for Wyoming clients, and decides which of them are served."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

from streamid.config import Config
from streamid.config.addresses import is_allowed, is_loopback, listen_address
from streamid.config.wyoming import WyomingSettings, recogniser_address
from streamid.errors import StreamidError
from streamid.service.daemon import Daemon, Service
from streamid.service.mqtt.sink import MqttSink
from streamid.service.wyoming.relay import Relay, send_error

MAX_CLIENTS = 100  # each is one command, and takes two file descriptors
_THIS_MACHINE = {"0.0.0.0", "::", "localhost", "127.0.0.1", "::1"}
_COUNTERS = ("commands", "dropped_commands", "unidentified_commands", "errors", "refused_clients")

log = logging.getLogger(__name__)


class WyomingProxy(Service):
    def __init__(self, config: Config, mqtt: MqttSink) -> None:
        assert config.wyoming.listen
        self._host, self._port = listen_address(config.wyoming.listen, "Wyoming")
        self._mqtt = mqtt
        self._clients: set[asyncio.Task] = set()
        self._counters = {f"wyoming_{name}": 0.0 for name in _COUNTERS}
        self._refusal = ""  # the last that was logged
        self._check(config.wyoming)
        self._config = config

    def prepare(self, config: Config) -> Callable[[], None]:
        """Connections that are open keep the settings that they began with."""
        self._check(config.wyoming)
        return lambda: setattr(self, "_config", config)

    def _check(self, settings: WyomingSettings) -> None:
        if not settings.asr:
            raise StreamidError(
                "--wyoming needs a recogniser: give --wyoming-asr tcp://HOST:PORT, or set `wyoming.asr`"
            )
        host, port = recogniser_address(settings.asr)
        if port == self._port and (host == self._host or {host, self._host} <= _THIS_MACHINE):
            raise StreamidError(f"the recogniser at {settings.asr} would be this proxy itself; give it another port")
        if not (settings.allow or is_loopback(self._host)):
            raise StreamidError(
                f"Wyoming has no passwords, so listening on {self._host} needs Home Assistant's address: "
                "give --wyoming-allow ADDRESS, or set `wyoming.allow`"
            )

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        self._uploads = daemon.uploads
        server, address = daemon.open_port(
            "Wyoming", self._host, asyncio.start_server(self._accept, self._host, self._port)
        )
        self.address = f"tcp://{address}"
        try:
            yield
        finally:
            daemon.run(self._stop(server))

    def counters(self) -> dict[str, float]:
        return self._counters

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self._clients.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            if not (peer := writer.get_extra_info("peername")):  # it has gone already
                return
            if not is_allowed(peer[0], self._config.wyoming.allow):
                await self._refuse(writer, f"{peer[0]} is not in `wyoming.allow`")
            elif len(self._clients) > MAX_CLIENTS:
                await self._refuse(writer, f"{MAX_CLIENTS} clients are connected already")
            else:
                await Relay(writer, self._config, self._uploads, self._mqtt, self._counters).run(reader)

    async def _refuse(self, writer: asyncio.StreamWriter, reason: str) -> None:
        self._counters["wyoming_refused_clients"] += 1
        if reason != self._refusal:
            log.warning("Refused a Wyoming client: %s", reason)
            self._refusal = reason
        await send_error(writer, reason)

    async def _stop(self, server: asyncio.Server) -> None:
        server.close()
        for task in self._clients:
            task.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)
