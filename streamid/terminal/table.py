"""Many streams, a row each."""

from bisect import bisect_right
from itertools import accumulate

from streamid.audio import PacketCounts
from streamid.events import State
from streamid.terminal.board import Snapshot, Track, Verdict
from streamid.terminal.ink import (
    ALERT,
    FAINT,
    MUTED,
    WARNING,
    Line,
    Palette,
    bar,
    box,
    clock,
    counted,
    fit,
    label,
    percent,
)
from streamid.terminal.notices import notices
from streamid.terminal.rules import dissenters
from streamid.terminal.timeline import strip

FRAME_ROWS = 3  # the box and the headings
_STATES: dict[State, tuple[str, str, str]] = {
    "speaker": ("●", "named", "bold"),
    "unknown": ("?", "unknown", WARNING),
    "undecided": ("…", "undecided", MUTED),
    "silence": ("·", "silent", MUTED),
}


def loss_share(packets: PacketCounts) -> float:
    return packets.lost / max(packets.lost + packets.received, 1)


def loss_style(share: float) -> str:
    return ALERT if share >= 0.2 else WARNING if share >= 0.02 else MUTED


def verdict_span(track: Track, width: int, palette: Palette) -> tuple[str, str]:
    """The state's sign, and the name or label."""
    verdict = Verdict.of(track.latest)
    return f"{_STATES[verdict.state][0]} {label(verdict.text, width - 2)}", palette.state(*verdict)


def state_counts(snapshot: Snapshot) -> Line:
    line = [(f" {counted(snapshot.open_count, 'stream')}", "bold")]
    if snapshot.watched_count:
        line.append((f"   ⚑ {snapshot.watched_count:,} watched", f"bold {ALERT}"))
    for state, (sign, word, style) in _STATES.items():
        line.append((f"   {sign} {snapshot.states[state]:,} {word}", style))
    return line


def stream_table(snapshot: Snapshot, width: int, rows: int | None, palette: Palette) -> list[Line]:
    """A stream that has notices takes a second row for them. Without `rows`, every stream is shown."""
    tracks = snapshot.tracks
    if rows is not None:
        tracks = tracks[: bisect_right(list(accumulate(1 + bool(notices(track)) for track in tracks)), rows)]
    meter_width = 10 if width >= 110 else 0
    free = max(width - 4 - 28 - meter_width, 12)  # shared by the stream, the verdict and the strip
    verdict_width = min(max(free // 4, 12), 24)
    longest = max((len(track.name) for track in tracks), default=0)
    name_width = min(max(longest, 6), max((free - verdict_width) * 2 // 3, 1))
    strip_width = max(free - verdict_width - name_width - 1, 0)

    headings = f"{label('stream', name_width)} {label('speaker', verdict_width)} {'sure':<{meter_width + 4}} rules"
    lines = [[(label(f"{headings}  loss    time   {'timeline' if strip_width >= 8 else ''}", width - 4), MUTED)]]
    for track in tracks:
        verdict = verdict_span(track, verdict_width, palette)
        confidence = track.latest.confidence if track.latest and track.latest.speaker else None
        share = loss_share(track.packets) if track.packets else None
        differing = len(dissenters(track.latest))
        lines.append(
            [
                (label(track.name, name_width, keep_end=True) + " ", MUTED if track.ended else ""),
                verdict,
                (f" {percent(confidence):>3} " if confidence is not None else " " * 5, ""),
                *(bar(confidence, meter_width, verdict[1]) if confidence is not None else [(" " * meter_width, "")]),
                (f"  ≠ {differing} ", ALERT) if differing else ("  ✓   " if confidence is not None else " " * 6, MUTED),
                (f"{share:6.1%}"[-6:], loss_style(share)) if share is not None else (" " * 6, ""),
                (f"{clock(track.time):>8}", MUTED),
                (" ■ " if track.ended else "   ", FAINT),
                *strip(track, strip_width, palette),
            ]
        )
        if noted := notices(track):
            lines.append(fit([("  ", ""), *noted], width - 4))
    hidden = snapshot.open_count - len(tracks) if snapshot.open_count else snapshot.ended_count - len(tracks)
    notes = [f"{hidden:,} more: --json prints them all"] if hidden > 0 else []
    notes += ["■ ended, judged as a whole"] if any(track.ended for track in tracks) else []
    return box([], lines, [(f" {note} ", MUTED) for note in notes], width)
