"""The HTTP server, and its health and metrics."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

import msgspec
from aiohttp import WSCloseCode, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from streamid.config import Config
from streamid.config.addresses import listen_address
from streamid.errors import StreamidError
from streamid.service.daemon import Daemon, Service
from streamid.service.http.calls import Calls
from streamid.service.http.clients import Clients
from streamid.service.http.guard import Guard
from streamid.service.http.metrics import Metrics, StreamTable
from streamid.service.http.subscriptions import Subscriptions
from streamid.service.loop import Events

STALLED_SECONDS = 10.0  # of no progress, before /healthz fails


class HttpServer(Service):
    def __init__(self, config: Config) -> None:
        self._host, self._port = listen_address(config.http.listen or "", "HTTP")
        self._guard = Guard(self._host, config.http)
        self._table = StreamTable()
        self._counters = dict.fromkeys(("http_refused_requests", "websocket_slow_clients"), 0.0)
        self._clients = Clients(config.http.max_clients, self._counters)

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        self._daemon, self._subscriptions = daemon, Subscriptions(daemon, self._clients)
        self._metrics = Metrics(daemon.pipeline, self._table, daemon.counters, self._clients.__len__)
        # A malformed request gets its 400; a traceback for each would let anyone fill the log.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        runner = daemon.run(self._start())
        try:
            yield
        finally:
            daemon.run(self._clients.close())
            daemon.run(runner.cleanup())

    def publish(self, events: Events) -> None:
        self._table.publish(events)
        self._subscriptions.publish(events)

    def prepare(self, config: Config) -> Callable[[], None]:
        guard = Guard(self._host, config.http)
        return lambda: self._daemon.run(self._adopt(guard, config.http.max_clients))

    def counters(self) -> dict[str, float]:
        return self._counters

    async def _start(self) -> web.AppRunner:
        application = web.Application(middlewares=[self._admit])
        application.router.add_get("/healthz", self._get_health)
        application.router.add_get("/streams", self._get_streams)
        application.router.add_get("/metrics", self._get_metrics)
        application.add_routes([*self._subscriptions.routes(), *Calls(self._daemon, self._clients).routes()])
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5, keepalive_timeout=75)
        await runner.setup()
        try:
            await web.TCPSite(runner, self._host, self._port, backlog=1024).start()
        except OSError as error:
            raise StreamidError(f"cannot serve HTTP on {self._host}: {error.strerror or error}") from None
        host = f"[{self._host}]" if ":" in self._host else self._host
        self.address = f"http://{host}:{runner.addresses[0][1]}"
        return runner

    async def _adopt(self, guard: Guard, max_clients: int) -> None:
        if guard.token != self._guard.token:
            self._clients.dismiss(WSCloseCode.POLICY_VIOLATION, "the token has changed")
        self._guard, self._clients.limit = guard, max_clients

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._guard.check(request)
        except web.HTTPException:
            self._counters["http_refused_requests"] += 1
            raise
        return await handler(request)

    async def _get_health(self, request: web.Request) -> web.Response:
        status = self._daemon.pipeline.status
        healthy = time.monotonic() - status.taken_at < STALLED_SECONDS
        body = {"status": "ok" if healthy else "stalled", "voices": status.voices, "streams": len(self._table.latest)}
        if healthy and (
            problem := self._daemon.reloader.problem
        ):  # still 200: a restart would lose the voices that it holds
            body |= {"status": "degraded", "problem": problem}
        return web.json_response(body, status=200 if healthy else 503)

    async def _get_streams(self, request: web.Request) -> web.Response:
        body = msgspec.json.encode(list(self._table.latest.copy().values()))
        return web.Response(body=body, content_type="application/json", headers={"Cache-Control": "no-store"})

    async def _get_metrics(self, request: web.Request) -> web.Response:
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=self._metrics.render(), headers={"Content-Type": content_type})


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))
