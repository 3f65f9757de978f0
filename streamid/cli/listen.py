"""`streamid listen`: its options. cli/listener.py assembles what they ask for."""

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from streamid.cli import options
from streamid.errors import StreamidError
from streamid.service.signals import Signals

if TYPE_CHECKING:
    from streamid.service.daemon import Service

MAX_WORKERS = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources = parser.add_argument_group("source (default: those in the config file, or else the microphone)")
    source = sources.add_mutually_exclusive_group()
    source.add_argument("--device", dest="microphone.device", metavar="NAME", help="a microphone, by part of its name")
    source.add_argument(
        "--rtp",
        dest="rtp.listen",
        action="append",
        metavar="HOST:PORT",
        help="receive RTP on this port, or on HOST:LOW-HIGH; may be repeated",
    )
    source.add_argument("--stdin", action="store_true", help="read 16-bit little-endian PCM from standard input")
    source.add_argument("--no-microphone", action="store_true", help="take audio only over the network, as by --http")
    sources.add_argument(
        "--audiosocket", dest="audiosocket.listen", metavar="HOST:PORT", help="take Asterisk's AudioSocket calls"
    )
    sources.add_argument(
        "--wyoming", dest="wyoming.listen", metavar="HOST:PORT", help="be a speech-to-text proxy for Home Assistant"
    )
    sources.add_argument(
        "--wyoming-asr", dest="wyoming.asr", metavar="tcp://HOST:PORT", help="the recogniser behind --wyoming"
    )
    for name in "audiosocket", "wyoming":
        sources.add_argument(
            f"--{name}-allow",
            dest=f"{name}.allow",
            action="append",
            metavar="ADDRESS",
            help=f"an address or network that may use --{name}; may be repeated",
        )
    sources.add_argument("--list-devices", action="store_true", help="list the microphones and exit")
    sources.add_argument("--sdp", dest="rtp.sdp", metavar="FILE", help="an SDP file that names the RTP payload types")
    sources.add_argument("--rate", type=int, metavar="HZ", help="the sample rate of --stdin (default 16000)")
    sources.add_argument("--channels", type=int, metavar="N", help="the channels of --stdin, mixed (default 1)")
    parser.add_argument(
        "--http", dest="http.listen", metavar="HOST:PORT", help="serve the page, the API and the WebSockets"
    )
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="spread RTP streams over N processes")
    parser.add_argument(
        "--wait",
        action="store_true",
        help="start even if the models folder, the claim, the group or the microphone is missing",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print events as JSON lines, even on a terminal")
    output.add_argument("--quiet", action="store_true", help="print no events; HTTP and MQTT still carry them")
    options.add_decision(parser)
    options.add_stream(parser)


def run(args: argparse.Namespace, ready: Callable[[list[Service]], None] | None = None) -> int:
    """`ready` is called once every service is serving."""
    if args.list_devices:
        from streamid.terminal.devices import print_devices

        print_devices()
        return 0
    if not args.stdin and (args.rate is not None or args.channels is not None):
        raise StreamidError("--rate and --channels describe --stdin; other sources state their own")
    if args.stdin and sys.__stdin__ is None:
        raise StreamidError("--stdin was given, but standard input is closed")
    if not 1 <= args.workers <= MAX_WORKERS:
        raise StreamidError(f"--workers must be from 1 to {MAX_WORKERS}")
    with Signals(reload=True, starting=True) as signals:  # before the slow imports, or an early SIGHUP would kill
        from streamid.cli.listener import listen

        with suppress(BrokenPipeError):  # its events have no end, so a reader that has had enough is a normal stop
            listen(args, signals, ready)
    return 0
