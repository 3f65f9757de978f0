"""Options that several commands share."""

import argparse
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamid.config import Config


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_stranger_rate(parser: argparse.ArgumentParser, of: str) -> None:
    text = f"the tolerated share of {of} (default 0.03)"
    parser.add_argument("--stranger-rate", dest="decision.stranger_rate", type=float, metavar="RATE", help=text)


def add_decision(parser: argparse.ArgumentParser) -> None:
    rules = ("fused", "product", "vote", "combo")
    parser.add_argument("--rule", dest="decision.rule", choices=rules, help="the rule that picks `best`")
    add_stranger_rate(parser, "strangers given a name")


def _tag(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError("use KEY=VALUE, such as room=kitchen")
    return key, value


def add_stream(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for every stream")
    group.add_argument("--claim", dest="stream.claim", metavar="NAME", help="accept or reject that this is NAME")
    group.add_argument("--group", dest="stream.group", metavar="GROUP", help="name only the members of this group")
    group.add_argument(
        "--watch", dest="watch.groups", action="append", metavar="GROUP", help="raise an event when a member is heard"
    )
    group.add_argument(
        "--tag", dest="tags", type=_tag, action="append", metavar="KEY=VALUE", help="put on its events; may be repeated"
    )


def load(args: argparse.Namespace) -> Config:
    from msgspec.structs import replace

    from streamid.config import load_config, stream_info

    flags = {key: value for key, value in vars(args).items() if "." in key or key == "models"}
    config = load_config(args.config, flags)
    return replace(config, stream=stream_info(config.stream, "command line", tags=vars(args).get("tags")))
