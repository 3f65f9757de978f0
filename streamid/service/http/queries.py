"""What the WebSockets' query strings may say. Anything else is answered with 400 and the cause."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web

from streamid.audio import MAX_RATE, MIN_RATE, WIDE_RATE
from streamid.config import stream_info
from streamid.config.engine import StreamInfo
from streamid.engine.gallery import Gallery
from streamid.errors import StreamidError
from streamid.session import check_info

TAG_PREFIX = "tag."

Query = TypeVar("Query")


class AudioQuery(msgspec.Struct, forbid_unknown_fields=True):
    """Unknown keys are refused: ignoring `sample_rate=8000` would give wrong names."""

    rate: Annotated[int, msgspec.Meta(ge=MIN_RATE, le=MAX_RATE)] = WIDE_RATE
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=100)] = "websocket"
    token: str = ""
    claim: str | None = None
    group: str | None = None


def parse(query: Mapping[str, str], kind: type[Query]) -> Query:
    try:
        return msgspec.convert(dict(query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=f"{str(error).replace('`$.', '`')}\n") from None


def parse_audio(query: Mapping[str, str], defaults: StreamInfo, gallery: Gallery) -> tuple[AudioQuery, StreamInfo]:
    audio = parse({key: value for key, value in query.items() if not key.startswith(TAG_PREFIX)}, AudioQuery)
    tags = {key.removeprefix(TAG_PREFIX): value for key, value in query.items() if key.startswith(TAG_PREFIX)}
    try:
        info = stream_info(defaults, "the query", tags=tags, claim=audio.claim, group=audio.group)
        check_info(StreamInfo(claim=audio.claim, group=audio.group), gallery)  # the defaults may be waiting for theirs
    except StreamidError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
    return audio, info
