"""The Wyoming speech-to-text proxy."""

from typing import Annotated, Literal

from msgspec import Meta

from streamid.config.addresses import check_networks, listen_address
from streamid.config.section import Section, Text

Drop = Literal["none", "strangers", "unnamed"]


def recogniser_address(text: str) -> tuple[str, int]:
    try:
        return listen_address(text.removeprefix("tcp://").removesuffix("/"), "recogniser's")
    except ValueError:
        raise ValueError(f"the recogniser's address must be tcp://HOST:PORT, not {text!r}") from None


class WyomingSettings(Section):
    listen: Text | None = None
    asr: Text | None = None
    allow: tuple[Text, ...] = ()
    drop: Drop = "none"
    wait_seconds: Annotated[float, Meta(ge=0.02, le=30)] = 0.05  # the most that a transcript is held back

    def __post_init__(self) -> None:
        check_networks(self.allow)
        if self.listen:
            listen_address(self.listen, "Wyoming")
        if self.asr:
            recogniser_address(self.asr)
