"""RTP says nothing of its call. A phone system says it here, before or after the first packet."""

import asyncio
import ipaddress
import secrets
from functools import partial
from typing import Annotated, NamedTuple

import msgspec
from aiohttp import web
from msgspec import Meta

from streamid.config.rtp import PayloadType, parse_address, parse_encoding
from streamid.errors import StreamidError
from streamid.rtp.expectations import Expectation, Match
from streamid.service import orders
from streamid.service.connections import checked_info
from streamid.service.daemon import Daemon
from streamid.service.http.routes import Access, Route

MAX_REGISTRATIONS = 50_000


class Registration(msgspec.Struct, forbid_unknown_fields=True):
    """A stream must fit each of `port`, `source` and `ssrc` that is given, and one is needed."""

    port: Annotated[int, Meta(ge=1, le=65535, description="The port that it is sent to")] | None = None
    source: Annotated[str | None, Meta(description="The sender, as ADDRESS, ADDRESS:PORT or [IPV6]:PORT")] = None
    ssrc: Annotated[int, Meta(ge=0, le=0xFFFFFFFF)] | None = None
    tags: Annotated[dict[str, str], Meta(description="Such as `call_id` and `leg`")] = {}
    claim: str | None = None
    group: str | None = None
    payload_types: Annotated[dict[PayloadType, str], Meta(description='Such as {"96": "opus/48000/2"}')] = {}
    expires_seconds: Annotated[float, Meta(gt=0, le=7 * 86400, description="Then no new stream fits it")] = 4 * 3600


class Registered(msgspec.Struct):
    id: str


class _Entry(NamedTuple):
    match: Match
    tags: dict[str, str]
    expiry: asyncio.TimerHandle


class Registrations:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._entries: dict[str, _Entry] = {}  # by id
        self._ids: dict[Match, str] = {}
        self._ids_by_call: dict[str | None, set[str]] = {}
        self._ports = {port for address in daemon.reloader.config.rtp.listen for port in parse_address(address)[1]}

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/rtp", self._register, "Say whose call an RTP stream is", access=Access.ALWAYS, status=201),
            Route("DELETE", "/rtp/{id}", self._delete, "End a registration and its streams", access=Access.ALWAYS),
        ]

    async def forget_call(self, call_id: str, leg: str | None) -> bool:
        """Or the next call from the same port would get this one's tags and claim. False if it had no registration."""
        keys = [key for key in self._ids_by_call.get(call_id, ()) if leg in (None, self._entries[key].tags.get("leg"))]
        await asyncio.gather(*(self._forget(key, end_streams=False) for key in keys))
        return bool(keys)

    async def _register(self, body: Registration) -> Registered:
        """It replaces any with the same `port`, `source` and `ssrc`, whose streams end."""
        match, info = self._match(body), checked_info(self._daemon, "the body", body.tags, body.claim, body.group)
        try:
            for encoding in body.payload_types.values():
                parse_encoding(encoding)
        except ValueError as error:
            raise StreamidError(f"`payload_types`: {error}") from None
        if match in self._ids:
            self._drop(self._ids[match])
        elif len(self._entries) >= MAX_REGISTRATIONS:
            raise web.HTTPTooManyRequests(text=f"{MAX_REGISTRATIONS} streams are registered; delete each when it ends")
        self._ids[match] = key = secrets.token_hex(8)
        expiry = self._daemon.loop.call_later(body.expires_seconds, self._forget, key, False)
        self._entries[key] = _Entry(match, info.tags, expiry)
        self._ids_by_call.setdefault(info.tags.get("call_id"), set()).add(key)
        await self._daemon.submit(partial(orders.expect, Expectation(match, info, body.payload_types)))
        return Registered(key)

    async def _delete(self, id: str) -> None:
        if id not in self._entries:
            raise web.HTTPNotFound(text="there is no such registration; it may have expired or been replaced")
        await self._forget(id, end_streams=True)

    def _match(self, body: Registration) -> Match:
        if not self._ports:
            raise web.HTTPConflict(text="this streamid takes no RTP; start it with --rtp")
        if body.port and body.port not in self._ports:
            raise StreamidError(f"port {body.port} is not one that --rtp listens on")
        host, port = (None, None) if body.source is None else _parse_source(body.source)
        if (match := Match(ssrc=body.ssrc, source=host, source_port=port, port=body.port)) == Match():
            raise StreamidError("give `port`, `source` or `ssrc`, by which to know the stream")
        return match

    def _forget(self, key: str, end_streams: bool) -> asyncio.Future[list[None]]:
        return self._daemon.submit(partial(orders.forget, self._drop(key), end_streams))

    def _drop(self, key: str) -> Match:
        match, tags, expiry = self._entries.pop(key)
        expiry.cancel()
        del self._ids[match]
        self._ids_by_call[call_id := tags.get("call_id")].remove(key)
        if not self._ids_by_call[call_id]:
            del self._ids_by_call[call_id]
        return match


def _parse_source(text: str) -> tuple[str, int | None]:
    try:
        if "]:" not in text and text.count(":") != 1:
            return str(ipaddress.ip_address(text.strip("[]"))), None
        host, (port,) = parse_address(text)
        return str(ipaddress.ip_address(host)), port
    except ValueError:
        raise StreamidError("`source` must be an IP address, perhaps with a port, as in 192.0.2.7:40000") from None
