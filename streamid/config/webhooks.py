"""The URLs that events are posted to."""

import base64
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from streamid.config.addresses import is_host
from streamid.config.section import Section, Text

MIN_KEY_BYTES = 24  # as Standard Webhooks asks


class WebhookSettings(Section):
    url: Text
    secret: str = ""
    events: Annotated[tuple[Text, ...], Meta(min_length=1)] = ("claim", "watch", "enrolment", "end")
    tags: dict[Text, str] = {}  # noqa: RUF012 (msgspec copies it)
    retry_seconds: Annotated[float, Meta(ge=0, le=86400)] = 900.0

    @property
    def key(self) -> bytes:
        """Empty if the secret is not base64."""
        text = self.secret.removeprefix("whsec_")
        try:
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            return b""

    @property
    def origin(self) -> str:
        """For messages, since the rest of a URL may hold a password or a token."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not is_host(parts.hostname or "") or parts.port == 0:
            raise ValueError("`url` must be an address such as https://crm.example/streamid")
        if len(self.key) < MIN_KEY_BYTES:
            raise ValueError(
                f"`secret` must be at least {MIN_KEY_BYTES} bytes in base64, as from `openssl rand -base64 32`"
            )
