"""How well `streamid callers` groups 20 s telephone calls, cut from each speaker's `enroll` and `test` recordings.

    python -m benchmarks.callers CORPUS [--embedding FILE] [--only LIST]

Precision is over all pairs of calls that are put together. Recall is over the pairs from a speaker's two recordings.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations, cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from benchmarks.channels import recordings
from benchmarks.folders import parser_for
from benchmarks.trials import Rows, percent, print_table
from streamid.audio import TELEPHONE_RATE, Samples

CALL_SAMPLES = 20 * TELEPHONE_RATE
PARTS = ("enroll", "test")
AGENTS, AGENT_SAMPLES = 2, 8 * TELEPHONE_RATE


class Call(NamedTuple):
    speaker: str
    part: str
    samples: Samples


def calls(corpus: Path, parts: Iterable[str] = PARTS, offset: int = 0) -> list[Call]:
    """Back to back from `offset`, where what is left over at the end goes round to the start."""
    return [
        Call(speaker, part, np.roll(samples, -offset)[at : at + CALL_SAMPLES])
        for part in parts
        for speaker, samples in recordings(corpus, f"speech/{part}", "phone").items()
        for at in range(0, max(len(samples) - CALL_SAMPLES, 0) + 1, CALL_SAMPLES)
    ]


def write(folder: Path, archive: Iterable[Call]) -> None:
    for number, call in enumerate(archive):
        soundfile.write(folder / f"{number}.wav", call.samples.clip(-1, 1), TELEPHONE_RATE, "ULAW")


def accuracy(archive: list[Call], output: bytes) -> tuple[float, float]:
    """Precision and recall, in percent. A call goes with the voice that speaks most in its first channel."""
    appearances = [
        (each["seconds"], int(Path(each["file"]).stem), caller["caller"])
        for caller in json.loads(output)["callers"]
        for each in caller["appearances"]
        if not each["stream"].endswith("#2")
    ]
    found = {number: caller for _, number, caller in sorted(appearances)}
    right, linked = [], []
    for (first, one), (second, other) in combinations(enumerate(archive), 2):
        if together := first in found and found[first] == found.get(second):
            right.append(one.speaker == other.speaker)
        if one.speaker == other.speaker and one.part != other.part:
            linked.append(together)
    return percent(right), percent(linked)


def _with_agents(archive: list[Call], mixed: bool) -> Iterator[Call]:
    """The first speakers answer everyone else: on a second channel, or in the middle of the only one."""
    agents = list(Counter(call.speaker for call in archive))[:AGENTS]
    theirs, rng = cycle(call for call in archive if call.speaker in agents), np.random.default_rng(0)
    for call in (call for call in archive if call.speaker not in agents):
        agent = np.roll(next(theirs).samples, rng.integers(CALL_SAMPLES))
        parts = np.split(call.samples, 2)
        both = np.concatenate([parts[0], agent[:AGENT_SAMPLES], parts[1]]) if mixed else np.c_[call.samples, agent]
        yield call._replace(samples=both)


CASES = {
    "all": ("Every cut", calls),
    "first": (
        "One cut of each recording",
        lambda corpus: list({call[:2]: call for call in calls(corpus)[::-1]}.values()),
    ),
    "crowd": (
        "Every cut, among callers who ring once",
        lambda corpus: calls(corpus, (*PARTS, "strangers", "background")),
    ),
    "stereo": ("Two agents on the second channel", lambda corpus: list(_with_agents(calls(corpus), mixed=False))),
    "mono": ("Two agents in the same channel", lambda corpus: list(_with_agents(calls(corpus), mixed=True))),
}


def _measure(corpus: Path, case: str, embedding: Path | None) -> Rows:
    title, make = CASES[case]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as nobody:
        write(Path(folder), archive := make(corpus))
        options = ["--json", "--models", nobody, *(["--embedding", embedding] if embedding else [])]
        output = subprocess.check_output([sys.executable, "-m", "streamid", "callers", folder, *options])
    precision, recall = accuracy(archive, output)
    size = f"{len(archive)} calls from {len({call.speaker for call in archive})} people"
    yield f"{title}: {size}", f"precision {precision:.1f}%, recall {recall:.1f}%"


if __name__ == "__main__":
    args = parser_for(__doc__, CASES).parse_args()
    print_table(_measure(args.corpus, case, args.embedding) for case in args.only)
