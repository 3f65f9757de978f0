"""The events that come only when something changes: a claim's answer, and someone on a watch list being heard."""

from collections import defaultdict

from streamid.config.engine import WatchSettings
from streamid.engine.gallery import Entry
from streamid.events import Claim, ClaimChange, Decision, Turn, Watch
from streamid.names import clean_name


class Notices:
    """Remembers what each open stream has been told."""

    def __init__(self) -> None:
        self._claims: dict[str, Claim] = {}
        self._watched: dict[str, set[str]] = defaultdict(set)

    def forget(self, stream: str) -> None:
        self._claims.pop(stream, None)
        self._watched.pop(stream, None)

    def claim(self, stream: str, time: float, claim: Claim | None, tags: dict[str, str] | None) -> list[ClaimChange]:
        if not claim:
            self._claims.pop(stream, None)
        if not claim or self._claims.get(stream) == claim:
            return []
        self._claims[stream] = claim
        return [ClaimChange(stream, time, claim, tags=tags)]

    def watch(self, cause: Decision | Turn, heard: Entry, score: float, watch: WatchSettings) -> list[Watch]:
        if heard.id in self._watched[cause.stream]:
            return []
        self._watched[cause.stream].add(heard.id)
        group = next(group for group in map(clean_name, watch.groups) if group in heard.groups)
        return [Watch(cause.stream, cause.time, heard.name, group, round(score, 2), tags=cause.tags, claim=cause.claim)]
