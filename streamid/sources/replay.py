"""Replays files and captures through a bad network and the RTP receiver, in real time or as fast as it can."""

import logging
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import msgspec

from streamid.audio import AudioBatch, Block, PacketCounts, SlotPool
from streamid.config import Config
from streamid.errors import AudioError
from streamid.rtp.batches import join_batches
from streamid.rtp.datagrams import SECOND, Datagrams
from streamid.rtp.receiver import Receiver, warm_up
from streamid.rtp.sender import SENT_TYPES
from streamid.sources import SourceStats
from streamid.sources.capture import PathLike, is_capture, require_streams
from streamid.sources.descriptors import allow_open_files
from streamid.sources.files import read_blocks
from streamid.sources.transmission import AudioTransmission, CaptureTransmission, InFlight, read_trace

log = logging.getLogger(__name__)

TICK = SECOND // 25  # between batches, in real time
LOOKAHEAD = SECOND  # packets are made this far ahead, so that most batches touch no file
MAX_LIVE_STEP = SECOND  # a reader that falls behind catches up in steps of this
FAST_STEP, FAST_INPUTS = 8 * SECOND, 16  # a batch of about two minutes of audio


@dataclass
class _File:
    name: str
    transmission: AudioTransmission
    last_arrival: int = 0
    failed: bool = False


@dataclass
class _Capture:
    name: str
    transmission: CaptureTransmission
    in_flight: InFlight = field(default_factory=InFlight)


class ReplaySource:
    """Each file is a stream. An input that cannot be read goes to `on_failure`, and the rest go on."""

    def __init__(
        self,
        inputs: Sequence[PathLike | Iterable[Block]],
        config: Config,
        *,
        fast: bool = False,
        names: Sequence[str] | None = None,
    ) -> None:
        self._config, self._fast = config, fast
        self._trace = read_trace(config.replay.trace) if config.replay.trace else None
        self._queue = deque(zip(names or map(str, inputs), inputs, strict=True))
        self._at_once = FAST_INPUTS if fast else config.rtp.max_streams
        allow_open_files("replay", min(len(inputs), self._at_once))
        if not fast:
            warm_up()
        self._slots, self._in_flight = SlotPool(), InFlight()
        settings = msgspec.structs.replace(config.rtp, allow=(), max_streams=self._at_once)
        self._receiver = Receiver(settings, SENT_TYPES, slots=self._slots)
        self._files: dict[int, _File] = {}  # by slot
        self._captures: list[_Capture] = []
        self._retired: Counter[str] = Counter()  # the totals of captures that have ended
        self._now = self._sent_until = self._lag = self._next_ssrc = 0
        self._began: int | None = None
        self.on_failure: Callable[[str, str], None] = lambda name, message: log.error("%s", message)

    @property
    def finished(self) -> bool:
        return not (self._queue or self._files or self._captures)

    def read(self) -> AudioBatch:
        self._start_inputs()
        self._now += FAST_STEP if self._fast else self._wait()
        if self._now >= self._sent_until:
            self._send(self._now + (0 if self._fast else LOOKAHEAD))
        for slot, file in list(self._files.items()):
            if (file.transmission.sent or file.failed) and file.last_arrival <= self._now:
                self._receiver.conclude(slot, file.transmission.sender.packets, file.transmission.sender.ticks)
                del self._files[slot]
        batches = [self._receiver.receive(self._in_flight.take(self._now), self._now)]
        batches += [self._play_capture(capture) for capture in list(self._captures)]
        return self._slots.recycle(join_batches(batches))

    def close(self) -> AudioBatch:
        batches = [receiver.finish() for receiver in self._receivers()]
        self._queue.clear()
        self._files, self._captures = {}, []
        return join_batches(batches)

    def stats(self) -> SourceStats:
        totals = self._retired.copy()
        for receiver in self._receivers():
            totals.update(receiver.counters())
        return SourceStats(self._lag / SECOND, dict(totals))

    def packets(self, slot: int) -> PacketCounts | None:
        return next(filter(None, (receiver.packets(slot) for receiver in self._receivers())), None)

    def _receivers(self) -> list[Receiver]:
        return [self._receiver, *(capture.transmission.receiver for capture in self._captures)]

    def _wait(self) -> int:
        """Sleep until the next batch is due, and return how far its clock may move."""
        if self._began is None:
            self._began = time.monotonic_ns()
        time.sleep(max(0, self._began + self._now + TICK - time.monotonic_ns()) / SECOND)
        behind = time.monotonic_ns() - self._began - self._now
        self._lag = max(0, behind - TICK)
        return min(behind, MAX_LIVE_STEP)

    def _start_inputs(self) -> None:
        while self._queue and len(self._files) + len(self._captures) < self._at_once:
            name, source = self._queue.popleft()
            self._sent_until = self._now
            try:
                if not isinstance(source, str | os.PathLike):
                    self._start_file(name, source)
                elif is_capture(source):
                    capture = CaptureTransmission(source, name, self._config, self._trace, self._slots, self._now)
                    self._captures.append(_Capture(name, capture))
                else:
                    self._start_file(name, read_blocks(source))
            except AudioError as error:
                self.on_failure(name, str(error))

    def _start_file(self, name: str, blocks: Iterable[Block]) -> None:
        self._next_ssrc += 1
        transmission = AudioTransmission(blocks, self._config, self._trace, self._next_ssrc, self._now)
        self._files[self._receiver.expect(name, self._next_ssrc, transmission.sender.clock)] = _File(name, transmission)

    def _send(self, until: int) -> None:
        self._sent_until = until
        parts: list[Datagrams] = []
        for file in self._files.values():
            try:
                for datagrams in () if file.failed else file.transmission.send(until):
                    parts.append(datagrams)
                    last = datagrams.table["arrival"].max(initial=file.transmission.sender.sent_until)
                    file.last_arrival = max(file.last_arrival, int(last))
            except AudioError as error:  # what was read before the damage still counts
                file.failed = True
                self.on_failure(file.name, str(error))
        self._in_flight.add(parts)

    def _play_capture(self, capture: _Capture) -> AudioBatch:
        receiver, batch = capture.transmission.receiver, None
        try:
            capture.in_flight.add(list(capture.transmission.send(self._now)))
            arrived = capture.in_flight.take(self._now)
            if capture.in_flight or not capture.transmission.sent:
                return receiver.receive(arrived, self._now)
            batch = receiver.finish(arrived)
            require_streams(receiver, capture.name)
        except AudioError as error:
            self.on_failure(capture.name, str(error))
        self._captures.remove(capture)
        self._retired.update(receiver.counters())
        return batch or receiver.finish()
