"""One connection to a broker: its topics, discovery, availability and reconnection.

A name is never retained and never queued, so the broker cannot hand out an old one. Instead the sensors' values are
repeated now and then, and Home Assistant is told to distrust a current speaker who has not been.
"""

import contextlib
import hashlib
import logging
import re
import socket
import sys
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from streamid.config.mqtt import MqttSettings
from streamid.errors import StreamidError
from streamid.service.mqtt.entities import discovery
from streamid.service.mqtt.sensor import SILENCE

KEEPALIVE_SECONDS = 10  # a broker sends the last will after one and a half times this
MAX_RETRY_SECONDS = 10
REPEAT_SECONDS = 20
SETTLE_SECONDS = 2  # Home Assistant subscribes a moment after it reads the discovery message
FAREWELL_SECONDS = 2
MAX_UNSENT_EVENTS = 20_000  # a few MB, and a few seconds of 2,000 calls

log = logging.getLogger(__name__)


def node_id(name: str) -> str:
    """Discovery topics allow only ASCII letters, digits, _ and -. A digest keeps other names apart."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:64]
    return plain if plain == name else f"{plain.strip('_')}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _send_at_once(client: Client, userdata: Any, connection: Any) -> None:
    """Nagle's algorithm would hold a command's speaker back for up to 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Broker:
    def __init__(self, settings: MqttSettings) -> None:
        self.settings = settings
        self._name = settings.name or socket.gethostname().partition(".")[0]
        self._node = node_id(self._name)
        self._topic = f"{settings.topic_prefix}/{self._node}"
        self._availability, self._speaker = f"{self._topic}/availability", f"{self._topic}/speaker"
        self._port = settings.port or (8883 if settings.encrypted else 1883)
        self._shown: str | None = None
        self._shown_last: bytes | None = None
        self._repeat_at = 0.0
        self._announcements = self._announced = 0  # asked for on paho's thread, made on the caller's
        self._published = self._sent = 0
        self._problem: str | None = None
        self._closing = False
        self._client = self._make_client()

    def open(self) -> None:
        """Connect in the background, and again whenever the connection is lost."""
        assert self.settings.host
        self._client.connect_async(self.settings.host, self._port, KEEPALIVE_SECONDS)
        self._client.loop_start()

    def close(self) -> None:
        self._closing = True
        if self._client.is_connected():
            self._client.publish(self._speaker, SILENCE)
            with contextlib.suppress(RuntimeError):  # the connection was lost, so the will says the same
                farewell = self._client.publish(self._availability, "offline", qos=1, retain=True)
                farewell.wait_for_publish(FAREWELL_SECONDS)
        self._client.disconnect()  # paho's thread then ends by itself; waiting could mean waiting for a dead network

    def show(self, speaker: str, last_speaker: bytes) -> None:
        if not self._client.is_connected():
            return
        now = time.monotonic()
        announcing, self._announced = self._announced != self._announcements, self._announcements
        if announcing:
            for topic, entity in discovery(self._name, self._node, self._topic).items():
                self._publish(f"{self.settings.discovery_prefix}/{topic}", entity, retain=True)
        if announcing or now >= self._repeat_at:
            self._shown = self._shown_last = None
            self._repeat_at = now + (SETTLE_SECONDS if announcing else REPEAT_SECONDS)
        if speaker != self._shown:
            self._publish(self._speaker, speaker)
            self._shown = speaker
        self.show_last(last_speaker)
        if announcing:  # only now, or Home Assistant would show the values from before the break
            self._publish(self._availability, "online", retain=True)

    def show_last(self, last_speaker: bytes) -> MQTTMessageInfo | None:
        """If a message was sent, returns what tells when the broker has acknowledged it."""
        if last_speaker == self._shown_last or not self._client.is_connected():
            return None
        self._shown_last = last_speaker
        return self._publish(f"{self._topic}/last_speaker", last_speaker, qos=1)

    def send(self, leaf: str, messages: Sequence[bytes]) -> bool:
        """False if the broker is away or too far behind to take them."""
        if not self._client.is_connected() or self._published - self._sent > MAX_UNSENT_EVENTS:
            return False
        topic = f"{self._topic}/{leaf}"
        for message in messages:
            self._publish(topic, message)
        return True

    def _publish(self, topic: str, payload: str | bytes, retain: bool = False, qos: int = 0) -> MQTTMessageInfo:
        self._published += 1
        return self._client.publish(topic, payload, qos, retain)

    def _make_client(self) -> Client:
        settings = self.settings
        client = Client(CallbackAPIVersion.VERSION2, f"streamid-{self._node}")
        if settings.username:
            client.username_pw_set(settings.username, settings.password)
        if settings.encrypted:
            try:
                client.tls_set(settings.ca_file, settings.cert_file, settings.key_file, keyfile_password="")
            except OSError as error:
                files = ", ".join(filter(None, (settings.ca_file, settings.cert_file, settings.key_file)))
                raise StreamidError(f"cannot use the MQTT certificate files ({files}): {error.strerror}") from None
        client.will_set(self._availability, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, MAX_RETRY_SECONDS)
        client.max_inflight_messages_set(0)  # or a name could wait in paho while later messages pass it
        client.on_socket_open = _send_at_once
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_home_assistant_status
        client.on_publish = self._on_sent
        return client

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._report(f"refused the connection: {reason}")
            return
        log.info("Connected to the MQTT broker at %s port %d", self.settings.host, self._port)
        self._problem = None
        self._sent = self._published  # paho has thrown away what the last connection left unsent
        # Home Assistant's birth topic does not follow its discovery prefix, though its user may make it.
        client.subscribe([(f"{prefix}/status", 0) for prefix in {"homeassistant", self.settings.discovery_prefix}])
        self._announcements += 1

    def _on_connect_fail(self, client: Client, userdata: Any) -> None:
        self._report(f"cannot be reached: {sys.exception()}")  # paho calls this while it handles the error

    def _on_disconnect(self, client: Client, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        if not self._problem:
            self._report("closed the connection")

    def _on_home_assistant_status(self, client: Client, userdata: Any, message: MQTTMessage) -> None:
        if message.payload == b"online":
            self._announcements += 1

    def _on_sent(self, *_: Any) -> None:
        self._sent += 1

    def _report(self, problem: str) -> None:
        if problem != self._problem and not self._closing:
            log.warning("The MQTT broker at %s port %d %s; retrying", self.settings.host, self._port, problem)
        self._problem = problem
