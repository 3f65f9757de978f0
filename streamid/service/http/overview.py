"""What the web page polls: one screenful of streams, so that thousands of calls cost it no more than a few."""

from typing import Annotated

import msgspec

from streamid.events import Decision, End, Start, Watch
from streamid.service.daemon import Daemon
from streamid.service.http.metrics import History, StreamTable
from streamid.service.http.routes import Route
from streamid.service.recent import RecentTurns


class OverviewQuery(msgspec.Struct, forbid_unknown_fields=True):
    search: Annotated[str, msgspec.Meta(description="Part of a stream's name, speaker, claim or tags")] = ""
    first: Annotated[str, msgspec.Meta(description="A stream to put before the others")] = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, msgspec.Meta(ge=0, le=100)] = 12


class Span(msgspec.Struct):
    """A turn. The last may still be under way."""

    start: float
    end: float
    label: str
    speaker: str | None


class StreamView(msgspec.Struct):
    latest: Start | Decision | End
    turns: list[Span]
    watched: list[Watch]


class Overview(msgspec.Struct):
    """Streams with someone on a watch list come first, and a few that have ended come last.

    The two revisions change when the voices do, and the recent turns.
    """

    streams: list[StreamView]
    open: int
    matching: int
    voices: int
    voices_revision: int
    keeping_audio: bool
    recent_revision: int
    problem: str | None


class Overviews:
    def __init__(self, daemon: Daemon, table: StreamTable, recent: RecentTurns) -> None:
        self._reloader, self._table, self._recent = daemon.reloader, table, recent

    def routes(self) -> list[Route]:
        return [Route("GET", "/overview", self._get, "Some of the streams, each with its latest turns")]

    async def _get(self, query: OverviewQuery) -> Overview:
        table, reloader = self._table, self._reloader
        latest = table.latest.copy()  # the engine's thread goes on changing it
        open_streams, ended = len(latest), {end.stream: (end, history) for end, history in table.ended.copy()}
        urgent = {name: latest.pop(name) for name in (query.first, *table.watched.copy()) if name in latest}
        events = [*urgent.values(), *latest.values(), *(end for end, _ in reversed(ended.values()))]
        if search := query.search.strip().casefold():
            events = [event for event in events if search in _text(event).casefold()]
        shown = [
            _view(event, ended[event.stream][1] if type(event) is End else table.history(event.stream))
            for event in events[query.offset : query.offset + query.limit]
        ]
        return Overview(
            shown,
            open_streams,
            len(events),
            len(reloader.gallery),
            int(reloader.counters()["reloads"]),
            self._recent.keeping,
            self._recent.revision,
            reloader.problem,
        )


def _text(event: Start | Decision) -> str:
    words = [event.stream, *(event.tags or {}).values()]
    if isinstance(event, Decision):
        words += [event.label or "", event.claim.speaker if event.claim else ""]
    return "\n".join(words)


def _view(event: Start | Decision, history: History) -> StreamView:
    spans = [Span(turn.start, turn.end, turn.label, turn.speaker) for turn in history.turns]
    if isinstance(event, Decision) and event.label and history.talking_since is not None:
        spans.append(Span(history.talking_since, event.time, event.label, event.speaker))
    return StreamView(event, spans, history.watched)
