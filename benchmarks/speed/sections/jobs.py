"""`identify --jobs` as a whole command on two cores, by the clock."""

import time
from collections.abc import Iterator

from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.report import Row, faster
from benchmarks.speed.timing import best, module, on_cores


def run(inputs: Inputs) -> Iterator[Row]:
    count = inputs.size(768, SPEAKERS)
    files = inputs.clips(SPEAKERS, "FLAC", 60) * (count // SPEAKERS)
    command = "streamid", "identify", *files, "--json", "--models", inputs.models(), "--jobs"
    with on_cores(2):
        seconds = best(module(*command, 2), module(*command, 1), repeats=1, clock=time.monotonic)
    yield faster(f"`--jobs 2`, {len(files)} FLAC files of a minute", *seconds, "s", "`--jobs 1`")
