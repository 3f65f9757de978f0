import logging
import os
import pty
import re
import sys
import termios
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from rich.cells import cell_len
from service_rig import until

from streamid.audio import PacketCounts
from streamid.config import Config
from streamid.events import Claim, ClaimChange, Decision, End, Enrolment, Failure, Leaders, Start, TalkTime, Turn, Watch
from streamid.names import shown
from streamid.sources import SourceStats
from streamid.terminal import dashboard
from streamid.terminal.board import HISTORY_SECONDS, Board
from streamid.terminal.dashboard import Dashboard
from streamid.terminal.rules import RULES
from streamid.terminal.text import printable
from streamid.terminal.views import Views

AWKWARD = ["山田 太郎", "[bold]Zoë[/]", "a\x1b[2J\nb", "é́👩‍🔬" * 30, "unknown"]


class Script:
    """Stands for a session and its source, so that a test can dictate who is said to speak."""

    def __init__(self, names):
        self.gallery = SimpleNamespace(names=names)
        self.config = Config()
        self.streams, self.times, self.order = {}, {}, {}

    def say(self, speaker, seconds, stream="call", state="speaker", vote=None, number=1):
        events = []
        if stream not in self.times:
            self.streams[len(self.times)], self.times[stream] = stream, 0.0
            events.append(Start(stream, 0.0))
        self.order = {rule: (vote if rule == "vote" and vote else speaker) for rule in RULES}
        for _ in range(round(seconds * 4)):
            self.times[stream] += 0.25
            named = speaker if state == "speaker" else None
            label = shown(named) if named else None if state == "silence" else f"Speaker {number}"
            leaders = Leaders(**self.order)
            events.append(Decision(stream, self.times[stream], state, named, speaker, 0.93, leaders, label, 4.0))
        return events

    def end(self, speaker, stream="call"):
        self.streams = {slot: name for slot, name in self.streams.items() if name != stream}
        verdict = "speaker", speaker, speaker, 0.98, Leaders(*[speaker] * 4), speaker, 4.0
        return [End(stream, self.times[stream], *verdict, packets=self.packets(0))]

    def standings(self, slot, top):
        ranks = {}
        for rule, leader in self.order.items():
            names = sorted(self.gallery.names, key=lambda name: name != leader)[:top]
            best = {"product": -50.0, "fused": 6.0}.get(rule, 0.6)
            ranks[rule] = [(name, best - place * abs(best) / 8) for place, name in enumerate(names)]
        return SimpleNamespace(level_db=-23.0, speech_seconds=3.0, band="wide", ranks=ranks)

    def packets(self, slot):
        return PacketCounts(received=90, lost=10)

    def stats(self):
        return SourceStats(0.042)


def board_of(names):
    script = Script(names)
    return script, Board(script, script)


def plain(lines):
    return ["".join(text for text, _ in line) for line in lines]


def screen(board, width=80, height=24):
    return plain(Views("title").live(board.snapshot(height), "", width, height))


def line_with(lines, start):
    return next(line for line in lines if line.lstrip("│ ").startswith(start))


def test_one_stream_shows_everything_at_80_by_24_without_colour():
    script, board = board_of(["Ada", "Bo", "Cy"])
    board.record(script.say("Bo", 4) + script.say("Cy", 2, state="unknown") + script.say("Ada", 3, vote="Cy"))
    lines = screen(board)
    text = "\n".join(lines)
    for expected in ("● Ada", "93% sure", "≠ vote differs", "╔ vote ≠", "fused decides", "margin 0.8σ", "-23 dB"):
        assert expected in text
    assert "loss 10.0%" in text and "42 ms" in text and "╔ combo" not in text
    lanes = lines[next(row for row, line in enumerate(lines) if "who spoke" in line) :]
    assert re.search(r"Bo +▆{8}·+ +0:04", line_with(lanes, "Bo"))
    assert re.search(r"Speaker 1 +·{8}▒{4}·+ +0:02", line_with(lanes, "Speaker 1"))
    assert re.search(r"Ada +·{12}▆{6}·+ +0:03", line_with(lanes, "Ada"))


@pytest.mark.parametrize(
    ("state", "words"), [("unknown", "? Speaker 1"), ("undecided", "… undecided"), ("silence", "· silence")]
)
def test_the_verdict_names_nobody_unless_the_engine_does(state, words):
    script, board = board_of(["Ada"])
    board.record(script.say("Ada", 2, state=state))
    for size in (80, 24), (40, 10):
        text = "\n".join(screen(board, *size))
        assert words in text and "●" not in text and "sure" not in text and "margin" not in text


