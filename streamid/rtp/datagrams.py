"""A batch of UDP datagrams, as sockets, captures and replay all hand them to the receiver."""

import ipaddress
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamid.jit import inlined, kernel

Bytes = NDArray[np.uint8]
Table = Any  # an array of records, whose fields kernels read as attributes

SECOND = 1_000_000_000  # times are whole nanoseconds, so that comparing them never depends on where the clock began
IPV4_PREFIX = 0xFFFF << 32  # IPv4 addresses are kept in their IPv6 form

DATAGRAM = np.dtype(
    [
        ("start", np.int64),
        ("length", np.int64),
        ("arrival", np.int64),
        ("address_high", np.int64),
        ("address_low", np.int64),
        ("ports", np.int64),  # the sender's << 16 | the receiver's
        ("destination", np.int64),  # the receiver's address, folded; known only in captures
    ]
)


class Datagrams(NamedTuple):
    data: Bytes
    table: Table  # of DATAGRAM, in order of arrival

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.uint8), np.zeros(0, DATAGRAM))

    @classmethod
    def join(cls, parts: Sequence[Datagrams]) -> Self:
        """A copy of all the parts, one after another."""
        if not parts:
            return cls.empty()
        table = concatenate([part.table for part in parts])
        offsets = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
        table["start"] += np.repeat(offsets, [len(part.table) for part in parts])
        return cls(np.concatenate([part.data for part in parts]), table)

    def select(self, indices: NDArray[np.intp]) -> Datagrams:
        """A compact copy of some datagrams. It serves any table with a start and a length."""
        table = self.table.take(indices)
        lengths = table["length"].copy()
        data = np.empty(lengths.sum(), np.uint8)
        starts = np.cumsum(lengths) - lengths
        scatter(self.data, table["start"].copy(), lengths, data, starts)
        table["start"] = starts
        return Datagrams(data, table)


def concatenate(tables: Sequence[Table]) -> Table:
    """NumPy would copy records field by field, ten times slower."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)


@kernel
def scatter(source: Bytes, starts: NDArray, lengths: NDArray, target: Bytes, target_starts: NDArray) -> None:
    for i in range(len(starts)):
        copy_bytes(source, starts[i], lengths[i], target, target_starts[i])


@inlined
def copy_bytes(source: Bytes, start: int, length: int, target: Bytes, target_start: int) -> None:
    for i in range(length):
        target[np.uint64(target_start + i)] = source[np.uint64(start + i)]  # unsigned indices let this vectorise


@inlined
def read16(data: Bytes, at: int) -> int:
    return int(np.int64(data[at]) << 8 | np.int64(data[at + 1]))


@inlined
def read32(data: Bytes, at: int) -> int:
    return read16(data, at) << 16 | read16(data, at + 2)


@inlined
def read64(data: Bytes, at: int) -> int:
    return read32(data, at) << 32 | read32(data, at + 4)


@inlined
def sequence_step(sequence: int, before: int) -> int:
    return ((sequence - before + 0x8000) & 0xFFFF) - 0x8000


@inlined
def timestamp_step(timestamp: int, before: int) -> int:
    return ((timestamp - before + 0x80000000) & 0xFFFFFFFF) - 0x80000000


@kernel
def fold_address(high: int, low: int) -> int:
    """An address as one number that is not negative. It is exact for IPv4."""
    return (high * 0x1E3779B97F4A7C15 + low) & 0x7FFFFFFFFFFFFFFF


def split_address(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> tuple[int, int]:
    return (0, IPV4_PREFIX | int(address)) if address.version == 4 else struct.unpack(">qq", address.packed)


def format_address(high: int, low: int) -> str:
    address = ipaddress.IPv6Address(struct.pack(">qq", high, low))
    return str(address.ipv4_mapped or f"[{address}]")
