"""streamid speakers"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from streamid.cli import options
from streamid.errors import StreamidError
from streamid.terminal.text import say

ACTIONS = {
    "recordings": "NAME [--json]",
    "remove": "NAME [--recording ID]",
    "rename": "OLD NEW",
    "merge": "NAME INTO",
    "group": "GROUP NAME...",
    "ungroup": "GROUP NAME...",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "\n       ".join(["%(prog)s [--json]", *(f"%(prog)s {key} {rest}" for key, rest in ACTIONS.items())])
    parser.add_argument(
        "action",
        nargs="?",
        choices=ACTIONS,
        metavar="ACTION",
        help="`remove` deletes the audio too; `merge` moves the recordings and groups of NAME to INTO",
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--recording", metavar="ID", help="remove only this one, of those that `recordings` lists")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from streamid.terminal.results import print_recordings, print_speakers
    from streamid.voices import upkeep
    from streamid.voices.store import VoiceStore

    if args.recording is not None and args.action != "remove":
        raise StreamidError("--recording goes with `speakers remove NAME`")
    store = VoiceStore(options.load(args).models_folder)
    match args.action, args.names:
        case None, []:
            rows = [speaker.profile.summary() for speaker in store.speakers().values()]
            if rows or args.json:
                _list(rows, args.json, print_speakers)
            else:
                say(f"Nobody is enrolled in {store.folder}. Try: streamid enroll NAME --mic")
        case "recordings", [name]:
            _list([each.summary() for each in store.speaker(name).profile.recordings], args.json, print_recordings)
        case "remove", [name] if args.recording is not None:
            upkeep.remove_recording(store, name, args.recording)
            say(f"Removed {name}'s recording {args.recording}.")
        case "remove", [name]:
            upkeep.remove(store, name)
            say(f"Removed {name}, with their audio and models.")
        case "rename", [old, new]:
            upkeep.rename(store, old, new)
            say(f"Renamed {old} to {new}.")
        case "merge", [name, into]:
            upkeep.merge(store, name, into)
            say(f"Merged {name} into {into}.")
        case "group", [group, *names] if names:
            upkeep.set_membership(store, group, names, member=True)
            say(f"Put {', '.join(names)} in {group}.")
        case "ungroup", [group, *names] if names:
            upkeep.set_membership(store, group, names, member=False)
            say(f"Took {', '.join(names)} out of {group}.")
        case _:
            raise StreamidError(f"use `speakers {args.action} {ACTIONS[args.action]}`; quote a name that has spaces")
    return 0


def _list(rows: list[Any], as_json: bool, print_table: Callable[[list[Any]], None]) -> None:
    import msgspec

    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(rows) + b"\n")  # UTF-8 in any locale
    else:
        print_table(rows)
