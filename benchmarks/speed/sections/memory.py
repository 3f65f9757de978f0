"""The peak resident memory of `identify` on one 8 kHz file. The `load` section has the memory of a live stream."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, beside


def _peak_megabytes(models: Path, file: str) -> float:
    """Sampled, because the peak that Linux reports for a child starts from its parent's size."""
    command, peak = [sys.executable, "-m", "streamid", "identify", file, "--json", "--models", models], 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"identify exited with {process.returncode}")
    return peak / 1e6


def run(inputs: Inputs) -> Iterator[Row]:
    hours = inputs.size(10, 2)
    short, long = (_peak_megabytes(inputs.models(), inputs.long_file(each, "WAV 8 kHz")) for each in (10, 60 * hours))
    yield beside(f"Peak memory of `identify` on {hours} hours", long, short, "MB", "10 minutes")
