"""The URLs that events are posted to."""

from streamid.config.section import Section, Text


class WebhookSettings(Section):
    url: Text
