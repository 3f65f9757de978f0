"""What the dashboard knows: each stream's history, kept from events, and the snapshots that are drawn."""

import copy
import itertools
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from streamid.audio import PacketCounts
from streamid.config.engine import Rule
from streamid.events import Claim, ClaimChange, Decision, End, Enrolment, Event, Failure, Start, State, Watch
from streamid.sources import Source, SourceStats

if TYPE_CHECKING:
    from streamid.session import Session, Standings

HISTORY_SECONDS = 120.0
MAX_ENDED = 200
MAX_RANKS = 8
VOICED = ("speaker", "unknown")  # the states whose voices get a lane


class Verdict(NamedTuple):
    state: State
    text: str  # the speaker, the label of a voice that has no name, or else the state

    @classmethod
    def of(cls, decision: Decision | None) -> Verdict:
        if decision is None:
            return cls("silence", "silence")
        if isinstance(decision, End) and not decision.speaker and len(decision.heard) > 1:
            return cls(decision.state, f"{len(decision.heard)} people")
        return cls(decision.state, decision.label if decision.label and decision.state in VOICED else decision.state)


class Stretch(NamedTuple):
    """A verdict that lasts until the next stretch starts."""

    start: float
    verdict: Verdict


class Reading(NamedTuple):
    time: float
    level_db: float
    lost: int  # packets, since the stream began


@dataclass(slots=True)
class Track:
    """One stream. Its containers are replaced and never changed, so a snapshot can share them with another thread."""

    name: str
    latest: Decision | None = None
    stretches: tuple[Stretch, ...] = (Stretch(0.0, Verdict.of(None)),)
    spoken: dict[Verdict, float] = field(default_factory=dict)  # seconds in finished stretches
    readings: tuple[Reading, ...] = ()
    standings: Standings | None = None
    packets: PacketCounts | None = None
    claim: Claim | None = None
    watched: tuple[Watch, ...] = ()
    enrolment: Enrolment | None = None
    problem: str | None = None

    @property
    def time(self) -> float:
        return self.latest.time if self.latest else 0.0

    @property
    def ended(self) -> bool:
        return isinstance(self.latest, End)

    def seconds_spoken(self) -> dict[Verdict, float]:
        """By voice, in the order first heard, with the stretch in progress."""
        start, verdict = self.stretches[-1]
        if verdict.state not in VOICED:
            return self.spoken
        return self.spoken | {verdict: self.spoken.get(verdict, 0.0) + self.time - start}

    def begin_stretch(self, decision: Decision) -> None:
        self.spoken = self.seconds_spoken()
        stale = len(self.stretches) > 1 and self.stretches[1].start < self.time - HISTORY_SECONDS
        self.stretches = (*self.stretches[stale:], Stretch(self.time, Verdict.of(decision)))


@dataclass(frozen=True)
class Snapshot:
    tracks: list[Track]  # those that may be on the screen
    several: bool  # drawn as a table
    open_count: int
    ended_count: int
    watched_count: int  # streams, open or ended, in which someone on a watch list was heard
    states: Counter[State]  # of the open streams
    speakers: Sequence[str]  # enrolled
    rule: Rule  # the one that decides
    stats: SourceStats


class Board:
    """Belongs to the engine's thread, as do the session and the source that it asks."""

    def __init__(self, session: Session, source: Source) -> None:
        self._session = session
        self._source = source
        self._open: dict[str, Track] = {}
        self._ended: deque[Track] = deque(maxlen=MAX_ENDED)
        self._watched: dict[str, Track] = {}  # of the open ones
        self._ended_count = self._watched_count = 0
        self._states: Counter[State] = Counter()

    def record(self, events: Sequence[Event]) -> None:
        """Runs for every decision of every stream, so the usual case does almost nothing."""
        tracks = self._open
        for event in events:
            if type(event) is Decision:
                track = tracks.get(event.stream) or self._start(event.stream)
                state, text = track.stretches[-1].verdict
                if event.state != state or (event.label != text and state in VOICED):
                    self._states[state] -= 1
                    self._states[event.state] += 1
                    track.begin_stretch(event)
                track.latest, track.claim = event, event.claim
            elif isinstance(event, Start):
                self._start(event.stream)
            elif isinstance(event, End):
                self._end(event)
            elif event.stream in tracks:  # an enrolment may outlast its stream
                self._note(tracks[event.stream], event)

    def snapshot(self, rows: int) -> Snapshot:
        """Streams with someone on a watch list, then the oldest, which keep their places, then the latest to end."""
        others = (track for track in self._open.values() if not track.watched)
        shown = list(itertools.islice(itertools.chain(self._watched.values(), others), rows))
        several = len(self._open) > 1 or (not self._open and self._ended_count > 1)
        names = {track.name for track in shown}
        slots = {name: slot for slot, name in self._session.streams.items() if name in names}
        for track in shown:
            if track.name in slots:
                self._measure(track, slots[track.name], several)
        if room := rows - len(shown):
            shown += list(self._ended)[-room:]
        return Snapshot(
            tracks=[copy.copy(track) for track in shown],
            several=several,
            open_count=len(self._open),
            ended_count=self._ended_count,
            watched_count=self._watched_count,
            states=self._states.copy(),
            speakers=self._session.gallery.names,
            rule=self._session.config.decision.rule,
            stats=self._source.stats(),
        )

    def _start(self, name: str) -> Track:
        if name not in self._open:  # the same file replayed twice shares a row
            self._open[name] = Track(name)
            self._states["silence"] += 1
        return self._open[name]

    def _note(self, track: Track, event: Event) -> None:
        if isinstance(event, ClaimChange):
            track.claim = event.claim
        elif isinstance(event, Watch):
            self._watched_count += not track.watched
            track.watched += (event,)
            self._watched[track.name] = track
        elif isinstance(event, Enrolment):
            track.enrolment = event
        elif isinstance(event, Failure):
            track.problem = event.message

    def _end(self, event: End) -> None:
        track = self._start(event.stream)
        del self._open[event.stream]
        self._watched.pop(event.stream, None)
        self._states[track.stretches[-1].verdict.state] -= 1
        track.latest, track.claim, track.packets, track.standings = event, event.claim, event.packets, None
        self._ended.append(track)
        self._ended_count += 1

    def _measure(self, track: Track, slot: int, several: bool) -> None:
        track.packets = self._source.packets(slot)
        if several:
            track.readings = ()
            return
        track.standings = self._session.standings(slot, top=MAX_RANKS)
        if not track.readings or track.readings[-1].time < track.time:
            reading = Reading(track.time, track.standings.level_db, track.packets.lost if track.packets else 0)
            stale = bool(track.readings) and track.readings[0].time < track.time - HISTORY_SECONDS
            track.readings = (*track.readings[stale:], reading)
