"""Streams announced over HTTP or by SIP: how to know each one, whose call it is, and what it carries."""

import bisect
import ipaddress
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamid.config.engine import StreamInfo
from streamid.jit import inlined
from streamid.rtp.datagrams import Table, fold_address, split_address
from streamid.rtp.state import NEVER, PAYLOAD_TYPES

ANY = -1
_FIELDS = ("ssrc", "destination", "source_port", "source", "port")  # the most telling comes first

EXPECTED = np.dtype(
    [
        *((name, np.int64) for name in _FIELDS),
        ("since", np.int64),
        ("until", np.int64),
        ("number", np.int64),  # counts up from 1
        ("rank", np.int64),  # of those that fit a stream, the highest wins, and then the latest
        ("aliases", np.uint8, (PAYLOAD_TYPES,)),  # each payload type's row in the format table, or 0 for its own
    ]
)


class Match(NamedTuple):
    """What a stream's packets must have. None fits anything."""

    ssrc: int | None = None
    destination: str | None = None  # known only in captures
    source_port: int | None = None
    source: str | None = None
    port: int | None = None


class Expectation(NamedTuple):
    match: Match
    info: StreamInfo
    types: Mapping[int, str]


class Expectations:
    """A stream takes the expectation that fits its first packet, or else the first that fits a later one."""

    def __init__(self) -> None:
        self._table, self._count = np.zeros(0, EXPECTED), 0
        self._numbers: dict[Match, int] = {}  # of those in force
        self.infos: dict[int, StreamInfo] = {}  # by number
        self.latest = 0

    @property
    def table(self) -> Table:
        """In order of number, and so of time."""
        return self._table[: self._count]

    def add(self, expectation: Expectation, aliases: NDArray[np.uint8], since: int) -> None:
        if self._count == len(self._table):
            self._table = np.concatenate([self._table, np.zeros(self._count + 64, EXPECTED)])
        fields = [ANY if each is None else _fold(each) if isinstance(each, str) else each for each in expectation.match]
        rank = sum(1 << place for place, each in enumerate(reversed(fields)) if each != ANY)
        self._numbers[expectation.match] = self.latest = self.latest + 1
        self._table[self._count] = (*fields, since, NEVER, self.latest, rank, aliases)
        self._count += 1
        self.infos[self.latest] = expectation.info

    def retire(self, match: Match, until: int) -> int:
        """No later packet fits it. Returns its number, or 0 if there is none."""
        if number := self._numbers.pop(match, 0):
            self._entry(number)["until"] = until
        return number

    def amend(self, match: Match, aliases: NDArray[np.uint8]) -> int:
        """Returns its number, or 0 if there is none."""
        if number := self._numbers.get(match, 0):
            self._entry(number)["aliases"] = aliases
        return number

    def prune(self, now: int) -> None:
        """Drop those that have run out, once they are many."""
        if self._count > 2 * len(self._numbers) + 64:
            over = self.table["until"] < now
            for number in self.table["number"][over].tolist():
                del self.infos[number]
            self._table = self.table[~over]
            self._count = len(self._table)

    def _entry(self, number: int) -> Any:
        return self._table[bisect.bisect_left(self.table["number"], number)]


def _fold(host: str) -> int:
    return fold_address(*split_address(ipaddress.ip_address(host)))


@inlined
def adopt(stream: Any, expected: Table, datagram: Any) -> bool:
    """Give a stream the best of the expectations that it has not been tried against. False if none fits."""
    source, best, tried = fold_address(stream.address_high, stream.address_low), -1, stream.tried
    for index in range(len(expected) - 1, -1, -1):
        entry = expected[index]
        if entry.number <= tried:
            break
        if entry.since > datagram.arrival:  # a capture's SIP is read ahead of its audio
            continue
        stream.tried = max(stream.tried, entry.number)
        if (
            _fits(entry.port, stream.ports & 0xFFFF)
            and _fits(entry.source_port, stream.ports >> 16)
            and _fits(entry.ssrc, stream.ssrc)
            and _fits(entry.source, source)
            and _fits(entry.destination, datagram.destination)
            and datagram.arrival <= entry.until
            and (best < 0 or entry.rank > expected[best].rank)
        ):
            best = index
    if best >= 0:
        stream.expectation, stream.until = expected[best].number, expected[best].until
        for payload_type in range(PAYLOAD_TYPES):
            stream.aliases[payload_type] = expected[best].aliases[payload_type]
    return best >= 0


@inlined
def _fits(wanted: int, value: int) -> bool:
    return (wanted == ANY) | (wanted == value)
