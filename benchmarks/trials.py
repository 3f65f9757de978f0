"""Trial audio and its truth, for the accuracy benchmarks.

CORPUS holds speech/{enroll,test,test-same,strangers}, acoustics/, meeting/ and make_trials.py.
"""

import itertools
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from streamid import Decision, End, Identifier
from streamid.audio import WIDE_RATE, Samples
from streamid.sources.files import read_audio

CACHE = platformdirs.user_cache_path("streamid-trials")
CONDITIONS = ("clean", "room", "phone", "voip")
FIRST_SCORED_SECONDS = 2.0

Rows = Iterator[tuple[str, str]]  # a measure, and its figures


class Span(NamedTuple):
    start: float
    end: float
    speaker: str


def make(
    corpus: Path, part: str = "test", condition: str = "clean", seconds: int = 5, conversations: int = 0
) -> list[str]:
    folder = CACHE / f"{part}-{condition}-{seconds}-{conversations}"
    if not folder.exists():
        options = "--part", part, "--condition", condition, "--seconds", seconds, "--conversations", conversations
        subprocess.run([sys.executable, corpus / "make_trials.py", f"{folder}.new", *map(str, options)], check=True)
        Path(f"{folder}.new").rename(folder)
    return sorted(map(str, folder.rglob("*.wav")))


def enrol(folder: Path, *arguments: object) -> Identifier:
    command = [sys.executable, "-m", "streamid", "enroll", "--models", folder, *arguments]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return Identifier(folder)


def truth(path: str) -> str:
    return Path(path).parent.name


def percent(hits: Iterable[bool]) -> float:
    return 100 * float(np.mean(list(hits)))


def error(ends: Iterable[End]) -> float:
    return percent(end.best != truth(end.stream) for end in ends)


def read_spans(rttm: Path, recording: str) -> list[Span]:
    rows = (line.split() for line in rttm.read_text().splitlines())
    return [Span(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows if row[1] == recording]


def misattributions(decisions: Sequence[tuple[float, str | None]], spans: Sequence[Span]) -> list[bool]:
    """Every 0.25 s in which one person talks: is the latest decision someone else?"""
    times, wrong = [time for time, _ in decisions], []
    for now in np.arange(FIRST_SCORED_SECONDS, max(span.end for span in spans), 0.25):
        if len(talking := {span.speaker for span in spans if span.start <= now < span.end}) == 1:
            latest = np.searchsorted(times, now, "right") - 1
            wrong.append(latest < 0 or decisions[latest][1] not in talking)
    return wrong


def live(identifier: Identifier, samples: Samples, rate: int = WIDE_RATE) -> list[Decision]:
    with identifier.stream(rate) as stream:
        return stream.push(samples)


def state_changes(decisions: Iterable[Decision], waits: bool = True) -> int:
    """Of the state or the name, pauses aside. Without `waits`, the `undecided` that follows a pause is part of it."""
    answers, paused = [("undecided", None)], True
    for each in decisions:
        paused = each.state == "silence" or (paused and each.state == "undecided" and not waits)
        answers += [] if paused else [(each.state, each.speaker)]
    return sum(before != after for before, after in itertools.pairwise(answers))


def follow(identifier: Identifier, path: str | Path) -> list[tuple[float, str | None]]:
    return [(decision.time, decision.best) for decision in live(identifier, *read_audio(path))]


def conversations(corpus: Path) -> list[tuple[str, list[Span]]]:
    paths = make(corpus, conversations=8)
    return [(path, read_spans(Path(path).with_suffix(".rttm"), Path(path).stem)) for path in paths]


def meeting(corpus: Path, stretch: str) -> tuple[Path, list[Span], dict[str, Samples]]:
    """A stretch's file, its spans, and each person's speech without overlaps."""
    path, spans = corpus / "meeting" / f"{stretch}.flac", read_spans(corpus / "meeting/turns.rttm", stretch)
    samples, rate = read_audio(path)
    talking = {span.speaker: np.zeros(len(samples), bool) for span in spans}
    for span in spans:
        talking[span.speaker][round(span.start * rate) : round(span.end * rate)] = True
    alone = sum(talking.values()) == 1
    return path, spans, {name: samples[mask & alone] for name, mask in talking.items()}


def print_table(tables: Iterable[Rows]) -> None:
    print("| Measure | Result |\n|---|---|")
    for rows in tables:
        for measure, figure in rows:
            print(f"| {measure} | {figure} |", flush=True)
