"""Who spoke last, held until someone else does, and whose each recent voice command was.

Home Assistant does not tell a speech-to-text server which satellite it is hearing. An automation has the command's
words, though, so commands are filed under a digest of their transcripts. The words themselves stay off the broker.
"""

import hashlib
from collections import deque

import msgspec

from streamid.events import Decision, Turn, wall_clock
from streamid.service.mqtt.sensor import UNDECIDED, sensor_value

HOLD_SECONDS = 3.0  # for an automation to read a command's speaker. The same words may then be anyone's, or typed
REMEMBERED_COMMANDS = 2000  # more than can be open at once. One without audio has no `end` to forget it by


class _Speaker(msgspec.Struct, frozen=True):
    speaker: str | None = None  # Home Assistant reads null as no value
    confidence: float | None = None  # of a name
    stream: str | None = None
    time: str | None = None  # in ISO 8601

    @classmethod
    def of(cls, stream: str, verdict: Decision | Turn | None) -> _Speaker:
        now = wall_clock()
        if not verdict or verdict.state == "silence":
            return cls(UNDECIDED, None, stream, now)
        return cls(sensor_value(verdict), verdict.confidence if verdict.speaker else None, stream, now)


class LastSpeaker:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._last = _Speaker()
        self._next: _Speaker | None = None  # a turn elsewhere, which waits while a command has the sensor
        self._commands: dict[str, str | None] = {}
        self._pending: set[str] = set()  # commands that have no transcript yet
        self._command_streams: deque[str] = deque(maxlen=REMEMBERED_COMMANDS)
        self._held_until = 0.0

    def command_started(self, stream: str) -> None:
        """Forgetting the last name now leaves none to inherit, should this command's answer be late or lost."""
        self._pending.add(stream)
        self._command_streams.append(stream)
        self._last, self._next = _Speaker.of(stream, None), None
        self._commands.clear()

    def command_finished(self, stream: str, verdict: Decision | None, transcript: str, now: float) -> None:
        self._pending.discard(stream)
        self._last, self._next, self._held_until = _Speaker.of(stream, verdict), None, now + HOLD_SECONDS
        if words := transcript.strip():
            digest = hashlib.sha256(words.encode(errors="replace")).hexdigest()
            if self._commands.setdefault(digest, self._last.speaker) != self._last.speaker:
                self._commands[digest] = UNDECIDED  # two people said the same at once

    def turn_finished(self, turn: Turn) -> None:
        if turn.stream not in self._command_streams:  # a command is judged as a whole
            self._next = _Speaker.of(turn.stream, turn)

    def payload(self, now: float) -> bytes:
        if now >= self._held_until:
            self._commands.clear()
            if self._next and not self._pending:
                self._last, self._next = self._next, None
        more = {"commands": self._commands, "pending": len(self._pending)}
        return msgspec.json.encode(msgspec.structs.asdict(self._last) | more)
