"""The audio of the last few turns, so that a person can say whose they were. It is off at every start."""

import itertools
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamid.audio import TICKS_PER_SECOND, AudioBatch, Block, to_pcm16
from streamid.events import Turn
from streamid.service.loop import Events
from streamid.service.pipeline import SourcePipeline

MAX_TURNS = 50
MAX_TURN_SECONDS = 30  # of a longer turn, the end is kept
KEPT_SECONDS = 30 * 60
MAX_STREAMS = 16  # of each source: every room of a house, and no burden beside thousands of calls
HISTORY_SECONDS = MAX_TURN_SECONDS + 10  # a turn is reported some seconds after it has ended

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Clip:
    turn: Turn
    pcm: NDArray[np.int16]
    rate: int
    said_to_be: str | None = None
    learnt: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    kept_at: float = field(default_factory=time.monotonic)

    @property
    def waiting(self) -> bool:
        return self.said_to_be is not None and not self.learnt


class RecentTurns:
    """In memory only. Any thread may use it."""

    def __init__(self, pipelines: Sequence[SourcePipeline]) -> None:
        self.keeping = False
        self.revision = 0  # rises with every change
        self._clips: list[Clip] = []
        self._lock = threading.Lock()
        for pipeline in pipelines:
            pipeline.taps.append(_Recorder(self, pipeline).hear)

    def keep(self, keeping: bool) -> None:
        """Turning it off forgets everything."""
        if keeping != self.keeping:
            log.info("%s the audio of recent turns in memory", "Keeping" if keeping else "No longer keeping")
            with self._lock:
                self.keeping, self._clips = keeping, []
                self.revision += 1

    def clips(self) -> list[Clip]:
        """The newest first."""
        return self._clips[::-1]

    def add(self, clip: Clip) -> None:
        with self._lock:
            if self.keeping:
                self._clips.append(clip)
                if len(self._clips) > MAX_TURNS:  # what a person has corrected goes last
                    self._clips.remove(min(self._clips[:-1], key=lambda each: each.waiting))
                self.revision += 1

    def mark(self, clips: Sequence[Clip], name: str | None, learnt: bool = False) -> None:
        with self._lock:
            for clip in clips:
                clip.said_to_be, clip.learnt = name, learnt
            self.revision += 1

    def rename(self, old: str, new: str) -> None:
        with self._lock:
            for clip in self._clips:
                if clip.said_to_be == old:
                    clip.said_to_be = new
                if clip.turn.speaker == old:
                    clip.turn = replace(clip.turn, speaker=new, best=new, label=new)
            self.revision += 1

    def forget(self, clips: Sequence[Clip]) -> None:
        with self._lock:
            self._clips = [clip for clip in self._clips if clip not in clips]
            self.revision += 1

    def forget_speaker(self, name: str) -> None:
        self.forget([clip for clip in self.clips() if (clip.said_to_be or clip.turn.speaker) == name])

    def expire(self) -> None:
        oldest = time.monotonic() - KEPT_SECONDS
        if any(clip.kept_at < oldest for clip in self._clips[:1]):
            self.forget([clip for clip in self.clips() if clip.kept_at < oldest])


class _Recorder:
    """Follows some of one pipeline's streams, on its engine's thread."""

    def __init__(self, recent: RecentTurns, pipeline: SourcePipeline) -> None:
        self._recent, self._pipeline = recent, pipeline
        self._histories: dict[int, tuple[str, deque[Block]]] = {}  # by slot

    def hear(self, batch: AudioBatch, events: Events) -> None:
        if not self._recent.keeping:
            self._histories.clear()
            return
        self._recent.expire()
        self._follow_more(batch)
        for index in np.flatnonzero(np.isin(batch.slots, list(self._histories))).tolist():
            samples = batch.samples[batch.bounds[index] : batch.bounds[index + 1]].copy()  # a source reuses its buffer
            slot, rate, position = (int(column[index]) for column in (batch.slots, batch.rates, batch.positions))
            self._histories[slot][1].append(Block(slot, rate, position, samples))
        by_name = dict(self._histories.values())
        for event in events:
            if type(event) is Turn and (blocks := by_name.get(event.stream)) and (clip := _cut(event, blocks)):
                self._recent.add(clip)
        for slot, (_, blocks) in list(self._histories.items()):
            while blocks and _end(blocks[0]) < _end(blocks[-1]) - HISTORY_SECONDS * TICKS_PER_SECOND:
                blocks.popleft()
            if slot in batch.closed:
                del self._histories[slot]

    def _follow_more(self, batch: AudioBatch) -> None:
        """A stream that opens and closes in one batch is no longer among the session's."""
        for slot, name in itertools.chain(batch.opened.items(), reversed(self._pipeline.session.streams.items())):
            if len(self._histories) >= MAX_STREAMS:
                return
            self._histories.setdefault(slot, (name, deque()))


def _end(block: Block) -> int:
    return block.position + len(block.samples) * TICKS_PER_SECOND // block.rate


def _cut(turn: Turn, blocks: Sequence[Block]) -> Clip | None:
    start, end = (round(time * TICKS_PER_SECOND) for time in (max(turn.start, turn.end - MAX_TURN_SECONDS), turn.end))
    within = [block for block in blocks if len(block.samples) and block.position < end and _end(block) > start]
    if not within:
        return None
    rate = within[-1].rate
    step = TICKS_PER_SECOND // rate
    pieces = [
        block.samples[max(start - block.position, 0) // step : (end - block.position) // step]
        for block in within
        if block.rate == rate
    ]
    return Clip(turn, to_pcm16(np.concatenate(pieces)), rate)
