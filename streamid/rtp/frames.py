"""Finds the datagram or segment in a captured frame, inside any tunnels. Every read is checked against its end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamid.jit import inlined, kernel
from streamid.rtp.datagrams import IPV4_PREFIX, Bytes, Table, fold_address, read16, read32, read64

# A layer goes by its EtherType. What IP carries goes by its protocol number, which is below any of those.
NOTHING, ANY_IP, COOKED, COOKED_2, REST_OF_UDP = -1, -2, -3, -4, -5
IP_IN_IP, TCP, UDP, IPV6_IN_IP, GRE, MPLS_IN_IP = 4, 6, 17, 41, 47, 137
IPV4, IPV6, ETHERNET, PPP, PPPOE, MPLS, MPLS_MULTICAST = 0x0800, 0x86DD, 0x6558, 0x880B, 0x8864, 0x8847, 0x8848
VLANS, ERSPAN, ERSPAN_3 = (0x8100, 0x88A8, 0x9100), 0x88BE, 0x22EB
VXLAN_PORTS, GENEVE_PORT, GTP_PORT = (4789, 8472), 6081, 2152  # Linux still defaults to the second for VXLAN

# By link type: the first layer, and the bytes before it.
LINKS = {
    1: (ETHERNET, 0),
    113: (COOKED, 0),
    276: (COOKED_2, 0),
    51: (PPPOE, 0),
    **dict.fromkeys((9, 50), (PPP, 0)),
    **dict.fromkeys((0, 108), (ANY_IP, 4)),  # BSD loopback
    **dict.fromkeys((12, 14, 101, 228, 229), (ANY_IP, 0)),
}
MAX_LAYERS = 32
# A piece may be part of a SIP message: a TCP segment, or a fragment, whose `ports` is its datagram's identification.
OTHER, WHOLE, CUT_SHORT, FRAGMENT, PIECE = range(5)


@kernel
def unwrap(data: Bytes, table: Table, layers: NDArray, outcomes: NDArray) -> None:
    """Narrow each record of `table` from its first layer to the innermost datagram, and say what was found."""
    for i in range(len(table)):
        record = table[i]
        layer, at, end = layers[i], record.start, record.start + record.length
        outcomes[i], fragmented = OTHER, False
        for _ in range(MAX_LAYERS):
            if layer == REST_OF_UDP:
                outcomes[i] = _read_piece(at, end, record)
            if layer in (NOTHING, REST_OF_UDP) or at + 8 > end:  # whatever it is, a header as long as UDP's must follow
                break
            if layer in (ANY_IP, IPV4, IPV6, IP_IN_IP, IPV6_IN_IP):
                layer, at, split = _read_ip(data, at, end, record)
                fragmented |= split
            elif layer == UDP:
                layer, inner = _read_udp_tunnel(data, at, end)
                if layer == NOTHING:
                    outcomes[i] = _read_udp(data, at, end, record, fragmented)
                at = inner
            elif layer == TCP:
                if at + 20 <= end:
                    record.ports = read32(data, at)
                    outcomes[i] = _read_piece(at + 4 * int(np.int64(data[at + 12] >> 4)), end, record)
                break
            elif layer == GRE:
                layer, at = _read_gre(data, at, end)
            else:
                layer, at = _read_link(data, layer, at, end)


@inlined
def _read_link(data: Bytes, layer: int, at: int, end: int) -> tuple[int, int]:
    """The next layer, and where it starts."""
    if layer == ETHERNET and at + 14 <= end:
        return _ether_type(data, at + 12), at + 14
    if layer == COOKED and at + 16 <= end:
        return _ether_type(data, at + 14), at + 16
    if layer == COOKED_2:
        return _ether_type(data, at), at + 20
    if layer in VLANS:
        return _ether_type(data, at + 2), at + 4
    if layer == PPPOE:
        return PPP, at + 6
    if layer == PPP:  # RFC 1661: the address may be left out, and the protocol cut to its odd byte
        at += 2 if read16(data, at) == 0xFF03 else 0
        at += 1 if data[at] == 0 else 0
        return ANY_IP if data[at] in (0x21, 0x57) else NOTHING, at + 1
    if layer in (MPLS, MPLS_MULTICAST, MPLS_IN_IP):
        if not data[at + 2] & 1:
            return MPLS, at + 4
        # The last label does not say what follows. A pseudowire's control word starts with 0, RFC 4385.
        version = data[at + 4] >> 4
        return (ANY_IP, at + 4) if version in (4, 6) else (ETHERNET, at + (4 if version else 8))
    return NOTHING, at


@inlined
def _ether_type(data: Bytes, at: int) -> int:
    return read16(data, at) if read16(data, at) >= 0x0600 else NOTHING  # less is a length


@inlined
def _read_ip(data: Bytes, at: int, end: int, record: Any) -> tuple[int, int, bool]:
    """The protocol, where it starts, and whether more fragments follow. Later fragments have no headers to read.

    Until the next layer is read, the record's start and length are those of the IP packet.
    """
    if at + 20 <= end and data[at] >> 4 == 4:
        record.address_high, record.address_low = 0, IPV4_PREFIX | read32(data, at + 12)
        record.destination = fold_address(0, IPV4_PREFIX | read32(data, at + 16))
        # A network card that cuts the segments itself may be given a length of 0.
        record.start, record.length, record.ports = at, read16(data, at + 2) or end - at, read16(data, at + 4)
        fragment, protocol = read16(data, at + 6), int(np.int64(data[at + 9]))
        if fragment & 0x1FFF:
            protocol = REST_OF_UDP if protocol == UDP else NOTHING
        return protocol, at + 4 * int(np.int64(data[at] & 15)), fragment & 0x2000 != 0
    if at + 40 <= end and data[at] >> 4 == 6:
        record.address_high, record.address_low = read64(data, at + 8), read64(data, at + 16)
        record.destination = fold_address(read64(data, at + 24), read64(data, at + 32))
        record.start, record.length = at, 40 + read16(data, at + 4)
        following, fragment = int(np.int64(data[at + 6])), 0
        at += 40
        while following in (0, 43, 44, 60) and at + 8 <= end:  # hop-by-hop, routing, fragment and destination
            if following == 44:
                fragment, record.ports = read16(data, at + 2), read32(data, at + 4)
            following = int(np.int64(data[at]))
            at += 8 + 8 * int(np.int64(data[at + 1]))
        if fragment >> 3:
            following = REST_OF_UDP if following == UDP else NOTHING
        return following, at, fragment & 1 != 0
    return NOTHING, at, False


@inlined
def _read_gre(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """RFC 2890. A checksum, a key, a sequence number and PPTP's acknowledgement take four bytes each."""
    flags, layer = read16(data, at), _ether_type(data, at + 2)
    at += 4 + 4 * ((flags >> 15) + (flags >> 13 & 1) + (flags >> 12 & 1) + (flags >> 7 & 1))
    if layer == ERSPAN:  # a switch's mirror port; only the second type is numbered, and has a header
        return ETHERNET, at + 8 * (flags >> 12 & 1)
    if layer == ERSPAN_3 and at + 12 <= end:
        return ETHERNET, at + 12 + 8 * (read16(data, at + 10) & 1)
    return layer, at


