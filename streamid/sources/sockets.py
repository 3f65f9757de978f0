"""Opens the UDP sockets that RTP arrives on."""

import contextlib
import ctypes
import errno
import logging
import socket
import struct
import sys
from collections.abc import Sequence

from streamid.config.rtp import parse_address
from streamid.errors import StreamidError
from streamid.sources.descriptors import allow_open_files

log = logging.getLogger(__name__)

BUFFER_BYTES = 16 << 20  # Linux doubles it, which holds a third of a second of 2,000 calls
SO_RCVBUFFORCE, SO_ATTACH_REUSEPORT_CBPF, SO_MEMINFO = 33, 51, 55  # Linux only, and not named by Python
MEMINFO = struct.Struct("9I")  # the last is the count of drops


def bind_all(addresses: Sequence[str], worker: int, workers: int) -> list[socket.socket]:
    """Every port that is named, and for RTCP the odd port after an even last one, if that is free."""
    try:
        ranges = [parse_address(address) for address in addresses]
    except ValueError as error:
        raise StreamidError(str(error)) from None
    named = dict.fromkeys((host, port) for host, ports in ranges for port in ports)
    spare = dict.fromkeys((host, ports.stop) for host, ports in ranges if ports.stop % 2)
    allow_open_files("RTP", len(named) + len(spare))
    ipv4_ports = {port for host, port in named | spare if ":" not in host}  # on the rest, [::] takes IPv4 too
    sockets = []
    with contextlib.ExitStack() as undo:
        for host, port in named | spare:
            alone = port not in ipv4_ports
            try:
                if workers > 1 and worker == 0:  # sharing the port would hide that another program has it
                    _bind(host, port, 1, dual_stack=alone).close()
                sockets.append(undo.enter_context(_bind(host, port, workers, dual_stack=alone)))
            except (OSError, UnicodeError) as error:
                reason = getattr(error, "strerror", None) or "not a host name"
                if (host, port) in named:
                    raise StreamidError(f"cannot listen for RTP on {host} port {port}: {reason}") from None
                if worker == 0:
                    log.warning("Not listening for RTCP on port %d (%s), so calls may end only when idle", port, reason)
        undo.pop_all()
    return sockets


def kernel_drops(sock: socket.socket) -> int:
    """Datagrams that found the socket's buffer full. Only Linux tells."""
    with contextlib.suppress(OSError, struct.error):
        if sys.platform == "linux":
            return MEMINFO.unpack(sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, MEMINFO.size))[-1]
    return 0


def _bind(host: str, port: int, workers: int, dual_stack: bool) -> socket.socket:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    family, _, _, _, address = min(found, key=lambda entry: entry[0])  # `localhost` means IPv4 to most senders
    sock = socket.socket(family, socket.SOCK_DGRAM)
    try:
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, not dual_stack)
        if workers > 1:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
        _enlarge_buffer(sock)
        sock.setblocking(False)
        sock.bind(address)
        if workers > 1:
            _steer_by_ssrc(sock, workers)
    except OSError:
        sock.close()
        raise
    return sock


def _enlarge_buffer(sock: socket.socket) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(PermissionError):
            return sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES)
    for halvings in range(8):  # Linux gives what it can, but macOS refuses a size above its limit
        with contextlib.suppress(OSError):
            return sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES >> halvings)


def _steer_by_ssrc(sock: socket.socket, workers: int) -> None:
    """Left to itself, Linux gives one worker all the calls from one port, and may give a call's BYE to another."""
    if sys.platform != "linux":
        raise OSError(errno.ENOTSUP, "sharing a port between workers needs Linux")
    program = [  # classic BPF: operation, jump if true, jump if false, constant
        (0x30, 0, 0, 1),  # load the second byte
        (0x54, 0, 0, 0xE0),
        (0x15, 0, 2, 0xC0),  # 192 to 223 is RTCP
        (0x20, 0, 0, 4),  # load its SSRC
        (0x05, 0, 0, 1),
        (0x20, 0, 0, 8),  # or RTP's
        (0x24, 0, 0, 0x9E3779B1),  # multiply and shift, since some senders number SSRCs in even steps
        (0x74, 0, 0, 16),
        (0x94, 0, 0, workers),  # modulo
        (0x16, 0, 0, 0),  # return it as the socket's index
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    sock.setsockopt(
        socket.SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, struct.pack("HP", len(program), ctypes.addressof(code))
    )
