"""Reads requests' bodies into memory, within limits. Nothing acts on a body until all of it has come."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NewType

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamid.errors import decoding_problem

MAX_JSON_BYTES = 1 << 20
MAX_AUDIO_BYTES = 64 << 20  # half an hour of 16 kHz WAV, and hours of anything compressed
MAX_HELD_BYTES = 8 * MAX_AUDIO_BYTES  # of all the requests that wait their turn
SILENCE_SECONDS = 30.0  # that a client may send nothing in the middle of a body

AudioBody = NewType("AudioBody", list[bytes])  # in the pieces that it came in: joining them would hold the GIL

_held: dict[int, int] = {}  # bytes, by request


async def read_json(request: web.Request, kind: Any) -> Any:
    try:
        return msgspec.json.decode(b"".join(await _read(request, MAX_JSON_BYTES)), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"the body: {decoding_problem(error)}") from None


@asynccontextmanager
async def audio_body(request: web.Request) -> AsyncIterator[AudioBody]:
    """Its memory counts as taken until the block ends."""
    if request.content_type.startswith("multipart/"):
        raise web.HTTPUnsupportedMediaType(text="send the audio as the whole body, as `curl --data-binary @FILE` does")
    size = min(request.content_length or MAX_AUDIO_BYTES, MAX_AUDIO_BYTES)
    if sum(_held.values()) + size > MAX_HELD_BYTES:
        raise web.HTTPTooManyRequests(text=f"{MAX_HELD_BYTES >> 20} MB of audio is waiting already; try again shortly")
    _held[id(request)] = size
    try:
        if not (pieces := await _read(request, MAX_AUDIO_BYTES)):
            raise web.HTTPBadRequest(text="the body is empty; send an audio file as the body")
        _held[id(request)] = sum(map(len, pieces))
        yield AudioBody(pieces)
    finally:
        del _held[id(request)]


async def _read(request: web.Request, limit: int) -> list[bytes]:
    pieces, size = list[bytes](), 0
    try:
        while max(size, request.content_length or 0) <= limit:
            async with asyncio.timeout(SILENCE_SECONDS):
                if not (piece := await request.content.readany()):
                    return pieces
            pieces.append(piece)
            size += len(piece)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"nothing more of the body came for {SILENCE_SECONDS:g} s") from None
    except ConnectionError, HttpProcessingError, web.RequestPayloadError:
        raise web.HTTPBadRequest(text="the body was cut off") from None
    raise web.HTTPRequestEntityTooLarge(limit, size, text=f"the body is over the limit of {limit >> 20} MB")
