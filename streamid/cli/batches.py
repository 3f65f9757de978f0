"""What the commands that go through many files share: their options, and where the work is done."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from streamid.terminal.text import say

if TYPE_CHECKING:
    from streamid.batch.identifier import Result
    from streamid.batch.inputs import Input
    from streamid.batch.job import Job
    from streamid.events import Failure

MAX_JOBS = 256  # each takes three of the 1,024 file descriptors that a process usually has


def _channels(text: str) -> str | int:
    if text not in ("mix", "split") and not text.isdecimal():
        raise argparse.ArgumentTypeError("use mix, split or a channel's number")
    return int(text) if text.isdecimal() else text


def _jobs(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_JOBS):
        raise argparse.ArgumentTypeError(f"use a number from 1 to {MAX_JOBS}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser, channels: str) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="audio files, folders, and pcap or pcapng captures")
    parser.add_argument(
        "--channels",
        type=_channels,
        default=channels,
        metavar="mix|split|N",
        help=f"mix them, judge each, or pick one (default {channels})",
    )
    parser.add_argument("--sdp", dest="rtp.sdp", metavar="FILE", help="maps a capture's dynamic payload types")
    group = parser.add_argument_group("on several cores or machines")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=_jobs, default=1, metavar="N", help="spread the files over N processes")
    where.add_argument("--cluster", metavar="ADDRESS", help="spread them over the workers of a Dask scheduler")
    group.add_argument("--tls-ca", metavar="FILE", help="the cluster's certificate authority")
    group.add_argument("--tls-cert", metavar="FILE", help="this client's certificate")
    group.add_argument("--tls-key", metavar="FILE", help="this client's private key")


def die_on_interrupt_if_piped(inputs: list[Input]) -> None:
    """FFmpeg waits on a pipe through Python's handler. Dying loses nothing: each result is written as it comes."""
    if any(file.size is None and Path(file.path).is_fifo() for file in inputs):
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def results(inputs: list[Input], job: Job, args: argparse.Namespace, stack: ExitStack) -> Iterator[Result]:
    """One for each input, in order."""
    from streamid.batch.dispatch import dispatch

    if args.cluster is not None:
        from streamid.batch.cluster import ClusterPool, TlsFiles

        tls = TlsFiles(args.tls_ca, args.tls_cert, args.tls_key)
        return dispatch(inputs, job, stack.enter_context(closing(ClusterPool(job, args.cluster, tls))))
    if (count := min(args.jobs, sum(file.size is not None for file in inputs))) > 1:
        from streamid.batch.processes import ProcessPool

        return dispatch(inputs, job, stack.enter_context(closing(ProcessPool(job, count))))
    return job.identifier().identify(inputs)


def with_progress(results: Iterator[Result], count: int, description: str, stack: ExitStack) -> Iterator[Result]:
    # The bar hides the cursor, and dying would leave it hidden.
    if count < 2 or not sys.stderr.isatty() or signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
        return results
    from streamid.progress import progress_bars

    return iter(stack.enter_context(progress_bars()).track(results, count, description=description))


def report(failure: Failure) -> None:
    say(f"streamid: {failure.stream}: {failure.message}")
