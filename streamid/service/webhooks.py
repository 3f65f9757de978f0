"""Posts events to URLs."""

from streamid.config import Config
from streamid.service.daemon import Service


class Webhooks(Service):
    def __init__(self, config: Config) -> None:
        self._config = config
