"""How decisions are made."""

from typing import Annotated, Literal

from msgspec import Meta

from streamid.config.section import Section
from streamid.errors import StreamidError
from streamid.names import clean_name

Rule = Literal["product", "vote", "combo", "fused"]
Preset = Literal["default", "paper"]
MAX_TAGS = 32
_Key = Annotated[str, Meta(min_length=1, max_length=100)]
_Value = Annotated[str, Meta(max_length=1000)]


class DecisionSettings(Section):
    rule: Rule = "fused"
    stranger_rate: Annotated[float, Meta(ge=0.0001, le=0.5)] = 0.03
    window_seconds: Annotated[float, Meta(ge=0.5, le=60)] = 5.0
    interval_seconds: Annotated[float, Meta(ge=0.05, le=5)] = 0.25
    combo_n: Annotated[int, Meta(ge=1)] | None = None  # half the speakers if unset


class StreamInfo(Section):
    """What the user or the source knows about a stream, and wants to know."""

    tags: Annotated[dict[_Key, _Value], Meta(max_length=MAX_TAGS)] = {}  # noqa: RUF012 (msgspec copies it)
    claim: _Key | None = None  # the speaker that it is said to be
    group: _Key | None = None  # only its members can be named

    def __post_init__(self) -> None:
        """What passes here can be put on any event. msgspec reports a ValueError as the setting's own."""
        try:
            for name in filter(None, (self.claim, self.group)):
                clean_name(name)
            "".join([*self.tags, *self.tags.values()]).encode()
        except StreamidError as error:
            raise ValueError(error) from None
        except UnicodeEncodeError:
            raise ValueError("a tag is not valid text") from None

    def cleaned(self) -> StreamInfo:
        """With the claim and the group spelt as stored names are."""
        return StreamInfo(self.tags, self.claim and clean_name(self.claim), self.group and clean_name(self.group))


NO_INFO = StreamInfo()


class WatchSettings(Section):
    groups: tuple[_Key, ...] = ()  # whose members raise an event when they are heard
    false_alarm_rate: Annotated[float, Meta(ge=0.0001, le=0.5)] = 0.01  # of calls, however long the list

    def __post_init__(self) -> None:
        for group in self.groups:
            StreamInfo(group=group)


NO_WATCH = WatchSettings()


class EmbeddingSettings(Section):
    model: str | None = None
    cpu_budget: Annotated[float, Meta(gt=0, le=1)] = 0.5  # share of one core, live only