@inlined
def _read_udp_tunnel(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """RTP may use a tunnel's port too, but starts with another byte."""
    port, at = read16(data, at + 2), at + 8
    if at + 12 > end:
        return NOTHING, at
    flags = int(np.int64(data[at]))
    if port in VXLAN_PORTS and flags & 0x7F == 0x08:
        return ETHERNET, at + 8
    if port == GENEVE_PORT and flags >> 6 == 0:
        return _ether_type(data, at + 2), at + 8 + 4 * flags
    if port == GTP_PORT and flags >> 4 == 3 and data[at + 1] == 0xFF:
        at += 12 if flags & 7 else 8
        while flags & 4 and at < end and data[at - 1] and data[at]:  # each extension ends in the next one's type
            at += 4 * int(np.int64(data[at]))
        return ANY_IP, at
    return NOTHING, at


@inlined
def _read_udp(data: Bytes, at: int, end: int, record: Any, fragmented: bool) -> int:
    if read16(data, at + 4) < 8:
        return OTHER
    if fragmented and at + 8 < end and data[at + 8] >> 6 != 2:
        return _read_piece(at + 8, end, record)
    record.ports, record.start, record.length = read32(data, at), at + 8, read16(data, at + 4) - 8
    if record.start + record.length <= end:
        return WHOLE
    if record.start < end and data[record.start] >> 6 != 2:  # not RTP, so nothing is missed
        return OTHER
    return FRAGMENT if fragmented else CUT_SHORT


@inlined
def _read_piece(at: int, end: int, record: Any) -> int:
    """The IP packet's length leaves out what Ethernet adds."""
    record.start, record.length = at, min(end, record.start + record.length) - at
    return PIECE if record.length > 0 else OTHER
