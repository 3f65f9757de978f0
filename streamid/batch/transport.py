"""Which clusters may be given the voices: those that are wholly under TLS, or wholly on loopback."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from streamid.config.addresses import is_loopback, show_address
from streamid.errors import StreamidError


def scheduler_address(text: str, tls: bool) -> str:
    """In full, if it may be connected to. `tls` chooses the scheme where the text has none."""
    address = text if "://" in text else f"{'tls' if tls else 'tcp'}://{text}"
    try:
        parts = urlsplit(address)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        host, port = "", None
    if not host or not port or parts.scheme not in ("tcp", "tls"):
        raise StreamidError(f"{text!r} is not a scheduler's address, such as tls://HOST:8786 or 127.0.0.1:8786")
    if tls and parts.scheme != "tls":
        raise StreamidError(f"TLS files were given, but {text} is not a tls:// address")
    address = f"{parts.scheme}://{show_address(host, port)}"  # Dask gets only what was judged
    require_private([address])
    return address


def require_private(addresses: Sequence[str]) -> None:
    plain = [address for address in addresses if not address.startswith("tls://")]
    # No name is looked up: it could resolve to something else when Dask connects.
    remote = [address for address in addresses if not is_loopback(urlsplit(address).hostname or "")]
    if plain and remote:
        exposed = next((address for address in plain if address in remote), None)
        cause = f"{exposed} is neither" if exposed else f"{plain[0]} has no TLS, and {remote[0]} is not on loopback"
        raise StreamidError(
            f"voices are only sent to a cluster that is all under TLS or all on loopback; {cause}. "
            "Use tls:// with --tls-ca, --tls-cert and --tls-key, or start Dask with --host 127.0.0.1"
        )
