"""Readable output of `speakers` and `identify`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamid.events import End, Turn, Watch
from streamid.names import shown
from streamid.terminal.ink import percent
from streamid.terminal.text import printable

MAX_PADDING = 60


def print_speakers(rows: Sequence[dict[str, Any]]) -> None:
    grouped = any(row["groups"] for row in rows)
    table = plain_table("Speaker", ("Recordings", "Audio", "Speech", "Band"))
    if grouped:
        table.add_column("Groups", overflow="fold")
    for row in rows:
        groups = [Text(printable(", ".join(row["groups"])))] if grouped else []
        table.add_row(Text(printable(row["name"])), str(row["recordings"]), *_audio_cells(row), *groups)
    Console().print(table)


def print_recordings(rows: Sequence[dict[str, Any]]) -> None:
    table = plain_table("Recording", ("Audio", "Speech", "Band"))
    for row in rows:
        table.add_row(row["id"], *_audio_cells(row))
    Console().print(table)


def plain_table(first: str, others: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right")
    return table


def _audio_cells(row: dict[str, Any]) -> tuple[str, ...]:
    return f"{row['seconds']:.0f} s", f"{row['speech_seconds']:.0f} s", row["band"]


def describe(end: End, turns: Sequence[Turn], watches: Sequence[Watch], width: int) -> str:
    """One line for a stream, then one for each watched voice and each turn, and each person's talk time."""
    name = printable(end.stream)
    lines = [f"{name}{' ' * (min(width, MAX_PADDING) - cell_len(name))}  {printable(_verdict(end))}"]
    lines += [printable(f"  ⚑ {shown(watch.speaker)}, of {watch.group}, is heard") for watch in watches]
    talk: Counter[str] = Counter()
    for turn in turns:
        lines.append(f"  {_clock(turn.start)} - {_clock(turn.end)}  {printable(turn.label)}")
        talk[turn.label] += round((turn.end - turn.start) * 1000)
    if talk:
        lines.append("  Talk time")
        lines += [
            f"  {_clock(milliseconds / 1000)}  {milliseconds / max(talk.total(), 1):8.0%}  {printable(label)}"
            for label, milliseconds in talk.most_common()
        ]
    return "\n".join(lines)


def _verdict(end: End) -> str:
    if end.speaker:
        verdict = f"{shown(end.speaker)}  ({percent(end.confidence)} sure)"
    elif len(end.heard) > 1:
        verdict = f"{end.state}  (heard: {', '.join(person.label for person in end.heard)})"
    else:
        verdict = end.state + (f"  (nearest: {shown(end.best)})" if end.best and end.state != "silence" else "")
    return f"{verdict}  claim of {shown(end.claim.speaker)}: {end.claim.state}" if end.claim else verdict


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes:3}:{tenths / 10:04.1f}"
