"""Live RTP: a capture thread fills a ring, and the reader's thread runs the receiver on it."""

import functools
import ipaddress
import logging
import selectors
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamid.audio import AudioBatch, PacketCounts
from streamid.config.rtp import RtpSettings
from streamid.errors import StreamidError
from streamid.rtp.datagrams import DATAGRAM, SECOND, Datagrams, split_address
from streamid.rtp.expectations import Expectation, Match
from streamid.rtp.receiver import Receiver, warm_up
from streamid.sources import SourceStats
from streamid.sources.recvmmsg import BatchReader
from streamid.sources.sdp import payload_types
from streamid.sources.sockets import bind_all, kernel_drops

log = logging.getLogger(__name__)

PERIOD, IDLE_PERIOD = SECOND // 25, SECOND // 10  # between batches
IDLE_AFTER = SECOND
# The ring holds the longest lag that can be set. Segments are reused newest first, so few are ever touched.
SEGMENTS, SEGMENT_BYTES, SEGMENT_DATAGRAMS = 132, 3 << 20, 8192
MAX_DATAGRAM_BYTES = 1 << 16
BATCH_DATAGRAMS = 16384  # a reader that is behind catches up in steps, so that its batches stay small
HAS_RECVMMSG = sys.platform == "linux" and sys.maxsize > 1 << 32


class _Filled(NamedTuple):
    segment: Datagrams
    datagrams: Datagrams  # the part of it that is used
    until: int  # nothing that arrived before this is in a later segment


