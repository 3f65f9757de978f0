"""streamid identify"""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from streamid.cli import batches, options
from streamid.errors import StreamidError
from streamid.terminal.text import printable

if TYPE_CHECKING:
    from streamid.batch.identifier import Result
    from streamid.batch.inputs import Input


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batches.add_arguments(parser, channels="mix")
    options.add_json(parser)
    options.add_decision(parser)
    options.add_stream(parser)
    parser.add_argument("--timeline", action="store_true", help="list who spoke when; with --json, as `turn` events")
    parser.add_argument("--rttm", type=Path, metavar="FILE", help="write who spoke when as RTTM")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="append results as JSON, and skip the files that it already holds"
    )


def run(args: argparse.Namespace) -> int:
    from streamid.batch.inputs import find_inputs
    from streamid.batch.job import Job

    config, inputs = options.load(args), find_inputs(args.paths)
    _protect_files(args)
    batches.die_on_interrupt_if_piped(inputs)
    job = Job.load(config, args.channels, turns=args.timeline or bool(args.rttm))
    with ExitStack() as stack:
        if args.output:
            from streamid.batch.journal import Journal

            journal = stack.enter_context(closing(Journal(args.output, job.fingerprint, inputs)))
            remaining = [file for file in inputs if not journal.holds(file)]
            if held := len(inputs) - len(remaining):
                print(f"{held} of {len(inputs)} files are already done.", file=sys.stderr)
            results = journal.complete(inputs, batches.results(remaining, job, args, stack))
        else:
            results = batches.results(inputs, job, args, stack)
        if args.rttm:
            results = _write_rttm(results, inputs, stack.enter_context(args.rttm.open("w", encoding="utf-8")))
        quiet = args.output and not (args.json or args.timeline)
        if quiet or not sys.stdout.isatty():
            results = batches.with_progress(results, len(inputs), "Identifying", stack)
        return _print(results, args, quiet, width=max(len(file.name) for file in inputs))


def _protect_files(args: argparse.Namespace) -> None:
    """With its value forgotten, a flag takes the first recording for its output. The journal checks its own file."""
    if not args.rttm:
        return
    from streamid.batch.rttm import is_rttm

    if args.output and _same_file(args.rttm, args.output):
        raise StreamidError("--rttm and --output need different files")
    if args.rttm.is_file() and args.rttm.stat().st_size and not is_rttm(args.rttm):
        raise StreamidError(f"--rttm would overwrite {printable(args.rttm)}, which is not RTTM; name another file")


def _same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else os.path.realpath(one) == os.path.realpath(other)


def _write_rttm(results: Iterator[Result], inputs: list[Input], rttm: TextIO) -> Iterator[Result]:
    from streamid.batch.rttm import recording_ids, rttm_lines

    unwritten = recording_ids(file.name for file in inputs)
    for result in results:
        if result.path in unwritten:  # a file may be named twice
            rttm.write(rttm_lines(result.turns, result.path, unwritten.pop(result.path)))
            rttm.flush()
        yield result


def _print(results: Iterator[Result], args: argparse.Namespace, quiet: bool, width: int) -> int:
    from streamid.batch.identifier import by_stream
    from streamid.events import Failure, to_json_lines

    if readable := not (args.json or quiet):
        from streamid.terminal.results import describe

    failed = False
    for result in results:
        turns, watches = by_stream(result.turns if args.timeline else []), by_stream(result.watches)
        for event in result.events:
            own, watched = turns.pop(event.stream, []), watches.pop(event.stream, [])
            if args.json:
                sys.stdout.buffer.write(to_json_lines([*own, *watched, event]))
            if isinstance(event, Failure):
                failed = True
                batches.report(event)
            elif readable:
                print(describe(event, own, watched, width))
        sys.stdout.flush()
    return int(failed)
