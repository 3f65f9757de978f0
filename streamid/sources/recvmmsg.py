"""Drains sockets on 64-bit Linux: many datagrams a system call, in a compiled loop that never needs the GIL."""

import platform
import select
import socket
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from streamid.jit import inlined, kernel
from streamid.rtp.datagrams import IPV4_PREFIX, SECOND, Bytes, Datagrams, Table, copy_bytes, read16, read32, read64

MESSAGES = 32  # in one call
MESSAGE_BYTES = (1 << 16) + 192  # any datagram fits; the excess keeps the buffers off each other's cache lines
NAME_BYTES = 28  # struct sockaddr_in6
# A nap lets datagrams gather, so that heavy traffic takes few calls and few context switches. It blurs arrival times,
# and the socket's buffer must hold whatever comes meanwhile.
NAP_MICROSECONDS = (2000, 8000)  # the shortest and the longest
BUFFER_BYTES_PER_MICROSECOND = 500  # at 10,000 calls, as the kernel counts about 1 KB for a datagram
EVENTS = 256

_MMSGHDR = np.dtype(
    {
        "names": ["name", "name_length", "iov", "iov_length", "length"],
        "formats": ["u8", "u4", "u8", "u8", "u4"],
        "offsets": [0, 8, 16, 24, 56],
        "itemsize": 64,
    }
)
_EPOLL_EVENT = np.dtype([("events", "u4"), ("data", "u8")], align=platform.machine() != "x86_64")

_int, _pointer = types.int32, types.intp
_epoll_wait = types.ExternalFunction("epoll_wait", _int(_int, _pointer, _int, _int))
_recvmmsg = types.ExternalFunction("recvmmsg", _int(_int, _pointer, _int, _int, _pointer))
_clock_gettime = types.ExternalFunction("clock_gettime", _int(_int, _pointer))
_usleep = types.ExternalFunction("usleep", _int(_int))
_CLOCK_MONOTONIC, _AF_INET = 1, 2


class BatchReader:
    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self._epoll = select.epoll()
        self._ports = np.zeros(max(sock.fileno() for sock in sockets) + 1, np.int64)  # by descriptor
        for sock in sockets:
            self._epoll.register(sock, select.EPOLLIN)
            self._ports[sock.fileno()] = sock.getsockname()[1]
        buffer_bytes = min(sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) for sock in sockets)
        self._nap = int(np.clip(buffer_bytes // BUFFER_BYTES_PER_MICROSECOND, *NAP_MICROSECONDS))
        self._events = np.zeros(EVENTS, _EPOLL_EVENT)
        self._clock = np.zeros(2, np.int64)
        self._names = np.zeros(MESSAGES * NAME_BYTES, np.uint8)
        self._buffers = np.empty(MESSAGES * MESSAGE_BYTES, np.uint8)
        index = np.arange(MESSAGES)
        self._iovecs = np.stack([self._buffers.ctypes.data + index * MESSAGE_BYTES, np.full(MESSAGES, 1 << 16)], 1)
        self._messages = np.zeros(MESSAGES, _MMSGHDR)
        self._messages["name"], self._messages["name_length"] = self._names.ctypes.data + index * NAME_BYTES, NAME_BYTES
        self._messages["iov"], self._messages["iov_length"] = self._iovecs.ctypes.data + index * 16, 1

    def fill(self, segment: Datagrams, until: int) -> int:
        """Receive until that time on the monotonic clock, or until the segment is full. Returns the count."""
        scratch = self._events, self._messages, self._names, self._buffers, self._clock
        return _fill(self._epoll.fileno(), self._ports, scratch, segment.data, segment.table, until, self._nap)

    def close(self) -> None:
        self._epoll.close()


@inlined
def _now(clock: NDArray) -> int:
    _clock_gettime(_CLOCK_MONOTONIC, clock.ctypes.data)
    return clock[0] * SECOND + clock[1]


@kernel
def _fill(epoll: int, ports: NDArray, scratch: Any, data: Bytes, table: Table, until: int, nap: int) -> int:
    events, messages, names, buffers, clock = scratch
    count = used = 0
    while True:
        timeout_ms = max(0, (until - _now(clock) + 999_999) // 1_000_000)
        ready = _epoll_wait(epoll, events.ctypes.data, EVENTS, timeout_ms)
        now, more = _now(clock), ready == EVENTS
        for event in range(ready):
            room = min(MESSAGES, len(table) - count, (len(data) - used) >> 16)
            if room == 0:
                return count
            descriptor = np.int64(events[event].data & 0xFFFFFFFF)
            received = _recvmmsg(descriptor, messages.ctypes.data, room, 0, 0)
            more |= received == room
            for i in range(received):
                record = table[count]
                record.start, record.length, record.arrival = used, messages[i].length, now
                _read_sender(names, i * NAME_BYTES, ports[descriptor], record)
                copy_bytes(buffers, i * MESSAGE_BYTES, record.length, data, used)
                messages[i].name_length = NAME_BYTES
                count, used = count + 1, used + record.length
        if not more:
            if now >= until:
                return count
            _usleep(min(nap, (until - now) // 1000))


@inlined
def _read_sender(names: Bytes, at: int, port: int, record: Any) -> None:
    record.ports = read16(names, at + 2) << 16 | port
    if names[at] == _AF_INET or names[at + 1] == _AF_INET:  # the family is in the machine's byte order
        record.address_high, record.address_low = 0, IPV4_PREFIX | read32(names, at + 4)
    else:
        record.address_high, record.address_low = read64(names, at + 8), read64(names, at + 16)
