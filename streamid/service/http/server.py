"""The HTTP server: it joins the groups of routes, admits requests, and answers every error in JSON."""

import contextlib
import logging
import ssl
from collections.abc import Callable, Iterator

from aiohttp import WSCloseCode, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from streamid.config import Config
from streamid.config.addresses import listen_address
from streamid.config.http import HttpSettings
from streamid.errors import AudioError, StreamidError
from streamid.service.daemon import Daemon, Service
from streamid.service.http.calls import Calls
from streamid.service.http.clients import Clients
from streamid.service.http.guard import Guard
from streamid.service.http.metrics import StreamTable
from streamid.service.http.monitoring import Monitoring
from streamid.service.http.openapi import describing
from streamid.service.http.overview import Overviews
from streamid.service.http.page import Page, announce
from streamid.service.http.registrations import Registrations
from streamid.service.http.routes import Access, Problem, Route, json_response
from streamid.service.http.speakers import Speakers
from streamid.service.http.streams import Streams
from streamid.service.http.subscriptions import Subscriptions
from streamid.service.http.turns import Turns
from streamid.service.http.twilio import Twilio
from streamid.service.loop import Events
from streamid.service.recent import RecentTurns
from streamid.service.voice_worker import WorkerError
from streamid.service.voices import Voices
from streamid.voices.profile import NotEnrolled
from streamid.voices.store import WriteError

# The first that fits.
STATUSES = {NotEnrolled: 404, AudioError: 422, WriteError: 507, WorkerError: 500, StreamidError: 400}
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class HttpServer(Service):
    def __init__(self, config: Config) -> None:
        self._host, self._port = listen_address(config.http.listen or "", "HTTP")
        self._tls = _load_certificate(config.http) if config.http.cert_file else None
        self._table = StreamTable()
        self._counters = dict.fromkeys(("http_refused_requests", "websocket_slow_clients"), 0.0)
        self._clients = Clients(Guard(self._host, config.http), config.http.max_clients, self._counters)
        self._access: dict[object, Access] = {}  # by handler

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        self._daemon, self._voices = daemon, Voices(daemon.reloader)
        self._subscriptions = Subscriptions(daemon, self._clients)
        # A malformed request gets its 400; a traceback for each would let anyone fill the log.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        runner = daemon.run(self._start())
        announce(self.address, daemon.reloader.config.http)
        try:
            yield
        finally:
            daemon.run(self._stop(runner))

    def publish(self, events: Events) -> None:
        self._table.publish(events)
        self._subscriptions.publish(events)

    def prepare(self, config: Config) -> Callable[[], None]:
        guard = Guard(self._host, config.http)
        if bool(config.http.cert_file) != bool(self._tls):
            raise StreamidError("turning `http.cert_file` on or off takes a restart")
        if self._tls:
            _load_certificate(config.http)
        return lambda: self._daemon.run(self._adopt(guard, config.http))

    def counters(self) -> dict[str, float]:
        return self._counters

    def _routes(self) -> list[Route]:
        daemon, recent = self._daemon, RecentTurns(self._daemon.local)
        registrations = Registrations(daemon)
        return [
            *Speakers(self._voices, recent).routes(),
            *Turns(self._voices, recent).routes(),
            *Monitoring(daemon, self._table, self._clients).routes(),
            *Overviews(daemon, self._table, recent).routes(),
            *self._subscriptions.routes(),
            *Calls(daemon, self._clients).routes(),
            *Twilio(daemon, self._clients).routes(),
            *Streams(daemon, self._voices, registrations).routes(),
            *registrations.routes(),
            *Page(self._clients).routes(),
        ]

    async def _start(self) -> web.AppRunner:
        application = web.Application(middlewares=[self._answer])
        for route in describing(self._routes()):
            for added in application.add_routes([web.route(route.method, route.pattern, route.respond)]):
                self._access[added.handler] = route.access
        runner = web.AppRunner(
            application, access_log=None, shutdown_timeout=0.5, keepalive_timeout=75, auto_decompress=False
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, self._host, self._port, backlog=1024, ssl_context=self._tls).start()
        except OSError as error:
            raise StreamidError(f"cannot serve HTTP on {self._host}: {error.strerror or error}") from None
        self.address = self._daemon.reloader.config.http.url(runner.addresses[0][1])
        return runner

    async def _stop(self, runner: web.AppRunner) -> None:
        await self._clients.close()
        await runner.cleanup()
        self._voices.close()

    async def _adopt(self, guard: Guard, settings: HttpSettings) -> None:
        if (guard.token, guard.required) != (self._clients.guard.token, self._clients.guard.required):
            self._clients.dismiss(WSCloseCode.POLICY_VIOLATION, "the token has changed")
        self._clients.configure(guard, settings.max_clients)
        if self._tls:
            _load_certificate(settings, self._tls)

    @web.middleware
    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            response = await handler(request)
        except web.HTTPError as error:
            response = json_response(Problem((error.text or error.reason).strip()), error.status)
            response.headers.update({key: value for key, value in error.headers.items() if key != "Content-Type"})
        except StreamidError as error:
            status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
            response = json_response(Problem(str(error)), status)
        if not response.prepared:
            response.headers.update(HEADERS)
        return response

    def _admit(self, request: web.Request) -> None:
        try:
            self._clients.guard.check(request, self._access.get(request.match_info.handler, Access.STREAMS))
        except web.HTTPException:
            self._counters["http_refused_requests"] += 1
            raise


def _load_certificate(settings: HttpSettings, context: ssl.SSLContext | None = None) -> ssl.SSLContext:
    context = context or ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.cert_file or "", settings.key_file, password="")  # never prompts
    except OSError as error:
        cause = "they must be a PEM certificate and its key, with no passphrase"
        files = " and ".join(filter(None, (settings.cert_file, settings.key_file)))
        raise StreamidError(
            f"cannot use {files} for HTTPS: {cause if isinstance(error, ssl.SSLError) else error.strerror}"
        ) from None
    return context


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))
