"""Query strings as types. Anything else is answered with 400 and the cause."""

from collections.abc import Mapping

import msgspec
from aiohttp import web

from streamid.errors import decoding_problem

TAG_PREFIX = "tag."


def parse[Query](query: Mapping[str, str], kind: type[Query]) -> Query:
    try:
        return msgspec.convert(dict(query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=decoding_problem(error)) from None