@pytest.mark.parametrize("names", [["Ada"], AWKWARD, [f"speaker {number}" for number in range(48)]], ids=len)
@pytest.mark.parametrize("streams", [0, 1, 30])
def test_any_size_is_filled_exactly(names, streams):
    rng, (script, board) = np.random.default_rng(0), board_of(names)
    for name in names * 3:
        for stream in range(streams):
            state = rng.choice(["speaker", "speaker", "unknown", "undecided", "silence"])
            board.record(script.say(name, 1, f"{AWKWARD[stream % 5]}{stream}", str(state), names[0]))
    if len(names) > 1:
        board.record([Watch(f"{AWKWARD[0]}0", 1, name, name, 9) for name in names[:4]])
        board.record([Failure(f"{AWKWARD[1]}1", AWKWARD[2])])
    for width, height in [(1, 1), (80, 24), (68, 20), (300, 90), *rng.integers(1, (140, 45), (60, 2)).tolist()]:
        lines = screen(board, width, height)
        assert [cell_len(line) for line in lines] == [width] * height
        assert "\x1b" not in "".join(lines)
        if width >= 68 and height >= 8:  # no box was cut to make it fit
            assert all(line[-1] in "│║╮╗╯╝" for line in lines if line[0] in "│║╭╔╰╚")
        assert Views("title").result(board.snapshot(200), width)


def test_each_voice_without_a_name_has_a_lane_and_turns_change_nothing():
    script, board = board_of([])
    for number in (2, 10, 2):
        board.record(script.say(None, 2, state="unknown", number=number))
        board.record([Turn("call", 0, 2, "unknown", None, None, 0, f"Speaker {number}", None)])
    lanes = [line for line in screen(board) if line.startswith("│ Speaker")]
    assert len(lanes) == 2
    assert re.search(r"Speaker 2 +▒{4}·{4}▒{4}·+ +0:04", lanes[0])
    assert re.search(r"Speaker 10 +·{4}▒{4}·+ +0:02", lanes[1])
    board.record(script.say(None, 1, "other", "unknown"))
    assert "? Speaker 2" in line_with(screen(board), "call") and "? Speaker 1" in line_with(screen(board), "other")


@pytest.mark.parametrize("name", ["silence", "Speaker 1"])
def test_a_stored_name_is_never_taken_for_a_state_or_a_label(name):
    script, board = board_of([name])
    board.record(script.say(name, 2))
    text = "\n".join(screen(board, 140, 30))
    assert text.count(f"{name} (enrolled)") == text.count(name) >= 6  # the verdict, four rules and a lane


def test_a_watched_call_comes_first_and_every_notice_is_shown():
    script, board = board_of(["Ada", "Bo"])
    for number in range(50):
        board.record(script.say("Ada", 1, f"call {number}"))
    board.record(
        [
            Watch("call 49", 1, "Bo", "fraud", 9),
            ClaimChange("call 49", 1, Claim("Ada", "rejected")),
            Enrolment("call 0", 1, "Cy", "listening", 4, 20),
            Enrolment("call 1", 1, "Di", "refused", 4, 20),
            Enrolment("ended already", 1, "Ed", "stored", 20, 20),
            Failure("call 2", "the message is not JSON"),
        ]
    )
    lines = screen(board)
    assert "50 streams   ⚑ 1 watched" in lines[1] and "call 49" in lines[4]
    notes = "⚑ Bo of fraud  claim of Ada: rejected", "enrolling Cy: 4 of 20 s", "could not enrol Di", "is not JSON"
    assert all(note in line for note, line in zip(notes, lines[5:12:2], strict=True))
    board.record(script.end("Bo", "call 49"))
    assert "⚑ 1 watched" in screen(board)[1] and "call 0" in screen(board)[4]
    assert "⚑ Bo of fraud" in "".join(plain(Views("title").result(board.snapshot(200), 80)))


def test_a_claim_is_shown_and_a_conversation_ends_without_a_name():
    script, board = board_of(["Ada", "Bo"])
    events = script.say("Ada", 1)
    events[-1].claim = Claim("Bo", "rejected")
    board.record(events)
    assert "claim of Bo: rejected" in screen(board)[1]
    (end,) = script.end("Ada")
    end.state, end.speaker, end.heard = "undecided", None, (TalkTime("Ada", "Ada", 5), TalkTime("Speaker 1", None, 4))
    board.record([end])
    assert "as a whole … 2 people" in "".join(plain(Views("title").result(board.snapshot(24), 80)))


