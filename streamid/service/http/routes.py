"""Typed routes. A handler's signature says what it takes and answers, for parsing and for OpenAPI alike.

A handler names the parameters that it wants: `request`, any `{field}` of its path, `query` (a Struct), and `body`
(a Struct, sent as JSON, or `AudioBody`). It returns a value to send as JSON, None for 204, or a response of its own.
An HTTP exception or a StreamidError that it raises is answered as a `Problem`.
"""

import enum
import re
import typing
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import msgspec
from aiohttp import web

from streamid.service.http.bodies import AudioBody, audio_body, read_json
from streamid.service.http.queries import parse

_FIELD = re.compile(r"{(\w+)}")


class Access(enum.Enum):
    ALWAYS = enum.auto()  # needs the token, even on loopback
    STREAMS = enum.auto()  # needs it if `http.token` is set, or the address is not loopback
    OWN = enum.auto()  # the handler checks for itself
    PAGE = enum.auto()  # holds nothing private, so a link on any site may lead to it


class Problem(msgspec.Struct):
    """Why a request was refused."""

    message: str


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    summary: str
    _: KW_ONLY
    access: Access = Access.STREAMS
    status: int = 200  # of an answer in JSON
    websocket: bool = False
    media: str | None = None  # the content type of a response that the handler makes itself
    query: type | None = None  # for OpenAPI, where the handler parses the query itself
    messages: Any = None  # the type of what a WebSocket sends
    documented: bool = True

    @cached_property
    def types(self) -> dict[str, Any]:
        return typing.get_type_hints(self.handler, include_extras=True)

    @property
    def fields(self) -> list[str]:
        return _FIELD.findall(self.path)

    @property
    def pattern(self) -> str:
        """For aiohttp, whose own pattern would not match a name that holds a brace."""
        return _FIELD.sub(r"{\1:[^/]+}", self.path)

    async def respond(self, request: web.Request) -> web.StreamResponse:
        given: dict[str, Any] = {"request": request, **request.match_info}
        if kind := self.types.get("query"):
            given["query"] = parse({key: value for key, value in request.query.items() if key != "token"}, kind)
        if kind := self.types.get("body"):
            if kind is AudioBody:
                async with audio_body(request) as given["body"]:
                    return await self._answer(given)
            given["body"] = await read_json(request, kind)
        return await self._answer(given)

    async def _answer(self, given: dict[str, Any]) -> web.StreamResponse:
        answer = await self.handler(**{name: value for name, value in given.items() if name in self.types})
        if isinstance(answer, web.StreamResponse):
            return answer
        return web.Response(status=204) if answer is None else json_response(answer, self.status)


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
