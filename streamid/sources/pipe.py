"""One stream of PCM from a pipe or a redirected file. Nothing is dropped: a writer that is too fast is made to wait."""

import os
import select
import time
from typing import IO, Any

from streamid.audio import AudioBatch
from streamid.errors import AudioError
from streamid.sources import SourceStats
from streamid.sources.bytestream import ByteStream

STREAM_NAME = "stdin"
GATHER_SECONDS = 0.1
MAX_BATCH_BYTES = 1 << 18


class PipeSource:
    """A Source of what `ByteStream` takes."""

    def __init__(self, file: IO[Any], rate: int = 16000, channels: int = 1) -> None:
        self._audio = ByteStream(rate, channels)
        if file.isatty():
            raise AudioError("standard input is a terminal; pipe audio in, as in `arecord -f S16_LE -r 16000 | ...`")
        self.finished = False
        self._file = file
        self._opened = False
        self._lag_seconds = 0.0

    def read(self) -> AudioBatch:
        if self.finished:
            return AudioBatch()
        data, at_end = self._gather()
        try:
            self._audio.add(data, at_end)
        except AudioError as error:
            raise AudioError(f"{STREAM_NAME}: {error}") from None
        return self._drain(at_end) if self._audio.settled else AudioBatch()

    def close(self) -> AudioBatch:
        batch = self._drain(last=True) if self._opened and not self.finished else AudioBatch()
        self.finished = True
        return batch

    def stats(self) -> SourceStats:
        return SourceStats(self._lag_seconds)

    def packets(self, slot: int) -> None:
        return None

    def _gather(self) -> tuple[bytes, bool]:
        """Collect small writes into one batch, and say whether the input has ended."""
        deadline = time.monotonic() + GATHER_SECONDS
        parts, room, first_arrival, at_end = [], MAX_BATCH_BYTES, None, False
        while room and not at_end and (wait_seconds := deadline - time.monotonic()) > 0:
            if select.select([self._file], [], [], wait_seconds)[0]:
                parts.append(data := os.read(self._file.fileno(), room))
                room, first_arrival, at_end = room - len(data), first_arrival or time.monotonic(), not data
        self._lag_seconds = time.monotonic() - first_arrival if first_arrival else 0.0
        return b"".join(parts), at_end

    def _drain(self, last: bool) -> AudioBatch:
        opened = {} if self._opened else {0: STREAM_NAME}
        self._opened, self.finished = True, last
        return AudioBatch.of(self._audio.blocks([0], self._audio.cut(), last), opened, {0: None} if last else None)
