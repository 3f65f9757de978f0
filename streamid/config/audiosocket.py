"""Where Asterisk's AudioSocket is served, and to whom."""

from streamid.config.section import Section, Text


class AudioSocketSettings(Section):
    listen: Text | None = None
