"""streamid replay: files and captures through a lossy network and the RTP receiver."""

import argparse
import logging
import sys
from typing import TYPE_CHECKING

from streamid.cli import options

if TYPE_CHECKING:
    from streamid.config import Config

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, key: str, text: str, metavar: str, kind: type = float) -> None:
        parser.add_argument(flag, dest=key, type=kind, metavar=metavar, help=text)

    parser.add_argument("inputs", nargs="+", metavar="FILE", help="audio files, packet captures or folders of them")
    add("--loss", "replay.loss", "the share of packets lost, from 0 to 1 (default 0.05)", "SHARE")
    add("--burst", "replay.burst", "the mean length of a run of losses (default 1: independent)", "PACKETS")
    add("--trace", "replay.trace", "lose packets as a file of 0 (delivered) and 1 (lost) says", "FILE", str)
    add("--jitter", "replay.jitter_seconds", "delay each packet by up to this, at most 0.5", "SECONDS")
    add("--reorder", "replay.reorder", "the share of packets that arrive after the next one", "SHARE")
    add("--duplicate", "replay.duplicate", "the share of packets that arrive twice", "SHARE")
    add("--seed", "replay.seed", "seeds all of these (default 0)", "N", int)
    add("--packet-ms", "replay.packet_ms", "the audio in a packet (default 20)", "MS", int)
    add("--sdp", "rtp.sdp", "the payload types of a capture", "FILE", str)
    parser.add_argument(
        "--conceal", dest="rtp.conceal", choices=("skip", "zeros", "repeat"), help="what fills a gap (default skip)"
    )
    parser.add_argument(
        "--codec",
        dest="replay.codec",
        type=str.lower,
        choices=("l16", "pcmu", "pcma", "g722", "opus"),
        help="the default, l16, keeps each file's bandwidth",
    )
    parser.add_argument("--fast", action="store_true", help="as fast as possible, not in real time")
    options.add_decision(parser)
    options.add_stream(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from streamid.cli.live import can_show_dashboard, run_live
    from streamid.events import Failure, to_json_lines
    from streamid.session import check_info, warm_up
    from streamid.sources.files import expand_folders
    from streamid.sources.replay import ReplaySource
    from streamid.terminal.text import printable
    from streamid.voices.loading import load_gallery, require_folder

    flags = vars(args)
    if flags["replay.loss"] is not None and flags["replay.trace"] is None:
        flags["replay.trace"] = ""  # the flag outranks a trace in the config file
    config = options.load(args)
    inputs = list(expand_folders(args.inputs, captures=True))
    require_folder(config)
    gallery = load_gallery(config, allow_empty=True)
    check_info(config.stream, gallery, config.watch)
    warm_up(gallery, config)
    source = ReplaySource(inputs, config, fast=args.fast)
    on_dashboard = can_show_dashboard() and not args.json
    failures: list[Failure] = []

    def report(name: str, message: str) -> None:
        failures.append(Failure(name, message.removeprefix(f"{name}: ")))
        if not on_dashboard:
            log.error("streamid: %s", printable(message))

    source.on_failure = report
    network = _describe(config)
    log.info("Replaying with %s", network)
    run_live(source, gallery, config, as_json=args.json, title=f"replay, {network}", live=not args.fast)
    if on_dashboard:
        for failure in failures:
            log.error("streamid: %s", printable(f"{failure.stream}: {failure.message}"))
    else:  # only now, since another thread writes the live events
        sys.stdout.buffer.write(to_json_lines(failures))
    return int(bool(failures))


def _describe(config: Config) -> str:
    replay = config.replay
    if replay.trace:
        parts = [f"packet loss from {replay.trace}"]
    else:
        bursts = f" in bursts of {replay.burst:g}" if replay.burst * (1 - replay.loss) > 1 and replay.loss else ""
        parts = [f"{replay.loss * 100:g}% packet loss{bursts}"]
    extras = {
        f"{replay.jitter_seconds * 1000:g} ms jitter": replay.jitter_seconds,
        f"{replay.reorder * 100:g}% reordered": replay.reorder,
        f"{replay.duplicate * 100:g}% duplicated": replay.duplicate,
        replay.codec: replay.codec != "l16",
        f"concealment by {config.rtp.conceal}": config.rtp.conceal != "skip",
    }
    return ", ".join(parts + [text for text, applies in extras.items() if applies])
