"""Serves the web page's files, and lets a browser in."""

import logging
import sys
from pathlib import Path

import msgspec
from aiohttp import web

from streamid.config.http import HttpSettings, local_url
from streamid.service.http.clients import Clients
from streamid.service.http.routes import Access, Route
from streamid.service.http.tokens import Tickets, made_token, token_file

FOLDER = Path(__file__).with_name("static")
MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin"}

log = logging.getLogger(__name__)


class Ticket(msgspec.Struct, forbid_unknown_fields=True):
    ticket: str


class Token(msgspec.Struct):
    token: str


class Page:
    def __init__(self, clients: Clients) -> None:
        self._clients, self._tickets = clients, Tickets()
        self._files = {path.name: path for path in FOLDER.iterdir() if path.suffix in MEDIA}

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/", self._get_page, "The web page", access=Access.PAGE, media="text/html"),
            Route("GET", "/static/{name}", self._get_file, "Its files", access=Access.PAGE, documented=False),
            Route("POST", "/token", self._redeem, "Trade a ticket for the token", access=Access.PAGE, documented=False),
        ]

    async def _get_page(self) -> web.Response:
        return await self._get_file("index.html")

    async def _get_file(self, name: str) -> web.Response:
        if not (path := self._files.get(name)):
            raise web.HTTPNotFound(text="the page has no such file")
        return web.Response(body=path.read_bytes(), content_type=MEDIA[path.suffix], charset="utf-8", headers=HEADERS)

    async def _redeem(self, body: Ticket) -> Token:
        if not self._tickets.redeem(body.ticket, token := self._clients.guard.token):
            raise web.HTTPForbidden(text="this link has been used or has expired; run `streamid web` again")
        return Token(token)


def announce(address: str, settings: HttpSettings) -> None:
    """The token itself is shown only to a person at a terminal."""
    if settings.token:
        return
    if sys.stderr.isatty():
        print(f"The web page: {local_url(address)}/#token={made_token()}", file=sys.stderr)
    else:
        log.info("The token for the web page and the voice API is in %s", token_file())
