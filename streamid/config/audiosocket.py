"""Where Asterisk's AudioSocket is served, and to whom."""

from typing import Annotated

from msgspec import Meta

from streamid.config.addresses import check_networks, listen_address
from streamid.config.section import Section, Text


class AudioSocketSettings(Section):
    listen: Text | None = None
    allow: tuple[str, ...] = ()  # addresses or networks; empty permits only loopback
    idle_seconds: Annotated[float, Meta(ge=0.2, le=86400)] = 600.0  # a call on hold may send nothing
    max_streams: Annotated[int, Meta(ge=1, le=100_000)] = 4096

    def __post_init__(self) -> None:
        if self.listen:
            listen_address(self.listen, "AudioSocket")
        check_networks(self.allow)
