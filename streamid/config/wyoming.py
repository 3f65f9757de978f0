"""The Wyoming speech-to-text proxy."""

from streamid.config.section import Section, Text


class WyomingSettings(Section):
    listen: Text | None = None
    asr: Text | None = None
