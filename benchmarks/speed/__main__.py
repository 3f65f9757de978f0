"""Times every interface beside its peer, and prints Markdown.

Needs Linux, two quiet cores, the `bench` extra, Mosquitto, PulseAudio and libbcg729.
"""

import argparse
import importlib
import os
import sys
import time
import traceback
from pathlib import Path

FILES = "identify", "timeline", "scoring", "callers"
LIVE = "codecs", "websocket", "twilio", "audiosocket", "push", "wyoming", "microphone", "api", "page", "startup"
STANDARD = (*FILES, *LIVE)
SECTIONS = (*STANDARD, "enroll", "jobs", "memory", "avx2", "load")
LOADS = {"default": 4000, "crowd": 2000, "embedding": 1000}


def _sections(text: str) -> list[str]:
    if not set(names := text.split(",")) <= set(SECTIONS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(SECTIONS)}")
    return names


def _loads(text: str) -> list[tuple[str, int]]:
    pairs = [each.partition("=")[::2] for each in text.split(",")]
    if not all(kind in LOADS and calls.isdecimal() for kind, calls in pairs):
        raise argparse.ArgumentTypeError(f"give KIND=CALLS, where KIND is one of {', '.join(LOADS)}")
    return [(kind, int(calls)) for kind, calls in pairs]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add, loads = parser.add_argument, ",".join(f"{kind}={calls}" for kind, calls in LOADS.items())
    add("speech", type=Path, metavar="SPEECH", help="holds enroll/, test/ and strangers/, by speaker")
    add("--embedding", type=Path, metavar="FILE", help="CAM++, for sherpa-onnx and for streamid beside its default")
    everything = f"of {', '.join(SECTIONS)}; by default, those up to {STANDARD[-1]}"
    add("--only", type=_sections, default=STANDARD, metavar="SECTION,...", help=everything)
    add("--calls", type=_loads, default=loads, metavar="KIND=N,...", help="for load; `crowd` has 10,000 voices")
    add("--seconds", type=int, default=300, help="of full load, after the minute that it takes to build up")
    add("--quick", action="store_true", help="tiny inputs, only to see that it works")
    add("--prepare", action="store_true", help="only enrol and cache the voices, which needs no quiet machine")
    args = parser.parse_args()
    for part in "enroll", "test", "strangers":
        if not (args.speech / part).is_dir():
            parser.error(f"{args.speech / part} is not a folder")
    return args


def main() -> int:
    """Returns 1 if a section could not be measured."""
    args = _parse()
    # Before NumPy loads, for this process and its children: one thread, and the kernel that OpenBLAS itself chooses.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(variable, None)

    from benchmarks.speed import machine, report, rivals, timing
    from benchmarks.speed.inputs import Inputs

    inputs, failed, columns = Inputs(args.speech, args.embedding, args.quick), [], None
    rivals.compile_kernels(inputs)
    if args.prepare:
        inputs.prepare()
        return 0
    print(machine.describe())
    for name in args.only:
        section, began = importlib.import_module(f"benchmarks.speed.sections.{name}"), time.monotonic()
        if columns != (columns := getattr(section, "COLUMNS", report.COLUMNS)):
            print(report.header(columns))
        try:
            with timing.on_cores(1):
                for row in section.run(inputs, args.calls, args.seconds) if name == "load" else section.run(inputs):
                    print(report.line(row), flush=True)
        except Exception:  # the other sections are still worth having
            traceback.print_exc()
            failed.append(name)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if failed:
        print(f"\nCould not be measured: {', '.join(failed)}.")
    return int(bool(failed))


sys.exit(main())
