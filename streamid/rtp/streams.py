"""The table of streams: finding one by sender and SSRC, making room for a new one, and ending one on BYE."""

from typing import Any

from numpy.typing import NDArray

from streamid.jit import inlined, kernel
from streamid.rtp.datagrams import SECOND, Bytes, Table, read16, read32
from streamid.rtp.state import CANDIDATE, ENDED, FREE, NEVER, OPEN

BUCKETS = 1 << 14
BYE = 203
BYE_GRACE = SECOND // 10  # BYE comes by another port, and can overtake the last packets


@inlined
def _bucket(shared: Any, sender: Any, ssrc: int) -> int:
    mixed = (sender.address_high * shared.hash_key + sender.address_low) * shared.hash_key
    mixed = (mixed + (sender.ports << 32 | ssrc)) * shared.hash_key
    return (mixed >> 50) & (BUCKETS - 1)


@inlined
def find(shared: Any, streams: Table, buckets: NDArray, sender: Any, ssrc: int) -> int:
    """The row of a living stream, or 0."""
    row = buckets[_bucket(shared, sender, ssrc)]
    while row:
        stream = streams[row]
        same = stream.ssrc == ssrc and stream.ports == sender.ports and _same_address(stream, sender)
        if same and FREE < stream.state < ENDED:
            if sender.arrival <= stream.deadline:
                return row
            stream.state = ENDED if stream.state == OPEN else FREE
        row = stream.chain
    return 0


@kernel
def claim(shared: Any, streams: Table, buckets: NDArray, sender: Any, ssrc: int) -> int:
    """Give a new sender the next row that no open stream holds, so the oldest candidate makes way."""
    row = shared.hand % (len(streams) - 1) + 1
    while streams[row].state >= OPEN:
        row = row % (len(streams) - 1) + 1
    shared.hand = row
    shared.rows_used = max(shared.rows_used, row + 1)
    stream = streams[row]
    if stream.serial:
        before = buckets[stream.bucket]
        if before == row:
            buckets[stream.bucket] = stream.chain
        else:
            while streams[before].chain != row:
                before = streams[before].chain
            streams[before].chain = stream.chain
    serial = stream.serial + 1
    streams[row] = streams[0]  # row 0 stays blank
    stream.serial = serial
    stream.state, stream.until = CANDIDATE, NEVER
    stream.slot = stream.stray_sequence = -1
    stream.address_high, stream.address_low = sender.address_high, sender.address_low
    stream.ports, stream.ssrc, stream.began = sender.ports, ssrc, sender.arrival
    stream.bucket = _bucket(shared, sender, ssrc)
    stream.chain = buckets[stream.bucket]
    buckets[stream.bucket] = row
    return row


@kernel
def is_permitted(networks: NDArray, high: int, low: int) -> bool:
    """Each network is the two halves of an address, then those of its mask."""
    for i in range(len(networks)):
        if high & networks[i, 2] == networks[i, 0] and low & networks[i, 3] == networks[i, 1]:
            return True
    return len(networks) == 0


@kernel
def read_rtcp(shared: Any, streams: Table, data: Bytes, datagram: Any) -> bool:
    """Act on the BYE in a compound packet, RFC 3550 section 6.6. False if there is one and it finds no stream."""
    at, end = datagram.start, datagram.start + datagram.length
    while at + 4 <= end and data[at] >> 6 == 2:
        following = at + 4 + 4 * read16(data, at + 2)
        if data[at + 1] == BYE and following <= end:
            found = False
            for source in range(at + 4, min(at + 4 + 4 * (data[at] & 31), following), 4):
                found |= _leave(shared, streams, datagram, read32(data, source))
            return found
        at = following
    return True


@inlined
def _leave(shared: Any, streams: Table, sender: Any, ssrc: int) -> bool:
    """RTCP may come from any port. Where calls share a host and an SSRC, the ports must say which is meant."""
    chosen = best = ties = 0
    for row in range(1, shared.rows_used):
        stream = streams[row]
        if stream.ssrc != ssrc or stream.state != OPEN or stream.began > sender.arrival + BYE_GRACE:
            continue
        source_step = (sender.ports >> 16) - (stream.ports >> 16)
        target_step = (sender.ports & 0xFFFF) - (stream.ports & 0xFFFF)
        if _same_address(stream, sender) and 0 <= target_step <= 1:
            fit = 1 + (0 <= source_step <= 1) + (source_step == target_step)
            if fit > best:
                chosen, best, ties = row, fit, 0
            elif fit == best:
                ties += 1
    if chosen and not ties:
        stream = streams[chosen]
        stream.deadline = min(stream.deadline, sender.arrival + max(shared.reorder, BYE_GRACE))
        stream.leaving = True
    return chosen > 0


@inlined
def _same_address(stream: Any, sender: Any) -> bool:
    return stream.address_low == sender.address_low and stream.address_high == sender.address_high
