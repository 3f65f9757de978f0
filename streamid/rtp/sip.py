"""Follows the calls in a capture's SIP (RFC 3261), to tell a receiver whose each stream is and what it carries."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from streamid.config.engine import StreamInfo
from streamid.rtp.datagrams import SECOND
from streamid.rtp.expectations import Expectation, Match
from streamid.rtp.sdp import Endpoint, audio_endpoints

if TYPE_CHECKING:
    from streamid.rtp.receiver import Receiver

MAX_MESSAGE_BYTES = 1 << 16
MAX_UNFINISHED = 4096  # messages that wait for their next segment or fragment
MAX_CALLS = 20_000  # without a BYE; past it the oldest is forgotten
MAX_MATCHES = 64  # in one call; each change of address adds four
MAX_TAG_LENGTH = 1000
LINGER = SECOND  # audio that trails a BYE is still that call's

_START = re.compile(rb"[\r\n]{0,8}(?:SIP/2\.0 (\d{3})|([A-Z]{1,20}) \S{1,2000} SIP/2\.0)")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_FOLD = re.compile(r"\r?\n[ \t]+")
_COMPACT = {"i": "call-id", "f": "from", "t": "to", "l": "content-length"}
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+(?:"|$)')
_TAG = re.compile(r";\s*+tag\s*+=\s*+([^;\s]+)", re.IGNORECASE)


class _Party(NamedTuple):
    uri: str
    tag: str

    @classmethod
    def parse(cls, header: str) -> _Party:
        before, bracket, after = _QUOTED.sub("", header).partition("<")
        uri, _, parameters = after.partition(">") if bracket else before.partition(";")
        tag = _TAG.search(f";{parameters}")
        return cls(uri.strip()[:MAX_TAG_LENGTH], tag[1] if tag else "")


@dataclass
class _Call:
    tags: dict[str, str]
    caller_tag: str | None  # unknown if the capture began after the call did
    endpoints: dict[str, Endpoint] = field(default_factory=dict)  # each leg's latest
    matches: dict[Match, str] = field(default_factory=dict)  # with the leg that speaks there
    types: dict[int, str] = field(default_factory=dict)


class SipReader:
    def __init__(self, receiver: Receiver, named: Collection[int]) -> None:
        """The settings' word stands for the payload types that they have `named`."""
        self._receiver, self._named = receiver, named
        self._calls: dict[str, _Call] = {}
        self._owners: dict[Match, _Call] = {}
        self._unfinished: dict[Hashable, bytes] = {}

    def take(self, data: bytes, arrival: int, flow: Hashable = None) -> None:
        """A whole datagram, or the next piece of a `flow`: a TCP connection, or a datagram that IP has split."""
        before = self._unfinished.pop(flow, b"")
        if not _START.match(data):
            data = before if before.endswith(data) else before + data  # TCP may repeat a segment
        while start := _START.match(data):
            blank = _BLANK_LINE.search(data, start.end())
            headers = _headers(data[start.end() : blank.start()]) if blank else {}
            length = headers.get("content-length", "")
            end = blank.end() + int(length) if blank and re.fullmatch("[0-9]{1,9}", length) else len(data)
            if not blank or end > len(data):
                if flow is not None and len(data) <= MAX_MESSAGE_BYTES:
                    self._unfinished[flow] = data
                    if len(self._unfinished) > MAX_UNFINISHED:
                        del self._unfinished[next(iter(self._unfinished))]
                return
            self._follow(int(start[1] or 0), headers, data[blank.end() : end].decode(errors="replace"), arrival)
            data = data[end:]

    def _follow(self, status: int, headers: dict[str, str], body: str, arrival: int) -> None:
        """`status` is 0 for a request."""
        call_id, method = headers.get("call-id", "")[:MAX_TAG_LENGTH], headers.get("cseq", "").rpartition(" ")[2]
        sender, recipient = (_Party.parse(headers.get(name, "")) for name in ("from", "to"))
        if call_id and call_id not in self._calls and method == "INVITE" and not status:
            begins = not recipient.tag
            parties = {"from": sender.uri, "to": recipient.uri} if begins else {}
            self._calls[call_id] = _Call({"call_id": call_id, **parties}, sender.tag if begins else None)
            if len(self._calls) > MAX_CALLS:
                self._hang_up(next(iter(self._calls)), arrival)
        if not (call := self._calls.get(call_id)):
            return
        if method == "BYE" and 200 <= status < 300:
            self._hang_up(call_id, arrival + LINGER)
        elif status < 300:
            # A response is written by the party that its request was sent to.
            from_caller = (sender.tag == call.caller_tag) != bool(status)
            for endpoint, types in audio_endpoints(body):
                self._announce(call, "caller" if from_caller else "callee", endpoint, types, arrival)

    def _announce(self, call: _Call, leg: str, endpoint: Endpoint, types: dict[int, str], arrival: int) -> None:
        """A party's SDP says where it listens for the other, and nearly all send from that same port.

        Both ends together tell apart calls that share one. One end is enough where NAT has changed the other.
        """
        if len(call.matches) >= MAX_MATCHES:
            return
        (host, port), other = endpoint, "callee" if leg == "caller" else "caller"
        found = {Match(destination=host, port=port): other, Match(source=host, source_port=port): leg}
        if far := call.endpoints.get(other):
            found[Match(destination=host, port=port, source=far[0], source_port=far[1])] = other
            found[Match(destination=far[0], port=far[1], source=host, source_port=port)] = leg
        call.endpoints[leg] = endpoint
        call.types |= {number: name for number, name in types.items() if number not in self._named}
        call.matches |= found
        for match, speaker in call.matches.items():
            if (known := self._owners.get(match) is call) or match in found:
                self._owners[match] = call
                info = StreamInfo(call.tags | ({} if call.caller_tag is None else {"leg": speaker}))
                self._receiver.announce(Expectation(match, info, call.types), arrival, amend=known)

    def _hang_up(self, call_id: str, until: int) -> None:
        call = self._calls.pop(call_id)
        for match in call.matches:
            if self._owners.get(match) is call:
                del self._owners[match]
                self._receiver.withdraw(match, until)


def _headers(head: bytes) -> dict[str, str]:
    """By name, in lower case and in full. Of a header that is repeated, the last."""
    lines = (line.partition(":") for line in _FOLD.sub(" ", head.decode(errors="replace")).split("\n")[1:])
    return {_COMPACT.get(key := name.strip().lower(), key): " ".join(value.split()) for name, _, value in lines}
