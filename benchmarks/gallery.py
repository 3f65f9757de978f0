"""What a large gallery costs beside a small one: python -m benchmarks.gallery CORPUS

The folders are real, but beyond CORPUS/speech/enroll their voices are **synthetic**: random embeddings and
supervectors, with no audio. They cost the same to load and to score, and say nothing about accuracy. Each takes about
35 KB of the temporary folder while this runs. Every figure comes from a new process. Linux only.
"""

import gc
import multiprocessing
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import soundfile

from benchmarks import rtp_load, trials
from benchmarks.channels import recordings
from benchmarks.crowds import fill
from benchmarks.folders import Folders, open_folders, parser_for
from benchmarks.speed.timing import best, module
from benchmarks.trials import Rows
from streamid import Identifier, Stream
from streamid.audio import WIDE_RATE, Samples
from streamid.voices.loading import Loader

STREAMS, STREAM_SECONDS = 16, 30


def _in_new_process(job: Callable[..., dict[str, float]], *arguments: object) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def _claims(identifier: Identifier, speech: dict[str, Samples]) -> dict[str, float]:
    claims = [(name, samples[: 5 * WIDE_RATE]) for name, samples in speech.items()]
    (seconds,) = best(lambda: [identifier.verify(*claim) for claim in claims])
    return {"One claim of 5 s: CPU, ms": 1000 * seconds / len(claims)}


def _streams(identifier: Identifier, speech: dict[str, Samples]) -> dict[str, float]:
    def feed(calls: list[Samples]) -> list[Stream]:
        streams = [identifier.stream() for _ in calls]
        for stream, samples in zip(streams, calls, strict=True):
            for second in np.array_split(samples, STREAM_SECONDS):
                stream.push(second)
        return streams

    first, *calls = speech.values()
    timed, weighed = calls[:STREAMS], calls[-STREAMS:]
    feed([first])  # loads the gallery and the kernels
    (seconds,) = best(lambda: feed(timed), repeats=1)
    tracemalloc.start()
    streams = feed(weighed)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    streams.clear()
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return {
        f"A `Stream` opened and fed {STREAM_SECONDS} s: CPU, ms": 1000 * seconds / len(timed),
        "The same: its own memory, KB": (held - kept) / 1000 / len(weighed),
        "The same, with the voices that it brought into the shared cache, KB": held / 1000 / len(weighed),
    }


def _python(models: Path, speech: dict[str, Samples]) -> dict[str, float]:
    identifier = Identifier(models)
    return _streams(identifier, speech) | _claims(identifier, speech)


def _use(folders: Folders, models: Path) -> dict[str, float]:
    return _in_new_process(_python, models, recordings(folders.corpus, "speech/test", seconds=STREAM_SECONDS))


def _add_in_python(models: Path, voices: list[Samples]) -> dict[str, float]:
    identifier, names = Identifier(models), iter(range(len(voices)))
    (seconds,) = best(lambda: identifier.enroll(f"new {(number := next(names))}", voices[number]), repeats=len(voices))
    return {"Adding a voice in a running program: CPU, s": seconds}


def _upkeep(folders: Folders, models: Path) -> dict[str, float]:
    began, listener = time.monotonic(), rtp_load.Listener(models, psutil.Process().cpu_affinity()[-1])
    try:
        listener.wait_until_ready()
        (cpu, memory), seconds = listener.usage(), time.monotonic() - began
    finally:
        listener.close()
    figures = {"`listen` until ready: s": seconds, "The same: CPU, s": cpu, "Its resident memory, MB": memory / 1e6}
    first, *others = list(recordings(folders.corpus, "speech/strangers", seconds=20).values())[:4]
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        soundfile.write(file.name, first, WIDE_RATE)
        (seconds,) = best(module("streamid", "enroll", "new", file.name, "--models", models), repeats=1)
    figures |= {"Adding a voice with `enroll`: CPU, s": seconds} | _in_new_process(_add_in_python, models, others)
    identifier = Identifier(models)
    for name in [name for name in identifier.speakers if name.startswith("new")]:
        identifier.remove(name)
    return figures


MEASURES = {"use": _use, "upkeep": _upkeep}


def compare(folders: Folders, sizes: dict[str, int]) -> Rows:
    everyone = folders.everyone()
    small, large = (folders.household(everyone, everyone.speakers) for _ in range(2))
    _in_new_process(_python, small.config.models_folder, recordings(folders.corpus, "speech/test", seconds=2))
    for name, voices in sorted(sizes.items(), key=lambda pair: pair[1]):
        fill(Loader(large.config), voices)
        few, many = (MEASURES[name](folders, each.config.models_folder) for each in (small, large))
        for measure, base in few.items():
            label = f"{measure}, with {len(everyone.speakers)} / {voices:,} voices"
            yield label, f"{base:,.2f} / {many[measure]:,.2f} = {many[measure] / base:.2f}x"


def main() -> None:
    parser = parser_for(__doc__, MEASURES)
    parser.add_argument("--voices", type=int, nargs=2, default=(10_000, 100_000), help="for use, and for upkeep")
    args = parser.parse_args()
    if args.embedding:
        parser.error("only the built-in network is measured")
    with open_folders(args) as folders:
        trials.print_table(
            [
                compare(
                    folders, {name: size for name, size in zip(MEASURES, args.voices, strict=True) if name in args.only}
                )
            ]
        )


if __name__ == "__main__":
    main()
