"""Picks events by kind and by tag, for subscribers and webhooks."""

import typing
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from streamid.errors import StreamidError
from streamid.events import Event

KINDS: dict[str, type] = {kind.__struct_config__.tag: kind for kind in typing.get_args(Event)}


class EventFilter(NamedTuple):
    """An event passes if it is of any of the kinds, and has all of the tags."""

    kinds: frozenset[type]
    tags: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, kinds: Iterable[str] = (), tags: Mapping[str, str] | None = None) -> Self:
        """No kinds means all."""
        try:
            chosen = [KINDS[kind] for kind in kinds] or KINDS.values()
        except KeyError as error:
            raise StreamidError(f"no event is of the kind {error}; the kinds are {', '.join(KINDS)}") from None
        return cls(frozenset(chosen), tuple(sorted((tags or {}).items())))


EVERYTHING = EventFilter.of()


class EventIndex:
    """One step's events. They are gone through once for each tag's key, however many filters ask for one call each."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._events = events
        self._by_tag: dict[str, dict[str | None, list[Event]]] = {}

    def select(self, wanted: EventFilter) -> list[Event]:
        fewest = min((self._tagged(key, value) for key, value in wanted.tags), key=len, default=self._events)
        events = [event for event in fewest if type(event) in wanted.kinds]
        if len(wanted.tags) < 2:
            return events
        return [event for event in events if event.tags and event.tags.items() >= set(wanted.tags)]

    def _tagged(self, key: str, value: str) -> Sequence[Event]:
        if key not in self._by_tag:
            by_value = self._by_tag.setdefault(key, defaultdict(list))
            for event in self._events:
                if event.tags:
                    by_value[event.tags.get(key)].append(event)
        return self._by_tag[key].get(value, ())
