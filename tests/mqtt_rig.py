"""A Mosquitto broker, and what goes through it."""

import getpass
import signal
import socket
import subprocess
from collections import defaultdict
from contextlib import contextmanager

from paho.mqtt.client import CallbackAPIVersion, Client
from rigs import require
from service_rig import free_port, until


class Mosquitto:
    def __init__(self, folder):
        self.port, self._folder, self._process, self._clients = free_port(socket.SOCK_STREAM), folder, None, []

    def start(self, more=""):
        config = self._folder / "mosquitto.conf"
        config.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{more}"
        )
        self._process = subprocess.Popen(["mosquitto", "-c", config], stderr=subprocess.DEVNULL)

        def accepts():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(accepts)

    def kill(self):
        for client in self._clients:
            client.disconnect()
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def watch(self):
        """Subscribe to everything. Returns once the retained messages are in."""
        seen = Seen(Client(CallbackAPIVersion.VERSION2))
        self._clients.append(seen.client)
        seen.client.on_message = lambda _, __, message: seen[message.topic].append(message.payload.decode())
        seen.client.connect("127.0.0.1", self.port)
        seen.client.subscribe("#")
        seen.client.publish("marker", "")
        seen.client.loop_start()
        until(lambda: seen["marker"])
        return seen


class Seen(defaultdict):
    def __init__(self, client):
        super().__init__(list)
        self.client = client

    def becomes(self, topic, payload):
        until(lambda: self[topic][-1:] == [payload], lambda: self[topic])


@contextmanager
def mosquitto(folder):
    """One that has yet to be started."""
    require("mosquitto")
    broker = Mosquitto(folder)
    try:
        yield broker
    finally:
        broker.kill()
