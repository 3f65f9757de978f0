"""What the HTTP interface asks of open streams. Every pipeline gets each order, and acts on the streams that it has."""

from concurrent.futures import Future
from typing import Annotated, NamedTuple

import msgspec
from msgspec import UNSET, Meta, UnsetType

from streamid.config import stream_info
from streamid.config.engine import NO_INFO, StreamInfo
from streamid.errors import StreamidError
from streamid.rtp.expectations import Expectation, Match
from streamid.service.pipeline import SourcePipeline
from streamid.service.recorders import Take
from streamid.service.uploads import UploadSource
from streamid.sources.udp import UdpSource


class Selection(NamedTuple):
    """One stream by its name, or a call's streams by their tags."""

    stream: str | None = None
    call_id: str | None = None
    leg: str | None = None

    def slots(self, pipeline: SourcePipeline) -> list[int]:
        session = pipeline.session
        if self.stream is not None:
            return [slot for slot, name in session.streams.items() if name == self.stream]
        tags = ((slot, info.tags) for slot, info in session.infos.items())
        return [
            slot for slot, each in tags if each.get("call_id") == self.call_id and self.leg in (None, each.get("leg"))
        ]

    def __str__(self) -> str:
        return self.stream or f"call {self.call_id}{f', leg {self.leg}' if self.leg else ''}"


class StreamPatch(msgspec.Struct, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    claim: Annotated[str | None, Meta(description="Who it is said to be. Null withdraws the claim")] | UnsetType = UNSET
    group: Annotated[str | None, Meta(description="Only its members can be named. Null lifts that")] | UnsetType = UNSET
    tags: Annotated[dict[str, str | None], Meta(description="Added to its tags. Null removes one")] = {}

    def applied(self, info: StreamInfo) -> StreamInfo:
        tags = {key: value for key, value in (info.tags | self.tags).items() if value is not None}
        claim, group = (
            old if new is UNSET else new for old, new in ((info.claim, self.claim), (info.group, self.group))
        )
        return stream_info(NO_INFO, "the body", tags=tags, claim=claim, group=group)


class OpenStream(msgspec.Struct):
    stream: str
    tags: dict[str, str]
    claim: str | None
    group: str | None


def find(selection: Selection, pipeline: SourcePipeline) -> list[OpenStream]:
    return _shown(selection.slots(pipeline), pipeline)


def describe(selection: Selection, patch: StreamPatch, pipeline: SourcePipeline) -> list[OpenStream]:
    session = pipeline.session
    infos = {slot: patch.applied(session.infos.get(slot, NO_INFO)) for slot in selection.slots(pipeline)}
    for slot, info in infos.items():
        session.describe(slot, info)
    return _shown(list(infos), pipeline)


def end(selection: Selection, pipeline: SourcePipeline) -> list[OpenStream]:
    slots = selection.slots(pipeline)
    for slot in slots:
        if not isinstance(pipeline.source, UploadSource | UdpSource):
            raise StreamidError(f"{pipeline.session.streams[slot]} is not a call, and ends only when `listen` does")
        pipeline.source.end_stream(slot)
    return _shown(slots, pipeline)


def record(stream: str, speaker: str, seconds: float, pipeline: SourcePipeline) -> Future[Take | None] | None:
    slots = Selection(stream).slots(pipeline)
    return pipeline.recorders.start(slots[0], speaker, seconds) if slots else None


def stop_recording(selection: Selection, pipeline: SourcePipeline) -> list[OpenStream]:
    slots = [slot for slot in selection.slots(pipeline) if slot in pipeline.recorders]
    for slot in slots:
        pipeline.recorders.cancel(slot, "cancelled")
    return _shown(slots, pipeline)


def expect(expectation: Expectation, pipeline: SourcePipeline) -> None:
    if isinstance(pipeline.source, UdpSource):
        pipeline.source.expect(expectation)


def forget(match: Match, end_streams: bool, pipeline: SourcePipeline) -> None:
    if isinstance(pipeline.source, UdpSource):
        pipeline.source.forget(match, end_streams)


def _shown(slots: list[int], pipeline: SourcePipeline) -> list[OpenStream]:
    session = pipeline.session
    infos = ((session.streams[slot], session.infos.get(slot, NO_INFO)) for slot in slots)
    return [OpenStream(name, info.tags, info.claim, info.group) for name, info in infos]
