"""All that another process needs to identify files as this one would."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from streamid.batch.identifier import FileIdentifier
from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.session import check_info
from streamid.sources.files import Channels
from streamid.voices.loading import load_gallery, require_folder
from streamid.voices.profile import digest


@dataclass(frozen=True)
class Job:
    """It holds no audio, and of the settings only those that decide a result: never a password or a token."""

    gallery: Gallery
    config: Config
    channels: Channels
    turns: bool
    voices: bool

    @classmethod
    def load(cls, config: Config, channels: Channels = "mix", turns: bool = False, voices: bool = False) -> Self:
        sdp = config.rtp.sdp and str(Path(config.rtp.sdp).absolute())
        rtp = msgspec.structs.replace(config.rtp, listen=(), sdp=sdp)
        require_folder(config)
        gallery = load_gallery(config, allow_empty=turns or voices)
        check_info(config.stream, gallery, config.watch)
        deciding = Config(decision=config.decision, stream=config.stream, watch=config.watch, rtp=rtp)
        return cls(gallery, deciding, channels, turns, voices)

    @property
    def fingerprint(self) -> str:
        """Equal for jobs that give equal results."""
        from streamid.sources.sdp import payload_types

        types = sorted(payload_types(self.config.rtp).items())  # the SDP file may have been edited
        return digest(repr([self.gallery.fingerprint, self.config, types, self.channels, self.turns]))

    def identifier(self) -> FileIdentifier:
        return FileIdentifier(self.gallery, self.config, self.channels, self.turns, self.voices)
