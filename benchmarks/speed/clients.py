"""The cost of audio that clients send over TCP. They run on the other core."""

import asyncio
import os
import re
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import aiohttp
import msgspec
import soundfile

from benchmarks.rtp_load import cpu_seconds
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.peers import Band
from benchmarks.speed.rivals import audio_seconds, share_right
from benchmarks.speed.timing import CORES, on_cores

MESSAGE_SECONDS = 0.02

Client = Callable[[aiohttp.ClientSession, int, str, str], Awaitable[None]]  # given the port, its call's id and a file


def pcm(file: str) -> bytes:
    return soundfile.read(file, dtype="int16")[0].tobytes()


def pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


async def in_real_time(send: Callable[[Any], Awaitable[None]], messages: Sequence[Any]) -> None:
    began = time.monotonic()
    for number, message in enumerate(messages):
        await asyncio.sleep(began + number * MESSAGE_SECONDS - time.monotonic())
        await send(message)


def client_cost(inputs: Inputs, flag: str, client: Client, band: Band) -> float:
    """In milliseconds for a second of audio. `flag` is the option of `listen` that opens the port."""
    files = inputs.clips(inputs.live_calls, f"WAV {band.rate // 1000} kHz", inputs.live_seconds)
    command = [sys.executable, "-m", "streamid", "listen", "--no-microphone", "--json", "--models", inputs.models()]
    with (
        TemporaryFile() as output,
        subprocess.Popen([*command, flag, "0"], stdout=output, stderr=subprocess.PIPE, text=True) as listener,
    ):
        try:
            if not (ready := next((line for line in listener.stderr if "Listening" in line), None)):
                raise RuntimeError("listen did not start")
            before = cpu_seconds(listener.pid)
            with on_cores(1):
                os.sched_setaffinity(0, CORES[:1])
                asyncio.run(_run_all(client, int(re.findall(r":(\d+)", ready)[-1]), files))
            used = cpu_seconds(listener.pid) - before
        finally:
            listener.terminate()
            listener.wait()
        output.seek(0)
        ends = [event for event in map(msgspec.json.decode, output) if event["event"] == "end"]
    names = {event["tags"]["call_id"]: event["best"] for event in ends}
    share_right([names[_call_id(number)] for number in range(len(files))], files)
    if abs(sum(event["time"] for event in ends) - (seconds := audio_seconds(files))) > 0.01:
        raise RuntimeError(f"not all of the audio in {Path(files[0]).parents[1]} was heard")
    return 1000 * used / seconds


async def _run_all(client: Client, port: int, files: Sequence[str]) -> None:
    async def start(number: int, file: str) -> None:
        await asyncio.sleep(0.25 * number / len(files))  # unrelated clients are not in step
        await client(session, port, _call_id(number), file)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, asyncio.timeout(120):
        await asyncio.gather(*map(start, range(len(files)), files, strict=True))


def _call_id(number: int) -> str:
    return f"00000000-0000-0000-0000-{number:012}"
