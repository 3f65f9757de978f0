"""Hosts and ports, as users type them."""

import ipaddress
import re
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
