"""Acting on a call while it goes on: its claim, group and tags, enrolling its speaker, and ending it."""

import asyncio
import itertools
from collections.abc import Callable
from functools import partial
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from streamid.errors import StreamidError
from streamid.service import orders
from streamid.service.connections import checked_info
from streamid.service.daemon import Daemon
from streamid.service.http.registrations import Registrations
from streamid.service.http.routes import Access, Route
from streamid.service.orders import OpenStream, Selection, StreamPatch
from streamid.service.recorders import MIN_SPEECH_SECONDS, Take, restate
from streamid.service.voices import Voices
from streamid.voices.enrolment import GOOD_SPEECH_SECONDS
from streamid.voices.recording import Recording
from streamid.voices.upkeep import clean_groups


class LegQuery(msgspec.Struct, forbid_unknown_fields=True):
    leg: Annotated[str | None, Meta(description="Only the streams with this `leg` tag")] = None


class EnrolmentRequest(msgspec.Struct, forbid_unknown_fields=True):
    speaker: Annotated[str, Meta(description="A new name, or a known one to add to")]
    seconds: Annotated[float, Meta(ge=MIN_SPEECH_SECONDS, le=120, description="Of speech")] = GOOD_SPEECH_SECONDS
    groups: Annotated[tuple[str, ...], Meta(description="To join, such as a watch list")] = ()
    force: Annotated[bool, Meta(description="Store it even if it seems to hold another person")] = False


class Streams:
    """A stream goes by its name, and a call by its `call_id` tag."""

    def __init__(self, daemon: Daemon, voices: Voices, registrations: Registrations) -> None:
        self._daemon, self._voices, self._registrations = daemon, voices, registrations
        self._enrolling: dict[str, asyncio.Task[None]] = {}  # by stream

    def routes(self) -> list[Route]:
        route = partial(Route, access=Access.ALWAYS)
        return [
            route("PATCH", "/streams/{stream}", self._patch_stream, "Set a stream's claim, group or tags"),
            route("DELETE", "/streams/{stream}", self._end_stream, "End a stream"),
            route("POST", "/streams/{stream}/enrolment", self._enrol_stream, "Enrol from a stream", status=202),
            route("DELETE", "/streams/{stream}/enrolment", self._cancel_stream, "Cancel a stream's enrolment"),
            route("GET", "/calls/{call_id}", self._get_call, "List a call's open streams"),
            route("PATCH", "/calls/{call_id}", self._patch_call, "Set a call's claim, group or tags"),
            route("DELETE", "/calls/{call_id}", self._end_call, "End a call's streams and RTP registrations"),
            route("POST", "/calls/{call_id}/enrolment", self._enrol_call, "Enrol from one leg of a call", status=202),
            route("DELETE", "/calls/{call_id}/enrolment", self._cancel_call, "Cancel a call's enrolment"),
        ]

    async def _patch_stream(self, stream: str, body: StreamPatch) -> OpenStream:
        return (await self._patch(Selection(stream), body))[0]

    async def _end_stream(self, stream: str) -> None:
        """Streams that share one connection's messages, as two channels do, end together."""
        await self._ask(orders.end, Selection(stream))

    async def _enrol_stream(self, stream: str, body: EnrolmentRequest) -> OpenStream:
        """Keeps its next seconds of speech. `enrolment` events give the progress, then `stored` or `refused`."""
        return await self._enrol(Selection(stream), body)

    async def _cancel_stream(self, stream: str) -> None:
        await self._ask(orders.stop_recording, Selection(stream), absent="is not being enrolled from")

    async def _get_call(self, call_id: str, query: LegQuery) -> list[OpenStream]:
        return await self._ask(orders.find, Selection(None, call_id, query.leg))

    async def _patch_call(self, call_id: str, query: LegQuery, body: StreamPatch) -> list[OpenStream]:
        return await self._patch(Selection(None, call_id, query.leg), body)

    async def _end_call(self, call_id: str, query: LegQuery) -> None:
        registered = await self._registrations.forget_call(call_id, query.leg)
        try:
            await self._ask(orders.end, Selection(None, call_id, query.leg))
        except web.HTTPNotFound:
            if not registered:
                raise

    async def _enrol_call(self, call_id: str, query: LegQuery, body: EnrolmentRequest) -> OpenStream:
        """As for a stream. A call that has several needs `leg`."""
        return await self._enrol(Selection(None, call_id, query.leg), body)

    async def _cancel_call(self, call_id: str, query: LegQuery) -> None:
        await self._ask(orders.stop_recording, Selection(None, call_id, query.leg), absent="is not being enrolled from")

    async def _ask(
        self, order: Callable[..., list[OpenStream]], selection: Selection, *more: object, absent: str = "is not open"
    ) -> list[OpenStream]:
        if not (streams := [*itertools.chain(*await self._daemon.submit(partial(order, selection, *more)))]):
            raise web.HTTPNotFound(text=f"{selection} {absent}")
        return streams

    async def _patch(self, selection: Selection, patch: StreamPatch) -> list[OpenStream]:
        checked_info(self._daemon, "the body", {}, patch.claim or None, patch.group or None)
        return await self._ask(orders.describe, selection, patch)

    async def _enrol(self, selection: Selection, wanted: EnrolmentRequest) -> OpenStream:
        groups, speaker = clean_groups(wanted.groups), await self._voices.check_name(wanted.speaker)
        stream, *others = await self._ask(orders.find, selection)
        if others:
            names = ", ".join(each.stream for each in (stream, *others))
            raise web.HTTPConflict(text=f"{selection} has several streams; choose by `leg`, or by name: {names}")
        if (name := stream.stream) in self._enrolling:
            raise web.HTTPConflict(text=f"{name} is being enrolled from already")
        takes = self._daemon.submit(partial(orders.record, name, speaker, wanted.seconds))
        self._enrolling[name] = task = asyncio.create_task(self._store(takes, groups, wanted.force))
        task.add_done_callback(lambda _: self._enrolling.pop(name))
        # Orders are carried out in turn, so once this is answered, nothing that the caller says next is missed.
        await self._ask(orders.find, Selection(name))
        if takes.done():
            takes.result()  # there may have been no room for it
        return stream

    async def _store(self, takes: asyncio.Future[list[Take | None]], groups: tuple[str, ...], force: bool) -> None:
        await asyncio.wait([takes])
        for samples, rate, progress in () if takes.exception() else filter(None, takes.result()):
            try:
                stored = await self._voices.enrol(progress.speaker, Recording(samples, rate, "the call"), force, groups)
                outcome = restate(progress, state="stored", message="; ".join(stored.warnings) or None)
            except (StreamidError, OSError) as error:
                outcome = restate(progress, state="refused", message=str(error))
            await asyncio.to_thread(self._daemon.publish, [outcome])
