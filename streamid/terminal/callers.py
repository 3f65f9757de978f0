"""Readable output of `callers`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from streamid.names import shown
from streamid.terminal.ink import MUTED, counted
from streamid.terminal.results import plain_table
from streamid.terminal.text import printable

if TYPE_CHECKING:
    from streamid.batch.callers import Appearance, Caller

MAX_ROWS = 12  # for one caller: an agent may be in thousands of recordings
PIPED_WIDTH = 10_000  # so that no path is folded for a program that reads it


def print_callers(callers: Sequence[Caller], files: int, unheard: int) -> None:
    console = Console(width=None if Console().is_terminal else PIPED_WIDTH)
    repeating = [caller for caller in callers if caller.recordings > 1]
    table = plain_table("Caller", ())
    table.add_column("Recording", overflow="fold")
    table.add_column("Voice", overflow="fold")
    for heading in "Speech", "Score":
        table.add_column(heading, justify="right")
    for caller in repeating:
        titles = iter([_title(caller), Text(counted(caller.recordings, "recording"), MUTED)])
        for appearance in caller.appearances[:MAX_ROWS]:
            table.add_row(next(titles, ""), *_cells(appearance))
        if (hidden := len(caller.appearances) - MAX_ROWS) > 0:
            table.add_row("", Text(f"and {hidden:,} more: --json lists them all", MUTED))
        table.add_section()
    if repeating:
        console.print(table)
    facts = [
        f"{counted(len(repeating), 'repeat caller')} in {counted(files, 'file')}",
        f"{counted(len(callers) - len(repeating), 'other voice')} heard once",
        *([f"{counted(unheard, 'file')} with too little speech"] if unheard else []),
    ]
    print(f"{'; '.join(facts)}.")


def _title(caller: Caller) -> Text:
    return Text(
        f"{caller.caller}: {printable(shown(caller.speaker))}" if caller.speaker else str(caller.caller), "bold"
    )


def _cells(appearance: Appearance) -> list[Text]:
    origin = f" from {appearance.tags['from']}" if appearance.tags and "from" in appearance.tags else ""
    score = "" if appearance.score is None else f"{appearance.score:.1f}"
    cells = appearance.stream + origin, appearance.label, f"{appearance.seconds:.0f} s", score
    return [Text(printable(cell)) for cell in cells]
