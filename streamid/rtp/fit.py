"""Judges whether a stream's payloads are what their type says, and picks the reading that fits them.

Senders get the clock, the byte order and the type's number wrong. SRTP keeps the header and hides the payload.
"""

from typing import Any

import numpy as np

from streamid.audio import TICKS_PER_SECOND
from streamid.jit import inlined
from streamid.rtp.datagrams import SECOND, Bytes, Table, sequence_step, timestamp_step
from streamid.rtp.formats import (
    EVENT,
    FAST_CLOCK,
    L16,
    NOISE,
    OPUS,
    OTHER_CODING,
    OTHER_RATE,
    OTHER_RATES,
    PCMA,
    PCMU,
    UNKNOWN,
    measure,
)
from streamid.rtp.pcm import G711_LEVELS
from streamid.rtp.playout import ROUNDING_TICKS
from streamid.rtp.state import CORRECTED, ENCRYPTED, MISFIT, OFF_PACE, OPEN, UNNAMED

CERTAIN = 8  # packets' worth of evidence, either way
MIN_TAG_BYTES = 4  # the shortest SRTP authentication tag
EVENT_BYTES, NOISE_BYTES = 4, 32  # the most that DTMF and comfort noise take
MAX_OPUS_SECONDS = 0.12  # a longer step is a pause
PACE_WINDOW = SECOND // 2  # two in a row must agree, so that one stall changes nothing
PACE_TOLERANCE = 0.04
SAMPLES_COMPARED = 64


@inlined
def inspect(shared: Any, stream: Any, packet: Any, formats: Table, data: Bytes, sequence: int) -> None:
    """Choose the packet's format, measure its payload, and say whether it can be read."""
    payload_type, length = int(np.int64(packet.format_row)), packet.length
    packet.format_row = stream.aliases[payload_type] or packet.format_row
    named = formats[packet.format_row]
    same_type = stream.distinct > 1 and payload_type == stream.payload_type
    step = sequence_step(sequence, stream.sequence) if same_type else 0
    advance = timestamp_step(packet.timestamp, stream.timestamp)
    judged = named.codec >= PCMU and not stream.replayed
    if judged:
        if packet.format_row + 1 != stream.judged_type:
            _start_afresh(stream, packet, formats)
        packet.format_row = _choose_format(stream, packet, formats, data, advance if step == 1 else 0)
    form = formats[packet.format_row]
    first_byte = int(np.int64(data[packet.start])) if length else 0
    measure(data, packet, form)
    if form.codec >= PCMU and step:
        stream.suspicion = _weigh(stream.suspicion, _encrypted(stream, form, step, advance, length, first_byte))
    if step == 1 and not stream.replayed:
        _count_misfit(stream, form, advance, length)
    if packet.number == stream.highest:
        stream.sequence, stream.timestamp, stream.payload_type = sequence, packet.timestamp, payload_type
        stream.length, stream.first_byte, stream.ticks = length, first_byte, packet.ticks

    slow = judged and 0 < stream.pace < form.clock
    packet.readable = form.codec != UNKNOWN and stream.suspicion <= 0 and stream.misfits < 2 and not slow
    if stream.suspicion > 0:
        if stream.distinct == 2:  # the first packet is still held, and was no better
            stream.unreadable_through = stream.highest
        if stream.suspicion == CERTAIN and form.codec >= PCMU:
            shared.packets_encrypted += 1
            _note(shared, ENCRYPTED, payload_type, packet, 0)
    elif form.codec == UNKNOWN:
        if length > EVENT_BYTES:  # DTMF goes under many numbers
            shared.packets_unknown_type += 1
            if same_type and stream.state == OPEN:  # one alone may be a keep-alive, or damaged
                _note(shared, UNNAMED, payload_type, packet, 0)
    elif stream.misfits >= CERTAIN and step == 1:
        shared.packets_misfit += 1
        _note(shared, MISFIT, payload_type, packet, advance)
    elif judged and stream.pace and stream.pace != form.clock:
        shared.packets_misfit += slow
        _note(shared, OFF_PACE, payload_type, packet, stream.pace)
    elif judged and (stream.coding == CERTAIN or stream.stretch == CERTAIN or (stream.other_rate and stream.pace)):
        _note(shared, CORRECTED, payload_type, packet, 0)


