"""The events that every interface carries, and their JSON form."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec

from streamid.audio import PacketCounts

State = Literal["speaker", "unknown", "undecided", "silence"]
ClaimState = Literal["undecided", "accepted", "rejected"]


class Leaders(msgspec.Struct, gc=False):
    product: str | None
    vote: str | None
    combo: str | None
    fused: str | None


class Claim(msgspec.Struct, frozen=True, gc=False):
    speaker: str
    state: ClaimState


class TalkTime(msgspec.Struct, gc=False):
    """One person who was heard in a stream."""

    label: str
    speaker: str | None
    seconds: float  # of speech


class Start(msgspec.Struct, tag_field="event", tag="start", omit_defaults=True, gc=False):
    stream: str
    time: float
    at: str | None = None
    tags: dict[str, str] | None = None


class Decision(msgspec.Struct, tag_field="event", tag="decision", omit_defaults=True, gc=False):
    stream: str
    time: float
    state: State
    speaker: str | None
    best: str | None
    confidence: float
    leaders: Leaders
    label: str | None  # the speaker, or `Speaker N`; none in silence
    score: float | None
    at: str | None = None  # the wall-clock time, on live streams
    tags: dict[str, str] | None = None
    claim: Claim | None = None
    # Only with a model other than the built-in one: whether it stands behind `best`, or the GMMs answered alone.
    basis: Literal["embedding", "gmm"] | None = None


class End(Decision, tag="end"):
    """A decision over the whole stream."""

    packets: PacketCounts | None = None
    heard: tuple[TalkTime, ...] = ()  # those who spoke longest come first


class Turn(msgspec.Struct, tag_field="event", tag="turn", omit_defaults=True, gc=False):
    """A finished stretch of one voice."""

    stream: str
    start: float
    time: float  # where it ends
    state: State
    speaker: str | None
    best: str | None
    confidence: float
    label: str
    score: float | None
    at: str | None = None
    tags: dict[str, str] | None = None
    claim: Claim | None = None

    @property
    def end(self) -> float:
        return self.time


class ClaimChange(msgspec.Struct, tag_field="event", tag="claim", omit_defaults=True, gc=False):
    """A stream's claim has been set, or its answer has changed."""

    stream: str
    time: float
    claim: Claim
    at: str | None = None
    tags: dict[str, str] | None = None


class Watch(msgspec.Struct, tag_field="event", tag="watch", omit_defaults=True, gc=False):
    """Someone on a watch list has been heard. It comes once for each of them in a stream."""

    stream: str
    time: float
    speaker: str
    group: str
    score: float
    at: str | None = None
    tags: dict[str, str] | None = None
    claim: Claim | None = None


class Enrolment(msgspec.Struct, tag_field="event", tag="enrolment", omit_defaults=True, gc=False):
    """The progress of an enrolment from a live stream."""

    stream: str
    time: float
    speaker: str
    state: Literal["listening", "stored", "refused"]
    seconds: float  # of speech so far
    wanted_seconds: float
    message: str | None = None  # why it was refused, or a warning
    at: str | None = None
    tags: dict[str, str] | None = None


class Failure(msgspec.Struct, tag_field="event", tag="error", omit_defaults=True, gc=False):
    stream: str
    message: str
    at: str | None = None
    tags: dict[str, str] | None = None


Event = Start | Decision | Turn | End | ClaimChange | Watch | Enrolment | Failure

_encoder = msgspec.json.Encoder()


def wall_clock() -> str:
    """Now, as an event's `at` gives it."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def to_json(event: Event) -> bytes:
    return _encoder.encode(event)


def to_json_lines(events: Sequence[Event]) -> bytes:
    return _encoder.encode_lines(events)
