"""How RTP is received and replayed, and the text forms of addresses and encodings."""

import re
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from streamid.config.addresses import check_networks
from streamid.config.section import Section

Conceal = Literal["skip", "zeros", "repeat"]
ReplayCodec = Literal["l16", "pcmu", "pcma", "g722", "opus"]
PayloadType = Annotated[int, Meta(ge=0, le=127)]
Share = Annotated[float, Meta(ge=0, le=1)]

ENCODINGS = ("PCMU", "PCMA", "L16", "G722", "G729", "opus", "telephone-event", "CN")
MAX_PORTS = 16384  # in one range; Asterisk's whole default range is 10,001


class Encoding(NamedTuple):
    name: str  # in lower case
    clock: int
    channels: int


def parse_encoding(text: str) -> Encoding:
    """Read NAME/RATE/CHANNELS, as in an SDP rtpmap line."""
    match = re.fullmatch(r"([\w-]+)(?:/(\d{1,6})(?:/([1-8]))?)?", text.strip().lower())
    if not match or match[1] not in map(str.lower, ENCODINGS):
        raise ValueError(f"{text!r} is not an encoding such as L16/16000; the names are {', '.join(ENCODINGS)}")
    if match[1] == "l16" and not match[2]:
        raise ValueError(f"{text!r} needs its sample rate, as in L16/16000")
    clock = int(match[2] or 8000)
    if not 8000 <= clock <= 192000:
        raise ValueError(f"the rate in {text!r} is outside 8000 to 192000")
    return Encoding(match[1], clock, int(match[3] or 1))


def parse_address(text: str) -> tuple[str, range]:
    """Read HOST:PORT, [IPV6]:PORT or HOST:LOW-HIGH. Without a host, the address is loopback."""
    match = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([^:\[\]\s]*)):)?(\d{1,5})(?:-(\d{1,5}))?", text.strip())
    if not match:
        raise ValueError(f"{text!r} is not an address such as 0.0.0.0:5004, [::1]:5004 or 0.0.0.0:5004-5010")
    low, high = int(match[3]), int(match[4] or match[3])
    if not 1 <= low <= high <= 65535:
        raise ValueError(f"the ports in {text!r} must be from 1 to 65535, the lower one first")
    if high - low >= MAX_PORTS:
        raise ValueError(f"{text!r} has more than {MAX_PORTS} ports; one port can carry any number of streams")
    return match[1] or match[2] or "127.0.0.1", range(low, high + 1)


class RtpSettings(Section):
    listen: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()  # addresses or networks; empty permits everyone
    payload_types: dict[PayloadType, str] = msgspec.field(default_factory=dict)
    sdp: str | None = None
    reorder_seconds: Annotated[float, Meta(ge=0, le=1)] = 0.06
    conceal: Conceal = "skip"
    idle_seconds: Annotated[float, Meta(ge=0.2, le=86400)] = 30.0
    max_streams: Annotated[int, Meta(ge=1, le=100_000)] = 8192  # 4,000 calls, and those that ended with no BYE
    max_lag_seconds: Annotated[float, Meta(ge=0.2, le=5)] = 1.0

    def __post_init__(self) -> None:
        check_networks(self.allow)
        for key, parse, values in (
            ("listen", parse_address, self.listen),
            ("payload_types", parse_encoding, self.payload_types.values()),
        ):
            for value in values:
                try:
                    parse(value)
                except ValueError as error:
                    raise ValueError(f"`{key}`: {error}") from None


class ReplaySettings(Section):
    loss: Share = 0.05
    burst: Annotated[float, Meta(ge=1, le=1000)] = 1.0  # mean packets in a run of losses; 1 is independent loss
    trace: str | None = None  # a file of 0 (delivered) and 1 (lost), used instead of loss and burst
    jitter_seconds: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    reorder: Share = 0.0
    duplicate: Share = 0.0
    seed: Annotated[int, Meta(ge=0)] = 0
    codec: ReplayCodec = "l16"  # at the file's own bandwidth
    packet_ms: Annotated[int, Meta(ge=10, le=200)] = 20

    def __post_init__(self) -> None:
        if self.codec == "opus" and self.packet_ms not in (10, 20, 40, 60):
            raise ValueError("`packet_ms` must be 10, 20, 40 or 60 for Opus")
