"""Deletes a speaker's files for good, also where the user has moved them elsewhere and left a link."""

import re
from contextlib import suppress
from pathlib import Path

from streamid.errors import StreamidError
from streamid.voices.roster import RECORDING

_DERIVED = re.compile(r"speaker\.json|[a-z]+-[0-9a-f]{16}\.npz")


def erase(path: Path, inside: bool = False) -> list[str]:
    """A file, a folder, or a link to one. Of what a link leads to, only streamid's own goes. Returns what remains."""
    if path.is_dir() and not (inside and path.is_symlink()):  # a link among a speaker's files may lead to anyone's
        target = path.resolve() if (linked := path.is_symlink()) else path
        ours = [each for each in target.iterdir() if not linked or _is_ours(each.name)]
        remains = [left for each in ours for left in erase(each, inside=True)]
        if not linked:
            path.rmdir()
            return remains
        remains += [str(each) for each in target.iterdir()]
        with suppress(OSError):
            target.rmdir()
    elif path.is_symlink() and path.exists() and _is_ours(path.name):
        remains = _erase_target(path)
    else:
        remains = []
    with suppress(PermissionError):  # in a linked folder, which then lists it as remaining
        path.unlink()
    return remains


def _is_ours(name: str) -> bool:
    return bool(RECORDING.fullmatch(name) or _DERIVED.fullmatch(name))


def _erase_target(link: Path) -> list[str]:
    from streamid.voices.recording import Recording

    target = link.resolve()
    try:
        if target.with_name("speaker.json").exists():  # another speaker's, or another folder's, who still need it
            return [str(target)]
        if RECORDING.fullmatch(link.name):
            Recording.stored(link)  # it must be the audio that the link is named after, and not some other file
        elif target.name != link.name:
            return [str(target)]
        target.unlink()
    except StreamidError, OSError:
        return [str(target)]
    return []
