"""Who spoke when: a lane for each speaker, with the level and packet loss beneath."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from streamid.names import numbered, shown
from streamid.terminal.board import HISTORY_SECONDS, VOICED, Track, Verdict
from streamid.terminal.ink import ALERT, FAINT, MUTED, Line, Palette, box, clock, fit, label, level_share

_TOTAL_WIDTH = 8
_PACKETS_PER_SECOND = 50  # the usual rate, which fills a cell of the loss lane
_LEVELS = " ▁▂▃▄▅▆▇█"
_MARKS = {"speaker": "▆", "unknown": "▒", "undecided": "-", "silence": "·"}


class Span(NamedTuple):
    """The cells of a lane, on a fixed grid of the stream's time so that scrolling does not make them jitter."""

    first: int
    cells: int
    cell_seconds: float

    @classmethod
    def ending(cls, seconds: float, count: int, cell_seconds: float) -> Span:
        return cls(max(math.ceil(seconds / cell_seconds) - count, 0), count, cell_seconds)

    def edge(self, seconds: float) -> int:
        return min(max(math.ceil(seconds / self.cell_seconds) - self.first, 0), self.cells)


def _runs(track: Track, span: Span) -> list[tuple[Verdict, int, int]]:
    """Each visible stretch's verdict, with its first cell and the one after its last."""
    runs, end = [], span.edge(track.time)
    for stretch in reversed(track.stretches):
        start = span.edge(stretch.start)
        if start < end:
            runs.append((stretch.verdict, start, end))
        if start == 0:
            break
        end = start
    return runs[::-1]


def strip(track: Track, width: int, palette: Palette) -> Line:
    """The last seconds of a stream on one line."""
    runs = _runs(track, Span.ending(track.time, width, 1.0))
    line = [(_MARKS[verdict.state] * (end - start), palette.state(*verdict)) for verdict, start, end in runs]
    return [*line, (" " * (width - sum(end - start for _, start, end in runs)), "")]


def _lane(runs: list[tuple[Verdict, int, int]], owner: Verdict, count: int, colour: str) -> Line:
    line, reached = [], 0
    for verdict, start, end in runs:
        if verdict == owner:
            line += [("·" * (start - reached), FAINT), (_MARKS[verdict.state] * (end - start), colour)]
            reached = end
    return [*line, ("·" * (count - reached), FAINT)]


def _readings(track: Track, span: Span) -> tuple[list[float], list[int]]:
    """For each cell, the peak level from 0 to 1 and the packets lost."""
    levels, losses = [0.0] * span.cells, [0] * span.cells
    readings = track.readings
    for index in range(len(readings) - 1, -1, -1):
        cell = span.edge(readings[index].time) - 1
        if cell < 0:
            break
        reading, before = readings[index], readings[max(index - 1, 0)]
        for covered in range(min(span.edge(before.time), cell), cell + 1):  # a skipped frame leaves no hole
            levels[covered] = max(levels[covered], level_share(reading.level_db))
        losses[cell] += reading.lost - before.lost
    return levels, losses


def _level_rows(levels: list[float], runs: list[tuple[Verdict, int, int]], rows: int, palette: Palette) -> list[Line]:
    eighths = [
        max(round(level**2 * 1.5 * 8 * rows), level > 0) for level in levels
    ]  # squared: speech is all near the top
    lines = []
    for below in range(8 * (rows - 1), -1, -8):
        cells = "".join([_LEVELS[min(max(height - below, 0), 8)] for height in eighths])
        line = [(" " * (runs[0][1] if runs else 0), "")]
        line += [(cells[start:end], palette.state(*verdict)) for verdict, start, end in runs]
        lines.append(fit(line, len(levels)))
    return lines


def _axis(span: Span, indent: int) -> Line:
    step = next(step for step in (5, 10, 15, 30, 60, 300) if step / span.cell_seconds >= 12 or step == 300)
    line, reached = [], -indent
    for seconds in itertools.count(math.ceil(span.first * span.cell_seconds / step) * step, step):
        cell, text = round(seconds / span.cell_seconds) - span.first, f" {clock(seconds)} "
        if cell + len(text) > span.cells + _TOTAL_WIDTH or cell >= span.cells:
            break
        if cell >= reached:
            line += [("─" * (cell - reached) + "┴", FAINT), (text, MUTED)]
            reached = cell + 1 + len(text)
    return line


def _lane_owners(track: Track, speakers: Sequence[str], lanes: int) -> list[Verdict]:
    """The voices heard latest, and everyone enrolled if they fit too. Names come before labels."""
    heard = (stretch.verdict for stretch in reversed(track.stretches) if stretch.verdict.state in VOICED)
    owners = set(itertools.islice(dict.fromkeys(heard), lanes))
    if len(speakers) <= lanes:
        everyone = owners | {Verdict("speaker", shown(name)) for name in speakers}
        owners = everyone if len(everyone) <= lanes else owners
    return sorted(owners, key=lambda owner: (owner.state == "unknown" and len(owner.text), owner.text))


def timeline(track: Track, speakers: Sequence[str], width: int, height: int | None, palette: Palette) -> list[Line]:
    """The box. Without a `height` it is a summary: the whole history, with as many lanes as that needs."""
    rows = height - 2 if height else 12
    level_rows = 1 if track.readings and height and rows >= 4 else 0
    loss_rows = 1 if level_rows and track.packets and rows >= 7 else 0
    owners = _lane_owners(track, speakers, rows - level_rows - loss_rows)
    if level_rows:
        level_rows = min(max(rows - loss_rows - max(len(owners), min(len(speakers) + 3, 6)), 1), 9)

    name_width = min(max([len(numbered(1)), *(cell_len(owner.text) for owner in owners)]), width // 5) + 1
    count = max(width - 4 - name_width - _TOTAL_WIDTH, 1)
    whole_seconds = min(math.floor(track.time) + 1, HISTORY_SECONDS)
    cell_seconds = (0.5 if count < 140 else 0.25) if height else whole_seconds / count
    span = Span.ending(track.time, count, cell_seconds)
    runs, spoken = _runs(track, span), track.seconds_spoken()

    def row(name: str, style: str, cells: Line, total: str = "") -> Line:
        return [(label(name, name_width - 1) + " ", style), *cells, (f"{total:>{_TOTAL_WIDTH}}", MUTED)]

    lines = []
    for owner in owners:
        colour = palette.state(*owner)
        total = clock(max(round(spoken[owner]), 1)) if owner in spoken else ""
        lines.append(row(owner.text, colour, _lane(runs, owner, count, colour), total))
    blank = [(" " * (width - 4), "")]
    if height:
        lines += [blank] * (rows - len(lines) - level_rows - loss_rows)
    if level_rows:
        levels, losses = _readings(track, span)
        for index, cells in enumerate(_level_rows(levels, runs, level_rows, palette), 1):
            lines.append(row("level" if index == level_rows else "", MUTED, cells))
        if loss_rows:
            full = cell_seconds * _PACKETS_PER_SECOND
            marks = "".join([_LEVELS[min(max(math.ceil(8 * lost / full), 0), 8)] for lost in losses])
            lines.append(row("loss", MUTED, [(marks, ALERT)]))
    return box([(" who spoke ", MUTED)], lines, _axis(span, name_width + 1), width)
