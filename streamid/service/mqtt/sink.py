"""Carries events from the loop to the broker, on a thread of its own."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from streamid.config import Config
from streamid.config.mqtt import MqttSettings
from streamid.events import Decision, Event, Turn, to_json
from streamid.service.daemon import Daemon, Service
from streamid.service.loop import Events
from streamid.service.mqtt.entities import turn_message
from streamid.service.mqtt.last_speaker import LastSpeaker
from streamid.service.mqtt.sensor import Sensor

if TYPE_CHECKING:
    from streamid.service.mqtt.broker import Broker

FORWARD_SECONDS = 0.1
QUIET_SECONDS = 2.0  # a stream whose next decision is this overdue has stopped sending
MAX_WAITING_EVENTS = 50_000


def _broker(settings: MqttSettings) -> Broker | None:
    if not settings.host:
        return None
    from streamid.service.mqtt.broker import Broker

    return Broker(settings)


class MqttSink(Service):
    """Idle, and without paho loaded, until the settings name a broker. A reload may add, change or remove one."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._broker = _broker(config.mqtt)
        self._sensor, self._last_speaker = Sensor(), LastSpeaker()
        self._waiting: deque[Events] = deque()
        self._queued = self._taken = self._shed = self._unsent = 0  # each has one writer, so they need no lock
        self._switching = threading.Lock()
        self._showing = threading.Lock()  # guards the last speaker. The network thread takes it, so it is held briefly
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    @contextlib.contextmanager
    def serving(self, daemon: Daemon) -> Iterator[None]:
        self._open()
        try:
            yield
        finally:
            self._closed.set()
            self._forward()
            self._switch(None)

    def counters(self) -> dict[str, float]:
        return {"mqtt_dropped_events": self._shed + self._unsent}

    def publish(self, events: Events) -> None:
        if not (events and self._broker):
            return
        if self._queued - self._taken > MAX_WAITING_EVENTS:
            self._shed += len(events)
        else:
            self._queued += len(events)
            self._waiting.append(events)

    def command_started(self, stream: str) -> None:
        if broker := self._broker:
            with self._showing:
                self._last_speaker.command_started(stream)
                broker.show_last(self._last_speaker.payload(time.monotonic()))

    def command_finished(self, stream: str, verdict: Decision | None, transcript: str = "") -> Callable[[], bool]:
        """Publishes its speaker at once. Returns a test of whether the broker has yet to acknowledge that."""
        with self._showing:
            now, broker = time.monotonic(), self._broker
            self._last_speaker.command_finished(stream, verdict, transcript, now)
            message = broker.show_last(self._last_speaker.payload(now)) if broker else None
        return lambda: bool(message and not message.rc and not message.is_published())

    def prepare(self, config: Config) -> Callable[[], None]:
        broker = _broker(config.mqtt)

        def change() -> None:
            if config.mqtt != self._config.mqtt:
                self._switch(broker)
            self._config = config

        return change

    def _switch(self, broker: Broker | None) -> None:
        with self._switching:
            if self._broker:
                self._broker.close()
            self._broker = broker
            self._open()

    def _open(self) -> None:
        if self._broker:
            self._broker.open()
            if not self._thread.is_alive():
                self._thread.start()

    def _run(self) -> None:
        while not self._closed.wait(FORWARD_SECONDS):
            self._forward()

    def _forward(self) -> None:
        with self._switching:
            broker, now = self._broker, time.monotonic()
            for _ in range(len(self._waiting)):
                events = self._waiting.popleft()
                self._taken += len(events)
                news = self._sensor.update(events, now)
                self._follow_turns(news)
                if broker and broker.settings.events != "none":
                    messages = events.lines.splitlines() if broker.settings.events == "all" else [*map(to_json, news)]
                    turns = [turn_message(event) for event in news if isinstance(event, Turn)]
                    for leaf, each in ("turn", turns), ("events", messages):
                        if not broker.send(leaf, each):
                            self._unsent += len(each)
            if broker:
                speaker = self._sensor.value(since=now - self._config.decision.interval_seconds - QUIET_SECONDS)
                with self._showing:
                    broker.show(speaker, self._last_speaker.payload(now))

    def _follow_turns(self, events: list[Event]) -> None:
        with self._showing:
            for event in events:
                if isinstance(event, Turn):
                    self._last_speaker.turn_finished(event)
