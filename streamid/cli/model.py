"""streamid model"""

import argparse

from streamid.cli import options
from streamid.terminal.text import printable, say

SOURCES = "`large`, `built-in`, an ONNX file, a folder from `streamid train`, or hf:OWNER/REPOSITORY/FILE"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="MODEL", help=f"switch to {SOURCES}")


def run(args: argparse.Namespace) -> int:
    from streamid.voices.choice import Choice, describe
    from streamid.voices.loading import Loader, require_folder

    config = options.load(args)
    loader = Loader(config)
    if args.source is None:
        require_folder(config)
        print(printable(describe(loader)))
    else:
        Choice(loader, args.source).adopt()
        say(describe(loader))
    if config.embedding.model:
        say(f"The setting `embedding.model` overrides that with {config.embedding.model}.")
    return 0
