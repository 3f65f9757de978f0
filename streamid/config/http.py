"""Where HTTP is served, and to whom."""

import re
from typing import Annotated

from msgspec import Meta

from streamid.config.addresses import is_host, listen_address, show_address
from streamid.config.section import Section, Text


class HttpSettings(Section):
    listen: Text | None = None
    token: str | None = None
    hosts: tuple[Text, ...] = ()
    origins: tuple[Text, ...] = ()
    max_clients: Annotated[int, Meta(ge=1, le=100_000)] = 500
    cert_file: Text | None = None
    key_file: Text | None = None  # unless the key is in `cert_file`

    def url(self, port: int | None = None) -> str:
        """`port` is the one that was picked, if the settings left that open."""
        host, own_port = listen_address(self.listen or "", "HTTP")
        return f"{'https' if self.cert_file else 'http'}://{show_address(host, port or own_port)}"

    def __post_init__(self) -> None:
        if self.listen:
            listen_address(self.listen, "HTTP")
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise ValueError("`token` must be printable ASCII without spaces")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        for host in self.hosts:
            if not is_host(host):
                raise ValueError(f"`hosts` takes names without a scheme or port, such as pbx.example, not {host!r}")
        for origin in self.origins:
            if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", origin):
                raise ValueError(f"`origins` takes values such as https://app.example:8443, not {origin!r}")


def local_url(address: str) -> str:
    """A browser cannot go to every address at once, and gives the microphone to localhost."""
    return re.sub(r"//(0\.0\.0\.0|\[::\]):", "//localhost:", address)
