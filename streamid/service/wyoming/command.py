"""One voice command, as a stream of its own. Nothing that goes wrong here keeps its audio from the recogniser."""

import asyncio
import logging
import time
from typing import Any

import msgspec

from streamid.config.engine import StreamInfo
from streamid.errors import AudioError
from streamid.events import Decision, End, Event
from streamid.service.uploads import Upload, UploadSource

MAX_BYTES = 8 << 20  # four minutes at 16 kHz. The audio never waits for the engine, so this bounds what piles up
MAX_CATCH_UP_SECONDS = 1.0
UNHEARD_SECONDS = 0.5  # of a command's end, that an answer may leave out
_ENCODINGS = {1: "PCM_U8", 2: "PCM_16", 3: "PCM_24", 4: "PCM_32"}  # by width

log = logging.getLogger(__name__)


class _Format(msgspec.Struct):
    rate: int
    width: int
    channels: int


class Command:
    """Used only on the network thread."""

    def __init__(self, uploads: UploadSource, info: StreamInfo) -> None:
        self.stream = uploads.name("wyoming")
        self._uploads, self._info = uploads, info
        self._upload: Upload | None = None
        self._format: _Format | None = None
        self._bytes, self._started_at = 0, time.monotonic()
        self._closed = self._failed = False
        self._decisions: list[Decision] = []
        self._ended = asyncio.Event()

    def hear(self, data: dict[str, Any], audio: bytes) -> None:
        """Take an `audio-chunk`."""
        if self._closed:
            return
        try:
            layout = msgspec.convert(data, _Format)
            self._upload = self._upload or self._open(layout)
            if layout != self._format:
                raise AudioError("the audio's format changed")
            if self._bytes + len(audio) > MAX_BYTES:
                raise AudioError(f"the audio is longer than {MAX_BYTES >> 20} MB")
            self._bytes += len(audio)
            self._uploads.add(self._upload, audio)
        except (AudioError, msgspec.ValidationError) as error:
            log.warning("Cannot identify %s: %s", self.stream, error)
            self.close(str(error))

    def close(self, problem: str | None = None) -> None:
        """No more of its audio is wanted. One that is cut short by a problem names nobody."""
        if not self._closed:
            self._closed, self._failed = True, bool(problem)
            if self._upload:
                self._uploads.end(self._upload, problem)

    async def verdict(self, patience_seconds: float) -> Decision | None:
        """Its `end`, or else what was decided while it was spoken. None if it could not be identified in time."""
        self.close()
        if self._failed or not self._upload:
            return None
        # A file is sent faster than it was spoken, which leaves the engine no time to keep up.
        ahead = min(max(self._started_at + self._seconds - time.monotonic(), 0), MAX_CATCH_UP_SECONDS)
        try:
            async with asyncio.timeout(patience_seconds + ahead):
                await self._ended.wait()
        except TimeoutError:
            return verdict_so_far(self._decisions, self._seconds)
        return self._decisions[-1]

    @property
    def _seconds(self) -> float:
        return self._bytes / (self._format.rate * self._format.width * self._format.channels) if self._format else 0

    def _open(self, layout: _Format) -> Upload:
        if layout.width not in _ENCODINGS:
            raise AudioError(f"samples cannot be {layout.width} bytes wide")
        upload = Upload(
            self.stream,
            layout.rate,
            self._info,
            on_room=lambda: None,
            on_events=self._note,
            channels=layout.channels,
            encoding=_ENCODINGS[layout.width],
            raw=True,
        )
        self._uploads.open(upload)
        self._format = layout
        return upload

    def _note(self, events: list[Event]) -> None:
        self._decisions += [event for event in events if isinstance(event, Decision)]
        if isinstance(events[-1], End):
            self._ended.set()


def verdict_so_far(decisions: list[Decision], seconds: float) -> Decision | None:
    """The last decision on speech, if nearly all of the command has been heard and no other disagrees."""
    voiced = [decision for decision in decisions if decision.state != "silence"]
    answers = {decision.speaker for decision in voiced if decision.state != "undecided"}
    return voiced[-1] if len(answers) == 1 and decisions[-1].time >= seconds - UNHEARD_SECONDS else None
