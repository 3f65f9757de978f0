"""Who may use the HTTP interface. Every request passes here first."""

import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from aiohttp import web

from streamid.config.addresses import is_loopback
from streamid.config.http import HttpSettings
from streamid.errors import StreamidError


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    def __init__(self, bound_host: str, settings: HttpSettings) -> None:
        if not settings.token and not is_loopback(bound_host):
            raise StreamidError(f"HTTP on {bound_host} is open to other machines: set `http.token` in the config file")
        self.token = settings.token
        self._origins = {origin.lower().rstrip("/") for origin in settings.origins}
        self._hosts = {host.lower() for host in settings.hosts}
        if self.token:
            machine = socket.gethostname().lower()
            self._hosts |= {bound_host, machine, f"{machine}.local"}

    def check(self, request: web.BaseRequest) -> None:
        self._check_host(request)
        self._check_origin(request)
        self._check_token(request)

    def _check_host(self, request: web.BaseRequest) -> None:
        """A page can point its own DNS name at this address, and so become the same origin. Its name gives it away."""
        try:
            host = urlsplit(f"//{request.host}").hostname or ""
        except ValueError:
            host = ""
        if not (is_loopback(host) or host in self._hosts or (self.token and _address(host))):
            raise web.HTTPForbidden(text="this Host is not listed in `http.hosts`\n")

    def _check_origin(self, request: web.BaseRequest) -> None:
        origin = request.headers.get("Origin")
        if origin is None:  # browsers leave it out for images, scripts and links
            allowed = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        else:
            allowed = origin.lower() in self._origins or origin.partition("://")[2].lower() == request.host.lower()
        if not allowed:
            raise web.HTTPForbidden(text="this Origin is not listed in `http.origins`\n")

    def _check_token(self, request: web.BaseRequest) -> None:
        if not self.token:
            return
        scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
        # A browser cannot add a header to a WebSocket.
        given = credentials.strip() if scheme.lower() == "bearer" else request.query.get("token", "")
        if not (given.isascii() and hmac.compare_digest(given, self.token)):
            raise web.HTTPUnauthorized(
                text="send `Authorization: Bearer TOKEN` or ?token=TOKEN\n", headers={"WWW-Authenticate": "Bearer"}
            )
