"""`callers` on 20 s telephone calls, as a whole command, and on ten times as many, cut at other places. `identify` on
the same files shows what the grouping adds."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.callers import accuracy, calls, write
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, dearer, figure
from benchmarks.speed.timing import best, module
from streamid.audio import TELEPHONE_RATE


def run(inputs: Inputs) -> Iterator[Row]:
    for times in 1, inputs.size(10, 2):
        offsets = range(0, 2 * times * TELEPHONE_RATE, 2 * TELEPHONE_RATE)
        archive = [call for offset in offsets for call in calls(inputs.speech.parent, offset=offset)]
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as nobody:
            write(Path(folder), archive)
            group = module("streamid", "callers", folder, "--json", "--models", nobody)
            identify = module("streamid", "identify", folder, "--json", "--models", inputs.models())
            precision, _ = accuracy(archive, group())
            yield dearer(f"{len(archive):,} calls", *best(group, identify, repeats=1), "s", "`identify`")
            yield figure("Their pairwise precision", precision, "%", ("at least", 95))
