"""Prometheus metrics. No label names a stream or a speaker: there could be millions, and they are private."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamid.events import Decision, End, Failure, Start, State, Turn, Watch
from streamid.service.daemon import Counters
from streamid.service.loop import Events, Pipeline

KEPT_TURNS = 24  # of each stream, for the web page's timeline
KEPT_ENDED = 6  # streams: a voice command is over before anyone could look


class History(NamedTuple):
    turns: list[Turn]
    watched: list[Watch]
    talking_since: float | None  # when the turn under way began: it is reported only once it is over


class StreamTable:
    """A sink that keeps each open stream's start or latest decision and its last turns, and counts."""

    def __init__(self) -> None:
        self.latest: dict[str, Start | Decision] = {}
        self.watched: dict[str, list[Watch]] = {}
        self.ended: deque[tuple[End, History]] = deque(maxlen=KEPT_ENDED)
        self._turns: defaultdict[str, deque[Turn]] = defaultdict(lambda: deque(maxlen=KEPT_TURNS))
        self._talking_since: dict[str, float] = {}
        self.started = 0
        self.decisions: Counter[str] = Counter(dict.fromkeys(get_args(State), 0))
        self.turns: Counter[str] = Counter({state: 0 for state in get_args(State) if state != "silence"})

    def publish(self, events: Events) -> None:
        latest, decisions, since = self.latest, self.decisions, self._talking_since
        for event in events:
            if type(event) is Decision:
                latest[event.stream] = event
                decisions[event.state] += 1
                if event.label is None:
                    since.pop(event.stream, None)
                elif event.stream not in since:
                    since[event.stream] = event.time
            elif type(event) is Start:
                latest[event.stream] = event
                self.started += 1
            elif type(event) is Turn:
                self.turns[event.state] += 1
                self._turns[event.stream].append(event)
                if event.stream in since:  # another voice has taken over, or silence is about to be reported
                    since[event.stream] = event.end
            elif type(event) is Watch:
                self.watched.setdefault(event.stream, []).append(event)
            elif type(event) is Failure:  # its `end` follows, unless a worker has died
                latest.pop(event.stream, None)
            elif type(event) is End:
                since.pop(event.stream, None)
                self.ended.append((event, self.history(event.stream)))
                for table in (latest, self._turns, self.watched):
                    table.pop(event.stream, None)

    def history(self, stream: str) -> History:
        turns, watched = list(self._turns.get(stream, ())), list(self.watched.get(stream, ()))
        return History(turns, watched, self._talking_since.get(stream))


class Metrics:
    def __init__(
        self, pipeline: Pipeline, table: StreamTable, counters: Sequence[Counters], clients: Callable[[], int]
    ) -> None:
        self._pipeline = pipeline
        self._table = table
        self._counters = counters
        self._clients = clients
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status = self._pipeline.status
        gauges = (
            ("streams", "Streams open now", len(self._table.latest)),
            ("voices", "Voices in use", status.voices),
            ("websocket_clients", "WebSockets open now", self._clients()),
            ("lag_seconds", "How long the latest audio waited to be read", status.lag_seconds),
            ("stalled_seconds", "Time since the slowest loop last reported", time.monotonic() - status.taken_at),
        )
        for name, meaning, value in gauges:
            yield GaugeMetricFamily(f"streamid_{name}", meaning, value)
        for name, meaning, counts in (
            ("decisions", "Decisions made", self._table.decisions),
            ("turns", "Turns finished", self._table.turns),
        ):
            by_state = CounterMetricFamily(f"streamid_{name}", meaning, labels=["state"])
            for state, count in counts.items():
                by_state.add_metric([state], count)
            yield by_state
        totals = {"streams_started": self._table.started, **status.counters}
        for counters in self._counters:
            totals.update(counters())
        for name, total in sorted(totals.items()):
            yield CounterMetricFamily(f"streamid_{name}", f"{name.replace('_', ' ')} since the start", total)
