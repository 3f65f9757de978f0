"""The reorder buffer and each stream's timeline.

A packet in sequence plays at once. A hole is given up when the first packet beyond it has waited the reorder delay.
Both depend only on arrival times, so the result is the same however datagrams are batched.
"""

import math
from typing import Any

from numpy.typing import NDArray

from streamid.audio import TELEPHONE_RATE, TICKS_PER_SECOND
from streamid.jit import inlined, kernel
from streamid.rtp.datagrams import SECOND, Table, timestamp_step
from streamid.rtp.formats import EVENT
from streamid.rtp.state import CANDIDATE, DROP, ENDED, HOLD, NEVER, OPEN, PLAY

MAX_HELD = 512  # packets behind one hole, whatever the clock says
CANDIDATE_WAIT = 2 * SECOND  # how long a first packet is kept for a second one
ROUNDING_TICKS = TICKS_PER_SECOND // 1000  # senders that resample are off by a sample or two
PAUSE_TICKS = TICKS_PER_SECOND // 5  # a longer wait for a packet is a pause, not jitter
MAX_DEBT_TICKS = 30 * TICKS_PER_SECOND  # so that a wild timestamp cannot demand hours of decisions
REPAID_PER_TICK = 4  # enough for a lossy stream sent faster than real time


@kernel
def release(state: Table, streams: Table, formats: Table, packets: Table, order: NDArray, now: int) -> None:
    """Decide each packet's fate, and place those that play. `order` sorts them by row, then number."""
    shared = state[0]
    row, overtaken = 0, NEVER
    for i in range(len(order) - 1, -1, -1):
        packet = packets[order[i]]
        if packet.row != row:
            row, overtaken = packet.row, NEVER
        if packet.serial == streams[row].serial:
            overtaken = min(overtaken, packet.arrival)
        packet.overtaken = overtaken

    for i in range(len(order)):
        packet = packets[order[i]]
        stream = streams[packet.row]
        packet.fate = DROP
        if packet.serial != stream.serial:
            continue
        if stream.state < OPEN:
            if stream.state == CANDIDATE and now - packet.arrival < CANDIDATE_WAIT:
                packet.fate = HOLD
        elif packet.number < stream.next_number or packet.arrival > packet.overtaken + shared.reorder:
            stream.late += 1
            shared.packets_late += 1
        elif (
            packet.number == stream.next_number  # a stream begins with a hole, in case its first packets are swapped
            or now > packet.overtaken + shared.reorder
            or stream.highest - packet.number > MAX_HELD
            or stream.state == ENDED
        ):
            if stream.next_number:
                stream.missing += packet.number - stream.next_number
            stream.next_number = packet.number + 1
            form = formats[packet.format_row]
            if packet.readable and packet.number > stream.unreadable_through and form.codec > EVENT:
                _place(stream, packet, form)
        else:
            packet.fate = HOLD


@inlined
def _place(stream: Any, packet: Any, form: Any) -> None:
    """Give a packet its position. One without audio, such as comfort noise, only moves the clock."""
    silent = packet.ticks == 0
    clock = stream.clock if silent else form.clock
    if not clock:
        return
    lost_ticks = stream.missing * max(stream.played_ticks, packet.ticks)
    gap = _gap(stream, packet, clock, lost_ticks) if stream.clock else 0.0
    if silent:
        if gap == 0:
            return
        packet.rate = stream.played_rate
    packet.joined = gap == 0 and packet.format_row == stream.played_type and packet.rate == stream.played_rate
    if not packet.joined:
        sample_ticks = 2 if packet.rate == TELEPHONE_RATE else 1
        stream.position = math.ceil((stream.position + gap) / sample_ticks) * sample_ticks
    packet.fate = PLAY
    packet.position = stream.position
    packet.missing_ticks = min(gap, lost_ticks)

    stream.position += packet.ticks
    stream.next_timestamp = packet.timestamp + round(packet.ticks * clock / TICKS_PER_SECOND)
    stream.clock, stream.missing = clock, 0
    stream.played_type = -1 if silent else packet.format_row
    stream.played_rate, stream.played_arrival, stream.played_ticks = packet.rate, packet.arrival, packet.ticks
    stream.debt = max(0.0, stream.debt - REPAID_PER_TICK * packet.ticks)
    stream.resampled |= not (silent or form.direct)


@inlined
def _gap(stream: Any, packet: Any, clock: int, lost_ticks: float) -> float:
    """Ticks since the last audio ended: by the timestamps if they can be believed, or else by the arrival times."""
    claimed = timestamp_step(packet.timestamp, stream.next_timestamp) * TICKS_PER_SECOND / clock
    if stream.replayed:
        return max(claimed, 0.0)
    if clock == stream.clock and abs(claimed) < ROUNDING_TICKS:
        return 0.0
    waited = max(0.0, (packet.arrival - stream.played_arrival) / SECOND * TICKS_PER_SECOND - stream.played_ticks)
    believable = waited + MAX_DEBT_TICKS - stream.debt
    gap = claimed
    if clock != stream.clock or not 0 < claimed <= believable:
        gap = max(min(lost_ticks, believable), waited if waited > PAUSE_TICKS else 0.0)
    stream.debt += max(0.0, gap - waited)
    return gap
