"""`streamid demo`: enrol bundled voices in a temporary folder, and replay a conversation with packet loss."""

import argparse
import logging
import tempfile
from pathlib import Path

from streamid.cli import options

AUDIO = Path(__file__).resolve().parents[1] / "data/demo"
LOSS, BURST = 0.1, 3.0
TITLE = "demo: five synthetic voices on a lossy network"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)
    parser.add_argument("--fast", action="store_true", help="do not wait for real time")


def run(args: argparse.Namespace) -> int:
    from msgspec.structs import replace

    from streamid.api import Identifier
    from streamid.cli.live import run_live
    from streamid.config import Config
    from streamid.config.rtp import ReplaySettings
    from streamid.session import warm_up
    from streamid.sources.replay import ReplaySource
    from streamid.voices.loading import load_gallery

    files = sorted((AUDIO / "voices").glob("*.opus"))
    log.info("Enrolling the synthetic voices %s in a temporary folder.", ", ".join(file.stem for file in files))
    with tempfile.TemporaryDirectory(prefix="streamid-demo-") as folder:
        config = replace(Config(), models=folder, replay=ReplaySettings(loss=LOSS, burst=BURST))
        identifier = Identifier(config=config)
        for file in files:
            identifier.enroll(file.stem, file)
        gallery = load_gallery(config)
    warm_up(gallery, config)
    source = ReplaySource([AUDIO / "conversation.opus"], config, fast=args.fast, names=["conversation"])
    run_live(source, gallery, config, as_json=args.json, title=TITLE, live=not args.fast)
    log.info("Now try your own voice: `streamid enroll NAME --mic`, then `streamid listen`.")
    return 0
