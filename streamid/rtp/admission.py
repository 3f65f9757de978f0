"""Reads each datagram's header, finds its stream, and counts it. Every read is checked against the datagram's end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamid.jit import inlined, kernel
from streamid.rtp.datagrams import SECOND, Bytes, Table, read16, read32, sequence_step, timestamp_step
from streamid.rtp.expectations import adopt
from streamid.rtp.fit import inspect
from streamid.rtp.state import CANDIDATE, FIRST_NUMBER, FREE, OPEN, REFUSED, SEEN_BITS
from streamid.rtp.streams import claim, find, is_permitted, read_rtcp

HEADER_BYTES = 12
MAX_DROPOUT, MAX_MISORDER = 3000, 100  # RFC 3550 appendix A.1: a longer step in sequence is a restart
SMALL_STEP = 16  # believed without looking at the timestamp, which stands still during DTMF
CONFIRMING_STEP, CONFIRMING_COUNT = 2, 16  # either opens a stream; packets with damaged SSRCs seldom manage one
TRAILING = SECOND  # a stream that was ended by request is ignored until it has paused for this long


@kernel
def admit(
    state: Table,
    streams: Table,
    buckets: NDArray,
    formats: Table,
    networks: NDArray,
    expected: Table,
    data: Bytes,
    datagrams: Table,
    packets: Table,
) -> int:
    """Write a record in `packets` for each datagram that may be played, and return how many."""
    shared, count = state[0], 0
    early_byes, early_count = np.empty(len(datagrams), np.int64), 0
    for i in range(len(datagrams)):
        datagram, packet = datagrams[i], packets[count]
        at = datagram.start
        if datagram.length < 2 or at < 0 or at + datagram.length > len(data) or data[at] >> 6 != 2:
            shared.packets_not_rtp += 1  # STUN, DTLS, ZRTP and keep-alives, RFC 7983
            continue
        if 192 <= data[at + 1] <= 223:  # RFC 5761
            shared.packets_rtcp += 1
            if not read_rtcp(shared, streams, data, datagram):
                early_byes[early_count] = i
                early_count += 1
            continue
        if not _locate_payload(data, datagram, packet):
            shared.packets_malformed += 1
            continue
        sequence, ssrc = read16(data, at + 2), read32(data, at + 8)
        packet.format_row, packet.timestamp = data[at + 1] & 127, read32(data, at + 4)
        packet.arrival = datagram.arrival

        row = find(shared, streams, buckets, datagram, ssrc)
        if row and streams[row].dismissed and streams[row].state == REFUSED:
            if not adopt(streams[row], expected, datagram):
                streams[row].deadline = datagram.arrival + TRAILING
                continue
            streams[row].state, row = FREE, 0
        if row and streams[row].state != OPEN:
            row = _consider(shared, streams[row], row, sequence, datagram.arrival)
            if row < 0:
                continue
        if not row:
            if not is_permitted(networks, datagram.address_high, datagram.address_low):
                shared.packets_forbidden += 1
                shared.forbidden_high, shared.forbidden_low = datagram.address_high, datagram.address_low
                continue
            row = claim(shared, streams, buckets, datagram, ssrc)
            streams[row].sequence = (sequence - 1) & 0xFFFF
            streams[row].lowest, streams[row].highest = FIRST_NUMBER, FIRST_NUMBER - 1
        stream = streams[row]
        if stream.tried < shared.latest_expectation and not stream.expectation:
            adopt(stream, expected, datagram)
        if not stream.leaving and not stream.replayed:
            stream.deadline = min(datagram.arrival + shared.idle, stream.until)
        packet.row, packet.serial = row, stream.serial
        if _number(shared, stream, packet, sequence):
            inspect(shared, stream, packet, formats, data, sequence)
            count += 1
    for i in range(early_count):  # a short stream sent in a burst can be read after its own BYE
        read_rtcp(shared, streams, data, datagrams[early_byes[i]])
    return count


@inlined
def _locate_payload(data: Bytes, datagram: Any, packet: Any) -> bool:
    """Step over the CSRCs, the extension and the padding, RFC 3550 section 5.1."""
    flags, end = data[datagram.start], datagram.start + datagram.length
    start = datagram.start + HEADER_BYTES + 4 * np.int64(flags & 15)
    if flags & 16:
        if start + 4 > end:
            return False
        start += 4 + 4 * read16(data, start + 2)
    if flags & 32:
        end -= np.int64(data[end - 1])
    packet.start, packet.length = start, end - start
    return start <= end


@inlined
def _consider(shared: Any, stream: Any, row: int, sequence: int, arrival: int) -> int:
    """Another packet came for a stream that is not open. Return its row, 0 to start afresh, or -1 to refuse it."""
    step, full = abs(sequence_step(sequence, stream.sequence)), shared.open >= shared.max_streams
    starts_afresh = step > MAX_MISORDER if stream.state == CANDIDATE else not full
    if starts_afresh:
        stream.state = FREE
        return 0
    if stream.state == CANDIDATE and (0 < step <= CONFIRMING_STEP or stream.distinct >= CONFIRMING_COUNT):
        if full:
            stream.state = REFUSED
            shared.streams_refused += 1
            shared.packets_refused += stream.received
        else:
            stream.state = OPEN
            shared.open += 1
            shared.packets_received += stream.received
            shared.packets_duplicate += stream.duplicate
    if stream.state != REFUSED:
        return row
    shared.packets_refused += 1
    stream.deadline = arrival + shared.idle
    return -1


@inlined
def _number(shared: Any, stream: Any, packet: Any, sequence: int) -> bool:
    """Widen the sequence number and count the packet. False if it is a duplicate or far out of sequence."""
    is_open = stream.state == OPEN
    stream.received += 1
    shared.packets_received += is_open
    step = sequence_step(sequence, stream.sequence)
    number = stream.highest + step
    remembered = -SEEN_BITS < step <= 0 and number >= stream.lowest
    duplicate = remembered and (stream.seen[number % SEEN_BITS >> 6] >> (number & 63)) & 1 == 1
    if step > SMALL_STEP:
        stray = step > MAX_DROPOUT or timestamp_step(packet.timestamp, stream.timestamp) < 10 * step
    else:
        stray = step < -MAX_MISORDER and (duplicate or not remembered)

    if stray and stream.stray_sequence >= 0 and 0 < sequence_step(sequence, stream.stray_sequence) <= SMALL_STEP:
        # Two in a row: the sender really has moved. Only a moderate step forward is loss.
        since_stray = sequence_step(sequence, stream.stray_sequence)
        if not since_stray < step <= MAX_DROPOUT:
            number = stream.highest + 1 + since_stray
        stream.duplicate -= stream.stray_was_duplicate
        stream.late -= 1 - stream.stray_was_duplicate
        _mark_seen(stream, number - since_stray)
    elif stray or duplicate:
        if stray:
            stream.stray_sequence, stream.stray_was_duplicate = sequence, duplicate
        stream.duplicate += duplicate
        stream.late += not duplicate
        shared.packets_duplicate += duplicate and is_open
        shared.packets_late += not duplicate
        return False
    stream.stray_sequence = -1
    packet.number = number
    _mark_seen(stream, number)
    return True


@inlined
def _mark_seen(stream: Any, number: int) -> None:
    for skipped in range(max(stream.highest + 1, number - SEEN_BITS), number):
        stream.seen[skipped % SEEN_BITS >> 6] &= ~(1 << (skipped & 63))
    stream.seen[number % SEEN_BITS >> 6] |= 1 << (number & 63)
    stream.distinct += 1
    stream.lowest, stream.highest = min(stream.lowest, number), max(stream.highest, number)
