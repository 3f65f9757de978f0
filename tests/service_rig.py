"""A running `streamid listen`, and ways to talk to it. Also imported inside the systemd container."""

import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import av
import numpy as np

from streamid.sources.files import read_audio

PATIENCE_SECONDS = 120  # generous, because a first start compiles
ONLY_HTTP = ("--no-microphone", "--http", "127.0.0.1:0")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(condition, explain=lambda: "", seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.02)
    return result


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def get(url, **headers):
    try:
        with _direct.open(urllib.request.Request(url, headers=headers), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def metrics(url, **headers):
    lines = get(f"{url}/metrics", **headers)[1].splitlines()
    return {name: float(value) for name, value in (line.split() for line in lines if not line.startswith("#"))}


def _convert(path, rate):
    samples, source_rate = read_audio(path)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = source_rate
    resampler = av.AudioResampler("s16", "mono", rate)
    return [*resampler.resample(frame), *resampler.resample(None)]


def pcm(path, rate=16000):
    return np.concatenate([frame.to_ndarray()[0] for frame in _convert(path, rate)]).astype("<i2").tobytes()


def pcmu(path, codec="pcm_mulaw"):
    encoder = av.CodecContext.create(codec, "w")
    encoder.sample_rate, encoder.layout, encoder.format = 8000, "mono", "s16"
    return b"".join(bytes(packet) for frame in _convert(path, 8000) for packet in encoder.encode(frame))


class Call:
    """Sends PCMU in 20 ms packets from its own port, faster than real time. The audio repeats for ever."""

    def __init__(self, port, audio, ssrc, payload_type=0):
        self.label, self.sent = f"{ssrc:08x}", 0
        self._port, self._audio, self._ssrc, self._type = port, audio, ssrc, payload_type
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.source = "{}:{}".format(*self._socket.getsockname())

    def __del__(self):
        self._socket.close()

    def pause(self, seconds):
        self.speak(seconds, silent=True)

    def speak(self, seconds, silent=False):
        for _ in range(round(seconds * 50)):
            start = self.sent % (len(self._audio) // 160) * 160
            header = struct.pack("!BBHII", 0x80, self._type, self.sent & 0xFFFF, self.sent * 160, self._ssrc)
            payload = b"\xff" * 160 if silent else self._audio[start : start + 160]
            self._socket.sendto(header + payload, ("127.0.0.1", self._port))
            self.sent += 1
            time.sleep(0.001)


class Listener:
    def __init__(self, *arguments, env=None, read_output=True, command="listen"):
        self.events, self._log = [], []
        self.process = subprocess.Popen(
            [sys.executable, "-m", "streamid", command, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
        )
        self._readers = [_collect(self.process.stderr, self._log, bytes.decode)]
        if read_output:
            self._readers.append(_collect(self.process.stdout, self.events, json.loads))

    @property
    def log(self):
        return "".join(self._log)

    @property
    def url(self):
        return re.search(r"serving (\S+)", self.log)[1]

    def until(self, condition):
        def met():
            ended = not any(reader.is_alive() for reader in self._readers)
            result = condition()
            assert result or not ended, f"listen has exited\n{self.log}"
            return result

        return until(met, lambda: f"{self.log}{self.events[-3:]}")

    def logs(self, text, times=1):
        self.until(lambda: self.log.count(text) >= times)

    def of(self, call, kind="decision"):
        return [event for event in self.events if call.label in event["stream"].lower() and event["event"] == kind]

    def hears(self, call, **expected):
        """Keep the call talking until its latest decision has the expected fields."""
        known = len(self.of(call))

        def heard():
            call.speak(0.5)
            return any(expected.items() <= event.items() for event in self.of(call)[known:][-1:])

        self.until(heard)

    def reload(self, answer="Reloaded the settings"):
        times = self.log.count(answer) + 1
        self.process.send_signal(signal.SIGHUP)
        self.logs(answer, times)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()

    def wait(self):
        code = self.process.wait(PATIENCE_SECONDS)
        for reader in self._readers:
            reader.join(PATIENCE_SECONDS)
        return code


def _collect(pipe, lines, parse):
    def read():
        with pipe:
            for line in pipe:
                lines.append(parse(line))

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread
