"""Whole screens: what goes where at each size of terminal, and what is left when the run ends."""

from collections.abc import Sequence

from streamid.audio import PacketCounts
from streamid.events import End
from streamid.terminal.board import MAX_RANKS, Snapshot, Track, Verdict
from streamid.terminal.ink import (
    ACCENT,
    ALERT,
    GAP,
    MUTED,
    WARNING,
    Line,
    Palette,
    bar,
    clock,
    counted,
    fit,
    label,
    level_share,
    percent,
    spread,
    width_of,
)
from streamid.terminal.lettering import lettering
from streamid.terminal.notices import notices
from streamid.terminal.rules import agreement, rule_boxes, rule_lines
from streamid.terminal.table import FRAME_ROWS, loss_share, loss_style, state_counts, stream_table, verdict_span
from streamid.terminal.text import printable
from streamid.terminal.timeline import timeline

FULL_WIDTH, FULL_HEIGHT = 68, 20  # below either, the rules get a line each
LOUD_DB = -6.0
LATE_SECONDS = 0.5
_MEANINGS = {
    "unknown": "unknown: not an enrolled voice",
    "undecided": "not enough evidence yet",
    "silence": "nobody is speaking",
}


class Views:
    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._palette = Palette()

    def live(self, snapshot: Snapshot, message: str, width: int, height: int) -> list[Line]:
        """Exactly `height` lines of `width` cells."""
        track = snapshot.tracks[0] if snapshot.tracks else Track("")
        head = self._head(snapshot, width)
        foot = [self._meters(snapshot, width), self._footer(snapshot, message, width)]
        head, foot = (head, foot) if height >= 8 else ([], foot[:1] if height >= 6 else [])
        room = height - len(head) - len(foot)
        if snapshot.several:
            body = [
                state_counts(snapshot),
                *stream_table(snapshot, width, max(room - 1 - FRAME_ROWS, 0), self._palette),
            ]
        elif not snapshot.tracks:
            body = [[]] * (room // 2) + [[("waiting for audio".center(width), MUTED)]]
        elif width >= FULL_WIDTH and height >= FULL_HEIGHT:
            body = self._full(snapshot, track, width, room)
        else:
            body = [
                self._verdict_line(track, len(snapshot.speakers), width),
                *rule_lines(track, snapshot.rule, width, self._palette),
            ]
            if room - len(body) >= 3 and width >= 30:
                body += timeline(track, snapshot.speakers, width, room - len(body), self._palette)
        body = body[:room] + [[]] * (room - len(body))
        return [fit(line, width) for line in head + body + foot]

    def result(self, snapshot: Snapshot, width: int) -> list[Line]:
        lines = self._head(snapshot, width)
        if snapshot.several:
            lines += stream_table(snapshot, width, None, self._palette)
        elif snapshot.tracks:
            track = snapshot.tracks[0]
            lines += timeline(track, snapshot.speakers, width, None, self._palette)
            lines.append([(" as a whole", MUTED), *self._verdict_line(track, len(snapshot.speakers), width - 11)])
        else:
            lines.append([(" no audio arrived", MUTED)])
        if width_of(totals := _totals(snapshot)):
            lines.append(totals)
        return [fit(line, width) for line in lines]

    def _full(self, snapshot: Snapshot, track: Track, width: int, room: int) -> list[Line]:
        verdict = self._verdict(track, len(snapshot.speakers), width, 5 if room >= 30 and width >= 110 else 3)
        verdict = [[]] * (room >= 20) + verdict + [[]] * (room >= 24)
        room -= len(verdict)
        places = max(min((room - 4) // 4, len(snapshot.speakers), MAX_RANKS), 1)
        rules = rule_boxes(track, snapshot.rule, width, places, self._palette)
        return verdict + rules + timeline(track, snapshot.speakers, width, room - len(rules), self._palette)

    def _verdict(self, track: Track, speakers: int, width: int, height: int) -> list[Line]:
        """The name in large letters, with what stands behind it to the right."""
        latest = track.latest
        state, words = Verdict.of(latest)
        colour = self._palette.state(state, words)
        notes_width = max(width * 3 // 8, 31) if width < 110 else width // 4 + 3
        name_width = width - notes_width - 4
        sign, _ = verdict_span(track, notes_width, self._palette)
        notes = [[(sign, f"bold {colour if state != 'silence' else MUTED}")], [], agreement(latest, speakers)]
        if latest and latest.speaker is not None:
            sure = f" {percent(latest.confidence):>3} sure"
            notes[1] = [*bar(latest.confidence, notes_width - 11, colour), (sure, "bold")]
        else:
            notes[1] = [("no one name fits" if _is_conversation(track) else _MEANINGS[state], MUTED)]
        if track.ended:
            notes[2] = [("■ ended, judged as a whole", MUTED)]
        if letters := lettering(words, name_width, height):
            name = [[(row, colour)] for row in letters]
        else:
            text = f"  {label(words, name_width - 4).rstrip()}  "
            length = width_of([(text, "")])
            name = [[("▄" * length, colour)], [(text, f"bold reverse {colour}")], [("▀" * length, colour)]]
        rows = zip(_centred(name, height), _centred(notes, height), strict=True)
        return [[("  ", ""), *fit(left, name_width + 2), *right] for left, right in rows]

    def _verdict_line(self, track: Track, speakers: int, width: int) -> Line:
        text, colour = verdict_span(track, max(width - 10, min(width - 1, 12)), self._palette)
        line = [(f" {text.rstrip()} ", f"bold {colour}")]
        if track.latest and track.latest.speaker is not None:
            line.append((f"{percent(track.latest.confidence)} sure  ", ""))
        return line if _is_conversation(track) else line + agreement(track.latest, speakers)

    def _head(self, snapshot: Snapshot, width: int) -> list[Line]:
        noted = notices(snapshot.tracks[0]) if snapshot.tracks and not snapshot.several else []
        return [self._header(snapshot, width), *([[(" ", ""), *noted]] if noted else [])]

    def _header(self, snapshot: Snapshot, width: int) -> Line:
        facts = [f"{len(snapshot.speakers):,} enrolled"]
        if snapshot.tracks and not snapshot.several:
            facts.append(clock(snapshot.tracks[0].time))
        right = f" {' · '.join(facts)} " if width >= 50 else ""
        title = label(self._title, width - 11 - width_of([(right, "")]))
        return [(" streamid ", f"bold reverse {ACCENT}"), *GAP, (title, ""), (right, MUTED)]

    def _meters(self, snapshot: Snapshot, width: int) -> Line:
        line: Line = []
        track = snapshot.tracks[0] if snapshot.tracks and not snapshot.several else None
        if track and track.standings:
            level_db = max(track.standings.level_db, -99)
            meter = bar(level_share(level_db), max(width // 5 - 4, 0), ALERT if level_db > LOUD_DB else ACCENT)
            line += [(" level ", MUTED), *meter, (f" {level_db:3.0f} dB ", "")]
        lag_seconds = snapshot.stats.lag_seconds
        lag = [(" lag ", MUTED), (f"{1000 * lag_seconds:3.0f} ms ", ALERT if lag_seconds > LATE_SECONDS else "")]
        return spread(line + _totals(snapshot, brief=width < 90), lag, width)

    def _footer(self, snapshot: Snapshot, message: str, width: int) -> Line:
        if message:
            return [(f" ! {label(message, width - 3)}", WARNING)]
        left: Line = []
        if snapshot.tracks and not snapshot.several:
            track = snapshot.tracks[0]
            band = " · telephone band" if track.standings and track.standings.band == "telephone" else ""
            left = [(f" {label(track.name, width - 16 - len(band), keep_end=True).rstrip()}{band}", MUTED)]
        return spread(left, [("Ctrl-C stops ", MUTED)], width)


def _totals(snapshot: Snapshot, brief: bool = False) -> Line:
    """What never reached the engine: packets lost on the way, and audio dropped here."""
    counters, line = snapshot.stats.counters, []
    packets = snapshot.tracks[0].packets if snapshot.tracks and not snapshot.several else None
    if snapshot.several and "packets_received" in counters:
        packets = PacketCounts(int(counters["packets_received"]), int(counters.get("packets_lost", 0)))
    if packets:
        share = loss_share(packets)
        line += [(" packet loss ", MUTED), (f"{share:.1%}", loss_style(share))]
        line += GAP if brief else [(f" of {counted(packets.lost + packets.received, 'packet')} ", MUTED)]
    if dropped_seconds := counters.get("dropped_seconds"):
        line += [(" dropped ", MUTED), (f"{dropped_seconds:.1f} s ", ALERT)]
    if dropped := counters.get("packets_dropped"):
        line += [(" dropped ", MUTED), (f"{counted(int(dropped), 'packet')} ", ALERT)]
    return line


def _is_conversation(track: Track) -> bool:
    return isinstance(track.latest, End) and not track.latest.speaker and len(track.latest.heard) > 1


def _centred(lines: Sequence[Line], height: int) -> list[Line]:
    above = (height - len(lines)) // 2
    return [[]] * above + list(lines) + [[]] * (height - len(lines) - above)
