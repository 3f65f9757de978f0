"""What each payload type means, and how much audio a payload holds."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamid.audio import TELEPHONE_RATE, TICKS_PER_SECOND, WIDE_RATE, engine_rate
from streamid.config.rtp import ENCODINGS, Encoding, parse_encoding
from streamid.jit import inlined
from streamid.rtp.datagrams import Bytes, Table
from streamid.rtp.state import PAYLOAD_TYPES

UNKNOWN, EVENT, NOISE, PCMU, PCMA, L16, G722, G729, OPUS, L16_LITTLE = range(10)
_CODECS = {
    "telephone-event": EVENT,
    "cn": NOISE,
    "pcmu": PCMU,
    "pcma": PCMA,
    "l16": L16,
    "g722": G722,
    "g729": G729,
    "opus": OPUS,
}

# RFC 3551's static types, then the numbers that Asterisk uses when there is no SDP to agree on others.
DEFAULT_TYPES = {
    0: "PCMU/8000",
    8: "PCMA/8000",
    9: "G722/8000",
    10: "L16/44100/2",
    11: "L16/44100",
    13: "CN",
    18: "G729/8000",
    19: "CN",
    101: "telephone-event",
    107: "opus/48000/2",
    118: "L16/16000",
}

KINDS = 2 * PAYLOAD_TYPES  # the payload types, then the encodings that single streams have under a type of their own

# What senders really put under a type. Each of these, added to the type, gives that variant's row in the table.
OTHER_CODING = KINDS  # little-endian L16, or G.711's other law
FAST_CLOCK = 2 * KINDS  # L16's timestamps count bytes, or the others' run twice as fast
OTHER_RATE = 4 * KINDS  # once for each step along OTHER_RATES: mono L16 at that rate
OTHER_RATES = (8000, 16000, 24000, 32000, 48000)

FORMAT = np.dtype(
    [
        ("codec", np.int64),
        ("clock", np.int64),  # timestamp units a second
        ("rate", np.int64),  # samples a second, once decoded
        ("channels", np.int64),
        ("engine_rate", np.int64),
        ("unit_bytes", np.int64),  # the smallest part of a payload that decodes
        ("bytes_per_second", np.int64),
        ("direct", np.int64),  # needs no mixing or resampling
        ("assumed", np.int64),  # no setting or SDP file names its type
    ]
)


def format_table(types: Mapping[int, str]) -> Table:
    """The format of every payload type, then of their variants. What cannot be decoded is left unknown."""
    table = np.zeros(OTHER_RATE * (1 + len(OTHER_RATES)), FORMAT)
    for payload_type, text in {**DEFAULT_TYPES, **types}.items():
        with contextlib.suppress(ValueError):
            encoding, assumed = parse_encoding(text), payload_type not in types
            rates = OTHER_RATES if assumed and encoding.name == "l16" else ()
            for index, each in enumerate([encoding, *(Encoding("l16", rate, 1) for rate in rates)]):
                rows = table[payload_type + OTHER_RATE * index :: KINDS][:4]
                rows[:] = (*_describe(each), assumed)
                _vary(rows)
    return table


class Aliases:
    """Gives a row of the format table to each encoding that a stream's own SDP or registration names."""

    def __init__(self) -> None:
        self.types: dict[int, str] = {}  # by row, as `format_table` takes them
        self._rows: dict[Encoding, int] = {}

    def of(self, types: Mapping[int, str], named: Mapping[int, str]) -> NDArray[np.uint8]:
        """For each payload type, its row, or 0 where it means what it does for every stream."""
        rows = np.zeros(PAYLOAD_TYPES, np.uint8)
        for payload_type, text in types.items():
            try:
                encoding = parse_encoding(text)
            except ValueError:
                rows[payload_type] = PAYLOAD_TYPES  # this row stays unknown
                continue
            # Left alone, a usual type is still checked for the mistakes that senders make under it.
            usual = payload_type in DEFAULT_TYPES and encoding == parse_encoding(DEFAULT_TYPES[payload_type])
            if payload_type in named or not usual:
                rows[payload_type] = self._row(encoding, text)
        return rows

    def _row(self, encoding: Encoding, text: str) -> int:
        if encoding not in self._rows and (row := PAYLOAD_TYPES + 1 + len(self._rows)) < KINDS:
            self._rows[encoding], self.types[row] = row, text
        return self._rows.get(encoding, PAYLOAD_TYPES)


def _vary(rows: Table) -> None:
    """From a format four times over to itself, its other coding, its fast clock, and both."""
    codec = int(rows[0]["codec"])
    rows["codec"][1::2] = {L16: L16_LITTLE, PCMU: PCMA, PCMA: PCMU}.get(codec, codec)
    if codec == L16:
        rows["clock"][2:] = rows[0]["bytes_per_second"]
    elif codec in (G722, PCMU, PCMA):
        rows["clock"][2:] *= 2


def _describe(encoding: Encoding) -> tuple[int, ...]:
    name, clock, channels = encoding
    codec = _CODECS[name]
    if codec == G722:  # 16 kHz samples on an 8 kHz clock, by an old mistake that RFC 3551 keeps
        return codec, 8000, 16000, 1, WIDE_RATE, 1, 8000, True
    if codec == G729:
        return codec, 8000, 8000, 1, TELEPHONE_RATE, 10, 1000, True
    if codec == OPUS:
        return codec, 48000, 48000, 1, WIDE_RATE, 1, 0, True
    unit_bytes = channels * (2 if codec == L16 else 1)
    direct = channels == 1 and clock == engine_rate(clock)
    return codec, clock, clock, channels, engine_rate(clock), unit_bytes, clock * unit_bytes, direct


def format_name(form: Any) -> str:
    if form["codec"] not in (L16, L16_LITTLE):
        return next(name for name in ENCODINGS if _CODECS[name.lower()] == form["codec"])
    name = f"L16/{form['rate']}/{form['channels']}".removesuffix("/1")
    return name if form["codec"] == L16 else f"little-endian {name}"


@inlined
def measure(data: Bytes, packet: Any, form: Any) -> None:
    """Set a packet's duration and engine rate, and trim its payload to what can be decoded."""
    packet.ticks = 0.0
    packet.rate = form.engine_rate
    if form.codec == OPUS:
        if packet.length > 2:  # shorter ones only say that nothing is being sent
            _measure_opus(data, packet)
    elif form.codec >= PCMU:
        packet.length -= packet.length % form.unit_bytes  # this also removes G.729's silence frames
        packet.ticks = packet.length * TICKS_PER_SECOND / form.bytes_per_second


@inlined
def _measure_opus(data: Bytes, packet: Any) -> None:
    """Read the table of contents, RFC 6716 section 3.1."""
    configuration, code = np.int64(data[packet.start]) >> 3, data[packet.start] & 3
    if configuration < 12:
        frame_ms = max(10.0, 20.0 * (configuration & 3))
    elif configuration < 16:
        frame_ms = 10.0 * (1 + (configuration & 1))
    else:
        frame_ms = 2.5 * (1 << (configuration & 3))
    frames = 1 if code == 0 else 2 if code < 3 else data[packet.start + 1] & 63
    if frames * frame_ms <= 120:
        packet.ticks = frames * frame_ms * (TICKS_PER_SECOND // 1000)
    if configuration < 8 or 16 <= configuration < 20:  # narrow and medium band lack what wide models listen for
        packet.rate = TELEPHONE_RATE
