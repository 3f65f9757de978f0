"""Health, the open streams, and metrics."""

import time
from typing import Literal

import msgspec
from aiohttp import web

from streamid.events import Decision, Start
from streamid.service.daemon import Daemon
from streamid.service.http.clients import Clients
from streamid.service.http.metrics import Metrics, StreamTable
from streamid.service.http.routes import Route, json_response

STALLED_SECONDS = 10.0  # of no progress, before /healthz fails
PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"


class Health(msgspec.Struct, omit_defaults=True):
    """`degraded` means that the voices could not be reloaded, for the reason in `problem`."""

    status: Literal["ok", "degraded", "stalled"]
    voices: int
    streams: int
    problem: str | None = None


class Monitoring:
    def __init__(self, daemon: Daemon, table: StreamTable, clients: Clients) -> None:
        self._daemon, self._table = daemon, table
        self._metrics = Metrics(daemon.pipeline, table, daemon.counters, clients.__len__)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/healthz", self._get_health, "Whether audio is being taken"),
            Route("GET", "/streams", self._get_streams, "The latest decision of each open stream, or its start"),
            Route("GET", "/metrics", self._get_metrics, "Prometheus metrics", media="text/plain"),
        ]

    async def _get_health(self) -> Health:
        """The status is 503 while processing is stuck."""
        status, streams = self._daemon.pipeline.status, len(self._table.latest)
        if time.monotonic() - status.taken_at >= STALLED_SECONDS:
            return json_response(Health("stalled", status.voices, streams), 503)  # type: ignore[return-value]
        problem = self._daemon.reloader.problem  # still 200: a restart would lose the voices that it holds
        return Health("degraded" if problem else "ok", status.voices, streams, problem)

    async def _get_streams(self) -> list[Start | Decision]:
        return list(self._table.latest.copy().values())

    async def _get_metrics(self) -> web.Response:
        return web.Response(body=self._metrics.render(), headers={"Content-Type": PROMETHEUS})
