"""streamid train"""

import argparse
import importlib.util
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streamid.errors import StreamidError
from streamid.terminal.text import say

STEPS = 20_000  # of the shipped model


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to {2**32 - 1}")
    return int(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def _folder(text: str) -> Path:
    """So that `.` has a name. A link keeps its own."""
    return Path(os.path.abspath(text))  # noqa: PTH100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for kind, text in {
        "speakers": "a corpus, as DIR/<speaker>/**/<audio>",
        "rooms": "measured impulse responses",
        "noises": "recordings of one kind of noise or music, without speech",
    }.items():
        parser.add_argument(
            f"--{kind}",
            type=_folder,
            action="extend",
            nargs="+",
            default=[],
            required=kind == "speakers",
            metavar="DIR",
            help=text,
        )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="DIR", help="for the model; the same command resumes"
    )
    parser.add_argument("--steps", type=count, default=STEPS, metavar="N", help=f"of the embedder (default {STEPS})")
    parser.add_argument("--seed", type=seed, default=0, metavar="N")
    parser.add_argument(
        "--private",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="keep these folders' audio out of cohort.npz",
    )


def run(args: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("torch", "onnx"))):
        raise StreamidError("training needs PyTorch and onnx: pip install 'streamid[train]'")
    from streamid.training.plan import Plan
    from streamid.training.recipe import train

    train(Plan(args.speakers, args.rooms, args.noises, args.private, args.steps, args.seed), args.output, _stage)
    say(f"Done. To use it: {shlex.join(['streamid', 'model', str(args.output)])}")
    return 0


@contextmanager
def _stage(name: str) -> Iterator[Callable[[float], None]]:
    from streamid.progress import progress_bar

    say(f"Stage: {name}")
    with progress_bar(name) as advance:
        yield advance