def test_names_stay_text():
    assert printable("a\x1b[2J\n\x9b\u202e\udcff 山田") == r"a\x1b[2J\n\x9b\u202e\udcff 山田"
    script, board = board_of(AWKWARD)
    board.record(script.say("[bold]Zoë[/]", 1) + script.say("山田 太郎", 1))
    text = "\n".join(screen(board, 120, 30))
    assert "[bold]Zoë[/]" in text and "● 山田 太郎" in text


def test_thousands_of_streams_become_a_table_with_totals():
    script, board = board_of(["Ada", "Bo"])
    for number in range(3000):
        board.record(script.say("Ada", 1, f"call-{number}", "speaker" if number % 3 else "unknown"))
    board.record(script.end("Ada", "call-1"))
    lines = screen(board)
    assert re.search(r"2,999 streams +● 1,999 named +\? 1,000 unknown +… 0 undecided +· 0 silent", lines[1])
    assert re.search(r"● Ada +93% +✓ +10.0%", line_with(lines, "call-2 "))
    assert f"{2999 - sum('call-' in line for line in lines):,} more" in "".join(lines)


def test_history_is_bounded_but_totals_are_whole():
    script, board = board_of(["Ada", "Bo"])
    for _ in range(1000):
        board.record(script.say("Ada", 1) + script.say("Bo", 1))
        (track,) = board.snapshot(24).tracks
    assert len(track.stretches) < HISTORY_SECONDS + 5 and len(track.readings) < HISTORY_SECONDS
    assert track.seconds_spoken() == {("speaker", "Ada"): 1000, ("speaker", "Bo"): 1000}


class Terminal:
    def __init__(self):
        self.master, slave = pty.openpty()
        self.file = os.fdopen(slave, "w", encoding="utf-8")
        self.output = b""
        self.resize(80, 24)
        self.reader = threading.Thread(target=self.read, daemon=True)

    def resize(self, width, height):
        termios.tcsetwinsize(self.master, (height, width))

    def read(self):
        try:
            while data := os.read(self.master, 65536):
                self.output += data
        except OSError:  # how Linux says that the other end has closed
            pass

    def attach(self, monkeypatch):
        monkeypatch.setattr(sys, "stdout", self.file)
        monkeypatch.setattr(sys, "stderr", self.file)
        monkeypatch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler(self.file)])


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    terminal = Terminal()
    yield terminal
    monkeypatch.undo()
    terminal.file.close()
    terminal.reader.join()
    os.close(terminal.master)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_run_follows_resizing_holds_the_log_and_leaves_the_result(terminal, monkeypatch, no_color):
    monkeypatch.setenv("NO_COLOR", no_color)
    terminal.attach(monkeypatch)
    terminal.reader.start()
    script = Script(["Ada", "Bo"])
    with Dashboard(script, script, Config(), "title") as board:

        def shows(text):
            return until(lambda: board.publish(script.say("Ada", 0.25)) or text in terminal.output)

        shows(b"\x1b[24;1H")
        logging.getLogger("streamid").warning("the cable fell out")
        shows(b"! the cable fell out")
        assert b"\x1b[25;1H" not in terminal.output
        terminal.resize(120, 40)
        shows(b"\x1b[40;1H")
        board.publish(script.end("Ada"))
    until(lambda: b"packets" in terminal.output.partition(b"\x1b[?1049l")[2])
    during, after = terminal.output.decode().split("\x1b[?1049l")
    assert "\n" not in during
    assert "the cable fell out" in after and "● Ada" in after and "98% sure" in after and "\x1b[?25h" in after
    assert bool(re.search(r"\x1b\[[\d;]*38;[25];", during + after)) != bool(no_color)
    assert [handler.stream for handler in logging.getLogger().handlers] == [terminal.file]


def test_a_blocked_terminal_blocks_neither_publishing_nor_logging_nor_the_exit(terminal, monkeypatch):
    monkeypatch.setattr(dashboard, "EXIT_SECONDS", 0.1)
    monkeypatch.setattr(dashboard, "IDLE_FRAME_SECONDS", 0)
    terminal.attach(monkeypatch)
    termios.tcflow(terminal.file, termios.TCOOFF)  # Ctrl-S
    terminal.reader.start()
    script = Script(["Ada", "Bo"])
    with Dashboard(script, script, Config(), "title") as board:
        for _ in range(500):
            board.publish(script.say("Ada", 0.25))
            board.publish([])
            logging.getLogger("streamid").warning("still here")
    assert terminal.output == b""
    termios.tcflow(terminal.file, termios.TCOON)
    until(lambda: b"\x1b[?1049l" in terminal.output)
    board._painter.join()
