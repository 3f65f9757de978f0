"""Keeps a live stream's next seconds of speech, for an enrolment. No other audio of a call is kept."""

from collections import deque
from concurrent.futures import Future
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamid.audio import TICKS_PER_SECOND, AudioBatch, Block, Samples
from streamid.errors import StreamidError
from streamid.events import Enrolment, wall_clock
from streamid.service.loop import Events, promise
from streamid.session import Session
from streamid.voices.inspection import SpeechCounter

MAX_RECORDERS = 200  # in each pipeline
MAX_SECONDS = 300  # of the stream; so a recorder holds at most 19 MB
PIECES_PER_SECOND = 4  # a piece is kept if it or a neighbour holds speech
ENOUGH_SHARE = 0.5  # of the speech that was wanted, if the stream ends first
MIN_SPEECH_SECONDS = 8.0  # with much less, enrolment often misses that another person is being added to a known name


class Take(NamedTuple):
    samples: Samples
    rate: int
    progress: Enrolment


def restate(progress: Enrolment, **changes: Any) -> Enrolment:
    return msgspec.structs.replace(progress, at=wall_clock(), **changes)


class _Recorder:
    def __init__(self, session: Session, progress: Enrolment) -> None:
        self.progress, self.take = progress, promise()
        self.heard_seconds, self.reported_seconds = 0.0, -1
        self._session = session
        self._restart(0)

    def _restart(self, rate: int) -> None:
        self.rate, self.seconds, self.pieces = rate, 0.0, list[Samples]()
        self._count = SpeechCounter(self._session.gallery.model)
        self._waiting, self._position = np.zeros(0, np.float32), 0
        self._before: deque[Samples] = deque(maxlen=1)
        self._was_speech = False

    @property
    def done(self) -> bool:
        return self.seconds >= self.progress.wanted_seconds or self.heard_seconds >= MAX_SECONDS

    def hear(self, rate: int, samples: Samples) -> None:
        if rate != self.rate and len(samples):  # one recording has one band
            self._restart(rate)
        self._waiting, size = np.concatenate([self._waiting, samples]), rate // PIECES_PER_SECOND
        while len(self._waiting) >= size and len(samples) and not self.done:
            piece, self._waiting = self._waiting[:size].copy(), self._waiting[size:]
            batch = AudioBatch.of([Block(0, rate, self._position, piece)])
            before, self.seconds = self.seconds, self._count(batch)
            self._position += TICKS_PER_SECOND // PIECES_PER_SECOND
            self.heard_seconds += 1 / PIECES_PER_SECOND
            if self.seconds > before or self._was_speech:
                self.pieces += [*self._before, piece]
                self._before.clear()
            else:
                self._before.append(piece)
            self._was_speech = self.seconds > before


class Recorders(dict[int, _Recorder]):
    """By slot. Used on the engine's thread."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cancelled: dict[int, str] = {}

    def start(self, slot: int, speaker: str, seconds: float) -> Future[Take | None]:
        """The future gives None once a `refused` event has said why."""
        if len(self) >= MAX_RECORDERS:
            raise StreamidError(f"{MAX_RECORDERS} enrolments are under way; try again when one has finished")
        progress = Enrolment(self._session.streams[slot], 0.0, speaker, "listening", 0.0, seconds)
        self[slot] = _Recorder(self._session, progress)
        self._update(slot)
        return self[slot].take

    def cancel(self, slot: int, reason: str) -> None:
        self._cancelled[slot] = reason

    def hear(self, batch: AudioBatch, events: Events) -> None:
        """Adds `enrolment` events to those that the batch gave."""
        for index in np.flatnonzero(np.isin(batch.slots, list(self))).tolist():
            samples = batch.samples[batch.bounds[index] : batch.bounds[index + 1]]
            self[int(batch.slots[index])].hear(int(batch.rates[index]), samples)
        for slot, recorder in list(self.items()):
            if slot in batch.closed or slot in self._cancelled or recorder.done:
                self._update(slot)
                events.insert_before_end(self._finish(self.pop(slot), self._cancelled.pop(slot, None)))
            elif int(recorder.seconds) > recorder.reported_seconds:
                self._update(slot)
                recorder.reported_seconds = int(recorder.seconds)
                events.append(recorder.progress)

    def _update(self, slot: int) -> None:
        recorder, session = self[slot], self._session
        time = int(session.engine.frontend.framer.positions([slot])[0]) / TICKS_PER_SECOND
        tags = session.infos[slot].tags if slot in session.infos else recorder.progress.tags
        recorder.progress = restate(recorder.progress, time=time, seconds=recorder.seconds, tags=tags or None)

    def _finish(self, recorder: _Recorder, cancelled: str | None) -> Enrolment:
        progress = recorder.progress
        if not cancelled and progress.seconds >= max(ENOUGH_SHARE * progress.wanted_seconds, MIN_SPEECH_SECONDS):
            recorder.take.set_result(Take(np.concatenate(recorder.pieces), recorder.rate, progress))
            return progress
        recorder.take.set_result(None)
        when = f"in {MAX_SECONDS} s" if recorder.done else "before the stream ended"
        return restate(
            progress, state="refused", message=cancelled or f"only {progress.seconds:g} s of speech came {when}"
        )
