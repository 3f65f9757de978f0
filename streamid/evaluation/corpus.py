"""Finds a corpus's speakers and splits their audio into training and test, which never overlap.

Past a fixed budget only places in files are kept, and audio is read again when it is needed.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from streamid.audio import Block, Samples
from streamid.engine.tally import NOBODY
from streamid.errors import AudioError, StreamidError
from streamid.models.model import Model
from streamid.sources.files import find_speakers
from streamid.voices.inspection import Inspector
from streamid.voices.profile import MIN_ENROLLED_SECONDS
from streamid.voices.recording import Recording

PAPER_TRAIN_SECONDS = (30.0, 60.0)
NEAR_ENOUGH = 0.98  # a recording that was cut to a minute may be a few samples short of one
TAKE_SECONDS = 120  # short test recordings are joined up to this, so that segments can be longer than they are
KEPT_BYTES = 256 << 20  # of decoded audio


class Track(Protocol):
    """Passes items through, showing progress."""

    def __call__[Item](self, sequence: Iterable[Item], *, description: str) -> Iterable[Item]: ...


class Excerpt(NamedTuple):
    path: str
    rate: int
    start: int  # in samples at the engine's rate
    stop: int
    telephone_band: bool
    kept: Samples | None  # the whole file

    @property
    def seconds(self) -> float:
        return (self.stop - self.start) / self.rate

    def read(self) -> Block:
        samples = Recording.read(self.path).block.samples if self.kept is None else self.kept
        return Block(0, self.rate, 0, samples[self.start : self.stop])


class Take(NamedTuple):
    """One or more test recordings of a speaker, joined into a stream."""

    speaker: int
    excerpts: tuple[Excerpt, ...]

    @property
    def rate(self) -> int:
        return self.excerpts[0].rate

    @property
    def seconds(self) -> float:
        return _seconds(self.excerpts)

    def read(self) -> Samples:
        return np.concatenate([excerpt.read().samples for excerpt in self.excerpts])

    def spans(self) -> Iterable[tuple[int, int]]:
        """Where each recording lies in the stream, in samples."""
        return itertools.pairwise([0, *itertools.accumulate(each.stop - each.start for each in self.excerpts)])

    def trials(self, seconds: float) -> list[Block]:
        """Cut back to back."""
        samples, size = self.read(), round(seconds * self.rate)
        return [Block(0, self.rate, 0, samples[at : at + size]) for at in range(0, len(samples) - size + 1, size)]


@dataclass
class Corpus:
    train_seconds: tuple[float, ...] = ()
    names: list[str] = field(default_factory=list)
    training: list[list[Excerpt]] = field(default_factory=list)  # by speaker, for the longest training length
    tests: list[Take] = field(default_factory=list)
    strangers: list[Take] = field(default_factory=list)  # numbered among themselves
    left_out: list[str] = field(default_factory=list)  # messages
    unreadable: int = 0  # files

    def owned_takes(self) -> list[tuple[Take, int]]:
        """Each with its speaker, who is NOBODY for a stranger."""
        return [*((take, take.speaker) for take in self.tests), *((take, NOBODY) for take in self.strangers)]


def read_corpus(
    folder: Path,
    model: Model,
    train_seconds: Sequence[float] | None,
    train_files: int,
    test_seconds: float,
    track: Track,
    warn: Callable[[str], None],
) -> Corpus:
    """A speaker needs the longest training length, and `test_seconds` more."""
    corpus = Corpus()
    survey = _Survey(corpus, model, track, warn)
    if parted := (folder / "enroll").is_dir() and (folder / "test").is_dir():
        pools, tests = survey.speakers(folder / "enroll", keep=False), survey.speakers(folder / "test")
        for name in sorted(tests.keys() - pools.keys()):
            survey.leave_out(f"{name} is in test/ but not in enroll/; voices that are not enrolled go in strangers/")
    else:
        pools, tests = survey.speakers(folder), {}
    if not any(pools.values()):
        raise StreamidError(
            f"{folder} has no usable audio in <speaker>/ folders, nor in enroll/<speaker>/ beside test/<speaker>/"
        )

    totals = [_seconds(pool) for pool in pools.values()]
    spare = totals if parted else [max(total - 2 * test_seconds, total / 2) for total in totals]
    corpus.train_seconds = tuple(sorted(set(train_seconds or _affordable(spare))))
    longest = corpus.train_seconds[-1]
    for name, pool in pools.items():
        training, rest = draw_evenly(pool, longest, len(pool) if parted else train_files)
        takes = _join(len(corpus.names), tests.get(name, []) if parted else rest)
        if _seconds(training) < NEAR_ENOUGH * longest:
            survey.leave_out(f"{name} has too little audio: {_seconds(pool):.1f} s, and training takes {longest:g} s")
        elif (most := max((take.seconds for take in takes), default=0)) < test_seconds:
            survey.leave_out(f"{name} has too little test audio: {most:.1f} s, and a segment takes {test_seconds:g} s")
        else:
            corpus.names.append(name)
            corpus.training.append(training)
            corpus.tests += takes
    if not corpus.names:
        raise StreamidError("every speaker has too little audio; lower --train-seconds or --segment-seconds")

    if parted and (folder / "strangers").is_dir():
        for number, (name, excerpts) in enumerate(survey.speakers(folder / "strangers").items()):
            takes = [take for take in _join(number, excerpts) if take.seconds >= test_seconds]
            if name in pools:
                survey.leave_out(f"{name} is in enroll/, so cannot also be a stranger")
            elif not takes:
                survey.leave_out(f"the stranger {name} has too little audio: a segment takes {test_seconds:g} s")
            else:
                corpus.strangers += takes
    if len(corpus.names) == 1 and not corpus.strangers:
        raise StreamidError(
            f"only one speaker, {corpus.names[0]}, has enough audio, and there is nobody to mistake them for. "
            "Add speakers, or use enroll/, test/ and strangers/"
        )
    return corpus


def draw_evenly(pool: Sequence[Excerpt], seconds: float, files: int) -> tuple[list[Excerpt], list[Excerpt]]:
    """Equal shares from the start of the first recordings, and all the rest. It goes past `files` only if it must."""
    while files < len(pool) and _seconds(pool[:files]) < seconds:
        files += 1
    share = wanted = seconds
    for index, size in enumerate(sizes := sorted(excerpt.seconds for excerpt in pool[:files])):
        if size >= (share := wanted / (len(sizes) - index)):
            break
        wanted -= size  # a short recording gives all that it has, and the others make up for it
    cuts = [(each, min(each.start + round(share * each.rate), each.stop)) for each in pool[:files]]
    drawn = [each._replace(stop=cut) for each, cut in cuts]
    return drawn, [*(each._replace(start=cut) for each, cut in cuts if cut < each.stop), *pool[files:]]


def _affordable(spare_seconds: list[float]) -> list[float]:
    """The paper's training lengths that most speakers reach or, failing both, what nearly all of them have."""
    usable = [seconds for seconds in spare_seconds if seconds >= MIN_ENROLLED_SECONDS] or [MIN_ENROLLED_SECONDS]
    typical = statistics.median_low(usable)
    lengths = [length for length in PAPER_TRAIN_SECONDS if typical >= NEAR_ENOUGH * length]
    return lengths or [math.floor(min(seconds for seconds in usable if seconds >= typical / 2))]


