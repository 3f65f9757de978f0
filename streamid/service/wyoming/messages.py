"""Reads Wyoming's messages within limits, and keeps their bytes, so that they are passed on exactly as they came."""

import asyncio
from typing import NamedTuple, cast

from wyoming.event import Event, async_read_event

from streamid.errors import StreamidError

MAX_PART_BYTES = 4 << 20  # of a message's data or payload: two minutes of audio at 16 kHz


class Message(NamedTuple):
    event: Event
    raw: bytes


class _Recorder:
    """The part of a StreamReader that the wyoming package uses. The package would buffer any length that it is told."""

    def __init__(self, reader: asyncio.StreamReader, sender: str) -> None:
        self._reader, self._sender = reader, sender
        self.raw = b""

    async def readline(self) -> bytes:
        try:
            self.raw = await self._reader.readline()
        except ValueError:
            raise StreamidError(f"{self._sender} sent a header line of over 64 KB") from None
        return self.raw

    async def readexactly(self, count: int) -> bytes:
        if count > MAX_PART_BYTES:
            raise StreamidError(f"{self._sender} sent a message of over {MAX_PART_BYTES >> 20} MB")
        try:
            self.raw += (part := await self._reader.readexactly(count))
        except EOFError:
            raise StreamidError(f"{self._sender} hung up in the middle of a message") from None
        return part


async def read_message(reader: asyncio.StreamReader, sender: str) -> Message | None:
    """None once the connection has ended. Raises StreamidError, which blames `sender`, for anything but a message."""
    recorder = _Recorder(reader, sender)
    try:
        event = await async_read_event(cast(asyncio.StreamReader, recorder))
    except OSError:
        return None
    except AttributeError, KeyError, TypeError, RecursionError:  # JSON of another shape
        event = None
    if event and isinstance(event.type, str) and isinstance(event.data, dict):
        return Message(event, recorder.raw)
    if reader.at_eof() and not recorder.raw:
        return None
    raise StreamidError(f"{sender} sent something that is not a Wyoming message")
