"""Settings: defaults, then the config file, then flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import msgspec.inspect
import platformdirs

from streamid.config.audiosocket import AudioSocketSettings
from streamid.config.document import read_document
from streamid.config.engine import DecisionSettings, EmbeddingSettings, StreamInfo, WatchSettings
from streamid.config.http import HttpSettings
from streamid.config.microphone import MicrophoneSettings
from streamid.config.mqtt import MqttSettings
from streamid.config.rtp import ReplaySettings, RtpSettings
from streamid.config.section import Section
from streamid.config.values import typed
from streamid.config.webhooks import WebhookSettings
from streamid.config.wyoming import WyomingSettings
from streamid.errors import StreamidError, decoding_problem

_SOURCE_ROOT = Path(__file__).resolve().parents[2]
_IN_CHECKOUT = (_SOURCE_ROOT / "pyproject.toml").exists() and (_SOURCE_ROOT / "config.yaml").exists()


class Config(Section):
    models: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    decision: DecisionSettings = DecisionSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    stream: StreamInfo = msgspec.field(default_factory=StreamInfo)  # of every stream, unless its source says otherwise
    watch: WatchSettings = WatchSettings()
    microphone: MicrophoneSettings = MicrophoneSettings()
    rtp: RtpSettings = RtpSettings()
    replay: ReplaySettings = ReplaySettings()
    http: HttpSettings = HttpSettings()
    mqtt: MqttSettings = MqttSettings()
    wyoming: WyomingSettings = WyomingSettings()
    audiosocket: AudioSocketSettings = AudioSocketSettings()
    webhooks: tuple[WebhookSettings, ...] = ()

    def with_models(self, folder: str | os.PathLike[str]) -> Config:
        return msgspec.structs.replace(self, models=os.fspath(folder))

    @property
    def models_folder(self) -> Path:
        if self.models:
            return Path(os.path.expanduser(self.models))  # noqa: PTH111 (pathlib raises on an unknown user)
        return (_SOURCE_ROOT if _IN_CHECKOUT else platformdirs.user_data_path("streamid")) / "models"


def default_config_file() -> Path:
    return (_SOURCE_ROOT if _IN_CHECKOUT else platformdirs.user_config_path("streamid")) / "config.yaml"


def load_config(file: str | os.PathLike[str] | None = None, flags: Mapping[str, Any] | None = None) -> Config:
    """`flags` maps dotted keys, such as "replay.loss", to values. None means that the flag was not given."""
    path = Path(file) if file else default_config_file()
    document = read_document(path) if file or path.exists() else {}
    try:
        document = typed(document, msgspec.inspect.type_info(Config)) if document else {}
    except ValueError as error:
        raise StreamidError(f"{path}: {error}") from None
    _convert(document, str(path))
    for key, value in (flags or {}).items():
        if value is not None:
            section, _, name = key.rpartition(".")
            (document.setdefault(section, {}) if section else document)[name] = value
    return _convert(document, "command line")


def stream_info(defaults: StreamInfo, origin: str, **given: Any) -> StreamInfo:
    """Checked as the settings are. Tags are added to the defaults', and a claim or a group of None keeps theirs."""
    given = {key: value for key, value in given.items() if value is not None}
    given["tags"] = defaults.tags | dict(given.get("tags", {}))
    return _convert({"stream": msgspec.structs.asdict(defaults) | given}, origin).stream


def _convert(document: dict[str, Any], origin: str) -> Config:
    try:
        return msgspec.convert(document, Config, strict=False)
    except msgspec.ValidationError as error:
        raise StreamidError(f"{origin}: {decoding_problem(error)}") from None
