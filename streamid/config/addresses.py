"""Hosts and ports, as users type them."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit


def is_host(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return bool(re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", text, re.ASCII))


def listen_address(text: str, what: str) -> tuple[str, int]:
    """Read "HOST:PORT", "[::1]:PORT", ":PORT" or "PORT". Without a host it means loopback."""
    try:
        parts = urlsplit(f"//{text}" if ":" in text else f"//:{text}")
        if parts.port is not None and parts.netloc.endswith(text) and "@" not in text:
            host = parts.hostname or "127.0.0.1"
            if is_host(host):
                return host, parts.port
    except ValueError:
        pass
    raise ValueError(f"the {what} address must be HOST:PORT, [::1]:PORT or PORT, not {text!r}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_networks(allow: Iterable[str]) -> None:
    """Raises ValueError unless each is an address, or a network such as 10.0.0.0/8."""
    for text in allow:
        try:
            ipaddress.ip_network(text)
        except ValueError as error:
            raise ValueError(f"`allow`: {error}") from None


def is_allowed(host: str, allow: Sequence[str]) -> bool:
    """Whether a client at this address may connect. An empty list admits loopback alone."""
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ipaddress.ip_network(text) for text in allow) if allow else address.is_loopback


def show_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
