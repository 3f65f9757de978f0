"""Handmade packet captures."""

import ipaddress
import struct

import dpkt
from rtp_rig import drain

from streamid.config.rtp import RtpSettings
from streamid.sources.capture import CaptureSource

IPV4 = b"\x08\0"
ETHERNET = b"\x12" * 12 + IPV4
LINKS = {
    "ethernet": (1, lambda kind: bytes(12) + kind),
    "two vlans": (1, lambda kind: bytes(12) + b"\x88\xa8\0\1\x81\0\0\2" + kind),
    "cooked": (113, lambda kind: bytes(14) + kind),
    "cooked v2": (276, lambda kind: kind + bytes(18)),
    "loopback": (0, lambda kind: b"\2\0\0\0"),
    "raw": (101, lambda kind: b""),
    "ppp": (9, lambda kind: b"\xff\3\0" + (b"\x21" if kind == IPV4 else b"\x57")),
}


def _in_ip(protocol, data):
    return IPV4 + bytes(dpkt.ip.IP(src=b"\x0a\0\0\1", dst=b"\x0a\0\0\2", p=protocol, data=data))


def _in_udp(port, data):
    return _in_ip(17, struct.pack(">HHHH", 50000, port, 8 + len(data), 0) + data)


# Each puts an IPv4 packet in a tunnel, and gives the frame from its EtherType on.
TUNNELS = {
    "pppoe": lambda ip: b"\x88\x64\x11\0\0\1" + struct.pack(">H", len(ip) + 2) + b"\0\x21" + ip,
    "mpls": lambda ip: b"\x88\x47\0\1\0\x40\0\2\1\x40" + ip,
    "pseudowire": lambda ip: b"\x88\x47\0\2\1\x40" + bytes(4) + ETHERNET + ip,
    "ip in ip": lambda ip: _in_ip(4, ip),
    "gre": lambda ip: _in_ip(47, b"\0\0" + IPV4 + ip),
    "gre with every option": lambda ip: _in_ip(47, b"\xb0\0\x65\x58" + bytes(12) + ETHERNET + ip),
    "erspan 1": lambda ip: _in_ip(47, b"\0\0\x88\xbe" + ETHERNET + ip),
    "erspan 2": lambda ip: _in_ip(47, b"\x10\0\x88\xbe" + bytes(4) + b"\x10" + bytes(7) + ETHERNET + ip),
    "erspan 3": lambda ip: _in_ip(
        47, b"\x10\0\x22\xeb" + bytes(4) + b"\x20" + bytes(10) + b"\1" + bytes(8) + ETHERNET + ip
    ),
    "vxlan": lambda ip: _in_udp(4789, b"\x08" + bytes(7) + ETHERNET + ip),
    "linux vxlan": lambda ip: _in_udp(8472, b"\x08" + bytes(7) + ETHERNET + ip),
    "geneve": lambda ip: _in_udp(6081, b"\1\0\x65\x58" + bytes(8) + ETHERNET + ip),
    "gtp": lambda ip: _in_udp(2152, struct.pack(">BBH", 0x34, 255, len(ip) + 8) + bytes(7) + b"\x85\1\0\1\0" + ip),
}


def write(path, sent, link="ethernet", writer=dpkt.pcap.Writer, snap=None, tunnel=None, **ip_fields):
    link_type, link_header = LINKS[link]
    with path.open("wb") as file:
        capture = writer(file, snaplen=65535, linktype=link_type)
        for packet in sorted(sent, key=lambda packet: packet[:2]):
            udp = dpkt.udp.UDP(sport=packet.port, dport=packet.to_port, ulen=8 + len(packet.data), data=packet.data)
            host = ipaddress.ip_address(packet.host).packed
            to_host = ipaddress.ip_address(packet.to_host or packet.host).packed
            if len(host) == 4:
                kind, ip = IPV4, dpkt.ip.IP(src=host, dst=to_host, p=17, data=udp, **ip_fields)
            else:
                kind, ip = b"\x86\xdd", dpkt.ip6.IP6(src=host, dst=to_host, nxt=17, plen=len(udp), data=udp)
            frame = link_header(kind) + bytes(ip) if not tunnel else bytes(12) + TUNNELS[tunnel](bytes(ip))
            frame += bytes(4)  # Ethernet may keep padding or a checksum
            capture.writepkt(frame[:snap], 1.7e9 + packet.seconds)
    return path


def read(path):
    return drain(CaptureSource(path, RtpSettings()))