@inlined
def _note(shared: Any, kind: int, payload_type: int, packet: Any, value: int) -> None:
    finding = shared.findings[kind, payload_type]
    finding[0], finding[1], finding[2], finding[3] = packet.row, packet.format_row, packet.length, value


@inlined
def _weigh(total: int, evidence: int) -> int:
    return max(-CERTAIN, min(CERTAIN, total + evidence))


@inlined
def _start_afresh(stream: Any, packet: Any, formats: Table) -> None:
    named = formats[packet.format_row]
    stream.judged_type = packet.format_row + 1
    stream.coding = stream.stretch = stream.misfits = stream.other_rate = stream.pace = stream.window_pace = 0
    stream.window_arrival, stream.window_timestamp = packet.arrival, packet.timestamp
    # Asterisk sends `slin` under the types for 44.1 kHz, at which these sizes are no round time.
    if named.assumed and named.clock == 44100 and packet.length in (160, 320, 480, 640):
        stream.other_rate = 2 if packet.length == 640 else 1


@inlined
def _choose_format(stream: Any, packet: Any, formats: Table, data: Bytes, advance: int) -> int:
    """`advance` is the timestamp's step from the packet just before, or 0 if that is not known."""
    payload_type = int(np.int64(packet.format_row))
    named = formats[payload_type]
    if named.codec == OPUS:
        return payload_type
    if named.channels > 1 and advance and advance * named.unit_bytes == stream.length:
        stream.other_rate = 0  # it is stereo, as its type says
    row = payload_type + OTHER_RATE * stream.other_rate
    if advance > 0 and formats[row + FAST_CLOCK].clock != formats[row].clock:
        if advance * formats[row].bytes_per_second == stream.length * formats[row + FAST_CLOCK].clock:
            stream.stretch = _weigh(stream.stretch, 1)
        elif advance * formats[row].bytes_per_second == stream.length * formats[row].clock:
            stream.stretch = -CERTAIN
    if abs(stream.coding) < CERTAIN:
        if named.codec == L16:
            stream.coding += _swapped(data, packet, formats[row].unit_bytes)
        elif named.codec <= PCMA and named.assumed:
            stream.coding += _other_law(data, packet, named.codec)
    fast = FAST_CLOCK if stream.stretch > 0 else 0
    if named.assumed and _time_pace(stream, packet, formats[row + fast].clock, named.clock):
        _follow_pace(stream, named, fast)
    # A wrong law is a poor likeness of the right one, so it takes more to show than a wrong byte order.
    coding = OTHER_CODING if stream.coding > (0 if named.codec == L16 else CERTAIN // 2) else 0
    return payload_type + OTHER_RATE * stream.other_rate + fast + coding


@inlined
def _time_pace(stream: Any, packet: Any, clock: int, named_clock: int) -> bool:
    """Time the timestamps against the arrivals. True if they have just shown another usual clock than `clock`."""
    elapsed = packet.arrival - stream.window_arrival
    if elapsed < PACE_WINDOW:
        return False
    observed, pace = timestamp_step(packet.timestamp, stream.window_timestamp) * SECOND / elapsed, 0
    for usual in OTHER_RATES + (named_clock,):  # noqa: RUF005 (unpacking would allocate a list)
        if abs(observed / usual - 1) < PACE_TOLERANCE:
            pace = usual
    if abs(observed / clock - 1) < 4 * PACE_TOLERANCE:
        pace = clock
    agreed = pace > 0 and pace == stream.window_pace
    stream.window_arrival, stream.window_timestamp, stream.window_pace = packet.arrival, packet.timestamp, pace
    if agreed:
        stream.pace = pace
    return agreed and pace != clock


@inlined
def _follow_pace(stream: Any, named: Any, fast: int) -> None:
    """L16 that comes slowly has a lower rate. Faster proves nothing, since senders may outrun real time."""
    if named.codec == L16 and not fast and stream.pace <= named.clock:
        stream.other_rate = 0
        for index in range(len(OTHER_RATES)):
            if OTHER_RATES[index] == stream.pace != named.clock:
                stream.other_rate = index + 1


@inlined
def _swapped(data: Bytes, packet: Any, stride: int) -> int:
    """Sound is far smoother in its own byte order: 1 for little-endian, -1 for big-endian, 0 if it does not show."""
    big = little = first_bytes = second_bytes = 0
    for at in range(packet.start + stride, packet.start + min(packet.length, SAMPLES_COMPARED * stride) - 1, stride):
        first, second, before = data[at], data[at + 1], at - stride
        big += abs(_signed(first, second) - _signed(data[before], data[before + 1]))
        little += abs(_signed(second, first) - _signed(data[before + 1], data[before]))
        first_bytes |= int(np.int64(first))
        second_bytes |= int(np.int64(second))
    if not (first_bytes and second_bytes):  # audio that was once 8-bit is smoother the wrong way round
        return 0
    return 1 if 2 * little < big else -1 if 2 * big < little else 0


@inlined
def _signed(high: int, low: int) -> int:
    return int((np.int64(high) ^ 128) << 8 | np.int64(low))  # shifted up by 32,768, which no difference notices


@inlined
def _other_law(data: Bytes, packet: Any, codec: int) -> int:
    """The same for G.711: 1 if it is both smoother and quieter in the law that its type does not name."""
    if packet.length < SAMPLES_COMPARED:
        return 0
    own, own_power = _roughness(data, packet.start, codec - PCMU)
    other, other_power = _roughness(data, packet.start, PCMA - codec)
    if 2 * other < min(own, 0.5) and other_power < own_power:
        return 1
    return -1 if 2 * own < min(other, 0.5) and own_power < other_power else 0


@inlined
def _roughness(data: Bytes, start: int, law: int) -> tuple[float, float]:
    """The power of the steps between samples over that of the samples, which is 2 for white noise, and the latter."""
    total = squares = steps = 0.0
    before = G711_LEVELS[law, data[start]]
    for at in range(start, start + SAMPLES_COMPARED):
        level = G711_LEVELS[law, data[at]]
        total, squares, steps, before = total + level, squares + level**2, steps + (level - before) ** 2, level
    return (steps + 1e-7) / (squares - total**2 / SAMPLES_COMPARED + 1e-7), squares


@inlined
def _count_misfit(stream: Any, form: Any, advance: int, length: int) -> None:
    """Count the packets in a row that hold another length of audio than their timestamps say."""
    spare_ticks = advance * TICKS_PER_SECOND / max(form.clock, 1) - stream.ticks
    if form.codec in (EVENT, NOISE):  # DTMF keeps one timestamp, and both are short
        misfit = advance > 0 and length > (EVENT_BYTES if form.codec == EVENT else NOISE_BYTES)
    elif form.codec == OPUS:
        if advance > MAX_OPUS_SECONDS * form.clock or stream.length <= 2:
            return
        # Once it is known to be Opus, a sender may have a slower clock. Video repeats its timestamps.
        misfit = advance == 0 or spare_ticks > 1 or (form.assumed != 0 and spare_ticks < -1)
    else:  # a pause is one long step, not the same one again and again
        misfit = stream.ticks > 0 and advance == stream.advance and ROUNDING_TICKS < spare_ticks < TICKS_PER_SECOND
    stream.misfits, stream.advance = stream.misfits + 1 if misfit else 0, advance


@inlined
def _encrypted(stream: Any, form: Any, step: int, advance: int, length: int, first_byte: int) -> int:
    """SRTP's payloads no longer fit the timestamps: 1 if so, -1 if they fit, else 0."""
    seconds = advance / (step * form.clock)
    if (step != 1 and length != stream.length) or seconds <= 0:
        return 0
    if form.codec == OPUS:  # a clear table of contents seldom changes, and gives the packet's duration
        if seconds > MAX_OPUS_SECONDS or min(length, stream.length) <= 2:
            return 0
        if first_byte == stream.first_byte:
            return -1
        fits = abs(stream.ticks - seconds * TICKS_PER_SECOND) < 1
        return 0 if fits and stream.suspicion < 0 else 1
    spare_bytes = stream.length - seconds * form.bytes_per_second
    return 1 if spare_bytes > MIN_TAG_BYTES - 0.5 else -1 if spare_bytes > -0.5 else 0
