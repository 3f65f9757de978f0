"""A private PulseAudio server, whose `pulse` device delivers whatever is played into it."""

import os
import signal
import subprocess
import tempfile

from rigs import require
from service_rig import until


class Pulse:
    def __init__(self):
        require("pulseaudio", "pactl", "paplay")
        self._folder = tempfile.TemporaryDirectory()  # pytest's paths can be too long for a socket
        self._socket = f"{self._folder.name}/native"
        self._server = None
        self._players = []
        self.variables = {"XDG_RUNTIME_DIR": self._folder.name, "PULSE_SERVER": f"unix:{self._socket}"}
        self.env = {**os.environ, **self.variables}

    def start(self):
        command = [
            "pulseaudio",
            "-n",
            "--daemonize=no",
            "--exit-idle-time=-1",
            "--use-pid-file=no",
            "--disable-shm=yes",
        ]
        command += ["-L", "module-null-sink sink_name=mic rate=16000 channels=1 format=s16le norewinds=1"]
        command += ["-L", f"module-native-protocol-unix socket={self._socket} auth-anonymous=1"]
        self._server = subprocess.Popen(command, env={**self.env, "HOME": self._folder.name}, stderr=subprocess.DEVNULL)
        until(lambda: subprocess.run(["pactl", "info"], env=self.env, capture_output=True).returncode == 0)

    def play(self, path):
        self._players.append(subprocess.Popen(["paplay", "-d", "mic", path], env=self.env, stderr=subprocess.DEVNULL))

    def freeze(self):
        self._server.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._server.send_signal(signal.SIGCONT)

    def kill(self):
        for process in filter(None, [self._server, *self._players]):
            process.kill()
            process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._folder.cleanup()
