"""Boils any number of streams down to one value: who is speaking now."""

from collections.abc import Sequence
from typing import NamedTuple

from streamid.events import Decision, End, Event, Start, Turn
from streamid.names import shown

# Home Assistant shows "unknown" for a sensor with no data, so speech from nobody enrolled needs another word.
STRANGER, UNDECIDED, SILENCE = "stranger", "undecided", "silence"
_WORDS = {"unknown": STRANGER, "undecided": UNDECIDED, "silence": SILENCE}
_RANKS = {"silence": 0, "undecided": 1, "unknown": 2, "speaker": 3}


def sensor_value(verdict: Decision | Turn) -> str:
    return shown(verdict.speaker) if verdict.speaker else _WORDS[verdict.state]


class _Heard(NamedTuple):
    decision: Decision
    at: float


class Sensor:
    def __init__(self) -> None:
        self._heard: dict[str, _Heard] = {}
        self._shown = ""  # the stream that the value comes from

    def update(self, events: Sequence[Event], now: float) -> list[Event]:
        """Take events in, and return those that are news: all but decisions that repeat their stream's last."""
        news: list[Event] = []
        for event in events:
            if type(event) is Decision:
                before = self._heard.get(event.stream)
                self._heard[event.stream] = _Heard(event, now)
                if before and _gist(before.decision) == _gist(event):
                    continue
            elif isinstance(event, Start | End):
                self._heard.pop(event.stream, None)
            news.append(event)
        return news

    def value(self, since: float) -> str:
        """A name beats a stranger, and so on down to silence. Among equals, the stream already shown keeps its place.

        Streams last heard before `since` are forgotten: one that just stops sending makes no event to say so.
        """
        self._heard = {stream: heard for stream, heard in self._heard.items() if heard.at >= since}
        if not self._heard:
            return SILENCE
        best = max(
            (heard.decision for heard in self._heard.values()),
            key=lambda decision: (_RANKS[decision.state], decision.stream == self._shown),
        )
        self._shown = best.stream
        return sensor_value(best)


def _gist(decision: Decision) -> object:
    return decision.state, decision.label, decision.claim
