"""`listen` on one microphone, which is a PulseAudio null sink playing speech. The sound server and the terminal
emulator are not counted."""

from collections.abc import Iterator

from benchmarks.microphone import core_share
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, beside
from benchmarks.speed.timing import on_cores


def run(inputs: Inputs) -> Iterator[Row]:
    models, speech, seconds = str(inputs.models()), inputs.clips(1, seconds=60)[0], inputs.size(10, 3)
    with on_cores(2):
        plain, dashboard = (100 * core_share(models, speech, flags, 80, 24, seconds) for flags in (["--json"], []))
    yield beside("One microphone, share of a core", plain, dashboard, "%", "with the dashboard")
