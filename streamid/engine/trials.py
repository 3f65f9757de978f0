"""Judges whole streams where no events are wanted: for claims, for enrolment's checks and for experiments."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamid.audio import AudioBatch, Block
from streamid.config.engine import DecisionSettings
from streamid.engine.engine import Decisions, Engine
from streamid.engine.gallery import Gallery
from streamid.engine.summary import Summary

TRIALS_IN_BATCH = 32


class Judged(NamedTuple):
    """For each stream, in the order that they closed."""

    decisions: Decisions
    summaries: list[Summary]


class TrialJudge:
    def __init__(self, gallery: Gallery, settings: DecisionSettings, thorough: bool = False) -> None:
        self.engine = Engine(gallery, settings, decisions=False, turns=False, thorough=thorough)

    def streams(self, batches: Iterable[AudioBatch]) -> Judged:
        """There must be at least one."""
        engine, parts = self.engine, []
        for batch in batches:
            engine.open(list(batch.opened))
            list(engine.process(batch))
            parts += [engine.close(list(batch.closed))] if batch.closed else []
            engine.take_turns()
        decisions, summaries = zip(*parts, strict=True)
        return Judged(join(decisions), [summary for part in summaries for summary in part])

    def trials(self, trials: Iterable[Block]) -> Judged:
        """Each block is a stream."""
        return self.streams(batches_of(trials))


def join(parts: Sequence[Decisions]) -> Decisions:
    return parts[0] if len(parts) == 1 else Decisions(*map(np.concatenate, zip(*parts, strict=True)))


def batches_of(trials: Iterable[Block]) -> Iterator[AudioBatch]:
    remaining = iter(trials)
    while blocks := [trial._replace(slot=slot) for slot, trial in enumerate(islice(remaining, TRIALS_IN_BATCH))]:
        slots = range(len(blocks))
        yield AudioBatch.of(blocks, dict.fromkeys(slots, ""), dict.fromkeys(slots))