def _join(speaker: int, excerpts: Sequence[Excerpt]) -> list[Take]:
    def kind(excerpt: Excerpt) -> tuple[int, bool]:
        return excerpt.rate, excerpt.telephone_band

    runs: list[list[Excerpt]] = []
    for excerpt in sorted(excerpts, key=kind):
        if not runs or kind(runs[-1][0]) != kind(excerpt) or _seconds(runs[-1]) >= TAKE_SECONDS:
            runs.append([])
        runs[-1].append(excerpt)
    return [Take(speaker, tuple(run)) for run in runs]


def _seconds(excerpts: Iterable[Excerpt]) -> float:
    return sum(excerpt.seconds for excerpt in excerpts)


class _Survey:
    """Reads every file once, to pass over those that are unreadable, silent or copies."""

    def __init__(self, corpus: Corpus, model: Model, track: Track, warn: Callable[[str], None]) -> None:
        self._corpus, self._track, self._warn = corpus, track, warn
        self._inspector = Inspector(model)
        self._seen: dict[str, str] = {}  # digest: path
        self._room = KEPT_BYTES

    def leave_out(self, message: str) -> None:
        self._corpus.left_out.append(message)
        self._warn(f"Left out: {message}")

    def speakers(self, folder: Path, keep: bool = True) -> dict[str, list[Excerpt]]:
        """`keep` is for audio that is read by many experiments."""
        found = [(name, paths) for name, paths in find_speakers(folder).items() if paths]
        tracked = self._track(found, description=f"Reading {folder.name}")
        return {name: list(self._usable(paths, keep)) for name, paths in tracked}

    def _usable(self, paths: list[str], keep: bool) -> Iterator[Excerpt]:
        for path in paths:
            try:
                recording = Recording.read(path)
                content = self._inspector.inspect(recording)
            except AudioError as error:
                self._corpus.unreadable += 1
                self.leave_out(str(error))
                continue
            if (first := self._seen.setdefault(recording.digest, path)) != path:
                self.leave_out(f"{path} holds the same audio as {first}")
            else:
                _, rate, _, samples = recording.block
                self._room -= samples.nbytes if keep else 0
                kept = samples if keep and self._room > 0 else None
                yield Excerpt(path, rate, 0, len(samples), content.telephone_band, kept)
