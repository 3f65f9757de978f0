"""The command line. Each command is a module with `add_arguments(parser)` and `run(args) -> exit code`.

An option whose `dest` is dotted, such as "replay.loss", overrides that setting; see `options.load`.
"""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from streamid.allocator import tune_memory
from streamid.errors import StreamidError

READER_GONE = 141  # as shells report SIGPIPE. Never 0, which means done, and for `verify` accepted

COMMANDS = {
    "demo": "watch a bundled conversation on the dashboard",
    "web": "open the web page, to enrol people and watch who is speaking",
    "enroll": "add a voice from files or the microphone",
    "speakers": "list and look after enrolled voices",
    "model": "show or change the model that a folder uses",
    "listen": "name the speaker live, from a microphone, calls, Home Assistant or standard input",
    "replay": "send files through a lossy network and name the speaker",
    "identify": "name the speaker of files, folders and packet captures",
    "callers": "group an archive's recordings by voice",
    "verify": "accept or reject a claimed identity",
    "evaluate": "measure error rates on a corpus",
    "service": "print or install the systemd units",
    "background": "train the background models on your own audio",
    "train": "train a whole model from folders of speakers, rooms and noises",
}


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="streamid", description="Who is speaking, live.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: commands.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    if not argv or argv[0] not in COMMANDS:
        return parser.parse_args(argv or ["--help"])
    command, module = parsers[argv[0]], importlib.import_module(f"streamid.cli.{argv[0]}")
    module.add_arguments(command)
    command.add_argument("--models", metavar="DIR", help="the folder of enrolled voices")
    command.add_argument("--config", metavar="FILE", help="the settings file")
    command.set_defaults(run=module.run)
    return command.parse_intermixed_args(argv[1:])


def main(argv: Sequence[str] | None = None) -> int:
    if sys.platform == "win32":
        print("streamid: Windows is not supported. Run it in WSL, which `wsl --install` sets up.", file=sys.stderr)
        return 2
    _replace_closed_streams()
    tune_memory()
    args = _parse(sys.argv[1:] if argv is None else argv)
    # The matrices here are small: more BLAS threads only spin. More cores are used through processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("streamid").setLevel(logging.INFO)
    try:
        code = args.run(args)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        return READER_GONE
    except (StreamidError, OSError) as error:
        from streamid.terminal.text import printable

        with suppress(OSError):
            print("streamid:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        _drop_unwritable_output()


def _replace_closed_streams() -> None:
    """Or the next file to be opened would take a closed stream's number, and be sent what was meant for that."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, null := open(os.devnull, mode, errors="backslashreplace"))  # noqa: PTH123, SIM115
            os.set_inheritable(null.fileno(), True)


def _drop_unwritable_output() -> None:
    """Or Python would try again at exit, and replace the exit code with its own."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
