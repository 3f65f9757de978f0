"""The CPU that `listen` takes on one microphone. Needs Linux and PulseAudio."""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from pathlib import Path

from benchmarks.rtp_load import cpu_seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from pulse_rig import Pulse
from rigs import STREAMID

SETTLE_SECONDS = 2


def drain(terminal: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if select.select([terminal], [], [], left)[0]:
            os.read(terminal, 65536)


def core_share(models: str, speech: str, options: list[str], columns: int, rows: int, seconds: float) -> float:
    terminal, output = pty.openpty()
    termios.tcsetwinsize(output, (rows, columns))
    with Pulse() as pulse:
        pulse.start()
        command = [*STREAMID, "listen", "--device", "pulse", "--models", models, *options]
        with subprocess.Popen(command, stdout=output, env={**pulse.env, "TERM": "xterm-256color"}) as listener:
            os.close(output)
            os.read(terminal, 1)  # it is listening
            pulse.play(speech)
            drain(terminal, SETTLE_SECONDS)
            before = cpu_seconds(listener.pid)
            drain(terminal, seconds)
            used = cpu_seconds(listener.pid) - before
            listener.kill()
    os.close(terminal)
    return used / seconds
