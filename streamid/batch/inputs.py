"""The files of a run: where each one is, what results call it, and whether another process can read it."""

import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from streamid.sources.files import expand_folders

_OWN_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/")  # each process finds something else there


class Input(NamedTuple):
    path: str
    name: str  # the path as it was given, as valid text
    size: int | None  # in bytes; None for a pipe, and for anything else that is not a file which others can open
    stamp: str = ""  # changes whenever the file does, or another takes its place


def as_text(text: str) -> str:
    """JSON cannot hold the bytes of a file name that are not UTF-8, so they are spelt as \\xNN."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def inspect(path: str) -> Input:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs several times the call)
    except OSError:
        return Input(path, as_text(path), None)  # whoever opens it reports why
    shareable = stat.S_ISREG(status.st_mode) and not path.startswith(_OWN_DESCRIPTORS)
    # Copying can keep the size and the time of modification, but not the time of change.
    stamp = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"
    return Input(path, as_text(path), status.st_size if shareable else None, stamp)


def find_inputs(paths: Iterable[str]) -> list[Input]:
    """A folder without recordings stays in the list, to be reported in its turn."""
    return [inspect(file) for file in expand_folders(paths, captures=True)]


def distinct(inputs: Iterable[Input]) -> list[Input]:
    """Without a file that has been named before, by any path."""
    first: dict[str, Input] = {}
    for file in inputs:
        first.setdefault(file.stamp if file.size else file.path, file)
    return list(first.values())
