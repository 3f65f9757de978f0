"""Who may use the HTTP interface. Every request passes here first."""

import base64
import hmac
import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from streamid.config.addresses import is_loopback
from streamid.config.http import HttpSettings
from streamid.service.http.routes import Access
from streamid.service.http.tokens import made_token


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _given_token(request: web.BaseRequest) -> str:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if "token" in request.query:  # a browser cannot add a header to a WebSocket
        return request.query["token"]
    if scheme.lower() == "basic":  # all that jambonz can send
        with suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return ""


class Guard:
    def __init__(self, bound_host: str, settings: HttpSettings) -> None:
        self.token = settings.token or made_token()
        self.required = bool(settings.token) or not is_loopback(bound_host)  # for streams too, and not only for voices
        self._origins = {origin.lower().rstrip("/") for origin in settings.origins}
        self._hosts = {host.lower() for host in settings.hosts}
        if self.required:
            machine = socket.gethostname().lower()
            self._hosts |= {bound_host, machine, f"{machine}.local"}

    def check(self, request: web.BaseRequest, access: Access) -> None:
        if not (access is Access.OWN and self.required):  # a phone service comes by a public name, with the token
            self._check_host(request)
        if not (access is Access.PAGE and request.headers.get("Sec-Fetch-Mode") == "navigate"):
            self._check_origin(request)
        if access is Access.ALWAYS or (access is Access.STREAMS and self.required):
            self._check_token(request)

    def admits(self, token: str) -> bool:
        """Whether a client that gives this token, or an empty one, may send and follow streams."""
        return not self.required or self._matches(token)

    def _matches(self, token: str) -> bool:
        return token.isascii() and hmac.compare_digest(token, self.token)

    def _check_host(self, request: web.BaseRequest) -> None:
        """A page can point its own DNS name at this address, and so become the same origin. Its name gives it away."""
        try:
            host = urlsplit(f"//{request.host}").hostname or ""
        except ValueError:
            host = ""
        if not (is_loopback(host) or host in self._hosts or (self.required and _address(host))):
            raise web.HTTPForbidden(text="this Host is not listed in `http.hosts`")

    def _check_origin(self, request: web.BaseRequest) -> None:
        origin = request.headers.get("Origin")
        if origin is None:  # browsers leave it out for images, scripts and links
            allowed = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        else:
            allowed = origin.lower() in self._origins or origin.partition("://")[2].lower() == request.host.lower()
        if not allowed:
            raise web.HTTPForbidden(text="this Origin is not listed in `http.origins`")

    def _check_token(self, request: web.BaseRequest) -> None:
        if not self._matches(given := _given_token(request)):
            fault = "wrong" if given else "missing"
            raise web.HTTPUnauthorized(
                text=f"the token is {fault}; send `Authorization: Bearer TOKEN` or ?token=TOKEN",
                headers={"WWW-Authenticate": "Bearer"},
            )
