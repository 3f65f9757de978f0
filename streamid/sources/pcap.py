"""Reads the UDP datagrams of a pcap or pcapng file, a few thousand at a time."""

import logging
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import BinaryIO

import dpkt
import numpy as np

from streamid.errors import AudioError
from streamid.rtp.datagrams import DATAGRAM, SECOND, Datagrams
from streamid.rtp.frames import CUT_SHORT, FRAGMENT, LINKS, NOTHING, PIECE, WHOLE, unwrap
from streamid.sources.capture import PCAP_KINDS, PCAPNG_MAGIC, PathLike, open_unpacked

log = logging.getLogger(__name__)

FRAMES_AT_ONCE, BYTES_AT_ONCE = 4096, 1 << 23
MAX_INTERFACES = 1 << 16
OBSOLETE_PACKET_BLOCK = 2
MAX_BLOCK_BYTES = 1 << 24  # Wireshark's own limit

Frame = tuple[int, int, bytes]  # time, link type, contents

_MISSED = {
    CUT_SHORT: "%s: skipped %d packets that were cut short; capture whole packets, as with tcpdump -s 0",
    FRAGMENT: "%s: skipped %d packets that IP had split into fragments; send shorter packets",
}


def read_datagrams(
    path: PathLike, start: int, max_pause: int, on_text: Callable[[bytes, int, Hashable], None]
) -> Iterator[Datagrams]:
    """Arrival times begin at `start` and never fall. A pause in all traffic is shortened to `max_pause`.

    `on_text` first gets what may be SIP, with its arrival time and, if it is a piece of something, its flow.
    """
    outcomes: Counter[int] = Counter()
    frames, latest, elapsed = _read_frames(path), None, start
    while chunk := _take(frames):
        times, links, contents = zip(*chunk, strict=True)
        if not (known := set(links) & LINKS.keys()) and latest is None:
            raise AudioError(f"{path}: link type {links[0]} is not Ethernet, Linux cooked, PPP, loopback or raw IP")
        data, table = np.frombuffer(bytearray().join(contents), np.uint8), np.zeros(len(chunk), DATAGRAM)
        table["length"] = lengths = np.fromiter(map(len, contents), np.int64, len(chunk))
        table["start"] = np.cumsum(lengths) - lengths
        pauses = np.diff(times, prepend=times[0] if latest is None else latest).clip(0, max_pause)
        table["arrival"] = elapsed + np.cumsum(pauses)
        latest, elapsed = times[-1], int(table["arrival"][-1])

        link_types, layers, found = np.array(links), np.full(len(chunk), NOTHING), np.empty(len(chunk), np.int64)
        for link in known:
            chosen, (layer, header_bytes) = link_types == link, LINKS[link]
            layers[chosen] = layer
            table["start"][chosen] += header_bytes
            table["length"][chosen] -= header_bytes
        unwrap(data, table, layers, found)
        outcomes.update(dict(enumerate(np.bincount(found).tolist())))
        text = (found == WHOLE) & (table["length"] > 0)
        first_bytes = data[table["start"][text]]
        text[text] = (first_bytes >= ord("A")) & (first_bytes <= ord("Z"))
        for index in np.flatnonzero(text | (found == PIECE)).tolist():
            at, length, arrival, *flow = table[index].item()
            on_text(data[at : at + length].tobytes(), arrival, None if text[index] else tuple(flow))
        yield Datagrams(data, table.take(np.flatnonzero(found == WHOLE)))
    for outcome, message in _MISSED.items():
        if outcomes[outcome]:
            log.warning(message, path, outcomes[outcome])


def _take(frames: Iterator[Frame]) -> list[Frame]:
    chunk, size = [], 0
    for frame in frames:
        chunk.append(frame)
        size += len(frame[2])
        if len(chunk) == FRAMES_AT_ONCE or size > BYTES_AT_ONCE:
            break
    return chunk


def _read_frames(path: PathLike) -> Iterator[Frame]:
    count = 0
    try:
        with open_unpacked(path) as file:
            magic = file.read(4)
            for frame in _read_pcapng(file, magic) if magic == PCAPNG_MAGIC else _read_pcap(file, magic):
                count += 1
                yield frame
    except OSError as error:
        raise AudioError(f"{path}: {error.strerror}") from None
    except dpkt.Error, struct.error, ValueError, LookupError:
        if not count:
            raise AudioError(f"{path}: the capture is damaged, or ends before its first packet") from None
        log.warning("%s: the capture is cut off or damaged after %d packets; those are used", path, count)


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= MAX_BLOCK_BYTES or len(data := file.read(size)) < size:
        raise ValueError("bad length")
    return data


def _read_pcap(file: BinaryIO, magic: bytes) -> Iterator[Frame]:
    """dpkt's own reader would believe a length of 4 GB."""
    order = ">" if magic in PCAP_KINDS else "<"
    per_second, header_bytes = PCAP_KINDS[magic if order == ">" else magic[::-1]]
    link = struct.unpack(order + "16xI", file.read(20))[0] & 0xFFFF
    header = struct.Struct(f"{order}III{header_bytes - 12}x")
    while head := file.read(header_bytes):
        seconds, fraction, length = header.unpack(head)
        yield seconds * SECOND + fraction * SECOND // per_second, link, _read_exactly(file, length)


def _read_pcapng(file: BinaryIO, magic: bytes) -> Iterator[Frame]:
    """dpkt's own reader would give every interface the first one's link type and clock."""
    order, interfaces, time = "<", list[tuple[int, int]](), 0
    head = magic + file.read(8)
    while head:
        if head[:4] == PCAPNG_MAGIC:
            order, interfaces = "<" if head[8:] == b"\x4d\x3c\x2b\x1a" else ">", []
        kind, size, first = struct.unpack(order + "III", head)
        body = _read_exactly(file, size - 12)
        if kind == dpkt.pcapng.PCAPNG_BT_IDB and len(interfaces) < MAX_INTERFACES:
            interfaces.append(_read_interface(head + body, order))
        elif kind == dpkt.pcapng.PCAPNG_BT_SPB:  # it has only a length: no time, and always the first interface
            yield time, interfaces[0][0], body[: min(first, len(body) - 4)]
        elif kind in (dpkt.pcapng.PCAPNG_BT_EPB, OBSOLETE_PACKET_BLOCK):
            high, low, length = struct.unpack_from(order + "III", body)
            interface = struct.unpack_from(order + "H", head, 8)[0] if kind == OBSOLETE_PACKET_BLOCK else first
            link, per_second = interfaces[interface]
            time = (high << 32 | low) * SECOND // per_second % (1 << 62)
            yield time, link, body[16 : 16 + length]
        head = file.read(12)


def _read_interface(block: bytes, order: str) -> tuple[int, int]:
    """Its link type, and its clock's units a second."""
    parse = dpkt.pcapng.InterfaceDescriptionBlockLE if order == "<" else dpkt.pcapng.InterfaceDescriptionBlock
    interface = parse(block)
    options = {option.code: option.data for option in interface.opts}
    resolution = options.get(dpkt.pcapng.PCAPNG_OPT_IF_TSRESOL, b"\x06")[0]
    return interface.linktype, 2 ** (resolution & 127) if resolution & 128 else 10**resolution