class Ring:
    """Preallocated segments that pass from capture to the reader and back. The oldest is dropped, never waited for."""

    def __init__(self, max_lag: int) -> None:
        self.max_lag = max_lag
        self.dropped = 0
        self._free = [
            Datagrams(np.empty(SEGMENT_BYTES, np.uint8), np.zeros(SEGMENT_DATAGRAMS, DATAGRAM)) for _ in range(SEGMENTS)
        ]
        self._filled: deque[_Filled] = deque()
        self._changed = threading.Condition()

    def claim(self) -> Datagrams:
        with self._changed:
            if not self._free:
                self._drop_oldest()
            return self._free.pop()

    def commit(self, segment: Datagrams, count: int, now: int) -> None:
        used = int(segment.table[count - 1]["start"] + segment.table[count - 1]["length"]) if count else 0
        with self._changed:
            self._filled.append(_Filled(segment, Datagrams(segment.data[:used], segment.table[:count]), now))
            while self._filled[0].until < now - self.max_lag:
                self._drop_oldest()
            self._changed.notify()

    def take(self, timeout_seconds: float, limit: int) -> tuple[Datagrams, int] | None:
        """The oldest datagrams, up to about `limit`, and the time up to which they are complete."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._filled, timeout_seconds):
                return None
            taken: list[_Filled] = []
            while self._filled and limit > 0:
                taken.append(self._filled.popleft())
                limit -= len(taken[-1].datagrams.table)
            datagrams = Datagrams.join([filled.datagrams for filled in taken])
            self._free += [filled.segment for filled in taken]
        return datagrams, taken[-1].until

    def _drop_oldest(self) -> None:
        oldest = self._filled.popleft()
        self.dropped += len(oldest.datagrams.table)
        self._free.append(oldest.segment)


class PortableReader:
    """One system call a datagram, where there is no recvmmsg."""

    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self._selector = selectors.DefaultSelector()
        for sock in sockets:
            self._selector.register(sock, selectors.EVENT_READ, (sock, sock.getsockname()[1]))

    def fill(self, segment: Datagrams, until: int) -> int:
        count, used, view = 0, 0, segment.data.data
        while ready := self._selector.select(max(0, until - time.monotonic_ns()) / SECOND):
            for sock, local_port in (key.data for key, _ in ready):
                if count == len(segment.table) or len(view) - used < MAX_DATAGRAM_BYTES:
                    return count
                try:
                    length, (host, port, *_) = sock.recvfrom_into(view[used : used + MAX_DATAGRAM_BYTES])
                except OSError:  # a datagram that was announced can still fail its checksum
                    continue
                segment.table[count] = used, length, time.monotonic_ns(), *_split_host(host), port << 16 | local_port, 0
                count, used = count + 1, used + length
        return count

    def close(self) -> None:
        self._selector.close()


@functools.lru_cache(4096)
def _split_host(host: str) -> tuple[int, int]:
    return split_address(ipaddress.ip_address(host))


class UdpSource:
    """With several `workers`, each process makes one of these on the same addresses, and gets a share of the SSRCs."""

    finished = False

    def __init__(self, addresses: Sequence[str], settings: RtpSettings, *, worker: int = 0, workers: int = 1) -> None:
        if not addresses:
            raise StreamidError("no address to listen for RTP on")
        self._receiver = Receiver(settings, payload_types(settings))
        warm_up()
        self._ring = Ring(round(settings.max_lag_seconds * SECOND))
        self._sockets = bind_all(addresses, worker, workers)
        self._reader = BatchReader(self._sockets) if HAS_RECVMMSG else PortableReader(self._sockets)
        self._reader.fill(Datagrams.empty(), 0)  # compiles it
        self._lag = self._kernel_drops = self._count_drops_at = 0
        self._warned = False
        self._thread = threading.Thread(target=self._capture, name="RTP capture", daemon=True)
        self._thread.start()

    def reconfigure(self, settings: RtpSettings) -> None:
        """Raises StreamidError, and changes nothing, if the SDP file cannot be used."""
        self._receiver.configure(settings, payload_types(settings))
        self._ring.max_lag = round(settings.max_lag_seconds * SECOND)

    def expect(self, expectation: Expectation) -> None:
        """It replaces any other that has the same match."""
        self._receiver.announce(expectation, time.monotonic_ns())

    def forget(self, match: Match, end_streams: bool) -> None:
        self._receiver.forget(match, time.monotonic_ns(), end_streams)

    def end_stream(self, slot: int) -> None:
        self._receiver.dismiss(slot)

    def read(self) -> AudioBatch:
        taken = self._ring.take(1.5 * IDLE_PERIOD / SECOND, BATCH_DATAGRAMS)
        if not taken:
            if not self.finished and not self._thread.is_alive():
                raise StreamidError("the RTP capture thread has stopped")
            return AudioBatch()
        datagrams, until = taken
        now = time.monotonic_ns()
        self._lag = now - int(datagrams.table[0]["arrival"]) if len(datagrams.table) else 0
        if now >= self._count_drops_at:
            self._count_drops(now)
        return self._receiver.receive(datagrams, until)

    def close(self) -> AudioBatch:
        if not self.finished:
            self.finished = True
            self._thread.join()
            self._count_drops(0)
            self._reader.close()
            for sock in self._sockets:
                sock.close()
        taken = self._ring.take(0, sys.maxsize)
        return self._receiver.finish(taken[0] if taken else None)

    def stats(self) -> SourceStats:
        drops = {
            "packets_dropped": self._ring.dropped + self._kernel_drops,
            "packets_dropped_by_kernel": self._kernel_drops,
        }
        return SourceStats(self._lag / SECOND, self._receiver.counters() | drops)

    def packets(self, slot: int) -> PacketCounts | None:
        return self._receiver.packets(slot)

    def _capture(self) -> None:
        now = busy_until = time.monotonic_ns()
        last = False
        while not last:
            last = self.finished  # one more pass takes what the sockets still hold
            segment = self._ring.claim()
            count = self._reader.fill(segment, 0 if last else now + (PERIOD if now < busy_until else IDLE_PERIOD))
            now = time.monotonic_ns()
            if count:
                busy_until = now + IDLE_AFTER
            self._ring.commit(segment, count, now)

    def _count_drops(self, now: int) -> None:
        self._count_drops_at = now + len(self._sockets) * SECOND // 1000  # a thousandth of a core, at most
        self._kernel_drops = sum(map(kernel_drops, self._sockets))
        if not self._warned and (self._kernel_drops or self._ring.dropped):
            self._warned = True
            remedy = "raise net.core.rmem_max" if self._kernel_drops else "add --workers, or lower rtp.max_streams"
            log.warning("Packets are arriving faster than they can be read, and some are being dropped: %s", remedy)
