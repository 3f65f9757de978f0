"""The MQTT broker that events go to."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from streamid.config.addresses import is_host
from streamid.config.section import Section, Text


class MqttSettings(Section):
    host: Text | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None  # 1883, or 8883 with TLS
    username: str | None = None
    password: str | None = None
    tls: bool | None = None  # on if any of the files below is named
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None
    name: Text | None = None  # this machine's host name if unset
    topic_prefix: Text = "streamid"
    discovery_prefix: Text = "homeassistant"
    events: Literal["all", "changes", "none"] = "all"

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    def __post_init__(self) -> None:
        if self.host and not is_host(self.host):
            raise ValueError("`host` takes only a name or an address; `port` and `tls` have keys of their own")
        if self.password and not self.username:
            raise ValueError("`password` needs `username`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.tls is False and self.encrypted:
            raise ValueError("`ca_file` and `cert_file` need TLS, but `tls` is false")
        for key in ("topic_prefix", "discovery_prefix"):
            if re.search(r"[+#\x00-\x1f\x7f-\x9f]|^\$|/$", getattr(self, key)):
                raise ValueError(f"`{key}` may not hold +, # or control characters, start with $ or end with /")
