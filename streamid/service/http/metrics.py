"""Prometheus metrics. No label names a stream or a speaker: there could be millions, and they are private."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamid.events import Decision, End, Event, Failure, Start, State, Turn
from streamid.service.daemon import Counters
from streamid.service.loop import Events, Pipeline


class StreamTable:
    """A sink that keeps each open stream's start or latest decision, and counts."""

    def __init__(self) -> None:
        self.latest: dict[str, Event] = {}
        self.started = 0
        self.decisions: Counter[str] = Counter(dict.fromkeys(get_args(State), 0))
        self.turns: Counter[str] = Counter({state: 0 for state in get_args(State) if state != "silence"})

    def publish(self, events: Events) -> None:
        latest, decisions = self.latest, self.decisions
        for event in events:
            if type(event) is Decision:
                latest[event.stream] = event
                decisions[event.state] += 1
            elif type(event) is Start:
                latest[event.stream] = event
                self.started += 1
            elif type(event) is Turn:
                self.turns[event.state] += 1
            elif type(event) in (End, Failure):
                latest.pop(event.stream, None)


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
