"""`callers` as a whole command, on 20 s telephone calls that are cut at several places from the same recordings."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.callers import calls, write
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, figure
from benchmarks.speed.timing import best, module
from streamid.audio import TELEPHONE_RATE


def run(inputs: Inputs) -> Iterator[Row]:
    offsets = range(0, 2 * inputs.size(10, 1) * TELEPHONE_RATE, 2 * TELEPHONE_RATE)
    archive = [call for offset in offsets for call in calls(inputs.speech.parent, offset=offset)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as nobody:
        write(Path(folder), archive)
        (seconds,) = best(module("streamid", "callers", folder, "--json", "--models", nobody), repeats=1)
    yield figure(f"`callers`, {len(archive):,} calls of 20 s", seconds, "s")
