"""streamid enroll: its options. cli/enrolling.py does what they ask for."""

import argparse
import re
from pathlib import Path

from streamid.cli import options
from streamid.cli.model import SOURCES
from streamid.errors import StreamidError

_TIME = r"(?:\d+:){0,2}(?:\d+\.?\d*|\.\d+)"
_USAGE = "use `enroll NAME FILE...`, `enroll NAME --mic`, `enroll --from-dir DIR` or `enroll FILE --rttm FILE`"


def _span(text: str) -> tuple[float, float]:
    if not (times := re.fullmatch(rf"\s*({_TIME})\s*-\s*({_TIME})\s*", text, re.ASCII)):
        raise argparse.ArgumentTypeError("use START-END in seconds or m:ss, such as 12.5-40 or 1:05-1:50")
    start, end = (
        sum(float(part) * 60**power for power, part in enumerate(reversed(time.split(":")))) for time in times.groups()
    )
    if end <= start:
        raise argparse.ArgumentTypeError(f"{text} does not end after it starts")
    return start, end


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a known name gains the new audio")
    parser.add_argument("files", nargs="*", metavar="FILE", help="recordings, or folders of them")
    parser.add_argument("--from-dir", metavar="DIR", help="enrol every DIR/<name>/")
    parser.add_argument("--mic", action="store_true", help="record from the microphone")
    parser.add_argument("--device", dest="microphone.device", metavar="NAME", help="the microphone to use")
    parser.add_argument("--seconds", type=options.positive, default=30, help="of speech to record (default 30)")
    parser.add_argument("--group", action="append", default=[], help="put them in this group; may be repeated")
    parser.add_argument("--force", action="store_true", help="store audio even if it seems to hold another person")
    parser.add_argument("--preset", choices=("default", "paper"), help="the kind of models, for the whole folder")
    parser.add_argument("--embedding", metavar="MODEL", help=f"switch the folder to {SOURCES}")
    picking = parser.add_argument_group("picking one person out of a conversation")
    picking.add_argument("--channel", type=int, metavar="N", help="use only this channel, from 1, instead of their mix")
    picking.add_argument(
        "--range", type=_span, action="append", metavar="START-END", help="in seconds or m:ss; may be repeated"
    )
    picking.add_argument("--label", help="the turns with this label in `identify --timeline`, or in --rttm")
    picking.add_argument(
        "--rttm", type=Path, metavar="FILE", help="who spoke when; with no NAME, every label is enrolled as a name"
    )


def run(args: argparse.Namespace) -> int:
    config = options.load(args)
    if args.rttm and args.name is not None and not args.files and not args.mic:
        args.name, args.files = None, [args.name]
    _check(args)

    from streamid.cli.enrolling import enrol

    return enrol(args, config)


def _check(args: argparse.Namespace) -> None:
    sources = bool(args.files) + args.mic + bool(args.from_dir)
    if (args.range or args.rttm or args.label is not None) and (len(args.files) != 1 or Path(args.files[0]).is_dir()):
        raise StreamidError("--range, --label and --rttm pick from one audio file")
    if args.range and (args.rttm or args.label is not None):
        raise StreamidError("--range goes with neither --label nor --rttm")
    if not sources and args.name is None and not args.group and (args.embedding or args.preset):
        return
    if sources != 1 or (not args.rttm and (args.name is None) != bool(args.from_dir)):
        raise StreamidError(_USAGE)
