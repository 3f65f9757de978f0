"""A microphone as one stream that outlives the device: a callback fills a ring, and `read` empties it.

Every PortAudio call is made on a thread of its own, because any of them can hang. Audio that is dropped, or never
arrives, becomes a gap in the stream.
"""

import contextlib
import logging
import queue
import threading
import time
from typing import Any

import numpy as np

from streamid.audio import AudioBatch, Block, BlockMaker, Mixer, Samples
from streamid.config.microphone import MicrophoneSettings
from streamid.errors import StreamidError
from streamid.sources import SourceStats, portaudio
from streamid.sources.portaudio import BLOCK_SECONDS, DeviceError, list_devices
from streamid.sources.ring import SampleRing

RING_SECONDS = 2.0  # the most that decisions can lag
CHECK_SECONDS = 0.5
FROZEN_CHECKS = 4  # counted, not timed, so that waking from Ctrl-Z or suspend is not taken for a freeze
OPEN_SECONDS = 8.0  # a Bluetooth headset takes a few to switch its microphone on
MAX_RETRY_SECONDS = 4.0

log = logging.getLogger(__name__)


class _Connection:
    """One opening of the device."""

    def __init__(self, name: str, rate: int, channels: int, picked: int | None) -> None:
        self.name = name
        self.rate = rate
        self.bytes_per_second = rate * channels * np.dtype(np.float32).itemsize
        self.ring = SampleRing(round(RING_SECONDS * rate) * self.bytes_per_second // rate)
        self.overflows = 0  # times that the driver lost audio before the callback saw it
        self._channels, self._kept = channels, slice(picked - 1, picked) if picked else slice(None)
        self._mixer = Mixer()

    def mix(self, data: bytes) -> Samples:
        return self._mixer.mix(np.frombuffer(data, np.float32).reshape(-1, self._channels)[:, self._kept])


class Microphone:
    """A Source. With `retry` a missing, lost or frozen device is waited for; without, it is an error.

    `must_open` keeps a device that is missing at the start an error even so, for someone who may have mistyped it.
    """

    def __init__(self, settings: MicrophoneSettings, *, retry: bool, must_open: bool = False) -> None:
        self.finished = False
        self._settings = settings
        self._retry = retry
        self._waits = retry and not must_open
        # Set by the device's thread and its callback.
        self._connection: _Connection | None = None
        self._connected = False
        self._connections = 0
        self._failure: Exception | None = None
        self._complaint = ""
        self._arrivals: queue.SimpleQueue[None] = queue.SimpleQueue()  # cheaper to wake than an Event
        self._attempted = threading.Event()
        # Set by the reader.
        self._stopping = threading.Event()
        self._reading: _Connection | None = None
        self._maker: BlockMaker | None = None
        self._overflows = 0
        self._reached = 0.0  # the time.monotonic() that the stream's position stands for
        self._lag_seconds = self._dropped_seconds = 0.0

        self._thread = threading.Thread(target=self._keep_open, name="microphone", daemon=True)
        self._thread.start()
        try:
            if not self._attempted.wait(1.0 if self._waits else OPEN_SECONDS):
                self._report(DeviceError("the sound system does not answer"))
            if self._failure:
                raise self._failure
        except BaseException:
            self.close()
            raise

    def read(self) -> AudioBatch:
        with contextlib.suppress(queue.Empty):
            self._arrivals.get(timeout=1.5 * BLOCK_SECONDS)
        if self._failure:
            raise self._failure
        return self._collect()

    def close(self) -> AudioBatch:
        if self.finished:
            return AudioBatch()
        self.finished = True
        self._stopping.set()
        self._thread.join(CHECK_SECONDS)
        if self._thread.is_alive():
            portaudio.abandon()
        return self._collect()

    def stats(self) -> SourceStats:
        counters = {
            "dropped_seconds": self._dropped_seconds,
            "microphone_reconnects": max(self._connections - 1, 0),
        }
        return SourceStats(self._lag_seconds, counters)

    def packets(self, slot: int) -> None:
        return None

    def _collect(self) -> AudioBatch:
        connection = self._connection
        if connection is None:
            return AudioBatch()
        opened = {} if self._maker else {0: connection.name}
        block = self._next_block(connection)
        return AudioBatch.of([block], opened, {0: None} if self.finished else None)

    def _next_block(self, connection: _Connection) -> Block:
        data, dropped, arrived = connection.ring.take()
        now = time.monotonic()
        began = arrived - len(data) / connection.bytes_per_second if data else now
        if self._maker is None:
            # The stream starts at the first read: what went by while the engine loaded was not lost.
            self._maker = BlockMaker(0, connection.rate)
            self._reached, dropped = began, 0
        elif connection is not self._reading:
            self._maker = BlockMaker(0, connection.rate, self._maker.position)
        # Nobody counted the samples that never reached the ring, so the clock says how many they were.
        interrupted = connection is not self._reading or connection.overflows != self._overflows
        if interrupted or (not self._connected and not data):
            gap_seconds = max(began - self._reached, 0.0)
        else:
            gap_seconds = dropped / connection.bytes_per_second
        self._maker.skip(gap_seconds)
        self._dropped_seconds += gap_seconds
        self._reached = arrived if data else self._reached + gap_seconds
        self._reading, self._overflows = connection, connection.overflows
        self._lag_seconds = now - began
        return self._maker.push(connection.mix(data), last=self.finished)

    def _keep_open(self) -> None:
        pause_seconds = CHECK_SECONDS
        while not self._stopping.is_set() and not self._failure:
            connections = self._connections
            try:
                self._capture()
            except Exception as error:
                self._report(error)
            self._attempted.set()
            worked = self._connections > connections
            pause_seconds = CHECK_SECONDS if worked else min(2 * pause_seconds, MAX_RETRY_SECONDS)
            if not self._failure:
                self._stopping.wait(pause_seconds)

    def _capture(self) -> None:
        """Run the device until it fails or the source closes."""

        def on_audio(data: Any, count: int, times: Any, status: Any) -> None:
            connection.overflows += status.input_overflow
            connection.ring.write(memoryview(data))
            if self._arrivals.empty():
                self._arrivals.put(None)

        device = portaudio.choose_device(list_devices(rescan=True), self._settings.device)
        stream = portaudio.open_stream(device, self._settings, on_audio)
        try:
            connection = _Connection(device.name, round(stream.samplerate), stream.channels, self._settings.channel)
            portaudio.start_stream(stream)
            self._connected, self._connection = True, connection
            self._connections += 1
            self._attempted.set()
            if self._complaint:
                log.warning("the microphone %r is ready", device.name)
                self._complaint = ""
            if fault := self._watch(stream, connection.ring):
                self._report(DeviceError(f"the microphone {device.name!r} {fault}"))
        finally:
            self._connected = False
            stream.close()  # with a frozen server, this returns once it thaws or dies

    def _watch(self, stream: Any, ring: SampleRing) -> str | None:
        """Wait until the source closes, or say what went wrong."""
        written, quiet_checks = 0, 0
        while not self._stopping.wait(CHECK_SECONDS):
            if not stream.active:
                return "was disconnected"
            quiet_checks = quiet_checks + 1 if ring.written == written else 0
            written = ring.written
            if quiet_checks >= (FROZEN_CHECKS if written else OPEN_SECONDS / CHECK_SECONDS):
                return "stopped sending audio"
        return None

    def _report(self, error: Exception) -> None:
        # Once the device has worked, an ambiguous name or a missing channel may be as passing as a missing device.
        if self._connections:
            retried = self._retry and isinstance(error, StreamidError)
        else:
            retried = self._waits and isinstance(error, DeviceError)
        if not retried:
            self._failure = error
        elif str(error) != self._complaint:
            self._complaint = str(error)
            log.warning("%s; retrying", error)
